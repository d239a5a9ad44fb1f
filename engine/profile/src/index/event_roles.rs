//! What each event is for: the one place that decides which event measures time, and which are only bookkeeping.

use perfql_perfdata::attr::{flag, kind};
use perfql_perfdata::body::OffCpu;
use perfql_perfdata::{Attr, Header, event_name};

/// The events that advance whenever a thread runs, best first. Any clock comes before them.
const STAND_INS_FOR_TIME: [&str; 6] =
    ["cycles", "cpu_cycles", "cpu_clk_unhalted.thread", "ref-cycles", "bus-cycles", "instructions"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventRole {
    /// The event's samples say where time on a CPU went. Several events may share that, by kind of core or by privilege level.
    Time,
    /// Any other event that was asked for.
    Count,
    /// perf's `offcpu-time`.
    OffCpu,
    /// A tracepoint of the scheduler that was asked for.
    Scheduler,
    /// The recorder added it for its own ends, so it has no rows in `samples`.
    Bookkeeping,
    /// A state at one moment, such as memory in use, or a total since the process began. Profiles do not add up.
    Snapshot,
}

impl EventRole {
    pub fn name(self) -> &'static str {
        ["time", "count", "off_cpu", "scheduler", "bookkeeping", "snapshot"][self as usize]
    }

    /// The role of each event, in the header's order.
    pub fn of_events(header: &Header) -> Vec<EventRole> {
        if let Some(conversion) = header.conversion() {
            let role = |number: usize| {
                let name = &conversion.events.get(number)?.role;
                [EventRole::Time, EventRole::Snapshot].into_iter().find(|role| role.name() == name)
            };
            return (0..header.events.len()).map(|number| role(number).unwrap_or(EventRole::Count)).collect();
        }
        let meanings = Vec::from_iter(header.events.iter().map(|event| event_name::meaning(&event.name, &event.attr)));
        let added = added_by_off_cpu(header, &meanings);
        let mut roles = Vec::from_iter(meanings.iter().enumerate().map(|(number, &meaning)| match meaning {
            _ if meaning == "dummy" || added.is_some_and(|added| added.contains(&number)) => EventRole::Bookkeeping,
            "raw_syscalls:sys_enter" | "raw_syscalls:sys_exit" if has_flag(header, "--syscalls") => {
                EventRole::Bookkeeping
            }
            OffCpu::EVENT_NAME => EventRole::OffCpu,
            _ if meaning.starts_with("sched:") => EventRole::Scheduler,
            _ => EventRole::Count,
        }));
        let clock = header.events.iter().position(|event| event.attr.is_clock()).map(|event| meanings[event]);
        let best = clock.or_else(|| STAND_INS_FOR_TIME.into_iter().find(|name| meanings.contains(name)));
        let mut chosen: Vec<&Attr> = Vec::new();
        for (number, event) in header.events.iter().enumerate() {
            if Some(meanings[number]) == best && !chosen.iter().any(|other| overlap(other, &event.attr)) {
                chosen.push(&event.attr);
                roles[number] = EventRole::Time;
            }
        }
        roles
    }
}

/// The two tracepoints that `perfql record --off-cpu` adds after the user's events. perf's flag adds `offcpu-time`.
fn added_by_off_cpu(header: &Header, meanings: &[&str]) -> Option<[usize; 2]> {
    let mut from_last = (0..meanings.len()).rev().filter(|&number| meanings[number] != "dummy");
    let added = [from_last.next()?, from_last.next()?];
    let attrs = added.map(|number| &header.events[number].attr);
    let is_asked_for = match &header.features.cmdline {
        Some(_) => has_flag(header, "--off-cpu"),
        // A killed recording has lost its command line, but only that flag gives tracepoints a watermark.
        None => attrs.iter().all(|attr| attr.has(flag::WATERMARK) && attr.has_stacks()),
    };
    let is_perfs = meanings.contains(&OffCpu::EVENT_NAME);
    (is_asked_for && !is_perfs && attrs.iter().all(|attr| attr.kind == kind::TRACEPOINT)).then_some(added)
}

/// Whether the recorder was given `flag`.
fn has_flag(header: &Header, flag: &str) -> bool {
    header.features.cmdline.iter().flatten().take_while(|word| *word != "--").any(|word| word == flag)
}

/// Whether two events of one meaning can both count the same moment of a thread.
fn overlap(one: &Attr, other: &Attr) -> bool {
    // A generic event of a hybrid machine has its PMU in the upper half of `config`.
    let pmu = |attr: &Attr| (attr.kind, if attr.kind == kind::HARDWARE { attr.config >> 32 } else { 0 });
    let both_count = |exclusion| !one.has(exclusion) && !other.has(exclusion);
    pmu(one) == pmu(other) && (both_count(flag::EXCLUDE_USER) || both_count(flag::EXCLUDE_KERNEL))
}

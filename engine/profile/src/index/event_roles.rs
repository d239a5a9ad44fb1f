//! What each event is for: the one place that decides which event measures time, and which are only bookkeeping.

use perfql_perfdata::attr::{flag, kind};
use perfql_perfdata::body::OffCpu;
use perfql_perfdata::{Attr, Header, event_name};

use super::{Role, Roles};

/// The events that advance whenever a thread runs, best first. Any clock comes before them.
const STAND_INS_FOR_TIME: [&str; 6] =
    ["cycles", "cpu_cycles", "cpu_clk_unhalted.thread", "ref-cycles", "bus-cycles", "instructions"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventRole {
    /// Its samples say where time on a CPU went. Several events may share that, by kind of core or by privilege level.
    Time,
    /// Any other event that was asked for.
    Count,
    /// perf's `offcpu-time`.
    OffCpu,
    /// A tracepoint of the scheduler that was asked for.
    Scheduler,
    /// The recorder added it for its own ends, so it has no rows in `samples`.
    Bookkeeping,
}

impl EventRole {
    pub fn name(self) -> &'static str {
        ["time", "count", "off_cpu", "scheduler", "bookkeeping"][self as usize]
    }

    /// The role of each event, in the header's order.
    pub fn of_events(header: &Header) -> Vec<EventRole> {
        let meanings = Vec::from_iter(header.events.iter().map(|event| event_name::meaning(&event.name, &event.attr)));
        let added_tracepoints: &[&str] =
            if is_from_record_off_cpu(header) { &["sched:sched_switch", "sched:sched_waking"] } else { &[] };
        let mut roles = Vec::from_iter(meanings.iter().map(|&meaning| match meaning {
            "dummy" => EventRole::Bookkeeping,
            OffCpu::EVENT_NAME => EventRole::OffCpu,
            _ if added_tracepoints.contains(&meaning) => EventRole::Bookkeeping,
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

/// perf has a flag of the same name, which adds `offcpu-time` and no tracepoints.
fn is_from_record_off_cpu(header: &Header) -> bool {
    let mut own_arguments = header.features.cmdline.iter().flatten().take_while(|word| *word != "--");
    own_arguments.any(|word| word == "--off-cpu") && !Roles::of(header).has(Role::OffCpu)
}

/// Whether two events of one meaning can both count the same moment of a thread.
fn overlap(one: &Attr, other: &Attr) -> bool {
    // A generic event of a hybrid machine has its PMU in the upper half of `config`.
    let pmu = |attr: &Attr| (attr.kind, if attr.kind == kind::HARDWARE { attr.config >> 32 } else { 0 });
    let both_count = |exclusion| !one.has(exclusion) && !other.has(exclusion);
    pmu(one) == pmu(other) && (both_count(flag::EXCLUDE_USER) || both_count(flag::EXCLUDE_KERNEL))
}

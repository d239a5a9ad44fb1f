//! Builds each event's complete `perf_event_attr` from the options, before any is opened.

use std::num::NonZeroU64;

use perfql_perfdata::attr::{branch, field, flag, kind, read};
use perfql_perfdata::{Attr, CpuList};
use perfql_symbols::AARCH64_LINK_REGISTER;

use super::off_cpu::{WAIT_STACK_BYTES, WAITS, WAKEUP_STACK_BYTES, WAKEUPS};
use super::{CallGraph, Error, Options, Target};
use crate::event::{self, Encoded, Rate};
use crate::pmu::PmuTree;
use crate::sysfs::value_in;

const DEFAULT_FREQUENCY: NonZeroU64 = NonZeroU64::new(4000).unwrap();
const DUMMY: u64 = 9;
const OFF_CPU_WATERMARK: u32 = 1 << 20;

/// The registers that unwinding needs, by the kernel's numbering.
const UNWIND_REGISTERS: Option<u64> = if cfg!(target_arch = "x86_64") {
    Some(0xff_0fff)
} else if cfg!(target_arch = "aarch64") {
    Some(0x1_ffff_ffff)
} else {
    None
};

/// A tracepoint's index among the events, and its filter expression.
type Filter = (usize, String);

/// The events that `lists` need, each with the online CPUs to open it on. Exactly one of them
/// carries the records of tasks, maps and switches.
pub fn plan(
    tree: &PmuTree,
    lists: &[String],
    online: &CpuList,
    options: &Options,
    notes: &mut Vec<String>,
) -> Result<(Vec<Encoded>, Vec<Filter>), Error> {
    let sampled = options.cpus.as_ref().unwrap_or(online);
    if let Some(cpu) = sampled.iter().find(|cpu| !online.contains(*cpu)) {
        return Err(Error::Unusable(format!("CPU {cpu} is not online; choose among {online} with -C")));
    }
    let (mut events, mut filters) = (Vec::new(), Vec::new());
    for (position, list) in lists.iter().enumerate() {
        let conditions = options.filters.iter().filter(|(owner, _)| *owner == position);
        let filter = Vec::from_iter(conditions.map(|(_, condition)| format!("({condition})"))).join(" && ");
        for mut event in event::encode(tree, list)? {
            if event.is_uncore && options.target != Target::AllCpus {
                return Err(Error::Unusable(format!(
                    "'{}' counts for a whole socket, not for a task; add -a",
                    event.name
                )));
            }
            if !filter.is_empty() && event.tracepoint.is_none() {
                return Err(Error::Unusable(format!(
                    "--filter is for tracepoints, and '{}' is not one; give it an -e of its own",
                    event.name
                )));
            }
            let cpus: CpuList =
                event.cpus.as_ref().unwrap_or(online).iter().filter(|&cpu| sampled.contains(cpu)).collect();
            if cpus.is_empty() {
                let state = if options.cpus.is_some() { "chosen" } else { "online" };
                notes.push(format!("'{}' is left out, because none of its PMU's CPUs is {state}", event.name));
                continue;
            }
            set_rate(&mut event, options, notes);
            set_payload(&mut event.attr, options)?;
            if options.data_addresses {
                event.attr.sample_type |= field::ADDR | field::DATA_SRC;
            }
            filters.extend((!filter.is_empty()).then(|| (events.len(), filter.clone())));
            events.push(Encoded { cpus: Some(cpus), ..event });
        }
    }
    let Some(first) = events.first() else {
        return Err(Error::Unusable("no event can be opened on an online CPU; try -e cpu-clock".into()));
    };
    // Running tasks must be tracked before sampling starts, which needs a separate dummy event.
    if options.target == Target::Command && first.cpus.as_ref() == Some(online) {
        set_tracking(&mut events[0].attr, options);
    } else {
        let flags = flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV;
        let mut attr = Attr { kind: kind::SOFTWARE, config: DUMMY, period: 1, flags, ..Attr::default() };
        set_tracking(&mut attr, options);
        events.push(Encoded {
            name: "dummy:u".into(),
            attr,
            cpus: Some(online.clone()),
            has_levels: true,
            ..Encoded::default()
        });
    }
    let identifier = if events.len() > 1 { field::IDENTIFIER } else { 0 };
    for event in &mut events {
        set_common(&mut event.attr, &options.target);
        event.attr.sample_type |= identifier;
    }
    Ok((events, filters))
}

/// Sets the clock and side-band options, which apply to every event, including those that the recorder adds.
pub(super) fn set_clock_and_sideband(attr: &mut Attr, options: &Options) {
    attr.clockid = options.clock.id() as i32;
    if attr.has(flag::TASK) {
        attr.flags |=
            if options.data_addresses { flag::MMAP_DATA } else { 0 } | if options.cgroups { flag::CGROUP } else { 0 };
    }
    // `--off-cpu` rewrites its samples to end at the raw payload, which would drop a cgroup field.
    if options.cgroups && !(options.off_cpu && attr.kind == kind::TRACEPOINT) {
        attr.sample_type |= field::CGROUP;
    }
    if options.names_threads {
        attr.flags &= !flag::INHERIT;
    }
}

/// The most samples a second that the kernel allows.
pub fn max_frequency() -> Option<NonZeroU64> {
    value_in("/proc/sys/kernel/perf_event_max_sample_rate")
}

/// Adds the two tracepoints of `--syscalls` to a plan.
pub(super) fn add_syscalls(
    events: &mut Vec<Encoded>,
    filters: &mut Vec<Filter>,
    tree: &PmuTree,
    online: &CpuList,
    options: &Options,
) -> Result<(), Error> {
    let explain = |error| {
        Error::Unusable(format!("--syscalls needs the kernel's tracepoints: run it as root. The cause: {error}"))
    };
    for mut event in event::encode(tree, "raw_syscalls:sys_enter,raw_syscalls:sys_exit").map_err(explain)? {
        if events.iter().any(|other| other.tracepoint == event.tracepoint) {
            return Err(Error::Unusable(format!("--syscalls records {} itself; leave it out of -e", event.name)));
        }
        event.attr.period = 1;
        event.attr.sample_type |= field::RAW;
        set_common(&mut event.attr, &options.target);
        if options.target == Target::AllCpus {
            // Exclude the recorder, or each write of the recording would produce more samples to write.
            filters.push((events.len(), format!("common_pid != {}", std::process::id())));
        }
        events.push(Encoded { cpus: Some(options.cpus.as_ref().unwrap_or(online).clone()), ..event });
    }
    events.iter_mut().for_each(|event| event.attr.sample_type |= field::IDENTIFIER);
    Ok(())
}

/// Adds the two tracepoints of `--off-cpu` to a plan.
pub(super) fn add_off_cpu(
    events: &mut Vec<Encoded>,
    tree: &PmuTree,
    online: &CpuList,
    options: &Options,
) -> Result<(), Error> {
    for (name, default_bytes) in [(WAITS, WAIT_STACK_BYTES), (WAKEUPS, WAKEUP_STACK_BYTES)] {
        for mut event in event::encode(tree, name)? {
            if events.iter().any(|other| other.tracepoint == event.tracepoint) {
                return Err(Error::Unusable(format!("--off-cpu records {name} itself; leave it out of -e")));
            }
            let attr = &mut event.attr;
            attr.period = 1;
            attr.sample_type |= field::PERIOD | field::CALLCHAIN | field::RAW;
            if let Some(registers) = UNWIND_REGISTERS {
                attr.sample_type |= field::REGS_USER | field::STACK_USER;
                attr.sample_regs_user = registers;
                attr.sample_stack_user =
                    if let Some(CallGraph::Dwarf(bytes)) = options.call_graph { bytes } else { default_bytes };
            }
            // Wake-ups need every CPU: timers, disks, other programs and exiting threads are outside a task's events.
            set_common(attr, if name == WAKEUPS { &Target::AllCpus } else { &options.target });
            events.push(Encoded { cpus: Some(online.clone()), ..event });
        }
    }
    for event in events {
        event.attr.sample_type |= field::IDENTIFIER;
        // The buffers are large to survive a delay. A low watermark has them read while still in the CPU cache.
        event.attr.flags |= flag::WATERMARK;
        event.attr.wakeup = options.buffer_pages.map_or(OFF_CPU_WATERMARK, |_| 0);
    }
    Ok(())
}

/// An event that gives a record at each exec, with its time, and wakes its reader at once.
pub(super) fn exec_event(cpus: CpuList, target: &Target) -> Encoded {
    let flags = flag::EXCLUDE_KERNEL | flag::EXCLUDE_HV | flag::COMM | flag::COMM_EXEC | flag::WATERMARK;
    let mut attr = Attr { kind: kind::SOFTWARE, config: DUMMY, period: 1, flags, wakeup: 1, ..Attr::default() };
    set_common(&mut attr, target);
    attr.sample_type = field::TIME;
    Encoded { name: "dummy:u".into(), attr, cpus: Some(cpus), has_levels: true, ..Encoded::default() }
}

fn set_rate(event: &mut Encoded, options: &Options, notes: &mut Vec<String>) {
    let default =
        if event.tracepoint.is_some() { Rate::Period(NonZeroU64::MIN) } else { Rate::Frequency(DEFAULT_FREQUENCY) };
    // -F does not apply to tracepoints: it is meant for the other events, and would silently drop most hits.
    let general = options.rate.filter(|rate| event.tracepoint.is_none() || matches!(rate, Rate::Period(_)));
    let attr = &mut event.attr;
    match event.rate.or(general).unwrap_or(default) {
        // With PERIOD, the kernel would sample every occurrence of a software event, whatever the period.
        Rate::Period(period) => attr.period = period.get(),
        Rate::Frequency(wanted) => {
            let max = max_frequency().map_or(u64::MAX, NonZeroU64::get);
            let note = format!("sampling at {max} Hz, not {wanted}, which is above kernel.perf_event_max_sample_rate");
            if wanted.get() > max && !notes.contains(&note) {
                notes.push(note);
            }
            attr.period = wanted.get().min(max);
            attr.flags |= flag::FREQ;
            attr.sample_type |= field::PERIOD;
        }
    }
    // Some tracepoints count in units such as nanoseconds, and without PERIOD would give a sample for each unit.
    if event.tracepoint.is_some() && attr.period == 1 {
        attr.sample_type |= field::PERIOD;
    }
}

fn set_payload(attr: &mut Attr, options: &Options) -> Result<(), Error> {
    if attr.kind == kind::TRACEPOINT {
        attr.sample_type |= field::RAW;
    }
    if options.call_graph.is_some() {
        attr.sample_type |= field::CALLCHAIN;
        // The kernel would use this limit anyway. Stating it tells readers which chains were cut.
        attr.sample_max_stack = value_in("/proc/sys/kernel/perf_event_max_stack").unwrap_or(0);
    }
    // A leaf function's caller is only in the link register.
    if cfg!(target_arch = "aarch64") && options.call_graph == Some(CallGraph::FramePointers) {
        attr.sample_type |= field::REGS_USER;
        attr.sample_regs_user = 1 << AARCH64_LINK_REGISTER;
    }
    if let Some(CallGraph::Dwarf(stack_size)) = options.call_graph {
        attr.sample_regs_user = UNWIND_REGISTERS
            .ok_or_else(|| Error::Unusable("--call-graph dwarf needs x86-64 or AArch64; use -g".into()))?;
        attr.sample_stack_user = stack_size;
        attr.sample_type |= field::REGS_USER | field::STACK_USER;
        attr.flags |= flag::EXCLUDE_CALLCHAIN_USER;
    }
    if options.branches {
        attr.sample_type |= field::BRANCH_STACK;
        attr.branch_sample_type = branch::ANY;
    }
    Ok(())
}

fn set_tracking(attr: &mut Attr, options: &Options) {
    attr.flags |= flag::MMAP | flag::MMAP2 | flag::BUILD_ID | flag::COMM | flag::COMM_EXEC | flag::TASK | flag::KSYMBOL;
    if options.switch_events {
        attr.flags |= flag::CONTEXT_SWITCH;
    }
    // perf's unwinder finds a binary's first segment through its data maps.
    if matches!(options.call_graph, Some(CallGraph::Dwarf(_))) {
        attr.flags |= flag::MMAP_DATA;
    }
}

fn set_common(attr: &mut Attr, target: &Target) {
    // perf refuses an attr larger than its own, so declare the smallest size that holds the fields in use.
    attr.size = match (attr.config3, attr.config4) {
        (0, 0) => 112,
        (_, 0) => 136,
        _ => 144,
    };
    attr.sample_type |= field::IP | field::TID | field::TIME | field::CPU;
    attr.read_format = read::ID | read::LOST;
    attr.clockid = libc::CLOCK_MONOTONIC;
    attr.flags |= flag::DISABLED | flag::SAMPLE_ID_ALL | flag::USE_CLOCKID;
    attr.flags |= match target {
        Target::Command => flag::INHERIT | flag::ENABLE_ON_EXEC,
        Target::Processes(_) => flag::INHERIT,
        Target::AllCpus => 0,
    };
}

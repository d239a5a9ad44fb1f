//! Describes what existed before a file's first record: the kernel, cgroups and running processes.

use std::collections::BTreeSet;

use perfql_perfdata::Event;
use perfql_perfdata::attr::{field, flag};
use perfql_perfdata::features::CommandLine;

use super::synthesize::Synthesizer;
use super::{Options, bpf, cgroups, procfs};

/// The records that describe the events and the machine. The flag is false if the kernel's addresses are hidden.
pub(super) fn machine(events: &[Event]) -> (Vec<u8>, bool) {
    let (mut past, mut shows_kernel) = (Synthesizer::new(events), true);
    past.event_updates();
    if events.iter().any(|event| !event.attr.has(flag::EXCLUDE_KERNEL)) {
        shows_kernel = past.kernel();
        bpf::loaded_functions().iter().for_each(|(address, size, name)| past.bpf_function(*address, *size, name));
    }
    if events.iter().any(|event| event.attr.samples(field::CGROUP)) {
        cgroups::all().iter().for_each(|(id, path)| past.cgroup(*id, path));
    }
    (past.into_records(), shows_kernel)
}

/// The threads, maps and command lines of the processes that `tasks` belong to.
pub(super) fn processes(
    events: &[Event],
    tasks: impl IntoIterator<Item = i32>,
    options: &Options,
) -> (Vec<u8>, Vec<CommandLine>) {
    let (mut past, mut lines) = (Synthesizer::new(events), Vec::new());
    for pid in BTreeSet::from_iter(tasks.into_iter().filter_map(|task| Some(procfs::process_and_parent(task)?.0))) {
        past.process(pid, events.iter().any(|event| event.attr.has(flag::MMAP_DATA)));
        lines.extend(procfs::command_line(pid, options.arguments).map(|text| CommandLine {
            pid: pid as u32,
            time: 0,
            text,
        }));
    }
    (past.into_records(), lines)
}

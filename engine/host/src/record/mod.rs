//! Recording a profile through `perf_event_open`.
//!
//! Events are planned, opened and given a buffer on each CPU. The recorder then sleeps, and copies
//! the buffers to the output whenever one is half full. Each pass ends in a FINISHED_ROUND record.
//!
//! CPU_PMU_CAPS has the extended layout: for each core PMU its capabilities, its name, and the number of PMUs still to
//! come. Released perf reads the first block, calls it `cpu`, and gets the rest from PMU_CAPS. A machine with no core
//! PMU gets one empty block named `cpu`.
//!
//! A pipe's header is written first, so its build ids are only in the maps.

mod bpf;
mod build_id;
mod cgroups;
mod clock;
mod command_lines;
mod control;
mod counter;
mod error;
mod fallback;
mod losses;
mod off_cpu;
mod options;
mod output;
mod past;
mod piece;
mod plan;
mod procfs;
mod recording;
mod ring;
mod sampler;
mod signals;
mod start_up_data;
mod synthesize;
mod tally;
mod throttling;
mod workload;

use std::collections::BTreeSet;
use std::path::Path;

pub use clock::Clock;
pub use error::Error;
pub use options::{CallGraph, Control, Options, SwitchOutput, Target};
pub use plan::{max_frequency, plan};
use recording::Recording;
use sampler::Sampler;
use signals::Signals;
use workload::Workload;

use crate::pmu::{PmuTree, Scan};
use crate::sysfs::Sysfs;

/// A finished recording.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub samples: u64,
    /// Records of any kind that found a buffer full, and samples that the hardware dropped.
    pub lost: u64,
    /// How often the kernel paused an event for sampling too fast.
    pub throttles: u64,
    pub bytes: u64,
    /// The command's exit status, or 128 plus the number of the signal that ended it. 0 without a command.
    pub exit_status: u8,
}

/// Records until the command or the processes end, or SIGINT, SIGTERM or SIGHUP arrives. From this call on, those
/// signals no longer end the process. `notify` is called with a note for each fallback, and `finished` with the path of
/// each regular file once it is complete.
pub fn record(
    options: &Options,
    notify: &mut dyn FnMut(&str),
    finished: &mut dyn FnMut(&Path),
) -> Result<Summary, Error> {
    if options.off_cpu && !options.switch_events {
        return Err(Error::Unusable("--off-cpu needs switch events; leave out --no-switch-events".into()));
    }
    if options.target == Target::Command && options.command.is_empty() {
        return Err(Error::Unusable("there is nothing to record; give a command after --, or -p PID, or -a".into()));
    }
    let tree = PmuTree::open(&options.sysfs)?;
    let mut notes = Vec::new();
    let sampler = open_events(&tree, options, &mut notes)
        .map_err(|error| if options.off_cpu { off_cpu::explain(error) } else { error })?;
    let mut signals = Signals::catch(options.switch_output.is_some()).map_err(Error::system("catch signals"))?;
    let mut recording = Recording::start(sampler, &tree, options, &mut notes)?;
    let faults: BTreeSet<_> = tree.take_faults().iter().map(ToString::to_string).collect();
    notes.iter().chain(&faults).for_each(|note| notify(note));

    let mut workload = Workload::launch(options)?;
    let outcome = recording.run(workload.as_mut(), &mut signals, finished);
    let stop = outcome.as_ref().ok().copied().flatten();
    let summary = outcome.and_then(|_| recording.finish(finished));
    let exit_status = workload.map_or(0, |workload| workload.end(stop, &mut signals, notify));
    Ok(Summary { exit_status, ..summary? })
}

fn open_events(tree: &PmuTree, options: &Options, notes: &mut Vec<String>) -> Result<Sampler, Error> {
    // A sysfs tree from `SYSFS_PATH` may list CPUs that the running kernel lacks.
    let real = Sysfs::default().online_cpus();
    let online = tree.sysfs().online_cpus().iter().filter(|&cpu| real.contains(cpu)).collect();
    let mut open = |lists: &[String]| {
        let mut own_notes = Vec::new();
        let (mut events, mut filters) = plan::plan(tree, lists, &online, options, &mut own_notes)?;
        if options.syscalls {
            plan::add_syscalls(&mut events, &mut filters, tree, &online, options)?;
        }
        if options.off_cpu {
            plan::add_off_cpu(&mut events, tree, &online, options)?;
        }
        events.iter_mut().for_each(|event| plan::set_clock_and_sideband(&mut event.attr, options));
        let sampler = Sampler::open(events, options, &mut own_notes)?;
        filters.iter().try_for_each(|(event, filter)| sampler.set_filter(*event, filter))?;
        notes.append(&mut own_notes);
        Ok(sampler)
    };
    let lists = if options.events.is_empty() { &["cycles:P".into()][..] } else { &options.events };
    let clocks = Vec::from_iter(lists.iter().map(|list| with_clock_for_cycles(list)));
    match open(lists) {
        Err(Error::Open { cause, .. }) if !options.branches && means_no_hardware(&cause) && clocks != lists => {
            let sampler = open(&clocks)?;
            let has_pmu = !tree.scan(&Scan::Core).is_empty();
            let why =
                if has_pmu { "the hardware PMU cannot sample cycles" } else { "this machine has no hardware PMU" };
            notes.insert(0, format!("{why}, so cpu-clock is recorded instead of cycles"));
            Ok(sampler)
        }
        result => result,
    }
}

/// A list of events with `cpu-clock` in place of `cycles`, at the same privilege levels.
fn with_clock_for_cycles(list: &str) -> String {
    let replace = |event: &str| match event.split_once(':').unwrap_or((event, "")) {
        ("cycles" | "cpu-cycles", modifiers) => {
            format!("cpu-clock:{}", modifiers.replace(['p', 'P'], "")).trim_end_matches(':').into()
        }
        _ => event.to_owned(),
    };
    Vec::from_iter(list.split(',').map(replace)).join(",")
}

fn means_no_hardware(cause: &std::io::Error) -> bool {
    matches!(cause.raw_os_error(), Some(libc::ENOENT | libc::ENODEV | libc::ENXIO | libc::EOPNOTSUPP | libc::EINVAL))
}

//! A recording in progress: its start-up records, the copying loop and the final header.

use std::collections::BTreeSet;
use std::os::fd::AsFd;
use std::time::Duration;

use perfql_perfdata::attr::flag;
use perfql_perfdata::features::{ClockData, CommandLine, CommandLines, EventDescs, RawSection, ToEnd};
use perfql_perfdata::{Encoder, Endian, Event, Features, RecordKind};
use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

use super::command_lines::ExecWatcher;
use super::off_cpu::OffCpuFilter;
use super::output::Output;
use super::sampler::Sampler;
use super::signals::Signals;
use super::synthesize::Synthesizer;
use super::tally::Tally;
use super::workload::Workload;
use super::{Error, Options, Summary, Target, procfs};
use crate::event::Tracefs;
use crate::header::describe_machine;
use crate::pmu::PmuTree;

/// Bounds what a killed recorder loses.
const FLUSH_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Recording {
    sampler: Sampler,
    events: Vec<Event>,
    features: Features,
    output: Output,
    tally: Tally,
    follows_command: bool,
    /// The records that have been read from the buffers, and not yet written.
    round: Vec<u8>,
    off_cpu: Option<OffCpuFilter>,
    /// Those of the processes that ran before the recording.
    command_lines: Vec<CommandLine>,
    execs: Option<ExecWatcher>,
}

impl Recording {
    /// Afterwards the events run, or wait for the command's exec.
    pub fn start(
        sampler: Sampler,
        tree: &PmuTree,
        options: &Options,
        notes: &mut Vec<String>,
    ) -> Result<Recording, Error> {
        let events = sampler.described();
        let features = initial_features(&sampler, &events, tree, options)?;
        let output = Output::create(&options.output, &events, &features)?;
        let any_has = |flags| events.iter().any(|event| event.attr.has(flags));

        let mut past = Synthesizer::new(&events);
        past.event_updates();
        if events.iter().any(|event| !event.attr.has(flag::EXCLUDE_KERNEL)) && !past.kernel() {
            notes.push("/proc/kallsyms hides the kernel's addresses, so its samples will have no symbols; set kernel.kptr_restrict to 0, or run as root".into());
        }
        let follows_command = options.target == Target::Command;
        let tracked =
            sampler.events.iter().find(|event| event.attr.has(flag::TASK)).and_then(|event| event.cpus.clone());
        // A pipe's header is written first, so it has no place for them.
        let execs =
            tracked.filter(|_| !output.is_pipe()).map(|cpus| ExecWatcher::start(cpus, options, follows_command));
        let execs =
            execs.transpose().inspect_err(|error| notes.push(format!("command lines are not recorded: {error}")));
        let mut command_lines = Vec::new();
        if !follows_command {
            // Tracking starts first, so that no task or map falls between /proc and the kernel's records.
            sampler.set_enabled(true, |attr| attr.has(flag::TASK))?;
            let pids = if let Target::Processes(pids) = &options.target { pids.clone() } else { procfs::processes() };
            for pid in BTreeSet::from_iter(pids) {
                past.process(pid, any_has(flag::MMAP_DATA));
                command_lines.extend(procfs::command_line(pid).map(|text| CommandLine {
                    pid: pid as u32,
                    time: 0,
                    text,
                }));
            }
        }
        let past = past.into_records();

        let tally = Tally::new(&events[0].attr);
        let keeps_all = options.target == Target::AllCpus;
        let mut off_cpu = sampler
            .is_off_cpu
            .then(|| OffCpuFilter::new(&sampler.events, &events, &features, keeps_all))
            .transpose()?;
        off_cpu.iter_mut().for_each(|filter| filter.learn(&past));
        let (round, execs) = (Vec::new(), execs.ok().flatten());
        let mut recording = Recording {
            sampler,
            events,
            features,
            output,
            tally,
            follows_command,
            round,
            off_cpu,
            command_lines,
            execs,
        };
        recording.tally.add(&past);
        recording.output.write(&past).map_err(|error| match error {
            Error::Write { path, cause } => Error::Create { path, cause },
            other => other,
        })?;
        recording.sampler.set_enabled(true, |attr| !attr.has(flag::ENABLE_ON_EXEC))?;
        Ok(recording)
    }

    /// Copies records until the end. Gives the signal that asked for it, if one did.
    pub fn run(&mut self, mut workload: Option<&mut Workload>, signals: &mut Signals) -> Result<Option<i32>, Error> {
        self.output.publish()?;
        let mut past = Synthesizer::new(&self.events);
        if let Some(pid) = workload.as_ref().filter(|_| self.follows_command).map(|workload| workload.pid()) {
            // Sampling starts a moment before exec renames the task. perf uses the same name.
            past.name(pid, pid, b"perf-exec");
        }
        past.finish_init();
        self.output.write(&past.into_records())?;
        loop {
            let stop = signals.take_stop();
            let has_exited = workload.as_mut().is_some_and(|workload| workload.status().is_some());
            if stop.is_some() || has_exited || !self.follows_command && self.sampler.has_ended() {
                self.sampler.set_enabled(false, |_| true)?;
                self.copy_round(u64::MAX)?;
                return Ok(stop);
            }
            self.copy_round(nanoseconds(clock_gettime(ClockId::Monotonic)))?;
            self.sampler.wait(signals.as_fd(), FLUSH_INTERVAL)?;
        }
    }

    /// With `--off-cpu`, the records from `time` on wait for the next round.
    fn copy_round(&mut self, time: u64) -> Result<(), Error> {
        self.sampler.drain_into(&mut self.round);
        let mut filtered = self.off_cpu.as_mut().map(|filter| filter.take_before(time, &mut self.round, &self.events));
        let records = filtered.as_mut().unwrap_or(&mut self.round);
        if records.is_empty() {
            return Ok(());
        }
        self.tally.add(records);
        records.extend(Encoder::new(Endian::NATIVE).record(RecordKind::FINISHED_ROUND, 0, |_| {}).as_bytes());
        let written = self.output.write(records);
        records.clear();
        written
    }

    pub fn finish(mut self) -> Result<Summary, Error> {
        let losses = self.sampler.losses();
        let mut totals = Synthesizer::new(&self.events);
        losses.iter().for_each(|&(event, id, count)| totals.lost_total(event, id, count));
        self.output.write(&totals.into_records())?;

        self.command_lines.extend(self.execs.into_iter().flat_map(ExecWatcher::finish));
        let lines = Some(self.command_lines).filter(|lines| !lines.is_empty());
        self.features.command_lines = lines.map(|lines| CommandLines { version: 1, lines });
        let tally = self.tally;
        self.features.build_ids = Some(tally.build_ids()).filter(|ids| !ids.is_empty()).map(ToEnd);
        self.features.sample_time = Some(tally.sample_time);
        Ok(Summary {
            samples: tally.samples,
            // The counters' totals cover the same drops as the LOST records, and those after the last one.
            lost: tally.lost_records.max(losses.iter().map(|loss| loss.2).sum()) + tally.lost_samples,
            throttles: tally.throttles,
            bytes: self.output.finish(&self.features)?,
            exit_status: 0,
        })
    }
}

fn nanoseconds(time: Timespec) -> u64 {
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Every feature that is known before the first sample.
fn initial_features(sampler: &Sampler, events: &[Event], tree: &PmuTree, options: &Options) -> Result<Features, Error> {
    let tracepoints: BTreeSet<_> = sampler.events.iter().filter_map(|event| event.tracepoint.as_ref()).collect();
    let tracing_data = (!tracepoints.is_empty()).then(|| Tracefs::find(tree.sysfs()).tracing_data(&tracepoints));
    let [wall, clock] = [ClockId::Realtime, ClockId::Monotonic].map(clock_gettime).map(nanoseconds);
    Ok(Features {
        tracing_data: tracing_data.transpose()?.map(RawSection),
        cmdline: Some(options.cmdline.clone()),
        event_desc: Some(EventDescs::of(events)),
        branch_stack: options.branches.then_some(()),
        clock_resolution: Some(nanoseconds(clock_getres(ClockId::Monotonic))),
        clock_data: Some(ClockData { version: 1, clockid: libc::CLOCK_MONOTONIC as u32, wall, clock }),
        ..describe_machine(tree)
    })
}

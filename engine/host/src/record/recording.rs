//! A recording in progress: its start-up records, the copying loop and the final header.

use std::collections::BTreeSet;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use perfql_perfdata::arguments::redact;
use perfql_perfdata::attr::flag;
use perfql_perfdata::features::{Arguments, ClockData, CommandLines, EventDescs, Label, Labels, RawSection};
use perfql_perfdata::{Encoder, Endian, Event, Features, RecordKind};

use super::command_lines::ExecWatcher;
use super::control::Gate;
use super::losses::LossLedger;
use super::off_cpu::OffCpuFilter;
use super::piece::Piece;
use super::sampler::Sampler;
use super::signals::Signals;
use super::start_up_data::StartUpEraser;
use super::synthesize::Synthesizer;
use super::throttling::Throttling;
use super::workload::Workload;
use super::{Clock, Error, Options, Summary, Target, cgroups, past, procfs};
use crate::event::Tracefs;
use crate::header::describe_machine;
use crate::pmu::PmuTree;

/// The longest time between writes, which bounds what is lost if the recorder is killed.
const FLUSH_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Recording<'a> {
    options: &'a Options,
    sampler: Sampler,
    events: Vec<Event>,
    features: Features,
    /// The records that describe the machine, with which every output file begins.
    machine: Vec<u8>,
    piece: Piece,
    /// The totals of the files that are finished.
    summary: Summary,
    /// The records that have been read from the buffers, and not yet written.
    round: Vec<u8>,
    gate: Gate,
    eraser: Option<StartUpEraser>,
    throttling: Throttling,
    /// One of the recorded processes, whose cgroup is taken to be that of all.
    member: Option<i32>,
    losses: LossLedger,
    off_cpu: Option<OffCpuFilter>,
    execs: Option<ExecWatcher>,
}

impl<'a> Recording<'a> {
    /// Creates the output and enables the events, except those that the command's exec will enable.
    pub fn start(
        sampler: Sampler,
        tree: &PmuTree,
        options: &'a Options,
        notes: &mut Vec<String>,
    ) -> Result<Recording<'a>, Error> {
        let (events, mut gate) = (sampler.described(), Gate::open(options)?);
        let features = initial_features(&sampler, &events, tree, options)?;
        let mut piece = Piece::create(&events, &features, options)?;
        if piece.output.is_pipe() && options.switch_output.is_some() {
            return Err(Error::Unusable("--switch-output makes several files; name a regular file with -o".into()));
        }
        let (machine, shows_kernel) = past::machine(&events);
        if !shows_kernel {
            notes.push("/proc/kallsyms hides the kernel's addresses, so its samples will have no symbols; set kernel.kptr_restrict to 0".into());
        }
        let tracked =
            sampler.events.iter().find(|event| event.attr.has(flag::TASK)).and_then(|event| event.cpus.clone());
        // A pipe's header is written first, so it cannot hold the command lines of later execs.
        let execs = tracked.filter(|_| !piece.output.is_pipe()).map(|cpus| ExecWatcher::start(cpus, options));
        let execs =
            execs.transpose().inspect_err(|error| notes.push(format!("command lines are not recorded: {error}")));
        // Tracking starts first, so that no task or map falls between /proc and the kernel's records.
        sampler.set_enabled(true, |attr| attr.has(flag::TASK) && !attr.has(flag::ENABLE_ON_EXEC))?;
        let (tasks, keeps_all) =
            (running_tasks(options), options.target == Target::AllCpus && options.cgroup.is_none());
        let member = tasks.first().copied().filter(|_| !keeps_all);
        let (processes, command_lines) = past::processes(&events, tasks, options);
        piece.command_lines = command_lines;

        let mut off_cpu =
            options.off_cpu.then(|| OffCpuFilter::new(&sampler.events, &events, &features, keeps_all)).transpose()?;
        let past = [&machine[..], &processes].concat();
        off_cpu.iter_mut().for_each(|filter| filter.learn(&past));
        piece.write_past(&past)?;
        sampler.set_enabled(true, |attr| !attr.has(flag::ENABLE_ON_EXEC))?;
        gate.start(options);
        let (summary, round, execs) = (Summary::default(), Vec::new(), execs.ok().flatten());
        Ok(Recording {
            options,
            sampler,
            eraser: StartUpEraser::new(&events).filter(|_| options.arguments != Arguments::All),
            events,
            features,
            machine,
            piece,
            summary,
            round,
            gate,
            throttling: Throttling::default(),
            member,
            losses: LossLedger::default(),
            off_cpu,
            execs,
        })
    }

    /// Copies records until the recording ends. Returns the signal that stopped it, if one did.
    pub fn run(
        &mut self,
        mut workload: Option<&mut Workload>,
        signals: &mut Signals,
        finished: &mut dyn FnMut(&Path),
    ) -> Result<Option<i32>, Error> {
        let follows_command = self.options.target == Target::Command;
        self.piece.output.publish()?;
        let command = workload.as_ref().filter(|_| follows_command).map(|it| it.pid());
        self.piece.finish_past(&self.events, command)?;
        loop {
            self.throttling.follow(command.or(self.member));
            self.gate.obey();
            let stop = signals.take_stop();
            let has_exited = workload.as_mut().is_some_and(|workload| workload.status().is_some());
            if stop.is_some() || self.gate.wants_stop || has_exited || !follows_command && self.sampler.has_ended() {
                self.sampler.set_enabled(false, |_| true)?;
                self.copy_round(u64::MAX)?;
                return Ok(stop);
            }
            self.copy_round(self.options.clock.now())?;
            if self.options.switch_output.is_some_and(|limit| signals.take_switch() || self.piece.is_full(limit)) {
                self.switch_output()?.inspect(|path| finished(path));
            }
            let others = Vec::from_iter([signals.as_fd()].into_iter().chain(self.gate.commands()));
            self.sampler.wait(&others, FLUSH_INTERVAL)?;
        }
    }

    /// Drains the buffers to the output. With `--off-cpu`, records from `time` on are held for the next round.
    fn copy_round(&mut self, time: u64) -> Result<(), Error> {
        self.sampler.drain_into(&mut self.round);
        let mut filtered = self.off_cpu.as_mut().map(|filter| filter.take_before(time, &mut self.round, &self.events));
        let records = filtered.as_mut().unwrap_or(&mut self.round);
        if self.gate.windows().is_some() {
            // Keep all waits: one that began earlier may reach into a window, where its stack and waker are needed.
            let is_of_waits = |id| self.off_cpu.as_ref().is_some_and(|filter| filter.owns(id));
            *records = self.piece.tally.keeping_samples(records, |time, id| self.gate.keeps(time) || is_of_waits(id));
        }
        if records.is_empty() {
            return Ok(());
        }
        self.eraser.iter().for_each(|eraser| eraser.erase(records));
        self.losses.discount(records);
        self.piece.tally.add(records);
        let written = self.piece.output.write_compressible(records);
        records.clear();
        written?;
        self.piece.output.write(Encoder::new(Endian::NATIVE).record(RecordKind::FINISHED_ROUND, 0, |_| {}).as_bytes())
    }

    /// Finishes the file, returns its path, and starts another that can be read alone.
    fn switch_output(&mut self) -> Result<Option<PathBuf>, Error> {
        self.write_losses()?;
        let mut tasks = running_tasks(self.options);
        tasks.extend(&self.piece.tally.processes);
        let (processes, command_lines) = past::processes(&self.events, tasks, self.options);
        let mut next = Piece::create(&self.events, &self.features, self.options)?;
        next.command_lines = command_lines;
        let execs = self.execs.iter().flat_map(ExecWatcher::take_lines).collect();
        let features = self.final_features();
        let path = std::mem::replace(&mut self.piece, next).finish(features, execs, true, &mut self.summary)?;
        self.piece.write_past(&[&self.machine[..], &processes].concat())?;
        self.piece.output.publish()?;
        self.piece.finish_past(&self.events, None).map(|()| path)
    }

    fn final_features(&mut self) -> Features {
        let (sampled_times, cpu_throttled) = (self.gate.windows().map(Vec::from), self.throttling.take());
        Features { sampled_times, cpu_throttled, ..self.features.clone() }
    }

    /// Ends the file with each counter's total of drops, which includes any that no LOST record has reported yet.
    fn write_losses(&mut self) -> Result<(), Error> {
        let drops = self.losses.close_piece(self.sampler.losses(), self.piece.tally.lost_records);
        let mut totals = Synthesizer::new(&self.events);
        drops.iter().for_each(|&(event, id, count)| totals.lost_total(event, id, count));
        let tally = &mut self.piece.tally;
        tally.lost_records = tally.lost_records.max(drops.iter().map(|(_, _, count)| count).sum());
        self.piece.output.write(&totals.into_records())
    }

    pub fn finish(mut self, finished: &mut dyn FnMut(&Path)) -> Result<Summary, Error> {
        self.write_losses()?;
        let features = self.final_features();
        let execs = self.execs.into_iter().flat_map(ExecWatcher::finish).collect();
        let is_one_of_many = self.options.switch_output.is_some();
        self.piece.finish(features, execs, is_one_of_many, &mut self.summary)?.inspect(|path| finished(path));
        Ok(self.summary)
    }
}

fn running_tasks(options: &Options) -> Vec<i32> {
    match &options.target {
        Target::Command => Vec::new(),
        Target::Processes(tids) if options.names_threads => tids.clone(),
        Target::Processes(pids) => [pids.clone(), procfs::descendants(pids)].concat(),
        Target::AllCpus => options.cgroup.as_deref().map_or_else(procfs::processes, cgroups::processes),
    }
}

/// Every feature that is known before the first sample.
fn initial_features(sampler: &Sampler, events: &[Event], tree: &PmuTree, options: &Options) -> Result<Features, Error> {
    let clock = options.clock;
    let labels = Vec::from_iter(options.labels.iter().cloned().map(|(key, value)| Label { key, value }));
    let tracepoints: BTreeSet<_> = sampler.events.iter().filter_map(|event| event.tracepoint.as_ref()).collect();
    let tracing_data = (!tracepoints.is_empty()).then(|| Tracefs::find(tree.sysfs()).tracing_data(&tracepoints));
    let [now, wall] = [clock, Clock::Realtime].map(Clock::now);
    Ok(Features {
        tracing_data: tracing_data.transpose()?.map(RawSection),
        cmdline: Some(if options.arguments == Arguments::All {
            options.cmdline.clone()
        } else {
            redacted_cmdline(options)
        }),
        command_lines: Some(CommandLines { kept: Some(options.arguments), lines: Vec::new() }),
        event_desc: Some(EventDescs::of(events)),
        branch_stack: options.branches.then_some(()),
        clock_resolution: Some(clock.resolution()),
        clock_data: Some(ClockData { version: 1, clockid: clock.id() as u32, wall, clock: now }),
        labels: (!labels.is_empty()).then_some(Labels { version: 1, labels }),
        ..describe_machine(tree)
    })
}

/// The recorder's own flags as they were given, and then the command, redacted by the allow-list.
fn redacted_cmdline(options: &Options) -> Vec<String> {
    let (flags, command) = options.cmdline.split_at(options.cmdline.len().saturating_sub(options.command.len()));
    let command = redact(command.iter().map(String::as_str), |word| Path::new(word).symlink_metadata().is_ok());
    flags.iter().cloned().chain(command.split_whitespace().map(String::from)).collect()
}

//! `_sched`: the rows that parallelism is computed from, in event order.

use std::rc::Rc;

use datafusion::common::Result;
use perfql_perfdata::attr::field;
use perfql_perfdata::body::{Switch, Task};
use perfql_perfdata::{RecordKind, SampleId, misc};
use rayon::prelude::*;

use super::{CPU, PID, SEQ, TID};
use crate::index::{Block, Data, Index, Moment};
use crate::options::ParallelismRule;
use crate::profile::Profile;
use crate::resolve::{rule_diagnostics, rule_of};
use crate::scan::{Columns, Reach, Scan, Sink, Table};

/// perf's limit, for a recording that does not say how many CPUs there were.
const DEFAULT_CPUS: u32 = 4096;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Start,
    In,
    Out,
    Exit,
    Sample,
}

/// What all of a profile's rows share.
pub(super) struct Shared<'a> {
    profile: &'a Profile,
    index: &'a Index,
    rule: ParallelismRule,
    is_cpu_wide: bool,
    has_cpus: bool,
}

/// Small, because there can be millions. The rest is read from the record when a column asks.
pub(super) struct Row<'a> {
    time: u64,
    seq: i64,
    kind: Kind,
    shared: Rc<Shared<'a>>,
}

impl Row<'_> {
    fn record(&self) -> Option<perfql_perfdata::Record<'_>> {
        self.shared.index.data.record(self.seq.try_into().ok()?)
    }

    /// Keeps the id -1 of a dying thread, which is still busy.
    fn who(&self) -> SampleId {
        let Some(record) = self.record() else { return SampleId::default() };
        let who = self.shared.index.data.events.sample_id(&record).map(|(_, who)| who).unwrap_or_default();
        match Task::read(&record).filter(|_| self.kind == Kind::Exit) {
            Some(task) => SampleId { pid: Some(task.pid), tid: Some(task.tid), ..who },
            None => who,
        }
    }

    fn other(&self) -> Option<(i32, i32)> {
        Switch::read(&self.record()?)?.other
    }
}

pub(super) struct Sched;

impl Table for Sched {
    const NAME: &'static str = "_sched";
    const DESCRIPTION: &'static str = "A start row, the switches and the exits, in event order. For the lanes rule, also the samples that may find their lane idle.";
    const REACH: Reach = Reach::Index;
    const FILTERED: &'static [&'static str] = &["rule"];
    const ORDER: &'static [&'static str] = &["time", "seq"];

    type Row<'a> = Row<'a>;

    fn columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
        columns
            .add("time", "Nanoseconds on the recording's clock, or 0 if records have no time.", |row| row.time)
            .add("seq", SEQ, |row| row.seq)
            .add("kind", "start, in, out, exit or sample.", |row| {
                ["start", "in", "out", "exit", "sample"][row.kind as usize]
            })
            .add("stops", "True for a switch out and an exit.", |row| matches!(row.kind, Kind::Out | Kind::Exit))
            .add("cpu", CPU, |row| row.who().cpu.filter(|_| row.shared.has_cpus))
            .add("pid", PID, |row| row.who().pid)
            .add("tid", TID, |row| row.who().tid)
            .add("other_pid", "As in switches.", |row| Some(row.other()?.0))
            .add("other_tid", "As in switches.", |row| Some(row.other()?.1))
            .add("cpu_wide", "Whether the profile's switches cover whole CPUs.", |row| row.shared.is_cpu_wide)
            .add("only_pid", "The process of --parallelism-of.", |row| {
                row.shared.profile.settings.options.parallelism_of
            })
            .add("rule", "The rule chosen for the profile: counter or lanes.", |row| row.shared.rule.name())
            .add("cpus", "How many CPUs the machine has.", |row| {
                row.shared
                    .profile
                    .features()
                    .cpu_counts
                    .as_ref()
                    .map(|counts| counts.available)
                    .filter(|&cpus| cpus > 0)
                    .unwrap_or(DEFAULT_CPUS)
            })
            .add("end_time", "The time of the profile's last record.", |row| {
                row.shared.index.record_times.map_or(0, |times| times.1)
            });
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<'a>>) -> Result<()> {
        let (profile, index) = (scan.profile, scan.index()?);
        scan.warn(rule_diagnostics(profile, index));
        let Some(rule) = rule_of(profile, index).filter(|rule| scan.filters.allows_text("rule", rule.name())) else {
            return Ok(());
        };
        let with_samples = rule == ParallelismRule::Lanes;
        let blocks = index.blocks.par_iter().filter(|block| with_samples || block.switches_and_exits > 0);
        let mut rows = blocks.map(|block| rows_of(&index.data, block, with_samples)).collect::<Vec<_>>().concat();
        // A file is a few long ordered runs, which a stable sort only has to merge.
        rows.sort();
        let is_cpu_wide = index.blocks.iter().any(|block| block.has_cpu_wide_switches);
        // A thread's rows must all fall in lanes of one kind.
        let has_cpus = is_cpu_wide || profile.header().events.iter().all(|event| event.attr.samples(field::CPU));
        let shared = Rc::new(Shared { profile, index, rule, is_cpu_wide, has_cpus });
        let start = index.data.moment(index.record_times.map(|times| times.0), 0).time();
        let start = rows.first().map_or(start, |first| first.0.min(start));
        out.push(Row { time: start, seq: -1, kind: Kind::Start, shared: shared.clone() })?;
        out.extend(rows.into_iter().map(|(time, seq, kind)| Row {
            time,
            seq: seq as i64,
            kind,
            shared: shared.clone(),
        }))
    }
}

fn rows_of(data: &Data, block: &Block, with_samples: bool) -> Vec<(u64, u64, Kind)> {
    let mut rows = Vec::with_capacity(block.switches_and_exits);
    let mut last_sample: Option<(Option<i32>, Option<u32>, Moment)> = None;
    for (seq, record) in data.records(block) {
        let kind = match record.kind {
            RecordKind::SAMPLE if with_samples => Kind::Sample,
            RecordKind::SWITCH | RecordKind::SWITCH_CPU_WIDE if record.misc & misc::SWITCH_OUT != 0 => Kind::Out,
            RecordKind::SWITCH | RecordKind::SWITCH_CPU_WIDE => Kind::In,
            RecordKind::EXIT => Kind::Exit,
            _ => {
                last_sample = None;
                continue;
            }
        };
        let who = data.who(&record);
        let moment = data.moment(who.time, seq);
        // With no record between it and a sample of the same thread, a sample changes no lane.
        let repeats =
            last_sample.is_some_and(|(tid, cpu, before)| (tid, cpu) == (who.tid, who.cpu) && before <= moment);
        last_sample = (kind == Kind::Sample).then_some((who.tid, who.cpu, moment));
        if kind != Kind::Sample || !repeats {
            rows.push((moment.time(), seq, kind));
        }
    }
    rows
}

//! `_sched`: the rows that parallelism is computed from, in event order.

use std::rc::Rc;

use datafusion::common::Result;
use perfql_perfdata::SampleId;
use perfql_perfdata::attr::field;
use perfql_perfdata::body::{Switch, Task};

use super::{CPU, PID, SEQ, TID};
use crate::index::{Index, Turn, TurnKind, merge_turns};
use crate::options::ParallelismRule;
use crate::profile::Profile;
use crate::resolve::{rule_diagnostics, rule_of};
use crate::scan::{Columns, Reach, Scan, Sink, Table};

/// perf's limit, for a recording that does not say how many CPUs there were.
const DEFAULT_CPUS: u32 = 4096;

/// What all of a profile's rows share.
pub(super) struct Shared<'a> {
    profile: &'a Profile,
    index: &'a Index,
    rule: ParallelismRule,
    is_cpu_wide: bool,
    has_cpus: bool,
    cpus: u32,
}

/// Small, because there can be millions. The rest is read from the record when a column asks.
pub(super) struct Row<'a> {
    time: u64,
    seq: i64,
    /// `None` for the start.
    kind: Option<TurnKind>,
    shared: Rc<Shared<'a>>,
}

impl Row<'_> {
    fn stops(&self) -> bool {
        matches!(self.kind, Some(TurnKind::Out | TurnKind::Exit))
    }

    fn record(&self) -> Option<perfql_perfdata::Record<'_>> {
        self.shared.index.data.record(self.seq.try_into().ok()?)
    }

    /// Keeps the id -1 of a dying thread, which is still busy.
    fn who(&self) -> SampleId {
        let Some(record) = self.record() else { return SampleId::default() };
        let who = self.shared.index.data.events.sample_id(&record).map(|(_, who)| who).unwrap_or_default();
        match Task::read(&record).filter(|_| self.kind == Some(TurnKind::Exit)) {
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
                row.kind.map_or("start", |kind| ["in", "out", "exit", "sample"][kind as usize])
            })
            .add("stops", "True for a switch out and an exit.", |row| row.stops())
            .add("change", "-1 where stops, and else 1.", |row| if row.stops() { -1 } else { 1 })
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
            .add("cpus", "How many CPUs the machine has.", |row| row.shared.cpus)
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
        let is_cpu_wide = index.blocks.iter().any(|block| block.has_cpu_wide_switches);
        // A thread's rows must all fall in lanes of one kind.
        let has_cpus = is_cpu_wide || profile.header().events.iter().all(|event| event.attr.samples(field::CPU));
        let cpus = profile.features().cpu_counts.as_ref().map(|counts| counts.available).filter(|&cpus| cpus > 0);
        let shared =
            Rc::new(Shared { profile, index, rule, is_cpu_wide, has_cpus, cpus: cpus.unwrap_or(DEFAULT_CPUS) });
        let is_wanted = |turn: &&Turn| rule == ParallelismRule::Lanes || turn.kind() != TurnKind::Sample;
        let firsts = index.blocks.iter().filter_map(|block| Some(block.turns.iter().find(is_wanted)?.time));
        let start = firsts.fold(index.data.moment(index.record_times.map(|times| times.0), 0).time(), u64::min);
        out.push(Row { time: start, seq: -1, kind: None, shared: shared.clone() })?;
        let row = |turn: &Turn| Row {
            time: turn.time,
            seq: turn.seq() as i64,
            kind: Some(turn.kind()),
            shared: shared.clone(),
        };
        merge_turns(&index.blocks, |turns| out.extend(turns.iter().filter(is_wanted).map(row)))
    }
}

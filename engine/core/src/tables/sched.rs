//! `_sched`: the rows that parallelism is computed from, in event order.

use datafusion::common::Result;
use perfql_perfdata::attr::field;
use perfql_perfdata::body::{Switch, Task};
use perfql_perfdata::{Record, SampleId};

use super::{CPU, PID, SEQ, TID};
use crate::index::{Data, Turn, TurnKind, merge_turns};
use crate::options::ParallelismRule;
use crate::resolve::{rule_diagnostics, rule_of};
use crate::scan::{Columns, Reach, Scan, Sink, Table};

/// perf's limit, for a recording that does not say how many CPUs there were.
const DEFAULT_CPUS: u32 = 4096;

/// What all of a profile's rows share. A row is only a turn, because there can be millions.
#[derive(Clone, Copy, Default)]
struct Shared<'a> {
    data: Option<&'a Data>,
    rule: ParallelismRule,
    only_pid: Option<i32>,
    is_cpu_wide: bool,
    has_cpus: bool,
    cpus: u32,
    end_time: u64,
}

impl<'a> Shared<'a> {
    fn of(scan: &Scan<'a>) -> Option<Shared<'a>> {
        let (profile, index) = (scan.profile, scan.index().ok()?);
        let is_cpu_wide = index.blocks.iter().any(|block| block.has_cpu_wide_switches);
        let cpus = profile.features().cpu_counts.as_ref().map(|counts| counts.available).filter(|&cpus| cpus > 0);
        Some(Shared {
            data: Some(&index.data),
            rule: rule_of(profile, index)?,
            only_pid: profile.settings.options.parallelism_of,
            is_cpu_wide,
            // A thread's rows must all fall in lanes of one kind.
            has_cpus: is_cpu_wide || profile.header().events.iter().all(|event| event.attr.samples(field::CPU)),
            cpus: cpus.unwrap_or(DEFAULT_CPUS),
            end_time: index.record_times.map_or(0, |times| times.1),
        })
    }

    fn record(&self, turn: Turn) -> Option<Record<'a>> {
        self.data?.record(turn.seq().try_into().ok()?)
    }

    /// Keeps the id -1 of a dying thread, which is still busy.
    fn who(&self, turn: Turn) -> SampleId {
        let Some((data, record)) = self.data.zip(self.record(turn)) else { return SampleId::default() };
        let who = data.events.sample_id(&record).map(|(_, who)| who).unwrap_or_default();
        match Task::read(&record).filter(|_| turn.kind() == TurnKind::Exit) {
            Some(task) => SampleId { pid: Some(task.pid), tid: Some(task.tid), ..who },
            None => who,
        }
    }

    fn other(&self, turn: Turn) -> Option<(i32, i32)> {
        Switch::read(&self.record(turn)?)?.other
    }
}

pub(super) struct Sched;

impl Table for Sched {
    const NAME: &'static str = "_sched";
    const DESCRIPTION: &'static str = "A start row, the switches and the exits, in event order. For the lanes rule, also the samples that may find their lane idle.";
    const REACH: Reach = Reach::Index;
    const FILTERED: &'static [&'static str] = &["rule"];
    const ORDER: &'static [&'static str] = &["time", "seq"];

    type Row<'a> = Turn;

    fn columns<'a>(columns: &mut Columns<'a, Turn>) {
        let shared = columns.scan.and_then(Shared::of).unwrap_or_default();
        columns
            .add("time", "Nanoseconds on the recording's clock, or 0 if records have no time.", |turn| turn.time())
            .add("seq", SEQ, |turn| turn.seq())
            .add("kind", "start, in, out, exit or sample.", |turn| {
                ["in", "out", "exit", "sample", "start"][turn.kind() as usize]
            })
            .add("change", "-1 for a switch out and an exit, and else 1.", |turn| {
                if matches!(turn.kind(), TurnKind::Out | TurnKind::Exit) { -1 } else { 1 }
            })
            .add("cpu", CPU, move |&turn| shared.who(turn).cpu.filter(|_| shared.has_cpus))
            .add("pid", PID, move |&turn| shared.who(turn).pid)
            .add("tid", TID, move |&turn| shared.who(turn).tid)
            .add("other_pid", "As in switches.", move |&turn| Some(shared.other(turn)?.0))
            .add("other_tid", "As in switches.", move |&turn| Some(shared.other(turn)?.1))
            .add("cpu_wide", "Whether the profile's switches cover whole CPUs.", move |_| shared.is_cpu_wide)
            .add("only_pid", "The process of --parallelism-of.", move |_| shared.only_pid)
            .add("rule", "The rule chosen for the profile: counter or lanes.", move |_| shared.rule.name())
            .add("cpus", "How many CPUs the machine has.", move |_| shared.cpus)
            .add("end_time", "The time of the profile's last record.", move |_| shared.end_time);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Turn>) -> Result<()> {
        let (profile, index) = (scan.profile, scan.index()?);
        scan.warn(rule_diagnostics(profile, index));
        let Some(rule) = rule_of(profile, index).filter(|rule| scan.filters.allows_text("rule", rule.name())) else {
            return Ok(());
        };
        let is_wanted = |turn: &Turn| turn.kind() != TurnKind::Sample || rule == ParallelismRule::Lanes;
        let firsts = index.blocks.iter().filter_map(|block| Some(block.turns.iter().copied().find(is_wanted)?.time()));
        let start = firsts.fold(index.data.moment(index.record_times.map(|times| times.0), 0).time(), u64::min);
        out.push(Turn::start(start))?;
        merge_turns(&index.blocks, is_wanted, |turns| out.extend_from_slice(turns))
    }
}

//! `_sched`: the rows that parallelism is computed from, in event order.

use std::sync::Arc;

use datafusion::arrow::array::{Int64Array, new_null_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use perfql_perfdata::attr::{field, flag};
use perfql_perfdata::body::{Switch, Task};
use perfql_perfdata::{Record, SampleId};

use super::{CPU, PID, SEQ, TID};
use crate::scan::{Columns, Reach, Rows, Scan, Sink, Table};
use perfql_profile::index::{Index, Moment, Role, SchedEvent, SchedKind, sched_rounds};
use perfql_profile::parallelism::ParallelismRule;
use perfql_profile::schedule::{GlobalIds, Load};

/// perf's maximum CPU count, used if the recording does not give one.
const DEFAULT_CPUS: u32 = 4096;

/// What all of a profile's rows share. A row itself is only a [`SchedEvent`], because there can be millions.
#[derive(Clone, Copy, Default)]
struct Shared<'a> {
    index: Option<&'a Index>,
    ids: Option<&'a GlobalIds>,
    load: Option<&'a Load>,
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
        let is_by_tracepoint = index.data.roles.has(Role::Switch);
        let is_launched = profile.header().events.iter().any(|event| event.attr.has(flag::ENABLE_ON_EXEC));
        let is_cpu_wide =
            is_by_tracepoint && !is_launched || index.blocks.iter().any(|block| block.has_cpu_wide_switches);
        let cpus = profile.features().cpu_counts.as_ref().map(|counts| counts.available).filter(|&cpus| cpus > 0);
        Some(Shared {
            index: Some(index),
            ids: is_by_tracepoint.then(|| profile.global_ids().ok()).flatten(),
            load: scan.projects("preempted").then(|| profile.load().ok()).flatten(),
            rule: profile.rule_choice().rule(index)?,
            only_pid: profile.settings.options.parallelism_of,
            is_cpu_wide,
            // A thread's rows must all use one kind of lane: CPUs, or threads if some records lack a CPU.
            has_cpus: is_cpu_wide || profile.header().events.iter().all(|event| event.attr.samples(field::CPU)),
            cpus: cpus.unwrap_or(DEFAULT_CPUS),
            end_time: index.record_times.map_or(0, |times| times.1),
        })
    }

    fn record(&self, event: SchedEvent) -> Option<Record<'a>> {
        self.index?.data.record(event.seq().try_into().ok()?)
    }

    /// The event's pid, tid and CPU. It keeps the id -1 of an exiting thread, which is still on a CPU.
    fn who(&self, event: SchedEvent) -> SampleId {
        let Some((index, record)) = self.index.zip(self.record(event)) else { return SampleId::default() };
        let who = index.data.events.sample_id(&record).map(|(_, who)| who).unwrap_or_default();
        if event.kind() == SchedKind::Takeover {
            let takeover = index.threads.takeover_at(Moment::new(event.time(), event.seq() as u64));
            return SampleId { tid: takeover.map(|takeover| index.threads.all()[takeover.old as usize].tid), ..who };
        }
        match Task::read(&record).filter(|_| event.kind() == SchedKind::Exit) {
            Some(task) => SampleId { pid: Some(task.pid), tid: Some(task.tid), ..who },
            None => who,
        }
    }

    fn other(&self, event: SchedEvent) -> Option<(i32, i32)> {
        let (index, record) = (self.index?, self.record(event)?);
        let Some((number, sample)) = index.data.sample(&record) else { return Switch::read(&record)?.other };
        let next = index.data.roles.fields(number, &sample)?.other;
        let thread = self.ids?.thread(index, next, Moment::new(event.time(), event.seq() as u64));
        Some(thread.map(|utid| &index.threads.all()[utid as usize]).map_or((0, 0), |thread| (thread.pid, thread.tid)))
    }
}

pub(super) struct Sched;

impl Table for Sched {
    const NAME: &'static str = "_sched";
    const DESCRIPTION: &'static str = "A start row, the switches, exits and wake-ups, in event order. For the lanes rule, also the samples that may find their lane idle.";
    const REACH: Reach = Reach::Index;
    const ROWS: Rows = Rows::OF_RECORDS;
    const FILTERED: &'static [&'static str] = &["rule"];
    const ORDER: &'static [&'static str] = &["time", "seq"];

    type Row<'a> = SchedEvent;

    fn columns<'a>(columns: &mut Columns<'a, SchedEvent>) {
        let shared = columns.scan.and_then(Shared::of).unwrap_or_default();
        columns
            .add("time", "Nanoseconds on the recording's clock, or 0 if records have no time.", |event| event.time())
            .add("seq", SEQ, |event| event.seq())
            .add("kind", "start, in, out, exit, wakeup, sample, or takeover for an exec that ends its tid.", |event| {
                ["in", "out", "exit", "sample", "start", "wakeup", "takeover"][event.kind() as usize]
            })
            .add("change", "What it adds to the running threads.", |event| match event.kind() {
                SchedKind::Out | SchedKind::Exit => -1,
                SchedKind::Wakeup | SchedKind::Takeover => 0,
                _ => 1,
            })
            .add("cpu", CPU, move |&event| shared.who(event).cpu.filter(|_| shared.has_cpus))
            .add("pid", PID, move |&event| shared.who(event).pid)
            .add("tid", TID, move |&event| shared.who(event).tid)
            .add("other_pid", "As in switches.", move |&event| Some(shared.other(event)?.0))
            .add("other_tid", "As in switches.", move |&event| Some(shared.other(event)?.1))
            .add("cpu_wide", "Whether the profile's switches cover whole CPUs.", move |_| shared.is_cpu_wide)
            .add("only_pid", "The process of --parallelism-of.", move |_| shared.only_pid)
            .add("rule", "The rule chosen for the profile: counter or lanes.", move |_| shared.rule.name())
            .add("cpus", "How many CPUs the machine has.", move |_| shared.cpus)
            .add("end_time", "The time of the profile's last record.", move |_| shared.end_time)
            .array(
                "preempted",
                "How many threads could run from then on, but have no CPU.",
                DataType::Int64,
                move |events| {
                    let Some(load) = shared.load else { return new_null_array(&DataType::Int64, events.len()) };
                    let steps = load.at_each(events.iter().map(|event| event.time()));
                    Arc::new(Int64Array::from(Vec::from_iter(steps.map(|step| i64::from(step.preempted)))))
                },
            );
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, SchedEvent>) -> Result<()> {
        let (profile, index) = (scan.profile, scan.index()?);
        scan.warn(profile.rule_choice().diagnostic(index));
        let Some(rule) = profile.rule_choice().rule(index).filter(|rule| scan.filters.allows_text("rule", rule.name()))
        else {
            return Ok(());
        };
        let is_wanted = |event: &SchedEvent| event.kind() != SchedKind::Sample || rule == ParallelismRule::Lanes;
        let firsts =
            index.blocks.iter().filter_map(|block| Some(block.sched_events.iter().copied().find(is_wanted)?.time()));
        let start = firsts.fold(index.data.moment(index.record_times.map(|times| times.0), 0).time(), u64::min);
        out.push(SchedEvent::start(start))?;
        if scan.projects("preempted") {
            scan.schedule()?;
        }
        let takeovers =
            index.threads.takeovers.iter().map(|takeover| SchedEvent::new(takeover.moment, SchedKind::Takeover));
        let takeovers = Vec::from_iter(takeovers);
        let rounds = sched_rounds(index.blocks.iter().map(|block| &*block.sched_events).chain([&takeovers[..]]));
        out.extend_in_parallel(Sched::columns, &Vec::from_iter(rounds), |round| round.merged(is_wanted))
    }
}

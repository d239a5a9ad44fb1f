//! `_intervals`, `waits` and `wakeups`: each thread's time off a CPU, and what ended it.

use std::convert::Infallible;

use datafusion::common::Result;
use perfql_profile::Diagnostic;
use perfql_profile::index::{Index, Role};
use perfql_profile::resolve::SampleReader;
use perfql_profile::schedule::{Cause, Interval, Schedule, WaitKind, Wakeup, Windows};
use rustc_hash::FxHashMap;

use super::stack_columns::{NamedStack, StackNames, add_stack};
use super::windows::{OF_TIME, add_of_time, windows_of};
use super::{CPU, SEQ, TID, TIME, UTID};
use crate::scan::{Columns, Facets, Reach, Rows, Scan, Sink, Table};

const CAUSE: &str =
    "interrupt, thread (a recorded one), outside (any other), exit (of what it was joining) or unknown.";

pub(super) fn no_wakeups(index: &Index, consequence: &str) -> Option<Diagnostic> {
    let message = format!("{consequence}, because wake-ups were not recorded; record with perfql record --off-cpu");
    (index.data.has_switches && !index.data.roles.has(Role::Wakeup))
        .then(|| Diagnostic::warning("no_wakeups", 1, message))
}

pub(super) struct Intervals;

pub(super) struct IntervalRow {
    utid: u32,
    interval: Interval,
    stack_id: Option<i64>,
}

impl Table for Intervals {
    const NAME: &'static str = "_intervals";
    const DESCRIPTION: &'static str = "The rows of intervals, thread by thread and in order of time.";
    const REACH: Reach = Reach::Index;
    const ROWS: Rows = Rows::OF_RECORDS;
    const FILTERED: &'static [&'static str] = &[OF_TIME];

    type Row<'a> = IntervalRow;

    fn columns<'a>(columns: &mut Columns<'a, IntervalRow>) {
        columns
            .add("utid", UTID, |row| row.utid)
            .add("time", TIME, |row| row.interval.times.start)
            .add("duration", "In nanoseconds.", |row| row.interval.times.end - row.interval.times.start)
            .add("state", "running, preempted or blocked.", |row| row.interval.state.name())
            .needing(Facets::STACK)
            .add("stack_id", "As in intervals.", |row| row.stack_id);
        add_of_time(columns);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, IntervalRow>) -> Result<()> {
        let (schedule, stacks) = (scan.schedule()?, StackNames::of(scan)?);
        let whole = Windows::new(std::iter::once(schedule.times.clone()));
        let windows = &if scan.filters.text(OF_TIME).is_some() { windows_of(scan)? } else { whole };
        out.extend((0..).zip(&schedule.lives).flat_map(|(utid, life)| {
            life.intervals().flat_map(move |interval| {
                let stack_id = stacks.and_then(|stacks| Some(stacks.of_sample(interval.sample)?.id()));
                let parts = windows.clip(interval.times.clone());
                parts.map(move |times| IntervalRow { utid, interval: Interval { times, ..interval }, stack_id })
            })
        }))
    }
}

/// With `IS_NARROWED` this is `_waits`, which clips durations to `of_time` and adds the time on the critical path.
pub(super) struct Waits<const IS_NARROWED: bool>;

pub(super) struct WaitRow<'a> {
    index: &'a Index,
    utid: u32,
    time: Option<u64>,
    duration: u64,
    cause: Cause,
    waker: Option<u32>,
    stack: Option<NamedStack<'a>>,
    waker_stack_id: Option<i64>,
    is_exact: bool,
    kind: WaitKind,
    on_path: u64,
}

impl<const IS_NARROWED: bool> Table for Waits<IS_NARROWED> {
    const NAME: &'static str = if IS_NARROWED { "_waits" } else { "waits" };
    const FILTERED: &'static [&'static str] = if IS_NARROWED { &[OF_TIME] } else { &[] };
    const DESCRIPTION: &'static str =
        "One row each time a thread slept. For a thread without switches, one for each offcpu-time sample.";
    const REACH: Reach = Reach::Index;
    const ROWS: Rows = Rows::OF_RECORDS;

    type Row<'a> = WaitRow<'a>;

    fn columns<'a>(columns: &mut Columns<'a, WaitRow<'a>>) {
        columns
            .add("utid", UTID, |row| row.utid)
            .add("tid", TID, |row| row.index.threads.all()[row.utid as usize].tid)
            .add("comm", "The thread's name when it fell asleep.", |row| {
                row.index.threads.name_at(row.utid, row.time.unwrap_or(u64::MAX))
            })
            .add("time", "When it fell asleep. NULL for a total of perf record --off-cpu.", |row| row.time)
            .add("duration", "Nanoseconds until its wake-up or, if that is not known, until it ran again.", |row| {
                row.duration
            })
            .add("cause", CAUSE, |row| row.cause.name())
            .add("waker_utid", "The thread that woke it. NULL for an interrupt.", |row| row.waker)
            .needing(Facets::STACK)
            .add("stack_id", "Where it slept, as in stacks; see is_exact.", |row| Some(row.stack?.id()))
            .add("waker_stack_id", "The stack of the wake-up. For an interrupt it tells a timer from a disk.", |row| {
                row.waker_stack_id
            });
        add_stack(columns, "The names of stack_id, innermost first.", |row| row.stack);
        columns.needing(Facets::default()).add(
            "is_exact",
            "Whether the stack was taken as the wait began. If not, it is only the last one sampled before.",
            |row| row.is_exact,
        );
        columns.add("wait_kind", "As in wall_time.", |row| row.kind.name());
        if IS_NARROWED {
            columns.add(
                "on_path",
                "The nanoseconds of the critical path in which it was the wait that counted.",
                |row| row.on_path,
            );
            add_of_time(columns);
        }
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, WaitRow<'a>>) -> Result<()> {
        let (index, stacks) = (scan.index()?, StackNames::of(scan)?);
        let has_totals = index.data.roles.has(Role::OffCpu);
        let schedule = if has_totals && !index.data.has_switches { scan.profile.schedule()? } else { scan.schedule()? };
        scan.warn(
            no_wakeups(index, "wakers are NULL")
                .filter(|_| scan.projects("waker_utid") || scan.projects("waker_stack_id")),
        );
        let windows = IS_NARROWED.then(|| windows_of(scan)).transpose()?;
        let mut on_path = FxHashMap::default();
        if let Some(windows) = windows.as_ref().filter(|_| scan.projects("on_path"))
            && let Some(end) = scan.profile.path_end()?
        {
            schedule.walk_run(end.utid, windows, |segment| {
                *on_path.entry(segment.holds_up).or_default() += segment.times.end - segment.times.start;
            });
        }
        let narrow = |row: WaitRow<'a>| match (&windows, row.time) {
            (Some(windows), Some(time)) => {
                let is_instant = row.duration == 0 && windows.contains(time);
                let duration = windows.overlap(&(time..time + row.duration));
                (duration > 0 || is_instant).then_some(WaitRow { duration, ..row })
            }
            _ => Some(row),
        };
        let stack_of = |sample| stacks?.of_sample(sample);
        for (utid, life) in (0..).zip(&schedule.lives).filter(|(_, life)| life.has_switched() || !has_totals) {
            out.extend((0..).zip(&life.absences).filter_map(|(position, absence)| {
                narrow(WaitRow {
                    index,
                    utid,
                    time: Some(absence.out),
                    duration: absence.ready - absence.out,
                    cause: absence.cause?,
                    waker: absence.waker.get(),
                    stack: stack_of(absence.sample()),
                    waker_stack_id: stack_of(absence.waker_sample.get()).map(|stack| stack.id()),
                    is_exact: absence.is_exact(),
                    kind: absence.kind,
                    on_path: on_path.get(&Some((utid, position))).copied().unwrap_or(0),
                })
            }))?;
        }
        let totals = if has_totals { off_cpu_samples(index, schedule, stacks) } else { Vec::new() };
        out.extend(totals.into_iter().filter_map(narrow))
    }
}

fn off_cpu_samples<'a>(index: &'a Index, schedule: &Schedule, stacks: Option<StackNames<'a>>) -> Vec<WaitRow<'a>> {
    let (mut samples, mut rows) = (SampleReader::new(index), Vec::new());
    for block in &index.blocks {
        let Ok(()) = samples.read::<Infallible>(block, |sample, _| {
            let thread = sample.task.thread.filter(|_| index.data.roles.get(sample.event) == Role::OffCpu);
            rows.extend(thread.filter(|thread| !schedule.lives[thread.utid as usize].has_switched()).map(|thread| {
                WaitRow {
                    index,
                    utid: thread.utid,
                    time: sample.time.map(|woken| woken.saturating_sub(sample.period)),
                    duration: sample.period,
                    cause: Cause::Unknown,
                    waker: None,
                    stack: stacks.and_then(|stacks| stacks.of_sample(Some(sample.ordinal as u32))),
                    waker_stack_id: None,
                    is_exact: true,
                    kind: WaitKind::Unknown,
                    on_path: 0,
                }
            }));
            Ok(())
        });
    }
    rows
}

pub(super) struct Wakeups;

pub(super) struct WakeupRow<'a> {
    index: &'a Index,
    wakeup: &'a Wakeup,
    stack_id: Option<i64>,
}

impl Table for Wakeups {
    const NAME: &'static str = "wakeups";
    const DESCRIPTION: &'static str =
        "One row each time a recorded thread is woken (perfql record --off-cpu, or sched:sched_waking).";
    const REACH: Reach = Reach::Index;
    const ROWS: Rows = Rows::OF_RECORDS;

    type Row<'a> = WakeupRow<'a>;

    fn columns<'a>(columns: &mut Columns<'a, WakeupRow<'a>>) {
        columns
            .add("seq", SEQ, |row| row.wakeup.moment().seq())
            .add("time", TIME, |row| row.wakeup.moment().time())
            .add("cpu", CPU, |row| row.wakeup.cpu)
            .add("utid", "The thread that is woken, as in threads.", |row| row.wakeup.utid)
            .add("cause", "interrupt, thread (a recorded one) or outside (any other).", |row| row.wakeup.cause.name())
            .add("waker_utid", "The thread that wakes it. NULL for an interrupt.", |row| row.wakeup.waker.get())
            .add("waker_comm", "That thread's name at the time.", |row| {
                row.index.threads.name_at(row.wakeup.waker.get()?, row.wakeup.moment().time())
            })
            .needing(Facets::STACK)
            .add("stack_id", "The waker's stack, or the interrupt's.", |row| row.stack_id);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, WakeupRow<'a>>) -> Result<()> {
        let (index, schedule, stacks) = (scan.index()?, scan.schedule()?, StackNames::of(scan)?);
        scan.warn(no_wakeups(index, "wakeups is empty"));
        out.extend(schedule.wakeups.iter().map(|wakeup| {
            let stack_id = stacks.and_then(|stacks| Some(stacks.of_sample(Some(wakeup.sample))?.id()));
            WakeupRow { index, wakeup, stack_id }
        }))
    }
}

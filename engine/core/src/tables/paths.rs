//! `_run_path` and `_thread_path`: the segments of a critical path.

use std::ops::Range;

use datafusion::common::{Result, exec_err};
use perfql_profile::Diagnostic;
use perfql_profile::index::Index;
use perfql_profile::schedule::{Cause, Segment};

use super::stack_columns::StackNames;
use super::waits::no_wakeups;
use super::windows::windows_of;
use super::{COMM, TID, TIME, UTID};
use crate::scan::{Columns, Facets, Reach, Rows, Scan, Sink, Table};

pub(super) struct Row<'a> {
    index: &'a Index,
    segment: Segment,
    stack_id: Option<i64>,
}

fn segment_columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
    columns
        .add("time", TIME, |row| row.segment.times.start)
        .add("duration", "In nanoseconds.", |row| row.segment.times.end - row.segment.times.start)
        .add("utid", UTID, |row| row.segment.utid)
        .add("tid", TID, |row| Some(row.index.threads.all()[row.segment.utid? as usize].tid))
        .add("comm", COMM, |row| row.index.threads.name_at(row.segment.utid?, row.segment.times.start))
        .add("state", "running, preempted or blocked.", |row| row.segment.state.name())
        .add("cause", "As in critical_path.", |row| row.segment.cause.map(Cause::name))
        .needing(Facets::STACK)
        .add("stack_id", "As in critical_path.", |row| row.stack_id)
        .needing(Facets::default());
}

/// Emits segments in time order. `backwards` has the latest first, as the walk produces them.
fn emit<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<'a>>, backwards: Vec<Segment>) -> Result<()> {
    let (index, stacks) = (scan.index()?, StackNames::of(scan)?);
    scan.warn(no_wakeups(index, "the critical path cannot follow a wait to the thread that ended it"));
    out.extend(backwards.into_iter().rev().map(|segment| {
        let stack_id = stacks.and_then(|stacks| Some(stacks.of_sample(segment.sample)?.id()));
        Row { index, segment, stack_id }
    }))
}

/// Warns if no command was recorded, so that the path ends in a thread that the user may not expect.
pub(super) fn warn_of_end(scan: &Scan) -> Result<()> {
    let index = scan.index()?;
    let end = scan
        .profile
        .path_end()?
        .filter(|end| !end.is_command && scan.profile.settings.options.parallelism_of.is_none());
    scan.warn(end.map(|end| {
        let thread = &index.threads.all()[end.utid as usize];
        let (name, tid) = (index.threads.last_name(thread).unwrap_or("a thread"), thread.tid);
        let message = format!(
            "no command was recorded, so the critical path is that of {name} (tid {tid}), which ran most; for another thread's, use critical_path_of(tid)"
        );
        Diagnostic::warning("no_command", 1, message)
    }));
    Ok(())
}

pub(super) struct RunPath;

impl Table for RunPath {
    const NAME: &'static str = "_run_path";
    const DESCRIPTION: &'static str = "The segments of the whole run's critical path, in order of time.";
    const REACH: Reach = Reach::Index;
    const ROWS: Rows = Rows::OF_RECORDS;

    type Row<'a> = Row<'a>;

    fn columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
        segment_columns(columns);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<'a>>) -> Result<()> {
        let (schedule, mut segments) = (scan.schedule()?, Vec::new());
        if let Some(end) = scan.profile.path_end()? {
            schedule.walk_run(end.utid, &windows_of(scan)?, |segment| segments.push(segment));
        }
        warn_of_end(scan)?;
        emit(scan, out, segments)
    }
}

/// A table with arguments. They are passed as `WHERE` equalities, which pushdown delivers even to a worker.
pub(super) struct ThreadPath;

const ARGUMENTS: [&str; 3] = ["of_tid", "of_start", "of_end"];

fn argument(scan: &Scan, name: &str) -> Option<i64> {
    scan.filters.range(name).filter(|range| range.start() == range.end()).map(|range| *range.start())
}

impl Table for ThreadPath {
    const NAME: &'static str = "_thread_path";
    const DESCRIPTION: &'static str = "The critical path that ends in the thread of_tid, from of_start to of_end.";
    const REACH: Reach = Reach::Index;
    const ROWS: Rows = Rows::OF_RECORDS;
    const FILTERED: &'static [&'static str] = &ARGUMENTS;

    type Row<'a> = Row<'a>;

    fn columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
        segment_columns(columns);
        for name in ARGUMENTS {
            let value = columns.scan.and_then(|scan| argument(scan, name));
            columns.add(name, "An argument. A time of -1 is that end of the thread's life.", move |_| value);
        }
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<'a>>) -> Result<()> {
        let [Some(tid), Some(start), Some(end)] = ARGUMENTS.map(|name| argument(scan, name)) else {
            return exec_err!(
                "critical_path_of takes constants; look the tid and the times up in a query of their own"
            );
        };
        let (index, schedule) = (scan.index()?, scan.schedule()?);
        let (start, end) = (u64::try_from(start).ok(), u64::try_from(end).ok());
        let is_wanted = |life: &Range<u64>| {
            !life.is_empty() && life.start < end.unwrap_or(u64::MAX) && start.unwrap_or(0) < life.end
        };
        let lives = (0..).zip(index.threads.all().iter().zip(&schedule.lives));
        let Some((utid, (_, life))) =
            lives.filter(|(_, (thread, life))| i64::from(thread.tid) == tid && is_wanted(&life.times)).last()
        else {
            let message = format!(
                "no recorded thread has the tid {tid} in those times; threads lists their lives, in nanoseconds"
            );
            scan.warn([Diagnostic::warning("no_such_thread", 1, message)]);
            return Ok(());
        };
        let span = start.map_or(life.times.start, |start| start.max(schedule.times.start))
            ..end.unwrap_or(u64::MAX).min(life.times.end);
        let mut segments = Vec::new();
        schedule.walk(utid, span, |segment| segments.push(segment));
        emit(scan, out, segments)
    }
}

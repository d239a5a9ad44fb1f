//! `_turns`: each thread's pieces of work, and the waits between them.

use datafusion::common::Result;
use perfql_profile::index::Index;
use perfql_profile::resolve::{Detail, Frame};
use perfql_profile::schedule::{Functions, Turn, WaitKind, turns};

use super::stack_columns::{NamedStack, StackNames};
use super::windows::{OF_TIME, add_of_time, windows_of};
use super::{COMM, TID, TIME, UTID};
use crate::scan::{Columns, Facets, Reach, Rows, Scan, Sink, Table};

pub(super) struct Turns;

pub(super) struct Row<'a> {
    index: &'a Index,
    utid: u32,
    time: u64,
    duration: u64,
    on_cpu: u64,
    /// The kind of wait, or `None` for a turn of work.
    kind: Option<WaitKind>,
    stack: Option<NamedStack<'a>>,
    depth: usize,
}

impl<'a> Row<'a> {
    /// The turn's main function if `outward` is 0, its caller if 1, and so on. `None` for a wait.
    fn function(&self, outward: usize) -> Option<Frame<'a>> {
        let stack = self.stack.filter(|_| self.kind.is_none())?;
        stack.first_function(stack.path().skip(self.depth + outward))
    }
}

impl Table for Turns {
    const NAME: &'static str = "_turns";
    const DESCRIPTION: &'static str =
        "Each thread's waits, and its turns of work: up to a wait, or to I/O that it does all the time.";
    const REACH: Reach = Reach::Index;
    const ROWS: Rows = Rows::OF_RECORDS;
    const FILTERED: &'static [&'static str] = &[OF_TIME, "duration"];

    type Row<'a> = Row<'a>;

    fn columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
        columns
            .add("utid", UTID, |row| row.utid)
            .add("tid", TID, |row| row.index.threads.all()[row.utid as usize].tid)
            .add("comm", COMM, |row| row.index.threads.name_at(row.utid, row.time))
            .add("time", TIME, |row| row.time)
            .add("duration", "In nanoseconds.", |row| row.duration)
            .add("on_cpu", "The part in which it ran.", |row| row.on_cpu)
            .add("is_wait", "False for work.", |row| row.kind.is_some())
            .add("wait_kind", "As in wall_time.", |row| row.kind?.name())
            .needing(Facets::STACK | Facets::SYMBOLS)
            .add("stack_id", "A wait's own stack.", |row| Some(row.kind.and(row.stack)?.id()))
            .add("symbol", "The innermost function with half of the work's samples, or else the hottest.", |row| {
                row.function(0)?.name()
            })
            .add("dso", "Its object.", |row| Some(row.function(0)?.object?.name.as_str()))
            .add("caller", "Its caller.", |row| row.function(1)?.name());
        add_of_time(columns);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<'a>>) -> Result<()> {
        let (index, _, windows) = (scan.index()?, scan.schedule()?, windows_of(scan)?);
        let names = StackNames::read(scan, Detail::Symbols)?;
        let (run, functions) = (scan.profile.run(&windows, false)?, Functions::new(names.stacks, names.frames));
        let names_work = ["symbol", "dso", "caller"].into_iter().any(|column| scan.projects(column));
        let durations = scan.filters.range("duration").unwrap_or(0..=i64::MAX);
        let is_wanted = |turn: &Turn| durations.contains(&((turn.times.end - turn.times.start) as i64));
        out.extend(turns(&run, &functions).filter(is_wanted).map(|turn| {
            let (stack, depth) = match turn.wait {
                Some(wait) => (names.of_sample(wait.own_sample.get()), 0),
                None if names_work && let Some((stack, depth)) = turn.main_function(&run, &functions) => {
                    (Some(names.get(stack)), depth as usize)
                }
                None => (None, 0),
            };
            let Turn { utid, times, on_cpu, wait } = turn;
            let (time, duration) = (times.start, times.end - times.start);
            Row { index, utid, time, duration, on_cpu, kind: wait.map(|wait| wait.kind), stack, depth }
        }))
    }
}

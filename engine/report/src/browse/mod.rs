//! What a browser shows of a profile. SQL adds the samples up by stack, once for each [`Question`]. Every tree is then cut
//! from those sums, since a key must be answered faster than a query can read all stacks.

mod tree;

use std::sync::Arc;

use anyhow::{Result, ensure};
use datafusion::common::runtime::SpawnedTask;
use perfql_render::printable;
use perfql_udfs::times::{TimeRange, TimeRanges};
use rustc_hash::FxHashMap;
use tree::StackKey;
pub use tree::{Branch, Direction, Entry, Path, Sums};

use crate::inquiry::Inquiry;
pub use crate::sql::literal;
use crate::sql::where_all;
use crate::stacks::{Reading, Stacks};
use crate::subject::Subject;
use crate::values::{in_order, number, rows_of};

/// The frames that stand for time without a function of its own.
const STATES: [&str; 3] = ["[blocked]", "[preempted]", "[not sampled]"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Cpu,
    Latency,
    Wall,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub event: String,
    pub measure: Measure,
    /// Both ends are inclusive.
    pub times: Option<(i64, i64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: String,
    pub dso: String,
    pub is_kernel: bool,
}

/// A profile's functions, and its stacks as numbers of those.
pub struct Code {
    pub functions: Vec<Function>,
    stacks: Stacks,
}

impl Code {
    pub async fn fetch(inquiry: &Inquiry, subject: &Subject) -> Result<Code> {
        let sql = format!("SELECT location_id, name, dso, mode FROM {} WHERE NOT inlined", subject.table("locations"));
        let locations = inquiry.rows(&sql).await?;
        let mut functions: FxHashMap<_, _> = STATES.iter().map(|state| (*state, "", false)).zip(0..).collect();
        let kinds = rows_of(&locations).map(|row| {
            number(
                &mut functions,
                (row.text(1).unwrap_or_default(), row.text(2).unwrap_or("[unknown]"), row.text(3) == Some("kernel")),
            )
        });
        let reading = Reading::of_kinds(&locations, kinds);
        let stacks = reading.fetch(inquiry, &subject.table("_stack_locations"), false).await?;
        let function =
            |(name, dso, is_kernel): (&str, &str, bool)| Function { name: name.into(), dso: dso.into(), is_kernel };
        Ok(Code { functions: in_order(functions).map(function).collect(), stacks })
    }
}

impl Question {
    /// The measures that the profile has, in the order that a key goes through them.
    pub fn measures(&self, subject: &Subject) -> &'static [Measure] {
        // The rows of wall_time are not samples, so of the filters only that on time applies to them.
        let has_wall = !subject.is_filtered_beyond_time;
        &[Measure::Cpu, Measure::Latency, Measure::Wall]
            [..if subject.facts.has_switches { 2 + usize::from(has_wall) } else { 1 }]
    }

    /// The column of the weight, and `FROM` and `WHERE` for its rows.
    fn source(&self, subject: &Subject) -> (&'static str, String) {
        let times = self.times.map(|(first, last)| format!("time BETWEEN {first} AND {last}"));
        let samples = subject.samples([format!("event = {}", literal(&self.event))].into_iter().chain(times));
        match self.measure {
            Measure::Cpu => ("period", samples),
            Measure::Latency => ("latency", samples),
            Measure::Wall => ("wall", format!("FROM {}", subject.table(&self.wall_time(subject)))),
        }
    }

    /// `wall_time` for the times that are both chosen on the screen and left by `--time`.
    fn wall_time(&self, subject: &Subject) -> String {
        let (first, last) = self.times.map_or((0, i64::MAX as u64), |(first, last)| (first as u64, last as u64));
        let narrow = |(start, end): TimeRange| {
            let start = start.unwrap_or(0).max(first);
            (Some(start), Some(end.unwrap_or(last).min(last).max(start)))
        };
        match (&subject.time_ranges, self.times) {
            (None, None) => "wall_time".into(),
            (ranges, _) => {
                let ranges = ranges.clone().unwrap_or(vec![(None, None)]).into_iter().map(narrow).collect();
                format!("wall_time_during({})", literal(&TimeRanges::Absolute(ranges).to_string()))
            }
        }
    }

    /// A query of the weights by `comm` and stack, that goes on with `rest`.
    fn stacked(&self, subject: &Subject, rest: &str) -> String {
        let (weight, source) = self.source(subject);
        format!(
            "WITH stacked AS (\n  SELECT comm, stack_id, sum({weight}) AS weight\n{source}\nGROUP BY ALL\n)\n{rest};"
        )
    }

    /// The query for the list of functions. `tests` are of `comm`, `dso`, `mode` and `name`.
    pub fn functions_sql(&self, subject: &Subject, tests: &[String]) -> String {
        let tests = where_all([&"is_first AND NOT inlined".to_owned()].into_iter().chain(tests));
        let select = "SELECT sum(weight) AS children, comm, dso, name FROM stacked JOIN frames USING (stack_id)";
        self.stacked(subject, &format!("{select}{tests}\nGROUP BY ALL ORDER BY 1 DESC"))
    }

    /// The query for the flame graph. `tests` are of `comm`.
    pub fn stacks_sql(&self, subject: &Subject, tests: &[String]) -> String {
        let select = "SELECT call_stack, sum(weight) AS weight FROM stacked JOIN stacks USING (stack_id)";
        self.stacked(subject, &format!("{select}{}\nGROUP BY 1 ORDER BY 2 DESC", where_all(tests)))
    }

    pub async fn sums(
        &self,
        inquiry: &Inquiry,
        subject: &Subject,
        code: impl Future<Output = Result<Arc<Code>>>,
    ) -> Result<Sums> {
        let (weight, source) = self.source(subject);
        let state = match self.measure {
            Measure::Wall => {
                "CASE WHEN state = 'blocked' THEN 0 WHEN state = 'preempted' THEN 1 WHEN NOT is_exact THEN 2 END"
            }
            _ => "NULL",
        };
        let sql =
            format!("SELECT comm, stack_id, {state} AS top, CAST(sum({weight}) AS DOUBLE) {source} GROUP BY 1, 2, 3");
        let (rows, code) = futures::try_join!(inquiry.rows(&sql), code)?;
        // It takes too long for the thread that answers keys.
        let add_up = SpawnedTask::spawn_blocking(move || {
            let mut comms = FxHashMap::default();
            let weights = Vec::from_iter(rows_of(&rows).filter_map(|row| {
                let weight = row.float(3).filter(|weight| *weight > 0.0)?;
                let frames = row.integer(1).and_then(|id| code.stacks.by_id.get(&id)).cloned().unwrap_or(0..0);
                let top = row.integer(2).map(|state| state as u32).or(frames.is_empty().then_some(2));
                let comm = number(&mut comms, row.text(0).unwrap_or("[unknown]"));
                Some((StackKey { comm, start: frames.start, end: frames.end, top }, weight))
            }));
            Sums::new(code, in_order(comms).map(String::from).collect(), weights)
        });
        let sums = add_up.await?;
        ensure!(!sums.entries.is_empty(), "nothing of {} has any weight there", printable(&self.event));
        Ok(sums)
    }

    /// The times of the event's first and last sample, and its period in each of so many slices between them.
    pub async fn activity(
        &self,
        inquiry: &Inquiry,
        subject: &Subject,
        slices: usize,
    ) -> Result<((i64, i64), Vec<f64>)> {
        let (first, last) = subject.facts.sample_times(inquiry).await?;
        let (first, length) = (first as i64, last.saturating_sub(first) as f64 + 1.0);
        let samples = subject.samples([format!("event = {}", literal(&self.event))]);
        let slice = format!("CAST(floor((time - {first}) * {:e}) AS BIGINT)", slices as f64 / length);
        let rows = inquiry.rows(&format!("SELECT {slice}, CAST(sum(period) AS DOUBLE) {samples} GROUP BY 1")).await?;
        let mut periods = vec![0.0; slices];
        for (slice, period) in rows_of(&rows).filter_map(|row| row.integer(0).zip(row.float(1))) {
            periods[slice.clamp(0, slices as i64 - 1) as usize] += period;
        }
        Ok(((first, last as i64), periods))
    }
}

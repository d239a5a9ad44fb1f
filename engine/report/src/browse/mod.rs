//! The data behind the terminal browser. SQL sums the samples by stack once for each [`Question`]. Every tree is then
//! built from those sums in memory, since a query over all stacks is too slow to run on each key press.

mod tree;

use std::sync::Arc;

use anyhow::{Result, ensure};
use datafusion::common::runtime::SpawnedTask;
pub use perfql_profile::call_tree::Direction;
use perfql_profile::call_tree::{Node, ROOT, StackSums, StacksById, Weight, WeightedStacks};
use perfql_render::printable;
use perfql_udfs::times::{TimeRange, TimeRanges};
pub use tree::{Branch, FunctionSums, Sums};

use crate::inquiry::Inquiry;
use crate::selection::Source;
pub use crate::sql::literal;
use crate::sql::{call, query, where_all};
use crate::stacks::read_stacks;
use crate::subject::Subject;
use crate::values::{Floats, Integers, Numbering, Texts, number, rows_of};

/// Pseudo-frames for time that belongs to no function. They take the first function indexes.
const STATES: [&str; 4] = ["[not sampled]", "[blocked]", "[preempted]", "[runtime]"];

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
    /// The selected time range, with both ends inclusive.
    pub times: Option<(i64, i64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FunctionName {
    pub name: String,
    pub dso: String,
    pub is_kernel: bool,
}

/// A profile's functions, and its stacks as a tree whose frames index `functions`.
pub struct Code {
    pub functions: Vec<FunctionName>,
    stacks: StacksById,
}

impl Code {
    pub async fn fetch(inquiry: &Inquiry, subject: &Subject) -> Result<Code> {
        let locations = inquiry.rows(&subject.query("_browsed_frames", &[("own_frames", &subject.own_frames)])).await?;
        let mut functions = Numbering::from_iter(STATES.map(|state| (state, "", false)));
        let frames = Vec::from_iter(rows_of(&locations).map(|row| {
            let [name, dso] = ["name", "dso"].map(|column| row.text(column).unwrap_or_default());
            number(&mut functions, (name, dso, row.is("is_kernel")))
        }));
        let stacks = read_stacks(inquiry, Some(subject.profile()), subject.own_frames, &locations, frames).await?;
        let function =
            |(name, dso, is_kernel): (&str, &str, bool)| FunctionName { name: name.into(), dso: dso.into(), is_kernel };
        Ok(Code { functions: functions.into_iter().map(function).collect(), stacks })
    }
}

impl Question {
    /// The measures that the profile supports, in the order that the `w` key cycles through them.
    pub fn measures(&self, subject: &Subject) -> &'static [Measure] {
        // Rows of wall_time are not samples, so Wall is unavailable under any filter other than `--time`.
        let has_wall = !subject.is_filtered_beyond_time;
        &[Measure::Cpu, Measure::Latency, Measure::Wall]
            [..if subject.facts.has_switches { 2 + usize::from(has_wall) } else { 1 }]
    }

    fn weight(&self) -> &'static str {
        match self.measure {
            Measure::Cpu => "period",
            Measure::Latency => "latency",
            Measure::Wall => "wall",
        }
    }

    fn samples(&self, subject: &Subject) -> Source {
        let times = self.times.map(|(first, last)| format!("time BETWEEN {first} AND {last}"));
        subject.stacks.narrowed([format!("event = {}", literal(&self.event))].into_iter().chain(times))
    }

    /// The intersection of the range selected on screen with `--time`, or `None` for the whole run.
    fn time_ranges(&self, subject: &Subject) -> Option<String> {
        if subject.time_ranges.is_none() && self.times.is_none() {
            return None;
        }
        let (first, last) = self.times.map_or((0, i64::MAX as u64), |(first, last)| (first as u64, last as u64));
        let narrow = |(start, end): TimeRange| {
            let start = start.unwrap_or(0).max(first);
            (Some(start), Some(end.unwrap_or(last).min(last).max(start)))
        };
        let ranges = subject.time_ranges.clone().unwrap_or(vec![(None, None)]);
        Some(TimeRanges::Absolute(ranges.into_iter().map(narrow).collect()).to_string())
    }

    /// Prefixes `select` with the CTE `stacked`, which holds the weights by `comm` and stack.
    fn over_stacks(&self, subject: &Subject, select: &str) -> String {
        let stacked = |from| {
            format!(
                "WITH stacked AS (\n  SELECT comm, stack_id, leaf, CAST(weight AS DOUBLE) AS weight FROM {from}\n)\n{select}"
            )
        };
        if self.measure != Measure::Wall {
            return self.samples(subject).around(&stacked(call("_samples_by_stack", &[("weight", &self.weight())])));
        }
        let times = call("_time_by_stack", &[("weight", &self.weight()), ("time", &self.time_ranges(subject))]);
        stacked(format!("{times} WHERE profile = {}", literal(subject.profile())))
    }

    /// The query for the function list. `tests` are SQL conditions on `comm`, `dso`, `mode` and `name`.
    pub fn functions_sql(&self, subject: &Subject, tests: &[String], has_children: bool) -> String {
        let (column, table, frames) = match (has_children, subject.own_frames) {
            (true, false) => ("children", "frames", "is_first AND NOT inlined"),
            (false, false) => ("self", "frames", "call_depth = 0 AND NOT inlined"),
            (true, true) => ("children", "own_frames", "is_first"),
            (false, true) => ("self", "own_frames", "is_own_leaf"),
        };
        let tests = where_all([&frames.to_owned()].into_iter().chain(tests));
        let select =
            format!("SELECT sum(weight) AS {column}, comm, dso, name FROM stacked JOIN {table} USING (stack_id)");
        self.over_stacks(subject, &format!("{select}{tests}\nGROUP BY ALL ORDER BY 1 DESC;"))
    }

    /// The query for the flame graph. `tests` are SQL conditions on `comm`.
    pub fn stacks_sql(&self, subject: &Subject, tests: &[String]) -> String {
        let select = "SELECT call_stack, sum(weight) AS weight FROM stacked JOIN stacks USING (stack_id)";
        self.over_stacks(subject, &format!("{select}{}\nGROUP BY 1 ORDER BY 2 DESC;", where_all(tests)))
    }

    /// The total weight with hidden samples included, as in a report. `None` if no filter hides any.
    async fn total_with_hidden(&self, inquiry: &Inquiry, subject: &Subject) -> Result<Option<f64>> {
        let samples = self.samples(subject);
        if samples.hide.is_empty() || self.measure == Measure::Wall {
            return Ok(None);
        }
        samples.with_hidden().total(inquiry, self.weight()).await
    }

    pub async fn sums(
        &self,
        inquiry: &Inquiry,
        subject: &Subject,
        code: impl Future<Output = Result<Arc<Code>>>,
    ) -> Result<Sums> {
        let sql = self.over_stacks(subject, "SELECT * REPLACE (arrow_cast(leaf, 'Utf8View') AS leaf) FROM stacked");
        let (rows, code, total) =
            futures::try_join!(inquiry.rows(&sql), code, self.total_with_hidden(inquiry, subject))?;
        // Building the tree is slow, so keep it off the UI thread.
        let add_up = SpawnedTask::spawn_blocking(move || {
            let ([names, leaves], ids) =
                (["comm", "leaf"].map(|it| Texts::of(&rows, it)), Integers::of(&rows, "stack_id"));
            let (weights, mut comms, mut sums) =
                (Floats::of(&rows, "weight"), Numbering::default(), StackSums::default());
            let (mut tree, mut nodes) =
                (code.stacks.tree.clone(), code.stacks.nodes(rows.num_rows(), |row| ids.get(row)));
            let mut groups = Vec::new();
            for (row, node) in nodes.iter_mut().enumerate() {
                groups.push(number(&mut comms, names.get(row).unwrap_or("[unknown]")));
                let state =
                    leaves.get(row).or((*node == ROOT).then(|| STATES[if ids.get(row).is_some() { 3 } else { 0 }]));
                if let Some(frame) = STATES.iter().position(|it| Some(*it) == state) {
                    *node = tree.push(Node { parent: *node, frame: frame as u32 });
                }
            }
            sums.add(&nodes, |row| Some((groups[row], Weight([weights.get(row)?.max(0.0), 0.0, 0.0]))));
            Sums::new(code, comms.into_iter().map(String::from).collect(), WeightedStacks::new(tree, sums.all), total)
        });
        let sums = add_up.await?;
        ensure!(!sums.functions.is_empty(), "{} has no weight in the selected range", printable(&self.event));
        Ok(sums)
    }

    /// Returns the times of the profile's first and last sample, and the event's period in each slice between them.
    pub async fn activity(
        &self,
        inquiry: &Inquiry,
        subject: &Subject,
        slices: usize,
    ) -> Result<((i64, i64), Vec<f64>)> {
        let (first, last) = subject.facts.sample_times(inquiry).await?;
        let (first, length) = (first as i64, last.saturating_sub(first) as f64 + 1.0);
        let sql = query("_sampled_periods", &[("first", &first), ("length", &length), ("slices", &slices)]);
        let rows = inquiry.rows(&subject.samples_of(&self.event).around(&sql)).await?;
        let mut periods = vec![0.0; slices];
        for (slice, period) in rows_of(&rows).filter_map(|row| row.integer("slice").zip(row.float("period"))) {
            periods[slice.clamp(0, slices as i64 - 1) as usize] += period;
        }
        Ok(((first, last as i64), periods))
    }
}

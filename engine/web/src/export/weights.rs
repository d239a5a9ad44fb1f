//! The weights that a file keeps: by stack, thread and slice of the run.

use anyhow::Result;
use indexmap::IndexSet;
use itertools::Itertools;
use perfql_report::Inquiry;
use perfql_report::sql::{call, query};
use perfql_report::values::rows_of;
use serde_json::{Value, json};

use super::RANGE_SLICES;
use super::stacks::{KeptStacks, Stack};
use crate::questions::time_text;

/// Each has a name, a pid and a tid.
pub(super) type Threads = IndexSet<(Option<String>, Option<i64>, Option<i64>)>;

pub(super) enum Measure<'a> {
    /// Of an event.
    Period(&'a str),
    /// `wall` or `off_cpu`.
    Time(&'a str),
}

impl Measure<'_> {
    pub fn key(&self) -> String {
        match self {
            Measure::Period(event) => format!("period {event}"),
            Measure::Time(weight) => format!("{weight} "),
        }
    }

    /// `slices` has the run's first nanosecond and a slice's width. Time is divided anew for each range, so each slice has a query.
    pub fn queries(&self, slices: Option<[i64; 2]>) -> Vec<String> {
        let of_time = |weight: &str, slice: i64, time: Option<String>| {
            let rows = call("_time_by_stack", &[("weight", &weight), ("time", &time), ("by_thread", &true)]);
            format!("SELECT comm, pid, tid, stack_id, leaf, {slice} AS slice, weight FROM {rows}")
        };
        match (self, slices) {
            (Measure::Period(event), _) => {
                let [origin, width] = [0, 1].map(|at| slices.map(|it| it[at]));
                vec![query("_sliced_samples", &[("event", event), ("origin", &origin), ("width", &width)])]
            }
            (Measure::Time(weight), None) => vec![of_time(weight, 0, None)],
            (Measure::Time(weight), Some([origin, width])) => {
                let time = |slice| time_text([origin + slice * width, origin + (slice + 1) * width]);
                (0..RANGE_SLICES).map(|slice| of_time(weight, slice, Some(time(slice)))).collect()
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    thread: u32,
    slice: i64,
    stack: Stack,
}

pub(super) struct Weights {
    rows: Vec<(Key, f64)>,
    /// The weight that light rows were merged up to, or 0.
    grain: f64,
}

impl Weights {
    /// The ids of threads mean nothing in a pool, so they are dropped there.
    pub async fn read(
        inquiry: &Inquiry,
        queries: &[String],
        is_pooled: bool,
        threads: &mut Threads,
        stacks: &mut KeptStacks,
    ) -> Result<Weights> {
        let mut rows = Vec::new();
        for sql in queries {
            for row in rows_of(&inquiry.rows(sql).await?) {
                let [pid, tid] = ["pid", "tid"].map(|column| row.integer(column).filter(|_| !is_pooled));
                let thread = threads.insert_full((row.text("comm").map(String::from), pid, tid)).0 as u32;
                let stack = stacks.find(row.integer("stack_id"), row.text("leaf"));
                let key = Key { thread, slice: row.integer("slice").unwrap_or(0), stack };
                rows.extend(row.float("weight").filter(|weight| *weight > 0.0).map(|weight| (key, weight)));
            }
        }
        rows.sort_unstable_by_key(|(key, _)| *key);
        let rows = rows.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, same.iter().map(|it| it.1).sum()));
        Ok(Weights { rows: rows.collect(), grain: 0.0 })
    }

    /// Past so many rows, it samples the light ones in proportion to their weights, and returns true. Each thread's
    /// and each slice's total stays within a grain for each of the other.
    pub fn thin(&mut self, most_rows: usize) -> bool {
        if self.rows.len() <= most_rows {
            return false;
        }
        let grain = (self.rows.iter().map(|(_, weight)| weight).sum::<f64>() / most_rows as f64).ceil();
        let mut owed = 0.0;
        self.rows.retain_mut(|(_, weight)| {
            if *weight < grain {
                owed += *weight;
                *weight = if owed >= grain / 2.0 { grain } else { 0.0 };
                owed -= *weight;
            }
            *weight > 0.0
        });
        self.grain = grain;
        true
    }

    /// Gives a `StoredWeights` of `types.d.ts`.
    pub fn into_json(self, stacks: &mut KeptStacks) -> Value {
        let rows = || self.rows.iter();
        json!({
            "nodes": rows().map(|(key, _)| stacks.keep(key.stack)).collect_vec(),
            "threads": rows().map(|(key, _)| key.thread).collect_vec(),
            "slices": rows().map(|(key, _)| key.slice).collect_vec(),
            "weights": rows().map(|(_, weight)| weight.round() as u64).collect_vec(),
            "grain": self.grain,
        })
    }
}

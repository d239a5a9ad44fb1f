//! One thread's tables. Each is a JSON object of columns, and rows refer to one another by index.

use std::ops::Range;

use itertools::Itertools;
use perfql_profile::call_tree::{CallTree, TreeBuilder};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use crate::values::{Numbering, number};

/// Indexes into `meta.categories`.
const USER: u32 = 1;
const KERNEL: u32 = 2;
const WAITING: u32 = 3;
/// The format's codes for an interval marker's phase and for a library resource's type.
const INTERVAL: u32 = 1;
const LIBRARY: u32 = 1;

/// A code location, shared by all threads.
pub(super) struct Frame<'a> {
    pub name: &'a str,
    /// The library's index in `libs`, and its name.
    pub library: Option<(u32, &'a str)>,
    pub is_kernel: bool,
    pub is_inlined: bool,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    pub function_line: Option<i64>,
}

/// How periods become sample weights. Without weights, the Firefox Profiler counts samples.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Weighing {
    Equal,
    Nanoseconds,
    Counts,
}

struct Sample {
    time: f64,
    stack: Option<u32>,
    period: i64,
    /// In microseconds.
    cpu_time: f64,
}

pub(super) struct Thread<'a> {
    weighing: Weighing,
    /// Whether the samples measure time on a CPU.
    is_on_cpu: bool,
    locations: &'a [Frame<'a>],
    /// The frame table: distinct (location index, inline depth) pairs.
    frames: Numbering<(u32, u32)>,
    /// The whole profile's stacks, whose frames index `locations`. `stacks` holds the part that this thread uses.
    all_stacks: &'a CallTree,
    stacks: TreeBuilder,
    copies: FxHashMap<u32, u32>,
    samples: Vec<Sample>,
    waits: Vec<(Range<f64>, Value)>,
}

fn column<T, V: Into<Value>>(rows: &[T], value: impl FnMut(&T) -> V) -> Value {
    rows.iter().map(value).collect()
}

fn constant<T>(rows: &[T], value: Value) -> Value {
    vec![value; rows.len()].into()
}

impl<'a> Thread<'a> {
    pub fn new(all_stacks: &'a CallTree, locations: &'a [Frame<'a>], weighing: Weighing, is_on_cpu: bool) -> Self {
        let (frames, stacks, copies, samples, waits) = Default::default();
        Thread { weighing, is_on_cpu, locations, frames, all_stacks, stacks, copies, samples, waits }
    }

    /// Returns the stack table's row for a node of `all_stacks`, adding it if new. The root has no row.
    fn stack(&mut self, node: u32) -> Option<u32> {
        let frame_of = |node| {
            let is_inlined = |location: &u32| self.locations[*location as usize].is_inlined;
            let inline_depth = self.all_stacks.path(node).take_while(is_inlined).count() as u32;
            number(&mut self.frames, (self.all_stacks.node(node).frame, inline_depth))
        };
        self.stacks.copy(self.all_stacks, node, &mut self.copies, frame_of).checked_sub(1)
    }

    pub fn add_sample(&mut self, time: f64, node: u32, period: i64, cpu_time: f64) {
        let stack = self.stack(node);
        self.samples.push(Sample { time, stack, period, cpu_time });
    }

    pub fn add_wait(&mut self, times: Range<f64>, cause: &str, node: u32) {
        let mut data = json!({"type": "Wait", "endedBy": cause});
        if let Some(stack) = self.stack(node) {
            data["cause"] = json!({"stack": stack, "time": times.start});
        }
        self.waits.push((times, data));
    }

    /// Adds the tables to `thread_json`, which already holds the thread's name, ids and lifetime.
    pub fn finish(self, mut thread_json: Value) -> Value {
        let (mut strings, mut functions, mut resources) =
            (Numbering::default(), Numbering::default(), Numbering::default());
        let frames =
            self.frames.into_iter().map(|(location, depth)| (&self.locations[location as usize], depth)).collect_vec();
        let of_frames = column(&frames, |(frame, _)| {
            number(&mut functions, (frame.name, frame.library, frame.file, frame.function_line))
        });
        let (functions, tree) = (Vec::from_iter(functions), &self.stacks.tree);
        let stacks = (1..tree.node_count() as u32).map(|node| tree.node(node)).collect_vec();
        let of_functions =
            column(&functions, |function| function.1.map_or(-1, |library| i64::from(number(&mut resources, library))));
        let (resources, samples, waits) = (Vec::from_iter(resources), &self.samples, &self.waits);
        let category = |frame: &Frame| if frame.is_kernel { KERNEL } else { USER };
        let (weights, weight_type) = match self.weighing {
            Weighing::Equal => (Value::Null, "samples"),
            Weighing::Nanoseconds => (column(samples, |it| it.period as f64 / 1e6), "tracing-ms"),
            Weighing::Counts => (column(samples, |it| it.period), "samples"),
        };
        let mut sample_table = json!({
            "length": samples.len(), "time": column(samples, |it| it.time), "stack": column(samples, |it| it.stack),
            "weight": weights, "weightType": weight_type,
        });
        if self.is_on_cpu {
            sample_table["threadCPUDelta"] = column(samples, |it| it.cpu_time);
        }
        let tables = [
            ("samples", sample_table),
            (
                "markers",
                json!({
                    "length": waits.len(), "name": constant(waits, number(&mut strings, "Wait").into()), "data": column(waits, |it| it.1.clone()),
                    "startTime": column(waits, |it| it.0.start), "endTime": column(waits, |it| it.0.end),
                    "phase": constant(waits, INTERVAL.into()), "category": constant(waits, WAITING.into()),
                }),
            ),
            (
                "stackTable",
                json!({
                    "length": stacks.len(), "prefix": column(&stacks, |it| it.parent.checked_sub(1)), "frame": column(&stacks, |it| it.frame),
                    "category": column(&stacks, |it| category(frames[it.frame as usize].0)), "subcategory": constant(&stacks, 0.into()),
                }),
            ),
            (
                "frameTable",
                json!({
                    "length": frames.len(), "func": of_frames, "inlineDepth": column(&frames, |it| it.1), "line": column(&frames, |it| it.0.line),
                    "category": column(&frames, |it| category(it.0)), "subcategory": constant(&frames, 0.into()),
                    "address": constant(&frames, (-1).into()), "innerWindowID": constant(&frames, 0.into()), "column": constant(&frames, Value::Null),
                    "nativeSymbol": constant(&frames, Value::Null), "implementation": constant(&frames, Value::Null),
                }),
            ),
            (
                "funcTable",
                json!({
                    "length": functions.len(), "name": column(&functions, |it| number(&mut strings, it.0)), "resource": of_functions,
                    "fileName": column(&functions, |it| it.2.map(|file| number(&mut strings, file))), "lineNumber": column(&functions, |it| it.3),
                    "columnNumber": constant(&functions, Value::Null), "isJS": constant(&functions, false.into()),
                    "relevantForJS": constant(&functions, false.into()),
                }),
            ),
            (
                "resourceTable",
                json!({
                    "length": resources.len(), "lib": column(&resources, |it| it.0), "name": column(&resources, |it| number(&mut strings, it.1)),
                    "host": constant(&resources, Value::Null), "type": constant(&resources, LIBRARY.into()),
                }),
            ),
            ("nativeSymbols", json!({"length": 0, "libIndex": [], "address": [], "name": [], "functionSize": []})),
            ("stringArray", strings.into_iter().collect()),
            ("processType", "default".into()),
            ("processStartupTime", 0.into()),
            ("processShutdownTime", Value::Null),
            ("pausedRanges", json!([])),
        ];
        tables.into_iter().for_each(|(name, table)| thread_json[name] = table);
        thread_json
    }
}

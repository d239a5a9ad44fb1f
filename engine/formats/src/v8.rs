//! V8's `.cpuprofile`: a call tree, and for each sample a node and the microseconds since the one before.

use std::borrow::Cow;

use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::error::Error;
use crate::json;
use crate::model::{Format, Frame, Profile, Role, Sample, time_of, unit};
use crate::stacks::{ancestors, find_cycle};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct File<'a> {
    #[serde(borrow)]
    nodes: Vec<Node<'a>>,
    start_time: f64,
    end_time: f64,
    #[serde(default)]
    samples: Vec<i32>,
    #[serde(default)]
    time_deltas: Vec<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node<'a> {
    id: i32,
    #[serde(borrow)]
    call_frame: CallFrame<'a>,
    #[serde(default)]
    children: Vec<i32>,
    parent: Option<i32>,
    #[serde(default)]
    hit_count: u64,
    #[serde(default)]
    position_ticks: Vec<LineTicks>,
}

/// Lines and columns count from 0, and are those of the function's start.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CallFrame<'a> {
    #[serde(borrow)]
    function_name: Cow<'a, str>,
    #[serde(borrow, default)]
    url: Cow<'a, str>,
    line_number: Option<i64>,
    column_number: Option<i64>,
}

#[derive(Deserialize)]
struct LineTicks {
    line: i64,
    ticks: u32,
}

pub(crate) fn read(text: &str) -> Result<Profile, Error> {
    let File { nodes, start_time, end_time, samples, time_deltas: mut times } = json::parse(text)?;
    if samples.len() != times.len() {
        return Err(Error::damaged(format!("it has {} samples, but {} timeDeltas", samples.len(), times.len())));
    }
    if samples.is_empty() && nodes.iter().any(|node| node.hit_count > 0) {
        return Err(Error::Unsupported("this .cpuprofile lists no samples; record it with `node --cpu-prof`".into()));
    }
    let mut tree = Tree::new(&nodes)?;
    let mut now = start_time;
    for time in &mut times {
        now += *time;
        *time = now;
    }
    // A delta can be negative.
    let mut order = Vec::from_iter(0..samples.len() as u32);
    order.sort_by(|a, b| times[*a as usize].total_cmp(&times[*b as usize]));
    let mut profile = Profile::new(Format::V8);
    profile.add_event("cpu", Some(unit::NANOSECONDS), Role::Time);
    profile.span = Some((time_of(start_time * 1e3), time_of(end_time.max(start_time) * 1e3)));
    profile.samples.reserve_exact(samples.len());
    for (place, &sample) in order.iter().enumerate() {
        let node = tree.index_of(samples[sample as usize])?;
        if nodes[node].call_frame.function_name == "(idle)" {
            continue;
        }
        // As in Chrome's tools, a sample lasts until the next.
        let [time, next] = [times[sample as usize], order.get(place + 1).map_or(end_time, |&it| times[it as usize])];
        let [time, next] = [time, next].map(|microseconds| time_of(microseconds * 1e3));
        let stack = tree.next_stack(node, &mut profile)?;
        profile.add_sample(Sample {
            time,
            period: next.saturating_sub(time).max(1),
            count: 1,
            stack,
            ..Sample::default()
        })?;
    }
    Ok(profile)
}

struct Tree<'a> {
    nodes: &'a [Node<'a>],
    by_id: FxHashMap<i32, usize>,
    parents: Vec<Option<usize>>,
    /// By node: its location as a caller.
    locations: Vec<Option<u32>>,
    /// By node: the entry of `position_ticks` that its samples have reached, how many of them it took, and their stack.
    progress: Vec<(usize, u32, Option<u32>)>,
}

impl<'a> Tree<'a> {
    fn new(nodes: &'a [Node<'a>]) -> Result<Self, Error> {
        let by_id = nodes.iter().enumerate().map(|(index, node)| (node.id, index)).collect();
        let (parents, locations) = (vec![None; nodes.len()], vec![None; nodes.len()]);
        let mut tree = Tree { nodes, by_id, parents, locations, progress: vec![(0, 0, None); nodes.len()] };
        for (index, node) in nodes.iter().enumerate() {
            for child in &node.children {
                let child = tree.index_of(*child)?;
                tree.parents[child] = Some(index);
            }
            if let Some(parent) = node.parent {
                tree.parents[index] = Some(tree.index_of(parent)?);
            }
        }
        match find_cycle(&tree.parents) {
            Some(node) => Err(Error::damaged(format!("node {} is its own caller", nodes[node].id))),
            None => Ok(tree),
        }
    }

    fn index_of(&self, id: i32) -> Result<usize, Error> {
        self.by_id.get(&id).copied().ok_or_else(|| Error::damaged(format!("there is no node {id}")))
    }

    /// The stack of a node's next sample. V8 counts lines only for a whole node, so its samples take them in turn.
    fn next_stack(&mut self, node: usize, profile: &mut Profile) -> Result<u32, Error> {
        let (lines, (mut entry, mut taken, mut stack)) = (&self.nodes[node].position_ticks, self.progress[node]);
        if entry + 1 < lines.len() && taken >= lines[entry].ticks {
            (entry, taken, stack) = (entry + 1, 0, None);
        }
        let stack = match stack {
            Some(stack) => stack,
            None => {
                let line = lines.get(entry).and_then(|it| u32::try_from(it.line).ok());
                let calls = ancestors(node, |node| self.parents[node]);
                let calls = calls.filter(|&node| self.nodes[node].call_frame.function_name != "(root)");
                let mut locations = Vec::new();
                for call in calls {
                    let frame = &self.nodes[call].call_frame;
                    locations.push(match call == node {
                        true => location(frame, line, profile),
                        false => *self.locations[call].get_or_insert_with(|| location(frame, None, profile)),
                    });
                }
                profile.stacks.add(&locations, false)?
            }
        };
        self.progress[node] = (entry, taken.saturating_add(1), Some(stack));
        Ok(stack)
    }
}

fn location(call: &CallFrame, line: Option<u32>, profile: &mut Profile) -> u32 {
    let path = call.url.strip_prefix("file://").unwrap_or(&call.url);
    let [start_line, column] =
        [call.line_number, call.column_number].map(|from_0| u32::try_from(from_0?).ok()?.checked_add(1));
    let name = match (&*call.function_name, start_line.zip(column)) {
        ("", Some((line, column))) => {
            format!("(anonymous {}:{line}:{column})", path.rsplit('/').next().unwrap_or(path))
        }
        ("", None) => "(anonymous)".into(),
        (name, _) => name.into(),
    };
    let frame = Frame { file: profile.add_some_text(path), line, start_line, ..Frame::of(profile.add_text(&name)) };
    // Code that was given as text has lines but no URL, and V8's own has neither.
    let object = profile.add_named_object(if path.is_empty() && start_line.is_none() { "[v8]" } else { path }, false);
    profile.add_frame(object, frame)
}

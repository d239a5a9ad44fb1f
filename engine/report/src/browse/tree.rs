//! Self and Children of each function, and the trees of callers and callees.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Code;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Callees,
    Callers,
}

/// One function in the threads of one name.
#[derive(Clone, Debug)]
pub struct Entry {
    pub comm: u32,
    pub function: u32,
    pub children: f64,
    pub own: f64,
    /// The stacks that hold it.
    stacks: Vec<u32>,
}

/// A name, a range of the code's frames, and a frame to put on top.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StackKey {
    pub comm: u32,
    pub start: u32,
    pub end: u32,
    pub top: Option<u32>,
}

/// The samples with one name and stack.
struct Stack {
    comm: u32,
    /// In [`Sums::frames`].
    frames: Range<u32>,
    weight: f64,
}

/// A place in a tree: the stacks that pass it, each with how many of its frames lie inside that place.
#[derive(Clone, Default)]
pub struct Path(Vec<(u32, u32)>);

pub struct Branch {
    pub function: u32,
    pub weight: f64,
    pub path: Path,
}

pub struct Sums {
    pub code: Arc<Code>,
    pub comms: Vec<String>,
    /// By falling Children.
    pub entries: Vec<Entry>,
    pub total: f64,
    stacks: Vec<Stack>,
    /// Functions, each stack innermost first.
    frames: Vec<u32>,
}

impl Sums {
    pub(super) fn new(code: Arc<Code>, comms: Vec<String>, mut weights: Vec<(StackKey, f64)>) -> Sums {
        weights.par_sort_unstable_by_key(|(key, _)| *key);
        let (mut stacks, mut frames, mut entries) = (Vec::new(), Vec::new(), Vec::<Entry>::new());
        // Each function's last entry. The stacks come by name, so an entry for an earlier name is complete.
        let mut last_entries = vec![usize::MAX; code.functions.len()];
        for (alike, number) in weights.chunk_by(|a, b| a.0 == b.0).zip(0..) {
            let (StackKey { comm, start, end, top }, first) = (alike[0].0, frames.len());
            let weight = alike.iter().map(|(_, weight)| weight).sum();
            frames.extend(top.iter().chain(&code.stacks.frames[start as usize..end as usize]));
            stacks.push(Stack { comm, frames: first as u32..frames.len() as u32, weight });
            for (depth, &function) in frames[first..].iter().enumerate() {
                let last = &mut last_entries[function as usize];
                if entries.get(*last).is_none_or(|entry| entry.comm != comm) {
                    *last = entries.len();
                    entries.push(Entry { comm, function, children: 0.0, own: 0.0, stacks: Vec::new() });
                }
                let entry = &mut entries[*last];
                entry.own += if depth == 0 { weight } else { 0.0 };
                // Recursion counts once.
                if entry.stacks.last() != Some(&number) {
                    entry.stacks.push(number);
                    entry.children += weight;
                }
            }
        }
        let name = |entry: &Entry| (&code.functions[entry.function as usize].name, &comms[entry.comm as usize]);
        let by_weight = |a: &Entry, b: &Entry| {
            b.children.total_cmp(&a.children).then(a.own.total_cmp(&b.own)).then_with(|| name(a).cmp(&name(b)))
        };
        entries.sort_by(by_weight);
        Sums { total: stacks.iter().map(|stack| stack.weight).sum(), code, comms, entries, stacks, frames }
    }

    fn frames(&self, stack: u32) -> &[u32] {
        let frames = &self.stacks[stack as usize].frames;
        &self.frames[frames.start as usize..frames.end as usize]
    }

    /// Where an entry's tree begins. In a recursion, that is the frame from which the most lies in that direction.
    pub fn path_of(&self, entry: &Entry, direction: Direction) -> Path {
        let place = |&stack: &u32| {
            let mut places = self.frames(stack).iter().positions(|function| *function == entry.function);
            Some((stack, if direction == Direction::Callers { places.next() } else { places.next_back() }? as u32))
        };
        Path(entry.stacks.iter().filter_map(place).collect())
    }

    /// The place outside all frames of the threads with a name, or of all, with its weight.
    pub fn root(&self, comm: Option<u32>) -> (f64, Path) {
        let stacks = self.stacks.iter().zip(0..).filter(|(stack, _)| comm.is_none_or(|comm| stack.comm == comm));
        (
            stacks.clone().map(|(stack, _)| stack.weight).sum(),
            Path(stacks.map(|(stack, at)| (at, stack.frames.len() as u32)).collect()),
        )
    }

    /// The functions that come next, heaviest first.
    pub fn branches(&self, path: &Path, direction: Direction) -> Vec<Branch> {
        let mut branches: FxHashMap<u32, Branch> = FxHashMap::default();
        for &(stack, depth) in &path.0 {
            let next = if direction == Direction::Callers { depth + 1 } else { depth.wrapping_sub(1) };
            if let Some(&function) = self.frames(stack).get(next as usize) {
                let branch =
                    branches.entry(function).or_insert_with(|| Branch { function, weight: 0.0, path: Path::default() });
                branch.weight += self.stacks[stack as usize].weight;
                branch.path.0.push((stack, next));
            }
        }
        let name = |branch: &Branch| &self.code.functions[branch.function as usize].name;
        branches
            .into_values()
            .sorted_by(|a, b| b.weight.total_cmp(&a.weight).then_with(|| name(a).cmp(name(b))))
            .collect()
    }

    /// Whether it has any branches.
    pub fn goes_on(&self, path: &Path, direction: Direction) -> bool {
        path.0.iter().any(|&(stack, depth)| match direction {
            Direction::Callers => depth as usize + 1 < self.frames(stack).len(),
            Direction::Callees => depth > 0,
        })
    }
}

//! Weights by stack, sorted so that the stacks beneath any node lie together.

use std::iter::Sum;
use std::ops::{AddAssign, Range};

use perfql_perfdata::prefetch;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{CallTree, Node, ROOT};

/// Up to three measures of the same samples, such as period, latency and count. Trees are ordered and cut by the first.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Weight(pub [f64; 3]);

impl Weight {
    pub const ZERO: Weight = Weight([0.0; 3]);

    #[inline]
    pub fn first(self) -> f64 {
        self.0[0]
    }
}

impl AddAssign for Weight {
    #[inline]
    fn add_assign(&mut self, other: Weight) {
        self.0 = std::array::from_fn(|at| self.0[at] + other.0[at]);
    }
}

impl<'a> Sum<&'a StackWeight> for Weight {
    #[inline]
    fn sum<Stacks: Iterator<Item = &'a StackWeight>>(stacks: Stacks) -> Weight {
        let mut sum = Weight::ZERO;
        stacks.for_each(|stack| sum += stack.weight);
        sum
    }
}

#[derive(Clone, Copy, Debug)]
pub struct StackWeight {
    /// Stacks of different groups, such as commands or events, are never added up.
    pub group: u32,
    pub stack: u32,
    pub weight: Weight,
}

/// Adds weights up by group and stack.
#[derive(Default)]
pub struct StackSums {
    pub all: Vec<StackWeight>,
    /// By node, 1 more than its first index in `all`. Most stacks occur in one group only.
    first: Vec<u32>,
    others: FxHashMap<(u32, u32), u32>,
}

impl StackSums {
    /// Adds a row for each of `stacks`, but for those of which `row_at` gives no group and weight.
    pub fn add(&mut self, stacks: &[u32], row_at: impl Fn(usize) -> Option<(u32, Weight)>) {
        const AHEAD: usize = 8;
        self.first.resize(self.first.len().max(stacks.iter().max().map_or(0, |&most| most as usize + 1)), 0);
        for (row, &stack) in stacks.iter().enumerate() {
            if let Some(&later) = stacks.get(row + 2 * AHEAD) {
                prefetch(self.first.as_ptr().wrapping_add(later as usize));
                prefetch(
                    self.all.as_ptr().wrapping_add(self.first[stacks[row + AHEAD] as usize] as usize).wrapping_sub(1),
                );
            }
            let Some((group, weight)) = row_at(row).filter(|(_, weight)| *weight != Weight::ZERO) else { continue };
            let mut slot = &mut self.first[stack as usize];
            if *slot > 0 && self.all[*slot as usize - 1].group != group {
                slot = self.others.entry((group, stack)).or_default();
            }
            if *slot == 0 {
                self.all.push(StackWeight { group, stack, weight: Weight::ZERO });
                *slot = self.all.len() as u32;
            }
            self.all[*slot as usize - 1].weight += weight;
        }
    }
}

/// A node, within one group.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub node: u32,
    /// The index of the group's first stack that passes through the node.
    first: u32,
}

pub struct WeightedStacks {
    /// Numbered in preorder, so the nodes beneath one follow it.
    pub tree: CallTree,
    /// By node, the first that is not beneath it.
    pub(super) ends: Vec<u32>,
    /// Sorted by group and then by stack.
    pub all: Vec<StackWeight>,
}

impl WeightedStacks {
    pub fn new(tree: CallTree, mut all: Vec<StackWeight>) -> WeightedStacks {
        let sizes = tree.totals(&vec![1u32; tree.node_count()]);
        let (mut nodes, mut ends) = (vec![Node::default(); sizes.len()], vec![sizes[0]; sizes.len()]);
        // By old number: the new one, and the new one of its next child.
        let mut numbers = vec![(ROOT, 1); sizes.len()];
        for (old, node) in tree.nodes.into_iter().enumerate().skip(1) {
            let (parent, number) = numbers[node.parent as usize];
            numbers[node.parent as usize].1 += sizes[old];
            numbers[old] = (number, number + 1);
            (nodes[number as usize], ends[number as usize]) = (Node { parent, ..node }, number + sizes[old]);
        }
        all.iter_mut().for_each(|it| it.stack = numbers[it.stack as usize].0);
        drop(numbers);
        all.par_sort_unstable_by_key(|it| u64::from(it.group) << 32 | u64::from(it.stack));
        WeightedStacks { tree: CallTree { nodes }, ends, all }
    }

    /// Each group, with its indexes in `all`.
    pub fn groups(&self) -> impl Iterator<Item = (u32, Range<usize>)> {
        self.all.chunk_by(|a, b| a.group == b.group).scan(0, |end, group| {
            *end += group.len();
            Some((group[0].group, *end - group.len()..*end))
        })
    }

    /// The indexes of the stacks that pass through a call.
    pub fn through(&self, call: Call) -> Range<usize> {
        let (first, end) = (call.first as usize, self.ends[call.node as usize]);
        let group = self.all[first].group;
        first..first + self.all[first..].iter().take_while(|it| it.group == group && it.stack < end).count()
    }

    pub fn total(&self, calls: &[Call]) -> Weight {
        calls.iter().flat_map(|&call| &self.all[self.through(call)]).sum()
    }

    /// For each function, the nodes where the stacks of a group first enter it. No stack passes through two of them,
    /// so recursion counts once.
    pub fn outermost_calls(
        &self,
        group: Range<usize>,
        function_of: impl Fn(u32) -> Option<u32>,
    ) -> FxHashMap<u32, Vec<Call>> {
        let (mut calls, mut entered, mut previous) = (FxHashMap::<_, Vec<Call>>::default(), Vec::new(), ROOT);
        for first in group {
            let mut node = self.all[first].stack;
            // In preorder, a node that the previous stack also has is numbered no higher than that stack.
            while node > previous {
                entered.push(node);
                node = self.tree.node(node).parent;
            }
            previous = self.all[first].stack;
            for node in entered.drain(..).rev() {
                let Some(function) = function_of(self.tree.node(node).frame) else { continue };
                let calls = calls.entry(function).or_default();
                if calls.last().is_none_or(|last| self.ends[last.node as usize] <= node) {
                    calls.push(Call { node, first: first as u32 });
                }
            }
        }
        calls
    }

    /// A stack, without the frames inside its innermost call of a function. `None` if it has no such call.
    pub fn up_to_innermost(&self, stack: &StackWeight, is_call: impl Fn(u32) -> bool) -> Option<StackWeight> {
        let mut path = self.tree.path(stack.stack);
        loop {
            let node = path.node;
            if is_call(path.next()?) {
                return Some(StackWeight { stack: node, ..*stack });
            }
        }
    }
}

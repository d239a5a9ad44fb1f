//! A call tree with weights, and the trees of one function's callees and callers.

use std::ops::{AddAssign, Sub};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{CallTree, ChildLists, Node, TreeBuilder};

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

impl Sub for Weight {
    type Output = Weight;

    fn sub(self, other: Weight) -> Weight {
        Weight(std::array::from_fn(|at| self.0[at] - other.0[at]))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Callees,
    Callers,
}

pub struct WeightedTree {
    pub tree: CallTree,
    pub children: ChildLists,
    own: Vec<Weight>,
    totals: Vec<Weight>,
}

impl WeightedTree {
    #[inline]
    pub fn frame(&self, node: u32) -> u32 {
        self.tree.node(node).frame
    }

    /// The weight of the stacks that end at a node.
    #[inline]
    pub fn own(&self, node: u32) -> Weight {
        self.own[node as usize]
    }

    /// The weight of the stacks that pass through a node, or end there.
    #[inline]
    pub fn total(&self, node: u32) -> Weight {
        self.totals[node as usize]
    }

    /// Puts each node's children in order of falling weight, and then of their frames' names.
    pub fn sort_children<Name: Ord>(&mut self, name_of: impl Fn(u32) -> Name) {
        let (total, name) =
            (|node: &u32| self.totals[*node as usize].first(), |node: &u32| name_of(self.tree.node(*node).frame));
        self.children.sort_by(|a, b| total(b).total_cmp(&total(a)).then_with(|| name(a).cmp(&name(b))));
    }

    /// For each function beneath `base`, the nodes where a stack first enters it. Their totals add up to the function's
    /// weight with its callees, in which recursion counts once.
    pub fn outermost_calls(&self, base: u32, function_of: impl Fn(u32) -> u32) -> FxHashMap<u32, Vec<u32>> {
        let mut calls: FxHashMap<u32, Vec<u32>> = FxHashMap::default();
        // The distinct functions on the path to the current node, as a set and in order.
        let (mut entered, mut order) = (FxHashSet::default(), Vec::new());
        self.children.walk(base, 0, |node, entered_above| {
            order.drain(entered_above..).for_each(|function| _ = entered.remove(&function));
            if node != base {
                let function = function_of(self.frame(node));
                if entered.insert(function) {
                    order.push(function);
                    calls.entry(function).or_default().push(node);
                }
            }
            Some(order.len())
        });
        calls
    }

    /// Gives the weight of each stack beneath a function's outermost `calls` to its innermost call of that function.
    pub fn innermost_calls(
        &self,
        calls: &[u32],
        is_call: impl Fn(u32) -> bool,
        own: impl Fn(u32) -> Weight,
    ) -> Vec<(u32, Weight)> {
        let mut innermost: Vec<(u32, Weight)> = Vec::new();
        for &call in calls {
            self.children.walk(call, 0, |node, mut nearest| {
                if is_call(self.frame(node)) {
                    nearest = innermost.len();
                    innermost.push((node, Weight::ZERO));
                }
                innermost[nearest].1 += own(node);
                Some(nearest)
            });
        }
        innermost.retain(|(_, weight)| *weight != Weight::ZERO);
        innermost
    }
}

#[derive(Default)]
pub struct WeightedBuilder {
    pub nodes: TreeBuilder,
    own: Vec<Weight>,
}

impl WeightedBuilder {
    #[inline]
    pub fn add(&mut self, node: u32, weight: Weight) {
        if self.own.len() <= node as usize {
            self.own.resize(node as usize + 1, Weight::ZERO);
        }
        self.own[node as usize] += weight;
    }

    /// Copies `call` and all beneath it. `copy_of` gives the parent and frame of a source node's copy, from its frame and
    /// its parent's copy, which for `call` is `base`.
    pub fn add_callees(
        &mut self,
        source: &WeightedTree,
        call: u32,
        base: u32,
        own: impl Fn(u32) -> Weight,
        copy_of: impl Fn(Node) -> Node,
    ) {
        source.children.walk(call, base, |node, parent| {
            let Node { parent, frame } = copy_of(Node { parent, frame: source.frame(node) });
            let copy = self.nodes.child(parent, frame);
            self.add(copy, own(node));
            Some(copy)
        });
    }

    /// Adds stacks of `source` upside down beneath `base`, each up to the first frame for which `frame_of` gives `None`.
    /// A branch that weighs less than `least` ends at its first node, since an inverted tree has a node for nearly every
    /// frame of every stack.
    pub fn add_callers(
        &mut self,
        source: &CallTree,
        stacks: Vec<(u32, Weight)>,
        base: u32,
        least: f64,
        frame_of: impl Fn(u32) -> Option<u32>,
    ) {
        let mut climbing = Vec::from_iter(stacks.into_iter().map(|(node, weight)| (source.path(node), base, weight)));
        let mut level: FxHashMap<u32, f64> = FxHashMap::default();
        while !climbing.is_empty() {
            level.clear();
            climbing.retain_mut(|(path, copy, weight)| {
                let node = path.node;
                let Some(frame) = path.next().and_then(|_| frame_of(node)) else {
                    self.add(*copy, *weight);
                    return false;
                };
                *copy = self.nodes.child(*copy, frame);
                *level.entry(*copy).or_default() += weight.first();
                true
            });
            for (_, copy, weight) in climbing.extract_if(.., |(_, copy, _)| level[copy] < least) {
                self.add(copy, weight);
            }
        }
    }

    pub fn finish(self) -> WeightedTree {
        let (tree, mut own) = (self.nodes.tree, self.own);
        own.resize(tree.node_count(), Weight::ZERO);
        WeightedTree { totals: tree.totals(&own), children: ChildLists::of(&tree), own, tree }
    }
}

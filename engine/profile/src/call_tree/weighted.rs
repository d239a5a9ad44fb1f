//! A call tree with weights, in which siblings have distinct frames: the callees or callers of some stacks.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::{CallTree, ChildLists, Node, ROOT, StackWeight, TreeBuilder, Weight, WeightedStacks};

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

    /// The weight of the stacks that end at a node, or that are [`Cut`] there.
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
}

/// Where a tree stops growing. Such a node has no children, and keeps their weight as its own.
#[derive(Clone, Default)]
pub struct Cut {
    /// At nodes that weigh less.
    pub least: f64,
    /// After so many levels.
    pub levels: Option<usize>,
    /// At nodes too light to lead to one of so many heaviest stacks. `least` rises as those are found.
    pub top: Option<usize>,
    /// At nodes that leave this path of frames from the top.
    pub path: Vec<u32>,
    /// At nodes that weigh less than this share of the path's last node. `least` rises when that is reached.
    pub share_of_path: f64,
    heaviest: BinaryHeap<Reverse<u64>>,
}

impl Cut {
    pub fn below(least: f64) -> Cut {
        Cut { least, ..Cut::default() }
    }

    /// Whether a node at this depth, whose parent is on the path or beneath it, is off the path.
    pub fn leaves_path(&self, depth: usize, frame: u32) -> bool {
        self.path.get(depth).is_some_and(|wanted| *wanted != frame)
    }

    fn note_stack(&mut self, weight: f64) {
        let Some(top) = self.top.filter(|_| weight >= self.least) else { return };
        // The bits of positive floats sort as the floats do.
        self.heaviest.push(Reverse(weight.to_bits()));
        if self.heaviest.len() > top {
            self.heaviest.pop();
            self.least = self.heaviest.peek().map_or(f64::INFINITY, |lightest| f64::from_bits(lightest.0));
        }
    }
}

#[derive(Default)]
pub struct WeightedBuilder {
    pub nodes: TreeBuilder,
    own: Vec<Weight>,
    /// The totals of the nodes that stand for a function with all that it calls.
    flat_totals: Vec<(u32, Weight)>,
}

impl WeightedBuilder {
    /// Adds a child of `base` for each function in one group of `source`. Recursion counts once.
    pub fn add_functions(&mut self, base: u32, source: &WeightedStacks, group: Range<usize>) {
        for (frame, calls) in source.outermost_calls(group.clone(), Some) {
            self.flat_totals.push((self.nodes.child(base, frame), source.total(&calls)));
        }
        self.own.resize(self.nodes.tree.node_count(), Weight::ZERO);
        for stack in source.all[group].iter().filter(|it| it.stack != ROOT) {
            self.own[self.nodes.child(base, source.tree.node(stack.stack).frame) as usize] += stack.weight;
        }
    }

    /// Adds stacks beneath `base`, which has no children yet. Each start is a node of `source`, or the root, and some
    /// stacks through it in their order; they begin at that node. `frame_of` gives `None` to leave a frame out.
    pub fn add_callees<'s>(
        &mut self,
        base: u32,
        source: &WeightedStacks,
        starts: impl IntoIterator<Item = (u32, &'s [StackWeight])>,
        cut: &mut Cut,
        frame_of: impl Fn(u32) -> Option<u32>,
    ) {
        let (tree, ends, mut open) = (&source.tree, &source.ends, Vec::new());
        let split = |part, branches: &mut Vec<_>| {
            let mut own = Weight::ZERO;
            open.push(part);
            while let Some((node, mut stacks)) = open.pop() {
                let mut child = node + 1;
                while let Some(next) = <[StackWeight]>::first(stacks) {
                    if next.stack == node {
                        own += next.weight;
                        stacks = &stacks[1..];
                        continue;
                    }
                    // The child lies among the later siblings, and among the stack's callers. Either list may be long.
                    let mut caller = next.stack;
                    while ends[child as usize] <= next.stack {
                        let parent = tree.node(caller).parent;
                        (child, caller) = (if parent == node { caller } else { ends[child as usize] }, parent);
                    }
                    let count = stacks.iter().take_while(|it| it.stack < ends[child as usize]).count();
                    let branch = (child, stacks.split_off(..count).unwrap_or_default());
                    match frame_of(tree.node(child).frame) {
                        Some(frame) => branches.push((frame, branch)),
                        None => open.push(branch),
                    }
                }
            }
            own
        };
        let above = starts.into_iter().map(|(node, stacks)| (tree.node(node).parent, stacks));
        self.grow(base, above, cut, |(_, stacks): (u32, &[StackWeight])| stacks.iter().sum(), split);
    }

    /// As [`WeightedBuilder::add_callees`], but each stack goes in upside down.
    pub fn add_callers(
        &mut self,
        base: u32,
        source: &CallTree,
        stacks: impl IntoIterator<Item = StackWeight>,
        cut: &mut Cut,
        frame_of: impl Fn(u32) -> Option<u32>,
    ) {
        let climb = |part: StackWeight, branches: &mut Vec<_>| {
            let mut path = source.path(part.stack);
            let Some(frame) = path.find_map(&frame_of) else { return part.weight };
            branches.push((frame, StackWeight { stack: path.node, ..part }));
            Weight::ZERO
        };
        self.grow(base, stacks, cut, |part| part.weight, climb);
    }

    /// Builds from the top down, so that nothing beneath a cut is visited. A node is made of parts of the source.
    /// `advance` lists the parts that follow one, each with its frame, and gives the weight that ends there instead.
    fn grow<Part: Copy>(
        &mut self,
        base: u32,
        starts: impl IntoIterator<Item = Part>,
        cut: &mut Cut,
        weight_of: impl Fn(Part) -> Weight,
        mut advance: impl FnMut(Part, &mut Vec<(u32, Part)>) -> Weight,
    ) {
        // The parts of all pending nodes, in the order of `pending`.
        let (mut parts, mut pending, mut own) = (Vec::new(), Vec::new(), Weight::ZERO);
        starts.into_iter().for_each(|part| own += advance(part, &mut parts));
        let (mut node, mut level, mut first_branch) = (base, 0, 0);
        loop {
            self.own.resize(self.nodes.tree.node_count(), Weight::ZERO);
            self.own[node as usize] += own;
            cut.note_stack(own.first());
            parts[first_branch..].sort_unstable_by_key(|(frame, _)| *frame);
            for branch in parts[first_branch..].chunk_by(|a, b| a.0 == b.0) {
                let child = self.nodes.tree.push(Node { parent: node, frame: branch[0].0 });
                pending.push((child, level + 1, first_branch..first_branch + branch.len()));
                first_branch += branch.len();
            }
            let Some((next, next_level, own_parts)) = pending.pop() else { return };
            parts.truncate(own_parts.end);
            (node, level, first_branch, own) = (next, next_level, own_parts.end, Weight::ZERO);
            let is_last = cut.levels == Some(level) || cut.leaves_path(level - 1, self.nodes.tree.node(node).frame);
            if is_last || cut.least > 0.0 || level == cut.path.len() {
                parts[own_parts.clone()].iter().for_each(|(_, part)| own += weight_of(*part));
            }
            if !is_last && level == cut.path.len() {
                cut.least = own.first() * cut.share_of_path;
            }
            if !is_last && own.first() >= cut.least {
                own = Weight::ZERO;
                own_parts.for_each(|at| own += advance(parts[at].1, &mut parts));
            }
        }
    }

    pub fn finish(self) -> WeightedTree {
        let (tree, mut own) = (self.nodes.tree, self.own);
        own.resize(tree.node_count(), Weight::ZERO);
        let mut totals = tree.totals(&own);
        self.flat_totals.into_iter().for_each(|(node, total)| totals[node as usize] = total);
        WeightedTree { totals, children: ChildLists::of(&tree), own, tree }
    }
}

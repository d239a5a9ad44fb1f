//! The call tree: stacks stored as (parent, frame) nodes, so that stacks with the same callers share them.
//!
//! ```text
//! main;parse;hash     ROOT - main - parse - hash
//! main;parse                      \\ render
//! main;render
//! ```
//!
//! A stack is the number of its innermost node. A frame is a number whose meaning the tree's owner chooses: in a
//! profile's [`Stacks`](crate::resolve::Stacks) it is a location, and in a flame graph a name.
//!
//! A report reads the nodes ([`StacksById`]), adds weights up by stack ([`WeightedStacks`]), and then merges only the
//! part that it will show into a [`WeightedTree`].

mod builder;
mod by_id;
mod stack_weights;
mod weighted;

use std::borrow::Cow;
use std::ops::AddAssign;

pub use builder::TreeBuilder;
pub use by_id::StacksById;
pub use stack_weights::{Call, StackSums, StackWeight, Weight, WeightedStacks};
pub use weighted::{Cut, Direction, WeightedBuilder, WeightedTree};

/// The node of the empty stack. It has no frame.
pub const ROOT: u32 = 0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Node {
    pub parent: u32,
    pub frame: u32,
}

/// A parent's number is always less than its children's.
#[derive(Clone, Debug)]
pub struct CallTree {
    nodes: Vec<Node>,
}

impl Default for CallTree {
    fn default() -> Self {
        CallTree { nodes: vec![Node::default()] }
    }
}

impl CallTree {
    /// With [`ROOT`].
    #[inline]
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    #[inline]
    pub fn node(&self, node: u32) -> Node {
        self.nodes[node as usize]
    }

    /// The frames of a stack.
    #[inline]
    pub fn path(&self, node: u32) -> Path<'_> {
        Path { tree: self, node }
    }

    /// Adds a node, even if its parent has a child with that frame, and gives its number.
    #[inline]
    pub fn push(&mut self, node: Node) -> u32 {
        self.nodes.push(node);
        self.nodes.len() as u32 - 1
    }

    /// `frame_of` gets a node's number and its frame so far.
    pub(crate) fn map_frames(&mut self, frame_of: impl Fn(usize, u32) -> u32) {
        self.nodes.iter_mut().enumerate().skip(1).for_each(|(number, node)| node.frame = frame_of(number, node.frame));
    }

    /// Gives each node the frame that `frames` has at its present one.
    pub fn replace_frames(&mut self, frames: &[u32]) {
        self.nodes.iter_mut().skip(1).for_each(|node| node.frame = frames[node.frame as usize]);
    }

    /// Each node's own weight together with that of all the nodes beneath it.
    pub fn totals<W: Copy + AddAssign>(&self, own: &[W]) -> Vec<W> {
        let mut totals = own.to_vec();
        for (number, node) in self.nodes.iter().enumerate().skip(1).rev() {
            let total = totals[number];
            totals[node.parent as usize] += total;
        }
        totals
    }
}

/// The frames of one stack, innermost first.
#[derive(Clone, Copy)]
pub struct Path<'a> {
    tree: &'a CallTree,
    /// The node whose frame comes next.
    pub node: u32,
}

impl Iterator for Path<'_> {
    type Item = u32;

    #[inline]
    fn next(&mut self) -> Option<u32> {
        if self.node == ROOT {
            return None;
        }
        let Node { parent, frame } = self.tree.node(self.node);
        self.node = parent;
        Some(frame)
    }
}

/// Each node's children, for walking a tree from the top.
pub struct ChildLists {
    children: Vec<u32>,
    /// By node, where its children start; and then their number.
    starts: Vec<u32>,
}

impl ChildLists {
    pub fn of(tree: &CallTree) -> ChildLists {
        let mut starts = vec![0; tree.node_count() + 2];
        tree.nodes[1..].iter().for_each(|node| starts[node.parent as usize + 2] += 1);
        (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let mut children = vec![ROOT; tree.node_count() - 1];
        for (node, number) in tree.nodes.iter().zip(0..).skip(1) {
            let free = &mut starts[node.parent as usize + 1];
            children[*free as usize] = number;
            *free += 1;
        }
        ChildLists { children, starts }
    }

    #[inline]
    pub fn get(&self, node: u32) -> &[u32] {
        &self.children[self.starts[node as usize] as usize..self.starts[node as usize + 1] as usize]
    }

    pub fn sort_by(&mut self, compare: impl Fn(&u32, &u32) -> std::cmp::Ordering) {
        for ends in self.starts.windows(2) {
            self.children[ends[0] as usize..ends[1] as usize].sort_unstable_by(&compare);
        }
    }

    /// Visits `top` and the nodes beneath it, each before its children. A visit gets the state that its parent's visit
    /// gave, and skips the node's children by giving `None`. There is no recursion, so a tree may have any depth.
    pub fn walk<S: Copy>(&self, top: u32, state: S, mut visit: impl FnMut(u32, S) -> Option<S>) {
        let mut pending = vec![(top, state)];
        while let Some((node, state)) = pending.pop() {
            if let Some(state) = visit(node, state) {
                pending.extend(self.get(node).iter().rev().map(|&child| (child, state)));
            }
        }
    }
}

/// A frame's name, with only the object where it is like `libz.so.1+0x3f10`. The kernel's mark stays.
pub fn without_offset(name: &str) -> Cow<'_, str> {
    let (bare, mark) = name.strip_suffix("_[k]").map_or((name, ""), |bare| (bare, "_[k]"));
    object_in_label(bare).map_or(name.into(), |object| format!("{object}{mark}").into())
}

/// The object in the label of a frame that has no function, such as `libz.so.1+0x3f10`.
pub fn object_in_label(label: &str) -> Option<&str> {
    label.rsplit_once("+0x").filter(|(_, offset)| u64::from_str_radix(offset, 16).is_ok()).map(|(object, _)| object)
}

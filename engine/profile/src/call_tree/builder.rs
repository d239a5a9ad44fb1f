//! Builds a tree in which no node has two children with the same frame.

use rustc_hash::FxHashMap;

use super::{CallTree, Node, ROOT};

#[derive(Default)]
pub struct TreeBuilder {
    pub tree: CallTree,
    numbers: FxHashMap<Node, u32>,
}

impl TreeBuilder {
    /// The child of `parent` with that frame, which is added if it is new.
    #[inline]
    pub fn child(&mut self, parent: u32, frame: u32) -> u32 {
        let node = Node { parent, frame };
        *self.numbers.entry(node).or_insert_with(|| self.tree.push(node))
    }

    /// The node that `frames`, outermost first, lead to from `base`.
    #[inline]
    pub fn descend(&mut self, base: u32, frames: impl IntoIterator<Item = u32>) -> u32 {
        frames.into_iter().fold(base, |parent, frame| self.child(parent, frame))
    }

    /// Copies a stack of another tree, with the frames that `frame_of` gives for its nodes. `copies` caches the copy of
    /// each source node, so that it is visited once however many stacks pass through it.
    pub fn copy(
        &mut self,
        source: &CallTree,
        stack: u32,
        copies: &mut FxHashMap<u32, u32>,
        mut frame_of: impl FnMut(u32) -> u32,
    ) -> u32 {
        let (mut known, mut missing) = (stack, Vec::new());
        while known != ROOT && !copies.contains_key(&known) {
            missing.push(known);
            known = source.node(known).parent;
        }
        missing.into_iter().rev().fold(copies.get(&known).copied().unwrap_or(ROOT), |parent, node| {
            *copies.entry(node).or_insert(self.child(parent, frame_of(node)))
        })
    }
}

//! Builds a tree in which no node has two children with the same frame.

use rustc_hash::FxHashMap;

use super::{CallTree, Node, ROOT};

#[derive(Default)]
pub struct TreeBuilder {
    pub tree: CallTree,
    numbers: FxHashMap<Node, u32>,
}

/// A cache for [`TreeBuilder::copy`]: the copy of each source node beneath each base.
#[derive(Default)]
pub struct Copies {
    known: FxHashMap<(u32, u32), u32>,
    missing: Vec<u32>,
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

    /// Copies a stack of another tree beneath `base`. `frame_of` gives a source node's frame here, or `None` to leave it
    /// out. Each source node is visited once, however many stacks pass through it.
    pub fn copy(
        &mut self,
        source: &CallTree,
        mut stack: u32,
        base: u32,
        copies: &mut Copies,
        mut frame_of: impl FnMut(u32) -> Option<u32>,
    ) -> u32 {
        let mut copy = base;
        while stack != ROOT {
            if let Some(&known) = copies.known.get(&(base, stack)) {
                copy = known;
                break;
            }
            copies.missing.push(stack);
            stack = source.node(stack).parent;
        }
        while let Some(node) = copies.missing.pop() {
            copy = frame_of(node).map_or(copy, |frame| self.child(copy, frame));
            copies.known.insert((base, node), copy);
        }
        copy
    }
}

//! Rebuilds a tree from the rows of `stack_nodes`, with whatever frames the reader tells apart. By function, the tree
//! is several times smaller than by address.

use rustc_hash::FxHashMap;

use super::{CallTree, ROOT, TreeBuilder};

#[derive(Default)]
pub struct MergedStacks {
    builder: TreeBuilder,
    by_id: FxHashMap<i64, u32>,
    /// The ids and frames of rows that came before their parent, by its id.
    orphans: FxHashMap<i64, Vec<(i64, Vec<u32>)>>,
}

impl MergedStacks {
    /// Adds a row. Its `frames` are outermost first: a function and those inlined into it, or none to leave it out.
    #[inline]
    pub fn add(&mut self, id: i64, parent_id: Option<i64>, frames: impl Iterator<Item = u32>) {
        let parent = match parent_id.map(|parent_id| self.by_id.get(&parent_id).ok_or(parent_id)) {
            None => ROOT,
            Some(Ok(&parent)) => parent,
            Some(Err(parent_id)) => return self.orphans.entry(parent_id).or_default().push((id, frames.collect())),
        };
        self.by_id.insert(id, self.builder.descend(parent, frames));
        if !self.orphans.is_empty() {
            self.adopt(id);
        }
    }

    #[cold]
    fn adopt(&mut self, id: i64) {
        let mut parents = vec![id];
        while let Some(parent_id) = parents.pop() {
            for (id, frames) in self.orphans.remove(&parent_id).unwrap_or_default() {
                self.by_id.insert(id, self.builder.descend(self.by_id[&parent_id], frames));
                parents.push(id);
            }
        }
    }

    #[inline]
    pub fn tree(&self) -> &CallTree {
        &self.builder.tree
    }

    pub fn into_tree(self) -> CallTree {
        self.builder.tree
    }

    /// The node of a `stack_id`, or [`ROOT`] for NULL.
    #[inline]
    pub fn node(&self, stack_id: Option<i64>) -> u32 {
        stack_id.and_then(|id| self.by_id.get(&id).copied()).unwrap_or(ROOT)
    }
}

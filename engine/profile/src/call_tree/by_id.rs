//! Rebuilds a tree from the rows of `stack_nodes`, with whatever frames the reader tells apart.

use rustc_hash::FxHashMap;

use super::{CallTree, Node, ROOT};
use crate::hash::StableHash;
use crate::hash_index::HashIndex;

/// How many rows ahead an id's slot is prefetched.
const AHEAD: usize = 12;

/// Siblings may have equal frames: nothing is merged yet.
#[derive(Default)]
pub struct StacksById {
    pub tree: CallTree,
    by_id: HashIndex,
    /// The ids and frames of rows that came before their parent, by its id.
    orphans: FxHashMap<i64, Vec<(i64, Vec<u32>)>>,
}

#[inline]
fn key(id: i64) -> StableHash {
    StableHash::EMPTY.word(id as u64)
}

impl StacksById {
    /// Adds rows. A row's frames are outermost first: a function and those inlined into it, or none to leave it out.
    pub fn add<Frames: Iterator<Item = u32>>(
        &mut self,
        ids: &[i64],
        parent_of: impl Fn(usize) -> Option<i64>,
        frames_of: impl Fn(usize) -> Frames,
    ) {
        for (row, &id) in ids.iter().enumerate() {
            if let Some(&later) = ids.get(row + AHEAD) {
                self.by_id.prefetch(key(later));
                self.by_id.prefetch(key(parent_of(row + AHEAD).unwrap_or(later)));
            }
            match parent_of(row).map_or(Ok(ROOT), |parent_id| self.by_id.get(key(parent_id)).ok_or(parent_id)) {
                Ok(parent) => self.insert(id, parent, frames_of(row)),
                Err(parent_id) => {
                    self.orphans.entry(parent_id).or_default().push((id, frames_of(row).collect()));
                    continue;
                }
            }
            if !self.orphans.is_empty() {
                self.adopt(id);
            }
        }
    }

    #[inline]
    fn insert(&mut self, id: i64, parent: u32, frames: impl Iterator<Item = u32>) {
        let node = frames.fold(parent, |parent, frame| self.tree.push(Node { parent, frame }));
        self.by_id.get_or_insert(key(id), node);
    }

    #[cold]
    fn adopt(&mut self, id: i64) {
        let mut parents = vec![id];
        while let Some(parent_id) = parents.pop() {
            for (id, frames) in self.orphans.remove(&parent_id).unwrap_or_default() {
                self.insert(id, self.node(Some(parent_id)), frames.into_iter());
                parents.push(id);
            }
        }
    }

    /// The node of a `stack_id`, or [`ROOT`] for NULL.
    #[inline]
    pub fn node(&self, stack_id: Option<i64>) -> u32 {
        stack_id.and_then(|id| self.by_id.get(key(id))).unwrap_or(ROOT)
    }

    /// [`StacksById::node`] for many rows, whose cache misses then overlap.
    pub fn nodes(&self, rows: usize, id_of: impl Fn(usize) -> Option<i64>) -> Vec<u32> {
        let node = |row| {
            if row + AHEAD < rows {
                self.by_id.prefetch(key(id_of(row + AHEAD).unwrap_or(0)));
            }
            self.node(id_of(row))
        };
        (0..rows).map(node).collect()
    }
}

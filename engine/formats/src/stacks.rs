//! Stacks, as lists of locations.

use crate::error::Error;

/// A deeper stack keeps its innermost frames, and counts as cut.
pub(crate) const DEEPEST: usize = 4000;
/// In all stacks together. A tree of a few bytes for each node can stand for far more.
const MOST_FRAMES: usize = 1 << 29;

/// Stack 0 is empty.
#[derive(Debug)]
pub struct Stacks {
    locations: Vec<u32>,
    /// Where each stack ends in `locations`, and whether it lacks its outer frames.
    ends: Vec<(u32, bool)>,
}

impl Default for Stacks {
    fn default() -> Self {
        Stacks { locations: Vec::new(), ends: vec![(0, false)] }
    }
}

impl Stacks {
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// Indexes of [`Profile::locations`](crate::Profile::locations), innermost first.
    pub fn get(&self, stack: u32) -> &[u32] {
        let start = (stack as usize).checked_sub(1).map_or(0, |before| self.ends[before].0);
        &self.locations[start as usize..self.ends[stack as usize].0 as usize]
    }

    pub fn is_cut(&self, stack: u32) -> bool {
        self.ends[stack as usize].1
    }

    pub(crate) fn add(&mut self, innermost_first: &[u32], is_cut: bool) -> Result<u32, Error> {
        if innermost_first.is_empty() {
            return Ok(0);
        }
        self.locations.extend(&innermost_first[..innermost_first.len().min(DEEPEST)]);
        if self.locations.len() > MOST_FRAMES {
            return Err(Error::too_many(MOST_FRAMES, "frames in its stacks"));
        }
        self.ends.push((self.locations.len() as u32, is_cut || innermost_first.len() > DEEPEST));
        Ok(self.ends.len() as u32 - 1)
    }
}

/// The nodes from `leaf` to its root. It stops a little past the deepest stack, so it ends also where parents form a cycle.
pub(crate) fn ancestors(leaf: usize, parent_of: impl Fn(usize) -> Option<usize>) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(leaf), move |node| parent_of(*node)).take(DEEPEST + 2)
}

/// A node that is its own ancestor, if there is one. Each parent must be an index of `parents`.
pub(crate) fn find_cycle(parents: &[Option<usize>]) -> Option<usize> {
    let mut first_walk = vec![usize::MAX; parents.len()];
    (0..parents.len()).find_map(|walk| {
        let mut node = walk;
        while first_walk[node] == usize::MAX {
            first_walk[node] = walk;
            node = parents[node]?;
        }
        (first_walk[node] == walk).then_some(node)
    })
}

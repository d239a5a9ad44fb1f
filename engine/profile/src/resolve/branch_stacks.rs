//! Branch stacks, interned like call stacks.

use perfql_perfdata::Branch;
use perfql_perfdata::attr::field;

use super::SampleRow;
use super::hash::StableHash;
use super::interner::{Interned, Item, Shard};
use crate::index::Index;

/// One branch, with both ends as location numbers.
#[derive(Clone, Copy, Debug)]
pub struct BranchEntry {
    pub from: u32,
    pub to: u32,
    flags: u64,
}

impl BranchEntry {
    /// The flags, with no addresses.
    #[inline]
    pub fn flags(&self) -> Branch {
        Branch { flags: self.flags, ..Branch::default() }
    }
}

impl Item for BranchEntry {
    #[inline]
    fn hash(&self, hash: StableHash, locations: &[StableHash]) -> StableHash {
        self.to.hash(self.from.hash(hash, locations), locations).word(self.flags)
    }

    #[inline]
    fn renumber(&mut self, locations: &[u32]) {
        self.from.renumber(locations);
        self.to.renumber(locations);
    }
}

/// A profile's distinct branch stacks, newest entry first.
pub struct BranchStacks {
    pub interned: Interned<BranchEntry>,
}

impl BranchStacks {
    pub(crate) fn build(index: &Index, name: &str) -> BranchStacks {
        let interned = Interned::build(index, name, || {
            |rows, shard, stacks| rows.iter().zip(stacks).for_each(|(row, stack)| *stack = intern(index, row, shard))
        });
        BranchStacks { interned }
    }
}

fn intern(index: &Index, row: &SampleRow, shard: &mut Shard<BranchEntry>) -> Option<u32> {
    if !index.header().events[row.sampled_event].attr.samples(field::BRANCH_STACK) {
        return None;
    }
    let tail = row.sample.tail();
    shard.malformed += u64::from(tail.is_none());
    let branches = tail?.branches?;
    let candidate = shard.candidate(|locations, entries| {
        entries.extend(branches.iter().map(|branch| BranchEntry {
            from: locations.get_without_mode(row, branch.from),
            to: locations.get_without_mode(row, branch.to),
            flags: branch.flags,
        }));
        false
    });
    Some(shard.intern(candidate?))
}

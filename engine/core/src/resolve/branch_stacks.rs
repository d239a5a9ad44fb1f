//! Branch stacks, interned like call stacks.

use perfql_perfdata::Branch;
use perfql_perfdata::attr::field;

use super::SampleRow;
use super::frames::LazyFrames;
use super::hash::StableHash;
use super::interner::{Interned, Item, Shard};
use crate::index::Index;
use crate::profile::Profile;

/// One branch, with both ends as location numbers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BranchEntry {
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
pub(crate) struct BranchStacks {
    pub interned: Interned<BranchEntry>,
    pub frames: LazyFrames,
}

impl BranchStacks {
    pub fn build(profile: &Profile, index: &Index) -> BranchStacks {
        let interned = Interned::build(profile, index, || {
            |rows, shard, stacks| rows.iter().zip(stacks).for_each(|(row, stack)| *stack = intern(profile, row, shard))
        });
        BranchStacks { interned, frames: LazyFrames::default() }
    }
}

fn intern(profile: &Profile, row: &SampleRow, shard: &mut Shard<BranchEntry>) -> Option<u32> {
    if !profile.header().events[row.sampled_event].attr.samples(field::BRANCH_STACK) {
        return None;
    }
    let tail = row.sample.tail();
    shard.malformed += u64::from(tail.is_none());
    let branches = tail?.branches?;
    let draft = shard.draft(|locations, entries| {
        entries.extend(branches.iter().map(|branch| BranchEntry {
            from: locations.get_without_mode(row, branch.from),
            to: locations.get_without_mode(row, branch.to),
            flags: branch.flags,
        }));
        false
    });
    Some(shard.intern(draft?))
}

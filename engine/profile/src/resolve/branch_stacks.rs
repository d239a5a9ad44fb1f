//! A profile's distinct branch stacks. They share no prefixes, so each is a list.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use perfql_perfdata::Branch;
use perfql_perfdata::attr::field;
use rayon::prelude::*;

use super::locations::{Grain, Location, Locations};
use super::merging::{distinct, merge_locations};
use super::{SampleReader, SampleRow};
use crate::hash::StableHash;
use crate::hash_index::HashIndex;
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

#[derive(Clone, Debug)]
pub struct BranchStack {
    pub id: i64,
    shard: u16,
    entries: Range<u32>,
}

pub struct BranchStacks {
    pub locations: Arc<Vec<Location>>,
    pub all: Vec<BranchStack>,
    /// By shard.
    entries: Vec<Vec<BranchEntry>>,
    /// By ordinal: the index of the sample's stack plus 1, or 0 for none.
    pub by_sample: Vec<u32>,
    /// Samples whose fields pass the end of their record.
    pub malformed: u64,
}

impl BranchStacks {
    /// Each thread takes blocks as it has time, and interns their stacks into a shard of its own.
    pub(crate) fn build(index: &Index, name: &str) -> BranchStacks {
        let mut by_sample = vec![0; index.sample_count()];
        let mut rest = by_sample.as_mut_slice();
        let blocks = index.blocks.iter().filter(|block| block.samples > 0);
        let threads = rayon::current_num_threads().min(blocks.clone().count());
        let waiting = Mutex::new(blocks.map(|it| (it, rest.split_off_mut(..it.samples).unwrap_or_default())));
        let intern = |_| {
            let (mut shard, mut reader, mut filled) =
                (BranchShard::new(index, name), SampleReader::new(index), Vec::new());
            for (block, slots) in std::iter::from_fn(|| waiting.lock().next()) {
                let Ok(()) = reader.read::<Infallible>(block, |row, _| {
                    if row.is_first_of_record {
                        slots[row.ordinal - block.first_sample] = shard.number_of(row).unwrap_or(0);
                    }
                    Ok(())
                });
                filled.push(slots);
            }
            (Interned { locations: shard.locations.all, ..shard.interned }, filled)
        };
        let (shards, slots): (_, Vec<Vec<&mut [u32]>>) =
            (0..threads).into_par_iter().with_max_len(1).map(intern).unzip();
        let (merged, new_numbers) = merge(shards);
        slots.into_par_iter().zip(new_numbers).for_each(|(slots, new_numbers)| {
            slots.into_iter().flatten().for_each(|slot| *slot = new_numbers[*slot as usize]);
        });
        BranchStacks { by_sample, ..merged }
    }

    #[inline]
    pub fn of_sample(&self, ordinal: usize) -> Option<&BranchStack> {
        Some(&self.all[self.by_sample[ordinal].checked_sub(1)? as usize])
    }

    /// Newest first.
    #[inline]
    pub fn entries(&self, stack: &BranchStack) -> &[BranchEntry] {
        &self.entries[usize::from(stack.shard)][stack.entries.start as usize..stack.entries.end as usize]
    }
}

#[derive(Default)]
struct Interned {
    locations: Vec<Location>,
    stacks: Vec<BranchStack>,
    entries: Vec<BranchEntry>,
    malformed: u64,
}

struct BranchShard<'a> {
    index: &'a Index,
    seed: StableHash,
    locations: Locations<'a>,
    by_hash: HashIndex,
    interned: Interned,
}

impl<'a> BranchShard<'a> {
    fn new(index: &'a Index, name: &str) -> Self {
        const MOST_RESERVED: usize = 1 << 18;
        const USUAL_LENGTH: usize = 32;
        // Reserved pages cost nothing until they are written, while growing a vector copies it.
        let entries = Vec::with_capacity(USUAL_LENGTH * index.sample_count().min(MOST_RESERVED));
        let (seed, locations) = (StableHash::EMPTY.text(name), Locations::new(index, Grain::Address));
        BranchShard {
            index,
            seed,
            locations,
            by_hash: HashIndex::default(),
            interned: Interned { entries, ..Interned::default() },
        }
    }

    fn number_of(&mut self, row: &SampleRow) -> Option<u32> {
        if !self.index.header().events[row.sampled_event].attr.samples(field::BRANCH_STACK) {
            return None;
        }
        let (tail, Interned { stacks, entries, malformed, .. }) = (row.sample.tail(), &mut self.interned);
        *malformed += u64::from(tail.is_none());
        let (branches, start) = (tail?.branches.filter(|branches| !branches.is_empty())?, entries.len());
        entries.extend(branches.iter().map(|branch| BranchEntry {
            from: self.locations.get_without_mode(row, branch.from),
            to: self.locations.get_without_mode(row, branch.to),
            flags: branch.flags,
        }));
        let of = |location: u32| self.locations.hashes[location as usize];
        let hash =
            entries[start..].iter().fold(self.seed, |hash, it| hash.and(of(it.from)).and(of(it.to)).word(it.flags));
        let number = self.by_hash.get_or_insert(hash, stacks.len() as u32);
        if number as usize == stacks.len() {
            stacks.push(BranchStack { id: hash.id(), shard: 0, entries: start as u32..entries.len() as u32 });
        } else {
            entries.truncate(start);
        }
        Some(number + 1)
    }
}

/// Also gives, for each shard, the new number of each of its stacks.
fn merge(mut shards: Vec<Interned>) -> (BranchStacks, Vec<Vec<u32>>) {
    let stacks = Vec::from_iter(shards.iter().map(|shard| &shard.stacks[..]));
    let ((locations, location_numbers), (all, stack_numbers)) = rayon::join(
        || merge_locations(&Vec::from_iter(shards.iter().map(|shard| &shard.locations[..]))),
        || distinct(&stacks, |stack| (stack.id as u64, 0), |stack, shard| BranchStack { shard, ..stack.clone() }),
    );
    shards.par_iter_mut().zip(location_numbers).for_each(|(shard, numbers)| {
        shard.entries.iter_mut().for_each(|it| (it.from, it.to) = (numbers[it.from as usize], numbers[it.to as usize]));
    });
    let malformed = shards.iter().map(|shard| shard.malformed).sum();
    let entries = shards.into_iter().map(|shard| shard.entries).collect();
    let from_one = |numbers: Vec<u32>| [0].into_iter().chain(numbers.into_iter().map(|number| number + 1)).collect();
    let stacks = BranchStacks { locations: locations.into(), all, entries, by_sample: Vec::new(), malformed };
    (stacks, stack_numbers.into_iter().map(from_one).collect())
}

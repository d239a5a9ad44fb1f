//! Distinct lists of addresses, for call stacks and branch stacks alike.
//!
//! Each thread interns the samples of some blocks into a shard of its own, and the shards are merged
//! by id. An id is a hash of resolved content, so it does not depend on how the work was divided.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::hash::StableHash;
use super::hash_index::HashIndex;
use super::locations::{Location, Locations};
use super::{SampleReader, SampleRow};
use crate::index::{Block, Index};

/// How many lists are prefetched and then looked up together, so that their cache misses overlap.
pub(super) const BATCH: usize = 16;

/// An element of a list: a frame or a branch.
pub trait Item: Copy + Send + Sync {
    fn hash(&self, hash: StableHash, locations: &[StableHash]) -> StableHash;

    fn renumber(&mut self, locations: &[u32]);
}

#[derive(Clone, Debug)]
pub struct List {
    pub id: i64,
    pub is_truncated: bool,
    shard: u16,
    items: Range<u32>,
}

#[inline]
fn key(id: i64) -> StableHash {
    StableHash::EMPTY.word(id as u64)
}

/// A list that is hashed, but not yet looked up. It is valid until its batch ends.
pub(super) struct Candidate {
    id: i64,
    is_truncated: bool,
    items: Range<usize>,
}

/// The distinct lists of one profile, and each sample's.
pub struct Interned<T> {
    pub locations: Arc<Vec<Location>>,
    pub lists: Vec<List>,
    shards: Vec<Vec<T>>,
    /// By the sample's ordinal: the list's index plus 1, or 0 for none.
    by_sample: Vec<u32>,
    /// Samples whose fields pass the end of their record.
    pub malformed: u64,
}

impl<T: Item> Interned<T> {
    /// `lists_of` makes a closure for each shard. That interns the lists of a batch of samples, and writes their numbers.
    pub(super) fn build<'a, F>(index: &'a Index, name: &str, lists_of: impl Fn() -> F + Sync) -> Interned<T>
    where
        F: FnMut(&[SampleRow<'a>], &mut Shard<'a, T>, &mut [Option<u32>]),
    {
        let mut by_sample = vec![0; index.sample_count()];
        let mut rest = by_sample.as_mut_slice();
        let per_shard = index.blocks.len().div_ceil(rayon::current_num_threads()).max(1);
        let mut parts: Vec<_> = (index.blocks.chunks(per_shard))
            .map(|blocks| {
                (
                    blocks,
                    rest.split_off_mut(..blocks.iter().map(|block| block.samples).sum::<usize>()).unwrap_or_default(),
                )
            })
            .collect();
        let seed = StableHash::EMPTY.text(name);
        let intern = |(blocks, slots): &mut (&[Block], &mut [u32])| {
            let (mut shard, mut lists_of, mut reader) =
                (Shard::new(index, seed, slots.len()), lists_of(), SampleReader::new(index));
            let (mut rows, mut lists) = (Vec::with_capacity(BATCH), [None; BATCH]);
            let mut intern_all = |rows: &mut Vec<SampleRow<'a>>| {
                lists_of(rows, &mut shard, &mut lists);
                for (row, list) in rows.iter().zip(lists) {
                    slots[row.ordinal - blocks[0].first_sample] = list.map_or(0, |list| list + 1);
                }
                rows.clear();
                shard.candidate_items.clear();
            };
            for block in blocks.iter().filter(|block| block.samples > 0) {
                let Ok(()) = reader.read::<Infallible>(block, |row, _| {
                    if row.is_first_of_record {
                        rows.push(*row);
                    }
                    if rows.len() == BATCH {
                        intern_all(&mut rows);
                    }
                    Ok(())
                });
            }
            intern_all(&mut rows);
            shard
        };
        let mut shards: Vec<Shard<T>> = parts.par_iter_mut().map(intern).collect();

        let mut merged = Interned {
            locations: Arc::default(),
            lists: Vec::new(),
            shards: Vec::new(),
            by_sample: Vec::new(),
            malformed: 0,
        };
        let Some((first, others)) = shards.split_first_mut() else { return merged };
        let last = others.len() as u16;
        let numberings: Vec<_> =
            others.iter_mut().zip(1..).map(|(shard, number)| first.absorb(shard, number, number == last)).collect();
        others.par_iter_mut().zip(&mut parts[1..]).zip(numberings).for_each(
            |((shard, (_, slots)), (locations, lists))| {
                shard.items.iter_mut().for_each(|item| item.renumber(&locations));
                slots.iter_mut().filter(|slot| **slot != 0).for_each(|slot| *slot = lists[*slot as usize - 1] + 1);
            },
        );
        merged.locations = std::mem::take(&mut first.locations.all).into();
        merged.lists = std::mem::take(&mut first.lists);
        merged.malformed = shards.iter().map(|shard| shard.malformed).sum();
        merged.shards = shards.into_iter().map(|shard| shard.items).collect();
        Interned { by_sample, ..merged }
    }

    /// How many samples have each list.
    pub(super) fn sample_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.lists.len()];
        self.by_sample.iter().filter_map(|slot| slot.checked_sub(1)).for_each(|list| counts[list as usize] += 1);
        counts
    }

    #[inline]
    pub fn index_of(&self, ordinal: usize) -> Option<u32> {
        self.by_sample[ordinal].checked_sub(1)
    }

    #[inline]
    pub fn list_of(&self, row: &SampleRow) -> Option<&List> {
        Some(&self.lists[self.index_of(row.ordinal)? as usize])
    }

    #[inline]
    pub fn items(&self, list: &List) -> &[T] {
        &self.shards[usize::from(list.shard)][list.items.start as usize..list.items.end as usize]
    }
}

pub(super) struct Shard<'a, T> {
    seed: StableHash,
    pub locations: Locations<'a>,
    lists: Vec<List>,
    items: Vec<T>,
    /// The items of this batch's candidates.
    candidate_items: Vec<T>,
    by_id: HashIndex,
    pub malformed: u64,
}

impl<'a, T: Item> Shard<'a, T> {
    fn new(index: &'a Index, seed: StableHash, samples: usize) -> Self {
        const MOST_RESERVED: usize = 1 << 18;
        const USUAL_DEPTH: usize = 32;
        // Reserved pages cost nothing until they are written, while growing a vector copies it.
        let room = samples.min(MOST_RESERVED);
        let (lists, items) = (Vec::with_capacity(2 * room), Vec::with_capacity(USUAL_DEPTH * room));
        Shard {
            seed,
            locations: Locations::new(index),
            lists,
            items,
            candidate_items: Vec::new(),
            by_id: HashIndex::default(),
            malformed: 0,
        }
    }

    /// The list that `fill` appends, which also says whether it is truncated. `None` if it is empty.
    #[inline]
    pub fn candidate(&mut self, fill: impl FnOnce(&mut Locations<'a>, &mut Vec<T>) -> bool) -> Option<Candidate> {
        let start = self.candidate_items.len();
        let is_truncated = fill(&mut self.locations, &mut self.candidate_items);
        let items = self.candidate_items.get(start..).filter(|items| !items.is_empty())?;
        let id = items
            .iter()
            .fold(self.seed.word(is_truncated.into()), |hash, item| item.hash(hash, &self.locations.hashes))
            .id();
        self.by_id.prefetch(key(id));
        Some(Candidate { id, is_truncated, items: start..self.candidate_items.len() })
    }

    /// The list's number, new or known. [`Shard::candidate`] starts a prefetch, so do other work between the two.
    #[inline]
    pub fn intern(&mut self, Candidate { id, is_truncated, items }: Candidate) -> u32 {
        let number = self.by_id.get_or_insert(key(id), self.lists.len() as u32);
        if number as usize == self.lists.len() {
            let start = self.items.len() as u32;
            self.items.extend_from_slice(&self.candidate_items[items]);
            self.lists.push(List { id, is_truncated, shard: 0, items: start..self.items.len() as u32 });
        }
        number
    }

    /// Takes in another shard's locations and lists, and gives their new numbers.
    fn absorb(&mut self, other: &mut Shard<T>, shard: u16, is_last: bool) -> (Vec<u32>, Vec<u32>) {
        // The lists of one shard are distinct, so all can be looked up before any is added.
        let (locations, known): (Vec<u32>, Vec<Option<u32>>) = rayon::join(
            || other.locations.all.drain(..).map(|location| self.locations.number(location)).collect(),
            || {
                other
                    .lists
                    .par_chunks(BATCH)
                    .with_min_len(64)
                    .flat_map_iter(|batch| {
                        batch.iter().for_each(|list| self.by_id.prefetch(key(list.id)));
                        batch.iter().map(|list| self.by_id.get(key(list.id)))
                    })
                    .collect()
            },
        );
        let lists = other.lists.drain(..).zip(known).map(|(list, known)| {
            known.unwrap_or_else(|| {
                let number = self.lists.len() as u32;
                if !is_last {
                    self.by_id.get_or_insert(key(list.id), number);
                }
                self.lists.push(List { shard, ..list });
                number
            })
        });
        (locations, lists.collect())
    }
}

/// A call stack's item is the number of a location.
impl Item for u32 {
    #[inline]
    fn hash(&self, hash: StableHash, locations: &[StableHash]) -> StableHash {
        hash.and(locations[*self as usize])
    }

    #[inline]
    fn renumber(&mut self, locations: &[u32]) {
        *self = locations[*self as usize];
    }
}

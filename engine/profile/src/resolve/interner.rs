//! Distinct lists of addresses, for call stacks and branch stacks alike.
//!
//! Each thread takes blocks as it has time, and interns their samples into a shard of its own. The shards are then
//! merged by id. An id is a hash of resolved content, so it does not depend on how the work was divided.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use rayon::prelude::*;

use super::hash::StableHash;
use super::hash_index::HashIndex;
use super::locations::{Grain, Location, Locations};
use super::{SampleReader, SampleRow};
use crate::index::Index;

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
    /// Whether reading it met a limit or a broken frame. [`Endings`](super::Endings) tells whether a stack is whole.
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
        let blocks = index.blocks.iter().filter(|block| block.samples > 0);
        let threads = rayon::current_num_threads().min(blocks.clone().count());
        let waiting = Mutex::new(blocks.map(|it| (it, rest.split_off_mut(..it.samples).unwrap_or_default())));
        let next_block = || waiting.lock().next();
        let seed = StableHash::EMPTY.text(name);
        let intern = |_| {
            let mut shard = Shard::new(index, seed, index.sample_count() / threads);
            let (mut lists_of, mut reader) = (lists_of(), SampleReader::new(index));
            let (mut rows, mut lists, mut filled) = (Vec::with_capacity(BATCH), [None; BATCH], Vec::new());
            while let Some((block, slots)) = next_block() {
                let mut intern_all = |rows: &mut Vec<SampleRow<'a>>| {
                    lists_of(rows, &mut shard, &mut lists);
                    for (row, list) in rows.iter().zip(lists) {
                        slots[row.ordinal - block.first_sample] = list.map_or(0, |list| list + 1);
                    }
                    rows.clear();
                    shard.candidate_items.clear();
                };
                let Ok(()) = reader.read::<Infallible>(block, |row, _| {
                    if row.is_first_of_record {
                        rows.push(*row);
                    }
                    if rows.len() == BATCH {
                        intern_all(&mut rows);
                    }
                    Ok(())
                });
                intern_all(&mut rows);
                filled.push(slots);
            }
            let Shard { locations, lists, items, malformed, .. } = shard;
            Part { locations: locations.all, lists, items, malformed, slots: filled }
        };
        let merged = merge((0..threads).into_par_iter().with_max_len(1).map(intern).collect());
        Interned { by_sample, ..merged }
    }

    /// By ordinal: a number that is equal for samples with the same list.
    pub fn by_sample(&self) -> &[u32] {
        &self.by_sample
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
            locations: Locations::new(index, Grain::Address),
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
}

/// What is kept of a finished shard.
struct Part<'s, T> {
    locations: Vec<Location>,
    lists: Vec<List>,
    items: Vec<T>,
    malformed: u64,
    /// The parts of [`Interned::by_sample`] that hold its numbers of lists.
    slots: Vec<&'s mut [u32]>,
}

/// Gives all but `by_sample`, which is renumbered in place.
fn merge<T: Item>(mut parts: Vec<Part<T>>) -> Interned<T> {
    let ((locations, location_numbers), (lists, list_numbers)) = rayon::join(
        || distinct(&parts, |part| &part.locations, |it| (it.hash.bits(), it.first_sample), |it, _| *it),
        || distinct(&parts, |part| &part.lists, |it| (it.id as u64, 0), |it, shard| List { shard, ..it.clone() }),
    );
    parts.par_iter_mut().zip(location_numbers).zip(list_numbers).for_each(|((part, locations), lists)| {
        part.items.iter_mut().for_each(|item| item.renumber(&locations));
        let slots = part.slots.iter_mut().flat_map(|slots| slots.iter_mut()).filter(|slot| **slot != 0);
        slots.for_each(|slot| *slot = lists[*slot as usize - 1] + 1);
    });
    let malformed = parts.iter().map(|part| part.malformed).sum();
    let shards = parts.into_iter().map(|part| part.items).collect();
    Interned { locations: locations.into(), lists, shards, by_sample: Vec::new(), malformed }
}

/// One of each of the things that the parts have, and the new number of each part's. `key` gives what makes things the
/// same, and then what decides which is kept, so that the result does not depend on which thread took which block.
fn distinct<P: Sync, V: Send + Sync>(
    parts: &[P],
    things: impl Fn(&P) -> &Vec<V> + Sync,
    key: impl Fn(&V) -> (u64, u32) + Sync,
    keep: impl Fn(&V, u16) -> V,
) -> (Vec<V>, Vec<Vec<u32>>) {
    let all = || parts.iter().zip(0..).flat_map(|(part, shard)| things(part).iter().map(move |thing| (thing, shard)));
    let mut keys = Vec::with_capacity(parts.iter().map(|part| things(part).len()).sum());
    keys.extend(all().zip(0u32..).map(|((thing, _), position)| (key(thing).0, key(thing).1, position)));
    keys.par_sort_unstable();
    // By position: that of the one that is kept in its place.
    let mut kept_at = vec![0; keys.len()];
    for same in keys.chunk_by(|a, b| a.0 == b.0) {
        same.iter().for_each(|(.., position)| kept_at[*position as usize] = same[0].2);
    }
    drop(keys);
    let (mut kept, mut numbers) = (Vec::with_capacity(kept_at.len()), Vec::with_capacity(kept_at.len()));
    for ((thing, shard), position) in all().zip(0..) {
        numbers.push(kept.len() as u32);
        kept.extend((kept_at[position as usize] == position).then(|| keep(thing, shard)));
    }
    let mut renumbered = kept_at.iter().map(|&position| numbers[position as usize]);
    (kept, parts.iter().map(|part| renumbered.by_ref().take(things(part).len()).collect()).collect())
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

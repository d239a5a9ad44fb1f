//! Distinct lists of addresses, for call stacks and branch stacks alike.
//!
//! Each thread interns the samples of some blocks into a shard of its own, and the shards are merged
//! by id. An id is a hash of resolved content, so it does not depend on how the work was divided.

use std::convert::Infallible;
use std::ops::Range;

use perfql_perfdata::Mode;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::hash::StableHash;
use super::{Place, SampleReader, SampleRow};
use crate::index::{Block, Index, ObjectId};
use crate::profile::Profile;

/// A code address, and what it pointed into at the time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Location {
    pub ip: u64,
    pub mapped: Option<Mapped>,
    pub mode: Mode,
    /// A return address stands for the call before it.
    pub is_return: bool,
    /// When it was first seen, for code whose addresses are reused.
    pub time: Option<u64>,
    pub(super) hash: StableHash,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Mapped {
    pub object: ObjectId,
    pub offset: u64,
    pub mapping_size: u64,
}

/// What a list is made of.
pub(crate) trait Item: Copy + Send + Sync {
    fn hash(&self, hash: StableHash, locations: &[StableHash]) -> StableHash;

    fn renumber(&mut self, locations: &[u32]);
}

#[derive(Clone, Debug)]
pub(crate) struct List {
    pub id: i64,
    pub is_truncated: bool,
    shard: u16,
    items: Range<u32>,
}

/// The distinct lists of one profile, and each sample's.
pub(crate) struct Interned<T> {
    pub locations: Vec<Location>,
    pub lists: Vec<List>,
    shards: Vec<Vec<T>>,
    /// By the sample's ordinal: the list's index plus 1, or 0 for none.
    by_sample: Vec<u32>,
    /// Samples whose fields pass the end of their record.
    pub malformed: u64,
}

impl<T: Item> Interned<T> {
    /// `list_of` is made once for each shard, and gives a sample's list in that shard.
    pub(super) fn build<'a, F>(profile: &'a Profile, index: &'a Index, list_of: impl Fn() -> F + Sync) -> Interned<T>
    where
        F: FnMut(&SampleRow<'a>, &mut Shard<'a, T>) -> Option<u32>,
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
        let seed = StableHash::EMPTY.text(&profile.name);
        let intern = |(blocks, slots): &mut (&[Block], &mut [u32])| {
            let (mut shard, mut list_of, mut reader) =
                (Shard::new(index, seed, slots.len()), list_of(), SampleReader::new(profile, index));
            for block in blocks.iter().filter(|block| block.samples > 0) {
                let Ok(()) = reader.read::<Infallible>(block, |row| {
                    if row.is_first_of_record {
                        slots[row.ordinal - blocks[0].first_sample] =
                            list_of(row, &mut shard).map_or(0, |list| list + 1);
                    }
                    Ok(())
                });
            }
            shard
        };
        let mut shards: Vec<Shard<T>> = parts.par_iter_mut().map(intern).collect();

        let mut merged = Interned {
            locations: Vec::new(),
            lists: Vec::new(),
            shards: Vec::new(),
            by_sample: Vec::new(),
            malformed: 0,
        };
        let Some((first, others)) = shards.split_first_mut() else { return merged };
        let numberings: Vec<_> =
            others.iter_mut().zip(1..).map(|(shard, number)| first.absorb(shard, number)).collect();
        others.par_iter_mut().zip(&mut parts[1..]).zip(numberings).for_each(
            |((shard, (_, slots)), (locations, lists))| {
                shard.items.iter_mut().for_each(|item| item.renumber(&locations));
                slots.iter_mut().filter(|slot| **slot != 0).for_each(|slot| *slot = lists[*slot as usize - 1] + 1);
            },
        );
        merged.locations = std::mem::take(&mut first.locations.all);
        merged.lists = std::mem::take(&mut first.lists);
        merged.malformed = shards.iter().map(|shard| shard.malformed).sum();
        merged.shards = shards.into_iter().map(|shard| shard.items).collect();
        Interned { by_sample, ..merged }
    }

    #[inline]
    pub fn index_of(&self, row: &SampleRow) -> Option<u32> {
        self.by_sample[row.ordinal].checked_sub(1)
    }

    #[inline]
    pub fn list_of(&self, row: &SampleRow) -> Option<&List> {
        Some(&self.lists[self.index_of(row)? as usize])
    }

    #[inline]
    pub fn items(&self, list: &List) -> &[T] {
        &self.shards[usize::from(list.shard)][list.items.start as usize..list.items.end as usize]
    }
}

/// The distinct locations that one shard has met.
pub(super) struct Locations<'a> {
    index: &'a Index,
    all: Vec<Location>,
    /// Theirs, packed so that they stay in the cache.
    hashes: Vec<StableHash>,
    by_hash: FxHashMap<StableHash, u32>,
    /// By address and address space. One shard uses only one of the two ways to ask.
    by_address: FxHashMap<(u64, u64), u32>,
    object_hashes: FxHashMap<ObjectId, StableHash>,
}

impl Locations<'_> {
    #[inline]
    pub fn get(&mut self, row: &SampleRow, mode: Mode, ip: u64, is_return: bool) -> u32 {
        let key = (ip, u64::from(row.task.layout(mode).bits()) << 32 | (mode as u64) << 1 | u64::from(is_return));
        self.by_address.get(&key).copied().unwrap_or_else(|| self.add(key, row, Some(mode), is_return))
    }

    /// For a branch's end, which has no mode: the process's maps are tried, and then the kernel's.
    #[inline]
    pub fn get_without_mode(&mut self, row: &SampleRow, ip: u64) -> u32 {
        let key = (ip, u64::from(row.task.user.bits()) << 32 | u64::from(row.task.kernel.bits()));
        self.by_address.get(&key).copied().unwrap_or_else(|| self.add(key, row, None, false))
    }

    #[cold]
    fn add(&mut self, key @ (ip, _): (u64, u64), row: &SampleRow, mode: Option<Mode>, is_return: bool) -> u32 {
        let (mode, time) =
            (mode.unwrap_or_else(|| Place::mode_of(self.index, &row.task, ip)), self.index.objects.code_time(row.time));
        let place = Place::find(self.index, row.task.layout(mode), ip);
        let mut hash = StableHash::EMPTY.word(ip).word(u64::from(is_return) | (mode as u64) << 1);
        let is_reused = place.is_some_and(|place| place.object.reuses_addresses());
        if let Some(Place { object, offset, .. }) = place {
            let identity = || StableHash::EMPTY.text(&object.path).text(object.build_id.as_deref().unwrap_or_default());
            hash = hash.and(*self.object_hashes.entry(object.id).or_insert_with(identity)).word(offset);
            if is_reused {
                let symbol = self.index.objects.symbols(object).and_then(|symbols| symbols.symbol_at(offset, time));
                hash = hash.word(symbol.map_or(0, |symbol| u64::from(symbol.0) + 1));
            }
        }
        let mapped = place.map(|place| Mapped {
            object: place.object.id,
            offset: place.offset,
            mapping_size: place.mapping.end - place.mapping.start,
        });
        let number = self.number(Location { ip, mapped, mode, is_return, time, hash });
        if !is_reused {
            self.by_address.insert(key, number);
        }
        number
    }

    fn number(&mut self, location: Location) -> u32 {
        *self.by_hash.entry(location.hash).or_insert_with(|| {
            self.all.push(location);
            self.hashes.push(location.hash);
            self.all.len() as u32 - 1
        })
    }
}

pub(super) struct Shard<'a, T> {
    seed: StableHash,
    locations: Locations<'a>,
    lists: Vec<List>,
    items: Vec<T>,
    by_id: FxHashMap<i64, u32>,
    pub malformed: u64,
}

impl<'a, T: Item> Shard<'a, T> {
    fn new(index: &'a Index, seed: StableHash, samples: usize) -> Self {
        const MOST_RESERVED: usize = 1 << 18;
        const USUAL_DEPTH: usize = 32;
        let (all, hashes, by_hash, by_address, object_hashes) = Default::default();
        let locations = Locations { index, all, hashes, by_hash, by_address, object_hashes };
        // Room that is never written costs nothing, while growing writes everything twice.
        let room = samples.min(MOST_RESERVED);
        let (lists, items) = (Vec::with_capacity(2 * room), Vec::with_capacity(USUAL_DEPTH * room));
        Shard { seed, locations, lists, items, by_id: FxHashMap::default(), malformed: 0 }
    }

    /// The number of the list that `fill` appends, which also says whether it is truncated.
    /// `None` if it is empty.
    #[inline]
    pub fn intern(&mut self, fill: impl FnOnce(&mut Locations<'a>, &mut Vec<T>) -> bool) -> Option<u32> {
        let start = self.items.len();
        let is_truncated = fill(&mut self.locations, &mut self.items);
        let items = self.items.get(start..).filter(|items| !items.is_empty())?;
        let id = items
            .iter()
            .fold(self.seed.word(is_truncated.into()), |hash, item| item.hash(hash, &self.locations.hashes))
            .id();
        let count = self.lists.len();
        let number = self.number(List { id, is_truncated, shard: 0, items: start as u32..self.items.len() as u32 });
        if self.lists.len() == count {
            self.items.truncate(start);
        }
        Some(number)
    }

    fn number(&mut self, list: List) -> u32 {
        *self.by_id.entry(list.id).or_insert_with(|| {
            self.lists.push(list);
            self.lists.len() as u32 - 1
        })
    }

    /// Takes in another shard's locations and lists, and gives their new numbers.
    fn absorb(&mut self, other: &mut Shard<T>, shard: u16) -> (Vec<u32>, Vec<u32>) {
        self.by_id.reserve(other.lists.len());
        let locations = other.locations.all.drain(..).map(|location| self.locations.number(location)).collect();
        (locations, other.lists.drain(..).map(|list| self.number(List { shard, ..list })).collect())
    }
}

/// A frame is the number of its location.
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

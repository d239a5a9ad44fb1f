//! The distinct code addresses in stacks.

use perfql_perfdata::{Mode, prefetch};
use rustc_hash::FxHashMap;

use super::hash::StableHash;
use super::numbers::Numbers;
use super::{Place, SampleRow};
use crate::index::{Index, ObjectId};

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

/// The distinct locations that one shard has met.
pub(super) struct Locations<'a> {
    index: &'a Index,
    pub all: Vec<Location>,
    /// Theirs, packed so that they stay in the cache.
    pub hashes: Vec<StableHash>,
    by_hash: Numbers,
    /// By address and address space. One shard uses only one of the two ways to ask.
    by_address: Numbers,
    object_hashes: FxHashMap<ObjectId, StableHash>,
}

/// With an address, it makes a key.
#[inline]
fn space(row: &SampleRow, mode: Mode, is_return: bool) -> StableHash {
    StableHash::EMPTY.word(u64::from(row.task.layout(mode).bits()) << 32 | (mode as u64) << 1 | u64::from(is_return))
}

impl<'a> Locations<'a> {
    pub fn new(index: &'a Index) -> Self {
        let (all, hashes, by_hash, by_address, object_hashes) = Default::default();
        Locations { index, all, hashes, by_hash, by_address, object_hashes }
    }

    #[inline]
    pub fn prefetch(&self, row: &SampleRow, mode: Mode, ip: u64, is_return: bool) {
        self.by_address.prefetch(space(row, mode, is_return).word(ip));
    }

    #[inline(always)]
    pub fn get_all(
        &mut self,
        row: &SampleRow,
        mode: Mode,
        is_return: bool,
        ips: impl Iterator<Item = u64>,
    ) -> impl Iterator<Item = u32> {
        let space = space(row, mode, is_return);
        ips.map(move |ip| {
            let key = space.word(ip);
            let number = self.by_address.get(key).unwrap_or_else(|| self.add(key, ip, row, Some(mode), is_return));
            prefetch(self.hashes.as_ptr().wrapping_add(number as usize));
            number
        })
    }

    /// For a branch's end, which has no mode: the process's maps are tried, and then the kernel's.
    #[inline]
    pub fn get_without_mode(&mut self, row: &SampleRow, ip: u64) -> u32 {
        let key = StableHash::EMPTY.word(row.task.layouts()).word(ip);
        self.by_address.get(key).unwrap_or_else(|| self.add(key, ip, row, None, false))
    }

    #[cold]
    fn add(&mut self, key: StableHash, ip: u64, row: &SampleRow, mode: Option<Mode>, is_return: bool) -> u32 {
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
            self.by_address.get_or_insert(key, number);
        }
        number
    }

    pub fn number(&mut self, location: Location) -> u32 {
        let number = self.by_hash.get_or_insert(location.hash, self.all.len() as u32);
        if number as usize == self.all.len() {
            self.all.push(location);
            self.hashes.push(location.hash);
        }
        number
    }
}

//! The distinct code addresses in stacks.

use perfql_perfdata::Mode;
use rustc_hash::FxHashMap;

use super::address::RecentMappings;
use super::{CodeLookup, MappedAddress, SampleRow};
use crate::hash::StableHash;
use crate::hash_index::HashIndex;
use crate::index::{AddressSpace, Index, ObjectId};

/// Stands for the number of a return address in no mapping: a word that a broken frame pointer led to.
pub(super) const STRAY: u32 = u32::MAX - 1;

/// A code address, and what it pointed into at the time.
#[derive(Clone, Copy, Debug)]
pub struct Location {
    pub ip: u64,
    pub mapped: Option<ObjectOffset>,
    pub mode: Mode,
    /// Whether it is a return address, which is looked up as the call before it.
    pub is_return: bool,
    /// When it was first seen, for code whose addresses are reused.
    pub time: Option<u64>,
    pub(super) hash: StableHash,
    /// The ordinal of the sample that it was first seen in.
    pub(super) first_sample: u32,
}

impl Location {
    /// The stable id of one of its frames: 0 is the real function, and each inlined one counts 1 more.
    #[inline]
    pub fn frame_id(&self, inline_depth: u32) -> i64 {
        self.hash.word(inline_depth.into()).id()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ObjectOffset {
    pub object: ObjectId,
    pub offset: u64,
    pub mapping_size: u64,
}

/// Which addresses count as one location. The first that is met stands for the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grain {
    /// None do.
    Address,
    /// Addresses in one function, with the same functions inlined there.
    InlinedFunction,
    /// Addresses in one function.
    Function,
}

/// The distinct locations that one thread has met.
pub(super) struct Locations<'a> {
    index: &'a Index,
    grain: Grain,
    pub mappings: RecentMappings<'a>,
    pub all: Vec<Location>,
    /// The hashes of `all`, kept apart so that they stay in the CPU cache.
    pub hashes: Vec<StableHash>,
    by_hash: HashIndex,
    /// Keyed by address and address space. `get_all` and `get_without_mode` make different keys; a shard uses only one.
    by_address: HashIndex,
    object_hashes: FxHashMap<ObjectId, StableHash>,
}

/// The part of a key of `by_address` that all addresses of one mode share.
#[inline]
fn key_seed(row: &SampleRow, mode: Mode, is_return: bool) -> StableHash {
    StableHash::EMPTY
        .word(u64::from(row.task.address_space(mode).bits()) << 32 | (mode as u64) << 1 | u64::from(is_return))
}

impl<'a> Locations<'a> {
    pub fn new(index: &'a Index, grain: Grain) -> Self {
        let (all, hashes, by_hash, by_address, object_hashes) = Default::default();
        Locations {
            index,
            grain,
            mappings: RecentMappings::new(index),
            all,
            hashes,
            by_hash,
            by_address,
            object_hashes,
        }
    }

    #[inline]
    pub fn prefetch(&self, row: &SampleRow, mode: Mode, ip: u64, is_return: bool) {
        self.by_address.prefetch(key_seed(row, mode, is_return).word(ip));
    }

    #[inline(always)]
    pub fn get_all(
        &mut self,
        row: &SampleRow,
        mode: Mode,
        is_return: bool,
        ips: impl Iterator<Item = u64>,
    ) -> impl Iterator<Item = u32> {
        let key_seed = key_seed(row, mode, is_return);
        ips.map(move |ip| {
            let key = key_seed.word(ip);
            self.by_address.get(key).unwrap_or_else(|| self.add(key, ip, row, Some(mode), is_return))
        })
    }

    /// For a branch's end, which has no mode: the process's maps are tried, and then the kernel's.
    #[inline]
    pub fn get_without_mode(&mut self, row: &SampleRow, ip: u64) -> u32 {
        let key = StableHash::EMPTY.word(row.task.address_spaces()).word(ip);
        self.by_address.get(key).unwrap_or_else(|| self.add(key, ip, row, None, false))
    }

    #[cold]
    fn add(&mut self, key: StableHash, ip: u64, row: &SampleRow, mode: Option<Mode>, is_return: bool) -> u32 {
        let (mode, time) = (mode.unwrap_or_else(|| MappedAddress::mode_of(self.index, &row.task, ip)), row.time);
        let mapped = self.mappings.find(row.task.address_space(mode), ip);
        // Of a process with no known mappings, nothing shows which addresses are code.
        if mapped.is_none() && is_return && mode == Mode::User && (ip == 0 || row.task.user != AddressSpace::default())
        {
            return self.by_address.get_or_insert(key, STRAY);
        }
        let mut hash = StableHash::EMPTY.word(ip).word(u64::from(is_return) | (mode as u64) << 1);
        let is_reused = mapped.is_some_and(|mapped| mapped.object.reuses_addresses());
        if let Some(function) = mapped.and_then(|mapped| self.function_hash(mapped, time, is_return)) {
            hash = function.word(mode as u64);
        } else if let Some(MappedAddress { object, offset, .. }) = mapped {
            let identity = || StableHash::EMPTY.text(&object.path).text(object.build_id.as_deref().unwrap_or_default());
            hash = hash.and(*self.object_hashes.entry(object.id).or_insert_with(identity)).word(offset);
            if object.has_namesake {
                hash = hash.word(object.id.number().into());
            }
            if is_reused {
                let symbol = CodeLookup::new(&self.index.objects, object.id, offset, time).and_then(CodeLookup::symbol);
                hash = hash.word(symbol.map_or(0, |symbol| u64::from(symbol.id.0) + 1));
            }
        }
        let mapped = mapped.map(|mapped| ObjectOffset {
            object: mapped.object.id,
            offset: mapped.offset,
            mapping_size: mapped.mapping.end - mapped.mapping.start,
        });
        let number =
            self.number(Location { ip, mapped, mode, is_return, time, hash, first_sample: row.ordinal as u32 });
        if !is_reused {
            self.by_address.get_or_insert(key, number);
        }
        number
    }

    /// What the addresses that count as one with this have in common. `None` if there are no others.
    fn function_hash(&self, mapped: MappedAddress, time: Option<u64>, is_return: bool) -> Option<StableHash> {
        if self.grain == Grain::Address {
            return None;
        }
        let code = CodeLookup::new(&self.index.objects, mapped.object.id, mapped.offset, time)?;
        let code = if is_return { code.call_site() } else { code };
        let hash = StableHash::EMPTY.word(mapped.object.id.number().into()).word(code.symbol()?.id.0.into());
        let sources = if self.grain == Grain::InlinedFunction { code.source_frames() } else { Vec::new() };
        let inlined = sources.iter().rev().skip(1).filter_map(|source| source.function.as_deref());
        Some(inlined.fold(hash, StableHash::text))
    }

    /// Whether the last of these frames is the C library's call of a program's function, as of `main` or a thread's.
    /// The library keeps no frame pointers, so what a chain has above it means nothing.
    pub fn ends_in_start_up_code(&self, frames: &[u32]) -> bool {
        let is_in_libc = |number: &u32| {
            let name = &self.index.objects.get(self.all[*number as usize].mapped?.object).name;
            Some(["libc.", "libc-", "libpthread", "ld-musl"].iter().any(|start| name.starts_with(start)))
        };
        matches!(frames, [.., callee, last]
            if self.all[*last as usize].is_return && (is_in_libc(callee), is_in_libc(last)) == (Some(false), Some(true)))
    }

    fn number(&mut self, location: Location) -> u32 {
        let number = self.by_hash.get_or_insert(location.hash, self.all.len() as u32);
        if number as usize == self.all.len() {
            self.all.push(location);
            self.hashes.push(location.hash);
        }
        number
    }
}

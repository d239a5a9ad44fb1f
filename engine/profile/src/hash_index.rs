//! A hash table from hashes to indexes. Unlike `HashMap` it can prefetch a slot, which matters once it outgrows the
//! CPU cache.

use perfql_perfdata::prefetch;

use crate::hash::StableHash;

const FIRST_SIZE: usize = 1 << 6;
/// Up to this many slots a table is kept half empty, for short probes. A larger one misses the cache anyway.
const SPARSE_SIZE: usize = 1 << 18;
const VACANT: Slot = Slot(0, u32::MAX);

/// A hash and its index.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Slot(u64, u32);

/// Open addressing with linear probing.
pub(crate) struct HashIndex {
    slots: Vec<Slot>,
    len: usize,
}

impl Default for HashIndex {
    fn default() -> Self {
        HashIndex { slots: vec![VACANT; FIRST_SIZE], len: 0 }
    }
}

impl HashIndex {
    /// The first slot to probe. It rises with the hash, so growing the table writes memory sequentially.
    #[inline]
    fn home(&self, hash: u64) -> usize {
        ((u128::from(hash) * self.slots.len() as u128) >> 64) as usize
    }

    #[inline]
    pub fn prefetch(&self, hash: StableHash) {
        prefetch(self.slots.as_ptr().wrapping_add(self.home(hash.bits())));
    }

    /// The slot that holds `hash`, or else the vacant one where it would go.
    #[inline]
    fn position(&self, hash: u64) -> usize {
        let mut position = self.home(hash);
        while self.slots[position].0 != hash && self.slots[position].1 != VACANT.1 {
            position = (position + 1) & (self.slots.len() - 1);
        }
        position
    }

    #[inline]
    pub fn get(&self, hash: StableHash) -> Option<u32> {
        Some(self.slots[self.position(hash.bits())].1).filter(|&number| number != VACANT.1)
    }

    /// The index stored for `hash`. If there is none, it stores and gives `unused`.
    #[inline]
    pub fn get_or_insert(&mut self, hash: StableHash, unused: u32) -> u32 {
        if 4 * self.len >= self.slots.len() * if self.slots.len() < SPARSE_SIZE { 2 } else { 3 } {
            self.grow();
        }
        let position = self.position(hash.bits());
        if self.slots[position].1 == VACANT.1 {
            (self.slots[position], self.len) = (Slot(hash.bits(), unused), self.len + 1);
        }
        self.slots[position].1
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![VACANT; 2 * self.slots.len()];
        for slot in std::mem::replace(&mut self.slots, larger).into_iter().filter(|slot| slot.1 != VACANT.1) {
            let position = self.position(slot.0);
            self.slots[position] = slot;
        }
    }
}

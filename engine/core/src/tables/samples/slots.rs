//! A hash table from address ranges to group ids. One entry covers the part of a function in one aligned chunk.

use perfql_perfdata::prefetch;
use perfql_symbols::Margin;

/// The chunk size in bytes. Ranges are split at its multiples, so that all addresses of a range have the same hash.
const GRANULE: u64 = 512;
/// The table starts small, to fit in the CPU cache.
const FIRST_SIZE: usize = 1 << 8;
const EMPTY: u32 = u32::MAX;

/// What a sample is grouped by.
#[derive(Clone, Copy)]
pub(super) struct Key {
    pub ip: u64,
    pub prefix: u32,
    pub stack: u32,
}

#[derive(Clone, Copy)]
struct Slot {
    /// `key.ip` is the range's first address.
    key: Key,
    /// The range's length, less 1.
    more: u32,
    group: u32,
}

const VACANT: Slot = Slot { key: Key { ip: 0, prefix: EMPTY, stack: 0 }, more: 0, group: 0 };

/// Open addressing with linear probing. It is never more than half full.
pub(super) struct Slots {
    slots: Vec<Slot>,
    len: usize,
    /// 64 - log2(capacity): a hash shifted right by this is a slot index.
    shift: u32,
    /// The bits of an address that differ within a range.
    low_bits: u64,
}

impl Slots {
    pub fn of_ranges() -> Slots {
        Slots { low_bits: GRANULE - 1, ..Slots::of_addresses() }
    }

    /// For ranges as long as whole mappings.
    pub fn of_mappings() -> Slots {
        Slots { low_bits: (1 << 24) - 1, ..Slots::of_addresses() }
    }

    pub fn of_addresses() -> Slots {
        Slots { slots: vec![VACANT; FIRST_SIZE], len: 0, shift: u64::BITS - FIRST_SIZE.ilog2(), low_bits: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn hash(&self, key: Key) -> u64 {
        let others = (u64::from(key.stack) << 32 | u64::from(key.prefix)).wrapping_mul(0xd6e8_feb8_6659_fd93);
        ((key.ip | self.low_bits) ^ others).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    #[inline]
    fn home(&self, hash: u64) -> usize {
        (hash >> self.shift) as usize
    }

    /// Prefetches the key's slot, and returns its hash for [`Slots::get_prepared`].
    #[inline]
    pub fn prepare(&self, key: Key) -> u64 {
        let hash = self.hash(key);
        let slot = self.slots.as_ptr().wrapping_add(self.home(hash));
        prefetch(slot);
        prefetch(slot.wrapping_add(2));
        hash
    }

    pub fn get(&self, key: Key) -> Option<u32> {
        self.get_prepared(key, self.hash(key))
    }

    #[inline]
    pub fn get_prepared(&self, key: Key, hash: u64) -> Option<u32> {
        let mut position = self.home(hash);
        loop {
            let slot = &self.slots[position];
            let is_inside = key.ip.wrapping_sub(slot.key.ip) <= slot.more.into();
            if is_inside & (slot.key.prefix == key.prefix) & (slot.key.stack == key.stack) {
                return Some(slot.group);
            }
            if slot.key.prefix == EMPTY {
                return None;
            }
            position = (position + 1) & (self.slots.len() - 1);
        }
    }

    /// Maps the addresses from `margin.below` under `key.ip` to `margin.above` over it to `group`, within one chunk.
    pub fn insert(&mut self, key: Key, margin: Margin, group: u32) {
        self.len += 1;
        if 2 * self.len > self.slots.len() {
            let larger = vec![VACANT; 4 * self.slots.len()];
            self.shift -= 2;
            let old = std::mem::replace(&mut self.slots, larger);
            old.into_iter().filter(|slot| slot.key.prefix != EMPTY).for_each(|slot| self.put(slot));
        }
        let (below, above) = (margin.below.min(key.ip & self.low_bits), margin.above.min(!key.ip & self.low_bits));
        self.put(Slot { key: Key { ip: key.ip - below, ..key }, more: (below + above) as u32, group });
    }

    fn put(&mut self, slot: Slot) {
        let mut position = self.home(self.hash(slot.key));
        while self.slots[position].key.prefix != EMPTY {
            position = (position + 1) & (self.slots.len() - 1);
        }
        self.slots[position] = slot;
    }

    pub fn clear(&mut self) {
        if std::mem::take(&mut self.len) > 0 {
            self.slots.fill(VACANT);
        }
    }
}

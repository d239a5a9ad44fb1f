//! Many processes map one object, each at an address of its own. Where a sample's function is all that matters, it
//! counts as if it were taken in the first of them, so that each function is looked up once and not once for each.

use perfql_profile::index::{Index, ObjectId};
use perfql_profile::resolve::MappedAddress;
use perfql_symbols::Margin;
use rustc_hash::FxHashMap;

use super::prefixes::KeyPrefix;
use super::slots::{Key, Slots};

/// Some addresses under one key prefix, and where the same code was first seen.
#[derive(Clone, Copy, Default)]
struct Alias {
    prefix: u32,
    start: u64,
    length: u64,
    first_prefix: u32,
    first_start: u64,
}

pub(super) struct Aliases<'a> {
    index: &'a Index,
    last: Alias,
    /// It gives positions in `all`.
    slots: Slots,
    all: Vec<Alias>,
    /// By attributes, object, offset and length.
    firsts: FxHashMap<(u32, ObjectId, u64, u64), (u32, u64)>,
}

impl<'a> Aliases<'a> {
    pub fn new(index: &'a Index) -> Self {
        let (last, all, firsts) = Default::default();
        Aliases { index, last, slots: Slots::of_mappings(), all, firsts }
    }

    /// The prefix and address under which the same code was first seen.
    #[inline(always)]
    pub fn first(&mut self, prefix: u32, ip: u64, prefixes: &[KeyPrefix]) -> (u32, u64) {
        if self.last.prefix != prefix || ip.wrapping_sub(self.last.start) >= self.last.length {
            let key = Key { ip, prefix, stack: 0 };
            self.last = self.slots.get(key).map(|at| self.all[at as usize]).unwrap_or_else(|| self.add(key, prefixes));
        }
        (self.last.first_prefix, ip.wrapping_sub(self.last.start).wrapping_add(self.last.first_start))
    }

    #[cold]
    fn add(&mut self, key @ Key { ip, prefix, .. }: Key, prefixes: &[KeyPrefix]) -> Alias {
        let (KeyPrefix { sample, attributes, .. }, mut margin) = (&prefixes[prefix as usize], Margin::ANY);
        let mapped = MappedAddress::around(self.index, sample.task.address_space(sample.mode), ip, &mut margin);
        let (start, length) = (ip - margin.below, margin.below.saturating_add(margin.above));
        let (first_prefix, first_start) = mapped.map_or((prefix, start), |MappedAddress { object, offset, .. }| {
            let code = (*attributes, object.id, offset.wrapping_sub(margin.below), length);
            *self.firsts.entry(code).or_insert((prefix, start))
        });
        self.slots.insert(key, margin, self.all.len() as u32);
        self.all.push(Alias { prefix, start, length, first_prefix, first_start });
        self.all[self.all.len() - 1]
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn clear(&mut self) {
        *self = Aliases::new(self.index);
    }
}

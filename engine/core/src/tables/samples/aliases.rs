//! Many processes map the same object at different addresses. When only a sample's function matters, its address is
//! translated to the first such mapping, so that each function is looked up once and not once per process.

use perfql_profile::index::{Index, ObjectId};
use perfql_profile::resolve::MappedAddress;
use perfql_symbols::Margin;
use rustc_hash::FxHashMap;

use super::prefixes::KeyPrefix;
use super::slots::{Key, Slots};

/// An address range under one [`KeyPrefix`], and the prefix and address at which the same code was first seen.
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
    /// Maps address ranges to indexes into `all`.
    slots: Slots,
    all: Vec<Alias>,
    /// The first prefix and address, keyed by `KeyPrefix::attributes`, object, file offset and length.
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

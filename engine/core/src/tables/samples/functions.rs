//! Groups addresses by function, where no projected column tells a function's addresses apart.
//!
//! One symbol lookup serves a whole address range, which [`Slots`] remembers. The ranges of one function share a group,
//! even if it is mapped in many processes.

use perfql_symbols::{Margin, SymbolId};
use rustc_hash::FxHashMap;

use super::prefixes::KeyPrefix;
use super::slots::{Key, Slots};
use crate::scan::Facets;
use perfql_profile::index::{Index, ObjectId};
use perfql_profile::resolve::{CodeLookup, MappedAddress};

/// The cache of ranges is cleared at this size, and their symbols are looked up again.
const MAX_RANGES: usize = 1 << 17;
/// Marks a range with no symbol, where each address is a group. Its slot holds this plus an index into `unnamed`.
pub(super) const BY_ADDRESS: u32 = 1 << 31;

/// A code address, reduced to what the projected columns can distinguish.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Code {
    Unmapped,
    Object(ObjectId),
    Function(ObjectId, SymbolId),
    Unnamed(Option<ObjectId>, u64),
}

pub(super) struct Functions<'a> {
    index: &'a Index,
    facets: Facets,
    /// The group id for each distinct (`KeyPrefix::attributes`, stack, code).
    groups: FxHashMap<(u32, u32, Code), u32>,
    /// For each range marked [`BY_ADDRESS`]: its object, and what to add to an address to get its offset there.
    unnamed: Vec<(Option<ObjectId>, u64)>,
}

impl<'a> Functions<'a> {
    /// `None` if the columns do not depend on the address, or tell the addresses within a function apart.
    pub fn new(index: &'a Index, facets: Facets) -> Option<Self> {
        (facets.has(Facets::ADDRESS) && !facets.has(Facets::OFFSET | Facets::SOURCE)).then(|| Functions {
            index,
            facets,
            groups: FxHashMap::default(),
            unnamed: Vec::new(),
        })
    }

    /// Finds the group of a key that has none cached in `ranges`. Returns `unused` if the key starts a new group.
    pub fn group_of(&mut self, key: Key, prefix: &KeyPrefix, ranges: &mut Slots, unused: u32) -> u32 {
        let mut group_of = |code| *self.groups.entry((prefix.attributes, key.stack, code)).or_insert(unused);
        if let Some(range) = ranges.get(key) {
            let (object, shift) = self.unnamed[(range - BY_ADDRESS) as usize];
            return group_of(Code::Unnamed(object, key.ip.wrapping_add(shift)));
        }
        if ranges.len() == MAX_RANGES {
            ranges.clear();
            self.unnamed.clear();
        }
        let mut margin = Margin::ANY;
        let code = code(self.index, self.facets, key.ip, prefix, &mut margin);
        let group = group_of(code);
        if let Code::Unnamed(object, offset) = code {
            ranges.insert(key, margin, BY_ADDRESS + self.unnamed.len() as u32);
            self.unnamed.push((object, offset.wrapping_sub(key.ip)));
        } else {
            ranges.insert(key, margin, group);
        }
        group
    }

    pub fn clear(&mut self) {
        self.groups.clear();
        self.unnamed.clear();
    }
}

fn code(index: &Index, facets: Facets, ip: u64, KeyPrefix { sample, .. }: &KeyPrefix, margin: &mut Margin) -> Code {
    let keeps_unnamed_apart = facets.has(Facets::UNNAMED_OFFSET);
    let Some(MappedAddress { object, offset, .. }) =
        MappedAddress::around(index, sample.task.address_space(sample.mode), ip, margin)
    else {
        return if keeps_unnamed_apart { Code::Unnamed(None, ip) } else { Code::Unmapped };
    };
    let lookup = facets.has(Facets::SYMBOLS).then(|| CodeLookup::new(&index.objects, object.id, offset, sample.time));
    match lookup.flatten().and_then(|lookup| lookup.symbol_around(margin)) {
        Some(symbol) => Code::Function(object.id, symbol.id),
        None if keeps_unnamed_apart => Code::Unnamed(Some(object.id), offset),
        None => Code::Object(object.id),
    }
}

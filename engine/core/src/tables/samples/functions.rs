//! Finds the group of an address by its function, which may be mapped in many processes.

use perfql_symbols::{Margin, SymbolId};
use rustc_hash::FxHashMap;

use super::settings::Setting;
use super::slots::{Key, Slots};
use crate::index::{Index, ObjectId};
use crate::resolve::Place;
use crate::scan::Facets;

/// Past this, stretches are forgotten, and found again by their symbols.
const MAX_STRETCHES: usize = 1 << 17;
/// A stretch in which each address has its own group holds this, plus its number among such stretches.
pub(super) const BY_ADDRESS: u32 = 1 << 31;

/// As much of an address as the projected columns show.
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
    /// By the setting's family, the stack and the code.
    groups: FxHashMap<(u32, u32, Code), u32>,
    /// For each stretch that is by address: its object, and what turns an address into an offset there.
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

    /// The group of a key for which `stretches` names none, or `unused` if it is the first of its group.
    pub fn group_of(&mut self, key: Key, setting: &Setting, stretches: &mut Slots, unused: u32) -> u32 {
        let mut group_of = |code| *self.groups.entry((setting.family, key.stack, code)).or_insert(unused);
        if let Some(stretch) = stretches.get(key) {
            let (object, shift) = self.unnamed[(stretch - BY_ADDRESS) as usize];
            return group_of(Code::Unnamed(object, key.ip.wrapping_add(shift)));
        }
        if stretches.len() == MAX_STRETCHES {
            stretches.clear();
            self.unnamed.clear();
        }
        let mut margin = Margin::ANY;
        let code = code(self.index, self.facets, key.ip, setting, &mut margin);
        let group = group_of(code);
        if let Code::Unnamed(object, offset) = code {
            stretches.insert(key, margin, BY_ADDRESS + self.unnamed.len() as u32);
            self.unnamed.push((object, offset.wrapping_sub(key.ip)));
        } else {
            stretches.insert(key, margin, group);
        }
        group
    }

    pub fn clear(&mut self) {
        self.groups.clear();
        self.unnamed.clear();
    }
}

fn code(index: &Index, facets: Facets, ip: u64, Setting { sample, .. }: &Setting, margin: &mut Margin) -> Code {
    let keeps_unnamed_apart = facets.has(Facets::UNNAMED_OFFSET);
    let Some(Place { object, offset, .. }) = Place::around(index, sample.task.layout(sample.mode), ip, margin) else {
        return if keeps_unnamed_apart { Code::Unnamed(None, ip) } else { Code::Unmapped };
    };
    let symbols = facets.has(Facets::SYMBOLS).then(|| index.objects.symbols(object)).flatten();
    match symbols.and_then(|symbols| symbols.symbol_around(offset, None, margin)) {
        Some(symbol) => Code::Function(object.id, symbol),
        None if keeps_unnamed_apart => Code::Unnamed(Some(object.id), offset),
        None => Code::Object(object.id),
    }
}

//! Merges the groups of one function's addresses, in any process, before they become rows.

use std::collections::hash_map::Entry;

use perfql_symbols::SymbolId;
use rustc_hash::FxHashMap;

use super::groups::{Group, Setting};
use crate::index::{Index, ObjectId};
use crate::resolve::Place;

/// As much of an address as the projected columns show.
#[derive(PartialEq, Eq, Hash)]
enum Code {
    Unmapped(u64),
    Object(ObjectId),
    Function(ObjectId, SymbolId),
    Unnamed(ObjectId, u64),
}

pub(super) struct Functions<'a> {
    index: &'a Index,
    with_symbols: bool,
    /// By the setting's family, the stack and the code.
    numbers: FxHashMap<(u32, u32, Code), u32>,
    groups: Vec<Group>,
}

impl<'a> Functions<'a> {
    pub fn new(index: &'a Index, with_symbols: bool) -> Self {
        Functions { index, with_symbols, numbers: FxHashMap::default(), groups: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.groups.len()
    }

    pub fn add(&mut self, group: Group, Setting { sample, family, .. }: &Setting) {
        let code = match Place::find(self.index, sample.task.layout(sample.mode), group.ip) {
            None => Code::Unmapped(group.ip),
            Some(Place { object, .. }) if !self.with_symbols => Code::Object(object.id),
            Some(Place { object, offset, .. }) => {
                let symbol = self.index.objects.symbols(object).and_then(|symbols| symbols.symbol_at(offset, None));
                symbol.map_or(Code::Unnamed(object.id, offset), |symbol| Code::Function(object.id, symbol))
            }
        };
        match self.numbers.entry((*family, group.stack, code)) {
            Entry::Occupied(known) => self.groups[*known.get() as usize].absorb(&group),
            Entry::Vacant(new) => {
                new.insert(self.groups.len() as u32);
                self.groups.push(group);
            }
        }
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Group> {
        self.numbers.clear();
        self.groups.drain(..)
    }
}

//! The source and references of whole functions, as a profile keeps them.

use super::format::{self, KeptObject};
use super::texts::Texts;
use crate::disassembly::Reference;
use crate::source::Stretch;
use crate::table::SymbolId;

pub(crate) struct KeptListings {
    texts: Texts,
    functions: Vec<format::Listing>,
}

impl KeptListings {
    /// `None` if they are damaged, or were not kept, as by version 1.
    pub fn of(object: &KeptObject) -> Option<Self> {
        let format::Listings { texts, functions } = format::expand(&object.listings)?;
        Some(KeptListings { texts: Texts::new(texts), functions })
    }

    fn function(&self, symbol: SymbolId) -> Option<&format::Listing> {
        Some(&self.functions[self.functions.binary_search_by_key(&symbol.0, |it| it.symbol).ok()?])
    }

    pub fn stretches(&self, symbol: SymbolId) -> Option<Vec<Stretch>> {
        let mut offset = 0u64;
        Some(Vec::from_iter(self.function(symbol)?.stretches.iter().map(|stretch| {
            offset = offset.wrapping_add(stretch.advance);
            Stretch { offset, frames: self.texts.frames(&stretch.frames) }
        })))
    }

    pub fn references(&self, symbol: SymbolId) -> Option<Vec<Reference>> {
        let mut offset = 0u64;
        Some(Vec::from_iter(self.function(symbol)?.references.iter().filter_map(|reference| {
            offset = offset.wrapping_add(reference.advance);
            Some(Reference {
                offset,
                name: self.texts.get(reference.name)?.to_string(),
                is_callee: reference.is_callee,
            })
        })))
    }
}

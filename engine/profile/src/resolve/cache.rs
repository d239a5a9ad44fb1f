//! A cache of resolved addresses, so that each is looked up once.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

use perfql_symbols::{SourceFrame, SourceLine};
use rustc_hash::{FxHashMap, FxHashSet};

use super::address::{CodeLookup, MappedAddress, Symbol, srcline};
use super::unnamed::unresolved_diagnostic;
use crate::diagnostic::Diagnostic;
use crate::index::{AddressSpace, Index, ObjectId};

/// An address with as much resolved as was asked for.
#[derive(Default)]
pub struct ResolvedAddress<'a> {
    pub mapped: Option<MappedAddress<'a>>,
    symbol: Option<Symbol<'a>>,
    pub line: Option<SourceLine>,
    /// The line as `basename:line`.
    pub srcline: Option<String>,
    /// Set if it has a line.
    code: Option<CodeLookup<'a>>,
    own_srcline: OnceCell<Option<String>>,
}

impl<'a> ResolvedAddress<'a> {
    #[inline]
    pub fn name(&self) -> Option<&'a str> {
        self.symbol.map(Symbol::name)
    }

    #[inline]
    pub fn signature(&self) -> Option<&'a str> {
        self.symbol.map(Symbol::signature)
    }

    pub fn mangled(&self) -> Option<Cow<'a, str>> {
        self.symbol.map(Symbol::mangled)
    }

    /// [`SourceFrame::own_line`] as `basename:line`. It reads more debug information than `srcline`, so only on demand.
    pub fn own_srcline(&self) -> Option<&str> {
        let find = || SourceFrame::own_line(&self.code?.source_frames()).map(srcline);
        self.own_srcline.get_or_init(find).as_deref().or(self.srcline.as_deref())
    }

    #[inline]
    pub fn symbol_start(&self) -> Option<u64> {
        self.symbol.map(|symbol| symbol.range().start)
    }

    #[inline]
    pub fn symbol_offset(&self) -> Option<u64> {
        self.mapped?.offset.checked_sub(self.symbol_start()?)
    }

    #[inline]
    pub fn symbol_size(&self) -> Option<u64> {
        self.symbol.map(Symbol::range).map(|range| range.end - range.start)
    }
}

/// Bounds the cache where nearly every address is new, as with data addresses.
const MAX_ADDRESSES: usize = 1 << 18;

/// One scan's cache of addresses.
pub struct AddressCache<'a> {
    index: &'a Index,
    with_symbols: bool,
    with_lines: bool,
    pub is_caching: bool,
    known: FxHashMap<(AddressSpace, u64), Rc<ResolvedAddress<'a>>>,
    without_symbols: FxHashSet<ObjectId>,
    without_lines: FxHashSet<ObjectId>,
    hits: usize,
    misses: usize,
}

impl<'a> AddressCache<'a> {
    pub fn new(index: &'a Index, with_symbols: bool, with_lines: bool) -> Self {
        let (known, without_symbols, without_lines) = Default::default();
        AddressCache {
            index,
            with_symbols,
            with_lines,
            is_caching: true,
            known,
            without_symbols,
            without_lines,
            hits: 0,
            misses: 0,
        }
    }

    #[inline]
    pub fn get(&mut self, address_space: AddressSpace, address: u64, time: Option<u64>) -> Rc<ResolvedAddress<'a>> {
        if let Some(resolved) = self.known.get(&(address_space, address)) {
            self.hits += 1;
            return resolved.clone();
        }
        self.misses += 1;
        let resolved = Rc::new(self.resolve(address_space, address, time));
        if self.known.len() == MAX_ADDRESSES {
            self.known.clear();
        }
        if self.is_caching && resolved.mapped.is_none_or(|mapped| !mapped.object.reuses_addresses()) {
            self.known.insert((address_space, address), resolved.clone());
        }
        resolved
    }

    pub fn hits_and_misses(&self) -> (usize, usize) {
        (self.hits, self.misses)
    }

    fn resolve(&mut self, address_space: AddressSpace, address: u64, time: Option<u64>) -> ResolvedAddress<'a> {
        let mapped = MappedAddress::find(self.index, address_space, address);
        let mut resolved = ResolvedAddress { mapped, ..ResolvedAddress::default() };
        let Some(mapped) = mapped.filter(|_| self.with_symbols || self.with_lines) else { return resolved };
        let Some(code) = CodeLookup::new(&self.index.objects, mapped.object.id, mapped.offset, time) else {
            return resolved;
        };
        if self.with_symbols {
            resolved.symbol = code.symbol();
            self.without_symbols.extend(resolved.symbol.is_none().then_some(mapped.object.id));
        }
        if self.with_lines {
            resolved.line = code.line();
            resolved.code = resolved.line.as_ref().and(Some(code));
            resolved.srcline = resolved.line.as_ref().map(srcline);
            self.without_lines.extend(resolved.line.is_none().then_some(mapped.object.id));
        }
        resolved
    }

    /// Why the names or lines that were not found are missing.
    pub fn diagnostics(&self) -> impl Iterator<Item = Diagnostic> {
        let objects = self.without_symbols.union(&self.without_lines).filter(|&&id| {
            // A kernel seldom has lines, and nobody needs to be told so on every query.
            self.without_symbols.contains(&id) || !self.index.objects.get(id).is_kernel()
        });
        objects.filter_map(|&id| unresolved_diagnostic(self.index, id, !self.without_symbols.contains(&id)))
    }
}

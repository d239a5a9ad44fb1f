//! A cache of resolved addresses, so that each is looked up once.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

use perfql_symbols::{Margin, SourceFrame, SourceLine};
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

/// Functions mostly start at a multiple of this, so few slots are wanted by two.
const FUNCTION_ALIGNMENT: u64 = 32;
const MOST_FUNCTION_SLOTS: usize = 1 << 15;

#[derive(Clone)]
struct CachedFunction<'a> {
    address_space: AddressSpace,
    first: u64,
    last: u64,
    resolved: Rc<ResolvedAddress<'a>>,
}

/// One scan's cache of addresses.
pub struct AddressCache<'a> {
    index: &'a Index,
    with_symbols: bool,
    with_lines: bool,
    pub is_caching: bool,
    known: FxHashMap<(AddressSpace, u64), Rc<ResolvedAddress<'a>>>,
    /// Empty unless one answer may stand for all the addresses of a function. It is direct-mapped.
    functions: Vec<Option<CachedFunction<'a>>>,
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
            functions: Vec::new(),
            without_symbols,
            without_lines,
            hits: 0,
            misses: 0,
        }
    }

    /// Lets the answer for one address stand for the others in its function, so its offset must not be read. A large
    /// program has too many sampled addresses for the CPU's cache, but not too many functions.
    pub fn ignore_offsets(&mut self) {
        self.functions = vec![None; (self.index.sample_count() / 16).next_power_of_two().min(MOST_FUNCTION_SLOTS)];
    }

    #[inline]
    fn function_slot(&self, address_space: AddressSpace, address: u64) -> usize {
        let spread = (address_space.bits() as usize).wrapping_mul(0x9e37_79b9);
        ((address / FUNCTION_ALIGNMENT) as usize).wrapping_add(spread) & self.functions.len().wrapping_sub(1)
    }

    #[inline]
    pub fn get(&mut self, address_space: AddressSpace, address: u64, time: Option<u64>) -> Rc<ResolvedAddress<'a>> {
        let function = self.functions.get(self.function_slot(address_space, address)).and_then(Option::as_ref);
        let function =
            function.filter(|it| it.address_space == address_space && (it.first..=it.last).contains(&address));
        if let Some(resolved) = function.map(|it| &it.resolved).or_else(|| self.known.get(&(address_space, address))) {
            self.hits += 1;
            return resolved.clone();
        }
        self.add(address_space, address, time)
    }

    fn add(&mut self, address_space: AddressSpace, address: u64, time: Option<u64>) -> Rc<ResolvedAddress<'a>> {
        const MOST_SLOTS_EACH: u64 = 8;
        self.misses += 1;
        let mut margin = Margin::ANY;
        let resolved = Rc::new(self.resolve(address_space, address, time, &mut margin));
        if !self.is_caching || resolved.mapped.is_some_and(|mapped| mapped.object.reuses_addresses()) {
            return resolved;
        }
        if self.known.len() == MAX_ADDRESSES {
            self.known.clear();
        }
        // The address itself is kept too, since another function may take its slot.
        self.known.insert((address_space, address), resolved.clone());
        if !self.functions.is_empty() {
            let (first, last) = (address - margin.below.min(address), address.saturating_add(margin.above));
            let reach = MOST_SLOTS_EACH / 2 * FUNCTION_ALIGNMENT;
            let near = first.max(address.saturating_sub(reach))..=last.min(address.saturating_add(reach));
            for near in near.step_by(FUNCTION_ALIGNMENT as usize).chain([address]) {
                let slot = self.function_slot(address_space, near);
                self.functions[slot] = Some(CachedFunction { address_space, first, last, resolved: resolved.clone() });
            }
        }
        resolved
    }

    pub fn hits_and_misses(&self) -> (usize, usize) {
        (self.hits, self.misses)
    }

    fn resolve(
        &mut self,
        address_space: AddressSpace,
        address: u64,
        time: Option<u64>,
        margin: &mut Margin,
    ) -> ResolvedAddress<'a> {
        let mapped = MappedAddress::around(self.index, address_space, address, margin);
        let mut resolved = ResolvedAddress { mapped, ..ResolvedAddress::default() };
        let Some(mapped) = mapped.filter(|_| self.with_symbols || self.with_lines) else { return resolved };
        let Some(code) = CodeLookup::new(&self.index.objects, mapped.object.id, mapped.offset, time) else {
            return resolved;
        };
        if self.with_symbols {
            resolved.symbol = code.symbol_around(margin);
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

//! From an address to its object, symbol and line, each looked up once.

use std::rc::Rc;
use std::sync::Arc;

use perfql_perfdata::Mode;
use perfql_symbols::{Margin, Object, Problem, ProblemKind, SourceLine, SymbolId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Task;
use crate::diagnostic::{Diagnostic, Severity};
use crate::index::{Index, Layout, Mapping, ObjectEntry, ObjectId};

/// A mapped address.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub mapping: &'a Mapping,
    pub object: &'a ObjectEntry,
    pub offset: u64,
}

impl<'a> Place<'a> {
    pub fn find(index: &'a Index, layout: Layout, address: u64) -> Option<Place<'a>> {
        Place::around(index, layout, address, &mut { Margin::ANY })
    }

    /// Narrows `margin` to addresses in the same mapping, or in none.
    pub fn around(index: &'a Index, layout: Layout, address: u64, margin: &mut Margin) -> Option<Place<'a>> {
        let mapping = index.mappings.find(layout, address, margin)?;
        let object = index.objects.get(mapping.object?);
        Some(Place { mapping, object, offset: object.offset(mapping, address) })
    }

    /// For an address that comes with no mode: the process's maps, else the kernel's.
    pub fn mode_of(index: &Index, task: &Task, address: u64) -> Mode {
        let maps_it = |mode: &Mode| index.mappings.find(task.layout(*mode), address, &mut { Margin::ANY }).is_some();
        [Mode::User, Mode::Kernel].into_iter().find(maps_it).unwrap_or(Mode::Unknown)
    }
}

/// An address with as much resolved as was asked for.
#[derive(Default)]
pub(crate) struct Site<'a> {
    pub place: Option<Place<'a>>,
    symbol: Option<(&'a Arc<Object>, SymbolId)>,
    pub line: Option<SourceLine>,
    /// `basename:line`.
    pub srcline: Option<String>,
}

impl<'a> Site<'a> {
    pub fn name(&self) -> Option<&'a str> {
        self.symbol.map(|(object, symbol)| object.name(symbol))
    }

    pub fn signature(&self) -> Option<&'a str> {
        self.symbol.map(|(object, symbol)| object.signature(symbol))
    }

    pub fn symbol_start(&self) -> Option<u64> {
        self.symbol.map(|(object, symbol)| object.range(symbol).start)
    }

    pub fn symbol_offset(&self) -> Option<u64> {
        self.place?.offset.checked_sub(self.symbol_start()?)
    }

    pub fn symbol_size(&self) -> Option<u64> {
        self.symbol.map(|(object, symbol)| object.range(symbol)).map(|range| range.end - range.start)
    }
}

pub(super) fn srcline(line: &SourceLine) -> String {
    format!("{}:{}", line.basename(), line.line)
}

/// Bounds the cache where nearly every address is new, as with data addresses.
const MAX_SITES: usize = 1 << 18;

/// One scan's cache of sites.
pub(crate) struct Sites<'a> {
    index: &'a Index,
    with_symbols: bool,
    with_lines: bool,
    pub is_caching: bool,
    known: FxHashMap<(Layout, u64), Rc<Site<'a>>>,
    without_symbols: FxHashSet<ObjectId>,
    without_lines: FxHashSet<ObjectId>,
    hits: usize,
    misses: usize,
}

impl<'a> Sites<'a> {
    pub fn new(index: &'a Index, with_symbols: bool, with_lines: bool) -> Self {
        let (known, without_symbols, without_lines) = Default::default();
        Sites {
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
    pub fn get(&mut self, layout: Layout, address: u64, time: Option<u64>) -> Rc<Site<'a>> {
        if let Some(site) = self.known.get(&(layout, address)) {
            self.hits += 1;
            return site.clone();
        }
        self.misses += 1;
        let site = Rc::new(self.resolve(layout, address, time));
        if self.known.len() == MAX_SITES {
            self.known.clear();
        }
        if self.is_caching && site.place.is_none_or(|place| !place.object.reuses_addresses()) {
            self.known.insert((layout, address), site.clone());
        }
        site
    }

    pub fn hits_and_misses(&self) -> (usize, usize) {
        (self.hits, self.misses)
    }

    fn resolve(&mut self, layout: Layout, address: u64, time: Option<u64>) -> Site<'a> {
        let place = Place::find(self.index, layout, address);
        let mut site = Site { place, ..Site::default() };
        let Some(place) = place.filter(|_| self.with_symbols || self.with_lines) else { return site };
        let Some(object) = self.index.objects.symbols(place.object) else { return site };
        let time = self.index.objects.code_time(time);
        if self.with_symbols {
            site.symbol = object.symbol_at(place.offset, time).map(|symbol| (object, symbol));
            self.without_symbols.extend(site.symbol.is_none().then_some(place.object.id));
        }
        if self.with_lines {
            site.line = object.line_at(place.offset, time);
            site.srcline = site.line.as_ref().map(srcline);
            self.without_lines.extend(site.line.is_none().then_some(place.object.id));
        }
        site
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

/// Why an object lacks names or, with `of_lines`, lines. `None` if nothing is wrong with it.
pub(crate) fn unresolved_diagnostic(index: &Index, id: ObjectId, of_lines: bool) -> Option<Diagnostic> {
    let entry = index.objects.get(id);
    let object = index.objects.symbols(entry)?;
    let Problem { kind, reason, fix } = if of_lines { object.line_problem() } else { object.problem() }?;
    let lacking = if of_lines { "source lines" } else { "symbols" };
    Some(Diagnostic {
        // System libraries are stripped on most machines.
        severity: if kind == ProblemKind::Stripped { Severity::Info } else { Severity::Warning },
        kind: kind.as_str(),
        count: 1,
        message: format!("{} lacks {lacking}: {reason}; {fix}", entry.name),
        dso: Some(entry.name.clone()),
    })
}

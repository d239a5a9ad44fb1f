//! A sorted table of symbols, built by perf's rules for sizes and aliases.
//!
//! Names stay in the files they came from. They are read, chosen among aliases and demangled only
//! for the few symbols that are asked for.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;
use std::sync::OnceLock;

use crate::bytes::{Bytes, until_nul};
use crate::demangle::{demangle_name, demangle_signature};
use crate::margin::Margin;
use crate::starts::Starts;

pub(crate) const PAGE: u64 = 4096;
/// How many enclosing symbols a lookup tries.
const MAX_NESTING: usize = 64;
const NO_PARENT: u32 = u32::MAX;

/// A symbol of one object. It is the same on every run that reads the same files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SymbolId(pub u32);

/// Ordered from least to most preferred.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Binding {
    Weak,
    Local,
    Global,
}

/// A symbol as its source lists it.
#[derive(Clone, Copy)]
pub(crate) struct Listed {
    pub start: u64,
    pub size: u32,
    /// Where the name starts in its source.
    pub name: u32,
    /// The name ends here or at a NUL, whichever comes first.
    pub name_end: u32,
    /// From [`TableBuilder::add_source`].
    pub source: u8,
    pub typed: bool,
    pub binding: Binding,
}

#[derive(Default)]
pub(crate) struct TableBuilder {
    sources: Vec<Bytes>,
    listed: Vec<Listed>,
}

impl TableBuilder {
    /// Registers the bytes that hold the names of the symbols to come.
    pub fn add_source(&mut self, names: Bytes, expected_symbols: usize) -> u8 {
        self.listed.reserve(expected_symbols);
        self.sources.push(names);
        (self.sources.len() - 1) as u8
    }

    pub fn push(&mut self, symbol: Listed) {
        self.listed.push(symbol);
    }

    /// Adds symbols whose names are in no file.
    pub fn add_synthetic(&mut self, symbols: &[(Range<u64>, Vec<u8>)]) {
        let names: Vec<u8> = symbols.iter().flat_map(|(_, name)| name).copied().collect();
        let source = self.add_source(names.into(), symbols.len());
        let mut name_end = 0u32;
        for (range, text) in symbols {
            let name = name_end;
            name_end = name.saturating_add(text.len() as u32);
            let size = u32::try_from(range.end.saturating_sub(range.start)).unwrap_or(u32::MAX);
            let (start, binding) = (range.start, Binding::Global);
            self.push(Listed { start, size, name, name_end, source, typed: true, binding });
        }
    }

    /// The mangled name of the best symbol so far at each of `starts`.
    pub fn names_at(&mut self, starts: &[u64]) -> Vec<Option<Vec<u8>>> {
        if !starts.is_empty() {
            self.sort();
        }
        let name_at = |&start: &u64| {
            let rest = &self.listed[self.listed.partition_point(|symbol| symbol.start < start)..];
            let aliases = &rest[..rest.partition_point(|symbol| symbol.start == start)];
            (!aliases.is_empty()).then(|| raw_name(&self.sources, best(&self.sources, aliases)).to_vec())
        };
        starts.iter().map(name_at).collect()
    }

    /// Stable, because the order of listing settles ties.
    fn sort(&mut self) {
        if !self.listed.is_sorted_by_key(|symbol| symbol.start) {
            radsort::sort_by_key(&mut self.listed, |symbol| symbol.start);
        }
    }

    pub fn finish(self) -> SymbolTable {
        self.finish_within(|_, _| None)
    }

    /// A symbol without a size reaches the next one, or the address that `end_of` gives for its start and that distance.
    pub fn finish_within(mut self, end_of: impl Fn(u64, u64) -> Option<u64>) -> SymbolTable {
        self.sort();
        let Self { sources, mut listed } = self;
        let mut entries: Vec<SymbolRange> = Vec::with_capacity(listed.len());
        let mut first = 0;
        while let Some(&Listed { start, .. }) = listed.get(first) {
            let count = listed[first..].iter().take_while(|alias| alias.start == start).count();
            let gap = listed.get(first + count).map_or(to_second_page(start), |next| next.start - start);
            let aliases = &mut listed[first..first + count];
            let end = aliases.iter().any(|alias| alias.size == 0).then(|| end_of(start, gap)).flatten();
            let gap = end.map_or(gap, |end| gap.min(end - start));
            grow_unsized(aliases, u32::try_from(gap).unwrap_or(u32::MAX));
            let size = size_of_best(&sources, aliases);

            let mut parent = (entries.len() as u32).wrapping_sub(1);
            while let Some(ended) = entries.get(parent as usize).filter(|e| !e.covers(start)) {
                parent = ended.parent;
            }
            entries.push(SymbolRange { start, size, parent, first_alias: first as u32 });
            first += count;
        }
        let names = entries.chunks(NAMES_PER_PAGE).map(|_| OnceLock::new()).collect();
        let starts = Starts::new(entries.iter().map(|entry| entry.start));
        SymbolTable { sources, listed, entries, starts, names }
    }
}

/// The size that the last symbol gets if it has none.
fn to_second_page(start: u64) -> u64 {
    start.wrapping_neg() % PAGE + PAGE
}

/// Extends symbols of no size to the next one. Of several aliases from one source, only the last
/// grows, which then makes it the preferred one.
fn grow_unsized(aliases: &mut [Listed], gap: u32) {
    for from_one_source in aliases.chunk_by_mut(|a, b| a.source == b.source) {
        if let [.., last @ Listed { size: 0, .. }] = from_one_source {
            last.size = gap;
        }
    }
}

fn rank(symbol: &Listed) -> (bool, bool, Binding) {
    (symbol.size > 0, symbol.typed, symbol.binding)
}

fn top_ranked(aliases: &[Listed]) -> impl Iterator<Item = &Listed> {
    let top = aliases.iter().map(rank).max();
    aliases.iter().filter(move |alias| Some(rank(alias)) == top)
}

/// Reads names only if the size depends on them.
fn size_of_best(sources: &[Bytes], aliases: &[Listed]) -> u32 {
    let mut sizes = top_ranked(aliases).map(|alias| alias.size);
    let first = sizes.next().unwrap_or(0);
    if sizes.all(|size| size == first) { first } else { best(sources, aliases).size }
}

/// perf's choice among symbols with one start, of which there is at least one.
fn best<'a>(sources: &[Bytes], aliases: &'a [Listed]) -> &'a Listed {
    if let [only] = aliases {
        return only;
    }
    let by_name = |alias: &&Listed| {
        let mangled = String::from_utf8_lossy(raw_name(sources, alias));
        let name = demangle_signature(&mangled);
        let underscores = name.bytes().take_while(|&byte| byte == b'_').count();
        (underscores, Reverse(name.len()), name.starts_with("SyS") || name.starts_with("compat_SyS"))
    };
    top_ranked(aliases).min_by_key(by_name).unwrap_or(&aliases[0])
}

fn raw_name<'a>(sources: &'a [Bytes], symbol: &Listed) -> &'a [u8] {
    let source = &sources[usize::from(symbol.source)];
    let end = source.len().min(symbol.name_end as usize);
    until_nul(source.get(symbol.name as usize..end).unwrap_or_default())
}

struct SymbolRange {
    start: u64,
    size: u32,
    /// The nearest earlier entry that covers `start`, or `NO_PARENT`.
    parent: u32,
    first_alias: u32,
}

impl SymbolRange {
    fn covers(&self, address: u64) -> bool {
        address < self.end()
    }

    fn end(&self) -> u64 {
        self.start.saturating_add(self.size.into())
    }
}

/// Most queries ask for only one of the two.
#[derive(Default)]
struct Demangled {
    name: OnceLock<Box<str>>,
    signature: OnceLock<Box<str>>,
}

/// Slots for names come in pages, so that a large table with few hot symbols allocates few.
const NAMES_PER_PAGE: usize = 64;
type NamePage = Box<[Demangled; NAMES_PER_PAGE]>;

/// Symbols by address. Its methods panic on an id that did not come from this table.
#[derive(Default)]
pub struct SymbolTable {
    sources: Vec<Bytes>,
    listed: Vec<Listed>,
    entries: Vec<SymbolRange>,
    starts: Starts,
    names: Vec<OnceLock<NamePage>>,
}

impl SymbolTable {
    pub(crate) fn changed_file(&self) -> Option<std::path::PathBuf> {
        self.sources.iter().find_map(Bytes::changed_file)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The innermost symbol that covers `address`.
    pub fn symbol_at(&self, address: u64) -> Option<SymbolId> {
        self.symbol_around(address, &mut { Margin::ANY })
    }

    pub(crate) fn symbol_around(&self, address: u64, margin: &mut Margin) -> Option<SymbolId> {
        let near = self.starts.near(address);
        let after = near.start + self.entries[near].partition_point(|entry| entry.start <= address);
        self.entries[after.saturating_sub(1)..].iter().take(2).for_each(|entry| margin.cut(address, entry.start));
        let mut index = after.checked_sub(1)? as u32;
        for _ in 0..MAX_NESTING {
            let entry = &self.entries[index as usize];
            margin.cut(address, entry.end());
            if entry.covers(address) {
                return Some(SymbolId(index));
            }
            index = Some(entry.parent).filter(|&parent| parent != NO_PARENT)?;
        }
        None
    }

    pub fn name(&self, symbol: SymbolId) -> &str {
        self.demangled(symbol).name.get_or_init(|| demangle_name(&self.mangled(symbol)).into())
    }

    pub fn signature(&self, symbol: SymbolId) -> &str {
        self.demangled(symbol).signature.get_or_init(|| demangle_signature(&self.mangled(symbol)).into())
    }

    pub fn range(&self, symbol: SymbolId) -> Range<u64> {
        let entry = &self.entries[symbol.0 as usize];
        entry.start..entry.end()
    }

    pub(crate) fn last_address(&self) -> Option<u64> {
        self.entries.last().map(|entry| entry.start)
    }

    /// Searches from the lowest address, aliases included.
    pub(crate) fn address_of(&self, name: &str) -> Option<u64> {
        let is_it = |symbol: &&Listed| raw_name(&self.sources, symbol) == name.as_bytes();
        self.listed.iter().find(is_it).map(|symbol| symbol.start)
    }

    fn demangled(&self, symbol: SymbolId) -> &Demangled {
        let index = symbol.0 as usize;
        let page =
            self.names[index / NAMES_PER_PAGE].get_or_init(|| Box::new(std::array::from_fn(|_| Demangled::default())));
        &page[index % NAMES_PER_PAGE]
    }

    pub(crate) fn mangled(&self, symbol: SymbolId) -> Cow<'_, str> {
        let index = symbol.0 as usize;
        let end = self.entries.get(index + 1).map_or(self.listed.len(), |next| next.first_alias as usize);
        let aliases = &self.listed[self.entries[index].first_alias as usize..end];
        String::from_utf8_lossy(raw_name(&self.sources, best(&self.sources, aliases)))
    }
}

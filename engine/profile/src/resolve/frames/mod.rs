//! The frames of interned locations, numbered.

mod frame;

use std::ops::Range;
use std::sync::Arc;

pub use frame::Frame;
use perfql_symbols::{SourceFrame, SymbolId};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::address::{CodeLookup, Symbol};
use super::locations::Location;
use super::unnamed::unresolved_diagnostic;
use crate::diagnostic::Diagnostic;
use crate::index::{Index, Objects};

/// How much is read to describe a location. Each level costs more than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    Objects,
    Symbols,
    /// Debug information: lines, and a frame for each inlined function.
    Source,
}

/// Each location's frames: the inlined ones, innermost first, and then the real one.
pub struct Frames {
    objects: Arc<Objects>,
    locations: Arc<Vec<Location>>,
    /// Indexed by frame number.
    found: Vec<Found>,
    /// The number of each location's first frame, and then the number of frames.
    starts: Vec<u32>,
    pub detail: Detail,
    pub diagnostics: Vec<Diagnostic>,
}

/// A frame's number, and where it stands in a stack.
pub struct StackFrame {
    pub frame: u32,
    pub depth: u32,
    pub call_depth: u32,
    pub is_inlined: bool,
}

/// What had to be looked up for a [`Frame`].
struct Found {
    location: u32,
    symbol: Option<SymbolId>,
    source: Option<Box<SourceFrame>>,
    is_inlined: bool,
}

fn find(objects: &Objects, number: u32, location: &Location, detail: Detail) -> impl Iterator<Item = Found> + use<> {
    let (mut symbol, mut sources) = (None, Vec::new());
    if let Some(mapped) = location.mapped.filter(|_| detail > Detail::Objects)
        && let Some(code) = CodeLookup::new(objects, mapped.object, mapped.offset, location.time)
    {
        let code = if location.is_return { code.call_site() } else { code };
        symbol = code.symbol().map(|symbol| symbol.id);
        if detail == Detail::Source {
            sources = code.source_frames();
        }
    }
    let real = Found { location: number, symbol, source: sources.pop().map(Box::new), is_inlined: false };
    let named = sources.into_iter().filter(|source| source.function.is_some());
    named
        .map(move |source| Found { location: number, symbol, source: Some(source.into()), is_inlined: true })
        .chain([real])
}

impl Frames {
    pub fn build(index: &Index, locations: &Arc<Vec<Location>>, detail: Detail) -> Frames {
        let numbered = locations.par_iter().enumerate().with_min_len(256);
        let found: Vec<Found> = numbered
            .flat_map_iter(|(number, location)| find(&index.objects, number as u32, location, detail))
            .collect();
        let ends = found.iter().zip(1..).filter(|(frame, _)| !frame.is_inlined).map(|(_, end)| end);
        let starts = std::iter::once(0).chain(ends).collect();
        Frames { locations: locations.clone(), starts, found, ..Frames::none(index, detail) }.diagnosed(index)
    }

    pub(super) fn none(index: &Index, detail: Detail) -> Frames {
        let (locations, found, diagnostics) = Default::default();
        Frames { objects: index.objects.clone(), locations, found, starts: vec![0], detail, diagnostics }
    }

    /// Adds the frames of one more location, and gives their numbers.
    pub(super) fn push(&mut self, location: Location) -> Range<u32> {
        let (number, first) = (self.locations.len() as u32, self.found.len() as u32);
        self.found.extend(find(&self.objects, number, &location, self.detail));
        self.starts.push(self.found.len() as u32);
        Arc::make_mut(&mut self.locations).push(location);
        first..self.found.len() as u32
    }

    /// With the reasons why frames lack names.
    pub(super) fn diagnosed(mut self, index: &Index) -> Frames {
        if self.detail > Detail::Objects {
            let unnamed = self.all().filter(|frame| !frame.is_named());
            let objects: FxHashSet<_> = unnamed.filter_map(|frame| Some(frame.object?.id)).collect();
            self.diagnostics = objects.into_iter().filter_map(|id| unresolved_diagnostic(index, id, false)).collect();
        }
        self
    }

    #[inline]
    pub fn get(&self, number: u32) -> Frame<'_> {
        let Found { location, symbol, ref source, is_inlined } = self.found[number as usize];
        let location = &self.locations[location as usize];
        let object = location.mapped.map(|mapped| self.objects.get(mapped.object));
        let symbol = symbol.and_then(|id| Some(Symbol { object: self.objects.symbols(object?)?, id }));
        Frame { location, object, symbol, source: source.as_deref(), is_inlined }
    }

    #[inline]
    pub fn all(&self) -> impl ExactSizeIterator<Item = Frame<'_>> {
        (0..self.found.len() as u32).map(|number| self.get(number))
    }

    /// For each frame, its number and those of all the frames of its location.
    #[inline]
    pub fn with_siblings(&self) -> impl Iterator<Item = (u32, Range<u32>)> {
        self.found.iter().zip(0..).map(|(found, number)| (number, self.of(found.location)))
    }

    #[inline]
    pub fn location(&self, location: u32) -> &Location {
        &self.locations[location as usize]
    }

    pub fn locations(&self) -> Range<u32> {
        0..self.starts.len() as u32 - 1
    }

    /// Whether nothing is inlined, so that a location's number is its frame's.
    #[inline]
    pub fn is_flat(&self) -> bool {
        self.starts.len() > self.found.len()
    }

    /// The numbers of a location's frames. Never empty, and the last is the real function.
    #[inline]
    pub fn of(&self, location: u32) -> Range<u32> {
        if self.is_flat() {
            return location..location + 1;
        }
        self.starts[location as usize]..self.starts[location as usize + 1]
    }

    /// Visits the frames of a stack, innermost first.
    #[inline]
    pub fn visit<E>(
        &self,
        stack: impl Iterator<Item = u32>,
        mut visit: impl FnMut(StackFrame) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut calls = stack.zip(0..);
        if self.is_flat() {
            return calls.try_for_each(|(frame, depth)| {
                visit(StackFrame { frame, depth, call_depth: depth, is_inlined: false })
            });
        }
        let mut depth = 0;
        for (own, call_depth) in calls.map(|(location, call_depth)| (self.of(location), call_depth)) {
            for frame in own.clone() {
                visit(StackFrame { frame, depth, call_depth, is_inlined: frame + 1 != own.end })?;
                depth += 1;
            }
        }
        Ok(())
    }

    /// The number of a location's real frame, as a range like that of [`Frames::of`].
    #[inline]
    pub fn real_of(&self, location: u32) -> Range<u32> {
        let end = self.of(location).end;
        end - 1..end
    }
}

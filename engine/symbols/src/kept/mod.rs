//! Answers that a profile carries in its own file, so that it needs no binaries.

pub(crate) mod format;
mod listed;
mod listings;
pub(crate) mod rules;
mod texts;

use std::ops::Range;

pub use format::{KeptObject, KeptObjects, ObjectKey};
pub use listed::ListedCode;
pub(crate) use listings::KeptListings;
pub(crate) use texts::TextWriter;
use texts::Texts;

use crate::margin::Margin;
use crate::overlaps::Overlaps;
use crate::problem::{Problem, ProblemKind};
use crate::source::{SourceFrame, SourceLine, Stretch};
use crate::table::SymbolId;

pub(crate) fn damaged() -> Problem {
    Problem::new(ProblemKind::Corrupt, "the names that the profile keeps for it are damaged", "copy the profile again")
}

pub(crate) struct KeptLines {
    texts: Texts,
    places: Vec<format::SourceAtOffset>,
    pub problem: Option<Problem>,
}

impl KeptLines {
    /// `None` if no lines were kept, as by simpleperf.
    pub fn of(object: &KeptObject) -> Option<Self> {
        let stored = (!object.lines.is_empty()).then(|| format::expand(&object.lines))?;
        let format::Lines { texts, places, problem } =
            stored.unwrap_or_else(|| format::Lines { problem: Some(damaged().into()), ..Default::default() });
        Some(KeptLines { texts: Texts::new(texts), places, problem: problem.map(Problem::from) })
    }

    fn place(&self, offset: u64, symbol: Option<SymbolId>) -> Option<&format::SourceAtOffset> {
        let key = (offset, symbol.map(|symbol| symbol.0));
        Some(&self.places[self.places.binary_search_by_key(&key, |it| (it.offset, it.symbol)).ok()?])
    }

    pub fn line_at(&self, offset: u64, symbol: Option<SymbolId>) -> Option<SourceLine> {
        self.texts.line(self.place(offset, symbol)?.line)
    }

    pub fn frames_at(&self, offset: u64, symbol: Option<SymbolId>) -> Vec<SourceFrame> {
        self.place(offset, symbol).map(|place| self.texts.frames(&place.frames)).unwrap_or_default()
    }

    /// The source of those of a function's instructions that the profile has, and none for the others.
    pub fn sampled_stretches(&self, symbol: SymbolId) -> Vec<Stretch> {
        let places = self.places.iter().filter(|place| place.symbol == Some(symbol.0));
        Vec::from_iter(places.flat_map(|format::SourceAtOffset { offset, frames, .. }| {
            let after = Stretch { offset: offset.saturating_add(1), frames: Vec::new() };
            [Stretch { offset: *offset, frames: self.texts.frames(frames) }, after]
        }))
    }
}

pub(crate) struct KeptNames {
    stored: format::Names,
    overlaps: Overlaps,
}

impl KeptNames {
    /// With the reason why they were partial, if they were. `None` if they are damaged.
    pub fn of(object: &KeptObject) -> Option<(Self, Option<Problem>)> {
        let mut stored: format::Names = format::expand(&object.names)?;
        let is_sound = stored.pieces.iter().all(|it| it.symbol.is_none_or(|id| (id as usize) < stored.symbols.len()));
        let overlaps = Overlaps::new(stored.pieces.iter().map(|it| it.start..it.start.saturating_add(it.size)));
        let problem = stored.problem.take().map(Problem::from);
        is_sound.then_some((KeptNames { stored, overlaps }, problem))
    }

    fn piece_around(&self, offset: u64, time: Option<u64>, margin: &mut Margin) -> Option<&format::Piece> {
        let pieces = &self.stored.pieces;
        let begun = time.map_or(pieces.len(), |time| pieces.partition_point(|piece| piece.from_time <= time));
        Some(&pieces[self.overlaps.last_at(offset, begun, margin)? as usize])
    }

    pub fn symbol_around(&self, offset: u64, time: Option<u64>, margin: &mut Margin) -> Option<SymbolId> {
        self.piece_around(offset, time, margin)?.symbol.map(SymbolId)
    }

    pub fn known_since(&self, offset: u64, time: Option<u64>) -> u64 {
        self.piece_around(offset, time, &mut { Margin::ANY }).map_or(0, |piece| piece.from_time)
    }

    pub fn name(&self, symbol: SymbolId, with_parameters: bool) -> &str {
        let symbol = &self.stored.symbols[symbol.0 as usize];
        symbol.signature.as_ref().filter(|_| with_parameters).unwrap_or(&symbol.name)
    }

    pub fn range(&self, symbol: SymbolId) -> Range<u64> {
        let symbol = &self.stored.symbols[symbol.0 as usize];
        symbol.start..symbol.start.saturating_add(symbol.size)
    }

    pub fn starts_thread(&self, offset: u64) -> Option<bool> {
        Some(self.stored.thread_starts.as_ref()?.offsets.binary_search(&offset).is_ok())
    }

    pub fn is_planted(&self, return_offset: u64) -> bool {
        self.stored.planted_returns.binary_search(&return_offset).is_ok()
    }
}

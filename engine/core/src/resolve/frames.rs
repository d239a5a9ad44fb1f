//! The names and lines of interned locations, as columns that scans gather from by number.

use std::hash::Hash;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{ArrayRef, BooleanArray, Int64Array, UInt64Array};
use itertools::Itertools;
use perfql_symbols::{Object, SourceFrame, SymbolId};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::interner::Location;
use super::sites::{srcline, unresolved_diagnostic};
use crate::diagnostic::Diagnostic;
use crate::index::{Index, ObjectEntry};
use crate::scan::{gather, owned_text_array, text_array};

/// How much is read to describe a location. Each level costs more than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Detail {
    Objects,
    Symbols,
    /// Debug information: lines, and a frame for each inlined function.
    Source,
}

#[derive(Default)]
pub(crate) struct LazyFrames([OnceLock<Frames>; 3]);

impl LazyFrames {
    pub fn get(&self, index: &Index, locations: &[Location], detail: Detail) -> &Frames {
        self.0[detail as usize].get_or_init(|| Frames::build(index, locations, detail))
    }
}

/// Each location's frames: the inlined ones, innermost first, and then the real one.
pub(crate) struct Frames {
    starts: Vec<u32>,
    /// Equal for the frames of one function, and less than the number of frames.
    pub functions: Vec<u32>,
    /// The same for each compiled copy of a function. All its inlined frames are one copy.
    pub copies: Vec<u32>,
    /// Hashes of the location and of how deeply the frame is inlined there.
    pub ids: ArrayRef,
    pub diagnostics: Vec<Diagnostic>,
    pub ip: ArrayRef,
    pub mode: ArrayRef,
    pub dso: ArrayRef,
    pub dso_path: ArrayRef,
    pub dso_offset: ArrayRef,
    pub dso_size: ArrayRef,
    pub symbol: ArrayRef,
    pub signature: ArrayRef,
    pub symbol_start: ArrayRef,
    pub symbol_offset: ArrayRef,
    pub symbol_size: ArrayRef,
    /// The symbol, or else the place. Never NULL.
    pub label: ArrayRef,
    pub srcfile: ArrayRef,
    pub srcline: ArrayRef,
    /// Of the innermost frame at the same address.
    pub innermost_srcline: ArrayRef,
    pub innermost_srcfile: ArrayRef,
    pub line: ArrayRef,
    pub function_line: ArrayRef,
    pub line_offset: ArrayRef,
    pub inlined: ArrayRef,
    /// For the first frame of a location, all its frames as text. NULL below [`Detail::Source`].
    pub place: ArrayRef,
}

struct Frame<'a> {
    location: &'a Location,
    object: Option<&'a ObjectEntry>,
    symbol: Option<(&'a Arc<Object>, SymbolId)>,
    source: Option<SourceFrame>,
    is_inlined: bool,
}

impl Frame<'_> {
    fn inlined_name(&self) -> Option<&str> {
        self.source.as_ref().filter(|_| self.is_inlined)?.function.as_deref()
    }

    fn name(&self) -> Option<&str> {
        self.inlined_name().or_else(|| self.symbol.map(|(object, symbol)| object.name(symbol)))
    }

    fn signature(&self) -> Option<&str> {
        self.inlined_name().or_else(|| self.symbol.map(|(object, symbol)| object.signature(symbol)))
    }

    fn range(&self) -> Option<Range<u64>> {
        self.symbol.map(|(object, symbol)| object.range(symbol))
    }

    fn own_start(&self) -> Option<u64> {
        self.range().filter(|_| !self.is_inlined).map(|range| range.start)
    }

    fn line(&self) -> Option<&perfql_symbols::SourceLine> {
        self.source.as_ref()?.line.as_ref()
    }

    fn offset(&self) -> Option<u64> {
        self.location.mapped.map(|mapped| mapped.offset)
    }

    /// The object, and the name or else the place.
    fn function(&self) -> (Option<&str>, Result<&str, u64>) {
        (
            self.object.map(|object| object.name.as_str()),
            self.signature().ok_or(self.offset().unwrap_or(self.location.ip)),
        )
    }

    fn label(&self) -> String {
        match (self.name(), self.object.zip(self.offset())) {
            (Some(name), _) => name.into(),
            (None, Some((object, offset))) => format!("{}+{offset:#x}", object.name),
            (None, None) => format!("{:#x}", self.location.ip),
        }
    }

    /// The label, and where in the function: by line, or else by offset.
    fn place(&self) -> String {
        let (label, note) = (self.label(), if self.is_inlined { " (inlined)" } else { "" });
        match (self.line(), self.symbol_offset()) {
            (Some(line), _) => format!("{label} {}{note}", srcline(line)),
            (None, Some(offset)) if !self.is_inlined => format!("{label}+{offset:#x}"),
            (None, _) => label + note,
        }
    }

    fn symbol_offset(&self) -> Option<u64> {
        self.offset()?.checked_sub(self.range()?.start)
    }

    fn function_line(&self) -> Option<u64> {
        self.source.as_ref()?.function_line.map(u64::from)
    }
}

fn describe<'a>(index: &'a Index, location: &'a Location, detail: Detail) -> Vec<Frame<'a>> {
    let object = location.mapped.map(|mapped| index.objects.get(mapped.object));
    let bare = Frame { location, object, symbol: None, source: None, is_inlined: false };
    let symbols = object.filter(|_| detail > Detail::Objects).and_then(|object| index.objects.symbols(object));
    let Some((symbols, offset)) = symbols.zip(bare.offset()) else { return vec![bare] };
    let offset = if location.is_return { symbols.call_site(offset) } else { offset };
    let symbol = symbols.symbol_at(offset, location.time).map(|symbol| (symbols, symbol));
    let mut sources = if detail == Detail::Source { symbols.frames_at_time(offset, location.time) } else { Vec::new() };
    let real = Frame { symbol, source: sources.pop(), ..bare };
    let named = sources.into_iter().filter(|source| source.function.is_some());
    named.map(|source| Frame { symbol, source: Some(source), is_inlined: true, ..bare }).chain([real]).collect()
}

/// For each frame, the number of the first that has the same key.
fn number_alike(keys: impl Iterator<Item: Hash + Eq>) -> Vec<u32> {
    let mut firsts = FxHashMap::default();
    keys.zip(0..).map(|(key, number)| *firsts.entry(key).or_insert(number)).collect()
}

impl Frames {
    fn build(index: &Index, locations: &[Location], detail: Detail) -> Frames {
        let described: Vec<_> =
            locations.par_iter().with_min_len(256).map(|location| describe(index, location, detail)).collect();
        let ends = described.iter().scan(0, |end, frames| {
            *end += frames.len() as u32;
            Some(*end)
        });
        let starts: Vec<u32> = std::iter::once(0).chain(ends).collect();
        let innermost: Vec<u32> = starts.windows(2).flat_map(|own| (own[0]..own[1]).map(|_| own[0])).collect();
        let ids = described
            .iter()
            .flat_map(|own| (0..own.len() as u64).rev().map(|depth| own[0].location.hash.word(depth).id()));
        let ids: Vec<i64> = ids.collect();
        let place = owned_text_array(described.iter().flat_map(|own| {
            let place = (detail == Detail::Source).then(|| own.iter().map(Frame::place).join("\n"));
            std::iter::once(place).chain(std::iter::repeat_n(None, own.len() - 1))
        }));
        let frames: Vec<Frame> = described.into_iter().flatten().collect();

        let label = |frame: &Frame| Some(frame.label());
        let ((functions, copies), label) = rayon::join(
            || {
                let functions = number_alike(frames.iter().map(Frame::function));
                let copies = number_alike(functions.iter().zip(frames.iter().map(Frame::own_start)));
                (functions, copies)
            },
            || owned_text_array(frames.iter().map(label)),
        );
        let unnamed: FxHashSet<_> =
            frames.iter().filter(|frame| frame.name().is_none()).filter_map(|frame| Some(frame.object?.id)).collect();
        let diagnostics = unnamed
            .into_iter()
            .filter(|_| detail > Detail::Objects)
            .filter_map(|id| unresolved_diagnostic(index, id, false));

        let integers = |get: fn(&Frame) -> Option<u64>| -> ArrayRef {
            Arc::new(frames.iter().map(|frame| get(frame).map(|n| n as i64)).collect::<Int64Array>())
        };
        let texts = |get: for<'f> fn(&'f Frame) -> Option<&'f str>| text_array(frames.iter().map(get));
        let srcfile = texts(|frame| Some(frame.line()?.basename()));
        let srcline = owned_text_array(frames.iter().map(|frame| frame.line().map(srcline)));
        Frames {
            starts,
            functions,
            copies,
            ids: Arc::new(Int64Array::from(ids)),
            diagnostics: diagnostics.collect(),
            ip: Arc::new(UInt64Array::from_iter_values(frames.iter().map(|frame| frame.location.ip))),
            mode: texts(|frame| frame.location.mode.name()),
            dso: texts(|frame| Some(&frame.object?.name)),
            dso_path: texts(|frame| Some(&frame.object?.path)),
            dso_offset: Arc::new(frames.iter().map(Frame::offset).collect::<UInt64Array>()),
            dso_size: integers(|frame| Some(frame.location.mapped?.mapping_size)),
            symbol: texts(|frame| frame.name()),
            signature: texts(|frame| frame.signature()),
            symbol_start: Arc::new(frames.iter().map(Frame::own_start).collect::<UInt64Array>()),
            symbol_offset: integers(|frame| frame.symbol_offset()),
            symbol_size: integers(|frame| frame.range().map(|range| range.end - range.start)),
            label,
            innermost_srcfile: gather(&srcfile, innermost.iter().copied()),
            innermost_srcline: gather(&srcline, innermost),
            srcfile,
            srcline,
            line: integers(|frame| Some(frame.line()?.line.into())),
            function_line: integers(|frame| frame.function_line()),
            line_offset: integers(|frame| Some(u64::from(frame.line()?.line).wrapping_sub(frame.function_line()?))),
            place,
            inlined: Arc::new(frames.iter().map(|frame| Some(frame.is_inlined)).collect::<BooleanArray>()),
        }
    }

    pub fn locations(&self) -> Range<u32> {
        0..self.starts.len() as u32 - 1
    }

    /// The numbers of a location's frames. Never empty, and the last is the real function.
    #[inline]
    pub fn of(&self, location: u32) -> Range<u32> {
        if self.starts.len() > self.functions.len() {
            // Nothing is inlined, so a location's number is its frame's.
            return location..location + 1;
        }
        self.starts[location as usize]..self.starts[location as usize + 1]
    }

    /// Only the last of [`Frames::of`].
    #[inline]
    pub fn real_of(&self, location: u32) -> Range<u32> {
        let end = self.of(location).end;
        end - 1..end
    }
}

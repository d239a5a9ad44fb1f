//! Kept names for code that another profiler has named, at offsets that are made up here.

use rustc_hash::FxHashMap;

use super::format::{self, KeptObject, ObjectKey, Piece, SourceAtOffset, Symbol};
use super::texts::TextWriter;
use crate::demangle::{demangle_name, demangle_signature};
use crate::problem::{Problem, ProblemKind};
use crate::source::SourceFrame;

/// One place in a function.
pub struct ListedCode<'a> {
    pub name: &'a str,
    pub signature: Option<&'a str>,
    /// As from [`Object::frames_at`](crate::Object::frames_at).
    pub frames: Vec<SourceFrame>,
}

impl KeptObject {
    /// Also gives the offset of each of `code`. As a return address, an offset stands for itself.
    pub fn listing(key: ObjectKey, code: Vec<ListedCode>) -> (KeptObject, Vec<u64>) {
        let (mut names, mut numbers) = (format::Names::default(), FxHashMap::default());
        let symbols = Vec::from_iter(code.iter().map(|ListedCode { name, signature, .. }| {
            let number = *numbers.entry((*name, *signature)).or_insert_with(|| {
                let whole = signature.map_or_else(|| demangle_signature(name).into(), String::from);
                let name: String = demangle_name(name).into();
                names.symbols.push(Symbol { start: 0, size: 0, signature: Some(whole).filter(|it| *it != name), name });
                names.symbols.len() - 1
            });
            names.symbols[number].size += 1;
            (number, names.symbols[number].size - 1)
        }));
        let mut end = 1;
        for (symbol, number) in names.symbols.iter_mut().zip(0..) {
            (symbol.start, end) = (end, end + symbol.size);
            names.pieces.push(Piece { from_time: 0, start: symbol.start, size: symbol.size, symbol: Some(number) });
        }
        names.planted_returns = (1..end).collect();
        let offsets = Vec::from_iter(symbols.iter().map(|(number, rank)| names.symbols[*number].start + rank));

        let (mut texts, mut places) = (TextWriter::default(), Vec::new());
        for ((ListedCode { frames, .. }, (symbol, _)), offset) in code.into_iter().zip(symbols).zip(&offsets) {
            let line = texts.line(frames.first().and_then(|frame| frame.line.clone()));
            places.push(SourceAtOffset {
                offset: *offset,
                symbol: Some(symbol as u32),
                line,
                frames: texts.frames(frames),
            });
        }
        places.sort_by_key(|place| place.offset);
        let has_lines = places.iter().any(|place| place.frames.iter().any(|frame| frame.line.is_some()));
        let problem = Problem::new(ProblemKind::NoDebugInfo, "the profile has none", "group by symbol instead");
        let lines = format::Lines { texts: texts.texts, places, problem: (!has_lines).then(|| problem.into()) };
        (
            KeptObject {
                key,
                names: format::compress(&names),
                lines: format::compress(&lines),
                ..KeptObject::default()
            },
            offsets,
        )
    }
}

//! Asks an object all that a profile's queries could ask, and stores the answers.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::demangle::{demangle_name, demangle_signature};
use crate::kept::format::{self, KeptObject, ObjectKey, Piece, Symbol};
use crate::kept::{TextWriter, rules};
use crate::margin::Margin;
use crate::object::Object;
use crate::rule_finder::find_rule;
use crate::table::SymbolId;
use crate::unwind::Arch;

/// Why a profile has an offset in an object. `time` is as in [`Object::symbol_at`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lookup {
    /// An instruction that ran: a sample's, or an end of a branch.
    Code {
        offset: u64,
        time: Option<u64>,
    },
    Return {
        offset: u64,
        time: Option<u64>,
    },
    Data {
        offset: u64,
        time: Option<u64>,
    },
}

impl KeptObject {
    /// With `unwind_as`, which is the profile's architecture, it also keeps the rules that lead on from each offset.
    /// `advance` is called once for each lookup.
    pub fn of(
        key: ObjectKey,
        object: &Object,
        lookups: &[Lookup],
        unwind_as: Option<&str>,
        advance: &dyn Fn(),
    ) -> Self {
        let mut writer =
            Writer { object, names: Default::default(), texts: Default::default(), seen: Default::default() };
        let (mut ran, mut frames) = (BTreeMap::new(), BTreeSet::new());
        for lookup in lookups {
            match *lookup {
                Lookup::Data { offset, time } => _ = writer.symbol(offset, time),
                Lookup::Code { offset, time } => {
                    ran.extend(writer.place(offset, time).map(|(number, id)| (number, (id, time))));
                    frames.insert((offset, false));
                }
                Lookup::Return { offset, time } => {
                    let call = object.call_site(offset);
                    writer.names.planted_returns.extend((call == offset).then_some(offset));
                    writer.place(call, time);
                    // Stacks tell apart the code that was at one address by the symbol there.
                    time.inspect(|_| _ = writer.symbol(offset, time));
                    // Above a signal handler, what looks like a return address is an instruction that has yet to run.
                    frames.extend([(offset.saturating_sub(1), true), (offset, false)]);
                }
            }
            advance();
        }
        let Writer { mut names, texts, seen, .. } = writer;
        names.planted_returns.sort_unstable();
        (names.pieces, names.problem) = (seen.pieces.into_iter().collect(), object.problem().map(Into::into));
        names.thread_starts = thread_starts(object, seen.code_offsets);
        let lines = format::Lines {
            texts: texts.texts,
            places: seen.places.into_values().collect(),
            problem: (!frames.is_empty()).then(|| object.line_problem()).flatten().map(Into::into),
        };

        let unwinding = unwind_as.and_then(Arch::named).map(|arch| {
            let mut context = Box::default();
            let rules = frames.into_iter().filter_map(|(offset, is_return)| {
                Some(rules::store(offset, is_return, &find_rule(arch, object, offset, is_return, &mut context)?))
            });
            format::compress(&format::Unwinding { rules: rules.collect() })
        });
        let (code, listings) = functions(object, ran);
        KeptObject {
            key,
            names: format::compress(&names),
            lines: format::compress(&lines),
            unwinding: unwinding.unwrap_or_default(),
            code: format::compress(&code),
            listings: format::compress(&listings),
        }
    }

    /// For names that another recorder has kept: each symbol's offsets and mangled name.
    pub fn from_symbols<'a>(symbols: impl Iterator<Item = (Range<u64>, &'a str)>) -> Self {
        let mut names = format::Names::default();
        for ((range, mangled), id) in symbols.zip(0..) {
            let (start, size) = (range.start, range.end.saturating_sub(range.start));
            let (name, signature) = (demangle_name(mangled).into(), Some(demangle_signature(mangled).into()));
            names.symbols.push(Symbol { start, size, name, signature });
            names.pieces.push(Piece { from_time: 0, start, size, symbol: Some(id) });
        }
        names.pieces.sort();
        KeptObject { names: format::compress(&names), ..KeptObject::default() }
    }
}

/// `None` unless the answer is known for every offset.
fn thread_starts(object: &Object, code_offsets: BTreeSet<u64>) -> Option<format::ThreadStarts> {
    let mut offsets = Vec::new();
    for offset in code_offsets {
        if object.starts_thread(offset)? {
            offsets.push(offset);
        }
    }
    Some(format::ThreadStarts { offsets })
}

/// All that annotations need of the functions that `ran`: by stored number, each one's id and a time at which it ran.
fn functions(object: &Object, ran: BTreeMap<u32, (SymbolId, Option<u64>)>) -> (format::Code, format::Listings) {
    let (mut code, mut functions, mut texts) = (format::Code::default(), Vec::new(), TextWriter::default());
    for (symbol, (id, time)) in ran {
        let Some(bytes) = object.code(id) else { continue };
        code.functions.push(format::FunctionCode { symbol, bytes });
        let mut last = 0;
        let stretches = Vec::from_iter(object.stretches(id, time).into_iter().map(|it| format::Stretch {
            advance: it.offset.wrapping_sub(mem::replace(&mut last, it.offset)),
            frames: texts.frames(it.frames),
        }));
        let mut last = 0;
        let references = Vec::from_iter(object.references(id, time).into_iter().map(|it| format::Reference {
            advance: it.offset.wrapping_sub(mem::replace(&mut last, it.offset)),
            name: texts.text(it.name.into()),
            is_callee: it.is_callee,
        }));
        functions.push(format::Listing { symbol, stretches, references });
    }
    (code, format::Listings { texts: texts.texts, functions })
}

struct Writer<'a> {
    object: &'a Object,
    names: format::Names,
    texts: TextWriter,
    seen: Seen,
}

#[derive(Default)]
struct Seen {
    symbols: FxHashMap<SymbolId, u32>,
    pieces: BTreeSet<Piece>,
    places: BTreeMap<(u64, Option<u32>), format::SourceAtOffset>,
    code_offsets: BTreeSet<u64>,
}

impl Writer<'_> {
    /// Keeps the symbol at `offset`, and gives its stored number and its id in the object.
    fn symbol(&mut self, offset: u64, time: Option<u64>) -> Option<(u32, SymbolId)> {
        let (object, mut margin) = (self.object, Margin::ANY);
        let found = object.symbol_around(offset, time, &mut margin).map(|id| {
            let number = self.seen.symbols.entry(id).or_insert_with(|| {
                let (range, name) = (object.range(id), object.name(id));
                let signature = Some(object.signature(id)).filter(|signature| *signature != name).map(String::from);
                self.names.symbols.push(Symbol {
                    start: range.start,
                    size: range.end - range.start,
                    name: name.into(),
                    signature,
                });
                self.names.symbols.len() as u32 - 1
            });
            (*number, id)
        });
        let (start, end) = (offset.saturating_sub(margin.below), offset.saturating_add(margin.above).saturating_add(1));
        let from_time = object.names().known_since(offset, time);
        self.seen.pieces.insert(Piece { from_time, start, size: end - start, symbol: found.map(|(number, _)| number) });
        found
    }

    /// Also keeps the line and the inlined functions.
    fn place(&mut self, offset: u64, time: Option<u64>) -> Option<(u32, SymbolId)> {
        let found = self.symbol(offset, time);
        self.seen.code_offsets.insert(offset);
        let line = self.texts.line(self.object.line_at(offset, time));
        let frames = self.texts.frames(self.object.frames_at(offset, time));
        if line.is_some() || !frames.is_empty() {
            let symbol = found.map(|(number, _)| number);
            self.seen.places.insert((offset, symbol), format::SourceAtOffset { offset, symbol, line, frames });
        }
        found
    }
}

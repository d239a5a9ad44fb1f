//! Source lines and inlined functions from DWARF.

mod declarations;
mod files;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use addr2line::{Context, Location, LookupContinuation, LookupResult};
use gimli::{Dwarf, Section};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::{FxHashMap, FxHashSet};

use self::declarations::Declarations;
use self::files::{Files, Reader};
use crate::binary::Binary;
use crate::demangle::demangle_name;
use crate::elf::Elf;
use crate::options::SymbolOptions;
use crate::problem::{Problem, ProblemKind};
use crate::source::{SourceFrame, SourceLine};
use crate::sources::Sources;

/// addr2line adds one to the address, unchecked.
const LAST_ADDRESS: u64 = u64::MAX - 1;

/// The most threads that look up addresses in one object at once.
const MOST_PARSERS: usize = 64;
/// Another parser repeats the first one's work, which pays only for an object that is asked much.
const WAITS_BEFORE_MORE_PARSERS: usize = 256;
/// Each parser may come to hold several times the size of `.debug_info`, so a large object gets fewer.
const DEBUG_INFO_FOR_ALL_PARSERS: usize = 256 << 20;

pub(crate) struct DebugInfo {
    /// addr2line parses units as lookups reach them, and cannot share that between threads. So threads that
    /// often wait for one another get parsers of their own, as far as those go.
    parsers: Box<[LazyParser]>,
    waits: AtomicUsize,
    dwarf: Arc<Dwarf<Reader>>,
    /// The first trouble that a lookup met.
    problem: OnceLock<Problem>,
    /// Owns the bytes that the fields above borrow, so it must stay last.
    files: Mutex<Files>,
}

/// `None` inside if the units cannot be listed.
type LazyParser = OnceLock<Option<Box<Mutex<Parser>>>>;

struct Parser {
    context: Context<Reader>,
    declarations: Declarations,
    strings: Strings,
}

impl DebugInfo {
    pub fn changed_file(&self) -> Option<std::path::PathBuf> {
        self.files.lock().changed_file()
    }

    pub fn load(binary: &Binary, sources: &Sources) -> Result<Self, Problem> {
        let file = binary.file_with(sources, Elf::has_dwarf).map_err(|note| {
            let reason = format!("{} has no debug information", binary.elf.path.display());
            let absent = Problem::new(ProblemKind::NoDebugInfo, reason, binary.debug_file_fix());
            binary.elf.damage.clone().unwrap_or(absent.noting(note))
        })?;
        let mut files = Files::new(binary, &file, &sources.options);
        let mut dwarf = files.load(&file)?;
        let problem = OnceLock::new();
        match files.supplement(&file, sources) {
            Ok(supplement) => dwarf.sup = supplement.map(Arc::new),
            Err(missing) => _ = problem.set(missing),
        }
        let count = (DEBUG_INFO_FOR_ALL_PARSERS / dwarf.debug_info.reader().len().max(1)).clamp(1, MOST_PARSERS);
        let parsers = (0..count).map(|_| OnceLock::new()).collect();
        Ok(Self { parsers, waits: AtomicUsize::new(0), dwarf: Arc::new(dwarf), problem, files: Mutex::new(files) })
    }

    /// This thread's parser. `None` if the units cannot be listed.
    fn parser(&self) -> Option<MutexGuard<'_, Parser>> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Ordering::Relaxed));
        let new = || {
            let context = self.unless_corrupt(Context::from_arc_dwarf(self.dwarf.clone()))?;
            let declarations = Declarations::new(self.dwarf.clone());
            Some(Box::new(Mutex::new(Parser { context, declarations, strings: Strings::default() })))
        };
        // One that is free has parsed much already, so another is made only for a thread that would have to wait.
        let own = THREAD.with(|thread| *thread) % self.parsers.len();
        let mut made = self.parsers[own..].iter().chain(&self.parsers[..own]).filter_map(|it| it.get()?.as_ref());
        made.find_map(|parser| parser.try_lock()).or_else(|| {
            let is_busy = self.waits.fetch_add(1, Ordering::Relaxed) >= WAITS_BEFORE_MORE_PARSERS;
            Some(self.parsers[if is_busy { own } else { 0 }].get_or_init(new).as_ref()?.lock())
        })
    }

    fn unless_corrupt<T>(&self, outcome: gimli::Result<T>) -> Option<T> {
        outcome.map_err(|error| self.problem.get_or_init(|| self.files.lock().corrupt(error))).ok()
    }

    pub fn problem(&self) -> Option<Problem> {
        drop(self.parser());
        self.problem.get().cloned()
    }

    pub fn line_at(&self, address: u64) -> Option<SourceLine> {
        let parser = &mut *self.parser()?;
        let location = self.unless_corrupt(parser.context.find_location(address.min(LAST_ADDRESS)))??;
        parser.strings.line(location)
    }

    pub fn frames_at(&self, address: u64, options: &SymbolOptions) -> Vec<SourceFrame> {
        let found = self.parser().map(|mut parser| self.find_frames(&mut parser, address.min(LAST_ADDRESS), options));
        found.and_then(|found| self.unless_corrupt(found)).unwrap_or_default()
    }

    fn find_frames(
        &self,
        parser: &mut Parser,
        address: u64,
        options: &SymbolOptions,
    ) -> gimli::Result<Vec<SourceFrame>> {
        let Parser { context, declarations, strings } = parser;
        let mut lookup = context.find_frames(address);
        let mut found = loop {
            match lookup {
                LookupResult::Output(found) => break found?,
                LookupResult::Load { load, continuation } => {
                    let unit = self.files.lock().split_unit(&load, options);
                    lookup = continuation
                        .resume(unit.map_err(|missing| self.problem.get_or_init(|| missing)).ok().map(Arc::new));
                }
            }
        };
        let unit = context.find_dwarf_and_unit(address).skip_all_loads();
        let mut frames = Vec::new();
        while let Some(frame) = found.next()? {
            frames.push(SourceFrame {
                function: frame.function.map(|function| strings.function(function.name.slice())),
                line: frame.location.and_then(|location| strings.line(location)),
                function_line: unit.zip(frame.dw_die_offset).and_then(|(unit, entry)| declarations.line(unit, entry)),
            });
        }
        Ok(frames)
    }
}

/// Makes each path and function name once.
#[derive(Default)]
struct Strings {
    paths: FxHashSet<Arc<str>>,
    functions: FxHashMap<&'static [u8], Arc<str>>,
}

impl Strings {
    fn line(&mut self, location: Location) -> Option<SourceLine> {
        let (file, line) = (location.file?, location.line?);
        let path = self.paths.get(file).cloned().unwrap_or_else(|| {
            let path = Arc::<str>::from(file);
            self.paths.insert(path.clone());
            path
        });
        Some(SourceLine { path, line })
    }

    fn function(&mut self, mangled: &'static [u8]) -> Arc<str> {
        let demangle = || demangle_name(&String::from_utf8_lossy(mangled)).into();
        self.functions.entry(mangled).or_insert_with(demangle).clone()
    }
}

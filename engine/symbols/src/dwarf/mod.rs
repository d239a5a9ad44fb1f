//! Source lines and inlined functions from DWARF.

mod declarations;
mod files;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use addr2line::{Context, Location, LookupContinuation, LookupResult};
use rustc_hash::{FxHashMap, FxHashSet};

use self::declarations::Declarations;
use self::files::{Files, Reader};
use crate::binary::{Binary, SUPPLY_DEBUG_FILE};
use crate::demangle::demangle_name;
use crate::elf::Elf;
use crate::options::SymbolOptions;
use crate::problem::{Problem, ProblemKind};
use crate::source::{SourceFrame, SourceLine};
use crate::sources::Sources;

/// addr2line adds one to the address, unchecked.
const LAST_ADDRESS: u64 = u64::MAX - 1;

/// Units are parsed as lookups reach them, so lookups in one object take turns.
pub(crate) struct DebugInfo(Mutex<State>);

struct State {
    context: Context<Reader>,
    declarations: Declarations,
    strings: Strings,
    /// The first trouble that a lookup met.
    problem: Option<Problem>,
    /// Owns the bytes that the fields above borrow, so it must stay last.
    files: Files,
}

impl DebugInfo {
    pub fn load(binary: &Binary, sources: &Sources) -> Result<Self, Problem> {
        let file = binary.file_with(sources, Elf::has_dwarf).map_err(|note| {
            let reason = format!("{} has no debug information", binary.elf.path.display());
            let absent = Problem::new(ProblemKind::NoDebugInfo, reason, SUPPLY_DEBUG_FILE);
            binary.elf.damage.clone().unwrap_or(absent.noting(note))
        })?;
        let mut files = Files::new(binary, &file, &sources.options);
        let mut dwarf = files.load(&file)?;
        let mut problem = None;
        match files.supplement(&file, sources) {
            Ok(supplement) => dwarf.sup = supplement.map(Arc::new),
            Err(missing) => problem = Some(missing),
        }
        let dwarf = Arc::new(dwarf);
        let context = Context::from_arc_dwarf(dwarf.clone()).map_err(|error| files.corrupt(error))?;
        let declarations = Declarations::new(dwarf);
        Ok(Self(Mutex::new(State { context, declarations, strings: Strings::default(), problem, files })))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn problem(&self) -> Option<Problem> {
        self.lock().problem.clone()
    }

    pub fn line_at(&self, address: u64) -> Option<SourceLine> {
        let address = address.min(LAST_ADDRESS);
        let state = &mut *self.lock();
        match state.context.find_location(address) {
            Ok(location) => state.strings.line(location?),
            Err(error) => {
                state.problem.get_or_insert_with(|| state.files.corrupt(error));
                None
            }
        }
    }

    pub fn frames_at(&self, address: u64, options: &SymbolOptions) -> Vec<SourceFrame> {
        let state = &mut *self.lock();
        state.frames_at(address.min(LAST_ADDRESS), options).unwrap_or_else(|error| {
            state.problem.get_or_insert_with(|| state.files.corrupt(error));
            Vec::new()
        })
    }
}

impl State {
    fn frames_at(&mut self, address: u64, options: &SymbolOptions) -> gimli::Result<Vec<SourceFrame>> {
        let mut lookup = self.context.find_frames(address);
        let mut found = loop {
            match lookup {
                LookupResult::Output(found) => break found?,
                LookupResult::Load { load, continuation } => {
                    let unit =
                        self.files.split_unit(&load, options).map_err(|missing| self.problem.get_or_insert(missing));
                    lookup = continuation.resume(unit.ok().map(Arc::new));
                }
            }
        };
        let unit = self.context.find_dwarf_and_unit(address).skip_all_loads();
        let mut frames = Vec::new();
        while let Some(frame) = found.next()? {
            frames.push(SourceFrame {
                function: frame.function.map(|function| self.strings.function(function.name.slice())),
                line: frame.location.and_then(|location| self.strings.line(location)),
                function_line: unit
                    .zip(frame.dw_die_offset)
                    .and_then(|(unit, entry)| self.declarations.line(unit, entry)),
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

//! One mapped thing, and every question that can be asked about an offset in it.

mod kept;
mod listing;
mod thread_start;

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

pub(crate) use kept::Kept;
use rustc_hash::FxHashMap;

use crate::binary::Binary;
use crate::build_id::BuildId;
use crate::calls::follows_call;
use crate::disassembly::{Instruction, InstructionSet};
use crate::dwarf::DebugInfo;
use crate::elf::GotTarget;
use crate::evidence::Evidence;
use crate::jit::{self, Jit};
use crate::kernel::Kernel;
use crate::margin::Margin;
use crate::names::{Names, Table};
use crate::problem::{Problem, ProblemKind};
use crate::source::{SourceFrame, SourceLine};
use crate::sources::Sources;
use crate::spec::{ObjectSpec, Origin};
use crate::table::SymbolId;
use crate::unwind::UnwindTables;

/// Symbols, DWARF and unwind tables each load on first use. Once the symbols are loaded, looking
/// them up takes no lock. Methods that take a [`SymbolId`] may panic on one from another object.
pub struct Object {
    /// Never reused, unlike the object's address, so caches may outlive the object.
    pub(crate) serial: u64,
    spec: ObjectSpec,
    origin: Origin,
    evidence: Evidence,
    sources: Arc<Sources>,
    // Boxed, because most mapped objects are never asked anything.
    binary: OnceLock<Box<Result<Binary, Problem>>>,
    names: OnceLock<Box<Names>>,
    debug_info: OnceLock<Box<Result<DebugInfo, Problem>>>,
    unwind_tables: OnceLock<Box<UnwindTables>>,
    got: OnceLock<Box<FxHashMap<u64, GotTarget>>>,
    /// If it is set, every question goes to it, and the fields above stay empty.
    pub(crate) kept: Option<Box<Kept>>,
}

impl Object {
    pub(crate) fn new(spec: ObjectSpec, origin: Origin, evidence: Evidence, sources: Arc<Sources>) -> Self {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        Self {
            serial: SERIALS.fetch_add(1, Ordering::Relaxed),
            spec,
            origin,
            evidence,
            sources,
            binary: OnceLock::new(),
            names: OnceLock::new(),
            debug_info: OnceLock::new(),
            unwind_tables: OnceLock::new(),
            got: OnceLock::new(),
            kept: None,
        }
    }

    pub(crate) fn answering_from(self, kept: Kept) -> Self {
        Self { kept: Some(Box::new(kept)), ..self }
    }

    /// The object that reads files: this one, unless its answers are kept.
    pub(crate) fn live(&self) -> &Object {
        self.kept.as_ref().map_or(self, |kept| &kept.live)
    }

    /// A file that it has read, and that has shrunk or been overwritten since. Its answers may then be wrong.
    pub fn changed_file(&self) -> Option<PathBuf> {
        let Object { binary, names, debug_info, .. } = self.live();
        let of_binary = || (**binary.get()?).as_ref().ok()?.elf.data.changed_file();
        let of_names = || match &names.get()?.table {
            Table::Plain(table) => table.changed_file(),
            Table::Kallsyms(file) => file.changed_file(),
            Table::Jit(_) | Table::Kept(_) | Table::Single { .. } => None,
        };
        of_binary().or_else(of_names).or_else(|| (**debug_info.get()?).as_ref().ok()?.changed_file())
    }

    /// Whether the symbol table is loaded.
    pub fn is_loaded(&self) -> bool {
        self.kept.as_ref().map_or(self.names.get().is_some(), |kept| kept.is_loaded())
    }

    /// Loads the symbol table now.
    pub fn preload(&self) {
        self.names();
    }

    /// `time` matters only to a jitdump, where addresses are reused. It must be on the monotonic
    /// clock; without it, the code that was loaded last wins.
    pub fn symbol_at(&self, offset: u64, time: Option<u64>) -> Option<SymbolId> {
        self.symbol_around(offset, time, &mut { Margin::ANY })
    }

    /// As [`symbol_at`](Self::symbol_at). Narrows `margin` to offsets that have the same answer.
    pub fn symbol_around(&self, offset: u64, time: Option<u64>, margin: &mut Margin) -> Option<SymbolId> {
        self.names().symbol_around(offset, time, margin)
    }

    /// The name without C++ parameters or return type, and without Rust's hash.
    pub fn name(&self, symbol: SymbolId) -> &str {
        self.names().name(symbol, false)
    }

    /// The name with C++ parameters and return type, which tells overloads apart.
    pub fn signature(&self, symbol: SymbolId) -> &str {
        self.names().name(symbol, true)
    }

    /// The name as the symbol table has it.
    pub fn mangled(&self, symbol: SymbolId) -> Cow<'_, str> {
        self.names().mangled(symbol)
    }

    /// The offsets that the symbol covers.
    pub fn range(&self, symbol: SymbolId) -> Range<u64> {
        self.names().range(symbol)
    }

    /// The offset that describes a return address: one less, unless it is a symbol's first byte
    /// and no call is seen before it. The kernel plants such addresses for signal handlers and new
    /// threads, and an interrupt can leave one.
    pub fn call_site(&self, return_offset: u64) -> u64 {
        if let Table::Kept(kept) = &self.names().table {
            return return_offset.saturating_sub((!kept.is_planted(return_offset)).into());
        }
        let starts_symbol =
            self.symbol_at(return_offset, None).is_some_and(|symbol| self.range(symbol).start == return_offset);
        // The kernel's code is not worth a download.
        let after_call = || {
            !matches!(self.spec, ObjectSpec::Kernel { .. } | ObjectSpec::Module { .. })
                && self.live().locate(return_offset).is_some_and(|(binary, address)| follows_call(&binary.elf, address))
        };
        if starts_symbol && !after_call() { return_offset } else { return_offset.saturating_sub(1) }
    }

    /// The innermost line. Reads only line tables. `time` is as in [`symbol_at`](Self::symbol_at).
    pub fn line_at(&self, offset: u64, time: Option<u64>) -> Option<SourceLine> {
        if let Some(kept) = &self.kept {
            return kept.line_at(offset, time);
        }
        match self.jit() {
            Some(jit) => jit.line_at(offset, time),
            None => self.debug_info().ok()?.line_at(self.locate(offset)?.1),
        }
    }

    /// Inlined frames, innermost first, then the real function, whose `function` may be `None`.
    /// Empty without debug information.
    pub fn frames_at(&self, offset: u64, time: Option<u64>) -> Vec<SourceFrame> {
        if let Some(kept) = &self.kept {
            return kept.frames_at(offset, time);
        }
        if let Some(jit) = self.jit() {
            let frame = |line| SourceFrame { function: None, line: Some(line), function_line: None };
            return jit.line_at(offset, time).map(frame).into_iter().collect();
        }
        match (self.debug_info(), self.locate(offset)) {
            (Ok(debug_info), Some((_, address))) => debug_info.frames_at(address, &self.sources.options),
            _ => Vec::new(),
        }
    }

    /// The machine code of a function, if it is available.
    pub fn code(&self, symbol: SymbolId) -> Option<Vec<u8>> {
        if let Some(kept) = self.kept_with_names() {
            return kept.code(symbol).or_else(|| kept.trusted_live()?.file_bytes(self.range(symbol)));
        }
        match self.live().jit() {
            Some(jit) => jit.code(symbol).map(<[u8]>::to_vec),
            None => self.live().file_bytes(self.range(symbol)),
        }
    }

    fn file_bytes(&self, offsets: Range<u64>) -> Option<Vec<u8>> {
        let (binary, address) = self.locate(offsets.start)?;
        Some(binary.elf.bytes_from(address)?.part(0, offsets.end - offsets.start)?.to_vec())
    }

    /// The instructions of a function, if its code is available. `usual` is the profiled machine's own set.
    pub fn instructions(&self, symbol: SymbolId, usual: InstructionSet) -> Option<Vec<Instruction>> {
        let is_32_bit = self.live().binary().is_ok_and(|binary| !binary.elf.is_64);
        let set = match usual {
            InstructionSet::X86 { .. } if is_32_bit => InstructionSet::X86 { bits: 32 },
            InstructionSet::Aarch64 if is_32_bit => return None,
            _ => usual,
        };
        Some(set.decode(&self.code(symbol)?, self.range(symbol).start))
    }

    /// When its file was last written.
    pub fn modified(&self) -> Option<SystemTime> {
        self.live().binary().ok()?.elf.path.metadata().ok()?.modified().ok()
    }

    /// Why names are missing or partial. Loads the symbol table.
    pub fn problem(&self) -> Option<Problem> {
        self.names().problem.clone().map(|problem| self.with_apt_fix(problem))
    }

    /// Why lines are missing. Loads debug information. Damage inside it, and missing split DWARF,
    /// show only after a lookup has met them.
    pub fn line_problem(&self) -> Option<Problem> {
        let problem = match (&self.kept, self.jit()) {
            (Some(kept), _) => kept.lines().map_or_else(|| kept.live.line_problem(), |lines| lines.problem.clone()),
            (None, Some(jit)) => jit.line_problem(),
            (None, None) => self.debug_info().map_or_else(|problem| Some(problem.clone()), DebugInfo::problem),
        };
        problem.map(|problem| self.with_apt_fix(problem))
    }

    /// Advises debuginfod only if no server has been tried, and there is a build id to ask for.
    fn with_apt_fix(&self, problem: Problem) -> Problem {
        let lacks_id = matches!(self.spec, ObjectSpec::File { build_id: None, .. })
            && self
                .live()
                .binary
                .get()
                .is_some_and(|found| (**found).as_ref().map_or(true, |it| it.elf.build_id.is_none()));
        if lacks_id || self.sources.debuginfod.has_servers() { problem.without_download() } else { problem }
    }

    /// The object's ELF file, and the address of `offset` in it.
    pub(crate) fn locate(&self, offset: u64) -> Option<(&Binary, u64)> {
        let binary = self.binary().ok()?;
        Some((binary, binary.layout.address(offset)?))
    }

    pub(crate) fn unwind_tables(&self, binary: &Binary) -> &UnwindTables {
        self.unwind_tables.get_or_init(|| Box::new(UnwindTables::new(&binary.elf)))
    }

    pub(crate) fn sources(&self) -> &Sources {
        &self.sources
    }

    fn is_user_file(&self) -> bool {
        matches!(self.spec, ObjectSpec::File { .. } | ObjectSpec::Vdso { .. })
    }

    fn is_jit(&self) -> bool {
        matches!(self.spec, ObjectSpec::Jit { .. })
    }

    pub(crate) fn jit(&self) -> Option<&Jit> {
        match &self.is_jit().then(|| self.names())?.table {
            Table::Jit(jit) => Some(jit),
            _ => None,
        }
    }

    fn kernel(&self) -> Kernel<'_> {
        Kernel::new(&self.sources, &self.origin, self.evidence.kallsyms.as_deref())
    }

    fn binary(&self) -> Result<&Binary, &Problem> {
        (**self.binary.get_or_init(|| Box::new(self.find_binary()))).as_ref()
    }

    fn find_binary(&self) -> Result<Binary, Problem> {
        let (sources, origin) = (&*self.sources, &self.origin);
        match &self.spec {
            ObjectSpec::File { path, build_id, inode } => {
                Binary::find_file(sources, origin, path, BuildId::recorded(build_id).as_ref(), *inode, &self.evidence)
            }
            ObjectSpec::Vdso { build_id } => Binary::find_vdso(sources, origin, BuildId::recorded(build_id).as_ref()),
            ObjectSpec::Kernel { reference } => self.kernel().vmlinux(reference.as_ref(), true),
            ObjectSpec::Module { name, path, build_id, .. } => {
                self.kernel().module_file(name, path.as_deref(), BuildId::recorded(build_id).as_ref())
            }
            ObjectSpec::Jit { .. } => Err(jit::no_lines()),
            ObjectSpec::Listed { .. } => Err(Problem::new(
                ProblemKind::Stripped,
                "the profile has only addresses, and no file to look them up in",
                "group by dso instead, or have its profiler name them",
            )),
            ObjectSpec::Named { .. } => Err(Problem::new(
                ProblemKind::NoDebugInfo,
                "the kernel generated this code, and the profile has only its name",
                "group by symbol instead",
            )),
        }
    }

    pub(crate) fn names(&self) -> &Names {
        match &self.kept {
            Some(kept) => kept.names(),
            None => self.names.get_or_init(|| Box::new(self.load_names())),
        }
    }

    fn load_names(&self) -> Names {
        let from_binary = || match self.binary() {
            Ok(binary) => Names::of_binary(binary, &self.sources),
            Err(problem) => Names::none(problem.clone()),
        };
        match &self.spec {
            ObjectSpec::File { .. } | ObjectSpec::Vdso { .. } | ObjectSpec::Listed { .. } => from_binary(),
            ObjectSpec::Kernel { reference } => self.kernel().names(reference.as_ref()),
            ObjectSpec::Module { name, start, .. } => {
                self.kernel().listed_module(name, *start).unwrap_or_else(from_binary)
            }
            ObjectSpec::Jit { pid, jitdump } => {
                let (jit, problem) = Jit::load(&self.sources, &self.origin, &self.evidence, *pid, jitdump.as_deref());
                Names::unshifted(Table::Jit(Box::new(jit)), problem)
            }
            ObjectSpec::Named { name, size } => {
                Names::unshifted(Table::Single { name: name.clone(), size: *size }, None)
            }
        }
    }

    fn debug_info(&self) -> Result<&DebugInfo, &Problem> {
        let load = || DebugInfo::load(self.binary().map_err(Problem::clone)?, &self.sources);
        (**self.debug_info.get_or_init(|| Box::new(load()))).as_ref()
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Object").field(&self.spec).finish()
    }
}

//! Finds the ELF file that was profiled, and proves that it is that file.

use std::path::{Path, PathBuf};

use crate::build_id::BuildId;
use crate::container;
use crate::debuginfod::Artifact;
use crate::disassembly::InstructionSet;
use crate::elf::Elf;
use crate::evidence::Evidence;
use crate::go;
use crate::host::{self, Recorded};
use crate::layout::{Layout, Segment};
use crate::matching::{has_id, open_matching};
use crate::problem::{Problem, ProblemKind, SUPPLY_FILE};
use crate::search::{self, DebugLink};
use crate::sources::Sources;
use crate::spec::Origin;
use crate::table::{SymbolTable, TableBuilder};
use crate::unwind::UnwindTables;

pub(crate) const SUPPLY_DEBUG_FILE: &str =
    "install its debug package, or build it with -g and do not strip it, or set DEBUGINFOD_URLS";
const SUPPLY_VDSO_DEBUG_FILE: &str = "install the kernel's debug package, or set DEBUGINFOD_URLS";

/// How far the code of a symbol without a size is followed.
const LONGEST_UNSIZED: u64 = 64 << 10;

pub(crate) struct Binary {
    pub elf: Elf,
    pub layout: Layout,
    /// The binary's path on the profiled machine.
    pub path: Option<PathBuf>,
}

impl Binary {
    pub fn find_file(
        sources: &Sources,
        origin: &Origin,
        path: &Path,
        id: Option<&BuildId>,
        inode: Option<u64>,
        evidence: &Evidence,
    ) -> Result<Self, Problem> {
        let local = sources.options.local_path(path);
        let in_containers = evidence.pids.iter().map(|pid| container::path_in(*pid, path));
        let has_recorded_layout = |file: &Elf| file.fits_mapping(evidence);
        let require_layout = |file: Elf| {
            let reason =
                format!("{} has its code at other offsets than the file that was profiled", file.path.display());
            let problem = Problem::new(ProblemKind::Mismatch, reason, SUPPLY_FILE);
            if file.has_true_segments() && !has_recorded_layout(&file) { Err(problem) } else { Ok(file) }
        };
        let elf = match id {
            Some(id) => {
                // The build id proves a file wherever it is, so symfs need not hold the libraries that are installed.
                let others = in_containers.chain((local != path).then(|| path.to_owned()));
                let at_path = first_of(&local, others, |path| open_matching(path, id).and_then(require_layout));
                let is_usable = |file: &Elf| file.has_true_segments() && has_recorded_layout(file);
                or_by_build_id(at_path, sources, id, Artifact::Executable, is_usable)?
            }
            None => {
                let others = in_containers.filter(|_| inode.is_some() && sources.options.symfs.is_none());
                let open = |at: &Path| open_without_id(sources, origin, path, at, inode, evidence);
                first_of(&local, others, |at| open(at).and_then(require_layout))?
            }
        };
        let mut binary = Self::mapped(elf, Some(path));
        if let Some(first) = binary.elf.segments.first().filter(|_| evidence.counts_from_base) {
            // Only code is placed, so that an address that samply got wrong has no name, and not that of some data.
            let code = binary.elf.segments.iter().filter(|segment| segment.executable);
            let from_base = |it: &Segment| Segment { offset: it.address.wrapping_sub(first.address), ..*it };
            binary.layout = Layout::Segments(code.map(from_base).collect());
        }
        Ok(binary)
    }

    pub fn find_vdso(sources: &Sources, origin: &Origin, id: Option<&BuildId>) -> Result<Self, Problem> {
        let same_kernel = origin.has_running_kernel().unwrap_or(origin.recorded() == Recorded::Here);
        let own = host::own_vdso().filter(|own| id.map_or(same_kernel, |id| has_id(own, id))).ok_or_else(|| {
            Problem::new(
                ProblemKind::Missing,
                "the vDSO that was profiled is not known to be this machine's",
                "run `perfql pack` on the profiled machine",
            )
        });
        let elf = match id {
            Some(id) => or_by_build_id(own, sources, id, Artifact::Executable, Elf::has_true_segments)?,
            None => own?,
        };
        Ok(Self::mapped(elf, None))
    }

    fn mapped(elf: Elf, path: Option<&Path>) -> Self {
        Self { layout: Layout::Segments(elf.segments.clone()), elf, path: path.map(Path::to_owned) }
    }

    /// The binary itself or its debug file, whichever first has what is `wanted`. The error says
    /// why a likely file or server was no help, if there was one.
    pub fn file_with(&self, sources: &Sources, wanted: fn(&Elf) -> bool) -> Result<Elf, Option<String>> {
        if wanted(&self.elf) {
            return Ok(self.elf.clone());
        }
        let id = self.elf.build_id.as_ref();
        let link = DebugLink::of(&self.elf);
        let belongs = |file: &Elf| match (id, &link) {
            (Some(id), _) => has_id(file, id),
            (None, Some(link)) => crc32fast::hash(&file.data) == link.checksum,
            (None, None) => false,
        };
        let mut note = None;
        for path in search::debug_files(&sources.options, self.path.as_deref(), link.as_ref(), id) {
            match Elf::open(&path).and_then(intact) {
                Ok(file) if !wanted(&file) => {}
                Ok(file) if belongs(&file) => return Ok(file),
                Ok(_) => note = note.or(Some(format!("{} is from another build", path.display()))),
                Err(problem) if problem.kind == ProblemKind::Missing => {}
                Err(problem) => note = note.or(Some(problem.reason)),
            }
        }
        match id.map(|id| sources.debuginfod.fetch(id, Artifact::DebugInfo)) {
            Some(Ok(file)) if wanted(&file) => Ok(file),
            Some(Err(failure)) => Err(note.or(failure)),
            _ => Err(note),
        }
    }

    /// As many symbols as can be read, and why that is not all of them.
    pub fn symbols(&self, sources: &Sources) -> (SymbolTable, Option<Problem>) {
        let mut builder = TableBuilder::default();
        let full = match self.file_with(sources, Elf::has_symtab) {
            Ok(file) => file.add_symtab(&mut builder),
            Err(note) => self.elf.mini_debug_info().and_then(|mini| match mini {
                Some(mini) => mini.add_symtab(&mut builder),
                None => go::functions(&self.elf).map(|all| builder.add_synthetic(&all)).ok_or_else(|| {
                    self.elf.damage.clone().unwrap_or_else(|| {
                        let reason =
                            format!("{} is stripped, so only exported functions have names", self.elf.path.display());
                        Problem::new(ProblemKind::Stripped, reason, self.debug_file_fix()).noting(note)
                    })
                }),
            }),
        };
        let exported = self.elf.add_dynsym(&mut builder);
        self.elf.add_plt(&mut builder);
        // In a stripped file, functions without symbols may lie between one that has no size and the next.
        let is_stripped = full.is_err();
        let frames = (is_stripped && self.elf.is_64).then(|| UnwindTables::new(&self.elf));
        let end_of = |start, gap| is_stripped.then(|| self.end_of_unsized(start, gap, frames.as_ref())).flatten();
        (builder.finish_within(end_of), exported.and(full).err())
    }

    /// By the function's frame description or, without one, by its code. The next symbol is `gap` bytes on.
    fn end_of_unsized(&self, start: u64, gap: u64, frames: Option<&UnwindTables>) -> Option<u64> {
        if let Some(function) = frames.and_then(|frames| frames.function_at(start)) {
            return Some(function.end);
        }
        let by_code = || {
            self.elf.segments.iter().find(|it| it.executable && start.wrapping_sub(it.address) < it.file_size)?;
            let code = self.elf.bytes_from(start)?;
            let code = code.part(0, gap.min(LONGEST_UNSIZED).min(code.len() as u64))?;
            Some(InstructionSet::of_machine(self.elf.machine)?.end_of_function(&code, start))
        };
        frames.and_then(|frames| frames.next_function(start)).into_iter().chain(by_code()).min()
    }

    pub fn debug_file_fix(&self) -> &'static str {
        if self.path.is_some() { SUPPLY_DEBUG_FILE } else { SUPPLY_VDSO_DEBUG_FILE }
    }

    pub fn holds_c_library(&self) -> bool {
        let name = self.path.as_deref().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        ["libc.", "libc-", "libpthread", "ld-musl"].iter().any(|start| name.starts_with(start)) || self.elf.is_static()
    }
}

/// The first file that opens or, if none does, what is wrong with the one at `usual`.
fn first_of(
    usual: &Path,
    mut others: impl Iterator<Item = PathBuf>,
    open: impl Fn(&Path) -> Result<Elf, Problem>,
) -> Result<Elf, Problem> {
    open(usual).or_else(|problem| others.find_map(|path| open(&path).ok()).ok_or(problem))
}

fn intact(file: Elf) -> Result<Elf, Problem> {
    file.damage.clone().map_or(Ok(file), Err)
}

/// `first` if it is `usable` and intact, else a copy from a cache or server, else `first` anyway.
pub(crate) fn or_by_build_id(
    first: Result<Elf, Problem>,
    sources: &Sources,
    id: &BuildId,
    artifact: Artifact,
    usable: impl Fn(&Elf) -> bool,
) -> Result<Elf, Problem> {
    let first = first.and_then(|file| {
        if usable(&file) {
            return Ok(file);
        }
        let reason = format!("{} is only a part of the profiled file", file.path.display());
        Err(Problem::new(ProblemKind::Missing, reason, SUPPLY_FILE))
    });
    if first.as_ref().is_ok_and(|file| file.damage.is_none()) {
        return first;
    }
    let mut copies = search::by_build_id(&sources.options, id).into_iter();
    match copies.find_map(|path| open_matching(&path, id).and_then(intact).ok().filter(&usable)) {
        Some(copy) => Ok(copy),
        None => match sources.debuginfod.fetch(id, artifact) {
            Ok(download) if usable(&download) => Ok(download),
            other => first.map_err(|problem| problem.noting(other.err().flatten())),
        },
    }
}

/// Refuses to read this machine's files for a profile that is known to come from another.
pub(crate) fn require_local(sources: &Sources, origin: &Origin, path: &Path) -> Result<(), Problem> {
    if sources.options.symfs.is_some() || origin.recorded() != Recorded::Elsewhere {
        return Ok(());
    }
    Err(unverified("is from another machine or kernel", path))
}

fn unverified(why: &str, path: &Path) -> Problem {
    Problem::new(
        ProblemKind::Unverified,
        format!("the profile {why}, and has no build id for {}", path.display()),
        "pass `--symfs DIR,flat` with a folder that holds the profiled file (`--symfs /` trusts this machine's)",
    )
}

/// Every machine has files at these paths, so finding one proves nothing.
fn is_system_file(path: &Path) -> bool {
    let path = path.strip_prefix("/usr").or(path.strip_prefix("/")).unwrap_or(path);
    ["bin", "sbin", "lib", "lib32", "lib64", "libexec"].iter().any(|folder| path.starts_with(folder))
}

/// `path` is the recorded one, and `local` where to look for it.
pub(crate) fn open_without_id(
    sources: &Sources,
    origin: &Origin,
    path: &Path,
    local: &Path,
    inode: Option<u64>,
    evidence: &Evidence,
) -> Result<Elf, Problem> {
    require_local(sources, origin, path)?;
    let no_evidence = inode.is_none() && origin.recorded() == Recorded::Unknown && sources.options.symfs.is_none();
    if no_evidence && is_system_file(path) {
        return Err(unverified("does not name its machine", path));
    }
    let file = Elf::open(local).map_err(Problem::of_unknown_format)?;
    // A copy under symfs has an inode of its own, and is trusted unless several files were at its path.
    let stamp = file.stamp.filter(|_| sources.options.symfs.is_none() || evidence.device.is_some());
    let difference = if let Some(difference) = stamp.and_then(|stamp| stamp.difference(inode, evidence)) {
        difference
    } else if !origin.can_run(file.machine) {
        "is for another architecture than the profile"
    } else if !file.has_true_segments() {
        "is only a debug file"
    } else {
        return Ok(file);
    };
    let reason = format!("{} {difference}", file.path.display());
    let fix = match evidence.device {
        Some(_) => "record with `perfql record`, or with `perf record --buildid-mmap`, which tell such files apart",
        None => "pass `--symfs DIR,flat` with a folder that holds the profiled file",
    };
    Err(Problem::new(ProblemKind::Mismatch, reason, fix))
}

//! An open recording, and what is worked out once for it.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use perfql_perfdata::{Features, Header, PerfFile};
use perfql_symbols::Symbolizer;

use crate::diagnostic::Diagnostic;
use crate::error::FileError;
use crate::index::{EventRole, Index, Role, Roles};
use crate::machine::Machine;
use crate::processes::Processes;
use crate::resolve::{BranchStacks, SampledCode, Stacks, breakage};

/// An open recording. Each part past the header is built by the first caller that needs it.
pub struct Recording {
    /// The name seeds stack ids, so that ids of different recordings do not collide.
    pub name: String,
    pub machine: Machine,
    /// In the header's order.
    pub event_roles: Vec<EventRole>,
    file: Arc<PerfFile>,
    symbolizer: Arc<Symbolizer>,
    index: OnceLock<Result<Index, FileError>>,
    stacks: OnceLock<Stacks>,
    branch_stacks: OnceLock<BranchStacks>,
    processes: OnceLock<Processes>,
    sampled_code: OnceLock<SampledCode>,
    breakage: OnceLock<Option<Diagnostic>>,
}

impl Recording {
    /// Opens a file or a `--threads` directory, and names it after its path.
    pub fn open(path: &Path, symbolizer: Arc<Symbolizer>) -> Result<Recording, FileError> {
        Ok(Recording::new(path.display().to_string(), crate::open(path)?, symbolizer))
    }

    pub fn new(name: String, file: PerfFile, symbolizer: Arc<Symbolizer>) -> Recording {
        let (index, stacks, branch_stacks, processes, sampled_code, breakage) = Default::default();
        let machine = Machine::new(file.header());
        Recording {
            name,
            machine,
            event_roles: EventRole::of_events(file.header()),
            file: Arc::new(file),
            symbolizer,
            index,
            stacks,
            branch_stacks,
            processes,
            sampled_code,
            breakage,
        }
    }

    pub fn file(&self) -> &PerfFile {
        &self.file
    }

    #[inline]
    pub fn header(&self) -> &Header {
        self.file.header()
    }

    #[inline]
    pub fn features(&self) -> &Features {
        &self.header().features
    }

    /// Whether it has switch records, or tracepoints that stand in for them. It reads only the header.
    pub fn has_switches(&self) -> bool {
        self.header().records_switches() || Roles::of(self.header()).has(Role::Switch)
    }

    /// How to get context switches, as the end of a message.
    pub fn how_to_get_switches(&self) -> String {
        crate::index::how_to_get_switches(self.header())
    }

    /// Fails if the recording has shrunk or been overwritten since it was opened. Nothing read from it can then be trusted.
    pub fn check_own_files(&self) -> Result<(), FileError> {
        self.file.changed_file().map_or(Ok(()), |path| Err(FileError::changed(path)))
    }

    /// As [`check_own_files`](Self::check_own_files), and of the binaries that have been read too.
    pub fn check_all_files(&self) -> Result<(), FileError> {
        self.check_own_files()?;
        let binary = self.index.get().and_then(|index| index.as_ref().ok()?.objects.changed_file());
        binary.map_or(Ok(()), |path| Err(FileError::changed(&path)))
    }

    pub fn header_diagnostics(&self) -> impl Iterator<Item = Diagnostic> {
        self.header().flaws.iter().map(Diagnostic::from)
    }

    pub fn index(&self) -> Result<&Index, FileError> {
        self.index.get_or_init(|| Ok(Index::build(&self.file, &self.symbolizer)?)).as_ref().map_err(FileError::clone)
    }

    pub fn stacks(&self) -> Result<&Stacks, FileError> {
        let index = self.index()?;
        Ok(self.stacks.get_or_init(|| Stacks::build(index, &self.name)))
    }

    /// A warning, if so many stacks lack their callers that what is added up over them misleads.
    pub fn breakage(&self) -> Result<Option<Diagnostic>, FileError> {
        let index = self.index()?;
        Ok(self.breakage.get_or_init(|| breakage(index)).clone())
    }

    pub fn sampled_code(&self) -> Result<&SampledCode, FileError> {
        let index = self.index()?;
        Ok(self.sampled_code.get_or_init(|| SampledCode::build(index)))
    }

    pub fn processes(&self) -> Result<&Processes, FileError> {
        let index = self.index()?;
        Ok(self.processes.get_or_init(|| Processes::build(index)))
    }

    pub fn branch_stacks(&self) -> Result<&BranchStacks, FileError> {
        let index = self.index()?;
        Ok(self.branch_stacks.get_or_init(|| BranchStacks::build(index, &self.name)))
    }
}

//! Profiles: finding them, keeping them open, and what is worked out once for each.

mod library;
mod machine;
mod pmus;
mod root;
mod set;
mod source;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

pub(crate) use library::{Library, Place, ProfileHandle};
pub(crate) use machine::{CpuInfo, EventInfo, Machine};
use perfql_perfdata::{Features, Header, PerfFile};
pub(crate) use pmus::PmuInfo;
pub(crate) use root::Root;
pub(crate) use set::ProfileSet;

use crate::diagnostic::Diagnostic;
use crate::error::{Error, Result};
use crate::index::Index;
use crate::resolve::{BranchStacks, Stacks, Steps};

/// An open recording. Each part past the header is built by the first query that needs it.
pub(crate) struct Profile {
    pub name: String,
    pub path: PathBuf,
    pub machine: Machine,
    pub settings: Arc<library::Settings>,
    file: PerfFile,
    index: OnceLock<Result<Index, String>>,
    steps: OnceLock<Result<Option<Steps>, String>>,
    stacks: OnceLock<Stacks>,
    branch_stacks: OnceLock<BranchStacks>,
}

impl Profile {
    fn new(name: &str, path: &Path, file: PerfFile, settings: Arc<library::Settings>) -> Profile {
        Profile {
            name: name.into(),
            path: path.into(),
            machine: Machine::new(file.header()),
            settings,
            file,
            index: OnceLock::new(),
            steps: OnceLock::new(),
            stacks: OnceLock::new(),
            branch_stacks: OnceLock::new(),
        }
    }

    pub fn header(&self) -> &Header {
        self.file.header()
    }

    pub fn features(&self) -> &Features {
        &self.header().features
    }

    pub fn header_diagnostics(&self) -> impl Iterator<Item = Diagnostic> {
        self.header().flaws.iter().map(Diagnostic::from)
    }

    pub fn index(&self) -> Result<&Index> {
        let build = || Index::build(&self.file, &self.settings.symbolizer).map_err(|error| error.to_string());
        self.index.get_or_init(build).as_ref().map_err(|message| Error::Profile(message.clone()))
    }

    /// The step function of parallelism. `None` if switches were not recorded.
    pub fn steps(self: &Arc<Self>) -> Result<Option<&Steps>> {
        let steps = self.steps.get_or_init(|| Steps::compute(self).map_err(|error| error.to_string()));
        steps.as_ref().map(Option::as_ref).map_err(|message| Error::Profile(message.clone()))
    }

    pub fn stacks(&self) -> Result<&Stacks> {
        let index = self.index()?;
        Ok(self.stacks.get_or_init(|| Stacks::build(self, index)))
    }

    pub fn branch_stacks(&self) -> Result<&BranchStacks> {
        let index = self.index()?;
        Ok(self.branch_stacks.get_or_init(|| BranchStacks::build(self, index)))
    }
}

//! Why an object has no names or lines, and what would fix it.

use std::fmt::Display;
use std::io;
use std::path::Path;

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub kind: ProblemKind,
    /// What was found, naming the file.
    pub reason: String,
    /// The user's next step.
    pub fix: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ProblemKind {
    /// No file was found.
    Missing,
    /// A file was found, but it is not the one that was profiled.
    Mismatch,
    /// A file cannot be parsed, in whole or in part.
    Corrupt,
    /// The file has exported symbols at most.
    Stripped,
    /// The user may not read the file, or the kernel hides its addresses.
    Restricted,
    /// Nothing shows that what is on this machine is what was profiled.
    Unverified,
    /// There is no DWARF, or a split part of it is missing.
    NoDebugInfo,
}

impl ProblemKind {
    pub(crate) fn named(name: &str) -> Option<Self> {
        use ProblemKind::*;
        [Missing, Mismatch, Corrupt, Stripped, Restricted, Unverified, NoDebugInfo]
            .into_iter()
            .find(|it| it.as_str() == name)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Missing => "missing_binary",
            Self::Mismatch => "mismatched_binary",
            Self::Corrupt => "corrupt_binary",
            Self::Stripped => "stripped_binary",
            Self::Restricted => "restricted_symbols",
            Self::Unverified => "unverified_binary",
            Self::NoDebugInfo => "missing_debug_info",
        }
    }
}

pub(crate) const SUPPLY_FILE: &str = "run `perfql pack` where the profiled file is, \
    or pass `--symfs DIR,flat` with a folder that holds it, or set DEBUGINFOD_URLS";
/// The end of each fix that advises a download.
const OR_DOWNLOAD: &str = ", or set DEBUGINFOD_URLS";
pub(crate) const NOT_ELF: &str = "not an ELF file";

impl Problem {
    pub(crate) fn new(kind: ProblemKind, reason: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { kind, reason: reason.into(), fix: fix.into() }
    }

    pub(crate) fn corrupt(path: &Path, what: impl Display) -> Self {
        let reason = format!("{}: {what}", path.display());
        Self::new(ProblemKind::Corrupt, reason, "replace the file with an intact copy")
    }

    pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Self {
        let reason = format!("cannot read {}: {error}", path.display());
        match error.kind() {
            io::ErrorKind::PermissionDenied => {
                Self::new(ProblemKind::Restricted, reason, "run as a user who may read the file")
            }
            _ => Self::new(ProblemKind::Missing, reason, SUPPLY_FILE),
        }
    }

    /// Gives a file that is absent or not the right one a fix that suits its kind of object.
    pub(crate) fn supplied_by(mut self, fix: &str) -> Self {
        if self.fix == SUPPLY_FILE {
            self.fix = fix.into();
        }
        self
    }

    /// For a file that nothing shows to have been ELF, such as a Windows DLL.
    pub(crate) fn of_unknown_format(mut self) -> Self {
        if self.reason.ends_with(NOT_ELF) {
            self.fix = "names are read only from ELF files, so group its samples by dso".into();
        }
        self
    }

    pub(crate) fn without_download(mut self) -> Self {
        self.fix.truncate(self.fix.trim_end_matches(OR_DOWNLOAD).len());
        self
    }

    pub(crate) fn noting(mut self, note: Option<impl Display>) -> Self {
        if let Some(note) = note {
            self.reason = format!("{}; {note}", self.reason);
        }
        self
    }
}

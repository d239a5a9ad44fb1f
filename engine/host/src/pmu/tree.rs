//! The folder of PMUs, and the three ways to scan it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::fmt::{self, Display};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, Mode, OFlags, RawDir};

use super::{Pmu, name};
use crate::sysfs::{Sysfs, read_text};

/// Which PMUs to load.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scan {
    /// Only the core PMUs. Lists the directory, and checks each other PMU only for a `cpus` file.
    Core,
    /// Only the named PMUs, without listing the directory.
    Named(BTreeSet<String>),
    Full,
}

impl Display for Scan {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Scan::Core => out.write_str("core-only"),
            Scan::Named(names) => write!(out, "by-name({})", Vec::from_iter(names.iter().cloned()).join(", ")),
            Scan::Full => out.write_str("full"),
        }
    }
}

/// A sysfs file that exists but cannot be read or parsed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot use {}: {cause}; what it describes is left out", path.display())]
pub struct Fault {
    pub path: PathBuf,
    pub cause: String,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot list the PMUs in {}: {cause}; check that sysfs is mounted, and that SYSFS_PATH is unset or names a copy of /sys", path.display())]
pub struct TreeError {
    path: PathBuf,
    cause: io::Error,
}

/// `bus/event_source/devices`. Nothing is cached, so answers follow the machine as it changes.
///
/// A missing file gives `None`. So does a bad one, which is also noted for [`PmuTree::take_faults`].
#[derive(Debug)]
pub struct PmuTree {
    sysfs: Sysfs,
    path: PathBuf,
    folder: OwnedFd,
    files_read: Cell<usize>,
    faults: RefCell<Vec<Fault>>,
}

const FOLDER: OFlags = OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

impl PmuTree {
    pub fn open(sysfs: &Sysfs) -> Result<PmuTree, TreeError> {
        let path = sysfs.root().join("bus/event_source/devices");
        let folder = rustix::fs::open(&path, FOLDER, Mode::empty())
            .map_err(|cause| TreeError { path: path.clone(), cause: cause.into() })?;
        Ok(PmuTree { sysfs: sysfs.clone(), path, folder, files_read: Cell::new(0), faults: RefCell::default() })
    }

    pub fn sysfs(&self) -> &Sysfs {
        &self.sysfs
    }

    /// The PMUs, sorted by name. Only each one's `type` file is read; a directory without one is skipped.
    pub fn scan(&self, scan: &Scan) -> Vec<Pmu<'_>> {
        let mut names = match scan {
            Scan::Named(names) => names.iter().filter(|name| is_file_name(name)).cloned().collect(),
            Scan::Core | Scan::Full => self.list("."),
        };
        if *scan == Scan::Core {
            names.retain(|name| self.is_core(name));
        }
        names.sort_by(|a, b| name::sort_key(a).cmp(&name::sort_key(b)));
        let load =
            |name: String| Some(Pmu { kind: self.parse(&format!("{name}/type"), str::parse)?, name, tree: self });
        names.into_iter().filter_map(load).collect()
    }

    /// The PMU with exactly this name.
    pub fn named(&self, name: &str) -> Option<Pmu<'_>> {
        self.scan(&Scan::Named([name.to_owned()].into())).pop()
    }

    /// How many files have been read so far.
    pub fn files_read(&self) -> usize {
        self.files_read.get()
    }

    pub fn take_faults(&self) -> Vec<Fault> {
        self.faults.take()
    }

    pub(super) fn is_core(&self, name: &str) -> bool {
        name::is_core_name(name) || self.has(&format!("{name}/cpus"))
    }

    pub(super) fn has(&self, path: &str) -> bool {
        self.unless_missing(path, rustix::fs::accessat(&self.folder, path, Access::EXISTS, AtFlags::empty())).is_some()
    }

    /// The names in a folder, sorted.
    pub(super) fn list(&self, path: &str) -> Vec<String> {
        let names = rustix::fs::openat(&self.folder, path, FOLDER, Mode::empty()).and_then(|folder| {
            let mut buffer = [MaybeUninit::uninit(); 16 << 10];
            let (mut entries, mut names) = (RawDir::new(folder, &mut buffer), Vec::new());
            while let Some(entry) = entries.next() {
                names.push(entry?.file_name().to_string_lossy().into_owned());
            }
            Ok(names)
        });
        let mut names = self.unless_missing(path, names).unwrap_or_default();
        names.retain(|name| is_file_name(name));
        names.sort();
        names
    }

    pub(super) fn text(&self, path: &str) -> Option<String> {
        let text = self.unless_missing(path, read_text(&self.folder, Path::new(path)))?;
        self.files_read.set(self.files_read() + 1);
        Some(text)
    }

    pub(super) fn parse<T, E: Display>(&self, path: &str, parse: impl FnOnce(&str) -> Result<T, E>) -> Option<T> {
        let text = self.text(path)?;
        parse(&text).map_err(|cause| self.note(path, format!("it holds {:?} ({cause})", format!("{text:.60}")))).ok()
    }

    fn unless_missing<T>(&self, path: &str, result: Result<T, impl Into<io::Error>>) -> Option<T> {
        use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
        let note = |cause: io::Error| {
            if !matches!(cause.kind(), NotFound | NotADirectory | InvalidFilename) {
                self.note(path, cause.to_string());
            }
        };
        result.map_err(|cause| note(cause.into())).ok()
    }

    fn note(&self, path: &str, cause: String) {
        self.faults.borrow_mut().push(Fault { path: self.path.join(path), cause });
    }
}

/// Guards against path traversal, since names come from queries and command lines.
pub(super) fn is_file_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '\0'])
}

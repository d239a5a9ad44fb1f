//! The root of sysfs, and its short text files.

use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use perfql_perfdata::CpuList;
use rustix::fs::{CWD, Mode, OFlags};

/// The kernel gives a sysfs file one page, and no page is larger than this.
const MAX_FILE_SIZE: usize = 256 << 10;

/// `/sys`, or a tree that stands in for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sysfs {
    root: PathBuf,
}

impl Default for Sysfs {
    fn default() -> Sysfs {
        Sysfs::at("/sys")
    }
}

impl Sysfs {
    pub fn at(root: impl Into<PathBuf>) -> Sysfs {
        Sysfs { root: root.into() }
    }

    /// The tree that `SYSFS_PATH` names, or else `/sys`.
    pub fn from_env() -> Sysfs {
        Sysfs::at(std::env::var_os("SYSFS_PATH").filter(|root| !root.is_empty()).unwrap_or("/sys".into()))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Parses the file at `path` below the root. `None` if it is unreadable or malformed.
    pub(crate) fn value<T: FromStr>(&self, path: &str) -> Option<T> {
        value_in(self.root.join(path))
    }

    pub fn online_cpus(&self) -> CpuList {
        self.value("devices/system/cpu/online").unwrap_or_else(|| {
            // SAFETY: sysconf has no preconditions.
            (0..unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as u32).collect()
        })
    }
}

pub(crate) fn value_in<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    read_text(CWD, path.as_ref()).ok()?.parse().ok()
}

/// A file's text, with surrounding whitespace trimmed.
pub(crate) fn read_text(folder: impl AsFd, path: &Path) -> io::Result<String> {
    // Without NONBLOCK, a pipe in a copied tree would block for ever.
    let file = rustix::fs::openat(folder, path, OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK, Mode::empty())?;
    let mut bytes = Vec::new();
    let mut chunk = [0; 4096];
    // Treating a short read as end of file saves a quarter of a scan's system calls.
    while bytes.len() <= MAX_FILE_SIZE {
        let size = rustix::io::read(&file, &mut chunk)?;
        bytes.extend_from_slice(&chunk[..size]);
        if size < chunk.len() {
            return Ok(encoding_rs::UTF_8.decode(&bytes).0.trim().to_owned());
        }
    }
    Err(io::ErrorKind::FileTooLarge.into())
}

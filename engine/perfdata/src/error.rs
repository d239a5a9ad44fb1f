//! What can be wrong with a recording: an [`Error`] leaves nothing to read, a [`Flaw`] leaves some.

use std::io;
use std::path::{Path, PathBuf};

/// A recording that cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {cause}{}", path.display(), advice(cause))]
    Io { path: PathBuf, cause: io::Error },
    #[error("{}: the file is empty; record a profile with `perfql record` or `perf record`", path.display())]
    Empty { path: PathBuf },
    #[error("{}: not a perf.data file: at byte 0, {found}", path.display())]
    Foreign { path: PathBuf, found: &'static str },
    #[error("{}: damaged at byte {offset}: {what}; copy the file again or record a new one", path.display())]
    Damaged { path: PathBuf, offset: u64, what: String },
    #[error("{}: cannot keep its data in a temporary file: {cause}; set TMPDIR to a folder with room", path.display())]
    Spill { path: PathBuf, cause: io::Error },
}

fn advice(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::NotFound => "; check the path, or record a profile with `perfql record`",
        io::ErrorKind::PermissionDenied => "; recordings are private to their owner, so change the owner or mode",
        _ => "",
    }
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Error {
        move |cause| Error::Io { path: path.into(), cause }
    }

    pub(crate) fn spill(path: &Path) -> impl Fn(io::Error) -> Error {
        move |cause| Error::Spill { path: path.into(), cause }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlawKind {
    /// The recorder never wrote the final header.
    Unfinished,
    /// The data ends early.
    Truncated,
    /// Records cannot be followed past some point.
    Damaged,
    /// A header feature cannot be read.
    BadFeature,
}

/// Something that was left out of a recording that could otherwise be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flaw {
    pub kind: FlawKind,
    pub message: String,
}

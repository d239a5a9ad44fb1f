//! Why a recording cannot be read.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use perfql_perfdata::Error;

/// A recording that cannot be read. Its `Display` is the whole message for a user.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileError {
    pub kind: FileErrorKind,
    /// The file at fault, which may be one part of a `--threads` directory.
    pub path: PathBuf,
    /// The byte of that file where reading failed, if its content is at fault.
    pub offset: Option<u64>,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileErrorKind {
    /// The system refused to read the file, or it is missing.
    Io(io::ErrorKind),
    /// The file has no bytes, or the folder has no profiles.
    Empty,
    /// The file is of no format that perfql reads.
    NotPerfData,
    Damaged,
    /// Piped or decompressed data could not be kept in a temporary file.
    Spill,
}

impl FileError {
    pub fn new(kind: FileErrorKind, path: impl Into<PathBuf>, message: String) -> FileError {
        FileError { kind, path: path.into(), offset: None, message }
    }

    pub fn with_message(self, message: String) -> FileError {
        FileError { message, ..self }
    }

    pub(crate) fn changed(path: &Path) -> FileError {
        let message = format!(
            "{} shrank or was overwritten while it was being read; run this again once nothing is writing to it",
            path.display()
        );
        FileError::new(FileErrorKind::Io(io::ErrorKind::UnexpectedEof), path, message)
    }
}

impl From<Error> for FileError {
    fn from(error: Error) -> FileError {
        let message = error.to_string();
        let (kind, path, offset) = match error {
            Error::Io { path, cause } => (FileErrorKind::Io(cause.kind()), path, None),
            Error::Empty { path } => (FileErrorKind::Empty, path, None),
            Error::Foreign { path, .. } => (FileErrorKind::NotPerfData, path, Some(0)),
            Error::Damaged { path, offset, .. } => (FileErrorKind::Damaged, path, Some(offset)),
            Error::Spill { path, .. } => (FileErrorKind::Spill, path, None),
        };
        FileError { kind, path, offset, message }
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for FileError {}

//! Opens a profile of any format. Another format than perf.data is converted here, into what a packed profile holds, so
//! that nothing above has a case for it.

mod code;
mod conversion;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use perfql_formats::{Error as FormatError, HEAD_BYTES, Kind, Unpacked};
use perfql_perfdata::{Error, Glance, PerfFile};

use crate::error::{FileError, FileErrorKind};
use crate::hash::StableHash;

/// The most that a file of another format may hold, once it is unpacked.
const MOST_BYTES: u64 = 4 << 30;

/// Opens a file, a `--threads` directory or a pipe. Of an uncompressed perf.data it reads only the header.
pub fn open(path: &Path) -> Result<PerfFile, FileError> {
    if path.is_file() || path.is_dir() {
        match PerfFile::open(path) {
            Err(Error::Foreign { .. }) if path.is_file() => {}
            opened => return Ok(opened?),
        }
    }
    read(File::open(path).map_err(|cause| Error::Io { path: path.into(), cause })?, path)
}

/// Reads a stream to its end. `path` names it in messages.
pub fn read(input: impl Read, path: &Path) -> Result<PerfFile, FileError> {
    read_with(input, path, |cause| Error::Io { path: path.into(), cause }.into())
}

/// As [`read`], with the caller's words for a failure of the stream itself.
pub fn read_with(
    input: impl Read,
    path: &Path,
    failure: impl Fn(io::Error) -> FileError,
) -> Result<PerfFile, FileError> {
    let io_error = |cause: io::Error| cause.downcast().map_or_else(&failure, |error| format_error(error, path));
    let (mut input, mut bytes) = (Unpacked::new(input).map_err(io_error)?, Vec::new());
    let mut read_up_to = |size: u64, bytes: &mut Vec<u8>| {
        input.by_ref().take(size - bytes.len() as u64).read_to_end(bytes).map_err(io_error)
    };
    read_up_to(8, &mut bytes)?;
    if bytes.is_empty() || PerfFile::has_magic(&bytes) {
        return PerfFile::from_reader(bytes.chain(input), path).map_err(|error| match error {
            Error::Io { cause, .. } => io_error(cause),
            other => other.into(),
        });
    }
    read_up_to(HEAD_BYTES as u64, &mut bytes)?;
    // Other data is refused before it is read, since it may never end.
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    Kind::of(&bytes, &name).map_err(|error| format_error(error, path))?;
    let first_id = first_event_id(&bytes);
    read_up_to(MOST_BYTES + 1, &mut bytes)?;
    let parsed = match bytes.len() as u64 {
        ..=MOST_BYTES => perfql_formats::read(&bytes, &name),
        _ => Err(FormatError::Unsupported(
            "it holds more than 4 GiB, which is the limit; record a shorter profile".into(),
        )),
    };
    let size = { bytes }.len();
    Ok(conversion::convert(parsed.map_err(|error| format_error(error, path))?, first_id, size, path)?)
}

fn format_error(error: FormatError, path: &Path) -> FileError {
    let (kind, offset) = match error {
        FormatError::NotAProfile(_) => (FileErrorKind::NotPerfData, Some(0)),
        FormatError::Unsupported(_) => (FileErrorKind::Damaged, None),
        FormatError::Damaged { offset, .. } => (FileErrorKind::Damaged, offset.map(|offset| offset as u64)),
    };
    let mut error = FileError::new(kind, path, format!("{}: {error}", path.display()));
    error.offset = offset;
    error
}

/// A conversion's event ids come from the file's first bytes, so that a glance pairs the file with its packed copy.
fn first_event_id(head: &[u8]) -> u64 {
    let words = head[..head.len().min(GLANCED_BYTES)].iter().map(|byte| u64::from(*byte));
    StableHash::EMPTY.words(words).bits() >> 2 | 1
}

const GLANCED_BYTES: usize = 4096;

/// As [`Glance::at`], for a file of any format.
pub fn glance(path: &Path) -> Option<Glance> {
    Glance::at(path).or_else(|| {
        let mut head = Vec::new();
        Unpacked::new(File::open(path).ok()?).ok()?.take(GLANCED_BYTES as u64).read_to_end(&mut head).ok()?;
        match PerfFile::has_magic(&head) {
            true => Glance::of_head(&head, |_| None),
            false => Some(Glance { first_event_id: Some(first_event_id(&head)), is_compressed: false }),
        }
    })
}

//! Shared, immutable bytes, and the only ways in which this crate opens a file.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::ops::{Deref, Range};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use perfql_mapped::FileMap;

/// The most that is read or unpacked into memory from one file. Name offsets are 32 bits wide.
pub(crate) const MAX_IN_MEMORY: u64 = 2 << 30;

/// The number of leading bytes that hold a binary's build id, which tells apart a rebuild of the same size.
const FIXED_HEAD: usize = 1024;

enum Storage {
    Mapped(FileMap),
    Owned(Vec<u8>),
}

/// A part of a mapped file or buffer. The bytes stay at one address while any clone lives.
#[derive(Clone)]
pub(crate) struct Bytes {
    storage: Arc<Storage>,
    range: Range<usize>,
}

impl Bytes {
    pub fn map(file: &File, path: &Path) -> io::Result<Self> {
        let map = FileMap::new(file, path, FIXED_HEAD)?;
        Ok(Self { range: 0..map.len(), storage: Arc::new(Storage::Mapped(map)) })
    }

    /// The mapped file, if it has shrunk or been overwritten.
    pub fn changed_file(&self) -> Option<PathBuf> {
        match &*self.storage {
            Storage::Mapped(map) => map.changed_path().map(Path::to_owned),
            Storage::Owned(_) => None,
        }
    }

    pub fn part(&self, offset: u64, len: u64) -> Option<Self> {
        let start = self.range.start.checked_add(offset.try_into().ok()?)?;
        let end = start.checked_add(len.try_into().ok()?)?;
        (end <= self.range.end).then(|| Self { storage: self.storage.clone(), range: start..end })
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(buffer: Vec<u8>) -> Self {
        Self { range: 0..buffer.len(), storage: Arc::new(Storage::Owned(buffer)) }
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &*self.storage {
            Storage::Mapped(map) => &map[self.range.clone()],
            Storage::Owned(buffer) => &buffer[self.range.clone()],
        }
    }
}

/// Opens a regular file. Merely opening a FIFO or device can block or have effects, so the type is
/// checked first, and again afterwards in case the path was swapped.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    if fs::metadata(path)?.is_file() {
        let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
        let file = OpenOptions::new().read(true).custom_flags(flags).open(path)?;
        if file.metadata()?.is_file() {
            return Ok(file);
        }
    }
    Err(io::Error::other("not a regular file"))
}

/// Copies a file that a running process may still be writing, which makes it unsafe to map.
pub(crate) fn read_snapshot(path: &Path) -> io::Result<Vec<u8>> {
    let file = open_regular(path)?;
    let len = file.metadata()?.len();
    if len > MAX_IN_MEMORY {
        return Err(too_large());
    }
    let mut buffer = Vec::with_capacity(len as usize);
    file.take(len).read_to_end(&mut buffer)?;
    Ok(buffer)
}

/// Unpacks xz, gzip or zstd data; anything else is returned as it is.
pub(crate) fn unpack(packed: Bytes) -> io::Result<Bytes> {
    let input = &*packed;
    let decoder: Box<dyn Read> = match input {
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Box::new(lzma_rust2::XzReader::new(input, false)),
        [0x1f, 0x8b, ..] => Box::new(flate2::read::GzDecoder::new(input)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(input)?),
        _ => return Ok(packed.clone()),
    };
    let mut output = Vec::new();
    if decoder.take(MAX_IN_MEMORY + 1).read_to_end(&mut output)? as u64 > MAX_IN_MEMORY {
        return Err(too_large());
    }
    Ok(output.into())
}

pub(crate) fn too_large() -> io::Error {
    io::Error::other(format!("larger than the limit of {} GiB", MAX_IN_MEMORY >> 30))
}

/// The bytes before the first NUL, or all of them.
pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

//! Opening a recording: a file, a `--threads` directory or a stream.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rayon::prelude::*;

use crate::compression;
use crate::error::Error;
use crate::features::Feature;
use crate::header::{self, Header};
use crate::segment::Segment;
use crate::storage::{Spool, Storage};

/// An open recording. It holds mappings, but no file descriptor.
#[derive(Debug)]
pub struct PerfFile {
    header: Header,
    main: Segment,
    /// The `data.N` files of a directory, in numeric order.
    parts: Vec<PathBuf>,
    /// Their bytes, as they were last mapped.
    mapped_parts: Mutex<Vec<Arc<Storage>>>,
}

impl PerfFile {
    /// Reads the header alone, unless `path` is a pipe or device, which is read to its end.
    pub fn open(path: &Path) -> Result<PerfFile, Error> {
        let metadata = fs::metadata(path).map_err(Error::io(path))?;
        if metadata.is_dir() {
            let mut file = PerfFile::open_regular(&path.join("data"))?;
            file.parts = numbered_parts(path).map_err(Error::io(path))?;
            Ok(file)
        } else if metadata.is_file() {
            let mut file = PerfFile::open_regular(path)?;
            if file.header.features.dir_format.is_some() {
                // The header file of a directory holds no samples, so it stands for the whole.
                let folder = path.parent().filter(|folder| *folder != "").unwrap_or(".".as_ref());
                file.parts = numbered_parts(folder).map_err(Error::io(folder))?;
            }
            Ok(file)
        } else {
            PerfFile::from_reader(File::open(path).map_err(Error::io(path))?, path)
        }
    }

    /// Reads a stream to its end, in either form. `path` names it in messages.
    pub fn from_reader(mut input: impl Read, path: &Path) -> Result<PerfFile, Error> {
        let mut magic = Vec::new();
        input.by_ref().take(8).read_to_end(&mut magic).map_err(Error::io(path))?;
        // Refuse foreign data before reading it: it may never end.
        header::byte_order(&magic, path)?;
        let mut spool = Spool::new().map_err(Error::spill(path))?;
        spool.write_all(&magic).map_err(Error::spill(path))?;
        // `io::copy` would not tell which side failed.
        let mut chunk = Vec::new();
        while input.by_ref().take(1 << 20).read_to_end(&mut chunk).map_err(Error::io(path))? > 0 {
            spool.write_all(&chunk).map_err(Error::spill(path))?;
            chunk.clear();
        }
        PerfFile::new(spool.finish().map_err(Error::spill(path))?, path)
    }

    /// The recording that `write` gives. It is kept in memory up to `memory_limit` bytes.
    pub fn written(
        path: &Path,
        memory_limit: usize,
        write: impl FnOnce(&mut Spool) -> io::Result<()>,
    ) -> Result<PerfFile, Error> {
        let mut spool = Spool::with_limit(memory_limit).map_err(Error::spill(path))?;
        PerfFile::new(write(&mut spool).and_then(|()| spool.finish()).map_err(Error::spill(path))?, path)
    }

    /// Whether these are the first bytes of a recording.
    pub fn has_magic(bytes: &[u8]) -> bool {
        header::byte_order(bytes, Path::new("")).is_ok()
    }

    /// Whether `path` is the directory of one recording, not a folder of several.
    pub fn is_directory_form(path: &Path) -> bool {
        path.join("data").is_file() && (path.join("data.0").is_file() || path.join("kcore_dir").is_dir())
    }

    /// Whether `path` is one of the files in the directory of a recording, most of which have no header to tell by.
    pub fn is_part_of_directory(path: &Path) -> bool {
        let is_part = |part: &Path| {
            let name = part.file_name().unwrap_or_default().to_string_lossy();
            (name == "kcore_dir" || part_number(&name).is_some())
                && part.parent().is_some_and(PerfFile::is_directory_form)
        };
        path.ancestors().take(2).any(is_part)
    }

    fn open_regular(path: &Path) -> Result<PerfFile, Error> {
        PerfFile::new(map(path)?, path)
    }

    fn new(storage: Storage, path: &Path) -> Result<PerfFile, Error> {
        let (header, range) = header::read(&storage, path)?;
        let main = Segment {
            path: path.into(),
            storage: Arc::new(storage),
            range,
            endian: header.endian,
            is_cut_short: header.is_cut_short(),
            flaws: Vec::new(),
        };
        Ok(PerfFile { header, main, parts: Vec::new(), mapped_parts: Mutex::default() })
    }

    #[inline]
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The bytes of each header feature, readable or not.
    pub fn sections(&self) -> impl Iterator<Item = (Feature, &[u8])> {
        let places = self.header.feature_sizes.iter().zip(&self.header.feature_starts);
        places.map(|(&(feature, size), &start)| (feature, &self.main.storage[start..start + size]))
    }

    /// The bytes of records in the first file, before any decompression.
    pub fn main_len(&self) -> usize {
        self.main.len()
    }

    /// The files that the recording is read from.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(self.main.path()).chain(self.parts.iter().map(PathBuf::as_path))
    }

    /// A file that has shrunk or been overwritten since it was mapped. What was read from it may be zeros.
    pub fn changed_file(&self) -> Option<&Path> {
        let parts = self.mapped_parts.lock();
        let stored = std::iter::once(&self.main.storage).chain(parts.iter());
        self.paths().zip(stored).find(|(_, storage)| storage.has_changed()).map(|(path, _)| path)
    }

    /// The records, a segment for each file. Compressed data is expanded on each call.
    pub fn segments(&self) -> Result<Vec<Segment>, Error> {
        if self.header.features.records_checksum.is_some_and(|stored| stored != crc32fast::hash(self.main.bytes())) {
            let what = "the packed records that begin there do not match their checksum".into();
            return Err(Error::Damaged { path: self.main.path().into(), offset: self.main.range.start as u64, what });
        }
        let parts = self.parts.iter().map(|path| {
            let storage = Arc::new(map(path)?);
            Ok(Segment { path: path.clone(), range: 0..storage.len(), storage, ..self.main.clone() })
        });
        let plain = |segment: Segment| {
            if compression::is_compressed(&segment) { compression::expand(&segment) } else { Ok(segment) }
        };
        let stored = std::iter::once(Ok(self.main.clone())).chain(parts).collect::<Result<Vec<_>, Error>>()?;
        *self.mapped_parts.lock() = stored[1..].iter().map(|part| part.storage.clone()).collect();
        // Each file of a directory is a zstd frame of its own.
        stored.into_par_iter().map(plain).collect()
    }
}

fn map(path: &Path) -> Result<Storage, Error> {
    if !fs::metadata(path).map_err(Error::io(path))?.is_file() {
        return Err(Error::Foreign { path: path.into(), found: "there is no regular file" });
    }
    File::open(path).and_then(|file| Storage::map(&file, path)).map_err(Error::io(path))
}

fn part_number(name: &str) -> Option<u32> {
    name.strip_prefix("data.")?.parse().ok()
}

fn numbered_parts(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut parts = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let number = entry.file_name().to_str().and_then(part_number);
        parts.extend(number.map(|number| (number, entry.path())));
    }
    parts.sort();
    Ok(parts.into_iter().map(|(_, path)| path).collect())
}

//! Two facts of a header that cost only a few small reads, for sifting thousands of files.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::bytes::Endian;
use crate::features::Feature;
use crate::file::PerfFile;
use crate::header::{FILE_HEADER_SIZE, MAGIC};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Glance {
    /// The kernel counts event ids up from its boot, so two recordings seldom share one.
    pub first_event_id: Option<u64>,
    pub is_compressed: bool,
}

impl Glance {
    /// Takes a regular file or a `--threads` directory. `None` if it cannot be read.
    pub fn at(path: &Path) -> Option<Glance> {
        Glance::at_native_file(path).or_else(|| {
            let file = PerfFile::open(path).ok()?;
            let first_event_id = file.header().events.first()?.ids.first().copied();
            Some(Glance { first_event_id, is_compressed: file.header().features.compression.is_some() })
        })
    }

    fn at_native_file(path: &Path) -> Option<Glance> {
        let (file, mut head) = (File::open(path).ok()?, [0; 1024]);
        let length = file.read_at(&mut head, 0).ok()?;
        Glance::of_head(&head[..length], |at| {
            let mut bytes = [0; 8];
            file.read_exact_at(&mut bytes, at).ok().map(|()| u64::from_ne_bytes(bytes))
        })
    }

    /// From a file's first bytes. `further` reads a word past them.
    pub fn of_head(head: &[u8], further: impl Fn(u64) -> Option<u64>) -> Option<Glance> {
        let word = |at: u64| Endian::NATIVE.u64(head, at.try_into().ok()?).or_else(|| further(at));
        if (word(0)?, word(8)?) != (MAGIC, FILE_HEADER_SIZE) {
            return None;
        }
        // An attr's entry ends with the offset and size of its ids.
        let entry_end = word(24)?.checked_add(word(16)?)?;
        let (ids_start, ids_size) = (word(entry_end.checked_sub(16)?)?, word(entry_end - 8)?);
        let first_event_id = if ids_size >= 8 { Some(word(ids_start)?) } else { None };
        Some(Glance { first_event_id, is_compressed: word(72)? >> Feature::COMPRESSED.0 & 1 == 1 })
    }
}

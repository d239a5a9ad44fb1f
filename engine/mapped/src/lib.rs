//! Maps files that may shrink or be overwritten while they are read.
//!
//! Reading a map past the new end of its file raises SIGBUS, which ends a process. A [`FileMap`] gives zeros there
//! instead. So whoever has read from one must ask [`FileMap::changed_path`] before passing the result on.

mod faults;
mod stamp;

use std::fs::{File, Metadata};
use std::io;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use faults::fault_count;
use memmap2::Mmap;
use stamp::Stamp;

/// A cut inside the last page, or new content under the same name, raises no signal. Either shows in so many last bytes.
/// A file that only grows keeps them, which its size and time would not tell.
const COMPARED_TAIL: usize = 256;

/// The bytes of a file, or of anonymous memory.
#[derive(Debug)]
pub struct FileMap {
    map: Mmap,
    path: PathBuf,
    /// Copies of the first and last bytes.
    ends: [Box<[u8]>; 2],
    stamp: Option<Stamp>,
    has_changed: Arc<AtomicBool>,
}

impl FileMap {
    /// `path` names `file` in messages. Its first `fixed_head` bytes must not change either.
    ///
    /// The first call installs a handler of SIGBUS, which passes others' faults on to the handler before it.
    pub fn new(file: &File, path: &Path, fixed_head: usize) -> io::Result<FileMap> {
        // SAFETY: the bytes are only read, and every offset taken from them is bounds-checked at each use. So a file that
        // is rewritten gives wrong values, which `changed_path` reports, but no stray access.
        let map = unsafe { Mmap::map(file) }?;
        let has_changed = Arc::default();
        faults::watch(&map, Arc::clone(&has_changed));
        let ends = [&map[..fixed_head.min(map.len())], &map[map.len().saturating_sub(COMPARED_TAIL)..]].map(Box::from);
        Ok(FileMap { map, path: path.into(), ends, stamp: None, has_changed })
    }

    /// Also notices a rewrite that keeps the size and the last bytes, at the cost of a `stat` in each
    /// [`changed_path`](Self::changed_path). `before` is the file's metadata from before it was mapped.
    pub fn watching_writes(mut self, before: &Metadata) -> FileMap {
        self.stamp = Some(Stamp::of(before));
        self
    }

    /// The file's path, if it has shrunk or been overwritten since it was mapped. Once that is so, it stays so.
    pub fn changed_path(&self) -> Option<&Path> {
        let is_rewritten = |then: &Stamp| self.path.metadata().is_ok_and(|now| then.is_rewritten_in(&Stamp::of(&now)));
        if !self.map.starts_with(&self.ends[0])
            || !self.map.ends_with(&self.ends[1])
            || self.stamp.as_ref().is_some_and(is_rewritten)
        {
            self.has_changed.store(true, Ordering::SeqCst);
        }
        self.has_changed.load(Ordering::SeqCst).then_some(&self.path)
    }
}

/// For memory that nobody else can change.
impl From<Mmap> for FileMap {
    fn from(map: Mmap) -> FileMap {
        FileMap { map, path: PathBuf::new(), ends: Default::default(), stamp: None, has_changed: Arc::default() }
    }
}

impl Deref for FileMap {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.map
    }
}

impl Drop for FileMap {
    fn drop(&mut self) {
        faults::unwatch(&self.map);
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;

    const SIZE: usize = 200_000;

    fn mapped(fixed_head: usize) -> (File, FileMap) {
        let file = tempfile::tempfile().unwrap();
        file.write_all_at(&[7; SIZE], 0).unwrap();
        let map = FileMap::new(&file, "name".as_ref(), fixed_head).unwrap();
        (file, map)
    }

    #[test]
    fn any_cut_reads_as_zeros_and_is_reported() {
        for length in [0, 1, 70_000, SIZE - 1] {
            let ((file, map), (_, other)) = (mapped(0), mapped(0));
            file.set_len(length as u64).unwrap();
            assert_eq!(map.iter().map(|byte| usize::from(*byte)).sum::<usize>(), 7 * length);
            assert_eq!((map.changed_path(), other.changed_path()), (Some("name".as_ref()), None));
        }
    }

    #[test]
    fn a_fault_is_remembered_when_the_same_bytes_come_back() {
        let (file, map) = mapped(0);
        file.set_len(0).unwrap();
        assert_eq!(std::hint::black_box(map[5]), 0);
        file.write_all_at(&[7; SIZE], 0).unwrap();
        assert!(map.changed_path().is_some());
    }

    #[test]
    fn a_file_may_grow_and_rewrite_its_header_unless_that_is_fixed() {
        for fixed_head in [0, 100] {
            let (file, map) = mapped(fixed_head);
            file.write_all_at(b"more", SIZE as u64).unwrap();
            assert_eq!(map.changed_path(), None);
            file.write_all_at(b"size", 8).unwrap();
            assert_eq!(map.changed_path().is_some(), fixed_head > 0);
            file.write_all_at(&[9; 2 * SIZE], 0).unwrap();
            assert!(map.changed_path().is_some());
        }
    }
}

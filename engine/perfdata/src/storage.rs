//! Where a recording's bytes live: its own file, or a copy of piped or decompressed data.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Deref;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memmap2::MmapMut;
use perfql_mapped::FileMap;

/// Once a process holds this much piped, downloaded or decompressed data, the rest goes to temporary files.
const MEMORY_LIMIT: usize = 256 << 20;
#[cfg(target_os = "linux")]
const HUGE_PAGE: usize = 2 << 20;

/// The bytes of all copies in memory, and in temporary files.
static COPIED_BYTES: [AtomicUsize; 2] = [AtomicUsize::new(0), AtomicUsize::new(0)];

/// How much the open recordings of this process hold in temporary files.
pub fn temporary_bytes() -> usize {
    COPIED_BYTES[1].load(Relaxed)
}

#[derive(Debug)]
pub(crate) struct Storage {
    map: FileMap,
    len: usize,
    /// The total that a copy counts in.
    counted_in: Option<&'static AtomicUsize>,
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.counted_in.inspect(|total| _ = total.fetch_sub(self.len, Relaxed));
    }
}

impl Storage {
    pub(crate) fn map(file: &File, path: &Path) -> io::Result<Storage> {
        let before = file.metadata()?;
        // A recorder rewrites its header when it ends, so no head is fixed.
        let map = FileMap::new(file, path, 0)?.watching_writes(&before);
        Ok(Storage { len: map.len(), map, counted_in: None })
    }

    pub(crate) fn has_changed(&self) -> bool {
        self.map.changed_path().is_some()
    }
}

impl Deref for Storage {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.map[..self.len]
    }
}

/// Collects bytes in memory, and moves to an unnamed temporary file past a limit.
pub enum Spool {
    /// `at` is where the next bytes go.
    Memory {
        map: MmapMut,
        len: usize,
        at: usize,
    },
    File(File),
}

impl Spool {
    pub(crate) fn new() -> io::Result<Spool> {
        Spool::with_limit(MEMORY_LIMIT)
    }

    pub(crate) fn with_limit(memory_limit: usize) -> io::Result<Spool> {
        let memory_limit = memory_limit.min(MEMORY_LIMIT.saturating_sub(COPIED_BYTES[0].load(Relaxed))).max(1);
        // Pages cost nothing until they are written, and nothing is ever moved to grow.
        let map = MmapMut::map_anon(memory_limit)?;
        // The start keeps small pages, or each small profile of a fleet would take a huge one.
        #[cfg(target_os = "linux")]
        if let Some(rest) = memory_limit.checked_sub(HUGE_PAGE) {
            let _hint_only = map.advise_range(memmap2::Advice::HugePage, HUGE_PAGE, rest);
        }
        Ok(Spool::Memory { map, len: 0, at: 0 })
    }

    pub(crate) fn finish(self) -> io::Result<Storage> {
        let total = &COPIED_BYTES[usize::from(matches!(self, Spool::File(_)))];
        let mut storage = match self {
            #[cfg_attr(not(target_os = "linux"), expect(unused_mut))]
            Spool::Memory { mut map, len, .. } => {
                // The unused rest would count against a limit on address space, for each profile of a fleet.
                #[cfg(target_os = "linux")]
                // SAFETY: the map is anonymous, and only shrinks.
                unsafe { map.remap(len.max(1), memmap2::RemapOptions::new()) }?;
                Storage { map: map.make_read_only()?.into(), len, counted_in: None }
            }
            Spool::File(file) => Storage::map(&file, &std::env::temp_dir())?,
        };
        total.fetch_add(storage.len, Relaxed);
        storage.counted_in = Some(total);
        Ok(storage)
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Spool::File(file) => file.write(bytes),
            Spool::Memory { map, len, at } if bytes.len() <= map.len() - *at => {
                map[*at..][..bytes.len()].copy_from_slice(bytes);
                *at += bytes.len();
                *len = (*len).max(*at);
                Ok(bytes.len())
            }
            Spool::Memory { map, len, at } => {
                let mut file = tempfile::tempfile()?;
                file.write_all(&map[..*len])?;
                file.seek(SeekFrom::Start(*at as u64))?;
                *self = Spool::File(file);
                self.write(bytes)
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Spool {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        match self {
            Spool::File(file) => file.seek(to),
            Spool::Memory { map, len, at } => {
                let mut written = io::Cursor::new(&map[..*len]);
                written.set_position(*at as u64);
                *at = (written.seek(to)? as usize).min(*len);
                Ok(*at as u64)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spool_moves_to_a_file_past_its_limit_and_loses_nothing() {
        let bytes: Vec<u8> = (0..10_000u32).map(|n| (n % 251) as u8).collect();
        let mut spool = Spool::with_limit(4096).unwrap();
        for (index, chunk) in bytes.chunks(1000).enumerate() {
            spool.write_all(chunk).unwrap();
            assert_eq!(matches!(spool, Spool::File(_)), index >= 4);
        }
        assert_eq!(*spool.finish().unwrap(), *bytes);
    }
}

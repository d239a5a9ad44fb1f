//! Build ids of files and of the running kernel.

use std::fs::{self, File};
use std::path::Path;

use object::elf::{ELF_NOTE_GNU, FileHeader32, NT_GNU_BUILD_ID};
use object::read::elf::NoteIterator;
use object::{Endianness, Object, ReadCache};

/// The longest build id that perf.data can hold.
const MAX_SIZE: usize = 20;

pub(super) fn of_file(path: impl AsRef<Path>) -> Option<Vec<u8>> {
    // Devices can be mapped too, and opening one may block or have effects.
    let file = fs::metadata(&path).ok()?.is_file().then(|| File::open(&path).ok())??;
    let data = ReadCache::new(file);
    let id = object::File::parse(&data).ok()?.build_id().ok()??;
    (id.len() <= MAX_SIZE).then(|| id.to_vec())
}

/// Reads the build id from a file of bare ELF notes, as sysfs has for the kernel and each module.
pub(super) fn in_notes(path: impl AsRef<Path>) -> Option<Vec<u8>> {
    let (bytes, endian) = (fs::read(path).ok()?, Endianness::default());
    let mut notes = NoteIterator::<FileHeader32<Endianness>>::new(endian, 4, &bytes).ok()?;
    while let Some(note) = notes.next().ok()? {
        if note.name() == ELF_NOTE_GNU && note.n_type(endian) == NT_GNU_BUILD_ID && note.desc().len() <= MAX_SIZE {
            return Some(note.desc().to_vec());
        }
    }
    None
}

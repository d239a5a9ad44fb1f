//! Build ids of files and of the running kernel.

use std::fs::{self, File};
use std::path::Path;

use object::{Object, ReadCache};
use perfql_perfdata::{Endian, Reader};

/// The most that a recording can hold.
const MAX_SIZE: usize = 20;

pub(super) fn of_file(path: impl AsRef<Path>) -> Option<Vec<u8>> {
    // Devices can be mapped too, and opening one may block or have effects.
    let file = fs::metadata(&path).ok()?.is_file().then(|| File::open(&path).ok())??;
    let data = ReadCache::new(file);
    let id = object::File::parse(&data).ok()?.build_id().ok()??;
    (id.len() <= MAX_SIZE).then(|| id.to_vec())
}

/// From a file of bare ELF notes, as sysfs has for the kernel and each module.
pub(super) fn in_notes(path: impl AsRef<Path>) -> Option<Vec<u8>> {
    let notes = fs::read(path).ok()?;
    let mut reader = Reader::new(&notes, Endian::NATIVE);
    loop {
        let (name_size, size, kind) = (reader.u32()? as usize, reader.u32()? as usize, reader.u32()?);
        let (name, content) = (reader.bytes(name_size.next_multiple_of(4))?, reader.bytes(size.next_multiple_of(4))?);
        if name == b"GNU\0" && kind == object::elf::NT_GNU_BUILD_ID && size <= MAX_SIZE {
            return Some(content[..size].to_vec());
        }
    }
}

//! Where perfql's own header sections are stored, in version 2 of their container.
//!
//! Version 1 gave each a feature bit, and `perf inject` crashes on bits that it does not know. A file now lists them in
//! a directory right after the header, where perf never looks. A pipe has them in HEADER_EVENT_TYPE records, an obsolete
//! kind that perf skips.
//!
//! The directory follows the 104 bytes of the header: the bytes `PERFQL\0\0`, the version and the number of slots as
//! `u32`, and for each section from 213 on its offset and size as `u64`, or zeros. A pipe's record has the same eight
//! bytes, the version and the section's number as `u32`, and the section. Files of version 1 still open.
//!
//! | Section | Fields |
//! |---|---|
//! | 213, COMMAND_LINES | The version, 2; 0 if the allow-list was applied, or else 1; and a count, all `u32`. For each line the pid as `u32`, the time of the exec or 0 as `u64`, and a header string. Version 1 lacks the second field |
//! | 214, KEPT_NAMES | The version, 2, and a CRC-32 as `u32`, a size as `u64`, and that many bytes: the protobuf message `KeptObjects`. Version 1 lacks `listings` and `thread_starts` |
//! | 215, PACKED_FROM | The version, 1; a `u32` count of the original's flaws, each a `u32` kind and a header string; a `u32` size, and the EVENT_UPDATE and ID_INDEX records of a pipe's header |
//! | 216, LABELS | The version, 1, and a count as `u32`, and then each key and value as header strings |
//! | 217, RECORDS_CHECKSUM | The CRC-32 of a packed file's data section. A mismatch fails every query that reads records |
//! | 218, SAMPLED_TIMES | A `u32` count, and the first and last nanosecond of each time in which samples were kept, as `u64`. Absent if they always were |
//! | 219, CPU_THROTTLED | The nanoseconds that a cgroup's quota held the recorded tasks back, as `u64` |
//! | 220, CONVERTED_FROM | The version, 1, and what a profile of another format has beyond perf.data: its format, units, objects, tags, extent and warnings. `features/conversion.rs` gives every field |
//!
//! A packed file is the file form with COMPRESSED records. A call chain that ends in two `PERF_CONTEXT_USER` markers
//! was cut short.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::bytes::{Encoder, Endian};
use crate::features::Feature;

pub(crate) const MAGIC: &[u8; 8] = b"PERFQL\0\0";
pub(crate) const VERSION: u32 = 2;
/// The directory has a slot for each number from this one on: an offset and a size, or zeros.
const FIRST: Feature = Feature::COMMAND_LINES;
const SLOT_COUNT: u32 = Feature::CONVERTED_FROM.0 - FIRST.0 + 1;
const SLOT_SIZE: usize = 16;
/// Where a file's header ends.
pub(crate) const DIRECTORY_AT: usize = 104;
/// After the magic, the version and the number of slots.
const SLOTS_AT: usize = DIRECTORY_AT + 16;
pub(crate) const DIRECTORY_END: usize = SLOTS_AT + SLOT_SIZE * SLOT_COUNT as usize;

impl Feature {
    pub(crate) fn is_own(self) -> bool {
        (FIRST.0..FIRST.0 + SLOT_COUNT).contains(&self.0)
    }
}

/// Each own section, and where its slot is in a directory of `count` slots.
pub(crate) fn slots(count: u32) -> impl Iterator<Item = (Feature, usize)> {
    (FIRST.0..Feature::LIMIT).map(Feature).zip((SLOTS_AT..).step_by(SLOT_SIZE)).take(count as usize)
}

/// `places` has the offset and size of each section that is present.
pub(crate) fn write_directory(places: &[(Feature, [u64; 2])], out: &mut Encoder) {
    out.bytes(MAGIC).u32(VERSION).u32(SLOT_COUNT);
    for (feature, _) in slots(SLOT_COUNT) {
        out.words(&places.iter().find(|(placed, _)| *placed == feature).map_or([0; 2], |(_, place)| *place));
    }
}

/// Adds one of perfql's own sections to a file that [`FileWriter`](crate::FileWriter) finished on this machine.
///
/// The section is written before its slot, so the file is whole wherever this stops.
pub fn append_section(file: &File, feature: Feature, section: &[u8]) -> io::Result<()> {
    let mut magic = [0; 8];
    file.read_exact_at(&mut magic, DIRECTORY_AT as u64)?;
    let slot = slots(SLOT_COUNT).find(|(own, _)| *own == feature && magic == *MAGIC);
    let (_, slot_at) = slot.ok_or_else(|| io::Error::other(format!("its header has no slot for {feature}")))?;
    let end = file.metadata()?.len();
    file.write_all_at(section, end).inspect_err(|_| drop(file.set_len(end)))?;
    file.write_all_at(Encoder::new(Endian::NATIVE).words(&[end, section.len() as u64]).as_bytes(), slot_at as u64)
}

//! Writing recordings, in file and pipe form.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;

use crate::attr::MIN_SIZE;
use crate::bytes::{Encoder, Endian};
use crate::events::Event;
use crate::features::{Feature, Features};
use crate::header::{FILE_HEADER_SIZE, MAGIC, PIPE_HEADER_SIZE};
use crate::record::RecordKind;

const TABLE_ENTRY: usize = 16;
const FEATURE_BITS_AT: usize = 72;

/// Writes the file form. Until [`FileWriter::finish`] the header gives a data size of 0, as perf's
/// does, so the records written so far can be recovered after a crash.
#[derive(Debug)]
pub struct FileWriter<W> {
    out: W,
    endian: Endian,
    entry_size: u64,
    attrs_start: u64,
    data_start: u64,
    data_size: u64,
}

impl<W: Write + Seek> FileWriter<W> {
    /// Writes the attrs and ids of `events`. Their names belong in [`Features::event_desc`].
    pub fn new(out: W, endian: Endian, events: &[Event]) -> io::Result<Self> {
        let attr_size = events.iter().map(|event| event.attr.encoded_size()).max().unwrap_or(MIN_SIZE);
        let (mut ids, mut attrs) = (Encoder::new(endian), Encoder::new(endian));
        for event in events {
            let ids_start = FILE_HEADER_SIZE + ids.as_bytes().len() as u64;
            attrs.padded(&event.attr.to_bytes(endian), attr_size).u64(ids_start).u64(8 * event.ids.len() as u64);
            ids.words(&event.ids);
        }
        let attrs_start = FILE_HEADER_SIZE + ids.as_bytes().len() as u64;
        let data_start = attrs_start + attrs.as_bytes().len() as u64;
        let mut writer =
            FileWriter { out, endian, entry_size: attr_size as u64 + 16, attrs_start, data_start, data_size: 0 };
        writer.write_header([0; 4])?;
        writer.out.write_all(ids.bytes(attrs.as_bytes()).as_bytes())?;
        Ok(writer)
    }

    fn write_header(&mut self, feature_bits: [u64; 4]) -> io::Result<()> {
        let mut header = Encoder::new(self.endian);
        header.words(&[MAGIC, FILE_HEADER_SIZE, self.entry_size, self.attrs_start, self.data_start - self.attrs_start]);
        header.words(&[self.data_start, self.data_size, 0, 0]).words(&feature_bits);
        self.out.seek(SeekFrom::Start(0))?;
        self.out.write_all(header.as_bytes())
    }

    /// Appends bytes to the data section. By the end they must be whole records.
    pub fn write_records(&mut self, records: &[u8]) -> io::Result<()> {
        self.out.write_all(records)?;
        self.data_size += records.len() as u64;
        Ok(())
    }

    pub fn data_size(&self) -> u64 {
        self.data_size
    }

    /// Where in the file the next record goes.
    pub fn end(&self) -> u64 {
        self.data_start + self.data_size
    }

    /// Writes the features, and then the final header.
    pub fn finish(self, features: &Features) -> io::Result<W> {
        let sections = features.sections(self.endian);
        self.finish_with(&sections)
    }

    /// As [`finish`](Self::finish), with sections by rising number. Their table gets a spare entry for [`append_feature`].
    pub fn finish_with(mut self, sections: &[(Feature, Vec<u8>)]) -> io::Result<W> {
        let spare = if sections.is_empty() { 0 } else { TABLE_ENTRY };
        let mut feature_bits = [0; 4];
        let mut tail = Encoder::new(self.endian);
        let mut start = self.end() + (TABLE_ENTRY * sections.len() + spare) as u64;
        for (feature, section) in sections {
            feature_bits[feature.0 as usize / 64] |= 1 << (feature.0 % 64);
            tail.u64(start).u64(section.len() as u64);
            start += section.len() as u64;
        }
        tail.padded(&[], spare);
        for (_, section) in sections {
            tail.bytes(section);
        }
        self.out.write_all(tail.as_bytes())?;
        self.write_header(feature_bits)?;
        self.out.flush()?;
        Ok(self.out)
    }
}

/// Adds a feature, of a higher number than all that it has, to a file that [`FileWriter`] finished on this machine.
///
/// The section and its table entry are written first, where no reader looks. One last word then makes them count, so
/// the file is whole wherever this stops.
pub fn append_feature(file: &File, feature: Feature, section: &[u8]) -> io::Result<()> {
    let word = |at: u64| {
        let mut bytes = [0; 8];
        file.read_exact_at(&mut bytes, at).map(|()| u64::from_ne_bytes(bytes))
    };
    let bits_at = |number: u32| FEATURE_BITS_AT as u64 + u64::from(number / 64 * 8);
    let (table, mut present) = (word(40)?.saturating_add(word(48)?), Vec::new());
    for first in (0..Feature::LIMIT).step_by(64) {
        let bits = word(bits_at(first))?;
        present.extend((0..64).filter(|bit| bits >> bit & 1 == 1).map(|bit| first + bit));
    }
    let entry_at = table.saturating_add((TABLE_ENTRY * present.len()) as u64);
    let is_last = present.last().is_some_and(|last| *last < feature.0) && feature.0 < Feature::LIMIT;
    if word(0)? != MAGIC || !is_last || word(table)?.saturating_sub(entry_at) < TABLE_ENTRY as u64 {
        return Err(io::Error::other("its header has no room for another feature"));
    }
    let end = file.metadata()?.len();
    file.write_all_at(section, end).inspect_err(|_| drop(file.set_len(end)))?;
    file.write_all_at(Encoder::new(Endian::NATIVE).words(&[end, section.len() as u64]).as_bytes(), entry_at)?;
    file.write_all_at(&(word(bits_at(feature.0))? | 1 << (feature.0 % 64)).to_ne_bytes(), bits_at(feature.0))
}

/// The start of the pipe form, after which the records follow.
///
/// # Panics
/// If a feature other than the tracing data does not fit in a record.
pub fn pipe_preamble(endian: Endian, events: &[Event], features: &Features) -> Vec<u8> {
    let mut out = Encoder::new(endian);
    out.words(&[MAGIC, PIPE_HEADER_SIZE]);
    for event in events {
        out.record(RecordKind::HEADER_ATTR, 0, |body| {
            body.bytes(&event.attr.to_bytes(endian)).words(&event.ids);
        });
    }
    for (feature, section) in features.sections(endian) {
        let padded = section.len().next_multiple_of(8);
        match feature {
            Feature::BUILD_ID => out.bytes(&section),
            Feature::TRACING_DATA => out
                .record(RecordKind::HEADER_TRACING_DATA, 0, |body| {
                    body.u32(padded as u32).u32(0);
                })
                .padded(&section, padded),
            _ => out.record(RecordKind::HEADER_FEATURE, 0, |body| {
                body.u64(feature.0.into()).padded(&section, padded);
            }),
        };
    }
    out.into_bytes()
}

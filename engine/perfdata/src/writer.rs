//! Writing recordings, in file and pipe form.

use std::io::{self, Seek, SeekFrom, Write};

use crate::attr::MIN_SIZE;
use crate::bytes::{Encoder, Endian};
use crate::events::Event;
use crate::features::{Feature, Features};
use crate::header::{FILE_HEADER_SIZE, MAGIC, PIPE_HEADER_SIZE};
use crate::own_sections;
use crate::record::RecordKind;

const TABLE_ENTRY: usize = 16;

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
            let ids_start = (own_sections::DIRECTORY_END + ids.as_bytes().len()) as u64;
            attrs.padded(&event.attr.to_bytes(endian), attr_size).u64(ids_start).u64(8 * event.ids.len() as u64);
            ids.words(&event.ids);
        }
        let attrs_start = (own_sections::DIRECTORY_END + ids.as_bytes().len()) as u64;
        let data_start = attrs_start + attrs.as_bytes().len() as u64;
        let mut writer =
            FileWriter { out, endian, entry_size: attr_size as u64 + 16, attrs_start, data_start, data_size: 0 };
        writer.write_header([0; 4], &[])?;
        writer.out.write_all(ids.bytes(attrs.as_bytes()).as_bytes())?;
        Ok(writer)
    }

    fn write_header(&mut self, feature_bits: [u64; 4], own_places: &[(Feature, [u64; 2])]) -> io::Result<()> {
        let mut header = Encoder::new(self.endian);
        header.words(&[MAGIC, FILE_HEADER_SIZE, self.entry_size, self.attrs_start, self.data_start - self.attrs_start]);
        header.words(&[self.data_start, self.data_size, 0, 0]).words(&feature_bits);
        own_sections::write_directory(own_places, &mut header);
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

    /// As [`finish`](Self::finish), with sections by rising number.
    pub fn finish_with(mut self, sections: &[(Feature, Vec<u8>)]) -> io::Result<W> {
        let (mut feature_bits, mut own_places) = ([0; 4], Vec::new());
        let mut tail = Encoder::new(self.endian);
        let table_size = TABLE_ENTRY * sections.iter().filter(|(feature, _)| !feature.is_own()).count();
        let mut start = self.end() + table_size as u64;
        for (feature, section) in sections {
            let place = [start, section.len() as u64];
            if feature.is_own() {
                own_places.push((*feature, place));
            } else {
                feature_bits[feature.0 as usize / 64] |= 1 << (feature.0 % 64);
                tail.words(&place);
            }
            start += section.len() as u64;
        }
        for (_, section) in sections {
            tail.bytes(section);
        }
        self.out.write_all(tail.as_bytes())?;
        self.write_header(feature_bits, &own_places)?;
        self.out.flush()?;
        Ok(self.out)
    }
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
            _ if feature.is_own() => out.record(RecordKind::HEADER_EVENT_TYPE, 0, |body| {
                body.bytes(own_sections::MAGIC).u32(own_sections::VERSION).u32(feature.0).padded(&section, padded);
            }),
            _ => out.record(RecordKind::HEADER_FEATURE, 0, |body| {
                body.u64(feature.0.into()).padded(&section, padded);
            }),
        };
    }
    out.into_bytes()
}

//! Writes a recording as one compressed file that needs no binaries, and that perf still reads.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io::{self, Seek, Write};

use perfql_perfdata::attr::field;
use perfql_perfdata::features::{
    Arguments, CommandLine, CommandLines, EventDescs, Feature, FileRange, LongList, PackedFrom,
};
use perfql_perfdata::{Compressor, Encoder, Features, FileWriter, Form, Mode, Record, RecordKind, Sample, context};
use rustc_hash::FxHashMap;

use crate::kept_names::{Progress, WriteError, resolve_all};
use crate::resolve::{SampleReader, Stacks};
use crate::{Diagnostic, Recording};

const COMPRESSION_LEVEL: u32 = 6;

/// Gives the reasons why objects have no names.
pub fn pack(
    recording: &Recording,
    arguments: Arguments,
    out: impl Write + Seek,
    progress: Progress,
) -> Result<Vec<Diagnostic>, WriteError> {
    let (header, index, stacks) = (recording.header(), recording.index()?, recording.stacks()?);
    let (names, lacks) = resolve_all(recording, false, progress)?;
    let mut events = header.events.clone();
    for event in events.iter_mut().filter(|event| event.attr.samples(field::STACK_USER)) {
        event.attr.sample_type |= field::CALLCHAIN;
    }
    let mut writer = Writer {
        file: FileWriter::new(out, header.endian, &events)?,
        compressor: Compressor::new(header.endian, COMPRESSION_LEVEL)?,
        pending: Encoder::new(header.endian),
        checksum: crc32fast::Hasher::new(),
    };
    let has_copies = events.iter().any(|event| event.attr.samples(field::STACK_USER));
    let (mut samples, mut traces) = (SampleReader::new(index), Vec::new());
    for block in &index.blocks {
        let mut by_seq = FxHashMap::default();
        if has_copies {
            let Ok(()) = samples.read::<Infallible>(block, |row, _| {
                by_seq.extend(stacks.of_sample(row.ordinal).map(|stack| (row.moment.seq(), stack)));
                Ok(())
            });
        }
        for (seq, record) in index.data.records(block) {
            let sample = index.data.sample(&record).filter(|(event, _)| events[*event].attr.samples(field::STACK_USER));
            match (sample, record.kind) {
                (Some((_, sample)), _) => {
                    let chain = whole_chain(&sample, stacks, by_seq.get(&seq).copied());
                    sample.write_without_stack(&record, &chain, &mut writer.pending);
                }
                // The header says what these did.
                (_, RecordKind::HEADER_ATTR | RecordKind::HEADER_FEATURE | RecordKind::HEADER_EVENT_TYPE) => {}
                (_, RecordKind::HEADER_TRACING_DATA) => {}
                (_, kind) if kind.is_from_kernel() || kind == RecordKind::FINISHED_ROUND => {
                    writer.pending.bytes(index.data.bytes_of(seq, &record));
                }
                (_, kind) => {
                    let offset = writer.write_plain(index.data.bytes_of(seq, &record))?;
                    traces.extend(
                        (kind == RecordKind::AUXTRACE)
                            .then(|| FileRange { offset, size: own_size(index.data.bytes_of(seq, &record), &record) }),
                    );
                }
            }
        }
        writer.flush()?;
    }

    let earlier = header.features.packed_from.as_ref();
    let flaws = [&header.flaws[..], &index.flaws].concat();
    let event_updates = earlier.map_or_else(|| header.event_updates.clone(), |it| it.event_updates.clone());
    let is_pipe = header.form == Form::Pipe;
    let redacts = arguments == Arguments::Admitted && header.kept_arguments() != Some(Arguments::Admitted);
    let lines = header.features.command_lines.iter().flat_map(|section| &section.lines);
    let redacted = lines.map(|line| CommandLine { text: header.redact(&line.text), ..*line });
    let changed = Features {
        cmdline: header.redacted_cmdline().filter(|_| redacts),
        command_lines: redacts.then(|| CommandLines { kept: Some(arguments), lines: redacted.collect() }),
        records_checksum: Some(writer.checksum.finalize()),
        build_ids: header.features.build_ids.clone().filter(|_| is_pipe),
        event_desc: (is_pipe || header.features.event_desc.is_none()).then(|| EventDescs::of(&events)),
        auxtrace: header.features.auxtrace.as_ref().map(|_| LongList(traces)),
        compression: Some(writer.compressor.feature()),
        kept_names: Some(names),
        packed_from: Some(PackedFrom { version: 1, flaws, event_updates }),
        ..Features::default()
    };
    // What could not be read is among the flaws already.
    let is_carried_over = |feature: &Feature| {
        let is_readable = feature.name().is_none() || header.features.values(*feature).is_some();
        *feature != Feature::DIR_FORMAT && feature.0 < Feature::LIMIT && is_readable
    };
    let mut sections: BTreeMap<Feature, Vec<u8>> = recording
        .file()
        .sections()
        .filter(|(feature, _)| is_carried_over(feature))
        .map(|(it, bytes)| (it, bytes.into()))
        .collect();
    sections.extend(changed.sections(header.endian));
    recording.check_all_files()?;
    writer.file.finish_with(&Vec::from_iter(sections))?;
    Ok(lacks)
}

/// The size in a record's header, which leaves out a hardware trace that follows it.
fn own_size(bytes: &[u8], record: &Record) -> u64 {
    record.endian.u16(bytes, 6).unwrap_or(0).into()
}

struct Writer<W> {
    file: FileWriter<W>,
    compressor: Compressor,
    /// Records that are still to be compressed.
    pending: Encoder,
    checksum: crc32fast::Hasher,
}

impl<W: Write + Seek> Writer<W> {
    fn flush(&mut self) -> io::Result<()> {
        let empty = Encoder::new(self.pending.endian());
        let compressed = self.compressor.compress(std::mem::replace(&mut self.pending, empty).as_bytes())?;
        self.write(&compressed)
    }

    fn write(&mut self, records: &[u8]) -> io::Result<()> {
        self.checksum.update(records);
        self.file.write_records(records)
    }

    /// perf reads the recorder's own records only outside compressed data. Gives the record's place in the file.
    fn write_plain(&mut self, record: &[u8]) -> io::Result<u64> {
        self.flush()?;
        let offset = self.file.end();
        self.write(record).map(|()| offset)
    }
}

/// The call chain that gives a reader the stack that was unwound from the sample's copy.
fn whole_chain(sample: &Sample, stacks: &Stacks, stack: Option<u32>) -> Vec<u64> {
    let recorded = sample.callchain().into_iter().flat_map(|chain| chain.iter());
    let has_copy = sample.tail().and_then(|tail| tail.user_stack).is_some_and(|copy| !copy.is_empty());
    let Some(stack) = stack.filter(|_| has_copy) else { return recorded.collect() };
    let mut chain = Vec::from_iter(recorded.take_while(|entry| *entry != context::USER));
    for location in stacks.locations_of(stack).filter(|location| location.mode == Mode::User) {
        // The first address after a marker is not a return address.
        chain.extend((!location.is_return).then_some(context::USER));
        chain.push(location.ip);
    }
    chain.extend(stacks.was_cut(stack).then_some(context::CUT_SHORT).into_iter().flatten());
    chain
}

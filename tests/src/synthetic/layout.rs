//! The many ways to store one profile.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, Write};
use std::path::PathBuf;

use itertools::iproduct;
use perfql_perfdata::attr::field;
use perfql_perfdata::features::{self, EventDescs, SampleTime};
use perfql_perfdata::{Encoder, Endian, Features, FileWriter, RecordKind, pipe_preamble};

use super::{PendingRecord, Profile};

/// Not a multiple of 8, so that records straddle compressed chunks.
const CHUNK_SIZE: usize = 1501;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Container {
    File,
    Pipe,
    /// `--threads`: a file for each CPU, and no rounds.
    Directory,
}

/// The type of record that holds zstd chunks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Compressed,
    Compressed2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    AsAdded,
    /// As perf drains its buffers: rounds of about so many records, one CPU after another, which overlap in time.
    PerCpu(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub container: Container,
    pub compression: Compression,
    pub endian: Endian,
    pub order: Order,
}

impl Layout {
    pub const FILE: Layout = Layout {
        container: Container::File,
        compression: Compression::None,
        endian: Endian::Little,
        order: Order::AsAdded,
    };
    pub const PIPE: Layout = Layout { container: Container::Pipe, ..Layout::FILE };
    pub const OUT_OF_ORDER: Layout = Layout { order: Order::PerCpu(500), ..Layout::FILE };

    /// Every container, compression and byte order, each with buffers out of order.
    pub fn all() -> impl Iterator<Item = Layout> {
        iproduct!(
            [Container::File, Container::Pipe, Container::Directory],
            [Compression::None, Compression::Compressed, Compression::Compressed2],
            [Endian::Little, Endian::Big]
        )
        .map(|(container, compression, endian)| Layout {
            container,
            compression,
            endian,
            order: Order::PerCpu(50),
        })
    }

    /// A file name of its own.
    pub fn name(&self) -> String {
        format!("{:?}-{:?}-{:?}.data", self.container, self.compression, self.endian).to_lowercase()
    }
}

impl Profile {
    /// Writes a plain file, with the records in the order in which they were added.
    pub fn write(&self, path: impl Into<PathBuf>) -> PathBuf {
        self.write_as(path, Layout::FILE)
    }

    pub fn write_as(&self, path: impl Into<PathBuf>, layout: Layout) -> PathBuf {
        let path = path.into();
        if layout.container != Container::Directory {
            fs::write(&path, self.to_bytes(layout)).unwrap();
            return path;
        }
        fs::create_dir_all(&path).unwrap();
        fs::write(path.join("data"), self.to_bytes(layout)).unwrap();
        let mut by_cpu = BTreeMap::<u32, Vec<&PendingRecord>>::from([(0, Vec::new())]);
        for entry in self.split_start_up(layout.order).1 {
            by_cpu.entry(entry.cpu).or_default().push(entry);
        }
        for (number, entries) in by_cpu.values().enumerate() {
            let mut stream = Stream::new(self, layout);
            stream.buffer(entries);
            fs::write(path.join(format!("data.{number}")), stream.out.as_bytes()).unwrap();
        }
        path
    }

    /// The whole of a file or pipe, or the header file of a directory.
    pub fn to_bytes(&self, layout: Layout) -> Vec<u8> {
        let describe = |(index, event): (usize, &super::Event)| perfql_perfdata::Event {
            attr: event.attr.clone(),
            name: event.name.clone(),
            ids: vec![Profile::id(index)],
            ..Default::default()
        };
        let events: Vec<_> = self.events.iter().enumerate().map(describe).collect();
        let features = Features { event_desc: Some(EventDescs::of(&events)), ..self.features_for(layout) };
        let records = self.records(layout);
        if layout.container == Container::Pipe {
            return [pipe_preamble(layout.endian, &events, &features), records].concat();
        }
        let mut writer = FileWriter::new(Cursor::new(Vec::new()), layout.endian, &events).unwrap();
        writer.write_records(&records).unwrap();
        writer.finish(&features).unwrap().into_inner()
    }

    fn features_for(&self, layout: Layout) -> Features {
        let mut features = self.features.clone();
        if self.events.iter().any(|event| event.attr.samples(field::BRANCH_STACK)) {
            features.branch_stack = Some(());
        }
        let times = self.entries.iter().filter(|entry| entry.kind == RecordKind::SAMPLE).map(|entry| entry.time);
        if let Some((first, last)) = times.clone().min().zip(times.max()) {
            features.sample_time.get_or_insert(SampleTime { first, last });
        }
        if layout.compression != Compression::None {
            features.compression =
                Some(features::Compression { version: 0, method: 1, level: 1, ratio: 1, buffer_size: 1 << 19 });
        }
        features.dir_format = (layout.container == Container::Directory).then_some(1);
        features
    }

    /// The leading records of time 0, and the rest.
    fn split_start_up(&self, order: Order) -> (Vec<&PendingRecord>, Vec<&PendingRecord>) {
        let mut start_up: Vec<&PendingRecord> = self.entries.iter().collect();
        if order != Order::AsAdded {
            start_up.sort_by_key(|entry| entry.time);
        }
        let count = start_up.iter().take_while(|entry| entry.time == 0 && entry.kind != RecordKind::SAMPLE).count();
        let rest = start_up.split_off(count);
        (start_up, rest)
    }

    fn records(&self, layout: Layout) -> Vec<u8> {
        let mut stream = Stream::new(self, layout);
        let (start_up, rest) = self.split_start_up(layout.order);
        start_up.iter().for_each(|entry| entry.write(&self.events, &mut stream.out));
        match (layout.container, layout.order) {
            (Container::Directory, _) => _ = stream.out.record(RecordKind::FINISHED_INIT, 0, |_| {}),
            (_, Order::AsAdded) => stream.buffer(&rest),
            (_, Order::PerCpu(size)) => {
                let mut rounds = BTreeMap::<usize, Vec<&PendingRecord>>::new();
                for (index, entry) in rest.into_iter().enumerate() {
                    // Less than a round, which is as late as perf lets a record be.
                    let delay = (entry.cpu as usize * 7919) % size.div_ceil(2);
                    rounds.entry((index + delay) / size).or_default().push(entry);
                }
                for mut round in rounds.into_values() {
                    round.sort_by_key(|entry| Reverse(entry.cpu));
                    stream.buffer(&round);
                    stream.out.record(RecordKind::FINISHED_ROUND, 0, |_| {});
                }
            }
        }
        stream.out.into_bytes()
    }
}

/// The records of one file. Its zstd frame is flushed after each chunk and never ended.
struct Stream<'a> {
    profile: &'a Profile,
    compression: Compression,
    zstd: zstd::Encoder<'static, Vec<u8>>,
    out: Encoder,
}

impl<'a> Stream<'a> {
    fn new(profile: &'a Profile, layout: Layout) -> Stream<'a> {
        let zstd = zstd::Encoder::new(Vec::new(), 1).unwrap();
        Stream { profile, compression: layout.compression, zstd, out: Encoder::new(layout.endian) }
    }

    fn buffer(&mut self, entries: &[&PendingRecord]) {
        let mut plain = Encoder::new(self.out.endian());
        entries.iter().for_each(|entry| entry.write(&self.profile.events, &mut plain));
        if self.compression == Compression::None {
            self.out.bytes(plain.as_bytes());
            return;
        }
        for chunk in plain.as_bytes().chunks(CHUNK_SIZE) {
            self.zstd.write_all(chunk).and_then(|()| self.zstd.flush()).unwrap();
            let packed = std::mem::take(self.zstd.get_mut());
            if self.compression == Compression::Compressed {
                self.out.record(RecordKind::COMPRESSED, 0, |out| _ = out.bytes(&packed));
            } else {
                let padded = packed.len().next_multiple_of(8);
                self.out
                    .record(RecordKind::COMPRESSED2, 0, |out| _ = out.u64(packed.len() as u64).padded(&packed, padded));
            }
        }
    }
}

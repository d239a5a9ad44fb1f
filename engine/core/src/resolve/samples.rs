//! From a block's records to sample rows.

use perfql_perfdata::attr::field;
use perfql_perfdata::body::OffCpu;
use perfql_perfdata::{Mode, Record, RecordKind, Sample, SampleTail};

use super::{Task, Tasks};
use crate::index::{Block, Increase, Index, Moment, known_cpu, known_id, known_time};
use crate::profile::Profile;

/// A sample, or one value of a group read. Fields that are cheap to decode are here already.
#[derive(Clone, Copy)]
pub(crate) struct SampleRow<'a> {
    pub sample: Sample<'a>,
    pub moment: Moment,
    /// The record's number among the profile's samples.
    pub ordinal: usize,
    pub event: usize,
    /// The event whose overflow made the record. It differs for the other values of a group read.
    pub sampled_event: usize,
    pub is_first_of_record: bool,
    pub period: u64,
    pub time: Option<u64>,
    pub cpu: Option<u32>,
    pub mode: Mode,
    pub ip: Option<u64>,
    pub task: Task<'a>,
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Plain,
    GroupRead,
    OffCpu,
}

pub(crate) struct SampleReader<'a> {
    profile: &'a Profile,
    index: &'a Index,
    tasks: Tasks<'a>,
    shapes: Vec<Shape>,
}

impl<'a> SampleReader<'a> {
    pub fn new(profile: &'a Profile, index: &'a Index) -> Self {
        let shapes = profile.header().events.iter().map(|event| match event {
            _ if event.attr.samples(field::READ) => Shape::GroupRead,
            _ if event.name == OffCpu::EVENT_NAME && event.attr.samples(field::RAW) => Shape::OffCpu,
            _ => Shape::Plain,
        });
        SampleReader { profile, index, tasks: Tasks::new(index), shapes: shapes.collect() }
    }

    /// Calls `visit` with each row of `block`, in file order.
    #[inline]
    pub fn read<E>(&mut self, block: &Block, mut visit: impl FnMut(&SampleRow<'a>) -> Result<(), E>) -> Result<(), E> {
        let data = &self.index.data;
        let mut ordinal = block.first_sample;
        for (seq, record) in data.records(block).filter(|(_, record)| record.kind == RecordKind::SAMPLE) {
            let Some((event, sample)) = data.events.sample(&record) else { continue };
            let moment = data.moment(sample.time(), seq);
            let mut row = SampleRow {
                sample,
                moment,
                ordinal,
                event,
                sampled_event: event,
                is_first_of_record: true,
                period: sample.period(),
                time: known_time(sample.time()),
                cpu: known_cpu(sample.cpu()),
                mode: record.mode(),
                ip: sample.ip(),
                task: *self.tasks.at(known_id(sample.pid()), known_id(sample.tid()), moment),
            };
            ordinal += 1;
            let mut increases: &[Increase] = &[];
            match self.shapes[event] {
                Shape::Plain => {}
                Shape::OffCpu => self.take_off_cpu_fields(&mut row, &record),
                Shape::GroupRead => {
                    let Some((first, rest)) = self.increases_at(seq).split_first() else { continue };
                    (row.event, row.period, increases) = (first.event, first.period, rest);
                }
            }
            // One call site, so that `visit` is inlined.
            loop {
                visit(&row)?;
                let Some(next) = increases.split_off_first() else { break };
                (row.event, row.period, row.is_first_of_record) = (next.event, next.period, false);
            }
        }
        Ok(())
    }

    fn increases_at(&self, seq: u64) -> &'a [Increase] {
        let later = &self.index.increases[self.index.increases.partition_point(|increase| increase.seq < seq)..];
        &later[..later.iter().take_while(|increase| increase.seq == seq).count()]
    }

    #[cold]
    fn take_off_cpu_fields(&mut self, row: &mut SampleRow<'a>, record: &Record) {
        let Some(off_cpu) = row.sample.tail().and_then(|tail| OffCpu::read(tail.raw?, record.endian)) else { return };
        row.task = *self.tasks.at(Some(off_cpu.pid), Some(off_cpu.tid), row.moment);
        (row.period, row.mode, row.ip) = (off_cpu.period, Mode::User, off_cpu.callchain.get(1));
    }

    /// The real fields of an `offcpu-time` sample.
    pub fn off_cpu(&self, row: &SampleRow<'a>, tail: &SampleTail<'a>) -> Option<OffCpu<'a>> {
        OffCpu::read(
            tail.raw.filter(|_| self.shapes[row.sampled_event] == Shape::OffCpu)?,
            self.profile.header().endian,
        )
    }
}

//! From a block's records to sample rows.

use perfql_perfdata::attr::field;
use perfql_perfdata::body::OffCpu;
use perfql_perfdata::{AlikeSample, Mode, Record, Records, Sample, SampleTail};

use super::{Task, Tasks};
use crate::index::{Block, Increase, Index, Moment, Span, known_cpu, known_id, known_time};

/// A sample, or one value of a group read. Fields that are cheap to decode are here already.
#[derive(Clone, Copy)]
pub struct SampleRow<'a> {
    pub sample: Sample<'a>,
    pub moment: Moment,
    /// The record's number among the profile's samples.
    pub ordinal: usize,
    pub event: usize,
    /// The event whose overflow made the record. It differs for the other values of a group read.
    pub sampled_event: usize,
    pub is_first_of_record: bool,
    pub period: u64,
    /// How many samples the row stands for, or 0 if that is unknown.
    pub count: u32,
    /// An index of [`ConvertedFrom::tags`](perfql_perfdata::features::ConvertedFrom::tags). 0 is for none.
    pub tags: u32,
    pub time: Option<u64>,
    pub cpu: Option<u32>,
    pub mode: Mode,
    pub ip: Option<u64>,
    pub task: Task<'a>,
    /// Identifies the *streak*: consecutive rows with the same task, event, CPU and mode.
    pub streak: u64,
}

impl<'a> SampleRow<'a> {
    fn blank(sample: Sample<'a>) -> Self {
        let (moment, ordinal, event, sampled_event, period, time, cpu, mode, ip, task, streak) = Default::default();
        SampleRow {
            sample,
            moment,
            ordinal,
            event,
            sampled_event,
            is_first_of_record: true,
            period,
            count: 1,
            tags: 0,
            time,
            cpu,
            mode,
            ip,
            task,
            streak,
        }
    }
}

/// The samples right after a row that have its event, task, CPU and mode. A caller that needs only their address,
/// time and period may take them, which skips decoding. Otherwise each becomes a row of its own.
pub struct AlikeSamples<'r, 'a> {
    row: &'r SampleRow<'a>,
    record: &'r Record<'a>,
    records: &'r mut Records<'a>,
    end_time: u64,
    next_ordinal: &'r mut usize,
}

impl AlikeSamples<'_, '_> {
    /// Stops at the first sample of `time` or later.
    #[inline(always)]
    pub fn before(self, time: u64) -> Self {
        AlikeSamples { end_time: self.end_time.min(time), ..self }
    }

    /// The address of the record after the row, if that is a sample of the same layout. It is only good for a prefetch.
    #[inline(always)]
    pub fn next_address(&self) -> Option<u64> {
        self.records.peek_address(&self.row.sample)
    }

    /// Visits each sample, with its ordinal.
    #[inline(always)]
    pub fn take(self, mut visit: impl FnMut(usize, AlikeSample)) {
        let mut ordinal = *self.next_ordinal;
        self.records.take_alike_samples(
            self.record,
            &self.row.sample,
            self.end_time,
            #[inline(always)]
            |alike| {
                visit(ordinal, alike);
                ordinal += 1;
            },
        );
        *self.next_ordinal = ordinal;
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Plain,
    GroupRead,
    OffCpu,
    Converted,
}

pub struct SampleReader<'a> {
    index: &'a Index,
    tasks: Tasks<'a>,
    shapes: Vec<Shape>,
}

impl<'a> SampleReader<'a> {
    pub fn new(index: &'a Index) -> Self {
        let shapes = index.header().events.iter().map(|event| match event {
            _ if index.header().conversion().is_some() => Shape::Converted,
            _ if event.attr.samples(field::READ) => Shape::GroupRead,
            _ if event.name == OffCpu::EVENT_NAME && event.attr.samples(field::RAW) => Shape::OffCpu,
            _ => Shape::Plain,
        });
        SampleReader { index, tasks: Tasks::new(index), shapes: shapes.collect() }
    }

    /// Calls `visit` with each row of `block`, in file order.
    ///
    /// This is the engine's innermost loop. It keeps one row and writes only what changes.
    #[inline]
    pub fn read<E>(
        &mut self,
        block: &Block,
        mut visit: impl FnMut(&SampleRow<'a>, AlikeSamples<'_, 'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        let data = &self.index.data;
        let (base, ranges) = data.sample_ranges(block);
        let (mut kept, mut next_ordinal) = (None, block.first_sample);
        let (mut origin, mut span) = (Default::default(), Span::default());
        for mut records in ranges {
            while let Some(record) = records.next() {
                let seq = base + record.offset as u64;
                let Some((event, sample)) = data.sample(&record) else { continue };
                let row = kept.get_or_insert_with(|| SampleRow::blank(sample));
                row.sample = sample;
                row.moment = data.moment(sample.time(), seq);
                row.time = known_time(sample.time());
                row.period = sample.period();
                row.ip = sample.ip();
                (row.ordinal, next_ordinal) = (next_ordinal, next_ordinal + 1);
                let next = (sample.origin(), event, record.misc);
                if next != origin || !span.contains(row.moment) {
                    origin = next;
                    (span, row.task) =
                        *self.tasks.with_span(known_id(sample.pid()), known_id(sample.tid()), row.moment);
                    (row.event, row.sampled_event) = (event, event);
                    (row.cpu, row.mode) = (known_cpu(sample.cpu()), record.mode());
                    row.streak = seq;
                }
                let (record, records, next_ordinal) = (&record, &mut records, &mut next_ordinal);
                if self.shapes[event] == Shape::Plain {
                    visit(
                        row,
                        AlikeSamples { row, record, records, end_time: span.end_time(row.moment), next_ordinal },
                    )?;
                } else {
                    self.visit_unusual(*row, record, &mut |row| {
                        visit(row, AlikeSamples { row, record, records, end_time: 0, next_ordinal })
                    })?;
                }
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn visit_unusual<E>(
        &mut self,
        mut row: SampleRow<'a>,
        record: &Record,
        visit: &mut dyn FnMut(&SampleRow<'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        row.streak = row.moment.seq();
        if self.shapes[row.event] == Shape::Converted {
            let count_and_tags = row.sample.stream_id().unwrap_or(0);
            (row.count, row.tags) = ((count_and_tags >> 32) as u32, count_and_tags as u32);
            row.ip = row.ip.filter(|ip| *ip != 0);
            return visit(&row);
        }
        if self.shapes[row.event] == Shape::OffCpu {
            self.take_off_cpu_fields(&mut row, record);
            return visit(&row);
        }
        for increase in self.increases_at(row.moment.seq()) {
            (row.event, row.period) = (increase.event, increase.period);
            visit(&row)?;
            // Each value is a streak of its own. A record has more bytes than values, so `seq + n` is still unique.
            (row.is_first_of_record, row.streak) = (false, row.streak + 1);
        }
        Ok(())
    }

    fn increases_at(&self, seq: u64) -> &'a [Increase] {
        let later = &self.index.increases[self.index.increases.partition_point(|increase| increase.seq < seq)..];
        &later[..later.iter().take_while(|increase| increase.seq == seq).count()]
    }

    fn take_off_cpu_fields(&mut self, row: &mut SampleRow<'a>, record: &Record) {
        let Some(off_cpu) = row.sample.tail().and_then(|tail| OffCpu::read(tail.raw?, record.endian)) else { return };
        row.task = *self.tasks.at(Some(off_cpu.pid), Some(off_cpu.tid), row.moment);
        (row.period, row.mode, row.ip) = (off_cpu.period, Mode::User, off_cpu.callchain.get(1));
    }

    /// The fields of an `offcpu-time` sample, which perf keeps in its raw payload.
    pub fn off_cpu(&self, row: &SampleRow<'a>, tail: &SampleTail<'a>) -> Option<OffCpu<'a>> {
        OffCpu::read(tail.raw.filter(|_| self.shapes[row.sampled_event] == Shape::OffCpu)?, self.index.header().endian)
    }
}

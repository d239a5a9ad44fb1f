//! A profile's records, addressed by `seq`: their byte position, counted through all its files.

use perfql_perfdata::attr::{field, flag};
use perfql_perfdata::{EventIndex, Header, Record, RecordKind, Records, Sample, SampleId, Segment};

use super::{Block, Moment, Role, Roles};

/// perf gives its off-CPU totals times from here up, so that they sort after every other record.
const AFTER_THE_END: u64 = 0xffff_ffff_0000_0000;

pub struct Data {
    pub events: EventIndex,
    /// The records of each file, with the `seq` of their first byte.
    segments: Vec<(u64, Segment)>,
    /// Whether every record has a time. If not, event order is file order.
    pub is_timed: bool,
    /// As records, or as tracepoints that stand in for them.
    pub has_switches: bool,
    pub roles: Roles,
}

impl Data {
    pub(super) fn new(segments: Vec<Segment>, header: &Header) -> Data {
        let mut end = 0;
        let placed = segments.into_iter().map(|segment| {
            end += segment.len() as u64;
            (end - segment.len() as u64, segment)
        });
        let roles = Roles::of(header);
        Data {
            events: header.event_index.clone(),
            segments: placed.collect(),
            has_switches: header.records_switches() || roles.has(Role::Switch),
            roles,
            is_timed: header
                .events
                .iter()
                .all(|event| event.attr.samples(field::TIME) && event.attr.has(flag::SAMPLE_ID_ALL)),
        }
    }

    pub(super) fn segments(&self) -> &[(u64, Segment)] {
        &self.segments
    }

    /// The records of a block, each with its `seq`.
    #[inline]
    pub fn records(&self, block: &Block) -> impl Iterator<Item = (u64, Record<'_>)> + use<'_> {
        let (base, segment) = &self.segments[block.segment];
        let base = *base;
        segment.records(block.bytes.clone()).map(move |record| (base + record.offset as u64, record))
    }

    /// The readable SAMPLE records of a block, a range at a time, and the `seq` that their offsets count from.
    #[inline]
    pub fn sample_ranges<'a>(&'a self, block: &Block) -> (u64, impl Iterator<Item = Records<'a>>) {
        let ((base, segment), start) = (&self.segments[block.segment], block.bytes.start);
        (
            *base,
            block
                .sample_ranges
                .iter()
                .map(move |range| segment.records(start + range.start as usize..start + range.end as usize)),
        )
    }

    #[inline]
    pub fn record(&self, seq: u64) -> Option<Record<'_>> {
        let (base, segment) = self.segments[..self.segments.partition_point(|(base, _)| *base <= seq)].last()?;
        segment.record_at((seq - base) as usize)
    }

    /// A record as it is stored, header and all.
    pub(crate) fn bytes_of(&self, seq: u64, record: &Record) -> &[u8] {
        let (_, segment) = &self.segments[self.segments.partition_point(|(base, _)| *base <= seq) - 1];
        &segment.bytes()[record.offset..][..record.size()]
    }

    /// The event and fields of a record, if it is a readable sample.
    #[inline(always)]
    pub fn sample<'a>(&'a self, record: &Record<'a>) -> Option<(usize, Sample<'a>)> {
        if record.kind == RecordKind::SAMPLE { self.events.sample(record) } else { None }
    }

    /// A record's task, time and CPU. Fields that it lacks, or that are unknown, are `None`.
    #[inline(always)]
    pub fn who(&self, record: &Record) -> SampleId {
        let id = self.events.sample_id(record).map(|(_, id)| id).unwrap_or_default();
        SampleId {
            pid: known_id(id.pid),
            tid: known_id(id.tid),
            time: known_time(id.time),
            cpu: known_cpu(id.cpu),
            id: id.id,
        }
    }

    #[inline]
    pub fn moment(&self, time: Option<u64>, seq: u64) -> Moment {
        let late =
            || if time.is_some_and(|time| time >= AFTER_THE_END && time != u64::MAX) { i64::MAX as u64 } else { 0 };
        Moment::new(if self.is_timed { known_time(time).unwrap_or_else(late) } else { 0 }, seq)
    }
}

/// `None` for 0 and -1, the times of the records that the recorder synthesizes.
#[inline]
pub fn known_time(time: Option<u64>) -> Option<u64> {
    time.filter(|&time| time as i64 > 0)
}

/// `None` for -1, the pid and tid of a task that is being torn down.
#[inline]
pub fn known_id(id: Option<i32>) -> Option<i32> {
    id.filter(|&id| id != -1)
}

/// `None` also for the id that a conversion makes up for a thread that has only a name.
#[inline]
pub fn recorded_id(id: Option<i32>) -> Option<i32> {
    id.filter(|&id| id >= 0)
}

#[inline]
pub fn known_cpu(cpu: Option<u32>) -> Option<u32> {
    cpu.filter(|&cpu| cpu != u32::MAX)
}

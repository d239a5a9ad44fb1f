//! A recording's events, and which of them a record belongs to.

use rustc_hash::FxHashMap;

use crate::attr::{Attr, branch, field, flag};
use crate::bytes::{Encoder, Endian};
use crate::record::{Record, RecordKind};
use crate::sample::{ABSENT, Sample, SampleLayout, place_words};

/// One attr, with what the recording says about it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    pub attr: Attr,
    /// One for each CPU or thread that the event was opened on.
    pub ids: Vec<u64>,
    /// As recorded, or made from the attr. It need not be unique.
    pub name: String,
    pub unit: Option<String>,
    pub scale: Option<f64>,
    /// The index of the event that leads its group.
    pub group_leader: Option<usize>,
    /// The CPUs of its PMU, where the recording names them.
    pub cpus: Option<Vec<u32>>,
}

/// The `sample_id` trailer (task, time, event id and CPU) that ends every kernel record but a sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SampleId {
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub time: Option<u64>,
    pub id: Option<u64>,
    pub cpu: Option<u32>,
}

const TRAILER_FIELDS: u64 = field::TID | field::TIME | field::ID | field::STREAM_ID | field::CPU | field::IDENTIFIER;

fn trailer_fields(attr: &Attr) -> u64 {
    if attr.has(flag::SAMPLE_ID_ALL) { attr.sample_type & TRAILER_FIELDS } else { 0 }
}

/// Where one event's trailers keep their fields.
#[derive(Clone, Debug)]
struct TrailerLayout {
    tid: usize,
    time: usize,
    id: usize,
    cpu: usize,
    size: usize,
}

impl TrailerLayout {
    fn new(fields: u64) -> Self {
        let order = [field::TID, field::TIME, field::ID, field::STREAM_ID, field::CPU, field::IDENTIFIER];
        let ([tid, time, id, _, cpu, identifier], size) = place_words(fields, order);
        TrailerLayout { tid, time, id: if identifier == ABSENT { id } else { identifier }, cpu, size }
    }

    #[inline(always)]
    fn read(&self, body: &[u8], endian: Endian) -> Option<SampleId> {
        let trailer = &body[body.len().checked_sub(self.size)?..];
        Some(SampleId {
            pid: endian.i32(trailer, self.tid),
            tid: endian.i32(trailer, self.tid + 4),
            time: endian.u64(trailer, self.time),
            id: endian.u64(trailer, self.id),
            cpu: endian.u32(trailer, self.cpu),
        })
    }
}

impl SampleId {
    /// Appends the fields that `attr` asks for, as 0 where they are missing.
    pub fn write(&self, attr: &Attr, out: &mut Encoder) {
        let has = |field| trailer_fields(attr) & field != 0;
        let id = self.id.unwrap_or(0);
        if has(field::TID) {
            out.i32(self.pid.unwrap_or(0)).i32(self.tid.unwrap_or(0));
        }
        for (field, word) in [(field::TIME, self.time.unwrap_or(0)), (field::ID, id), (field::STREAM_ID, id)] {
            if has(field) {
                out.u64(word);
            }
        }
        if has(field::CPU) {
            out.u32(self.cpu.unwrap_or(0)).u32(0);
        }
        if has(field::IDENTIFIER) {
            out.u64(id);
        }
    }
}

/// Finds the event of a record, and with it the record's layout.
#[derive(Clone, Debug)]
pub struct EventIndex {
    layouts: Vec<SampleLayout>,
    trailers: Vec<TrailerLayout>,
    longest_trailer: usize,
    by_id: FxHashMap<u64, usize>,
    /// Where a sample keeps its id. `None` if every record belongs to the first event.
    sample_id_offset: Option<usize>,
    /// How far before a record's end the trailer keeps its id.
    trailer_id_distance: Option<usize>,
}

impl EventIndex {
    /// `events` must not be empty.
    pub(crate) fn new(events: &[Event]) -> Self {
        let group = |index: usize| events[index].group_leader.unwrap_or(index);
        let counting_groups: rustc_hash::FxHashSet<usize> = (0..events.len())
            .filter(|&index| events[index].attr.branch_sample_type & branch::COUNTERS != 0)
            .map(group)
            .collect();
        let mut layouts: Vec<_> = (events.iter().enumerate())
            .map(|(index, event)| SampleLayout::new(&event.attr, counting_groups.contains(&group(index))))
            .collect();
        let trailers: Vec<_> = events.iter().map(|event| trailer_fields(&event.attr)).collect();
        let by_id: FxHashMap<_, _> = (events.iter().enumerate())
            .flat_map(|(index, event)| event.ids.iter().map(move |&id| (id, index)))
            .collect();
        let has_choice = events.len() > 1 && !by_id.is_empty();
        let trailer_id_distance = if trailers[0] & field::IDENTIFIER != 0 {
            Some(8)
        } else {
            let after = (trailers[0] & (field::STREAM_ID | field::CPU)).count_ones() as usize;
            (trailers[0] & field::ID != 0).then_some(8 + 8 * after)
        };
        let sample_id_offset = layouts[0].id_offset().filter(|_| has_choice);
        for layout in layouts.iter_mut().filter(|it| sample_id_offset.is_some() && it.id_offset() != sample_id_offset) {
            // This layout has its id at another offset than the index reads, so ids cannot show two samples alike.
            layout.word_offsets = None;
        }
        EventIndex {
            sample_id_offset,
            trailer_id_distance: trailer_id_distance.filter(|_| has_choice),
            longest_trailer: trailers.iter().map(|fields| 8 * fields.count_ones() as usize).max().unwrap_or(0),
            layouts,
            trailers: trailers.into_iter().map(TrailerLayout::new).collect(),
            by_id,
        }
    }

    /// The event that owns `id`. The records that the recorder makes up have id 0.
    #[inline]
    pub fn event_of(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied().or((id == 0 || self.layouts.len() == 1).then_some(0))
    }

    /// A SAMPLE record's event and fields. `None` if its id is unknown or it is too short.
    #[inline(always)]
    pub fn sample<'a>(&'a self, record: &Record<'a>) -> Option<(usize, Sample<'a>)> {
        let event = match self.sample_id_offset {
            Some(offset) => self.event_of(record.endian.u64(record.body, offset)?)?,
            None => 0,
        };
        Some((event, self.layouts[event].sample(record)?))
    }

    /// The event and trailer of a kernel record other than a sample.
    #[inline(always)]
    pub fn trailer(&self, record: &Record) -> Option<(usize, SampleId)> {
        let mut body = record.body;
        if matches!(record.kind, RecordKind::KSYMBOL | RecordKind::BPF_EVENT | RecordKind::TEXT_POKE) {
            body = self.without_overstated_size(record).unwrap_or(body);
        }
        let event = match self.trailer_id_distance {
            Some(distance) => self.event_of(record.endian.u64(body, body.len().checked_sub(distance)?)?)?,
            None => 0,
        };
        Some((event, self.trailers[event].read(body, record.endian)?))
    }

    /// Where a switch keeps its task, its time and the id that tells its event, from its start. `None` if it is
    /// unreadable or long.
    pub(crate) fn trailer_places(&self, switch: &Record) -> Option<[Option<u8>; 3]> {
        let (layout, size) = (&self.trailers[self.trailer(switch)?.0], u8::try_from(switch.size()).ok()?);
        let distance = |offset: usize| layout.size.checked_sub(offset);
        Some([distance(layout.tid), distance(layout.time), self.trailer_id_distance].map(|it| Some(size - it? as u8)))
    }

    /// Some kernels leave spare bytes after the trailer of these records.
    #[cold]
    fn without_overstated_size<'a>(&self, record: &Record<'a>) -> Option<&'a [u8]> {
        let mut reader = record.reader();
        let content = match record.kind {
            RecordKind::KSYMBOL => reader.bytes(16)?.len() + reader.cstr().len() + 1,
            RecordKind::TEXT_POKE => {
                reader.bytes(8)?.len() + 4 + usize::from(reader.u16()?) + usize::from(reader.u16()?)
            }
            _ => 16,
        };
        record.body.get(..content.next_multiple_of(8) + self.longest_trailer)
    }

    /// The event's index and the task, time, id and CPU of any kernel record, as far as it has them.
    #[inline(always)]
    pub fn sample_id(&self, record: &Record) -> Option<(usize, SampleId)> {
        match record.kind {
            RecordKind::SAMPLE => self.sample(record).map(|(event, s)| {
                (event, SampleId { pid: s.pid(), tid: s.tid(), time: s.time(), id: s.id(), cpu: s.cpu() })
            }),
            kind if kind.is_from_kernel() => self.trailer(record),
            _ => None,
        }
    }
}

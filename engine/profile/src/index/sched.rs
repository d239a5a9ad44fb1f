//! Scheduling events: the switches, exits, wake-ups and samples that parallelism is computed from.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::Moment;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SchedKind {
    In,
    Out,
    Exit,
    /// A sample that does not directly follow one of the same thread and CPU. The lanes rule needs it, as it may be
    /// the first sign that the thread is running.
    Sample,
    /// The start of the recording. It sorts before all other events, and has no record.
    Start,
    Wakeup,
    /// The exec by which a thread takes over the id of its main thread.
    Takeover,
}

impl SchedKind {
    #[inline]
    pub(super) fn of_switch(is_out: bool) -> SchedKind {
        if is_out { SchedKind::Out } else { SchedKind::In }
    }
}

/// A record's time, `seq` and kind, packed into 16 bytes because there can be millions. They sort in event order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SchedEvent(Moment);

impl SchedEvent {
    #[inline]
    pub fn new(moment: Moment, kind: SchedKind) -> SchedEvent {
        SchedEvent(Moment::new(moment.time(), (moment.seq() + 1) << 3 | kind as u64))
    }

    pub fn start(time: u64) -> SchedEvent {
        SchedEvent(Moment::new(time, SchedKind::Start as u64))
    }

    #[inline]
    pub fn time(self) -> u64 {
        self.0.time()
    }

    /// The record's `seq`, or -1 for [`SchedKind::Start`].
    #[inline]
    pub fn seq(self) -> i64 {
        (self.0.seq() >> 3) as i64 - 1
    }

    #[inline]
    pub fn kind(self) -> SchedKind {
        match self.0.seq() % 8 {
            0 => SchedKind::In,
            1 => SchedKind::Out,
            2 => SchedKind::Exit,
            3 => SchedKind::Sample,
            4 => SchedKind::Start,
            5 => SchedKind::Wakeup,
            _ => SchedKind::Takeover,
        }
    }
}

/// The events of one stretch of event order, as the sorted runs that different blocks have of it.
pub struct Round<'a>(Vec<&'a [SchedEvent]>);

impl Round<'_> {
    /// The wanted events, in event order.
    pub fn merged(&self, is_wanted: impl Fn(&SchedEvent) -> bool) -> Vec<SchedEvent> {
        let mut merged = Vec::with_capacity(self.0.iter().map(|run| run.len()).sum());
        for wanted in self.0.iter().flat_map(|run| run.split(|event| !is_wanted(event))) {
            merged.extend_from_slice(wanted);
        }
        // A stable sort finds the ordered runs, and only merges them.
        merged.sort();
        merged
    }
}

/// Cuts the events of all `blocks`, each of which is sorted, into rounds that follow one another in event order.
/// That takes only a few searches, and each round can be merged on a thread of its own.
pub fn sched_rounds<'a>(blocks: impl Iterator<Item = &'a [SchedEvent]>) -> impl Iterator<Item = Round<'a>> {
    /// The most events that one round takes from a block, so that the round fits in the CPU cache and in one batch.
    const CHUNK: usize = 8000;
    let mut waiting: BinaryHeap<_> = blocks.filter_map(HeapEntry::of).collect();
    std::iter::from_fn(move || {
        let HeapEntry(_, earliest) = waiting.peek()?;
        let (mut last, mut runs) = (earliest[earliest.len().min(CHUNK) - 1], Vec::new());
        while let Some(next) = waiting.peek_mut().filter(|next| next.1[0] <= last) {
            let HeapEntry(_, events) = PeekMut::pop(next);
            last = events.get(CHUNK).map_or(last, |&event| last.min(event));
            runs.push(events);
        }
        for run in &mut runs {
            let (now, later) = run.split_at(run[..run.len().min(CHUNK + 1)].partition_point(|&event| event <= last));
            *run = now;
            waiting.extend(HeapEntry::of(later));
        }
        Some(Round(runs))
    })
}

/// One sorted run of events, keyed by its first. No two blocks share an event, so the key alone orders the heap.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct HeapEntry<'a>(Reverse<SchedEvent>, &'a [SchedEvent]);

impl<'a> HeapEntry<'a> {
    fn of(events: &'a [SchedEvent]) -> Option<Self> {
        Some(HeapEntry(Reverse(*events.first()?), events))
    }
}

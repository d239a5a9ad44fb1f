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

/// A k-way merge: visits the wanted events of all `blocks`, each of which is sorted, in event order and many at a time.
pub fn merge_sched_events<'a, E>(
    blocks: impl Iterator<Item = &'a [SchedEvent]>,
    is_wanted: impl Fn(&SchedEvent) -> bool,
    mut visit: impl FnMut(&[SchedEvent]) -> Result<(), E>,
) -> Result<(), E> {
    /// The most events that one round takes from a block, so that the round fits in the CPU cache.
    const CHUNK: usize = 2048;
    let mut waiting: BinaryHeap<_> = blocks.filter_map(HeapEntry::of).collect();
    let (mut taken, mut merged) = (Vec::new(), Vec::new());
    while let Some(HeapEntry(_, earliest)) = waiting.peek() {
        let mut last = earliest[earliest.len().min(CHUNK) - 1];
        while let Some(next) = waiting.peek_mut().filter(|next| next.1[0] <= last) {
            let HeapEntry(_, events) = PeekMut::pop(next);
            last = events.get(CHUNK).map_or(last, |&event| last.min(event));
            taken.push(events);
        }
        merged.clear();
        for events in taken.drain(..) {
            let (now, later) =
                events.split_at(events[..events.len().min(CHUNK + 1)].partition_point(|&event| event <= last));
            now.split(|event| !is_wanted(event)).for_each(|wanted| merged.extend_from_slice(wanted));
            waiting.extend(HeapEntry::of(later));
        }
        // A stable sort finds the ordered runs, and only merges them.
        merged.sort();
        visit(&merged)?;
    }
    Ok(())
}

/// One sorted run of events, keyed by its first. No two blocks share an event, so the key alone orders the heap.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct HeapEntry<'a>(Reverse<SchedEvent>, &'a [SchedEvent]);

impl<'a> HeapEntry<'a> {
    fn of(events: &'a [SchedEvent]) -> Option<Self> {
        Some(HeapEntry(Reverse(*events.first()?), events))
    }
}

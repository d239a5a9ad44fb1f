//! The records that bear on scheduling, decoded in parallel and given in event order.

use perfql_perfdata::body::{OffCpu, Switch, Task};
use perfql_perfdata::{Record, RecordKind, Sample};
use rayon::prelude::*;

use super::{GlobalIds, Maybe};
use crate::index::{Block, EventRole, Index, Moment, Role, Span, known_cpu, known_id, known_time};

/// How many blocks each thread decodes in a round. It bounds the events in memory.
const BLOCKS_EACH: usize = 3;

/// Bits of a tracepoint's `common_flags`.
const IN_HARD_INTERRUPT: u64 = 0x08 | 0x40;
const IN_SOFT_INTERRUPT: u64 = 0x10;

/// Of `prev_state`. With none of them set the thread can still run, in every layout since Linux 2.6.
const SLEEPING_STATES: u64 = 0xff;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    In,
    Sleep,
    Preemption,
    /// `other` has started the thread.
    Fork,
    Exit,
    /// `other` wakes the thread, or an interrupt does while `other` is on the CPU.
    Wakeup,
    SoftInterruptWakeup,
    HardInterruptWakeup,
    RunningSample,
    LeavingSample,
    /// Its stack is that of the wait that has just ended.
    OffCpuSample,
    /// The CPU's buffer has room again, after dropping records.
    Loss,
    /// A record that tells only that the CPU's buffer took it.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Event {
    pub time: u64,
    pub seq: u64,
    pub thread: Maybe,
    pub other: Maybe,
    pub sample: u32,
    /// `u16::MAX` if it was not recorded.
    pub cpu: u16,
    pub kind: Kind,
}

/// Blocks overlap in time, so each round passes on only what is earlier than every block still to come.
pub(super) fn in_order(index: &Index, ids: &GlobalIds, purposes: &[EventRole], mut visit: impl FnMut(&Event) + Send) {
    let mut blocks: Vec<(u64, &Block)> =
        index.blocks.iter().filter_map(|block| Some((block.first_time()?, block))).collect();
    blocks.sort_by_key(|(time, _)| *time);
    let (mut waiting, mut due): (Vec<Event>, Vec<Event>) = Default::default();
    let mut rest = &blocks[..];
    while !rest.is_empty() {
        // While one block's events keep the others waiting, rounds grow, so that nothing is sorted many times over.
        let count = (BLOCKS_EACH * rayon::current_num_threads()).max(waiting.len() >> 15).min(rest.len());
        let (round, later) = rest.split_at(count);
        rest = later;
        let decode = || {
            let decoded: Vec<_> =
                round.par_iter().map(|(_, block)| Decoder::decode(index, ids, purposes, block)).collect();
            decoded.into_iter().for_each(|events| waiting.extend(events));
            // The sort must be stable, because one record may give several events.
            waiting.sort_by_key(|event| (event.time, event.seq));
        };
        rayon::join(decode, || due.drain(..).for_each(|event| visit(&event)));
        let limit = rest.first().map_or(u64::MAX, |(time, _)| *time);
        due.extend(waiting.drain(..waiting.partition_point(|event| event.time < limit)));
    }
    due.iter().for_each(visit);
}

struct Decoder<'a> {
    index: &'a Index,
    ids: &'a GlobalIds,
    purposes: &'a [EventRole],
    events: Vec<Event>,
    /// A direct-mapped cache of threads by tid.
    recent: [(i32, Span, Maybe); 64],
}

impl<'a> Decoder<'a> {
    fn decode(index: &'a Index, ids: &'a GlobalIds, purposes: &'a [EventRole], block: &Block) -> Vec<Event> {
        let mut decoder = Decoder { index, ids, purposes, events: Vec::new(), recent: [Default::default(); 64] };
        let mut ordinal = block.first_sample as u32;
        for (seq, record) in index.data.records(block) {
            if let Some((event, sample)) = index.data.sample(&record) {
                decoder.sample(seq, event, &sample, ordinal);
                ordinal += 1;
            } else if record.kind.is_from_kernel() {
                decoder.side_band(seq, &record);
            }
        }
        decoder.events
    }

    /// The idle task is no thread here: it has one tid on every CPU.
    #[inline]
    fn thread(&mut self, tid: Option<i32>, moment: Moment) -> Maybe {
        let Some(tid) = known_id(tid).filter(|tid| *tid != 0) else { return Maybe::NONE };
        let (known, span, thread) = &mut self.recent[tid as usize % 64];
        if *known != tid || !span.contains(moment) {
            (*known, *span) = (tid, Span::ALWAYS);
            *thread = self.index.threads.at(tid, moment, span).map_or(Maybe::NONE, |state| Maybe::of(state.utid));
        }
        *thread
    }

    fn by_global_id(&self, id: i32, moment: Moment) -> Maybe {
        self.ids.thread(self.index, id, moment).map_or(Maybe::NONE, Maybe::of)
    }

    #[inline]
    fn sample(&mut self, seq: u64, event: usize, sample: &Sample, ordinal: u32) {
        let Some(time) = known_time(sample.time()) else { return };
        let (moment, roles) = (Moment::new(time, seq), &self.index.data.roles);
        let thread = self.thread(sample.tid(), moment);
        let plain = Event { thread, sample: ordinal, ..blank(moment, known_cpu(sample.cpu())) };
        match roles.get(event) {
            // The samples of --syscalls have no stack, and must not stand for where the thread runs.
            Role::Running if self.purposes[event] == EventRole::Bookkeeping => {}
            Role::Running => self.add_running(Event { kind: Kind::RunningSample, ..plain }),
            Role::Leaving => self.events.push(Event { kind: Kind::LeavingSample, ..plain }),
            Role::Repeat => {}
            Role::OffCpu => {
                let own = sample.raw().and_then(|raw| OffCpu::read(raw, self.index.header().endian));
                let thread = own.map_or(thread, |own| self.thread(Some(own.tid), moment));
                self.events.push(Event { kind: Kind::OffCpuSample, thread, ..plain });
            }
            role @ (Role::Switch | Role::Wakeup) => {
                let Some(fields) = roles.fields(event, sample) else { return };
                // A thread that is being torn down has lost its tid.
                let current = if thread == Maybe::NONE { self.by_global_id(fields.current, moment) } else { thread };
                let other = self.by_global_id(fields.other, moment);
                if role == Role::Switch {
                    let out = if fields.bits & SLEEPING_STATES == 0 { Kind::Preemption } else { Kind::Sleep };
                    let events = [(Kind::LeavingSample, current), (out, current), (Kind::In, other)];
                    return self.events.extend(events.map(|(kind, thread)| Event { kind, thread, ..plain }));
                }
                let kind = match fields.bits {
                    flags if flags & IN_HARD_INTERRUPT != 0 => Kind::HardInterruptWakeup,
                    flags if flags & IN_SOFT_INTERRUPT != 0 => Kind::SoftInterruptWakeup,
                    _ => Kind::Wakeup,
                };
                self.events.push(Event { kind, thread: other, other: current, ..plain });
            }
        }
    }

    /// Of a streak of samples only the first and the last matter.
    #[inline]
    fn add_running(&mut self, event: Event) {
        let is_alike = |earlier: &Event| {
            (earlier.kind, earlier.thread, earlier.cpu) == (event.kind, event.thread, event.cpu)
                && earlier.time <= event.time
        };
        match self.events.as_mut_slice() {
            [.., first, last] if is_alike(first) && is_alike(last) => *last = event,
            _ => self.events.push(event),
        }
    }

    #[inline]
    fn side_band(&mut self, seq: u64, record: &Record) {
        let who = self.index.data.who(record);
        let Some(moment) = who.time.map(|time| Moment::new(time, seq)) else { return };
        let plain = blank(moment, who.cpu);
        let event = match record.kind {
            RecordKind::SWITCH | RecordKind::SWITCH_CPU_WIDE if let Some(switch) = Switch::read(record) => {
                let out = if switch.preempted { Kind::Preemption } else { Kind::Sleep };
                Event {
                    kind: if switch.is_out { out } else { Kind::In },
                    thread: self.thread(who.tid, moment),
                    ..plain
                }
            }
            RecordKind::FORK if let Some(task) = Task::read(record) => {
                let [thread, other] = [task.tid, task.ptid].map(|tid| self.thread(Some(tid), moment));
                Event { kind: Kind::Fork, thread, other, ..plain }
            }
            RecordKind::EXIT if let Some(task) = Task::read(record) => {
                Event { kind: Kind::Exit, thread: self.thread(Some(task.tid), moment), ..plain }
            }
            RecordKind::COMM if let Some(takeover) = self.index.threads.takeover_at(moment) => {
                let [old, new] = [takeover.old, takeover.new].map(Maybe::of);
                self.events.push(Event { kind: Kind::Exit, thread: old, ..plain });
                self.events.push(Event { kind: Kind::Fork, thread: new, other: old, ..plain });
                Event { kind: Kind::In, thread: new, ..plain }
            }
            RecordKind::LOST => Event { kind: Kind::Loss, ..plain },
            _ => plain,
        };
        self.events.push(event);
    }
}

#[inline]
fn blank(moment: Moment, cpu: Option<u32>) -> Event {
    let cpu = cpu.and_then(|cpu| cpu.try_into().ok()).unwrap_or(u16::MAX);
    Event {
        time: moment.time(),
        seq: moment.seq(),
        thread: Maybe::NONE,
        other: Maybe::NONE,
        sample: 0,
        cpu,
        kind: Kind::Other,
    }
}

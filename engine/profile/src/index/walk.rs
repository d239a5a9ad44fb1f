//! The walk over all record headers.
//!
//! Only a record's header says where the next begins. To walk in parallel all the same, each block
//! guesses its first record; a guess is kept only if the block before ends exactly there.

use std::ops::Range;

use perfql_perfdata::{Flaw, Mode, RecordKind, Segment, misc};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::block::TimeRange;
use super::{Block, Data, Moment, Role, SchedEvent, SchedKind, Span, known_id, known_time};
use crate::diagnostic::Diagnostic;

const BLOCK_SIZE: usize = 1 << 20;

/// When each (pid, tid) was first sampled or switched.
pub(super) type FirstSeen = FxHashMap<(i32, i32), Moment>;

#[derive(Default)]
pub(super) struct Walk {
    pub blocks: Vec<Block>,
    /// The records that are neither samples nor switches, and may change what samples mean.
    pub side_band: Vec<Moment>,
    pub first_seen: FirstSeen,
    /// The tids that have switches, or samples that are not wake-ups.
    pub followed: FxHashSet<i32>,
    pub flaws: Vec<Flaw>,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Default)]
struct WalkedBlock {
    block: Block,
    side_band: Vec<Moment>,
    first_seen: FirstSeen,
    /// As `first_seen`, for the tasks that a wake-up found on a CPU. They may be any of the machine's.
    wakers: FirstSeen,
    unknown: u64,
    hardware_traces: u64,
}

pub(super) fn walk(data: &Data) -> Walk {
    let mut walk = Walk::default();
    let (mut samples, mut unknown, mut hardware_traces) = (0, 0, 0);
    let range = |segment: &Segment, index: usize| index * BLOCK_SIZE..segment.len().min((index + 1) * BLOCK_SIZE);
    let guesses_of = |(number, (_, segment)): (usize, &(u64, Segment))| -> Vec<Option<WalkedBlock>> {
        let guess = |scratch: &mut Vec<SchedEvent>, index| {
            let starts = guess_first_record(segment, range(segment, index))?..range(segment, index).end;
            Some(walk_block(data, number, starts, scratch))
        };
        (0..segment.len().div_ceil(BLOCK_SIZE)).into_par_iter().map_init(Vec::new, guess).collect()
    };
    let guesses: Vec<_> = data.segments().par_iter().enumerate().map(guesses_of).collect();
    for (number, ((_, segment), guesses)) in data.segments().iter().zip(guesses).enumerate() {
        let mut next = 0;
        for (index, guess) in guesses.into_iter().enumerate() {
            let end = range(segment, index).end;
            let right_guess = guess.filter(|guess| guess.block.bytes.start == next);
            let mut walked = right_guess.unwrap_or_else(|| walk_block(data, number, next..end, &mut Vec::new()));
            next = walked.block.bytes.end;
            (walked.block.number, walked.block.first_sample) = (walk.blocks.len(), samples);
            samples += walked.block.samples;
            unknown += walked.unknown;
            hardware_traces += walked.hardware_traces;
            walk.blocks.push(walked.block);
            walk.side_band.append(&mut walked.side_band);
            walk.followed.extend(walked.first_seen.keys().map(|(_, tid)| *tid));
            for (task, moment) in walked.first_seen.into_iter().chain(walked.wakers) {
                note_seen(&mut walk.first_seen, task, moment);
            }
            if next < end {
                break;
            }
        }
        walk.flaws.extend(segment.flaws(next));
    }
    walk.diagnostics.extend(walk.flaws.iter().map(Diagnostic::from));
    if unknown > 0 {
        let message = format!("{unknown} records of unknown types were stepped over; SELECT * FROM records lists them");
        walk.diagnostics.push(Diagnostic::info("unknown_records", unknown, message));
    }
    if hardware_traces > 0 {
        let message =
            "the hardware trace in this profile is not decoded; turn it into samples with `perf inject --itrace`";
        walk.diagnostics.push(Diagnostic::warning("hardware_trace", hardware_traces, message.into()));
    }
    walk
}

fn guess_first_record(segment: &Segment, range: Range<usize>) -> Option<usize> {
    const LARGEST_RECORD: usize = 1 << 16;
    const PLAUSIBLE_RECORDS: usize = 8;
    let is_plausible = |&start: &usize| {
        let records = segment.records(start..segment.len()).take(PLAUSIBLE_RECORDS);
        start == 0
            || records.take_while(|record| record.kind.name().is_some() && record.size() % 8 == 0).count()
                == PLAUSIBLE_RECORDS
    };
    range.take(LARGEST_RECORD).step_by(8).find(is_plausible)
}

#[inline(never)]
fn note_seen(first_seen: &mut FirstSeen, task: (i32, i32), moment: Moment) {
    let first = first_seen.entry(task).or_insert(moment);
    *first = moment.min(*first);
}

/// A direct-mapped cache in front of [`FirstSeen`], which spares most records a hash lookup.
struct RecentlySeen([((i32, i32), Moment); 64]);

impl RecentlySeen {
    #[inline(always)]
    fn note(&mut self, first_seen: &mut FirstSeen, pid: Option<i32>, tid: Option<i32>, moment: Moment) {
        let Some(task) = known_id(pid).zip(known_id(tid)) else { return };
        let recent = &mut self.0[task.1 as usize % 64];
        if recent.0 != task || moment < recent.1 {
            note_seen(first_seen, task, moment);
            *recent = (task, moment);
        }
    }
}

/// Walks the records that start in `starts` of segment `number`. `sched_events` is a scratch buffer.
fn walk_block(data: &Data, number: usize, starts: Range<usize>, sched_events: &mut Vec<SchedEvent>) -> WalkedBlock {
    let (base, segment) = &data.segments()[number];
    let mut walked = WalkedBlock::default();
    let mut block = Block { segment: number, ..Block::default() };
    let [mut recent, mut recent_wakers] = [(); 2].map(|()| RecentlySeen([((-1, -1), Moment::FIRST); 64]));
    sched_events.clear();
    let mut add_sched_event = |moment, kind| {
        if data.has_switches {
            sched_events.push(SchedEvent::new(moment, kind));
        }
    };
    // The previous record's task, CPU and moment, if it was a sample. Otherwise the moment is `Moment::LAST`.
    let (mut last_sampled, mut last_sample_moment) = (Default::default(), Moment::LAST);
    let mut records = segment.records(starts.clone());
    while let Some(record) = records.next() {
        let seq = base + record.offset as u64;
        if record.kind == RecordKind::SAMPLE {
            let Some((event, sample)) = data.events.sample(&record) else {
                block.unreadable += 1;
                continue;
            };
            let (sampled, moment) = (sample.origin(), data.moment(sample.time(), seq));
            let (mut count, mut last_time) = (1, sample.time());
            let role = data.roles.get(event);
            if role == Role::Running {
                if sampled != last_sampled || moment < last_sample_moment {
                    recent.note(&mut walked.first_seen, sample.pid(), sample.tid(), moment);
                    add_sched_event(moment, SchedKind::Sample);
                }
                records.take_alike_samples(&record, &sample, Span::ALWAYS.end_time(moment), |alike| {
                    (count, last_time) = (count + 1, Some(alike.time));
                });
                (last_sampled, last_sample_moment) = (sampled, data.moment(last_time, seq));
            } else {
                match role {
                    Role::Wakeup | Role::Repeat => {
                        recent_wakers.note(&mut walked.wakers, sample.pid(), sample.tid(), moment)
                    }
                    _ => recent.note(&mut walked.first_seen, sample.pid(), sample.tid(), moment),
                }
                match role {
                    Role::Wakeup => add_sched_event(moment, SchedKind::Wakeup),
                    Role::Switch => add_sched_event(moment, SchedKind::Out),
                    _ => {}
                }
                if role == Role::Switch {
                    last_sample_moment = Moment::LAST;
                }
            }
            block.samples += count;
            block.sample_times.add(known_time(sample.time()));
            block.sample_times.add(known_time(last_time));
            block.events |= 1 << (event % 64);
            block.has_kernel_samples |= record.mode() == Mode::Kernel;
            let [start, end] = [record.offset, records.offset()].map(|offset| (offset - starts.start) as u32);
            match block.sample_ranges.last_mut() {
                Some(range) if range.end == start => range.end = end,
                _ => {
                    block.sample_ranges.push(start..end);
                    block.sampled_times.extend(data.has_switches.then(TimeRange::default));
                }
            }
            if let Some(times) = block.sampled_times.last_mut() {
                times.add(Some(moment.time()));
                times.add(Some(data.moment(last_time, seq).time()));
            }
            continue;
        }
        last_sample_moment = Moment::LAST;
        let who = data.who(&record);
        let moment = data.moment(who.time, seq);
        block.times.add(who.time);
        match record.kind {
            RecordKind::SWITCH | RecordKind::SWITCH_CPU_WIDE => {
                block.has_switches_or_exits = true;
                block.has_cpu_wide_switches |= record.kind == RecordKind::SWITCH_CPU_WIDE;
                recent.note(&mut walked.first_seen, who.pid, who.tid, moment);
                add_sched_event(moment, SchedKind::of_switch(record.misc & misc::SWITCH_OUT != 0));
                let mut times = block.times;
                records.take_alike_switches(&record, &data.events, |switch| {
                    let moment = data.moment(Some(switch.time), base + switch.offset as u64);
                    times.add(known_time(Some(switch.time)));
                    recent.note(&mut walked.first_seen, Some(switch.pid), Some(switch.tid), moment);
                    add_sched_event(moment, SchedKind::of_switch(switch.is_out));
                });
                block.times = times;
            }
            kind => {
                if kind == RecordKind::EXIT {
                    block.has_switches_or_exits = true;
                    add_sched_event(moment, SchedKind::Exit);
                }
                block.unreadable += u64::from(kind.is_compressed());
                walked.unknown += u64::from(kind.name().is_none());
                walked.hardware_traces += u64::from(kind == RecordKind::AUXTRACE);
                if kind.is_from_kernel() || kind == RecordKind::HEADER_BUILD_ID {
                    walked.side_band.push(moment);
                }
            }
        }
    }
    if let Some((first, last)) = block.sample_times.get() {
        block.times.add(Some(first));
        block.times.add(Some(last));
    }
    // A block is a few long ordered runs, which a stable sort only has to merge.
    sched_events.sort();
    block.sched_events = sched_events.as_slice().into();
    block.bytes = starts.start..records.offset();
    block.sample_ranges.shrink_to_fit();
    // Where a good part of the steps have samples, one range for the block picks nearly the same ones.
    if 8 * block.sampled_times.len() > sched_events.len() {
        let mut all = TimeRange::default();
        block.sampled_times.iter().filter_map(|times| times.get()).for_each(|(first, last)| {
            all.add(Some(first));
            all.add(Some(last));
        });
        block.sampled_times = vec![all];
    }
    WalkedBlock { block, ..walked }
}

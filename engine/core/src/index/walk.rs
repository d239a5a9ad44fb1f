//! The walk over all record headers.
//!
//! Only a record's header says where the next begins. To walk in parallel all the same, each block
//! guesses its first record; a guess is kept only if the block before ends exactly there.

use std::ops::{Range, RangeInclusive};

use perfql_perfdata::{Mode, RecordKind, Segment, misc};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Data, Moment, Span, Turn, TurnKind, known_id, known_time};
use crate::diagnostic::Diagnostic;

const BLOCK_SIZE: usize = 1 << 20;

/// The records that start in one stretch of a file.
#[derive(Clone, Debug, Default)]
pub(crate) struct Block {
    pub(super) segment: usize,
    pub(super) bytes: Range<usize>,
    /// How many readable SAMPLE records come before this block, and how many are in it.
    pub first_sample: usize,
    pub samples: usize,
    /// The stretches that hold nothing else, from the start of `bytes`.
    pub(super) sample_runs: Vec<Range<u32>>,
    pub has_switches_or_exits: bool,
    /// In event order. Empty unless switches were recorded.
    pub turns: Box<[Turn]>,
    pub has_kernel_samples: bool,
    pub has_cpu_wide_switches: bool,
    /// Bit `n % 64` is set if event `n` has a SAMPLE record here.
    pub events: u64,
    pub(super) times: Extent,
    pub(super) sample_times: Extent,
    pub(super) unreadable: u64,
}

impl Block {
    pub fn overlaps(&self, times: &RangeInclusive<i64>) -> bool {
        self.times.get().is_some_and(|(first, last)| first as i64 <= *times.end() && *times.start() <= last as i64)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Extent(u64, u64);

impl Default for Extent {
    fn default() -> Self {
        Extent(u64::MAX, 0)
    }
}

impl Extent {
    #[inline]
    fn add(&mut self, time: Option<u64>) {
        if let Some(time) = time {
            *self = Extent(self.0.min(time), self.1.max(time));
        }
    }

    pub fn get(self) -> Option<(u64, u64)> {
        (self.0 <= self.1).then_some((self.0, self.1))
    }
}

/// When each (pid, tid) was first sampled or switched.
pub(super) type Sightings = FxHashMap<(i32, i32), Moment>;

#[derive(Default)]
pub(super) struct Walk {
    pub blocks: Vec<Block>,
    /// The records that are neither samples nor switches, and may change what samples mean.
    pub side_band: Vec<Moment>,
    pub sightings: Sightings,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Default)]
struct Walked {
    block: Block,
    side_band: Vec<Moment>,
    sightings: Sightings,
    unknown: u64,
    hardware_traces: u64,
}

pub(super) fn walk(data: &Data) -> Walk {
    let mut walk = Walk::default();
    let (mut samples, mut unknown, mut hardware_traces) = (0, 0, 0);
    for (number, (_, segment)) in data.segments().iter().enumerate() {
        let stretch = |index: usize| index * BLOCK_SIZE..segment.len().min((index + 1) * BLOCK_SIZE);
        let guesses: Vec<Option<Walked>> = (0..segment.len().div_ceil(BLOCK_SIZE))
            .into_par_iter()
            .map_init(Vec::new, |turns, index| {
                Some(walk_block(data, number, guess_first_record(segment, stretch(index))?..stretch(index).end, turns))
            })
            .collect();
        let mut next = 0;
        for (index, guess) in guesses.into_iter().enumerate() {
            let end = stretch(index).end;
            let right_guess = guess.filter(|guess| guess.block.bytes.start == next);
            let mut walked = right_guess.unwrap_or_else(|| walk_block(data, number, next..end, &mut Vec::new()));
            next = walked.block.bytes.end;
            walked.block.first_sample = samples;
            samples += walked.block.samples;
            unknown += walked.unknown;
            hardware_traces += walked.hardware_traces;
            walk.blocks.push(walked.block);
            walk.side_band.append(&mut walked.side_band);
            for (task, moment) in walked.sightings {
                sight(&mut walk.sightings, task, moment);
            }
            if next < end {
                break;
            }
        }
        walk.diagnostics.extend(segment.flaws(next).iter().map(Diagnostic::from));
    }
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

fn guess_first_record(segment: &Segment, stretch: Range<usize>) -> Option<usize> {
    const LARGEST_RECORD: usize = 1 << 16;
    const RECORDS_TO_CONVINCE: usize = 8;
    let convinces = |&start: &usize| {
        let records = segment.records(start..segment.len()).take(RECORDS_TO_CONVINCE);
        start == 0
            || records.take_while(|record| record.kind.name().is_some() && record.size() % 8 == 0).count()
                == RECORDS_TO_CONVINCE
    };
    stretch.take(LARGEST_RECORD).step_by(8).find(convinces)
}

#[inline(never)]
fn sight(sightings: &mut Sightings, task: (i32, i32), moment: Moment) {
    let first = sightings.entry(task).or_insert(moment);
    *first = moment.min(*first);
}

/// Spares most records a look at the map of sightings.
struct RecentSightings([((i32, i32), Moment); 64]);

impl RecentSightings {
    #[inline(always)]
    fn note(&mut self, sightings: &mut Sightings, pid: Option<i32>, tid: Option<i32>, moment: Moment) {
        let Some(task) = known_id(pid).zip(known_id(tid)) else { return };
        let recent = &mut self.0[task.1 as usize % 64];
        if recent.0 != task || moment < recent.1 {
            sight(sightings, task, moment);
            *recent = (task, moment);
        }
    }
}

/// `turns` is room to work in.
fn walk_block(data: &Data, number: usize, starts: Range<usize>, turns: &mut Vec<Turn>) -> Walked {
    let (base, segment) = &data.segments()[number];
    let mut walked = Walked::default();
    let mut block = Block { segment: number, ..Block::default() };
    let mut recent = RecentSightings([((-1, -1), Moment::FIRST); 64]);
    turns.clear();
    let mut add_turn = |moment, kind| {
        if data.has_switches {
            turns.push(Turn::new(moment, kind));
        }
    };
    // Who the record before was a sample of, and when. After any other record, it is never.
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
            if sampled != last_sampled || moment < last_sample_moment {
                recent.note(&mut walked.sightings, sample.pid(), sample.tid(), moment);
                add_turn(moment, TurnKind::Sample);
            }
            let (mut count, mut last_time) = (1, sample.time());
            records.take_alike_samples(&record, &sample, Span::ALWAYS.end_time(moment), |alike| {
                (count, last_time) = (count + 1, Some(alike.time));
            });
            (last_sampled, last_sample_moment) = (sampled, data.moment(last_time, seq));
            block.samples += count;
            block.sample_times.add(known_time(sample.time()));
            block.sample_times.add(known_time(last_time));
            block.events |= 1 << (event % 64);
            block.has_kernel_samples |= record.mode() == Mode::Kernel;
            let [start, end] = [record.offset, records.offset()].map(|offset| (offset - starts.start) as u32);
            match block.sample_runs.last_mut() {
                Some(run) if run.end == start => run.end = end,
                _ => block.sample_runs.push(start..end),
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
                recent.note(&mut walked.sightings, who.pid, who.tid, moment);
                add_turn(moment, TurnKind::of_switch(record.misc & misc::SWITCH_OUT != 0));
                let mut times = block.times;
                records.take_alike_switches(&record, &data.events, |switch| {
                    let moment = data.moment(Some(switch.time), base + switch.offset as u64);
                    times.add(known_time(Some(switch.time)));
                    recent.note(&mut walked.sightings, Some(switch.pid), Some(switch.tid), moment);
                    add_turn(moment, TurnKind::of_switch(switch.is_out));
                });
                block.times = times;
            }
            kind => {
                if kind == RecordKind::EXIT {
                    block.has_switches_or_exits = true;
                    add_turn(moment, TurnKind::Exit);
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
    turns.sort();
    block.turns = turns.as_slice().into();
    block.bytes = starts.start..records.offset();
    Walked { block, ..walked }
}

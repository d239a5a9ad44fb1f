//! What each thread was running at any moment. A moment of a thread's CPU time belongs to its nearest sample.

use std::convert::Infallible;
use std::ops::Range;

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Absence, Cause, Life, Maybe, Schedule};
use crate::index::{Block, EventRole};
use crate::resolve::SampleReader;
use crate::{FileError, Recording};

#[derive(Clone, Copy, Debug, Default)]
#[repr(C, packed(4))]
pub(super) struct Stamp {
    pub time: u64,
    pub stack: Maybe,
}

pub struct Timelines {
    /// The samples of the event that measures time, by thread and then by time.
    stamps: Vec<Stamp>,
    /// By `utid`, where its samples start, and then their number.
    starts: Vec<usize>,
    /// The usual time between two samples of a running thread.
    pub(super) spacing: u64,
}

impl Timelines {
    /// Keeps every `stride`th sample, as if the rate had been that much lower.
    pub fn build(recording: &Recording, stride: usize) -> Result<Timelines, FileError> {
        let (index, stacks) = (recording.index()?, recording.stacks()?);
        let read = |block: &Block, visit: &mut dyn FnMut(u32, Stamp)| {
            let mut next_kept = block.first_sample.next_multiple_of(stride);
            let Ok(()) = SampleReader::new(index).read::<Infallible>(block, |sample, alike| {
                if let (EventRole::Time, Some(thread), Some(time)) =
                    (recording.event_roles[sample.event], sample.task.thread, sample.time)
                {
                    let mut keep = |ordinal: usize, time| {
                        if ordinal >= next_kept {
                            next_kept = ordinal + stride;
                            visit(thread.utid, Stamp { time, stack: stacks.of_sample(ordinal).into() });
                        }
                    };
                    keep(sample.ordinal, time);
                    alike.take(|ordinal, alike| keep(ordinal, alike.time));
                }
                Ok(())
            });
        };
        let timed = recording.event_roles.iter().positions(|role| *role == EventRole::Time);
        let wanted = timed.fold(0u64, |bits, event| bits | 1 << (event % 64));
        let blocks = index.blocks.iter().filter(|block| block.events & wanted != 0).collect_vec();

        // Counting first lets each block write its stamps into place, where a sort would need as much memory again.
        let counts_of = |(number, block): (usize, &&Block)| {
            let mut counts: FxHashMap<u32, usize> = FxHashMap::default();
            read(block, &mut |utid, _| *counts.entry(utid).or_default() += 1);
            counts.into_iter().map(move |(utid, count)| (utid, number, count))
        };
        let mut counts: Vec<_> = blocks.par_iter().enumerate().flat_map_iter(counts_of).collect();
        counts.sort_unstable();
        let mut stamps = vec![Stamp::default(); counts.iter().map(|(.., count)| count).sum()];
        let (mut rest, mut starts) = (stamps.as_mut_slice(), vec![0; index.threads.all().len() + 1]);
        let mut places = blocks.iter().map(|_| FxHashMap::default()).collect_vec();
        for (utid, block, count) in counts {
            starts[utid as usize + 1] += count;
            places[block].insert(utid, rest.split_off_mut(..count).unwrap_or_default().iter_mut());
        }
        blocks.par_iter().zip(places).for_each(|(block, mut places)| {
            read(block, &mut |utid, stamp| {
                if let Some(place) = places.get_mut(&utid).and_then(Iterator::next) {
                    *place = stamp;
                }
            });
        });
        let mut rest = stamps.as_mut_slice();
        let threads = starts.iter().map(|&count| rest.split_off_mut(..count).unwrap_or_default()).collect_vec();
        threads.into_par_iter().for_each(|own| own.sort_by_key(|stamp| stamp.time));
        (1..starts.len()).for_each(|utid| starts[utid] += starts[utid - 1]);

        let pairs = starts.windows(2).flat_map(|ends| ends[0] + 1..ends[1]).step_by(1 + stamps.len() / 1000);
        let gaps = pairs.map(|later| stamps[later].time - stamps[later - 1].time).sorted().collect_vec();
        // A quartile, since the gaps of a thread that often sleeps are mostly longer.
        let spacing = gaps.get(gaps.len() / 4).copied().unwrap_or(0);
        Ok(Timelines { stamps, starts, spacing })
    }

    fn of(&self, utid: u32) -> &[Stamp] {
        &self.stamps[self.starts[utid as usize]..self.starts[utid as usize + 1]]
    }

    /// The samples that were taken in `times`.
    pub(super) fn taken_in(&self, utid: u32, times: &Range<u64>) -> &[Stamp] {
        let own = self.of(utid);
        let later = &own[own.partition_point(|stamp| stamp.time < times.start)..];
        &later[..later.partition_point(|stamp| stamp.time <= times.end)]
    }

    /// Cuts a time in which the thread ran without a break where its stack changes. A thread without samples has no stack.
    pub fn pieces(
        &self,
        schedule: &Schedule,
        utid: u32,
        times: Range<u64>,
    ) -> impl Iterator<Item = (Range<u64>, Maybe)> {
        let (own, life, Range { start: first, end: last }) = (self.of(utid), &schedule.lives[utid as usize], times);
        let later = &own[own.partition_point(|stamp| stamp.time <= first).saturating_sub(1)..];
        let cuts = later.iter().enumerate().map(move |(at, stamp)| {
            let until = match later.get(at + 1) {
                None => u64::MAX,
                Some(next) if first <= stamp.time && next.time <= last => u64::midpoint(stamp.time, next.time),
                Some(next) => halfway_in_cpu_time(life, stamp.time, next.time),
            };
            (until, stamp.stack)
        });
        let cuts = cuts.skip_while(move |(until, _)| *until <= first).chain([(u64::MAX, Maybe::NONE)]);
        cuts.scan(first, move |start, (until, stack)| {
            let end = until.min(last);
            (*start < last).then(|| (std::mem::replace(start, end)..end, stack))
        })
    }

    /// For a recording without switches: a thread runs while its samples keep coming, and else waits for something unknown.
    pub(super) fn estimated_schedule(&self, times: Range<u64>) -> Schedule {
        let life = |utid: u32| {
            let (own, half) = (self.of(utid), self.spacing / 2);
            let Some((first, last)) = own.first().zip(own.last()) else { return Life::default() };
            let pauses = own.windows(2).filter(|pair| pair[1].time - pair[0].time > 4 * self.spacing);
            let absences = pauses.map(|pair| {
                let (out, back) = (pair[0].time + half, pair[1].time - half);
                Absence { out, ready: back, back, cause: Some(Cause::Unknown), ..Absence::default() }
            });
            let own_times = first.time.saturating_sub(half).max(times.start)..(last.time + half).min(times.end);
            Life { times: own_times, absences: absences.collect(), ..Life::default() }
        };
        let lives = (0..self.starts.len() as u32 - 1).map(life).collect();
        Schedule { times, lives, ..Schedule::default() }
    }
}

/// The moment at which half of a thread's CPU time between two of its samples has passed.
fn halfway_in_cpu_time(life: &Life, from: u64, to: u64) -> u64 {
    let later = &life.absences[life.position_at(from)..];
    let between = later.iter().take_while(|absence| absence.out < to);
    let absent: u64 = between.clone().map(|absence| absence.back.min(to) - absence.out).sum();
    let mut cut = from + (to - from).saturating_sub(absent) / 2;
    for absence in between {
        if absence.out < cut {
            cut += absence.back.min(to) - absence.out;
        }
    }
    cut.min(to)
}

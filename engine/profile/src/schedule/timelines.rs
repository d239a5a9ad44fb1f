//! What each thread was running at any moment. A moment of a thread's CPU time belongs to its nearest sample.

use std::convert::Infallible;
use std::ops::Range;

use itertools::Itertools;
use rayon::prelude::*;

use super::{Absence, Cause, Life, Maybe, Schedule};
use crate::index::{Block, EventRole};
use crate::resolve::SampleReader;
use crate::{FileError, Recording};

#[derive(Clone, Copy, Debug)]
pub(super) struct Stamp {
    pub time: u64,
    /// Where the next sample takes over.
    until: u64,
    /// An index of the interned stacks.
    pub stack: Maybe,
    utid: u32,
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
    pub fn build(recording: &Recording, schedule: &Schedule) -> Result<Timelines, FileError> {
        let (index, stacks) = (recording.index()?, recording.stacks()?);
        let of_block = |block: &Block| {
            let mut stamps = Vec::new();
            let Ok(()) = SampleReader::new(index).read::<Infallible>(block, |sample, _| {
                if let (EventRole::Time, Some(thread), Some(time)) =
                    (recording.event_roles[sample.event], sample.task.thread, sample.time)
                {
                    let stack = stacks.interned.index_of(sample.ordinal).into();
                    stamps.push(Stamp { time, until: u64::MAX, stack, utid: thread.utid });
                }
                Ok(())
            });
            stamps
        };
        let timed = recording.event_roles.iter().positions(|role| *role == EventRole::Time);
        let wanted = timed.fold(0u64, |bits, event| bits | 1 << (event % 64));
        let blocks = index.blocks.par_iter().filter(|block| block.events & wanted != 0);
        let mut stamps: Vec<Stamp> = blocks.flat_map_iter(of_block).collect();
        stamps.par_sort_by_key(|stamp| (stamp.utid, stamp.time));
        let threads = 0..=index.threads.all().len() as u32;
        let starts = threads.map(|utid| stamps.partition_point(|stamp| stamp.utid < utid)).collect();
        let gaps =
            stamps.windows(2).filter(|pair| pair[0].utid == pair[1].utid).map(|pair| pair[1].time - pair[0].time);
        let gaps = gaps.step_by(1 + stamps.len() / 1000).sorted().collect_vec();
        // A quartile, since the gaps of a thread that often sleeps are mostly longer.
        let spacing = gaps.get(gaps.len() / 4).copied().unwrap_or(0);
        let threads = stamps.par_chunk_by_mut(|a, b| a.utid == b.utid);
        threads.for_each(|own| set_cuts(own, &schedule.lives[own[0].utid as usize]));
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

    /// Cuts a time in which the thread ran where its stack changes. A thread without samples has no stack.
    pub fn pieces(&self, utid: u32, times: Range<u64>) -> impl Iterator<Item = (Range<u64>, Maybe)> {
        let own = self.of(utid);
        let later = own[own.partition_point(|stamp| stamp.until <= times.start)..].iter();
        let cuts = later.map(|stamp| (stamp.until, stamp.stack)).chain([(u64::MAX, Maybe::NONE)]);
        cuts.scan(times.start, move |start, (until, stack)| {
            let end = until.min(times.end);
            (*start < times.end).then(|| (std::mem::replace(start, end)..end, stack))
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

/// Ends each sample's part where half of the CPU time until the next one has passed.
fn set_cuts(stamps: &mut [Stamp], life: &Life) {
    for number in 1..stamps.len() {
        let (from, to) = (stamps[number - 1].time, stamps[number].time);
        let between = &life.absences[life.position_at(from)..life.position_at(to)];
        let absent: u64 = between.iter().map(|absence| absence.back.min(to) - absence.out).sum();
        let mut cut = from + (to - from).saturating_sub(absent) / 2;
        for absence in between {
            if absence.out < cut {
                cut += absence.back.min(to) - absence.out;
            }
        }
        stamps[number - 1].until = cut.min(to);
    }
}

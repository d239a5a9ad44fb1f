//! Shares the time in which threads ran out among their stacks.
//!
//! A thread's running time goes to the samples that were taken in it, pooled over the thread's stretches, since most
//! are shorter than a sampling period. Long stretches have a pool of their own: the clock favors the start of a stretch, which
//! would otherwise dilute them. No sample gets more than its own period, and the rest goes to no stack.

use std::convert::Infallible;

use perfql_perfdata::attr::flag;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Maybe, Schedule, Spinning};
use crate::call_tree::ROOT;
use crate::index::{Block, EventRole, Index};
use crate::processes::Processes;
use crate::resolve::{Frames, SampleReader, Stacks};
use crate::{FileError, Recording};

const LONG_STRETCH: u64 = 10_000_000;
/// How many blocks' shares are held before they are added up.
const BLOCKS_OF_A_WAVE: usize = 64;
const FINE_UNITS: u64 = 1 << 10;

/// A time in fractions of a nanosecond. It is an integer, so that a sum does not depend on the order of its terms.
#[inline]
pub(super) fn fine_time(nanoseconds: f64) -> u64 {
    (nanoseconds * FINE_UNITS as f64 + 0.5) as u64
}

pub(super) fn nanoseconds(fine_time: u128) -> u64 {
    ((fine_time + u128::from(FINE_UNITS / 2)) / u128::from(FINE_UNITS)) as u64
}

/// Which threads and stacks share a row. The first of each set stands for the others. By default none do.
#[derive(Default)]
pub struct Merging {
    /// By the id of a thread's state.
    threads: Vec<u32>,
    stacks: Vec<u32>,
}

impl Merging {
    /// Merges the threads that have one name in one process.
    pub fn of_threads(index: &Index, processes: &Processes) -> Merging {
        let mut firsts = FxHashMap::default();
        let states = index.threads.states().iter();
        let threads = states.map(|it| *firsts.entry((it.name, processes.number_of(it.utid))).or_insert(it.id));
        Merging { threads: threads.collect(), stacks: Vec::new() }
    }

    /// Also merges the running stacks that end in one function, and agree on whether they spin.
    pub fn and_functions(self, stacks: &Stacks, frames: &Frames, spinning: &Spinning) -> Merging {
        let mut functions = FxHashMap::default();
        let function_of = |location| {
            let frame = frames.get(frames.real_of(location).start);
            *functions.entry((frame.object.map(|object| object.id), frame.name())).or_insert(location)
        };
        let function_of = Vec::from_iter(frames.locations().map(function_of));
        let mut firsts = vec![[ROOT; 2]; function_of.len()];
        let first_of = |stack: u32| {
            let function = function_of[stacks.tree.node(stack).frame as usize];
            let first = &mut firsts[function as usize][usize::from(spinning.has(Some(stack)))];
            if *first == ROOT {
                *first = stack;
            }
            *first
        };
        Merging {
            stacks: [ROOT].into_iter().chain((1..stacks.tree.node_count() as u32).map(first_of)).collect(),
            ..self
        }
    }

    #[inline]
    pub(super) fn thread(&self, state: u32) -> u32 {
        self.threads.get(state as usize).copied().unwrap_or(state)
    }

    #[inline]
    pub(super) fn stack(&self, stack: Maybe) -> Maybe {
        stack.get().and_then(|stack| self.stacks.get(stack as usize)).map_or(stack, |first| Maybe::of(*first))
    }
}

/// A thread state's running time in one stack.
#[derive(Clone, Copy)]
pub(super) struct RunningShare {
    pub thread: u32,
    pub stack: Maybe,
    pub time: u64,
}

/// One thread's long stretches, or its short ones.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Pool {
    utid: u32,
    is_long: bool,
}

/// A sample's claim on its pool's time.
struct Claim {
    pool: Pool,
    thread: u32,
    ordinal: usize,
    /// The part of its period that counts, and the time that this stands for.
    period: f64,
    covered: f64,
}

pub(super) struct RunningTime<'a> {
    schedule: &'a Schedule,
    /// The running time that counts in the run, by `utid` and then by [`Pool::is_long`].
    pools: Vec<[f64; 2]>,
}

impl<'a> RunningTime<'a> {
    pub fn new(schedule: &'a Schedule) -> Self {
        RunningTime { schedule, pools: vec![[0.0; 2]; schedule.lives.len()] }
    }

    /// The pool of the stretch that a thread was running at `time`, and a time until which that holds.
    fn pool_at(&self, utid: u32, time: u64) -> (Pool, u64) {
        let life = &self.schedule.lives[utid as usize];
        let (earlier, later) = life.absences.split_at(life.position_at(time));
        let start = earlier.last().map_or(life.times.start, |absence| absence.back);
        let end = later.first().map_or(life.times.end, |absence| absence.out);
        let is_long = end.saturating_sub(start) >= LONG_STRETCH && time >= start;
        (Pool { utid, is_long }, if time < start { start.min(end) } else { end })
    }

    /// Counts running time of the stretch that ends at `end`.
    pub fn add(&mut self, utid: u32, end: u64, nanoseconds: f64) {
        let is_long = self.pool_at(utid, end).0.is_long;
        self.pools[utid as usize][usize::from(is_long)] += nanoseconds;
    }

    #[inline]
    fn read_claims(
        &self,
        index: &Index,
        spans: &[Option<Option<f64>>],
        block: &Block,
        part_at: impl Fn(u32, u64) -> (f64, u64),
        mut visit: impl FnMut(Claim),
    ) {
        // The answers for the last sample, which mostly hold for the next one too.
        let (mut times, mut pool, mut part) = (0..0, Pool { utid: 0, is_long: false }, 0.0);
        let Ok(()) = SampleReader::new(index).read::<Infallible>(block, |sample, alike| {
            let (Some(span), Some(thread), Some(time)) = (spans[sample.event], sample.task.thread, sample.time) else {
                return Ok(());
            };
            let mut claim = |ordinal, time, period: u64| {
                if pool.utid != thread.utid || !times.contains(&time) {
                    let (in_pool, in_part) = (self.pool_at(thread.utid, time), part_at(thread.utid, time));
                    (pool, part, times) = (in_pool.0, in_part.0, time..in_pool.1.min(in_part.1));
                }
                let (period, covered) = (part * period as f64, part * span.unwrap_or(period as f64));
                if part > 0.0 {
                    visit(Claim { pool, thread: thread.id, ordinal, period, covered });
                }
            };
            claim(sample.ordinal, time, sample.period);
            alike.take(|ordinal, alike| claim(ordinal, alike.time, alike.period));
            Ok(())
        });
    }

    /// Gives shares in [`fine_time`], by thread and stack. `part_at` tells how much of a thread's time counts at some
    /// moment, from 0 to 1, and until when that holds.
    pub fn share_out(
        &self,
        recording: &Recording,
        merging: &Merging,
        part_at: impl Fn(u32, u64) -> (f64, u64) + Sync,
    ) -> Result<Vec<RunningShare>, FileError> {
        let (index, stacks, spans) = (recording.index()?, recording.stacks()?, sample_spans(recording));
        let wanted = (0..spans.len()).filter(|event| spans[*event].is_some());
        let wanted = wanted.fold(0u64, |bits, event| bits | 1 << (event % 64));
        let blocks = Vec::from_iter(index.blocks.iter().filter(|block| block.events & wanted != 0));

        let sums_of = |block: &&Block| {
            let mut sums: Vec<(Pool, f64, f64)> = Vec::new();
            self.read_claims(index, &spans, block, &part_at, |claim| match sums.last_mut() {
                Some(last) if last.0 == claim.pool => {
                    (last.1, last.2) = (last.1 + claim.period, last.2 + claim.covered)
                }
                _ => sums.push((claim.pool, claim.period, claim.covered)),
            });
            sums
        };
        let mut claimed = vec![[(0.0, 0.0); 2]; self.pools.len()];
        for wave in blocks.chunks(BLOCKS_OF_A_WAVE) {
            for (pool, period, covered) in wave.par_iter().map(sums_of).collect::<Vec<_>>().into_iter().flatten() {
                let sums = &mut claimed[pool.utid as usize][usize::from(pool.is_long)];
                *sums = (sums.0 + period, sums.1 + covered);
            }
        }

        let (mut shares, mut time_per_period) = (Vec::new(), vec![[0.0; 2]; self.pools.len()]);
        for (utid, kind) in itertools::iproduct!(0..self.pools.len(), 0..2) {
            let (time, (periods, covered)) = (self.pools[utid][kind], claimed[utid][kind]);
            let covered = if periods > 0.0 { covered.min(time) } else { 0.0 };
            time_per_period[utid][kind] = if periods > 0.0 { covered / periods } else { 0.0 };
            let thread = merging.thread(index.threads.last_state(utid as u32));
            shares.push(RunningShare { thread, stack: Maybe::NONE, time: fine_time(time - covered) });
        }
        let shares_of = |block: &&Block| {
            let mut times: FxHashMap<(u32, Maybe), f64> = FxHashMap::default();
            self.read_claims(index, &spans, block, &part_at, |claim| {
                let key = (merging.thread(claim.thread), merging.stack(stacks.of_sample(claim.ordinal).into()));
                let rate = time_per_period[claim.pool.utid as usize][usize::from(claim.pool.is_long)];
                *times.entry(key).or_default() += claim.period * rate;
            });
            times.into_iter().map(|((thread, stack), time)| RunningShare { thread, stack, time: fine_time(time) })
        };
        let mut distinct = 0;
        for wave in blocks.chunks(BLOCKS_OF_A_WAVE) {
            shares.par_extend(wave.par_iter().flat_map_iter(shares_of));
            if 2 * shares.len() > 3 * distinct {
                distinct = add_up(&mut shares);
            }
        }
        add_up(&mut shares);
        shares.retain(|share| share.time > 0);
        shares.shrink_to_fit();
        Ok(shares)
    }
}

/// Leaves one share for each thread and stack, and tells how many those are.
fn add_up(shares: &mut Vec<RunningShare>) -> usize {
    let key = |it: &RunningShare| u64::from(it.thread) << 32 | u64::from(it.stack.get().unwrap_or(ROOT));
    shares.par_sort_unstable_by_key(key);
    shares.dedup_by(|later, earlier| {
        let is_same = key(later) == key(earlier);
        earlier.time = earlier.time.saturating_add(if is_same { later.time } else { 0 });
        is_same
    });
    shares.len()
}

/// For each event: `None` unless it measures time on a CPU, and then the nanoseconds that one sample stands for, if
/// those are not its period.
fn sample_spans(recording: &Recording) -> Vec<Option<Option<f64>>> {
    let span = |(event, role): (&perfql_perfdata::Event, &EventRole)| {
        // A fixed count of cycles says nothing of time, so such samples share all of it.
        let nanoseconds = if event.attr.has(flag::FREQ) { 1e9 / event.attr.period.max(1) as f64 } else { 1e18 };
        (*role == EventRole::Time).then_some((!event.attr.is_clock()).then_some(nanoseconds))
    };
    recording.header().events.iter().zip(&recording.event_roles).map(span).collect()
}

//! A run's length, shared out among threads, states and stacks.
//!
//! A thread's running time goes to the samples that were taken in it, pooled over the thread's stretches, since most
//! are shorter than a sampling period. Long stretches have a pool of their own: the clock favors the start of a stretch, which
//! would otherwise dilute them. No sample gets more than its own period, and the rest goes to no stack.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::convert::Infallible;
use std::ops::Range;

use perfql_perfdata::attr::flag;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Absence, Cause, Load, Maybe, Schedule, Segment, Spinning, State, Timelines, WaitKind, Windows};
use crate::index::{Block, EventRole, Index, Role};
use crate::resolve::{SampleReader, Stacks};
use crate::{FileError, Recording};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// Each moment goes to the one thread that the critical path is in.
    CriticalPath,
    /// Without wake-ups, it is split among the threads that ran.
    Latency,
}

impl Basis {
    pub fn of(index: &Index) -> Basis {
        if index.data.roles.has(Role::Wakeup) { Basis::CriticalPath } else { Basis::Latency }
    }

    pub fn name(self) -> &'static str {
        if self == Basis::CriticalPath { "critical_path" } else { "latency" }
    }
}

/// Why a share may not be what held the run up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    Spinning,
    Polling,
    Deadline,
    Crowded,
}

impl Doubt {
    pub(super) fn of_absence(kind: WaitKind, is_starved: bool) -> Option<Doubt> {
        match kind {
            WaitKind::Poll | WaitKind::Lock => Some(Doubt::Polling),
            WaitKind::Deadline => Some(Doubt::Deadline),
            _ => is_starved.then_some(Doubt::Crowded),
        }
    }

    pub fn name(self) -> &'static str {
        ["spinning", "polling", "deadline", "crowded"][self as usize]
    }
}

/// What some of the run's time went to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Share {
    pub state: State,
    /// The id of the thread's state, which holds its name at the time.
    pub thread: Maybe,
    pub cause: Option<Cause>,
    pub kind: WaitKind,
    /// An index of the interned stacks.
    pub stack: Maybe,
    /// Whether the stack was taken in this time, and is not only the last one before it.
    pub is_exact: bool,
    /// Whether the thread waited for a CPU longer than a wake-up takes.
    pub is_starved: bool,
    /// The recorded thread that had that CPU, as `thread`, and its stack.
    pub rival: Maybe,
    pub rival_stack: Maybe,
}

impl Share {
    const RUNNING: Share = Share {
        state: State::Running,
        thread: Maybe::NONE,
        cause: None,
        kind: WaitKind::Unknown,
        stack: Maybe::NONE,
        is_exact: false,
        is_starved: false,
        rival: Maybe::NONE,
        rival_stack: Maybe::NONE,
    };

    pub fn doubt(&self, spinning: &Spinning) -> Option<Doubt> {
        let spins = self.state == State::Running && spinning.has(self.stack.get());
        spins.then_some(Doubt::Spinning).or(Doubt::of_absence(self.kind, self.is_starved))
    }
}

const LONG_STRETCH: u64 = 10_000_000;

/// A stretch that counts in the run, and the thread that ran in it.
type RunningStretch = (Range<u64>, u32);

struct Tally<'a> {
    index: &'a Index,
    stacks: &'a Stacks,
    windows: &'a Windows,
    shares: FxHashMap<Share, f64>,
    /// The shares of running threads, which are nearly as many as the samples.
    sampled: Vec<Sampled>,
    /// The stacks' indexes in the order of their ids, which unlike those do not depend on how threads interned them.
    stacks_by_id: Vec<u32>,
    schedule: &'a Schedule,
    /// By [`Schedule::pool_at`]: the running time that counts in the run.
    running: Vec<f64>,
}

/// A thread state's running time in one stack.
#[derive(Clone, Copy, Default)]
struct Sampled {
    /// Until the pools are shared out, twice this, and one more for the pool of long stretches.
    thread: u32,
    /// The stack's place in [`Tally::stacks_by_id`].
    stack: Maybe,
    time: f64,
}

/// Each share with its nanoseconds, which add up to the length of `windows` exactly. `timelines` is called only if a rival
/// has to be named.
pub fn wall_shares<'a>(
    recording: &Recording,
    schedule: &Schedule,
    timelines: impl FnOnce() -> Result<&'a Timelines, FileError>,
    windows: &Windows,
    only_pid: Option<i32>,
) -> Result<Vec<(Share, u64)>, FileError> {
    let index = recording.index()?;
    if schedule.times.is_empty() {
        return Ok(Vec::new());
    }
    let running = vec![0.0; 2 * schedule.lives.len()];
    let stacks = recording.stacks()?;
    let mut ids = Vec::from_iter(stacks.interned.lists.iter().map(|list| list.id).zip(0..));
    ids.par_sort_unstable();
    let stacks_by_id = ids.into_iter().map(|(_, stack)| stack).collect();
    let mut tally = Tally {
        index,
        stacks,
        windows,
        schedule,
        shares: FxHashMap::default(),
        sampled: Vec::new(),
        stacks_by_id,
        running,
    };
    let end = schedule.path_end(index, recording.processes()?, only_pid);
    if let Some(end) = end.filter(|_| Basis::of(index) == Basis::CriticalPath) {
        let (stretches, starved) = tally.follow_path(schedule, end.utid);
        tally.name_rivals(schedule, &starved, timelines)?;
        tally.share_running(recording, |utid, time| {
            // The stretches are in the order of the walk, which is backwards.
            let stretch = stretches.get(stretches.partition_point(|(times, _)| time < times.start));
            f64::from(stretch.is_some_and(|(times, thread)| time <= times.end && *thread == utid))
        });
    } else {
        let load = schedule.load(index, only_pid);
        tally.split_by_load(schedule, &load, only_pid);
        tally.share_running(recording, |_, time| {
            f64::from(windows.contains(time)) / f64::from(load.at(time).running.max(1))
        });
    }
    Ok(tally.rounded(windows.length()))
}

impl Schedule {
    /// Twice the `utid`, and one more if the stretch that the thread was running at `time` is long.
    fn pool_at(&self, utid: u32, time: u64) -> u32 {
        let life = &self.lives[utid as usize];
        let (earlier, later) = life.absences.split_at(life.position_at(time));
        let start = earlier.last().map_or(life.times.start, |absence| absence.back);
        let end = later.first().map_or(life.times.end, |absence| absence.out);
        2 * utid + u32::from(end.saturating_sub(start) >= LONG_STRETCH && time >= start)
    }
}

impl Tally<'_> {
    /// A wait with no stack of its own gets none: the function that was sampled before it may have returned long since.
    fn share_of(&self, segment: &Segment) -> Share {
        let Segment { times, utid, state, cause, sample, is_exact, kind, .. } = segment.clone();
        let sample = sample.filter(|_| is_exact || state == State::Preempted);
        Share {
            state,
            thread: utid.map(|utid| self.index.threads.state_at(utid, times.start)).into(),
            cause,
            kind,
            stack: sample.and_then(|sample| self.stacks.interned.index_of(sample as usize)).into(),
            is_exact,
            is_starved: segment.is_starved(),
            ..Share::RUNNING
        }
    }

    fn add(&mut self, share: Share, nanoseconds: u64) {
        *self.shares.entry(share).or_default() += nanoseconds as f64;
    }

    /// Gives the running stretches in the order of the walk, and the long waits for a CPU in order of time.
    fn follow_path(&mut self, schedule: &Schedule, last: u32) -> (Vec<RunningStretch>, Vec<Segment>) {
        let (mut stretches, mut starved) = (Vec::new(), Vec::new());
        schedule.walk_run(last, self.windows, |segment| {
            let length = segment.times.end - segment.times.start;
            match (segment.state, segment.utid) {
                (State::Running, Some(utid)) => {
                    self.running[schedule.pool_at(utid, segment.times.end) as usize] += length as f64;
                    stretches.push((segment.times, utid));
                }
                _ if segment.is_starved() => starved.push(segment),
                _ => self.add(self.share_of(&segment), length),
            }
        });
        starved.reverse();
        (stretches, starved)
    }

    fn name_rivals<'t>(
        &mut self,
        schedule: &Schedule,
        starved: &[Segment],
        timelines: impl FnOnce() -> Result<&'t Timelines, FileError>,
    ) -> Result<(), FileError> {
        let mut unnamed = Vec::from_iter(starved.iter().map(|segment| segment.times.end - segment.times.start));
        let rivals = schedule.rivals(starved);
        if !rivals.is_empty() {
            let timelines = timelines()?;
            for (number, times, utid) in rivals {
                let (share, rival) = (self.share_of(&starved[number]), self.index.threads.state_at(utid, times.start));
                unnamed[number] -= times.end - times.start;
                for (times, rival_stack) in timelines.pieces(utid, times) {
                    self.add(Share { rival: Maybe::of(rival), rival_stack, ..share }, times.end - times.start);
                }
            }
        }
        starved.iter().zip(unnamed).for_each(|(segment, length)| self.add(self.share_of(segment), length));
        Ok(())
    }

    /// Time in which threads ran is split evenly among them. Other time goes to the absence that ends first: a
    /// preemption if there is one, and else a wait.
    fn split_by_load(&mut self, schedule: &Schedule, load: &Load, only_pid: Option<i32>) {
        let mut share_before = vec![0.0];
        for (times, step) in load.steps() {
            let each =
                if step.running == 0 { 0.0 } else { self.windows.overlap(&times) as f64 / f64::from(step.running) };
            share_before.push(share_before[share_before.len() - 1] + each);
        }
        let (mut preempted, mut blocked) = (Absent::default(), Absent::default());
        for (utid, life) in schedule.counted_lives(self.index, only_pid) {
            for interval in life.intervals().filter(|interval| interval.state == State::Running) {
                let [start, end] =
                    [interval.times.start, interval.times.end].map(|time| share_before[load.position(time)]);
                self.running[schedule.pool_at(utid, interval.times.end) as usize] += end - start;
            }
            for absence in &life.absences {
                blocked.add(absence.out..absence.ready, utid, absence);
                preempted.add(absence.ready..absence.back, utid, absence);
            }
        }
        [&mut preempted, &mut blocked].into_iter().for_each(Absent::sort);
        for (times, step) in load.steps().filter(|(_, step)| step.running == 0) {
            let (state, absent) =
                if step.preempted > 0 { (State::Preempted, &mut preempted) } else { (State::Blocked, &mut blocked) };
            let (utid, absence) = absent.first_to_end(times.start).unzip();
            let cause =
                (state == State::Blocked).then(|| absence.and_then(|wait| wait.cause).unwrap_or(Cause::Unknown));
            let (sample, is_exact) = (absence.and_then(Absence::sample), absence.is_some_and(Absence::is_exact));
            let (length, kind) = (self.windows.overlap(&times), WaitKind::Unknown);
            let segment = Segment { times, utid, state, cause, sample, is_exact, kind, cpu: 0, holds_up: None };
            self.add(self.share_of(&segment), length);
        }
    }

    /// `part` tells how much of a thread's time counts at some moment, from 0 to 1.
    fn share_running(&mut self, recording: &Recording, part: impl Fn(u32, u64) -> f64 + Sync) {
        let (index, stacks, schedule, spans) = (self.index, self.stacks, self.schedule, sample_spans(recording));
        let wanted =
            (0..spans.len()).filter(|event| spans[*event].is_some()).fold(0u64, |bits, event| bits | 1 << (event % 64));
        let mut places = vec![0; self.stacks_by_id.len()];
        (0..).zip(&self.stacks_by_id).for_each(|(place, &stack)| places[stack as usize] = place);
        // Each sample gets its part of its period first. There is room for what no sample covers.
        let mut sampled = Vec::with_capacity(index.sample_count() + self.running.len());
        sampled.resize(index.sample_count(), Sampled::default());
        let mut rest = sampled.as_mut_slice();
        let blocks = index.blocks.iter().map(|block| (block, rest.split_off_mut(..block.samples).unwrap_or_default()));
        // `of_block` gives each pool's sum of periods, and of the time that the samples stand for.
        let of_block = |(block, slots): (&Block, &mut [Sampled])| {
            let mut sums: FxHashMap<u32, (f64, f64)> = FxHashMap::default();
            let Ok(()) = SampleReader::new(index).read::<Infallible>(block, |sample, _| {
                if let (Some(span), Some(thread), Some(time)) = (spans[sample.event], sample.task.thread, sample.time) {
                    let (part, period, pool) =
                        (part(thread.utid, time), sample.period as f64, schedule.pool_at(thread.utid, time));
                    let (sum, slot) = (sums.entry(pool).or_default(), &mut slots[sample.ordinal - block.first_sample]);
                    *sum = (sum.0 + part * period, sum.1 + part * span.unwrap_or(period));
                    let stack = stacks
                        .interned
                        .index_of(sample.ordinal)
                        .map_or(Maybe::NONE, |it| Maybe::of(places[it as usize]));
                    *slot = Sampled { thread: 2 * thread.id + pool % 2, stack, time: slot.time + part * period };
                }
                Ok(())
            });
            sums
        };
        let blocks = Vec::from_iter(blocks.filter(|(block, _)| block.events & wanted != 0));
        let mut totals = vec![(0.0, 0.0); self.running.len()];
        for (pool, (period, covered)) in blocks.into_par_iter().map(of_block).collect::<Vec<_>>().into_iter().flatten()
        {
            totals[pool as usize] = (totals[pool as usize].0 + period, totals[pool as usize].1 + covered);
        }
        sampled.retain_mut(|sample| {
            if sample.time > 0.0 {
                let pool = (2 * index.threads.state(sample.thread / 2).utid + sample.thread % 2) as usize;
                sample.time = sample.time / totals[pool].0 * totals[pool].1.min(self.running[pool]);
                sample.thread /= 2;
            }
            sample.time > 0.0
        });
        for (pool, (&time, (periods, covered))) in (0..).zip(self.running.iter().zip(totals)) {
            let uncovered = if periods > 0.0 { time - covered } else { time };
            if uncovered > 0.0 {
                sampled.push(Sampled {
                    thread: index.threads.last_state(pool / 2),
                    stack: Maybe::NONE,
                    time: uncovered,
                });
            }
        }
        let key = |it: &Sampled| u64::from(it.thread) << 32 | it.stack.get().map_or(0, |place| u64::from(place) + 1);
        sampled.par_sort_unstable_by_key(key);
        sampled.dedup_by(|later, earlier| {
            let is_same = key(later) == key(earlier);
            earlier.time += if is_same { later.time } else { 0.0 };
            is_same
        });
        sampled.shrink_to_fit();
        self.sampled = sampled;
    }

    /// Rounds the running sum and not each share, so that no nanosecond is lost.
    fn rounded(self, length: u64) -> Vec<(Share, u64)> {
        let mut shares = Vec::from_iter(self.shares.into_iter().filter(|(_, time)| *time > 0.0));
        // The indexes of stacks depend on how many threads interned them, and their ids do not.
        let id = |stack: Maybe| stack.get().map(|stack| self.stacks.interned.lists[stack as usize].id);
        shares.sort_unstable_by_key(|(share, _)| {
            (Share { stack: Maybe::NONE, rival_stack: Maybe::NONE, ..*share }, id(share.stack), id(share.rival_stack))
        });
        let (count, mut sum, mut given) = (self.sampled.len() + shares.len(), 0.0, 0);
        let running = self.sampled.iter().map(|&Sampled { thread, stack, time }| {
            let stack = stack.get().map(|place| self.stacks_by_id[place as usize]);
            (
                Share { thread: Maybe::of(thread), stack: stack.into(), is_exact: stack.is_some(), ..Share::RUNNING },
                time,
            )
        });
        let rounded = running.chain(shares).zip(1..).map(|((share, time), number)| {
            sum += time;
            let until = if number == count { length } else { (f64::round(sum) as u64).clamp(given, length) };
            (share, until - std::mem::replace(&mut given, until))
        });
        let mut kept = Vec::with_capacity(count);
        kept.extend(rounded.filter(|(_, time)| *time > 0));
        kept
    }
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

/// The absences in one state, to be asked about rising times.
#[derive(Default)]
struct Absent<'a> {
    all: Vec<(Range<u64>, u32, &'a Absence)>,
    /// How many of `all` have begun.
    begun: usize,
    /// The first to end and, of equals, the last to begin. Each has its index in `all`.
    open: BinaryHeap<(Reverse<u64>, usize)>,
}

impl<'a> Absent<'a> {
    fn add(&mut self, times: Range<u64>, utid: u32, absence: &'a Absence) {
        self.all.extend((!times.is_empty()).then_some((times, utid, absence)));
    }

    fn sort(&mut self) {
        self.all.par_sort_by_key(|(times, ..)| times.start);
    }

    fn first_to_end(&mut self, time: u64) -> Option<(u32, &'a Absence)> {
        while let Some((times, ..)) = self.all.get(self.begun).filter(|(times, ..)| times.start <= time) {
            self.open.extend((times.end > time).then_some((Reverse(times.end), self.begun)));
            self.begun += 1;
        }
        while self.open.peek().is_some_and(|(Reverse(end), _)| *end <= time) {
            self.open.pop();
        }
        self.open.peek().map(|(_, number)| (self.all[*number].1, self.all[*number].2))
    }
}

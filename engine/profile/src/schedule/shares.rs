//! A run's length, shared out among threads, states and stacks.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::running_time::{Merging, RunningShare, RunningTime, fine_time, nanoseconds};
use super::{Absence, Cause, Load, Maybe, Schedule, Segment, Spinning, State, Timelines, WaitKind, Windows};
use crate::index::{Index, Role};
use crate::resolve::Stacks;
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

/// A stretch that counts in the run, and the thread that ran in it.
type RunningStretch = (Range<u64>, u32);

struct Tally<'a> {
    index: &'a Index,
    stacks: &'a Stacks,
    windows: &'a Windows,
    merging: &'a Merging,
    /// All but those of running threads.
    shares: FxHashMap<Share, f64>,
    running: RunningTime<'a>,
}

/// Shares with their nanoseconds, which add up to the length of the run exactly.
#[derive(Default)]
pub struct WallShares {
    /// These may be nearly as many as the samples, so they are kept in a smaller form.
    running: Vec<RunningShare>,
    others: Vec<(Share, u64)>,
}

impl WallShares {
    /// `timelines` is called only if a rival has to be named.
    pub fn build<'a>(
        recording: &Recording,
        schedule: &Schedule,
        timelines: impl FnOnce() -> Result<&'a Timelines, FileError>,
        windows: &Windows,
        merging: &Merging,
        only_pid: Option<i32>,
    ) -> Result<WallShares, FileError> {
        if schedule.times.is_empty() {
            return Ok(WallShares::default());
        }
        let (index, stacks, running) = (recording.index()?, recording.stacks()?, RunningTime::new(schedule));
        let mut tally = Tally { index, stacks, windows, merging, shares: FxHashMap::default(), running };
        let end = schedule.path_end(index, recording.processes()?, only_pid);
        let running = if let Some(end) = end.filter(|_| Basis::of(index) == Basis::CriticalPath) {
            let (stretches, starved) = tally.follow_path(schedule, end.utid);
            tally.name_rivals(schedule, &starved, timelines)?;
            tally.running.share_out(recording, merging, |utid, time| {
                // The stretches are in the order of the walk, which is backwards.
                let at = stretches.partition_point(|(times, _)| time < times.start);
                match stretches.get(at) {
                    Some((times, thread)) if time <= times.end => (f64::from(*thread == utid), times.end),
                    _ => (0.0, stretches[..at].last().map_or(u64::MAX, |(next, _)| next.start)),
                }
            })?
        } else {
            let load = schedule.load(index, only_pid);
            tally.split_by_load(schedule, &load, only_pid);
            tally.running.share_out(recording, merging, |_, time| {
                let (step, end) = load.step_at(time);
                (f64::from(windows.contains(time)) / f64::from(step.running.max(1)), end.min(windows.next_edge(time)))
            })?
        };
        let mut others = Vec::from_iter(tally.shares.into_iter().map(|(share, time)| (share, fine_time(time))));
        others.sort_unstable();
        let mut shares = WallShares { running, others };
        shares.round(windows.length());
        Ok(shares)
    }

    /// Turns [`fine_time`] into nanoseconds. It rounds the running sum and not each share, so that none is lost.
    fn round(&mut self, length: u64) {
        self.others.retain(|(_, time)| *time > 0);
        let (count, mut sum, mut given) = (self.count(), 0, 0);
        let times = self.running.iter_mut().map(|it| &mut it.time).chain(self.others.iter_mut().map(|(_, time)| time));
        for (time, number) in times.zip(1..) {
            sum += u128::from(*time);
            let until = if number == count { length } else { nanoseconds(sum).clamp(given, length) };
            *time = until - std::mem::replace(&mut given, until);
        }
        self.running.retain(|share| share.time > 0);
        self.others.retain(|(_, time)| *time > 0);
    }

    pub fn count(&self) -> usize {
        self.running.len() + self.others.len()
    }

    pub fn get(&self, number: usize) -> (Share, u64) {
        let Some(&RunningShare { thread, stack, time }) = self.running.get(number) else {
            return self.others[number - self.running.len()];
        };
        (Share { thread: Maybe::of(thread), stack, is_exact: stack != Maybe::NONE, ..Share::RUNNING }, time)
    }
}

impl Tally<'_> {
    /// A wait with no stack of its own gets none: the function that was sampled before it may have returned long since.
    fn share_of(&self, segment: &Segment) -> Share {
        let Segment { times, utid, state, cause, sample, is_exact, kind, .. } = segment.clone();
        let sample = sample.filter(|_| is_exact || state == State::Preempted);
        Share {
            state,
            thread: utid.map(|utid| self.merging.thread(self.index.threads.state_at(utid, times.start))).into(),
            cause,
            kind,
            stack: sample.and_then(|sample| self.stacks.of_sample(sample as usize)).into(),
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
                    self.running.add(utid, segment.times.end, length as f64);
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
                for (times, rival_stack) in timelines.pieces(schedule, utid, times) {
                    let (rival, rival_stack) = (Maybe::of(self.merging.thread(rival)), self.merging.stack(rival_stack));
                    self.add(Share { rival, rival_stack, ..share }, times.end - times.start);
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
                self.running.add(utid, interval.times.end, end - start);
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

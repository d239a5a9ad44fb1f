//! How many threads were running, and how many were waiting for a CPU, as a step function of time.

use std::ops::Range;

use rayon::prelude::*;

use super::{Life, Schedule, State};
use crate::index::Index;

#[derive(Clone, Copy, Debug, Default)]
pub struct LoadStep {
    pub time: u64,
    pub running: u32,
    pub preempted: u32,
}

/// The first step begins with the run, and the last is empty and begins at its end.
pub struct Load(Vec<LoadStep>);

impl Schedule {
    /// With `only_pid`, the threads of that process.
    pub(super) fn counted_lives<'a>(
        &'a self,
        index: &'a Index,
        only_pid: Option<i32>,
    ) -> impl Iterator<Item = (u32, &'a Life)> {
        let is_counted = move |utid: u32| only_pid.is_none_or(|pid| index.threads.all()[utid as usize].pid == pid);
        (0..).zip(&self.lives).filter(move |(utid, _)| is_counted(*utid))
    }

    pub fn load(&self, index: &Index, only_pid: Option<i32>) -> Load {
        let lives = Vec::from_iter(self.counted_lives(index, only_pid).map(|(_, life)| life));
        let change = |time: u64, from: State, to: State| Change::new(time - self.times.start, from, to);
        let mut changes = Vec::with_capacity(lives.iter().map(|life| 3 * life.absences.len() + 2).sum::<usize>() + 2);
        changes.extend([self.times.start, self.times.end].map(|time| change(time, State::Blocked, State::Blocked)));
        for life in lives {
            let mut before = State::Blocked;
            for interval in life.intervals() {
                changes.push(change(interval.times.start, before, interval.state));
                before = interval.state;
            }
            changes.extend((before != State::Blocked).then(|| change(life.times.end, before, State::Blocked)));
        }
        changes.par_sort_unstable();
        let (mut steps, mut threads) = (Vec::with_capacity(changes.len()), [0u32; 3]);
        for at_once in changes.chunk_by(|a, b| a.elapsed() == b.elapsed()) {
            for [from, to] in at_once.iter().map(Change::states) {
                threads[from] = threads[from].wrapping_sub(1);
                threads[to] = threads[to].wrapping_add(1);
            }
            let [running, preempted] = [State::Running, State::Preempted].map(|state| threads[state as usize]);
            steps.push(LoadStep { time: self.times.start + at_once[0].elapsed(), running, preempted });
        }
        Load(steps)
    }
}

/// A thread's change of state, in one word that sorts by time, because there can be millions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Change(u64);

impl Change {
    /// Only a damaged file spans more than the 36 years that fit.
    fn new(elapsed: u64, from: State, to: State) -> Change {
        Change(elapsed.min(u64::MAX >> 4) << 4 | (from as u64) << 2 | to as u64)
    }

    fn elapsed(&self) -> u64 {
        self.0 >> 4
    }

    fn states(&self) -> [usize; 2] {
        [self.0 >> 2, self.0].map(|bits| bits as usize % 4)
    }
}

impl Load {
    /// The index of the step that `time` lies in.
    #[inline]
    pub(super) fn position(&self, time: u64) -> usize {
        self.0.partition_point(|step| step.time <= time).saturating_sub(1)
    }

    /// The step that `time` lies in, and when the next begins.
    pub(super) fn step_at(&self, time: u64) -> (LoadStep, u64) {
        let position = self.position(time);
        (self.0[position], self.0.get(position + 1).map_or(u64::MAX, |next| next.time))
    }

    /// The step of each time, for times that do not fall and are close together.
    pub fn at_each(&self, times: impl Iterator<Item = u64>) -> impl Iterator<Item = LoadStep> {
        let mut position = None;
        times.map(move |time| {
            let position = position.get_or_insert_with(|| self.position(time));
            while self.0.get(*position + 1).is_some_and(|next| next.time <= time) {
                *position += 1;
            }
            self.0[*position]
        })
    }

    /// Each step with its times.
    pub fn steps(&self) -> impl Iterator<Item = (Range<u64>, LoadStep)> {
        self.0.windows(2).map(|pair| (pair[0].time..pair[1].time, pair[0]))
    }

    /// The times in which no thread ran or waited for a CPU.
    pub fn asleep(&self) -> impl Iterator<Item = Range<u64>> {
        self.steps().filter(|(_, step)| step.running + step.preempted == 0).map(|(times, _)| times)
    }

    pub(super) fn busy_times(self) -> BusyTimes {
        let lengths = self.steps().map(|(times, step)| if step.running > 0 { times.end - times.start } else { 0 });
        let before = lengths.chain([0]).scan(0, |sum, length| Some(std::mem::replace(sum, *sum + length))).collect();
        BusyTimes { load: self, before }
    }
}

/// For how long any thread was running.
pub(super) struct BusyTimes {
    load: Load,
    /// By step, the busy time before it.
    before: Vec<u64>,
}

impl BusyTimes {
    /// Both ends count from the start of their step, as those of a thread's life do.
    pub fn during(&self, times: &Range<u64>) -> u64 {
        self.before[self.load.position(times.end)] - self.before[self.load.position(times.start)]
    }
}

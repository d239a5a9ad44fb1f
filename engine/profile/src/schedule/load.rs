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
        // Each is a time, and what is added then to the running and to the preempted.
        let mut changes: Vec<(u64, i8, i8)> = vec![(self.times.start, 0, 0), (self.times.end, 0, 0)];
        for (_, life) in self.counted_lives(index, only_pid) {
            let mut before = (0, 0);
            for interval in life.intervals() {
                let now = (i8::from(interval.state == State::Running), i8::from(interval.state == State::Preempted));
                changes.push((interval.times.start, now.0 - before.0, now.1 - before.1));
                before = now;
            }
            changes.extend((before != (0, 0)).then_some((life.times.end, -before.0, -before.1)));
        }
        changes.par_sort_by_key(|(time, ..)| *time);
        let mut step = LoadStep::default();
        let steps = changes.chunk_by(|a, b| a.0 == b.0).map(|at_once| {
            for &(time, running, preempted) in at_once {
                let (running, preempted) =
                    (step.running.wrapping_add(running as u32), step.preempted.wrapping_add(preempted as u32));
                step = LoadStep { time, running, preempted };
            }
            step
        });
        Load(steps.collect())
    }
}

impl Load {
    /// The index of the step that `time` lies in.
    #[inline]
    pub(super) fn position(&self, time: u64) -> usize {
        self.0.partition_point(|step| step.time <= time).saturating_sub(1)
    }

    #[inline]
    pub fn at(&self, time: u64) -> LoadStep {
        self.0[self.position(time)]
    }

    /// Each step with its times.
    pub(super) fn steps(&self) -> impl Iterator<Item = (Range<u64>, LoadStep)> {
        self.0.windows(2).map(|pair| (pair[0].time..pair[1].time, pair[0]))
    }
}

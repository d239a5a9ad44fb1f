//! Parallelism as a step function of time.

use crate::index::{Index, Moment, Span};

/// Steps in event order. The first also holds for all that came before it.
#[derive(Debug, Default)]
pub struct Steps {
    starts: Vec<Moment>,
    /// Each one's `step_id`.
    ids: Vec<u32>,
    levels: Vec<u32>,
    /// Empty unless it was asked for.
    runnable: Vec<u32>,
}

/// Picks the steps that a sample may lie in. Where threads switch far more often than they are sampled, those are few.
pub struct SampledSteps {
    /// The ranges of time with samples that are not yet behind.
    sampled_times: std::iter::Peekable<std::vec::IntoIter<(u64, u64)>>,
}

impl SampledSteps {
    pub fn new(index: &Index) -> Self {
        SampledSteps { sampled_times: index.sampled_times().into_iter().peekable() }
    }

    /// Visits the positions of those among the next steps, which begin at `times`.
    pub fn pick(&mut self, times: &[i64], mut visit: impl FnMut(usize)) {
        let Some(&last) = times.last() else { return };
        // The first and the last may last far beyond their neighbours here, so they are always picked.
        visit(0);
        let mut next = 1;
        while let Some(&(start, end)) = self.sampled_times.peek().filter(|(start, _)| *start <= last as u64) {
            let first = times.partition_point(|&time| (time as u64) < start).saturating_sub(1).max(next);
            next = times.partition_point(|&time| time as u64 <= end).max(next);
            (first..next).for_each(&mut visit);
            if self.sampled_times.next_if(|_| end < last as u64).is_none() {
                break;
            }
        }
        if next < times.len() {
            visit(times.len() - 1);
        }
    }
}

impl Steps {
    /// Room costs nothing until it is used, while growing would copy millions of steps.
    pub fn with_capacity(steps: usize) -> Steps {
        let (starts, ids, levels) = (Vec::with_capacity(steps), Vec::with_capacity(steps), Vec::with_capacity(steps));
        Steps { starts, ids, levels, runnable: Vec::new() }
    }

    /// Appends a step. They must come in event order, and all or none of them have `runnable`.
    #[inline]
    pub fn push(&mut self, id: u32, start: Moment, level: u32, runnable: Option<u32>) {
        self.ids.push(id);
        self.starts.push(start);
        self.levels.push(level);
        self.runnable.extend(runnable);
    }

    pub fn count(&self) -> usize {
        self.ids.len()
    }

    #[inline]
    pub fn id(&self, step: usize) -> u32 {
        self.ids.get(step).copied().unwrap_or(0)
    }

    #[inline]
    pub fn runnable(&self, step: usize) -> Option<u32> {
        self.runnable.get(step).copied()
    }

    /// The step that `moment` lies in. Neighbouring samples are close in time, so the search gallops outwards from
    /// `hint`, the previous answer.
    #[inline]
    pub fn find(&self, moment: Moment, hint: usize) -> usize {
        let has_begun = |step: usize| step == 0 || self.starts.get(step).is_some_and(|&start| start <= moment);
        let (mut low, mut high) = (hint, hint + 1);
        let mut stride = 1;
        while !has_begun(low) {
            (low, high, stride) = (low.saturating_sub(stride), low, stride * 2);
        }
        while has_begun(high) {
            (low, high, stride) = (high, high + stride, stride * 2);
        }
        while high - low > 1 {
            let middle = low.midpoint(high);
            *if has_begun(middle) { &mut low } else { &mut high } = middle;
        }
        low
    }

    /// The moments that lie in `step`.
    #[inline]
    pub fn span(&self, step: usize) -> Span {
        let start = |step: usize| self.starts.get(step).copied();
        Span::new(start(step).filter(|_| step > 0), start(step + 1))
    }

    #[inline]
    pub fn level(&self, step: usize) -> u32 {
        self.levels.get(step).copied().unwrap_or(1)
    }
}

//! Parallelism as a step function of time.

use crate::index::{Moment, Span};

/// The steps in event order. A step's index is its `step_id`, and the first also holds for all that came before it.
#[derive(Debug, Default)]
pub struct Steps {
    starts: Vec<Moment>,
    levels: Vec<u32>,
    /// Empty unless it was asked for.
    runnable: Vec<u32>,
}

impl Steps {
    pub fn with_capacity(steps: usize) -> Steps {
        Steps { starts: Vec::with_capacity(steps), levels: Vec::with_capacity(steps), runnable: Vec::new() }
    }

    /// Appends steps, which must come in event order. Both iterators give one item for each.
    #[inline]
    pub fn extend(&mut self, starts: impl Iterator<Item = Moment>, levels: impl Iterator<Item = u32>) {
        self.starts.extend(starts);
        self.levels.extend(levels);
    }

    /// Gives the next steps their numbers of runnable threads.
    pub fn extend_runnable(&mut self, runnable: impl Iterator<Item = u32>) {
        self.runnable.extend(runnable);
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

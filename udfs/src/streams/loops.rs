//! Collapsing repeats in a path, so that a loop reads the same however many times it ran.
//!
//! ```text
//! x a b a b a b y   ->   x a b y     a and b have 3 trips
//! x a b a b a       ->   x a b       the record ends inside a trip
//! ```

/// A branch or call, with all the repeats that it stands for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub key: u64,
    /// Where its first occurrence is among the entries.
    pub entry: usize,
    pub trips: u32,
    /// The total and the number of the cycle counts that are known.
    cycles: (u64, u32),
}

impl Step {
    pub fn new(key: u64, entry: usize, cycles: Option<u64>) -> Step {
        Step { key, entry, trips: 1, cycles: (cycles.unwrap_or(0), cycles.is_some().into()) }
    }

    pub fn mean_cycles(&self) -> Option<f64> {
        (self.cycles.1 > 0).then(|| self.cycles.0 as f64 / f64::from(self.cycles.1))
    }

    fn absorb(&mut self, repeat: Step) {
        self.trips += repeat.trips;
        self.cycles = (self.cycles.0.saturating_add(repeat.cycles.0), self.cycles.1 + repeat.cycles.1);
    }
}

/// Fills `path` with the first `depth` steps that remain once every run that follows itself is folded.
pub(super) fn collapse(steps: impl Iterator<Item = Step>, depth: usize, path: &mut Vec<Step>) {
    path.clear();
    // The end and the length of the loop that was folded last.
    let mut last_loop = (0, 0);
    for step in steps {
        path.push(step);
        while let Some(length) = (1..=path.len() / 2).find(|&length| repeats(path, path.len() - length, length)) {
            last_loop = (path.len() - length, length);
            fold(path, last_loop);
        }
        // A loop that begins within `depth` steps and fits in them would have repeated by now.
        if path.len() >= depth.saturating_mul(2) {
            break;
        }
    }
    let (end, length) = last_loop;
    if path.len() < end + length && repeats(path, end, length) {
        fold(path, last_loop);
    }
    path.truncate(depth);
}

/// Whether the steps from `start` on equal those `length` before them.
fn repeats(path: &[Step], start: usize, length: usize) -> bool {
    (start..path.len()).rev().all(|at| path[at].key == path[at - length].key)
}

fn fold(path: &mut Vec<Step>, (start, length): (usize, usize)) {
    for at in start..path.len() {
        let repeat = path[at];
        path[at - length].absorb(repeat);
    }
    path.truncate(start);
}

//! Stacks with their total weights.

use std::ops::Range;

/// Distinct stacks in the order of their names, so that callers come before their callees.
pub(super) struct Folded {
    pub weight_names: Vec<String>,
    pub frames: Vec<String>,
    /// Indexes of `frames`, outermost first, and a weight for each of `weight_names`.
    pub stacks: Vec<(Vec<u32>, Vec<f64>)>,
    /// The frames whose own weight changed beyond noise, if the query says.
    pub changed: Option<Vec<u32>>,
}

impl Folded {
    pub fn total(&self, weight: usize) -> f64 {
        self.stacks.iter().map(|(_, weights)| weights[weight]).sum()
    }

    /// What to multiply these weights by before rounding them: 1, unless they are small and have fractions.
    pub fn scale(&self, which: Range<usize>) -> f64 {
        let has_fractions =
            self.stacks.iter().flat_map(|(_, weights)| &weights[which.clone()]).any(|it| it.fract() != 0.0);
        if has_fractions && self.total(which.end - 1) < 1e6 { 1e6 } else { 1.0 }
    }

    /// Ends each stack at its first frame that has less than `least` of the last weight under it, and adds up those that
    /// are then the same.
    pub fn cut_below(&self, least: f64) -> Folded {
        let mut stacks = Vec::new();
        let mut pending = vec![(&self.stacks[..], 0)];
        while let Some((alike, depth)) = pending.pop() {
            let sums = (0..self.weight_names.len()).map(|at| alike.iter().map(|(_, weights)| weights[at]).sum());
            let sums: Vec<f64> = sums.collect();
            match alike {
                [(frames, _), ..] if frames.len() < depth || depth > 0 && sums[sums.len() - 1] < least => {
                    stacks.push((frames[..depth.min(frames.len())].to_vec(), sums))
                }
                _ => pending
                    .extend(alike.chunk_by(|a, b| a.0.get(depth) == b.0.get(depth)).rev().map(|it| (it, depth + 1))),
            }
        }
        Folded { weight_names: self.weight_names.clone(), frames: self.frames.clone(), stacks, changed: None }
    }

    /// `outer;inner weight`, with the frames spelled as in `names`.
    pub fn lines(&self, names: &[String], round: impl Fn(f64) -> f64) -> impl DoubleEndedIterator<Item = String> {
        self.stacks.iter().map(move |(stack, weights)| {
            let frames: Vec<&str> = stack.iter().map(|frame| names[*frame as usize].as_str()).collect();
            weights.iter().fold(frames.join(";"), |line, weight| format!("{line} {}", round(*weight)))
        })
    }
}

/// Readers of folded stacks take the 7 of a last frame `Worker 7` for another weight, unless its space is unbreakable.
pub(super) fn unlike_weight(name: String) -> String {
    match name.trim_end().rsplit_once(' ') {
        Some((start, end)) if end.chars().all(|c| c.is_ascii_digit() || c == '.') => {
            format!("{}\u{a0}{end}", start.trim_end())
        }
        _ => name,
    }
}

/// A name, and the ending that tells its kind of frame, as flamegraph.pl has them. Inferno does not show those.
pub(super) fn split_mark(name: &str) -> (&str, &str) {
    name.split_at(name.strip_suffix("_[k]").or(name.strip_suffix("_[i]")).unwrap_or(name).len())
}

//! The activity strip: a one-line histogram of the run over time, on which a time range is selected.

use std::ops::RangeInclusive;

pub const SLICES: usize = 4096;

#[derive(Default)]
pub struct Strip {
    /// The times of the first and last sample.
    pub span: (i64, i64),
    /// The total period in each of [`SLICES`] time slices. Empty until the query finishes.
    pub periods: Vec<f64>,
    pub width: usize,
}

/// A range that is being picked, in columns.
#[derive(Clone, Copy, Default)]
pub struct Picking {
    pub anchor: Option<usize>,
    pub cursor: usize,
}

impl Picking {
    pub fn columns(self) -> RangeInclusive<usize> {
        let anchor = self.anchor.unwrap_or(self.cursor);
        anchor.min(self.cursor)..=anchor.max(self.cursor)
    }
}

impl Strip {
    /// The first and last time in those columns.
    pub fn times(&self, columns: RangeInclusive<usize>) -> (i64, i64) {
        let length = i128::from(self.span.1 - self.span.0) + 1;
        let start = |column: usize| self.span.0 + (length * column as i128 / self.width.max(1) as i128) as i64;
        (start(*columns.start()), start(columns.end() + 1) - 1)
    }

    pub fn describe(&self, (first, last): (i64, i64)) -> String {
        format!("{:.3} s to {:.3} s", (first - self.span.0) as f64 / 1e9, (last - self.span.0) as f64 / 1e9)
    }

    /// One block character for each column, with a height proportional to the column's period.
    pub fn blocks(&self) -> Vec<char> {
        let mut heights = vec![0.0; self.width];
        for (slice, period) in self.periods.iter().enumerate().filter(|_| self.width > 0) {
            heights[slice * self.width / SLICES] += period;
        }
        let tallest = heights.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let block = |height: &f64| [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇'][(height / tallest * 7.0).ceil() as usize];
        heights.iter().map(block).collect()
    }
}

//! The parts of a run that a question is about.

use std::ops::Range;

/// Ranges of time that are in order and apart.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Windows {
    ranges: Vec<Range<u64>>,
    /// The length of the ranges before each.
    before: Vec<u64>,
}

impl Windows {
    pub fn new(ranges: impl IntoIterator<Item = Range<u64>>) -> Windows {
        let mut ranges = Vec::from_iter(ranges.into_iter().filter(|range| !range.is_empty()));
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            if touches {
                earlier.end = earlier.end.max(later.end);
            }
            touches
        });
        let before = ranges.iter().scan(0, |sum, range| Some(std::mem::replace(sum, *sum + (range.end - range.start))));
        Windows { before: before.collect(), ranges }
    }

    /// The parts of `ranges` that lie inside these.
    pub fn narrowed(&self, ranges: impl IntoIterator<Item = Range<u64>>) -> Windows {
        Windows::new(ranges.into_iter().flat_map(|range| self.clip(range)))
    }

    pub fn ranges(&self) -> &[Range<u64>] {
        &self.ranges
    }

    pub fn length(&self) -> u64 {
        self.elapsed(u64::MAX)
    }

    /// How much of the windows lies before `time`.
    #[inline]
    pub fn elapsed(&self, time: u64) -> u64 {
        let Some(last) = self.ranges.partition_point(|range| range.start < time).checked_sub(1) else { return 0 };
        self.before[last] + time.min(self.ranges[last].end) - self.ranges[last].start
    }

    #[inline]
    pub fn overlap(&self, times: &Range<u64>) -> u64 {
        self.elapsed(times.end).saturating_sub(self.elapsed(times.start))
    }

    /// Both ends of a window count, since a run ends with its last record.
    #[inline]
    pub fn contains(&self, time: u64) -> bool {
        self.ranges.get(self.ranges.partition_point(|range| range.end < time)).is_some_and(|range| range.start <= time)
    }

    /// The first later time for which [`Windows::contains`] changes.
    pub fn next_edge(&self, time: u64) -> u64 {
        match self.ranges.get(self.ranges.partition_point(|range| range.end < time)) {
            Some(range) if range.start <= time => range.end.saturating_add(1),
            Some(range) => range.start,
            None => u64::MAX,
        }
    }

    #[inline]
    pub fn clip(&self, times: Range<u64>) -> impl DoubleEndedIterator<Item = Range<u64>> {
        let later = &self.ranges[self.ranges.partition_point(|range| range.end <= times.start)..];
        let touched = &later[..later.partition_point(|range| range.start < times.end)];
        touched.iter().map(move |range| range.start.max(times.start)..range.end.min(times.end))
    }
}

#[cfg(test)]
mod tests {
    use super::Windows;

    #[test]
    fn overlapping_ranges_count_once() {
        let windows = Windows::new([30..40, 10..20, 15..25, 50..50]);
        assert_eq!((windows.length(), windows.overlap(&(20..35))), (25, 10));
        assert_eq!(Vec::from_iter(windows.clip(20..35)), [20..25, 30..35]);
        assert_eq!([9, 10, 27, 40].map(|time| windows.contains(time)), [false, true, false, true]);
    }
}

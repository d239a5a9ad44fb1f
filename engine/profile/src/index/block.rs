//! The unit of a scan: the records that start in one MiB of a file, and a summary by which scans skip them.

use std::ops::{Range, RangeInclusive};

use super::SchedEvent;

#[derive(Clone, Debug, Default)]
pub struct Block {
    /// Its position among the profile's blocks.
    pub number: usize,
    pub(super) segment: usize,
    pub(super) bytes: Range<usize>,
    /// How many readable SAMPLE records come before this block, and how many are in it.
    pub first_sample: usize,
    pub samples: usize,
    /// The byte ranges that hold only readable SAMPLE records, counted from the start of `bytes`.
    pub(super) sample_ranges: Vec<Range<u32>>,
    /// Ranges that hold the time of each sample's moment. Empty unless switches were recorded.
    pub(super) sampled_times: Vec<TimeRange>,
    pub has_switches_or_exits: bool,
    /// Sorted in event order. Empty unless switches were recorded.
    pub sched_events: Box<[SchedEvent]>,
    pub has_kernel_samples: bool,
    pub has_cpu_wide_switches: bool,
    /// Bit `n % 64` is set if event `n` has a SAMPLE record here.
    pub events: u64,
    pub(super) times: TimeRange,
    pub(super) sample_times: TimeRange,
    pub(super) unreadable: u64,
}

impl Block {
    pub fn first_time(&self) -> Option<u64> {
        Some(self.times.get()?.0)
    }

    #[inline]
    pub fn overlaps(&self, times: &RangeInclusive<i64>) -> bool {
        self.times.get().is_some_and(|(first, last)| first as i64 <= *times.end() && *times.start() <= last as i64)
    }
}

/// The least and greatest of some times. The default is empty.
#[derive(Clone, Copy, Debug)]
pub(super) struct TimeRange(u64, u64);

impl Default for TimeRange {
    fn default() -> Self {
        TimeRange(u64::MAX, 0)
    }
}

impl TimeRange {
    #[inline]
    pub fn add(&mut self, time: Option<u64>) {
        if let Some(time) = time {
            *self = TimeRange(self.0.min(time), self.1.max(time));
        }
    }

    #[inline]
    pub fn get(self) -> Option<(u64, u64)> {
        (self.0 <= self.1).then_some((self.0, self.1))
    }
}

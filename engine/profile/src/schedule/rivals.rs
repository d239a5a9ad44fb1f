//! Which recorded threads had the CPU that the critical path was waiting for.

use std::ops::Range;

use super::{LONGEST_WAKE_UP, Schedule, Segment, State};

impl Segment {
    /// Whether the thread waited for a CPU that something else had.
    pub fn is_starved(&self) -> bool {
        self.state == State::Preempted && self.times.end - self.times.start > LONGEST_WAKE_UP
    }
}

impl Schedule {
    /// For `starved`, which are preempted segments in order of time, each part in which another thread ran on the CPU
    /// that ended the wait: the segment's index, the times, and that thread.
    pub(super) fn rivals(&self, starved: &[Segment]) -> Vec<(usize, Range<u64>, u32)> {
        let mut found = Vec::new();
        for (utid, life) in (0..).zip(&self.lives).filter(|_| !starved.is_empty()) {
            let mut first = starved.partition_point(|segment| segment.times.end <= life.times.start);
            for (ran, cpu) in life.runs().filter(|(ran, cpu)| !ran.is_empty() && *cpu != 0) {
                if starved.get(first).is_some_and(|segment| segment.times.end <= ran.start) {
                    first += starved[first..].partition_point(|segment| segment.times.end <= ran.start);
                }
                let touched = (first..).zip(&starved[first..]).take_while(|(_, segment)| segment.times.start < ran.end);
                found.extend(touched.filter(|(_, segment)| segment.cpu == cpu).map(|(number, segment)| {
                    (number, ran.start.max(segment.times.start)..ran.end.min(segment.times.end), utid)
                }));
            }
        }
        found.sort_by_key(|(_, times, utid)| (times.start, *utid));
        // Records that are missing can put two threads on one CPU.
        found.dedup_by(|later, earlier| later.1.start < earlier.1.end);
        found
    }
}

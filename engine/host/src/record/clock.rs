//! The clock that samples are timed by.

use std::fs;

use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Clock {
    #[default]
    Monotonic,
    MonotonicRaw,
    Realtime,
    Boottime,
}

impl Clock {
    /// Parses perf's name for a clock, in either case and with or without `CLOCK_`, or its number.
    pub fn named(name: &str) -> Option<Clock> {
        match name.trim().to_lowercase().trim_start_matches("clock_") {
            "monotonic" | "mono" | "1" => Some(Clock::Monotonic),
            "monotonic_raw" | "raw" | "4" => Some(Clock::MonotonicRaw),
            "realtime" | "real" | "0" => Some(Clock::Realtime),
            "boottime" | "boot" | "7" => Some(Clock::Boottime),
            _ => None,
        }
    }

    pub(super) fn id(self) -> ClockId {
        match self {
            Clock::Monotonic => ClockId::Monotonic,
            Clock::MonotonicRaw => ClockId::MonotonicRaw,
            Clock::Realtime => ClockId::Realtime,
            Clock::Boottime => ClockId::Boottime,
        }
    }

    pub(super) fn resolution(self) -> u64 {
        nanoseconds(clock_getres(self.id()))
    }

    /// The time that a sample would get now. A time namespace shifts this process's clocks, but not the samples'.
    pub(super) fn now(self) -> u64 {
        let name = match self {
            Clock::Monotonic | Clock::MonotonicRaw => "monotonic",
            Clock::Boottime => "boottime",
            Clock::Realtime => return nanoseconds(clock_gettime(self.id())),
        };
        static OFFSETS: std::sync::OnceLock<String> = std::sync::OnceLock::new();
        let offsets = OFFSETS.get_or_init(|| fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default());
        let shift = offsets.lines().find_map(|line| {
            let mut numbers = line.strip_prefix(name)?.split_whitespace().map(str::parse::<i64>);
            Some(numbers.next()?.ok()? * 1_000_000_000 + numbers.next()?.ok()?)
        });
        nanoseconds(clock_gettime(self.id())).wrapping_add_signed(-shift.unwrap_or(0))
    }
}

fn nanoseconds(time: Timespec) -> u64 {
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

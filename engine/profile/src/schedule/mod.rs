//! When each thread was off a CPU, and why.
//!
//! One pass in event order turns switches, wake-ups, forks and exits into each thread's *absences*. All else follows
//! from those: a thread ran between them, and a wake-up is an edge from an absence to the thread that ended it.
//!
//! ```text
//!            out              ready       back
//! T   ========|. . . . . . . . .|- - - - - -|========      = running   . blocked   - preempted
//!                               ^ wake-up
//! W        =====================|=====
//! ```

mod activity;
mod events;
mod functions;
mod gains;
mod ids;
mod load;
mod path;
mod rivals;
mod running_time;
mod serial;
mod shares;
mod sites;
mod spinning;
mod sweep;
mod timelines;
mod turns;
mod wait_kinds;
mod windows;

use std::ops::Range;

pub use functions::Functions;
pub use gains::{CodeTimes, Gains, Grouping};
pub use ids::GlobalIds;
pub use load::Load;
pub use path::{PathEnd, Segment};
pub use running_time::Merging;
use rustc_hash::FxHashMap;
pub use serial::ThreadWork;
pub use shares::{Basis, Doubt, Share, WallShares};
pub use sites::{StackPart, StackSite};
pub use spinning::Spinning;
pub use timelines::Timelines;
pub use turns::{Turn, turns};
pub use wait_kinds::WaitKind;
pub use windows::Windows;

use crate::diagnostic::Diagnostic;
use crate::index::{Index, Moment};
use crate::processes::Processes;
use crate::resolve::Stacks;

/// A shorter wait for a CPU is the time that a wake-up takes.
const LONGEST_WAKE_UP: u64 = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum State {
    Running,
    /// The thread could run, but has no CPU.
    Preempted,
    Blocked,
}

impl State {
    pub fn name(self) -> &'static str {
        ["running", "preempted", "blocked"][self as usize]
    }
}

/// What ended a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    Interrupt,
    /// Another recorded thread.
    Thread,
    /// A thread that was not recorded.
    Outside,
    /// The end of the thread or child that it was waiting for.
    Exit,
    Unknown,
}

impl Cause {
    pub fn name(self) -> &'static str {
        ["interrupt", "thread", "outside", "exit", "unknown"][self as usize]
    }
}

/// A `utid` or a sample's ordinal that may be missing, in four bytes, because there can be millions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Maybe(u32);

impl Maybe {
    pub const NONE: Maybe = Maybe(0);

    #[inline]
    pub fn of(number: u32) -> Maybe {
        Maybe(number.wrapping_add(1))
    }

    #[inline]
    pub fn get(self) -> Option<u32> {
        self.0.checked_sub(1)
    }
}

impl From<Option<u32>> for Maybe {
    #[inline]
    fn from(number: Option<u32>) -> Maybe {
        number.map_or(Maybe::NONE, Maybe::of)
    }
}

/// A time that one thread was off a CPU. It is blocked from `out` to `ready`, and preempted from then until `back`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Absence {
    pub out: u64,
    pub ready: u64,
    pub back: u64,
    /// `None` unless it slept: for a preemption, and for the time from a fork until the thread first ran.
    pub cause: Option<Cause>,
    pub kind: WaitKind,
    /// The CPU that it came back on, plus 1, or 0 if that is unknown.
    cpu: u16,
    /// The thread that woke it or started it.
    pub waker: Maybe,
    /// How many absences the waker had had by then.
    waker_position: u32,
    pub waker_sample: Maybe,
    /// The last sample of where it was running.
    pub last_sample: Maybe,
    /// The sample that was taken as it left the CPU.
    pub own_sample: Maybe,
}

impl Absence {
    /// The sample whose stack stands for it.
    #[inline]
    pub fn sample(&self) -> Option<u32> {
        self.own_sample.get().or(self.last_sample.get())
    }

    /// Whether that stack is where it left the CPU.
    #[inline]
    pub fn is_exact(&self) -> bool {
        self.own_sample.get().is_some()
    }

    /// Whether a recorded thread ended it, or nothing had to.
    fn is_edge(&self) -> bool {
        matches!(self.cause, None | Some(Cause::Thread | Cause::Exit))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Life {
    /// Empty for a thread that was not recorded, such as one that only woke a recorded one.
    pub times: Range<u64>,
    pub absences: Vec<Absence>,
    /// The last sample of where it was running, by the end of its life.
    last_sample: Maybe,
    /// Whether it has a switch of its own.
    has_switched: bool,
    /// As [`Absence::cpu`], for the time before its first absence.
    first_cpu: u16,
}

/// A stretch of one thread's life in one state.
#[derive(Clone, Debug)]
pub struct Interval {
    pub times: Range<u64>,
    pub state: State,
    pub sample: Option<u32>,
}

impl Life {
    /// In order. They tile its life, and none is empty.
    pub fn intervals(&self) -> impl Iterator<Item = Interval> {
        let mut since = self.times.start;
        let around_absences = self.absences.iter().flat_map(move |absence| {
            let ran = std::mem::replace(&mut since, absence.back)..absence.out;
            [
                Interval { times: ran, state: State::Running, sample: absence.last_sample.get() },
                Interval { times: absence.out..absence.ready, state: State::Blocked, sample: absence.sample() },
                Interval { times: absence.ready..absence.back, state: State::Preempted, sample: absence.sample() },
            ]
        });
        let times = self.absences.last().map_or(self.times.start, |last| last.back)..self.times.end;
        let last = Interval { times, state: State::Running, sample: self.last_sample.get() };
        around_absences.chain([last]).filter(|interval| !interval.times.is_empty())
    }

    /// The times that it ran, each with its CPU as [`Absence::cpu`] has it. Some are empty.
    fn runs(&self) -> impl Iterator<Item = (Range<u64>, u16)> {
        let starts = self.absences.iter().map(|absence| (absence.back, absence.cpu));
        let ends = self.absences.iter().map(|absence| absence.out).chain([self.times.end]);
        [(self.times.start, self.first_cpu)]
            .into_iter()
            .chain(starts)
            .zip(ends)
            .map(|((start, cpu), end)| (start..end, cpu))
    }

    /// How many absences had begun before `time`.
    fn position_at(&self, time: u64) -> usize {
        self.absences.partition_point(|absence| absence.out < time)
    }

    /// Each stretch in which the thread ran, and the absence that ends it.
    fn runs_and_absences(&self) -> impl Iterator<Item = (Range<u64>, Option<&Absence>)> {
        self.runs().map(|(times, _)| times).zip(self.absences.iter().map(Some).chain([None]))
    }

    pub fn on_cpu(&self) -> u64 {
        self.times.end - self.times.start - self.absences.iter().map(|absence| absence.back - absence.out).sum::<u64>()
    }

    pub fn has_switched(&self) -> bool {
        self.has_switched
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Wakeup {
    time: u64,
    seq: u64,
    pub utid: u32,
    /// `None` for an interrupt.
    pub waker: Maybe,
    pub sample: u32,
    pub cause: Cause,
    pub cpu: Option<u16>,
}

impl Wakeup {
    pub fn moment(&self) -> Moment {
        Moment::new(self.time, self.seq)
    }
}

#[derive(Default)]
pub struct Schedule {
    /// The times of the first and last record.
    pub times: Range<u64>,
    /// By `utid`.
    pub lives: Vec<Life>,
    /// The wake-ups of recorded threads, in event order.
    pub wakeups: Vec<Wakeup>,
    /// The times in which records are missing: in order, and apart from one another.
    gaps: Vec<Range<u64>>,
    /// By `utid` and position: the absences that depended on another thread, though no wake-up says so. Each has that
    /// thread, and the time until which it was needed.
    detours: FxHashMap<(u32, u32), (u32, u64)>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Schedule {
    /// Whether records are missing from any part of `times`.
    pub fn has_gap_in(&self, times: &Range<u64>) -> bool {
        let first_later = self.gaps.get(self.gaps.partition_point(|gap| gap.end < times.start));
        first_later.is_some_and(|gap| gap.start < times.end)
    }
}

/// A recording with all that is known of its threads, and the part of it that a question is about.
pub struct Run<'a> {
    pub index: &'a Index,
    pub processes: &'a Processes,
    pub stacks: &'a Stacks,
    pub schedule: &'a Schedule,
    pub timelines: &'a Timelines,
    pub spinning: &'a Spinning,
    pub windows: &'a Windows,
    pub only_pid: Option<i32>,
}

//! What each absence was really waiting for, where no wake-up from a recorded thread says so.
//!
//! `docs/wall-time.md` states the rules. They are told from the stacks and from the rhythm of the waits.

use std::ops::Range;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::sites::Calls;
use super::{Absence, Cause, LONGEST_WAKE_UP, Life, Schedule};
use crate::index::Index;

/// A thread that is asked for a lock gives it up within this time on a CPU.
const HAND_OVER_NANOSECONDS: u64 = 500_000;
/// A woken thread that displaces its waker does so within this time, and the waker resumes as soon after it sleeps.
pub(super) const SWAP_NANOSECONDS: u64 = 200_000;
/// Two threads that swap less often are only competing for a CPU.
const FEWEST_SWAPS: usize = 10;
/// Fewer timeouts have no rhythm to tell a deadline by.
const FEWEST_DEADLINES: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WaitKind {
    /// A wake-up from a recorded thread ended it, or the records do not tell.
    #[default]
    Unknown,
    /// The thread's own sleep or timeout.
    Timeout,
    /// A timeout at a fixed time, however long the work before it took.
    Deadline,
    /// A timeout while the thread waits for another one.
    Poll,
    /// A timeout at a lock that another thread holds, and then hands over.
    Lock,
    /// A timer that any thread may have set, such as a timerfd.
    Timer,
    /// I/O that the thread began itself.
    Disk,
    /// Input from a device or another program.
    Input,
    /// No wait, but time in which a recorded thread had its CPU.
    Displaced,
}

impl WaitKind {
    pub fn name(self) -> Option<&'static str> {
        let names = ["", "timeout", "deadline", "poll", "lock", "timer", "disk", "input", ""];
        Some(names[self as usize]).filter(|name| !name.is_empty())
    }
}

/// Waits of one thread at one place, with no other wait and no fork between them.
struct Series {
    utid: u32,
    place: u64,
    /// Positions among the thread's absences.
    waits: Vec<usize>,
}

impl Schedule {
    /// `swaps` are the preemptions by a thread that the preempted one had just woken: a `utid` and a position for each side.
    pub(super) fn classify_waits(&mut self, index: &Index, calls: &mut Calls, swaps: &[[(u32, u32); 2]]) {
        for wait in self.lives.iter_mut().flat_map(|life| &mut life.absences).filter(|absence| !absence.is_edge()) {
            wait.kind = calls.kind_of(wait);
        }
        let relatives = Relatives::of(index);
        let all = Vec::from_iter((0..self.lives.len() as u32).flat_map(|utid| self.series(utid, &relatives, calls)));
        self.find_locks(index, calls, &all);
        for series in &all {
            self.classify_series(index, &relatives, series);
        }
        let swaps = [swaps, &self.needless_wakeups(calls)].concat();
        let counts = swaps.iter().counts_by(|[(first, _), (second, _)]| (*first.min(second), *first.max(second)));
        let is_habit = |[(first, _), (second, _)]: &[(u32, u32); 2]| {
            counts[&(*first.min(second), *first.max(second))] >= FEWEST_SWAPS
        };
        for [waker, (woken, position)] in swaps.into_iter().filter(is_habit) {
            let back = self.lives[waker.0 as usize].absences[waker.1 as usize].back;
            let sleep = self.lives[woken as usize].absences.get(position as usize).filter(|next| next.cause.is_some());
            if let Some(sleep) = sleep.filter(|sleep| (sleep.out..sleep.out + SWAP_NANOSECONDS).contains(&back)) {
                self.detours.insert(waker, (woken, sleep.out));
                self.lives[waker.0 as usize].absences[waker.1 as usize].kind = WaitKind::Displaced;
            }
        }
    }

    /// The waits for a socket's data that were ended by something else, and so went on as waits for a CPU. As in a swap,
    /// each is paired with its waker.
    fn needless_wakeups(&self, calls: &mut Calls) -> Vec<[(u32, u32); 2]> {
        let absences =
            (0..).zip(&self.lives).flat_map(|(utid, life)| (0..).zip(&life.absences).map(move |it| (utid, it)));
        let pair = |(utid, (position, wait)): (u32, (u32, &Absence))| {
            let waker = wait
                .waker
                .get()
                .filter(|_| wait.cause == Some(Cause::Thread) && wait.back - wait.ready > LONGEST_WAKE_UP)?;
            let is_needless = calls.site(wait.waker_sample.get()?).frees_socket_space
                && calls.site(wait.own_sample.get()?).reads_socket;
            is_needless.then_some([(utid, position), (waker, wait.waker_position)])
        };
        absences.filter_map(pair).collect()
    }

    /// The thread's series that have a timeout.
    fn series(&self, utid: u32, relatives: &Relatives, calls: &mut Calls) -> Vec<Series> {
        let absences = &self.lives[utid as usize].absences;
        let is_timeout = |position: &usize| absences[*position].kind == WaitKind::Timeout;
        if !absences.iter().any(|absence| absence.kind == WaitKind::Timeout) {
            return Vec::new();
        }
        let forks = relatives.forks.get(&utid).map_or(&[][..], Vec::as_slice);
        let waits = (0..absences.len()).filter(|position| absences[*position].cause.is_some());
        let key = |position: &usize| {
            let wait = &absences[*position];
            (calls.place_of(wait), forks.partition_point(|fork| *fork < wait.out))
        };
        let groups = waits.chunk_by(key);
        let all = groups
            .into_iter()
            .filter_map(|((place, _), waits)| Some(Series { utid, place: place?, waits: waits.collect() }));
        all.filter(|series| series.waits.iter().any(is_timeout)).collect()
    }

    /// A place is a lock if, after most timeouts there, the thread that was running goes to sleep at the same place.
    fn find_locks(&mut self, index: &Index, calls: &mut Calls, all: &[Series]) {
        let absence = |utid: u32, position: usize| &self.lives[utid as usize].absences[position];
        let by_place =
            all.iter().into_group_map_by(|series| (index.threads.all()[series.utid as usize].pid, series.place));
        let mut hand_overs = Vec::new();
        for at_place in by_place.values().filter(|all| !all.iter().map(|series| series.utid).all_equal()) {
            let waits = at_place.iter().flat_map(|series| series.waits.iter().map(|position| (series.utid, *position)));
            let waits = waits.sorted_by_key(|(utid, position)| absence(*utid, *position).out).collect_vec();
            let timeouts = waits
                .iter()
                .copied()
                .filter(|(utid, position)| absence(*utid, *position).kind == WaitKind::Timeout)
                .collect_vec();
            let holder = |&(utid, position): &(u32, usize)| {
                let wait = absence(utid, position);
                let later =
                    &waits[waits.partition_point(|(utid, position)| absence(*utid, *position).out < wait.ready)..];
                // The holder had not slept since before the timeout.
                let was_busy =
                    |(other, _): &&(u32, usize)| *other != utid && !self.lives[*other as usize].sleeps_at(wait.ready);
                let (other, at) = *later.iter().take(16).find(was_busy)?;
                let earlier = self.lives[other as usize].absences[..at].iter().rev();
                let without_cpu: u64 =
                    earlier.take_while(|it| it.back > wait.back).map(|it| it.back - it.ready.max(wait.back)).sum();
                let is_prompt = absence(other, at).out < wait.back + without_cpu + HAND_OVER_NANOSECONDS;
                Some(((utid, position), other, is_prompt))
            };
            let found = timeouts.iter().filter_map(holder).collect_vec();
            let is_futex =
                timeouts.first().is_some_and(|(utid, position)| calls.is_in_futex(absence(*utid, *position)));
            if is_futex && 2 * found.iter().filter(|(.., is_prompt)| *is_prompt).count() > timeouts.len() {
                hand_overs.extend(found);
            }
        }
        for ((utid, position), holder, _) in hand_overs {
            let wait = &mut self.lives[utid as usize].absences[position];
            wait.kind = WaitKind::Lock;
            self.detours.insert((utid, position as u32), (holder, wait.ready));
        }
    }

    fn classify_series(&mut self, index: &Index, relatives: &Relatives, series: &Series) {
        let life = &self.lives[series.utid as usize];
        let waits = series.waits.iter().map(|position| &life.absences[*position]).collect_vec();
        // Timeouts are polls up to the last wake-up at their place, or up to the exit that ends the series.
        let mut polls = waits.iter().rposition(|wait| wait.is_edge()).unwrap_or(0);
        if let [.., earlier, last] = waits[polls..]
            && (earlier.kind, last.kind) == (WaitKind::Timeout, WaitKind::Timeout)
            && let Some((time, ended)) = relatives.last_exit(index, series.utid, earlier.ready..last.ready)
            && self.lives[ended as usize].times.start < earlier.ready
        {
            polls = waits.len();
            self.detours.insert((series.utid, series.waits[polls - 1] as u32), (ended, time));
        }
        let rest = if is_on_a_grid(&waits[polls..]) { WaitKind::Deadline } else { WaitKind::Timeout };
        for (number, position) in series.waits.iter().enumerate() {
            let wait = &mut self.lives[series.utid as usize].absences[*position];
            if wait.kind == WaitKind::Timeout {
                wait.kind = if number < polls { WaitKind::Poll } else { rest };
            }
        }
    }
}

impl Life {
    fn sleeps_at(&self, time: u64) -> bool {
        self.position_at(time).checked_sub(1).is_some_and(|last| time < self.absences[last].ready)
    }
}

/// Sleeps until a deadline end at a steadier rate than they are long. With sleeps of a fixed length it is the reverse.
fn is_on_a_grid(waits: &[&Absence]) -> bool {
    let timeouts = waits.iter().filter(|wait| wait.kind == WaitKind::Timeout).collect_vec();
    let spread = |values: Vec<u64>| {
        let median = |values: Vec<u64>| values.iter().sorted().nth(values.len() / 2).copied().unwrap_or(0);
        let middle = median(values.clone());
        median(values.iter().map(|value| value.abs_diff(middle)).collect())
    };
    let periods = timeouts.iter().tuple_windows().map(|(earlier, later)| later.ready - earlier.ready).collect();
    timeouts.len() >= FEWEST_DEADLINES
        && 2 * spread(periods) < spread(timeouts.iter().map(|it| it.ready - it.out).collect())
}

/// When threads were started and ended, by the threads that may wait for them.
pub(super) struct Relatives {
    /// By `utid`, the times of its forks, in order.
    forks: FxHashMap<u32, Vec<u64>>,
    /// By pid, the time and `utid` of each exit of one of its threads or children, in order.
    exits: FxHashMap<i32, Vec<(u64, u32)>>,
}

impl Relatives {
    pub fn of(index: &Index) -> Relatives {
        let (mut forks, mut exits) = <(FxHashMap<_, Vec<_>>, FxHashMap<_, Vec<_>>)>::default();
        for (utid, thread) in (0..).zip(index.threads.all()) {
            if let Some((parent, time)) = thread.parent.zip(thread.start_time) {
                forks.entry(parent).or_default().push(time);
            }
            let watchers = [thread.pid].into_iter().chain(thread.ppid.filter(|_| thread.pid == thread.tid));
            watchers.for_each(|pid| exits.entry(pid).or_default().extend(thread.end_time.map(|time| (time, utid))));
        }
        forks.values_mut().for_each(|times| times.sort_unstable());
        exits.values_mut().for_each(|exits| exits.sort_unstable());
        Relatives { forks, exits }
    }

    /// The last exit in `times`, both ends included, of another thread or a child of `utid`'s process.
    pub fn last_exit(&self, index: &Index, utid: u32, times: Range<u64>) -> Option<(u64, u32)> {
        let exits = self.exits.get(&index.threads.all()[utid as usize].pid)?;
        let last = exits[..exits.partition_point(|(time, _)| *time <= times.end)].last();
        last.copied().filter(|(time, ended)| *time >= times.start && *ended != utid)
    }
}

impl Calls<'_> {
    fn kind_of(&mut self, wait: &Absence) -> WaitKind {
        let (Some(own), Some(waker)) = (wait.own_sample.get(), wait.waker_sample.get()) else {
            return WaitKind::Unknown;
        };
        let (own, waker) = (self.site(own), self.site(waker));
        match wait.cause {
            Some(Cause::Interrupt) if waker.ends_a_sleep => WaitKind::Timeout,
            Some(Cause::Interrupt) if waker.is_timer => WaitKind::Timer,
            _ if own.waits_for_disk => WaitKind::Disk,
            // Without the kernel's names, a timer looks like any device.
            _ if own.has_kernel_names => WaitKind::Input,
            _ => WaitKind::Unknown,
        }
    }

    fn place_of(&mut self, wait: &Absence) -> Option<u64> {
        Some(self.site(wait.own_sample.get()?).place)
    }

    fn is_in_futex(&mut self, wait: &Absence) -> bool {
        wait.own_sample.get().is_some_and(|sample| self.site(sample).is_in_futex)
    }
}

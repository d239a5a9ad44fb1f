//! Which of a thread's time could hold a run up, for the sweep of `gains.rs`.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use perfql_perfdata::attr::flag;
use rustc_hash::{FxHashMap, FxHashSet};

use super::wait_kinds::Relatives;
use super::{Absence, Basis, Cause, Doubt, LONGEST_WAKE_UP, Life, Maybe, Run, Schedule, State, WaitKind};

/// A thread that runs for less than this part of its life, and wakes again and again until its process ends, is a heartbeat.
const HEARTBEAT_SHARE: f64 = 0.05;
/// Without wake-ups, a wait that ends this soon after an exit, or within a twentieth of its length, is taken for a join.
const JOIN_NANOSECONDS: u64 = 1_000_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Activity {
    Work,
    /// The work of a loop that goes on until another thread is done, and so shrinks with the run.
    FillerWork,
    /// Preempted by a program that is not recorded. That lasts as long as the work does.
    Starved,
    /// The time that a wake-up takes, which no code makes shorter.
    Waking,
    Wait,
    /// A wait whose end may be a time on the clock, here or in whatever sends the input.
    TimedWait,
    /// A wait whose end is one. No code can make it shorter.
    Deadline,
}

impl Activity {
    pub fn is_work(self) -> bool {
        matches!(self, Activity::Work | Activity::FillerWork)
    }
}

#[derive(Clone)]
pub(super) struct Stretch {
    pub times: Range<u64>,
    pub activity: Activity,
    pub utid: u32,
    pub stack: Maybe,
}

/// Decides which of a thread's time is active.
pub(super) struct Judge<'a> {
    run: &'a Run<'a>,
    relatives: Relatives,
    path_end: Option<u32>,
    is_of_command: bool,
    /// By `utid`. Of a whole machine, only the command and what it started count; the rest only where the path is.
    pub counted: Vec<bool>,
    heartbeats: Vec<bool>,
    feeders: FxHashSet<u32>,
}

impl<'a> Judge<'a> {
    pub fn new(run: &'a Run<'a>) -> Judge<'a> {
        let Run { index, processes, schedule, only_pid, .. } = *run;
        let end = schedule.path_end(index, processes, only_pid);
        let (path_end, is_of_command) = (end.map(|end| end.utid), end.is_some_and(|end| end.is_command));
        let is_of_machine = index.header().events.iter().all(|event| !event.attr.has(flag::INHERIT));
        let root = end
            .filter(|end| is_of_machine && end.is_command || only_pid.is_some())
            .map(|end| processes.number_of(end.utid));
        let mut counted = vec![false; schedule.lives.len()];
        for (utid, thread) in index.threads.all().iter().enumerate() {
            let is_descendant = only_pid.is_none() && thread.parent.is_some_and(|parent| counted[parent as usize]);
            counted[utid] = is_descendant || root.is_none_or(|root| processes.number_of(utid as u32) == root);
        }
        // Without wake-ups, no path shows that the run waited for such a thread. So it may have, if little else ran.
        let busy_times = LazyCell::new(|| schedule.load(index, only_pid).busy_times());
        let may_be_awaited = |life: &Life| {
            Basis::of(index) == Basis::Latency
                && is_of_command
                && 2 * busy_times.during(&life.times) < life.times.end - life.times.start
        };
        let is_heartbeat = |(utid, life): (u32, &Life)| {
            let length = (life.times.end - life.times.start) as f64;
            let process_end = processes.of(utid).end_time.unwrap_or(schedule.times.end);
            life.absences.len() >= 3
                && (life.on_cpu() as f64) < HEARTBEAT_SHARE * length
                && (process_end.saturating_sub(life.times.end) as f64) < HEARTBEAT_SHARE * length
                && !may_be_awaited(life)
        };
        let heartbeats = (0..).zip(&schedule.lives).map(is_heartbeat).collect();
        Judge {
            run,
            relatives: Relatives::of(index),
            path_end,
            is_of_command,
            counted,
            heartbeats,
            feeders: feeders(schedule),
        }
    }

    /// `None` for a wait that a recorded thread ends, or that nothing needs to end.
    fn activity_of(&self, utid: u32, wait: &Absence) -> Option<Activity> {
        let never_ends = wait.back == self.run.schedule.lives[utid as usize].times.end;
        let is_optional = self.heartbeats[utid as usize] && wait.kind != WaitKind::Disk;
        if is_optional
            || never_ends
            || matches!(wait.kind, WaitKind::Poll | WaitKind::Lock)
            || self.is_ended_by_a_thread(utid, wait)
        {
            return None;
        }
        Some(self.activity_in(wait.kind))
    }

    fn activity_in(&self, kind: WaitKind) -> Activity {
        match kind {
            WaitKind::Disk => Activity::Wait,
            // A program that was already running is most likely waiting for its next request.
            _ if kind == WaitKind::Deadline || !self.is_of_command => Activity::Deadline,
            _ => Activity::TimedWait,
        }
    }

    fn is_ended_by_a_thread(&self, utid: u32, wait: &Absence) -> bool {
        let slack = JOIN_NANOSECONDS.max((wait.ready - wait.out) / 20);
        let is_join = || {
            let times = wait.ready.saturating_sub(slack).max(wait.out)..wait.ready;
            Basis::of(self.run.index) == Basis::Latency
                && self.relatives.last_exit(self.run.index, utid, times).is_some()
        };
        wait.is_edge() || is_join()
    }

    fn stack_of(&self, sample: Option<u32>) -> Maybe {
        sample.and_then(|sample| self.run.stacks.of_sample(sample as usize)).into()
    }

    fn work(&self, utid: u32, times: Range<u64>, activity: Activity) -> impl Iterator<Item = Stretch> {
        let pieces = self
            .run
            .timelines
            .pieces(self.run.schedule, utid, times)
            .filter(|(_, stack)| !self.run.spinning.has(stack.get()));
        pieces.map(move |(times, stack)| Stretch { times, activity, utid, stack })
    }

    /// A thread's active stretches, in order.
    pub fn stretches(&self, utid: u32) -> impl Iterator<Item = Stretch> {
        let life = &self.run.schedule.lives[utid as usize];
        let mut is_polling = false;
        life.runs_and_absences().flat_map(move |(ran, next)| {
            let activity =
                if is_polling || self.feeders.contains(&utid) { Activity::FillerWork } else { Activity::Work };
            is_polling =
                next.filter(|next| next.cause.is_some()).map_or(is_polling, |wait| wait.kind == WaitKind::Poll);
            let is_starved = |it: &&Absence| it.cause.is_none() && it.kind != WaitKind::Displaced && !ran.is_empty();
            let starved = next.filter(is_starved).and_then(|absence| {
                let last = self.work(utid, absence.out - 1..absence.out, Activity::Starved).next()?;
                Some(Stretch { times: absence.out..absence.back, ..last })
            });
            let wait = next.and_then(|wait| {
                let (activity, stack) = (self.activity_of(utid, wait)?, self.stack_of(wait.own_sample.get()));
                Some(Stretch { times: wait.out..wait.ready, activity, utid, stack })
            });
            let is_waking = |it: &&Absence| it.cause.is_some() && it.back - it.ready <= LONGEST_WAKE_UP;
            let waking = next.filter(is_waking).map(|wait| Stretch {
                times: wait.ready..wait.back,
                activity: Activity::Waking,
                utid,
                stack: Maybe::NONE,
            });
            self.work(utid, ran, activity).chain(starved).chain(wait).chain(waking)
        })
    }

    /// Whether its threads together waited for a CPU for a tenth of the run.
    pub fn lacked_cpus(&self) -> bool {
        let lives = self.run.schedule.lives.iter().zip(&self.counted).filter(|(_, is_counted)| **is_counted);
        let absences = lives.flat_map(|(life, _)| &life.absences);
        10 * absences.map(|it| self.run.windows.overlap(&(it.ready..it.back))).sum::<u64>() > self.run.windows.length()
    }

    /// The largest reason to doubt the critical path, if it has a twentieth of the run.
    pub fn doubt(&self) -> Option<Doubt> {
        let Run { schedule, windows, .. } = *self.run;
        let spun = self.counted.iter().positions(|it| *it).map(|utid| self.run.spinning_time(utid as u32)).sum::<u64>();
        let mut times = BTreeMap::from([(Doubt::Spinning, spun)]);
        schedule.walk_run(self.path_end?, windows, |segment| {
            if let Some(doubt) = Doubt::of_absence(segment.kind, segment.is_starved()) {
                *times.entry(doubt).or_default() += segment.times.end - segment.times.start;
            }
        });
        let (doubt, time) = times.into_iter().max_by_key(|(_, time)| *time)?;
        (20 * time > windows.length()).then_some(doubt)
    }

    /// What the critical path spends in threads and waits that are not active otherwise, in order; and by `utid`, whether
    /// the path passes the thread by.
    pub fn left_on_path(&self) -> (Vec<Stretch>, Vec<bool>) {
        let (schedule, mut stretches) = (self.run.schedule, Vec::new());
        let has_path = self.path_end.is_some() && Basis::of(self.run.index) == Basis::CriticalPath;
        let mut is_passed_by = vec![has_path; schedule.lives.len()];
        let Some(end) = self.path_end else { return (stretches, is_passed_by) };
        schedule.walk_run(end, self.run.windows, |segment| match (segment.state, segment.utid, segment.holds_up) {
            (State::Running, Some(utid), _) => {
                is_passed_by[utid as usize] = false;
                if !self.counted[utid as usize] {
                    stretches.extend(self.work(utid, segment.times, Activity::Work).collect_vec().into_iter().rev());
                }
            }
            (State::Blocked, _, Some((utid, position))) => {
                let wait = &schedule.lives[utid as usize].absences[position as usize];
                let is_active = self.counted[utid as usize] && self.activity_of(utid, wait).is_some();
                if !is_active && !self.is_ended_by_a_thread(utid, wait) {
                    // The last poll goes on for a while after what it polls for, whenever that comes.
                    let is_last_poll = schedule.detours.contains_key(&(utid, position));
                    let activity = if is_last_poll { Activity::Wait } else { self.activity_in(wait.kind) };
                    stretches.push(Stretch {
                        times: segment.times,
                        activity,
                        utid,
                        stack: self.stack_of(wait.own_sample.get()),
                    });
                }
            }
            _ => {}
        });
        stretches.reverse();
        (stretches, is_passed_by)
    }
}

/// The threads that never wait for a worker, and yet wake it soon after each time that it sleeps. Such a loop checks on the
/// worker between pieces of other work.
fn feeders(schedule: &Schedule) -> FxHashSet<u32> {
    // By the waker and the woken: how often, and the time asleep.
    let mut pairs: FxHashMap<(u32, u32), (u64, u64)> = FxHashMap::default();
    for (utid, life) in (0..).zip(&schedule.lives) {
        for wait in life.absences.iter().filter(|wait| wait.cause == Some(Cause::Thread)) {
            let (count, asleep) = pairs.entry((wait.waker.get().unwrap_or(utid), utid)).or_default();
            (*count, *asleep) = (*count + 1, *asleep + wait.ready - wait.out);
        }
    }
    let on_cpu = schedule.lives.iter().map(Life::on_cpu).collect_vec();
    let feeds = |&(waker, woken): &(u32, u32), &(count, asleep): &(u64, u64)| {
        let waited = pairs.get(&(woken, waker)).map_or(0, |(_, asleep)| *asleep);
        count >= 5 && 2 * asleep < on_cpu[woken as usize] && 10 * waited < on_cpu[waker as usize]
    };
    pairs.iter().filter(|(pair, waits)| feeds(pair, waits)).map(|((waker, _), _)| *waker).collect()
}

//! The critical path: the chain of threads that a thread's progress had to wait for.
//!
//! ```text
//! main     ====fork. . . . . . . . . . . . . -====exit
//! worker        -======. . . . . . -=========^
//! path     ====|-|=====|. . . . . .|-|=======|-|===        it is found from right to left
//! ```

use std::collections::BinaryHeap;
use std::ops::Range;

use perfql_perfdata::attr::flag;

use super::{Absence, Cause, Schedule, State, WaitKind, Windows};
use crate::index::Index;
use crate::processes::Processes;

/// A stretch of the path in one thread and one state.
#[derive(Clone, Debug)]
pub struct Segment {
    pub times: Range<u64>,
    /// `None` where the records do not say which thread came before.
    pub utid: Option<u32>,
    pub state: State,
    /// What ended a blocked segment. For any other it is `Unknown` if records are missing from it, and else `None`.
    pub cause: Option<Cause>,
    pub sample: Option<u32>,
    pub is_exact: bool,
    pub kind: WaitKind,
    /// As [`Absence::cpu`], for a preempted segment.
    pub(super) cpu: u16,
    /// The `utid` and position of the wait that is held up: this one if it is blocked, or else the last to begin of those
    /// that the path has left for their wakers.
    pub holds_up: Option<(u32, u32)>,
}

impl Segment {
    pub fn cut_to(&self, times: Range<u64>) -> Segment {
        Segment { times, ..*self }
    }
}

/// The thread in which a whole run's path ends.
#[derive(Clone, Copy, Debug)]
pub struct PathEnd {
    pub utid: u32,
    /// Whether it is the main thread of the recorded command. If not, it is only the one that ran most.
    pub is_command: bool,
}

impl Schedule {
    /// With `only_pid`, the end is in that process.
    pub fn path_end(&self, index: &Index, processes: &Processes, only_pid: Option<i32>) -> Option<PathEnd> {
        let threads = (0..).zip(index.threads.all().iter().zip(&self.lives));
        let mut recorded = threads
            .filter(|(_, (thread, life))| !life.times.is_empty() && only_pid.is_none_or(|pid| thread.pid == pid));
        let is_launched = index.header().events.iter().any(|event| event.attr.has(flag::ENABLE_ON_EXEC));
        let command = recorded.clone().find(|(_, (thread, life))| {
            // Beside -p the command only times the recording, and has no switches.
            let is_named_so = thread.is_held_command && life.has_switched;
            thread.pid == thread.tid && thread.start_time.is_none() && (is_launched || is_named_so)
        });
        match command {
            Some((utid, _)) => Some(PathEnd { utid: processes.of(utid).main_thread, is_command: true }),
            None => {
                let busiest =
                    recorded.by_ref().max_by_key(|(utid, (_, life))| (life.on_cpu(), std::cmp::Reverse(*utid)));
                busiest.map(|(utid, _)| PathEnd { utid, is_command: false })
            }
        }
    }

    /// Visits the parts of the whole run's path that lie in `windows`, from the end to the start. What the run holds after
    /// `last` has ended is the path of the thread that ran last.
    pub fn walk_run(&self, last: u32, windows: &Windows, mut visit: impl FnMut(Segment)) {
        let mut visit = |segment: Segment| {
            windows.clip(segment.times.clone()).rev().for_each(|times| visit(segment.cut_to(times)));
        };
        let ended = self.lives[last as usize].times.end;
        let last_ran = |utid: &u32| {
            let life = &self.lives[*utid as usize];
            (
                life.times.end,
                life.absences.last().filter(|open| open.back == life.times.end).map_or(u64::MAX, |open| open.out),
            )
        };
        let outliving = (0..self.lives.len() as u32).max_by_key(last_ran).unwrap_or(last);
        self.walk(outliving, ended..self.times.end, &mut visit);
        self.walk(last, self.times.start..ended, &mut visit);
    }

    /// Visits segments that tile `span`, from its end to its start, beginning in the thread `utid`.
    pub fn walk(&self, mut utid: u32, span: Range<u64>, visit: impl FnMut(Segment)) {
        let mut walk = Walk { schedule: self, reached: span.end, start: span.start, left: BinaryHeap::new(), visit };
        walk.claim(self.lives[utid as usize].times.end, None, State::Blocked, None);
        let mut position = self.lives[utid as usize].position_at(walk.reached);
        // Each detour is earlier than the last, so the walk ends whatever the records say.
        let mut last_detour = u64::MAX;
        while walk.reached > span.start {
            let life = &self.lives[utid as usize];
            let Some(absence) = position.checked_sub(1).map(|last| &life.absences[last]) else {
                walk.claim(life.times.start, Some(utid), State::Running, None);
                walk.claim(span.start, None, State::Blocked, None);
                return;
            };
            let own = Some((absence, position as u32 - 1));
            walk.claim(absence.back, Some(utid), State::Running, None);
            let may_detour = matches!(absence.kind, WaitKind::Poll | WaitKind::Lock | WaitKind::Displaced);
            if may_detour
                && let Some(&(other, until)) = self.detours.get(&(utid, position as u32 - 1))
                && until < last_detour
                && self.lives[other as usize].times.start < until.min(walk.reached)
            {
                walk.claim(absence.ready.max(until), Some(utid), State::Preempted, own);
                walk.claim(until.max(absence.out), Some(utid), State::Blocked, own);
                // The other thread may have ended just before the last poll began.
                walk.claim(until, Some(utid), State::Running, None);
                walk.leave(utid, position, absence);
                (utid, position, last_detour) = (other, self.lives[other as usize].position_at(walk.reached), until);
                continue;
            }
            walk.claim(absence.ready, Some(utid), State::Preempted, own);
            let is_born = |waker: &u32| self.lives[*waker as usize].times.start <= walk.reached;
            if let Some(waker) = absence.waker.get().filter(|waker| absence.is_edge() && is_born(waker)) {
                walk.leave(utid, position, absence);
                (utid, position) = (waker, absence.waker_position as usize);
                // The span may end inside the wait, before the waker has got to the wake-up.
                if walk.reached < absence.ready {
                    position = position.min(self.lives[waker as usize].position_at(walk.reached));
                }
            } else if let Some((slept, waiter, at)) =
                walk.waiter().filter(|(slept, ..)| is_idle_before(absence, *slept))
            {
                walk.claim(slept, Some(utid), State::Blocked, own);
                (utid, position) = (waiter, at as usize);
            } else {
                walk.claim(absence.out, Some(utid), State::Blocked, own);
                position -= 1;
            }
        }
    }
}

/// Whether a wait is a helper's, which was idle before its waiter fell asleep at `slept`. That part held nobody up.
fn is_idle_before(wait: &Absence, slept: u64) -> bool {
    wait.out < slept && matches!(wait.kind, WaitKind::Timer | WaitKind::Input)
}

struct Walk<'a, Visit> {
    schedule: &'a Schedule,
    start: u64,
    /// The path is known from here on.
    reached: u64,
    /// The waits that the path has left for the threads that ended them: when each began, its `utid` and its position.
    left: BinaryHeap<(u64, u32, u32)>,
    visit: Visit,
}

impl<Visit: FnMut(Segment)> Walk<'_, Visit> {
    fn leave(&mut self, utid: u32, position: usize, absence: &Absence) {
        if absence.cause.is_some() {
            self.left.push((absence.out, utid, position as u32 - 1));
        }
    }

    /// Of the waits that were left and had begun by now, the last.
    fn waiter(&mut self) -> Option<(u64, u32, u32)> {
        while self.left.peek().is_some_and(|(slept, ..)| *slept >= self.reached) {
            self.left.pop();
        }
        self.left.peek().copied()
    }

    /// Claims the time from `start` up to what has been reached, so segments cannot overlap or leave a hole.
    fn claim(&mut self, start: u64, utid: Option<u32>, state: State, absence: Option<(&Absence, u32)>) {
        let times = start.max(self.start)..self.reached;
        if times.is_empty() {
            return;
        }
        let (absence, position) = absence.unzip();
        let waiter = self.waiter().map(|(_, utid, position)| (utid, position));
        let (cause, holds_up) = match state {
            State::Blocked => (Some(absence.and_then(|wait| wait.cause).unwrap_or(Cause::Unknown)), utid.zip(position)),
            _ => (self.schedule.has_gap_in(&times).then_some(Cause::Unknown), waiter),
        };
        let (sample, is_exact) = (absence.and_then(Absence::sample), absence.is_some_and(Absence::is_exact));
        let kind = absence.filter(|_| state == State::Blocked).map_or(WaitKind::Unknown, |wait| wait.kind);
        let cpu = absence.map_or(0, |absence| absence.cpu);
        self.reached = times.start;
        (self.visit)(Segment { times, utid, state, cause, sample, is_exact, kind, cpu, holds_up });
    }
}

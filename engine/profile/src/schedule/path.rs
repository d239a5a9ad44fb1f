//! The critical path: the chain of threads that a thread's progress had to wait for.
//!
//! ```text
//! main     ====fork. . . . . . . . . . . . . -====exit
//! worker        -======. . . . . . -=========^
//! path     ====|-|=====|. . . . . .|-|=======|-|===        it is found from right to left
//! ```

use std::ops::Range;

use perfql_perfdata::attr::flag;

use super::{Absence, Cause, Schedule, State};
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

    /// Visits the path of the whole run, from its end to its start. What the run holds after `last` has ended is the
    /// path of the thread that ran last.
    pub fn walk_run(&self, last: u32, mut visit: impl FnMut(Segment)) {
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
    pub fn walk(&self, mut utid: u32, span: Range<u64>, mut visit: impl FnMut(Segment)) {
        let mut reached = span.end;
        // Each step claims the time from `start` up to what has been reached, so segments cannot overlap or leave a hole.
        let mut claim = |start: u64, utid: Option<u32>, state: State, absence: Option<&Absence>| {
            let times = start.max(span.start)..reached;
            if !times.is_empty() {
                reached = times.start;
                let cause = match state {
                    State::Blocked => Some(absence.and_then(|wait| wait.cause).unwrap_or(Cause::Unknown)),
                    _ => self.has_gap_in(&times).then_some(Cause::Unknown),
                };
                let (sample, is_exact) = (absence.and_then(Absence::sample), absence.is_some_and(Absence::is_exact));
                visit(Segment { times, utid, state, cause, sample, is_exact });
            }
            reached
        };
        let position_at =
            |utid: u32, time: u64| self.lives[utid as usize].absences.partition_point(|absence| absence.out < time);
        let mut time = claim(self.lives[utid as usize].times.end, None, State::Blocked, None);
        let mut position = position_at(utid, time);
        while time > span.start {
            let life = &self.lives[utid as usize];
            let Some(absence) = position.checked_sub(1).map(|last| &life.absences[last]) else {
                claim(life.times.start, Some(utid), State::Running, None);
                claim(span.start, None, State::Blocked, None);
                return;
            };
            claim(absence.back, Some(utid), State::Running, None);
            time = claim(absence.ready, Some(utid), State::Preempted, Some(absence));
            let is_edge = matches!(absence.cause, None | Some(Cause::Thread | Cause::Exit));
            match absence.waker.get().filter(|waker| is_edge && self.lives[*waker as usize].times.start <= time) {
                // The span may end inside the wait, before the waker has got to the wake-up.
                Some(waker) if time < absence.ready => {
                    (utid, position) = (waker, position_at(waker, time).min(absence.waker_position as usize))
                }
                Some(waker) => (utid, position) = (waker, absence.waker_position as usize),
                None => {
                    (time, position) = (claim(absence.out, Some(utid), State::Blocked, Some(absence)), position - 1)
                }
            }
        }
    }
}

//! The pass that builds a [`Schedule`].
//!
//! The cause of a wait comes from the thread's last wake-up since it came on a CPU. If that was before the thread left, it
//! never slept, and it counts as preempted. An exec outside the main thread ends that thread's life, and the new program
//! goes on under a new `utid`.

use std::ops::Range;

use perfql_perfdata::attr::flag;
use rustc_hash::{FxHashMap, FxHashSet};

use super::events::{Event, Kind, in_order};
use super::sites::Calls;
use super::wait_kinds::SWAP_NANOSECONDS;
use super::{Absence, Cause, GlobalIds, Life, Maybe, Schedule, WaitKind, Wakeup};
use crate::diagnostic::Diagnostic;
use crate::index::{Index, Role};
use crate::processes::Processes;
use crate::{FileError, Recording};

/// A switch takes a moment, in which a sample may still find the thread that is leaving.
const SWITCH_NANOSECONDS: u64 = 20_000;
/// Two reports of one wake-up are this close.
const COPY_NANOSECONDS: u64 = 2_000;

#[derive(Clone, Copy, Default, PartialEq)]
enum Presence {
    /// No record has shown yet whether it is on a CPU.
    #[default]
    Unseen,
    Running,
    /// Its last absence is open.
    Absent,
    Ended,
}

/// What the pass knows of a thread so far.
#[derive(Clone, Copy, Default)]
struct Progress {
    is_recorded: bool,
    presence: Presence,
    leaving_sample: Maybe,
    /// Its latest wake-up since it last came on a CPU.
    woken: Option<Woken>,
}

#[derive(Clone, Copy)]
struct Woken {
    /// An index of [`Schedule::wakeups`].
    wakeup: usize,
    /// `None` if the waker was off a CPU by the records, so that some are missing.
    waker_position: Option<u32>,
    /// Whether it came before the thread had left its CPU.
    is_early: bool,
}

struct Sweep<'a> {
    index: &'a Index,
    processes: &'a Processes,
    calls: Calls<'a>,
    schedule: Schedule,
    progress: Vec<Progress>,
    /// By process: the time and `utid` of the last exit of one of its threads or children.
    last_exits: FxHashMap<usize, (u64, u32)>,
    /// By CPU plus 1: the times of its first and its latest record.
    cpu_times: Vec<Option<Range<u64>>>,
    /// By CPU plus 1: the thread that was last preempted there, until another comes on.
    last_preempted: Vec<Maybe>,
    /// The preemptions by a thread that the preempted one had just woken. Each side has its `utid` and position.
    swaps: Vec<[(u32, u32); 2]>,
    /// Whether `sched_switch` stands in for switch records.
    is_by_tracepoint: bool,
    /// Whether the buffers kept only their newest records, as with `--overwrite`.
    is_overwritten: bool,
    missing_switch_ins: u64,
}

impl Schedule {
    pub fn build(recording: &Recording, ids: &GlobalIds) -> Result<Schedule, FileError> {
        let (index, processes) = (recording.index()?, recording.processes()?);
        let Some((start, end)) = index.record_times.filter(|_| index.data.has_switches && index.data.is_timed) else {
            let lives = vec![Life::default(); index.threads.all().len()];
            return Ok(Schedule { lives, ..Schedule::default() });
        };
        let recorded = recorded_processes(index, processes);
        let threads = (0..).zip(index.threads.all());
        let progress = threads.clone().map(|(utid, thread)| Progress {
            is_recorded: thread.tid > 0 && recorded.contains(&processes.number_of(utid)),
            ..Progress::default()
        });
        let lives = threads.map(|(_, thread)| {
            let born = thread.start_time.unwrap_or(start).clamp(start, end);
            Life { times: born..thread.end_time.unwrap_or(end).clamp(born, end), ..Life::default() }
        });
        let mut sweep = Sweep {
            index,
            processes,
            calls: Calls::new(recording),
            schedule: Schedule { times: start..end, lives: lives.collect(), ..Schedule::default() },
            progress: progress.collect(),
            last_exits: FxHashMap::default(),
            cpu_times: Vec::new(),
            last_preempted: Vec::new(),
            swaps: Vec::new(),
            is_by_tracepoint: index.data.roles.has(Role::Switch),
            is_overwritten: index.header().events.iter().any(|event| event.attr.has(flag::WRITE_BACKWARD)),
            missing_switch_ins: 0,
        };
        if [Role::Wakeup, Role::Leaving, Role::Switch].into_iter().any(|role| index.data.roles.has(role)) {
            // The pass may need stacks, and must not wait for them on a thread of the pool that builds them.
            recording.stacks()?;
        }
        in_order(index, ids, &recording.event_roles, |event| sweep.apply(event));
        Ok(sweep.finish())
    }
}

/// The processes that were followed. Any other is known only because a wake-up found it on a CPU.
fn recorded_processes(index: &Index, processes: &Processes) -> FxHashSet<usize> {
    let followed = (0..).zip(index.threads.all()).filter(|(_, thread)| thread.is_followed);
    followed.map(|(utid, _)| processes.number_of(utid)).collect()
}

impl Sweep<'_> {
    #[inline]
    fn apply(&mut self, event: &Event) {
        self.note_cpu(event);
        let is_live = |utid: &u32| {
            let progress = &self.progress[*utid as usize];
            progress.is_recorded && progress.presence != Presence::Ended
        };
        let Some(utid) = event.thread.get().filter(is_live).map(|utid| utid as usize) else { return };
        let life = &mut self.schedule.lives[utid];
        let time = event.time.clamp(life.absences.last().map_or(life.times.start, |last| last.back), life.times.end);
        let is_on_cpu = matches!(event.kind, Kind::RunningSample | Kind::Sleep | Kind::Preemption | Kind::Exit);
        if self.is_overwritten && is_on_cpu && self.progress[utid].presence == Presence::Unseen {
            // Its switch in has been overwritten, so nothing is known of it before now.
            self.schedule.gaps.push(self.schedule.times.start..time);
            (life.times.start, self.progress[utid].presence) = (time, Presence::Running);
        }
        let cpu = event.cpu.wrapping_add(1);
        if is_on_cpu {
            *life.absences.last_mut().map_or(&mut life.first_cpu, |last| &mut last.cpu) = cpu;
        }
        match event.kind {
            Kind::In => {
                self.switch_in(utid, time);
                self.note_arrival(utid, time, cpu);
            }
            Kind::Sleep => self.switch_out(utid, time, true),
            Kind::Preemption => {
                self.switch_out(utid, time, false);
                self.last_preempted[usize::from(cpu)] = Maybe::of(utid as u32);
            }
            Kind::Fork if self.progress[utid].presence == Presence::Unseen => self.fork(utid, time, event.other),
            Kind::Exit => self.exit(utid, time),
            Kind::Wakeup | Kind::SoftInterruptWakeup | Kind::HardInterruptWakeup => self.wake(utid, event),
            Kind::LeavingSample => {
                if self.is_by_tracepoint {
                    self.find_running(utid, time);
                }
                self.progress[utid].leaving_sample = Maybe::of(event.sample);
            }
            Kind::RunningSample => {
                let has_left = life.absences.last().is_some_and(|last| last.out + SWITCH_NANOSECONDS < time);
                if self.is_by_tracepoint && (has_left || self.progress[utid].presence == Presence::Unseen) {
                    self.find_running(utid, time);
                }
                self.schedule.lives[utid].last_sample = Maybe::of(event.sample);
            }
            Kind::OffCpuSample => {
                life.absences
                    .last_mut()
                    .filter(|last| last.cause.is_some())
                    .into_iter()
                    .for_each(|wait| wait.own_sample = Maybe::of(event.sample));
            }
            Kind::Fork | Kind::Loss | Kind::Other => {}
        }
    }

    /// A buffer dropped records from the last one that it took until it reported the loss.
    #[inline]
    fn note_cpu(&mut self, event: &Event) {
        let slot = usize::from(event.cpu.wrapping_add(1));
        if self.cpu_times.len() <= slot {
            self.cpu_times.resize(slot + 1, None);
            self.last_preempted.resize(slot + 1, Maybe::NONE);
        }
        let times = self.cpu_times[slot].get_or_insert(event.time..self.schedule.times.start);
        if event.kind == Kind::Loss {
            self.schedule.gaps.push(times.end..event.time);
        }
        times.end = event.time;
    }

    fn open_absence(&mut self, utid: usize, absence: Absence) {
        self.schedule.lives[utid].absences.push(absence);
        self.progress[utid].presence = Presence::Absent;
    }

    fn fork(&mut self, utid: usize, time: u64, parent: Maybe) {
        let position = parent.get().and_then(|parent| self.position_if_running(parent as usize, time));
        let (waker, waker_position) = position.map_or((Maybe::NONE, 0), |position| (parent, position));
        self.open_absence(
            utid,
            Absence { out: time, ready: time, back: time, waker, waker_position, ..Absence::default() },
        );
    }

    fn switch_out(&mut self, utid: usize, time: u64, sleeps: bool) {
        self.find_running(utid, time);
        let (life, progress) = (&mut self.schedule.lives[utid], &mut self.progress[utid]);
        life.has_switched = true;
        progress.woken.iter_mut().for_each(|woken| woken.is_early = true);
        let (last_sample, own_sample) = (life.last_sample, std::mem::take(&mut progress.leaving_sample));
        let cause = sleeps.then_some(Cause::Unknown);
        self.open_absence(
            utid,
            Absence { out: time, ready: time, back: time, cause, last_sample, own_sample, ..Absence::default() },
        );
    }

    fn switch_in(&mut self, utid: usize, time: u64) {
        let (life, threads) = (&mut self.schedule.lives[utid], &self.index.threads);
        life.has_switched = true;
        // The recorder holds its command back until it is ready. That wait is not the command's.
        if self.progress[utid].presence == Presence::Unseen && threads.all()[utid].is_held_command {
            (life.times.start, self.progress[utid].presence) = (time, Presence::Running);
        }
        self.sleep_from_the_start_if_unseen(utid);
        if self.progress[utid].presence == Presence::Absent {
            self.close_absence(utid, time, true);
        }
        self.progress[utid] = Progress { is_recorded: true, presence: Presence::Running, ..Progress::default() };
    }

    /// A thread has come on `cpu`, and may have displaced another.
    fn note_arrival(&mut self, utid: usize, time: u64, cpu: u16) {
        let life = &mut self.schedule.lives[utid];
        *life.absences.last_mut().map_or(&mut life.first_cpu, |last| &mut last.cpu) = cpu;
        let (position, woken) = (life.absences.len() as u32, life.absences.last().map(|last| (last.waker, last.ready)));
        let Some(other) = std::mem::take(&mut self.last_preempted[usize::from(cpu)]).get() else { return };
        let absences = &mut self.schedule.lives[other as usize].absences;
        let other_position = absences.len() as u32 - 1;
        let is_displaced = |last: &&mut Absence| last.cause.is_none() && time < last.out + SWAP_NANOSECONDS;
        if let Some(preemption) = absences.last_mut().filter(is_displaced).filter(|_| other as usize != utid) {
            preemption.kind = WaitKind::Displaced;
            if woken.is_some_and(|(waker, ready)| waker == Maybe::of(other) && time < ready + SWAP_NANOSECONDS) {
                self.swaps.push([(other, other_position), (utid as u32, position)]);
            }
        }
    }

    /// A thread that is older than the recording, and is first seen coming on a CPU or never, slept when that began.
    fn sleep_from_the_start_if_unseen(&mut self, utid: usize) {
        if self.progress[utid].presence == Presence::Unseen {
            let start = self.schedule.lives[utid].times.start;
            self.open_absence(
                utid,
                Absence { out: start, ready: start, back: start, cause: Some(Cause::Unknown), ..Absence::default() },
            );
        }
    }

    /// A record shows that a thread is on a CPU. If it was absent, its switch in is missing.
    #[inline]
    fn find_running(&mut self, utid: usize, time: u64) {
        match self.progress[utid].presence {
            Presence::Unseen => self.progress[utid].presence = Presence::Running,
            Presence::Absent => self.resume_without_switch(utid, time),
            Presence::Running | Presence::Ended => {}
        }
    }

    /// The earliest time that the records allow is taken: the fork or the wake-up.
    #[cold]
    fn resume_without_switch(&mut self, utid: usize, time: u64) {
        let (life, progress) = (&self.schedule.lives[utid], self.progress[utid]);
        let (is_new, out) = (!life.has_switched, life.absences.last().map_or(time, |last| last.out));
        let woken =
            progress.woken.filter(|woken| !woken.is_early).map(|woken| self.schedule.wakeups[woken.wakeup].time);
        self.missing_switch_ins += u64::from(!is_new);
        self.close_absence(utid, if is_new { out } else { woken.unwrap_or(time).clamp(out, time) }, true);
        self.progress[utid] = Progress { presence: Presence::Running, woken: None, ..progress };
    }

    /// `has_returned` is false if the absence lasts until the end of the thread's life or of the recording.
    fn close_absence(&mut self, utid: usize, time: u64, has_returned: bool) {
        let Some(mut absence) = self.schedule.lives[utid].absences.pop() else { return };
        absence.back = time;
        match self.progress[utid].woken {
            _ if absence.cause.is_none() => {}
            Some(Woken { is_early: true, .. }) if has_returned => absence.cause = None,
            Some(Woken { is_early: false, wakeup, waker_position }) => {
                let Wakeup { time: ready, cause, waker, sample, .. } = self.schedule.wakeups[wakeup];
                absence.ready = ready.clamp(absence.out, time);
                if cause != Cause::Thread || waker_position.is_some() {
                    (absence.cause, absence.waker, absence.waker_sample) = (Some(cause), waker, Maybe::of(sample));
                    absence.waker_position = waker_position.unwrap_or(0);
                }
            }
            _ => {
                absence.ready = time;
                self.blame_exit(utid, &mut absence);
            }
        }
        self.schedule.lives[utid].absences.push(absence);
    }

    /// A recording of tasks misses the wake-up that ends a join: the dying thread's events have closed by then.
    fn blame_exit(&mut self, utid: usize, wait: &mut Absence) {
        let last_exit = self.last_exits.get(&self.processes.number_of(utid as u32));
        if let Some(&(time, ended)) = last_exit.filter(|(time, _)| wait.out < *time && *time <= wait.back)
            && wait.own_sample.get().is_some_and(|sample| self.calls.site(sample).waits_for_an_exit)
        {
            (wait.cause, wait.ready, wait.waker) = (Some(Cause::Exit), time, Maybe::of(ended));
            wait.waker_position = self.schedule.lives[ended as usize].absences.len() as u32;
        }
    }

    fn exit(&mut self, utid: usize, time: u64) {
        self.find_running(utid, time);
        self.progress[utid].presence = Presence::Ended;
        let process = self.processes.of(utid as u32);
        let parent = self.index.threads.all()[process.first_thread as usize].parent;
        for relative in [utid as u32].into_iter().chain(parent) {
            self.last_exits.insert(self.processes.number_of(relative), (time, utid as u32));
        }
    }

    /// How many absences a thread has had, unless it is absent or not recorded.
    fn position_if_running(&mut self, utid: usize, time: u64) -> Option<u32> {
        let Progress { is_recorded, presence, .. } = self.progress[utid];
        let life = &self.schedule.lives[utid];
        if is_recorded && (presence != Presence::Absent || self.is_by_tracepoint || !life.has_switched) {
            self.find_running(
                utid,
                time.clamp(life.absences.last().map_or(life.times.start, |last| last.back), life.times.end),
            );
            return Some(self.schedule.lives[utid].absences.len() as u32);
        }
        None
    }

    fn wake(&mut self, utid: usize, event: &Event) {
        let is_interrupt = match event.kind {
            Kind::SoftInterruptWakeup => !self.calls.site(event.sample).sends_to_this_machine,
            kind => kind == Kind::HardInterruptWakeup,
        };
        let waker = event.other.get().filter(|_| !is_interrupt).map(|waker| waker as usize);
        let (cause, waker_position) = match waker {
            _ if is_interrupt => (Cause::Interrupt, None),
            Some(waker) if self.progress[waker].is_recorded => {
                (Cause::Thread, (waker != utid).then(|| self.position_if_running(waker, event.time)).flatten())
            }
            _ => (Cause::Outside, None),
        };
        let Event { time, seq, sample, cpu, .. } = *event;
        let (waker, cpu) =
            (if is_interrupt { Maybe::NONE } else { event.other }, Some(cpu).filter(|cpu| *cpu != u16::MAX));
        let wakeup = Wakeup { time, seq, utid: utid as u32, waker, sample, cause, cpu };
        let (wakeups, progress) = (&mut self.schedule.wakeups, &mut self.progress[utid]);
        // Some kernels report a wake-up to the woken thread's event as well.
        let is_copy = |earlier: &Woken| {
            let first = &wakeups[earlier.wakeup];
            (first.waker, first.cause, first.cpu) == (waker, cause, cpu) && time - first.time <= COPY_NANOSECONDS
        };
        let number = progress.woken.filter(is_copy).map_or(wakeups.len(), |earlier| earlier.wakeup);
        if number == wakeups.len() {
            wakeups.push(wakeup);
        }
        wakeups[number] = wakeup;
        progress.woken = Some(Woken { wakeup: number, waker_position, is_early: false });
    }

    fn finish(mut self) -> Schedule {
        for utid in 0..self.progress.len() {
            let life = &mut self.schedule.lives[utid];
            let (end, was_sampled) = (life.times.end, life.last_sample.get().is_some());
            if !self.progress[utid].is_recorded {
                life.times = 0..0;
            } else if was_sampled && !life.has_switched {
                self.find_running(utid, end);
            } else {
                self.sleep_from_the_start_if_unseen(utid);
            }
            if self.progress[utid].presence == Presence::Absent {
                self.close_absence(utid, end, false);
            }
        }
        let all_begun = self.cpu_times.iter().flatten().map(|times| times.start).max().filter(|_| self.is_overwritten);
        self.schedule.gaps.extend(all_begun.map(|time| self.schedule.times.start..time));
        let doubtful = self.schedule.forget_waits_in_gaps();
        self.schedule.classify_waits(self.index, &mut self.calls, &self.swaps);
        self.schedule.diagnostics = self.diagnostics(doubtful);
        self.schedule
    }

    fn diagnostics(&self, doubtful: u64) -> Vec<Diagnostic> {
        let mut diagnostics = Vec::new();
        if !self.schedule.gaps.is_empty() {
            let missing: u64 = self.schedule.gaps.iter().map(|gap| gap.end - gap.start).sum();
            let message = format!(
                "records are missing from {:.1} ms of the run, so thread states there may be wrong, and {doubtful} waits have the cause unknown; record with a larger buffer (-m)",
                missing as f64 / 1e6
            );
            diagnostics.push(Diagnostic::warning("lost_switches", doubtful, message));
        } else if self.missing_switch_ins > 0 && (self.is_by_tracepoint || self.index.losses.is_empty()) {
            let count = self.missing_switch_ins;
            let message = format!(
                "{count} times a thread ran with no record of its switch in, so it counts as off a CPU until its wake-up or its next sample, which may be too long; a recording with --switch-events has every switch"
            );
            diagnostics.push(Diagnostic::warning("missing_switch_ins", count, message));
        }
        if self.index.data.roles.has_late_wakeups {
            let message = "wake-ups come from sched:sched_wakeup, which may not run in the waker, so some wakers are wrong; record sched:sched_waking";
            diagnostics.push(Diagnostic::warning("late_wakeups", 1, message.into()));
        }
        diagnostics
    }
}

impl Schedule {
    /// The true wake-up of a wait may be among the missing records. It gives the number of such waits.
    fn forget_waits_in_gaps(&mut self) -> u64 {
        self.gaps.sort_by_key(|gap| gap.start);
        self.gaps.dedup_by(|later, earlier| {
            earlier.end = if later.start <= earlier.end { earlier.end.max(later.end) } else { return false };
            true
        });
        let (mut lives, mut count) = (std::mem::take(&mut self.lives), 0);
        let waits = lives.iter_mut().filter(|_| !self.gaps.is_empty()).flat_map(|life| &mut life.absences);
        for wait in waits.filter(|absence| absence.cause.is_some() && self.has_gap_in(&(absence.out..absence.back))) {
            (wait.cause, wait.ready, wait.waker, wait.waker_sample) =
                (Some(Cause::Unknown), wait.back, Maybe::NONE, Maybe::NONE);
            count += 1;
        }
        self.lives = lives;
        count
    }
}

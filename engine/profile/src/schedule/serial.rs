//! How much of each thread's work more CPUs could not overlap with anything.
//!
//! A thread that runs alone need not be doing serial work. It may only be finishing what it could have begun earlier,
//! had there been a CPU or a job slot for it.

use super::{Absence, Life, Load, Run, WaitKind};

/// A shorter wait, such as for a page, does not end a piece of work.
const SHORTEST_PAUSE: u64 = 1_000_000;
const FEWEST_TURNS: usize = 5;

#[derive(Clone, Copy, Debug, Default)]
pub struct ThreadWork {
    pub utid: u32,
    /// The `utid` that began the program: threads and forks without an exec have the same.
    pub team: u32,
    /// Without spinning.
    pub on_cpu: u64,
    pub serial: u64,
    pub preempted: u64,
}

/// One thread's time between two sleeps.
#[derive(Default)]
struct Burst {
    on_cpu: u64,
    alone: u64,
    /// The time that it waited for a CPU while other recorded threads ran.
    displaced: u64,
}

impl Run<'_> {
    pub fn thread_work(&self, load: &Load) -> Vec<ThreadWork> {
        let Run { index, schedule, windows, only_pid, .. } = *self;
        // Before each step: the time in which one thread ran with none waiting for a CPU, and that in which any ran.
        let mut before = vec![[0; 2]];
        for (times, step) in load.steps() {
            let (length, [alone, busy]) = (windows.overlap(&times), before[before.len() - 1]);
            let is_alone = (step.running, step.preempted) == (1, 0);
            before.push([alone + length * u64::from(is_alone), busy + length * u64::from(step.running > 0)]);
        }
        let during = |start, end, which: usize| before[load.position(end)][which] - before[load.position(start)][which];
        let threads = index.threads.all();
        let mut teams = Vec::from_iter(0..threads.len() as u32);
        for (utid, thread) in threads.iter().enumerate().filter(|(_, thread)| thread.last_exec.is_none()) {
            teams[utid] = thread.parent.map_or(teams[utid], |parent| teams[parent as usize]);
        }
        let work = |(utid, life): (u32, &Life)| {
            let mut work = ThreadWork { utid, team: teams[utid as usize], ..ThreadWork::default() };
            let (mut burst, is_first) = (Burst::default(), threads[utid as usize].parent.is_none());
            for (ran, next) in life.runs_and_absences() {
                burst.on_cpu += windows.overlap(&ran);
                burst.alone += during(ran.start, ran.end, 0);
                if next.is_none_or(ends_work) {
                    work.serial += std::mem::take(&mut burst).serial(is_first);
                }
                let preempted = next.map_or(0, |absence| windows.overlap(&(absence.ready..absence.back)));
                (work.on_cpu, work.preempted) = (work.on_cpu + windows.overlap(&ran), work.preempted + preempted);
                burst.displaced += next.map_or(0, |absence| during(absence.ready, absence.back, 1));
            }
            work.on_cpu = work.on_cpu.saturating_sub(self.spinning_time(utid));
            // Threads thavailable a lock to one another cannot overlap, however many CPUs they get.
            let takes_turns = life.absences.iter().filter(|it| it.kind == WaitKind::Lock).count() >= FEWEST_TURNS;
            ThreadWork { serial: if takes_turns { work.on_cpu } else { work.serial.min(work.on_cpu) }, ..work }
        };
        schedule.counted_lives(index, only_pid).filter(|(_, life)| !life.times.is_empty()).map(work).collect()
    }
}

fn ends_work(absence: &Absence) -> bool {
    absence.cause.is_some() && (absence.is_edge() || absence.ready - absence.out >= SHORTEST_PAUSE)
}

impl Burst {
    /// The run's first thread waited for no job slot, so only its time without a CPU could have been used.
    fn serial(&self, is_first_thread: bool) -> u64 {
        let was_mostly_alone = 10 * self.on_cpu.saturating_sub(self.alone) <= self.alone;
        if is_first_thread || was_mostly_alone { self.alone.saturating_sub(self.displaced) } else { 0 }
    }
}

//! The sweep behind `what_if`: for every function at once, how much of a run it could be holding up.
//!
//! The run is cut wherever a thread changes its state or its stack. A thread is *active* while it runs, or waits for
//! something that no recorded thread provides. If a function were faster, a stretch could shrink when *any* active thread
//! is in it, and must shrink when *all* are. No order of events changes in the second case, so it honours every dependency,
//! recorded or not.
//!
//! ```text
//! A     ffffffffffff....ffff
//! B     ....ggggffffffff....
//! any f ####################
//! all f ####....############
//! ```

use itertools::Itertools;

use super::activity::{Activity, Judge, Stretch};
use super::{Doubt, Functions, Run};

/// What is made faster as one.
pub enum Grouping<'a> {
    Functions(&'a Functions<'a>),
    /// By `utid`, the number of its group.
    Threads(&'a [u32]),
}

/// The nanoseconds of one function or group of threads.
#[derive(Clone, Copy, Debug, Default)]
pub struct CodeTimes {
    /// The CPU time of the function, process or thread, with its callees and without spinning.
    pub on_cpu: u64,
    /// The time that threads were active in it, added up; and the part of that in which it was innermost.
    pub active: u64,
    pub own: u64,
    /// The part of `active` in which they slept.
    pub waiting: u64,
    pub any_active: u64,
    /// Only after the last wait outside it that may have ended by the clock, since a deadline absorbs any earlier gain.
    pub all_active: u64,
    /// The CPU time of the whole run that has to be done, however short the run becomes.
    pub needed_work: u64,
    /// The part of `on_cpu` in threads that the critical path never enters.
    pub beside_path: u64,
    pub is_in_program: bool,
}

pub struct Gains {
    /// By function or group.
    pub times: Vec<CodeTimes>,
    /// How many CPUs the run could use. Its affinity is not on record, so this is the machine's number unless threads had to
    /// wait for a CPU, and then how many it did use.
    pub cpus: u32,
    pub doubt: Option<Doubt>,
}

impl Run<'_> {
    pub fn gains(&self, grouping: &Grouping) -> Gains {
        let estimated = self.index.record_times.filter(|_| self.schedule.times.is_empty());
        let estimated = estimated.map(|(start, end)| self.timelines.estimated_schedule(start..end));
        let run = Run { schedule: estimated.as_ref().unwrap_or(self.schedule), ..*self };
        let judge = Judge::new(&run);
        let threads = judge.counted.iter().positions(|is_counted| *is_counted).map(|utid| judge.stretches(utid as u32));
        let mut lanes: Vec<Box<dyn Iterator<Item = Stretch>>> = threads.map(|lane| Box::new(lane) as _).collect();
        let (left_on_path, is_passed_by) = judge.left_on_path();
        lanes.push(Box::new(left_on_path.into_iter()));

        let mut sweep = Sweep::new(grouping, lanes.len());
        // Each stretch gives an event at its start and one at its end.
        let events = lanes.into_iter().zip(0..).map(|(stretches, lane): (_, usize)| {
            let stretches = stretches.filter(|stretch| self.windows.overlap(&stretch.times) > 0);
            stretches.flat_map(move |stretch| {
                [(stretch.times.start, lane, true, stretch.clone()), (stretch.times.end, lane, false, stretch)]
            })
        });
        for (time, lane, is_start, stretch) in events.kmerge_by(|a, b| (a.0, a.1) < (b.0, b.1)) {
            sweep.advance(self.windows.elapsed(time));
            if is_start {
                sweep.enter(lane, &stretch);
            } else {
                let length = self.windows.overlap(&stretch.times);
                sweep.leave(lane, stretch.activity, length, is_passed_by[stretch.utid as usize]);
            }
        }
        let machine = self.index.header().features.cpu_counts.as_ref().map(|counts| counts.online);
        let cpus = machine.filter(|_| !judge.lacked_cpus()).unwrap_or(0).max(sweep.cpus());
        Gains { cpus, times: sweep.finish(), doubt: judge.doubt() }
    }
}

#[derive(Clone, Copy, Default)]
struct Counter {
    times: CodeTimes,
    filler_work: u64,
    /// How many lanes are in it now, and since when any is.
    lanes: u32,
    since: u64,
    /// How many timed waits had ended when `all_active` last counted.
    deadlines: u64,
    /// The last stretch that it was seen in, so that recursion counts once.
    last_stretch: u64,
}

struct Sweep<'a> {
    grouping: &'a Grouping<'a>,
    counters: Vec<Counter>,
    /// By lane: the groups that it is in, and whether each is innermost.
    members: Vec<Vec<(u32, bool)>>,
    active_lanes: Vec<usize>,
    working_lanes: usize,
    /// By the number of working lanes, for how long it was that.
    levels: Vec<u64>,
    now: u64,
    stretches: u64,
    deadlines: u64,
    work: u64,
    filler_work: u64,
}

impl<'a> Sweep<'a> {
    fn new(grouping: &'a Grouping<'a>, lanes: usize) -> Sweep<'a> {
        let count = match grouping {
            Grouping::Functions(functions) => functions.count(),
            Grouping::Threads(groups) => groups.iter().max().map_or(0, |last| *last as usize + 1),
        };
        let (active_lanes, working_lanes, now, stretches, deadlines, work, filler_work) = Default::default();
        let (counters, members, levels) =
            (vec![Counter::default(); count], vec![Vec::new(); lanes], vec![0; lanes + 1]);
        Sweep {
            grouping,
            counters,
            members,
            active_lanes,
            working_lanes,
            levels,
            now,
            stretches,
            deadlines,
            work,
            filler_work,
        }
    }

    fn advance(&mut self, time: u64) {
        let length = time - std::mem::replace(&mut self.now, time);
        self.levels[self.working_lanes] += length;
        let Some(any_lane) = self.active_lanes.first().filter(|_| length > 0) else { return };
        for (group, _) in &self.members[*any_lane] {
            let counter = &mut self.counters[*group as usize];
            if counter.lanes as usize == self.active_lanes.len() {
                let is_kept = std::mem::replace(&mut counter.deadlines, self.deadlines) == self.deadlines;
                counter.times.all_active = length + if is_kept { counter.times.all_active } else { 0 };
            }
        }
    }

    fn enter(&mut self, lane: usize, stretch: &Stretch) {
        self.stretches += 1;
        self.active_lanes.push(lane);
        self.working_lanes += usize::from(stretch.activity.is_work());
        let is_wait = matches!(stretch.activity, Activity::Wait | Activity::TimedWait);
        let mut add = |group: u32, is_innermost: bool, is_in_program: bool| {
            let counter = &mut self.counters[group as usize];
            if std::mem::replace(&mut counter.last_stretch, self.stretches) != self.stretches {
                counter.since = if counter.lanes == 0 { self.now } else { counter.since };
                (counter.lanes, counter.times.is_in_program) = (counter.lanes + 1, is_in_program);
                // A wait is the doing of the code that asked for it, not of libc or the kernel.
                self.members[lane].push((group, is_innermost && (is_in_program || !is_wait)));
            }
        };
        match (self.grouping, stretch.stack.get()) {
            _ if matches!(stretch.activity, Activity::Deadline | Activity::Waking) => {}
            (Grouping::Threads(groups), _) => add(groups[stretch.utid as usize], true, true),
            (Grouping::Functions(functions), Some(stack)) => {
                functions.visit(stack, |it| add(it.function, it.is_innermost, it.is_in_program));
            }
            (Grouping::Functions(_), None) => {}
        }
    }

    fn leave(&mut self, lane: usize, activity: Activity, length: u64, is_beside_path: bool) {
        self.active_lanes.retain(|active| *active != lane);
        self.working_lanes -= usize::from(activity.is_work());
        let work = if activity.is_work() { length } else { 0 };
        let filler_work = if activity == Activity::FillerWork { length } else { 0 };
        let ends_by_the_clock = matches!(activity, Activity::TimedWait | Activity::Deadline);
        for (group, is_innermost) in self.members[lane].drain(..) {
            let Counter { times, lanes, since, deadlines, .. } = &mut self.counters[group as usize];
            *lanes -= 1;
            times.any_active += if *lanes == 0 { self.now - *since } else { 0 };
            times.waiting += if matches!(activity, Activity::Wait | Activity::TimedWait) { length } else { 0 };
            times.beside_path += if is_beside_path { work } else { 0 };
            times.own += if is_innermost { length } else { 0 };
            (times.active, times.on_cpu) = (times.active + length, times.on_cpu + work);
            // A wait inside the function shrinks with it, and absorbs none of its gain.
            *deadlines += u64::from(ends_by_the_clock && *deadlines == self.deadlines);
            self.counters[group as usize].filler_work += filler_work;
        }
        (self.work, self.filler_work) = (self.work + work, self.filler_work + filler_work);
        self.deadlines += u64::from(ends_by_the_clock);
    }

    /// The most lanes that worked at once for a hundredth of the time.
    fn cpus(&self) -> u32 {
        let mut at_or_above =
            self.levels.iter().rev().scan(0, |sum, time| Some(std::mem::replace(sum, *sum + time) + time));
        let skipped = at_or_above.position(|time| 100 * time >= self.now).unwrap_or(0);
        (self.levels.len() - 1 - skipped).max(1) as u32
    }

    fn finish(self) -> Vec<CodeTimes> {
        let finished = |Counter { times, filler_work, deadlines, .. }: &Counter| CodeTimes {
            all_active: if *deadlines == self.deadlines { times.all_active } else { 0 },
            // Faster filler work gains something only if it was needed after all.
            needed_work: if 2 * filler_work > times.on_cpu {
                self.work
            } else {
                self.work - self.filler_work + filler_work
            },
            ..*times
        };
        self.counters.iter().map(finished).collect()
    }
}

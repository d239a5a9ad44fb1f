//! Each thread's life as turns of work and the waits between them, so that a turn can be set against the thread's habit.
//!
//! A turn ends where the thread sleeps. A busy server never sleeps, so its turns also end at the I/O that it does all the time.

use std::ops::Range;

use itertools::Itertools;
use perfql_perfdata::Mode;
use perfql_perfdata::attr::flag;
use rustc_hash::FxHashMap;

use super::{Absence, Functions, Life, Maybe, Run, StackSite};

const IO_CALLS: [&str; 8] = ["read", "write", "recv", "send", "epoll", "poll", "select", "accept"];
/// A call is habitual if half of all stretches of so many samples have it.
const HABIT_SAMPLES: usize = 40;

pub struct Turn<'a> {
    pub utid: u32,
    pub times: Range<u64>,
    pub on_cpu: u64,
    /// `None` for a turn of work.
    pub wait: Option<&'a Absence>,
}

/// Without each thread's first and last turn, which start and end it.
pub fn turns<'a>(run: &'a Run, functions: &'a Functions) -> impl Iterator<Item = Turn<'a>> {
    let mut calls = FxHashMap::default();
    run.schedule.counted_lives(run.index, run.only_pid).flat_map(move |(utid, life)| {
        let mut cuts = habitual_calls(run, functions, utid, life, &mut calls).into_iter().peekable();
        let mut turns = Vec::new();
        let (mut start, mut on_cpu) = (life.times.start, 0);
        let work = |times: Range<u64>, on_cpu| Turn { utid, times, on_cpu, wait: None };
        for (ran, next) in life.runs_and_absences() {
            let mut counted = ran.start;
            while let Some(cut) = cuts.next_if(|cut| *cut <= ran.end) {
                let cut = cut.max(counted);
                turns.push(work(start..cut, on_cpu + cut - counted));
                (start, counted, on_cpu) = (cut, cut, 0);
            }
            on_cpu += ran.end - counted;
            if let Some(wait) = next.filter(|absence| absence.cause.is_some()) {
                turns.push(work(start..wait.out, on_cpu));
                turns.push(Turn { utid, times: wait.out..wait.ready, on_cpu: 0, wait: Some(wait) });
                (start, on_cpu) = (wait.back, 0);
            }
        }
        turns.into_iter().filter(|turn| {
            life.times.start < turn.times.start
                && turn.times.end < life.times.end
                && run.windows.overlap(&turn.times) > 0
        })
    })
}

/// The times of the thread's samples in I/O calls that it makes all the time. `calls` caches the call of each stack.
fn habitual_calls<'a>(
    run: &Run,
    functions: &Functions<'a>,
    utid: u32,
    life: &Life,
    calls: &mut FxHashMap<u32, Option<&'a str>>,
) -> Vec<u64> {
    let stamps = run.timelines.taken_in(utid, &life.times);
    let samples_kernel = run.index.header().events.iter().any(|event| !event.attr.has(flag::EXCLUDE_KERNEL));
    let mut call_of = |stack: u32| {
        if functions.frames().location(functions.path(stack).next()?).mode != Mode::Kernel {
            return None;
        }
        *calls.entry(stack).or_insert_with(|| {
            let call = StackSite::new(functions.frames(), functions.path(stack)).system_call();
            call.filter(|call| IO_CALLS.iter().any(|start| call.starts_with(start)))
        })
    };
    let found = stamps.iter().enumerate().filter_map(|(number, stamp)| {
        if samples_kernel {
            return Some((number, call_of({ stamp.stack }.get()?)?));
        }
        // Where the kernel is not sampled, a call shows as a missing sample.
        let is_late = number > 0 && 2 * (stamp.time - stamps[number - 1].time) > 3 * run.timelines.spacing;
        is_late.then_some((number, ""))
    });
    let found = found.collect_vec();
    let spread =
        found.iter().map(|(number, call)| (number / HABIT_SAMPLES, *call)).unique().counts_by(|(_, call)| call);
    let is_habit = |call: &str| 2 * spread[call] >= stamps.len().div_ceil(HABIT_SAMPLES).max(8);
    found.iter().filter(|(_, call)| is_habit(call)).map(|(number, _)| stamps[*number].time).collect()
}

impl Turn<'_> {
    /// The innermost function that has half of the turn's samples, or else the hottest: a stack, and its depth there.
    pub fn main_function(&self, run: &Run, functions: &Functions) -> Option<(u32, u32)> {
        #[derive(Default)]
        struct Seen {
            samples: usize,
            as_leaf: usize,
            depths: u64,
            last_sample: Maybe,
            example: (u32, u32),
        }
        let stamps = run.timelines.taken_in(self.utid, &self.times);
        let mut seen: FxHashMap<u32, Seen> = FxHashMap::default();
        for (stack, number) in stamps.iter().filter_map(|stamp| { stamp.stack }.get()).zip(0..) {
            functions.visit(stack, |it| {
                let seen = seen.entry(it.function).or_insert(Seen { example: (stack, it.depth), ..Seen::default() });
                if std::mem::replace(&mut seen.last_sample, Maybe::of(number)) != Maybe::of(number) {
                    seen.samples += 1;
                    seen.as_leaf += usize::from(it.depth == 0);
                    seen.depths += u64::from(it.depth);
                }
            });
        }
        // Names settle ties, since the numbers of functions differ from run to run.
        let name = |function: &u32| functions.frame(*function).name();
        let common = seen.iter().filter(|(_, seen)| 2 * seen.samples > stamps.len());
        let innermost = common.min_by_key(|(function, seen)| (16 * seen.depths / seen.samples as u64, name(function)));
        let hottest = || seen.iter().max_by_key(|(function, seen)| (seen.as_leaf, name(function)));
        innermost.or_else(hottest).map(|(_, seen)| seen.example)
    }
}

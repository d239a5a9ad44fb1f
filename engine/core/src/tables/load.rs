//! `_load` and `_thread_work`: how a run used its CPUs.

use std::collections::BTreeMap;

use datafusion::common::Result;
use perfql_profile::schedule::ThreadWork;

use super::UTID;
use super::windows::{OF_TIME, add_of_time, windows_of};
use crate::scan::{Columns, Reach, Scan, Sink, Table};

pub(super) struct LoadLevels;

/// The numbers of running and of preempted threads, and the total time with those counts.
type Level = ((u32, u32), u64);

impl Table for LoadLevels {
    const NAME: &'static str = "_load";
    const DESCRIPTION: &'static str = "For how long so many threads ran while so many waited for a CPU.";
    const REACH: Reach = Reach::Index;
    const FILTERED: &'static [&'static str] = &[OF_TIME];

    type Row<'a> = Level;

    fn columns<'a>(columns: &mut Columns<'a, Level>) {
        columns
            .add("running", "How many threads were on a CPU.", |((running, _), _)| *running)
            .add("preempted", "How many could run, but had none.", |((_, preempted), _)| *preempted)
            .add("duration", "In nanoseconds.", |(_, duration)| *duration);
        add_of_time(columns);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Level>) -> Result<()> {
        let (_, windows, mut levels) = (scan.schedule()?, windows_of(scan)?, BTreeMap::new());
        for (times, step) in scan.profile.load()?.steps() {
            *levels.entry((step.running, step.preempted)).or_default() += windows.overlap(&times);
        }
        out.extend(levels.into_iter().filter(|(_, duration)| *duration > 0))
    }
}

pub(super) struct WorkOfThreads;

impl Table for WorkOfThreads {
    const NAME: &'static str = "_thread_work";
    const DESCRIPTION: &'static str = "Each thread's CPU time, and how much of it more CPUs could not overlap.";
    const REACH: Reach = Reach::Index;
    const FILTERED: &'static [&'static str] = &[OF_TIME];

    type Row<'a> = ThreadWork;

    fn columns<'a>(columns: &mut Columns<'a, ThreadWork>) {
        columns
            .add("utid", UTID, |row| row.utid)
            .add("team", "The same for threads and forks of one program, until an exec.", |row| row.team)
            .add("on_cpu", "The nanoseconds that it ran, without spinning.", |row| row.on_cpu)
            .add("serial", "The part in which it ran alone, on work that could not have begun earlier.", |row| {
                row.serial
            })
            .add("preempted", "The nanoseconds that it waited for a CPU.", |row| row.preempted);
        add_of_time(columns);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, ThreadWork>) -> Result<()> {
        let (_, windows) = (scan.schedule()?, windows_of(scan)?);
        out.extend(scan.profile.run(&windows, true)?.thread_work(scan.profile.load()?))
    }
}

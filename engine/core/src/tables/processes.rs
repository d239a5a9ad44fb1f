//! `processes`: each life of each process.

use datafusion::common::Result;
use perfql_profile::index::{Index, Thread, known_id};
use perfql_profile::processes::Process;

use super::PID;
use crate::error::Error;
use crate::scan::{Columns, Reach, Scan, Sink, Table};

pub(super) const SAFE_CMDLINE: &str = "cmdline as reports and pictures show it. If the recorder kept every argument by default, the allow-list is applied.";

pub(super) fn safe_command_line(process: &Process, index: &Index) -> Option<String> {
    let (header, line) = (index.header(), process.command_line(index)?);
    Some(if header.kept_arguments().is_some() { line.to_owned() } else { header.redact(line) })
}

pub(super) struct Processes;

pub(super) struct Row<'a> {
    index: &'a Index,
    process: &'a Process,
    on_cpu: Option<u64>,
}

impl<'a> Row<'a> {
    fn thread(&self, utid: u32) -> &'a Thread {
        &self.index.threads.all()[utid as usize]
    }
}

impl Table for Processes {
    const NAME: &'static str = "processes";
    const DESCRIPTION: &'static str = "One row for each life of a process.";
    const REACH: Reach = Reach::Index;

    type Row<'a> = Row<'a>;

    fn columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
        let first = |row: &Row<'a>| row.thread(row.process.first_thread);
        columns
            .add("pid", PID, move |row| known_id(Some(first(row).pid)))
            .add("ppid", "The process that started it. NULL without its FORK record.", move |row| {
                known_id(first(row).ppid)
            })
            .add("comm", "The last name of its main thread.", |row| {
                row.index.threads.last_name(row.thread(row.process.main_thread))
            })
            .add(
                "cmdline",
                "Its arguments since its last exec, with *** for those that were not kept. NULL unless perfql record wrote the file and read them in time.",
                |row| row.process.command_line(row.index),
            )
            .add("safe_cmdline", SAFE_CMDLINE, |row| safe_command_line(row.process, row.index))
            .add("start_time", "NULL if it started before the recording.", move |row| first(row).start_time)
            .add("end_time", "NULL if it outlived the recording.", |row| row.process.end_time)
            .add("on_cpu", "The nanoseconds that its threads ran. NULL without switches.", |row| row.on_cpu)
            .add("upid", "Unique in its profile, even when a pid is reused.", |row| row.process.first_thread);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<'a>>) -> Result<()> {
        let (index, processes) = (scan.index()?, scan.profile.processes().map_err(Error::File)?);
        let mut on_cpu = vec![None; processes.all.len()];
        if scan.projects("on_cpu") {
            for (utid, life) in (0..).zip(&scan.schedule()?.lives).filter(|(_, life)| !life.times.is_empty()) {
                *on_cpu[processes.number_of(utid)].get_or_insert(0) += life.on_cpu();
            }
        }
        out.extend(processes.all.iter().zip(on_cpu).map(|(process, on_cpu)| Row { index, process, on_cpu }))
    }
}

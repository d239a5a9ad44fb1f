//! `records`, `switches`, `exits` and `forks`: tables with one row for each record of some kind.

use datafusion::common::Result;
use perfql_perfdata::body::{Switch, Task as TaskRecord};
use perfql_perfdata::{Record, RecordKind, SampleId};

use super::{COMM, CPU, PID, SEQ, TID, TIME, UTID};
use crate::cell::Address;
use crate::scan::{Columns, Facets, Reach, Scan, Sink, Table};
use perfql_profile::index::{Block, ThreadState, Threads, known_id, known_time};
use perfql_profile::resolve::Tasks;

/// A record's position and sample id fields, and a body that depends on its kind.
pub(super) struct Row<T> {
    seq: u64,
    who: SampleId,
    body: T,
}

fn when_columns<'a, T: 'a>(columns: &mut Columns<'a, Row<T>>) {
    columns.add("seq", SEQ, |row| row.seq).add("time", TIME, |row| row.who.time).add("cpu", CPU, |row| row.who.cpu);
}

/// Emits a row for each record for which `read` returns a body. `read` may correct the record's `who`.
fn read_rows<'a, T: 'a>(
    scan: &'a Scan<'a>,
    out: &mut Sink<'a, '_, Row<T>>,
    is_wanted: impl Fn(&Block) -> bool,
    kinds: impl Fn(RecordKind) -> bool,
    mut read: impl FnMut(u64, &Record<'a>, &mut SampleId) -> Option<T>,
) -> Result<()> {
    let (data, is_in_time) = (&scan.index()?.data, scan.filters.integer_test("time"));
    scan.for_each_block(is_wanted, |block| {
        let rows = data.records(block).filter(|(_, record)| kinds(record.kind)).filter_map(|(seq, record)| {
            let mut who = data.who(&record);
            let body = read(seq, &record, &mut who)?;
            is_in_time(who.time).then_some(Row { seq, who, body })
        });
        out.extend(rows)
    })
}

pub(super) struct Records;

impl Table for Records {
    const NAME: &'static str = "records";
    const DESCRIPTION: &'static str = "One row for each record of any kind, after decompression.";
    const REACH: Reach = Reach::Records;
    const FILTERED: &'static [&'static str] = &["time"];

    type Row<'a> = Row<Record<'a>>;

    fn columns<'a>(columns: &mut Columns<'a, Row<Record<'a>>>) {
        when_columns(columns);
        columns
            .add("kind", "The type's name without PERF_RECORD_, such as SAMPLE or MMAP2, or UNKNOWN.", |row| {
                row.body.kind.name().unwrap_or("UNKNOWN")
            })
            .add("type", "The type's number.", |row| row.body.kind.0)
            .add("size", "In bytes, with the header.", |row| row.body.size())
            .add("misc", "The header's flags, as raw bits.", |row| Address(row.body.misc.into()))
            .add("pid", PID, |row| row.who.pid)
            .add("tid", TID, |row| row.who.tid);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<Record<'a>>>) -> Result<()> {
        read_rows(scan, out, |_| true, |_| true, |_, record, _| Some(*record))
    }
}

pub(super) struct Switches;

pub(super) struct SwitchBody<'a> {
    switch: Switch,
    thread: Option<&'a ThreadState>,
    threads: &'a Threads,
}

impl Table for Switches {
    const NAME: &'static str = "switches";
    const DESCRIPTION: &'static str = "One row each time a thread goes on or off a CPU (perf record --switch-events).";
    const REACH: Reach = Reach::Records;
    const FILTERED: &'static [&'static str] = &["time"];

    type Row<'a> = Row<SwitchBody<'a>>;

    fn columns<'a>(columns: &mut Columns<'a, Row<SwitchBody<'a>>>) {
        when_columns(columns);
        columns
            .add("pid", PID, |row| row.who.pid)
            .add("tid", TID, |row| row.who.tid)
            .needing(Facets::THREAD)
            .add("utid", UTID, |row| Some(row.body.thread?.utid))
            .add("comm", COMM, |row| row.body.threads.name(row.body.thread?))
            .needing(Facets::default())
            .add("is_out", "True when the thread leaves the CPU.", |row| row.body.switch.is_out)
            .add("preempted", "Whether it left while it could still run.", |row| row.body.switch.preempted)
            .add("cpu_wide", "Whether the recording covers whole CPUs, so that the other task is known.", |row| {
                row.body.switch.other.is_some()
            })
            .add("other_pid", "The next process when out, or the previous when in.", |row| {
                known_id(Some(row.body.switch.other?.0))
            })
            .add("other_tid", "The next thread when out, or the previous when in.", |row| {
                known_id(Some(row.body.switch.other?.1))
            });
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<SwitchBody<'a>>>) -> Result<()> {
        let index = scan.index()?;
        if !scan.profile.header().records_switches() {
            let message = format!(
                "switches is empty, because switches were not recorded; {}",
                scan.profile.how_to_get_switches()
            );
            scan.warn([perfql_profile::Diagnostic::warning("no_switches", 1, message)]);
        }
        let mut tasks = scan.facets.has(Facets::THREAD).then(|| Tasks::new(index));
        let is_switch = |kind| matches!(kind, RecordKind::SWITCH | RecordKind::SWITCH_CPU_WIDE);
        read_rows(
            scan,
            out,
            |block| block.has_switches_or_exits,
            is_switch,
            |seq, record, who| {
                let thread = tasks
                    .as_mut()
                    .and_then(|tasks| tasks.at(who.pid, who.tid, index.data.moment(who.time, seq)).thread);
                Some(SwitchBody { switch: Switch::read(record)?, thread, threads: &index.threads })
            },
        )
    }
}

pub(super) struct TaskBody {
    task: TaskRecord,
    utid: Option<u32>,
}

fn task_columns(columns: &mut Columns<'_, Row<TaskBody>>) {
    when_columns(columns);
    columns
        .add("pid", PID, |row| known_id(Some(row.body.task.pid)))
        .add("tid", TID, |row| known_id(Some(row.body.task.tid)))
        .add("ppid", "The parent's process id.", |row| known_id(Some(row.body.task.ppid)))
        .add("ptid", "The parent's thread id.", |row| known_id(Some(row.body.task.ptid)))
        .add("utid", UTID, |row| row.body.utid);
}

fn task_rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<TaskBody>>, kind: RecordKind) -> Result<()> {
    let index = scan.index()?;
    let mut tasks = Tasks::new(index);
    read_rows(
        scan,
        out,
        |_| true,
        |other| other == kind,
        |seq, record, who| {
            let task = TaskRecord::read(record)?;
            let thread = tasks.at(Some(task.pid), Some(task.tid), index.data.moment(who.time, seq)).thread;
            who.time = who.time.or(known_time(Some(task.time)));
            Some(TaskBody { task, utid: thread.map(|thread| thread.utid) })
        },
    )
}

macro_rules! task_table {
    ($table:ident, $name:literal, $description:literal, $kind:expr) => {
        pub(super) struct $table;

        impl Table for $table {
            const NAME: &'static str = $name;
            const DESCRIPTION: &'static str = $description;
            const REACH: Reach = Reach::Records;

            type Row<'a> = Row<TaskBody>;

            fn columns<'a>(columns: &mut Columns<'a, Row<TaskBody>>) {
                task_columns(columns);
            }

            fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<TaskBody>>) -> Result<()> {
                task_rows(scan, out, $kind)
            }
        }
    };
}

task_table!(Exits, "exits", "One row each time a thread ends.", RecordKind::EXIT);
task_table!(
    Forks,
    "forks",
    "One row each time a thread starts. Those that ran before the recording have no time.",
    RecordKind::FORK
);

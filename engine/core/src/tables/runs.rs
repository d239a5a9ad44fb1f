//! `runs`: what a profile's records say about it as a whole.

use datafusion::common::Result;
use perfql_perfdata::attr::flag;
use perfql_profile::Diagnostic;
use perfql_profile::schedule::Life;

use crate::cell::Timestamp;
use crate::scan::{Columns, Reach, Rows, Scan, Sink, Table};
use perfql_profile::index::{Index, lost_count};
use perfql_profile::parallelism::ParallelismRule;

pub(super) struct Runs;

pub(super) struct Row<'a> {
    index: &'a Index,
    rule: Option<ParallelismRule>,
    on_cpu: Option<u64>,
    asleep: Option<u64>,
}

impl Table for Runs {
    const NAME: &'static str = "runs";
    const DESCRIPTION: &'static str = "One row for each open profile, from its records.";
    const REACH: Reach = Reach::Index;
    const ROWS: Rows = Rows::Fixed(1);

    type Row<'a> = Row<'a>;

    fn columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
        columns
            .add("start_time", "The time of the first record.", |row| Some(row.index.record_times?.0))
            .add("end_time", "The time of the last record.", |row| Some(row.index.record_times?.1))
            .add("start_timestamp", "start_time as a date, if the header ties its clock to one.", |row| {
                let clock = row.index.header().features.clock_data.as_ref()?;
                Some(Timestamp(row.index.record_times?.0.wrapping_sub(clock.clock).wrapping_add(clock.wall) as i64))
            })
            .add("first_sample_time", "The time of the first sample.", |row| Some(row.index.sample_times?.0))
            .add("last_sample_time", "The time of the last sample.", |row| Some(row.index.sample_times?.1))
            .add("sample_records", "How many sample records there are. A group read is one.", |row| {
                row.index.sample_count()
            })
            .add("lost", "How many records were lost.", |row| lost_count(&row.index.losses))
            .add("rule", "The rule that parallelism follows: counter or lanes. NULL without switches.", |row| {
                row.rule.map(ParallelismRule::name)
            })
            .add("on_cpu", "The nanoseconds that all threads ran. NULL without switches.", |row| row.on_cpu)
            .add(
                "has_command",
                "Whether it is the run of a command, and not a stretch in the life of a server or a machine. NULL if the format does not say.",
                |row| match row.index.header().conversion() {
                    Some(conversion) => conversion.is_whole_run(),
                    None => Some(row.index.header().events.iter().any(|event| event.attr.has(flag::ENABLE_ON_EXEC))),
                },
            )
            .add(
                "throttled",
                "The nanoseconds that a cgroup's CPU quota held it back, added up over the CPUs. NULL if unknown.",
                |row| row.index.header().features.cpu_throttled,
            );
        columns
            .add(
                "asleep",
                "The nanoseconds in which no thread ran or waited for a CPU. NULL without switches.",
                |row| row.asleep,
            )
            .add("is_whole", "False if the file is unfinished, cut short or damaged.", |row| {
                let flaws =
                    row.index.header().flaws.iter().map(Diagnostic::from).chain(row.index.diagnostics.iter().cloned());
                !flaws.into_iter().any(|flaw| ["unfinished", "truncated", "damaged"].contains(&flaw.kind))
            });
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<'a>>) -> Result<()> {
        let index = scan.index()?;
        let schedule = (scan.projects("on_cpu") && index.data.has_switches).then(|| scan.schedule()).transpose()?;
        let on_cpu = schedule.map(|schedule| schedule.lives.iter().map(Life::on_cpu).sum());
        let load = (scan.projects("asleep") && index.data.has_switches).then(|| scan.profile.load()).transpose()?;
        let asleep = load.map(|load| load.asleep().map(|times| times.end - times.start).sum());
        out.push(Row { index, rule: scan.profile.rule_choice().rule(index), on_cpu, asleep })
    }
}

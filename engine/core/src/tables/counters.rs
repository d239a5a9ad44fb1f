//! `counters`: the counter values in a `perf stat record` file.

use datafusion::common::Result;
use perfql_perfdata::stat::{Count, StatRecord};
use perfql_profile::machine::EventInfo;

use super::{EVENT, EVENT_NAME};
use crate::scan::{Columns, Reach, Scan, Sink, Table};

pub(super) struct Counters;

pub(super) struct Row<'a> {
    event: Option<&'a EventInfo>,
    time: Option<u64>,
    cpu: Option<u32>,
    tid: Option<i64>,
    count: Count,
}

impl Table for Counters {
    const NAME: &'static str = "counters";
    const DESCRIPTION: &'static str = "One row for each value in a file of perf stat record.";
    const REACH: Reach = Reach::Index;

    type Row<'a> = Row<'a>;

    fn columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
        columns
            .add("event", EVENT, |row| Some(row.event?.name.as_str()))
            .add("event_name", EVENT_NAME, |row| Some(row.event?.meaning.as_str()))
            .add("time", "Nanoseconds from the start until it was read. NULL if the file does not say.", |row| row.time)
            .add("cpu", "NULL unless the event was counted for each CPU.", |row| row.cpu)
            .add(
                "value",
                "The count since the start, also with -I. Multiplexing scales it by enabled / running.",
                |row| row.count.value,
            )
            .add("enabled", "The nanoseconds that the event was enabled, since the start.", |row| row.count.enabled)
            .add("running", "The part of those in which it had a counter.", |row| row.count.running)
            .add("tid", "NULL unless the event was counted for each thread.", |row| row.tid);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<'a>>) -> Result<()> {
        const ANY_CPU: u32 = u16::MAX as u32;
        let (index, header) = (scan.index()?, scan.profile.header());
        let (mut cpus, mut threads, mut round) = (Vec::new(), Vec::new(), Vec::new());
        let records =
            index.blocks.iter().filter(|block| block.samples == 0).flat_map(|block| index.data.records(block));
        for record in records.filter_map(|(_, record)| StatRecord::read(&record)) {
            match record {
                StatRecord::Cpus(map) => cpus = map,
                StatRecord::Threads(map) => threads = map,
                StatRecord::Round(time) => out.extend(round.drain(..).map(|row| Row { time: Some(time), ..row }))?,
                StatRecord::Count(count) => {
                    let event = header.event_index.event_of(count.id);
                    let own_cpus = event.and_then(|event| header.events[event].cpus.as_ref());
                    let position = count.cpu_position as usize;
                    let cpu = own_cpus.map_or(cpus.get(position).copied(), |own| own.get(position).copied());
                    round.push(Row {
                        event: event.map(|event| &scan.profile.machine.events[event]),
                        time: None,
                        cpu: cpu.filter(|cpu| *cpu < ANY_CPU && cpus.first().is_some_and(|first| *first < ANY_CPU)),
                        tid: threads.get(count.thread_position as usize).copied().filter(|tid| *tid >= 0),
                        count,
                    });
                }
            }
        }
        out.extend(round)
    }
}

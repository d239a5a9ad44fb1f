//! `lost`: what the recording missed.

use datafusion::common::Result;

use super::{CPU, EVENT, SEQ, TIME};
use crate::scan::{Columns, Reach, Scan, Sink, Table};
use perfql_profile::index::Loss;

pub(super) struct Lost;

pub(super) struct Row<'a> {
    loss: &'a Loss,
    event: Option<&'a str>,
}

impl Table for Lost {
    const NAME: &'static str = "lost";
    const DESCRIPTION: &'static str = "One row for each report of lost records.";
    const REACH: Reach = Reach::Index;

    type Row<'a> = Row<'a>;

    fn columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
        columns
            .add("seq", SEQ, |row| row.loss.seq)
            .add("time", TIME, |row| row.loss.who.time)
            .add("cpu", CPU, |row| row.loss.who.cpu)
            .add("event", EVENT, |row| row.event)
            .add(
                "kind",
                "buffer (it was full), hardware, filtered (on purpose), or total (the recorder's, at the end).",
                |row| row.loss.kind,
            )
            .add("count", "Losses that no other row reports, so that sum(count) counts each once.", |row| {
                row.loss.count
            })
            .add("reported", "The number in the record. A total repeats the buffer rows.", |row| row.loss.reported);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<'a>>) -> Result<()> {
        let events = &scan.profile.machine.events;
        out.extend(
            scan.index()?
                .losses
                .iter()
                .map(|loss| Row { loss, event: loss.event.map(|event| events[event].name.as_str()) }),
        )
    }
}

//! `samples`: one row for each sample, and for each value of a group read.

mod aliases;
mod columns;
mod functions;
mod groups;
mod keyed;
mod payload;
mod prefixes;
mod reader;
mod slots;
mod totals;

pub(super) use columns::{code_columns, event_columns, task_columns};
use datafusion::common::Result;
pub(super) use groups::check_total;
pub(super) use keyed::KeyedSamples;
pub(crate) use keyed::STACK_KEYS;
pub(super) use prefixes::KeyPrefixes;
pub(super) use reader::{Reader, Row, malformed_diagnostic};
pub(super) use totals::SampleTotals;
pub(crate) use totals::{LATENCY_MILLIS, LATENCY_SQUARES, PERIOD_SQUARES};

use crate::scan::{Columns, Reach, Scan, Sink, Table};

/// The column of a table of totals that says how many samples a row stands for.
pub(crate) const SAMPLE_COUNT: &str = "_samples";

pub(super) struct Samples;

impl Table for Samples {
    const NAME: &'static str = "samples";
    const DESCRIPTION: &'static str = "One row for each sample, and for each value of a group read, except those of bookkeeping events. Its key is (profile, seq, event).";
    const REACH: Reach = Reach::Records;
    const FILTERED: &'static [&'static str] = &["time", "event", "parallelism", "runnable"];

    type Row<'a> = Row<'a>;

    fn columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
        columns::add(columns);
        payload::add(columns);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<'a>>) -> Result<()> {
        let (reader, mut resolver) = Reader::new(scan)?;
        reader.read(|sample, weight, _| out.push(resolver.row(sample, weight)))?;
        resolver.finish();
        Ok(())
    }
}

//! Partial aggregation in the scan: samples that agree in all projected columns become one row.

use datafusion::common::Result;

use super::groups::{Groups, squares};
use super::{KeyedSamples, Reader, Row, SAMPLE_COUNT, Samples};
use crate::scan::{Columns, Facets, Reach, Rows, Scan, Sink, Table};

/// Latency in whole thousandths. Integers add exactly, so a sum does not depend on the order of its terms.
pub(crate) const LATENCY_MILLIS: &str = "_latency_millis";
pub(crate) const PERIOD_SQUARES: &str = "_period_squares";
pub(crate) const LATENCY_SQUARES: &str = "_latency_squares";

pub(crate) struct SampleTotals;

impl Table for SampleTotals {
    const NAME: &'static str = "sample_totals";
    const DESCRIPTION: &'static str = "Samples, with period and latency added up over those that are otherwise equal.";
    const REACH: Reach = Reach::Records;
    const ROWS: Rows = Rows::OF_INDEX;
    const FILTERED: &'static [&'static str] = Samples::FILTERED;

    type Row<'a> = Row<'a>;

    fn columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
        KeyedSamples::columns(columns);
        columns
            .needing(Facets::default())
            .add(SAMPLE_COUNT, "How many samples the row stands for.", |row| row.weight.count);
        columns.needing(Facets::LATENCY).add(LATENCY_MILLIS, "The latency in thousandths.", |row| {
            (row.weight.level > 0).then_some(row.weight.latency_millis)
        });
        let squares = |row: &Row| row.squares.unwrap_or_else(|| squares(row.weight.period, row.weight.latency_millis));
        columns
            .needing(Facets::SQUARES)
            .add(PERIOD_SQUARES, "The sum of the squared periods.", move |row| squares(row)[0])
            .needing(Facets::SQUARES | Facets::LATENCY)
            .add(LATENCY_SQUARES, "The same for latency.", move |row| (row.weight.level > 0).then(|| squares(row)[1]));
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<'a>>) -> Result<()> {
        let names_change = scan.facets.has(Facets::SYMBOLS) && scan.index()?.objects.any_reuses_addresses;
        if scan.facets.has(Facets::RECORD) || names_change {
            return Samples::rows(scan, out);
        }
        let (reader, mut resolver) = Reader::new(scan)?;
        let mut groups = Groups::new(scan.facets, reader.parts);
        // Few groups share an address, so a cache of addresses costs more than it saves, unless lines are looked up.
        resolver.code.is_caching = !groups.are_by_function_alone() && scan.facets.has(Facets::SOURCE | Facets::OFFSET);
        let mut emit = |groups: &mut Groups<'a>| {
            groups.drain(scan, |sample, weight, squares| out.push(Row { squares, ..resolver.row(sample, weight) }))
        };
        reader.read(
            #[inline(always)]
            |sample, weight, alike_samples| {
                groups.add(sample, weight, alike_samples);
                if groups.is_full() { emit(&mut groups) } else { Ok(()) }
            },
        )?;
        emit(&mut groups)?;
        resolver.finish();
        Ok(())
    }
}

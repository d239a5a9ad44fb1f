//! Partial aggregation in the scan: samples that agree in all projected columns become one row.

use datafusion::common::Result;

use super::groups::Groups;
use super::{Reader, Row, Samples};
use crate::scan::{Columns, Facets, Reach, Rows, Scan, Sink, Table};

pub(crate) const SAMPLE_COUNT: &str = "_samples";
/// The column of latency in whole thousandths. Those add up exactly, so a sum does not depend on the order of its terms.
pub(crate) const LATENCY_MILLIS: &str = "_latency_millis";

pub(crate) struct SampleTotals;

impl Table for SampleTotals {
    const NAME: &'static str = "sample_totals";
    const DESCRIPTION: &'static str = "Samples, with period and latency added up over those that are otherwise equal.";
    const REACH: Reach = Reach::Records;
    const ROWS: Rows = Rows::OF_INDEX;
    const FILTERED: &'static [&'static str] = Samples::FILTERED;

    type Row<'a> = Row<'a>;

    fn columns<'a>(columns: &mut Columns<'a, Row<'a>>) {
        Samples::columns(columns);
        columns
            .needing(Facets::default())
            .add(SAMPLE_COUNT, "How many samples the row stands for.", |row| row.weight.count);
        columns.needing(Facets::LATENCY).add(LATENCY_MILLIS, "The latency in thousandths.", |row| {
            (row.weight.level > 0).then_some(row.weight.latency_millis)
        });
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Row<'a>>) -> Result<()> {
        let names_change = scan.facets.has(Facets::SYMBOLS) && scan.index()?.objects.any_reuses_addresses;
        if scan.facets.has(Facets::RECORD) || names_change {
            return Samples::rows(scan, out);
        }
        let (reader, mut resolver) = Reader::new(scan)?;
        let mut groups = Groups::new(scan.facets, reader.parts);
        resolver.code.is_caching = !groups.are_by_function_alone();
        let mut emit =
            |groups: &mut Groups<'a>| groups.drain(scan, |sample, weight| out.push(resolver.row(sample, weight)));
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

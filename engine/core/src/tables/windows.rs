//! `_windows`, and the argument `of_time`, which restricts a table to time ranges of a run.

use std::ops::Range;

use datafusion::common::{Result, exec_datafusion_err};
use perfql_profile::Diagnostic;
use perfql_profile::schedule::Windows;
use perfql_udfs::times::{TimeRanges, seconds};

use crate::scan::{Columns, Facets, Reach, Rows, Scan, Sink, Table};

/// A column used as an argument: pushdown delivers `WHERE of_time = ...` to the scan, even on a worker.
pub(super) const OF_TIME: &str = "of_time";

pub(super) fn add_of_time<'a, R: 'a>(columns: &mut Columns<'a, R>) {
    let value = columns.scan.and_then(|scan| scan.filters.text(OF_TIME)).unwrap_or_default();
    let description = "An argument: WHERE of_time = '12.5,13' or '10%-20%' narrows the run, as --time does.";
    columns.needing(Facets::default()).add(OF_TIME, description, move |_| value);
}

/// The time ranges that `of_time` selects, excluding those in which sampling was off.
pub(super) fn windows_of(scan: &Scan) -> Result<Windows> {
    let index = scan.index()?;
    let Some((start, end)) = index.record_times else { return Ok(Windows::default()) };
    let mut sampled = Windows::new(std::iter::once(start..end));
    if let Some(times) = &scan.profile.features().sampled_times {
        sampled = sampled.narrowed(times.iter().map(|time| time.first..time.last));
    }
    let Some(text) = scan.filters.text(OF_TIME).filter(|text| !text.trim().is_empty()) else { return Ok(sampled) };
    let ranges: TimeRanges = text.parse().map_err(|problem| exec_datafusion_err!("{problem}"))?;
    let (first, last) = index.sample_times.unwrap_or((start, end));
    // As in perf, percentages run from the first to the last sample, but 0% and 100% extend to the ends of the run.
    let is_relative = matches!(ranges, TimeRanges::Fractions(..));
    let windows = sampled.narrowed(ranges.resolve((first, last)).into_iter().map(|(from, to)| {
        let (from, to) = (from.filter(|it| !is_relative || *it > first), to.filter(|it| !is_relative || *it < last));
        from.unwrap_or(start)..to.map_or(end, |to| to + u64::from(is_relative))
    }));
    let (start, end) = (seconds(start, 6), seconds(end, 6));
    let message = format!("the time {text} selects nothing; the recording runs from {start} to {end} seconds");
    scan.warn((windows.length() == 0).then(|| Diagnostic::warning("missed_time", 1, message)));
    Ok(windows)
}

pub(super) struct WindowList;

impl Table for WindowList {
    const NAME: &'static str = "_windows";
    const DESCRIPTION: &'static str = "The parts of a run that of_time names, in order and apart.";
    const REACH: Reach = Reach::Index;
    const ROWS: Rows = Rows::Fixed(1);
    const FILTERED: &'static [&'static str] = &[OF_TIME];

    type Row<'a> = Range<u64>;

    fn columns<'a>(columns: &mut Columns<'a, Range<u64>>) {
        columns.add("opens", "Its first nanosecond.", |row| row.start).add("closes", "Its end.", |row| row.end);
        add_of_time(columns);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, Range<u64>>) -> Result<()> {
        out.extend(windows_of(scan)?.ranges().to_vec())
    }
}

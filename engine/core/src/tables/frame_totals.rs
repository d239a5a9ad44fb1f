//! Computes perf's Children in the scan: sums samples under each frame of their stacks, without interning stacks.
//!
//! It applies unless the query uses `stack_id` for more than the join, a frame's depth, or a column that differs in
//! every sample, such as `time`. Where stacks are copies, it unwinds only the samples that pass the filters on
//! `profile`, `event` and `time`.

use std::rc::Rc;

use datafusion::common::Result;
use perfql_profile::resolve::{Children, Counted, Detail, FrameTotal};
use rustc_hash::FxHashMap;

use super::frames::{allowed, location_columns};
use super::samples::{self, KeyPrefixes, LATENCY_MILLIS, Reader, SAMPLE_COUNT, malformed_diagnostic};
use crate::cell::gather;
use crate::frame_columns::FrameColumns;
use crate::scan::{Columns, Facets, Reach, Rows, Scan, Sink, Table};

/// The prefix of the columns that come from `frames`.
pub(crate) const FRAME_PREFIX: &str = "_frame_";
pub(crate) const PERIOD_TOTAL: &str = "_period";

/// The frame columns that differ between addresses in one function, besides the source columns.
const BY_ADDRESS: [&str; 5] = ["ip", "dso_offset", "dso_size", "symbol_offset", "location_id"];

pub(super) struct FrameTotals;

pub(super) struct FrameTotalRow<'a> {
    /// One sample that represents all those in the total.
    sample: Rc<samples::Row<'a>>,
    frames: Rc<FrameColumns>,
    frame: u32,
    total: FrameTotal,
}

impl Table for FrameTotals {
    const NAME: &'static str = "frame_totals";
    const DESCRIPTION: &'static str = "Samples joined to frames, and added up over those that are otherwise equal.";
    const REACH: Reach = Reach::Records;
    const ROWS: Rows = Rows::OF_INDEX;
    const FILTERED: &'static [&'static str] =
        &["time", "event", "parallelism", "runnable", "inlined", "is_first", "is_first_copy"];

    type Row<'a> = FrameTotalRow<'a>;

    fn columns<'a>(columns: &mut Columns<'a, FrameTotalRow<'a>>) {
        samples::event_columns(columns, |row| &row.sample);
        samples::task_columns(columns, |row| &row.sample);
        samples::code_columns(columns, |row| &row.sample);
        for (name, description, data_type, facets, column) in location_columns() {
            let facets = if facets.has(Facets::SOURCE) {
                Facets::FRAME_SOURCE | Facets::FRAME_OFFSET
            } else if facets.has(Facets::SYMBOLS) {
                Facets::FRAME_SYMBOLS
            } else {
                Facets::default()
            };
            let facets = if BY_ADDRESS.contains(&name) { facets | Facets::FRAME_OFFSET } else { facets };
            let build = move |rows: &[FrameTotalRow]| gather(column(&rows[0].frames), rows.iter().map(|row| row.frame));
            columns.needing(facets).array(&format!("{FRAME_PREFIX}{name}"), description, data_type, build);
        }
        let profile = columns.scan.map_or("", |scan| scan.profile.name.as_str());
        columns
            .needing(Facets::default())
            .add(&format!("{FRAME_PREFIX}profile"), "The profile's name.", move |_| profile)
            .add(SAMPLE_COUNT, "How many samples the row stands for.", |row| row.total.samples)
            .add(PERIOD_TOTAL, "The sum of their periods.", |row| row.total.period)
            .needing(Facets::LATENCY)
            .add(LATENCY_MILLIS, "The latency in thousandths.", |row| {
                (row.sample.weight.level > 0).then_some(row.total.latency)
            });
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, FrameTotalRow<'a>>) -> Result<()> {
        let (facets, allows_inlined) = (scan.facets, allowed(scan, "inlined"));
        let counted = match ["is_first", "is_first_copy"].map(|column| allowed(scan, column)[0]) {
            [false, _] => Counted::EachFunction,
            [_, false] => Counted::EachCopy,
            _ => Counted::EveryFrame,
        };
        let detail = if allows_inlined[1] || facets.has(Facets::FRAME_SOURCE) {
            Detail::Source
        } else if facets.has(Facets::FRAME_SYMBOLS) || counted != Counted::EveryFrame {
            Detail::Symbols
        } else {
            Detail::Objects
        };
        let (reader, mut resolver) = Reader::new(scan)?;
        let mut children =
            Children::new(scan.index()?, detail, counted, facets.has(Facets::FRAME_OFFSET | Facets::OFFSET));
        // Group samples that agree in their projected sample columns: by `KeyPrefix` id and sampled location.
        let (mut prefixes, mut numbers) = (KeyPrefixes::new(facets, reader.parts), FxHashMap::default());
        let (mut groups, mut last_group) = (Vec::new(), None);
        reader.read(
            #[inline(always)]
            |sample, weight, next| {
                children.prefetch(sample, next.next_address().unwrap_or(0));
                let Some(innermost) = children.read(sample) else { return Ok(()) };
                let key = (prefixes.number(sample, weight), if facets.has(Facets::ADDRESS) { innermost } else { 0 });
                let group = last_group.filter(|(last, _)| *last == key).map(|(_, group)| group).unwrap_or_else(|| {
                    *numbers.entry(key).or_insert_with(|| {
                        groups.push(Rc::new(resolver.row(sample, weight)));
                        groups.len() as u32 - 1
                    })
                });
                last_group = Some((key, group));
                children.add(group, weight.period, weight.latency_millis);
                Ok(())
            },
        )?;
        resolver.finish();
        scan.check_stacks()?;
        scan.warn(malformed_diagnostic(children.malformed));
        let (frames, totals) = children.finish();
        let frames = Rc::new(FrameColumns::new(frames));
        scan.warn(frames.diagnostics.iter().cloned());
        let sums_periods = scan.projects(PERIOD_TOTAL);
        for (frame, total) in totals.filter(|(frame, _)| allows_inlined[usize::from(frames.get(*frame).is_inlined)]) {
            if sums_periods {
                samples::check_total(total.samples.into(), total.period)?;
            }
            let sample = groups[total.group as usize].clone();
            out.push(FrameTotalRow { sample, frames: frames.clone(), frame, total })?;
        }
        Ok(())
    }
}

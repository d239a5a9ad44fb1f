//! Partial aggregation in the scan: samples that agree in all projected columns become one row.
//!
//! They are compared by the integers that those columns derive from, so a million samples cost a
//! million hash lookups, and only the few thousand groups are resolved and handed on.

use std::collections::hash_map::Entry;

use datafusion::common::Result;
use rustc_hash::FxHashMap;

use super::reader::{Parts, Weight};
use super::{Reader, Row, Samples};
use crate::resolve::SampleRow;
use crate::scan::{Columns, Facets, Reach, Scan, Sink, Table};

pub(crate) const SAMPLE_COUNT: &str = "_samples";
/// Whole numbers add up exactly, so a sum of these does not depend on the order of its terms.
pub(crate) const LATENCY_MILLIS: &str = "_latency_millis";

/// Past this, groups are handed on and grouping starts afresh, which bounds memory.
const MAX_GROUPS: usize = 1 << 16;

pub(crate) struct SampleTotals;

impl Table for SampleTotals {
    const NAME: &'static str = "sample_totals";
    const DESCRIPTION: &'static str = "Samples, with period and latency added up over those that are otherwise equal.";
    const REACH: Reach = Reach::Records;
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
        let mut groups = Groups::default();
        let mut hand_on = |groups: &mut Groups<'a>| {
            groups.numbers.clear();
            out.extend(
                groups
                    .firsts
                    .drain(..)
                    .zip(groups.weights.drain(..))
                    .map(|(sample, weight)| resolver.row(&sample, weight)),
            )
        };
        reader.read(|sample, weight| {
            groups.add(key(scan.facets, &reader.parts, sample, &weight), sample, weight);
            if groups.firsts.len() == MAX_GROUPS { hand_on(&mut groups) } else { Ok(()) }
        })?;
        hand_on(&mut groups)?;
        resolver.finish();
        Ok(())
    }
}

type Key = (u64, u64, u64, u64, u64);

#[derive(Default)]
struct Groups<'a> {
    numbers: FxHashMap<Key, u32>,
    weights: Vec<Weight>,
    /// Any one sample gives its group's columns.
    firsts: Vec<SampleRow<'a>>,
}

impl<'a> Groups<'a> {
    #[inline]
    fn add(&mut self, key: Key, sample: &SampleRow<'a>, weight: Weight) {
        match self.numbers.entry(key) {
            Entry::Occupied(number) => {
                let total = &mut self.weights[*number.get() as usize];
                total.count += 1;
                total.period = total.period.wrapping_add(weight.period);
                total.latency_millis += weight.latency_millis;
            }
            Entry::Vacant(place) => {
                place.insert(self.weights.len() as u32);
                self.weights.push(weight);
                self.firsts.push(*sample);
            }
        }
    }
}

#[inline]
fn key(facets: Facets, parts: &Parts, sample: &SampleRow, weight: &Weight) -> Key {
    const NONE: u32 = u32::MAX;
    let only = |facet: Facets, value: u32| if facets.has(facet) { value } else { 0 };
    let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    let task = &sample.task;
    let known_thread =
        task.thread.and_then(|thread| if facets.has(Facets::THREAD) { Some(thread.id) } else { thread.name });
    let thread = only(Facets::THREAD | Facets::COMM, known_thread.unwrap_or(task.tid.unwrap_or(-1) as u32));
    let process = match task.leader {
        // A state belongs to one tid, which for a leader is the pid.
        Some(leader) if facets.has(Facets::PROCESS) => leader.id,
        _ => only(Facets::PID, task.pid.unwrap_or(-1) as u32),
    };
    let step = if facets.has(Facets::STEP) { weight.step } else { only(Facets::LEVEL, weight.level) };
    let stack = parts.stacks.and_then(|stacks| stacks.interned.index_of(sample)).unwrap_or(NONE);
    let branches = parts.branch_stacks.and_then(|stacks| stacks.interned.index_of(sample)).unwrap_or(NONE);
    let unknowns = only(Facets::THREAD | Facets::COMM, known_thread.is_none().into())
        | only(Facets::PROCESS, task.leader.is_none().into()) << 1;
    let kind = (sample.event as u32) << 8 | unknowns << 4 | only(Facets::MODE, sample.mode as u32);
    (
        if facets.has(Facets::ADDRESS) { sample.ip.unwrap_or(0) } else { 0 },
        pair(only(Facets::ADDRESS, task.layout(sample.mode).bits()), kind),
        pair(thread, step),
        pair(stack, branches),
        pair(process, only(Facets::CPU, sample.cpu.unwrap_or(NONE))),
    )
}

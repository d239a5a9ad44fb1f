//! READ samples hold running totals. Their periods are the differences, which depend on order.

use perfql_perfdata::attr::{field, flag};
use perfql_perfdata::{Header, RecordKind};
use rustc_hash::FxHashMap;

use super::{Block, Data, Moment};

/// How much one counter rose between its previous sample and this one. Never 0.
#[derive(Clone, Copy, Debug)]
pub struct Increase {
    pub seq: u64,
    pub event: usize,
    pub period: u64,
}

pub(super) fn increases(data: &Data, header: &Header, blocks: &[Block]) -> Vec<Increase> {
    let reads = |event: usize| header.events[event].attr.samples(field::READ);
    if !(0..header.events.len()).any(reads) {
        return Vec::new();
    }
    let samples =
        blocks.iter().flat_map(|block| data.records(block)).filter(|(_, record)| record.kind == RecordKind::SAMPLE);
    let mut moments: Vec<Moment> = samples
        .filter_map(|(seq, record)| {
            data.events
                .sample(&record)
                .filter(|(event, _)| reads(*event))
                .map(|(_, sample)| data.moment(sample.time(), seq))
        })
        .collect();
    moments.sort();
    let mut totals: FxHashMap<(usize, Option<u64>, Option<i32>), u64> = FxHashMap::default();
    let mut increases = Vec::new();
    for seq in moments.into_iter().map(Moment::seq) {
        let Some((leader, sample)) = data.record(seq).and_then(|record| data.events.sample(&record)) else { continue };
        // Inherited counters share their id, but each thread counts from 0.
        let tid = sample.tid().filter(|_| header.events[leader].attr.has(flag::INHERIT));
        for (position, counter) in sample.counters().into_iter().flatten().enumerate() {
            let by_position = || Some(leader + position).filter(|&event| event < header.events.len());
            let Some(event) = counter.id.map_or_else(by_position, |id| data.events.event_of(id)) else { continue };
            let before = totals.insert((event, counter.id, tid), counter.value).unwrap_or(0);
            // A total that falls has started again, in a new thread with the same tid.
            let period = counter.value.checked_sub(before).unwrap_or(counter.value);
            if period > 0 {
                increases.push(Increase { seq, event, period });
            }
        }
    }
    increases.sort_by_key(|increase| increase.seq);
    increases
}

//! Adds samples up by the integers that the projected columns derive from, so that a million samples
//! cost a million lookups, and only the few thousand groups are resolved.
//!
//! Most of those integers hold for many samples in a row. They are numbered once, as a [`KeyPrefix`].
//! A sample's key is that number and what changes from sample to sample: the address and the stack.

use datafusion::common::Result;
use perfql_perfdata::prefetch;
use perfql_symbols::Margin;

use super::functions::{BY_ADDRESS, Functions};
use super::prefixes::{KeyPrefix, KeyPrefixes};
use super::reader::{Parts, Weight};
use super::slots::{Key, Slots};
use crate::scan::{Facets, Scan};
use perfql_profile::resolve::{AlikeSamples, SampleRow};

/// Past this many, the groups are emitted and grouping starts afresh, which bounds memory. Even with the samples of one
/// more block the count stays below 2^17, where [`Slots`] would grow fourfold.
const MAX_GROUPS: usize = 96_000;
/// How many samples are prefetched and then looked up together, so that their cache misses overlap.
const PENDING: usize = 32;

/// A sample's key and ordinal. A group's first member is resolved on behalf of all.
#[derive(Clone, Copy)]
struct Member {
    key: Key,
    ordinal: usize,
}

/// A sample that is not counted yet.
#[derive(Clone, Copy)]
struct Pending {
    sample: Member,
    hash: u64,
    period: u64,
    latency_millis: f64,
}

#[derive(Clone, Copy, Default)]
struct Sums {
    count: u64,
    period: u64,
    latency_millis: f64,
}

pub(super) struct Groups<'a> {
    facets: Facets,
    parts: Parts<'a>,
    prefixes: KeyPrefixes<'a>,
    slots: Slots,
    functions: Option<Functions<'a>>,
    pending: Vec<Pending>,
    /// This and `sums` are indexed by group.
    members: Vec<Member>,
    sums: Vec<Sums>,
}

impl<'a> Groups<'a> {
    pub fn new(facets: Facets, parts: Parts<'a>) -> Self {
        let functions = Functions::new(parts.index, facets);
        let slots = if functions.is_some() { Slots::of_ranges() } else { Slots::of_addresses() };
        let (prefixes, (pending, members, sums)) = (KeyPrefixes::new(facets, parts), Default::default());
        Groups { facets, parts, prefixes, slots, functions, pending, members, sums }
    }

    /// Whether groups are by function and not by stack. Few then share an address, so caching addresses would not pay.
    pub fn are_by_function_alone(&self) -> bool {
        self.functions.is_some() && self.parts.stacks.is_none()
    }

    /// Whether it is time to [`Groups::drain`].
    #[inline]
    pub fn is_full(&self) -> bool {
        self.sums.len().max(self.prefixes.all.len()) >= MAX_GROUPS
    }

    #[inline(always)]
    pub fn add(&mut self, sample: &SampleRow<'a>, mut weight: Weight, alike_samples: AlikeSamples) {
        let prefix = self.prefixes.number(sample, weight);
        let ip_bits = if self.facets.has(Facets::ADDRESS) { u64::MAX } else { 0 };
        let stacks = self.parts.stacks;
        let member = |ordinal, ip: u64| {
            let stack = stacks.and_then(|stacks| stacks.interned.index_of(ordinal)).unwrap_or(u32::MAX);
            Member { key: Key { ip: ip & ip_bits, prefix, stack }, ordinal }
        };
        self.add_one(member(sample.ordinal, sample.ip.unwrap_or(0)), weight);
        // A branch stack is part of the key prefix, and alike samples may differ in it.
        if self.parts.branch_stacks.is_none() {
            alike_samples.take(
                #[inline(always)]
                |ordinal, alike| {
                    if alike.period != weight.period {
                        weight.set_period(alike.period);
                    }
                    self.add_one(member(ordinal, alike.ip), weight);
                },
            );
        }
    }

    #[inline(always)]
    fn add_one(&mut self, sample: Member, Weight { period, latency_millis, .. }: Weight) {
        let hash = self.slots.prepare(sample.key);
        self.pending.push(Pending { sample, hash, period, latency_millis });
        if self.pending.len() == PENDING {
            self.count_pending();
        }
    }

    #[inline(never)]
    fn count_pending(&mut self) {
        let mut pending = std::mem::take(&mut self.pending);
        let mut groups = [0; PENDING];
        for (Pending { sample, hash, .. }, group) in pending.iter().zip(&mut groups) {
            let known = self.slots.get_prepared(sample.key, *hash).filter(|&group| group < BY_ADDRESS);
            *group = known.unwrap_or_else(|| self.find_or_start(sample)) as usize;
            prefetch(self.sums.as_ptr().wrapping_add(*group));
        }
        for (sample, group) in pending.drain(..).zip(groups) {
            let sums = &mut self.sums[group];
            sums.count += 1;
            sums.period = sums.period.wrapping_add(sample.period);
            sums.latency_millis += sample.latency_millis;
        }
        self.pending = pending;
    }

    #[cold]
    fn find_or_start(&mut self, sample: &Member) -> u32 {
        let (key, unused) = (sample.key, self.sums.len() as u32);
        let group = match &mut self.functions {
            Some(functions) => {
                functions.group_of(key, &self.prefixes.all[key.prefix as usize], &mut self.slots, unused)
            }
            None => {
                self.slots.insert(key, Margin::ANY, unused);
                unused
            }
        };
        if group == unused {
            self.members.push(*sample);
            self.sums.push(Sums::default());
        }
        group
    }

    /// Visits a sample that stands for each group, with the group's weight, and forgets the groups.
    #[inline(never)]
    pub fn drain(&mut self, scan: &Scan, mut visit: impl FnMut(&SampleRow<'a>, Weight) -> Result<()>) -> Result<()> {
        self.count_pending();
        // Each partition starts at a different group. They meet the same functions in the same order, and would
        // otherwise wait for one another to demangle each name.
        let first = scan.share(self.sums.len()).start;
        for group in (first..self.sums.len()).chain(0..first) {
            let (member, Sums { count, period, latency_millis }) = (self.members[group], self.sums[group]);
            let KeyPrefix { sample, weight, .. } = &mut self.prefixes.all[member.key.prefix as usize];
            (sample.ip, sample.ordinal) = (sample.ip.and(Some(member.key.ip)), member.ordinal);
            visit(sample, Weight { count, period, latency_millis, ..*weight })?;
        }
        self.members.clear();
        self.sums.clear();
        self.slots.clear();
        self.prefixes.clear();
        self.functions.iter_mut().for_each(Functions::clear);
        Ok(())
    }
}

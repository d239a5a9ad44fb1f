//! Aggregates samples by the integer ids that the projected columns derive from, so that a million samples cost a
//! million hash lookups and only the few thousand groups are resolved.
//!
//! Most of those ids are constant over many consecutive samples, so they are interned together as a [`KeyPrefix`]. A
//! sample's key is that prefix's id and the parts that change with every sample: the address and the stack.

use datafusion::common::Result;
use perfql_perfdata::prefetch;
use perfql_symbols::Margin;

use super::aliases::Aliases;
use super::functions::{BY_ADDRESS, Functions};
use super::prefixes::{KeyPrefix, KeyPrefixes};
use super::reader::{Parts, Weight};
use super::slots::{Key, Slots};
use crate::scan::{Facets, Scan};
use perfql_profile::resolve::{AlikeSamples, SampleRow};

/// Past this many, the groups are emitted and grouping starts afresh, which bounds memory. Even with the samples of one
/// more block the count stays below 2^17, where [`Slots`] would grow fourfold.
const MAX_GROUPS: usize = 96_000;
const FEW_PROCESSES: usize = 4;
/// How many samples are prefetched and then looked up together, so that their cache misses overlap.
const PENDING: usize = 32;

/// A sample's group key and sample number. Only a group's first member is resolved.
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
    prefixes: KeyPrefixes<'a>,
    slots: Slots,
    functions: Option<Functions<'a>>,
    /// `None` with few processes, where translating addresses would cost more than it saves.
    aliases: Option<Aliases<'a>>,
    /// By sample number: the id of the call stack or, if that is not projected, of the branch stack.
    stacks: &'a [u32],
    pending: Vec<Pending>,
    /// This vector and the next two are indexed by group id.
    members: Vec<Member>,
    sums: Vec<Sums>,
    /// Empty unless the sums of squares are projected.
    squares: Vec<[f64; 2]>,
}

/// The squares of a sample's period and latency.
#[inline]
pub(super) fn squares(period: u64, latency_millis: f64) -> [f64; 2] {
    [period as i64 as f64, latency_millis / 1000.0].map(|weight| weight * weight)
}

/// Fails if a sum of periods overflows a BIGINT. Sums saturate, so one check at the end is enough.
pub(crate) fn check_total(samples: u64, period: u64) -> Result<()> {
    if samples > 1 && i64::try_from(period).is_err() { Err(perfql_udfs::overflow("a sum of periods")) } else { Ok(()) }
}

impl<'a> Groups<'a> {
    pub fn new(facets: Facets, parts: Parts<'a>) -> Self {
        // A stack begins with the sampled address, so grouping by function would merge nothing more.
        let functions = Functions::new(parts.index, facets).filter(|_| parts.stacks.is_none());
        let slots = if functions.is_some() { Slots::of_ranges() } else { Slots::of_addresses() };
        let has_aliases = functions.is_some() && parts.index.mappings.owner_count() > FEW_PROCESSES;
        let aliases = has_aliases.then(|| Aliases::new(parts.index));
        let branch_stacks = parts.branch_stacks.map(|stacks| &stacks.by_sample[..]);
        let stacks = parts.stacks.map(|stacks| &stacks.by_sample[..]).or(branch_stacks).unwrap_or_default();
        let (prefixes, (pending, members, sums, squares)) = (KeyPrefixes::new(facets, parts), Default::default());
        Groups { facets, prefixes, slots, functions, aliases, stacks, pending, members, sums, squares }
    }

    /// Whether groups are by function and not by stack. Few then share an address, so caching addresses would not pay.
    pub fn are_by_function_alone(&self) -> bool {
        self.functions.is_some()
    }

    /// Whether it is time to [`Groups::drain`].
    #[inline]
    pub fn is_full(&self) -> bool {
        self.sums.len().max(self.prefixes.all.len()).max(self.aliases.as_ref().map_or(0, Aliases::count)) >= MAX_GROUPS
    }

    #[inline(always)]
    pub fn add(&mut self, sample: &SampleRow<'a>, mut weight: Weight, alike_samples: AlikeSamples) {
        let prefix = self.prefixes.number(sample, weight);
        let ip_bits = if self.facets.has(Facets::ADDRESS) { u64::MAX } else { 0 };
        self.add_one(prefix, sample.ordinal, sample.ip.unwrap_or(0) & ip_bits, weight);
        // Fast path for the following samples with the same event, task, CPU and mode. Their branch stacks may differ,
        // so it does not apply if those are part of the prefix.
        if self.prefixes.branch_stacks().is_none() {
            alike_samples.take(
                #[inline(always)]
                |ordinal, alike| {
                    if alike.period != weight.period {
                        weight.set_period(alike.period);
                    }
                    self.add_one(prefix, ordinal, alike.ip & ip_bits, weight);
                },
            );
        }
    }

    #[inline(always)]
    fn add_one(&mut self, prefix: u32, ordinal: usize, ip: u64, Weight { period, latency_millis, .. }: Weight) {
        let (prefix, ip) = match &mut self.aliases {
            Some(aliases) => aliases.first(prefix, ip, &self.prefixes.all),
            None => (prefix, ip),
        };
        let sample = Member { key: Key { ip, prefix, stack: self.stacks.get(ordinal).copied().unwrap_or(0) }, ordinal };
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
        if self.facets.has(Facets::SQUARES) {
            self.squares.resize(self.sums.len(), [0.0; 2]);
            for (sample, group) in pending.iter().zip(groups) {
                let ([period, latency], sums) =
                    (squares(sample.period, sample.latency_millis), &mut self.squares[group]);
                *sums = [sums[0] + period, sums[1] + latency];
            }
        }
        for (sample, group) in pending.drain(..).zip(groups) {
            let sums = &mut self.sums[group];
            sums.count += 1;
            sums.period = sums.period.saturating_add(sample.period);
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

    /// Visits one representative sample of each group, with the group's weight and squares, and clears the groups.
    #[inline(never)]
    pub fn drain(
        &mut self,
        scan: &Scan,
        mut visit: impl FnMut(&SampleRow<'a>, Weight, Option<[f64; 2]>) -> Result<()>,
    ) -> Result<()> {
        self.count_pending();
        let mut order = Vec::from_iter(0..self.sums.len());
        if self.facets.has(Facets::SOURCE) {
            // Line table lookups are several times faster in address order.
            order.sort_unstable_by_key(|&group| self.members[group].key.ip);
        }
        // Each partition starts at a different group. They meet the same functions in the same order, and would
        // otherwise wait for one another to demangle each name.
        order.rotate_left(scan.share(self.sums.len()).start);
        let (sums_periods, is_converted) = (scan.projects("period"), scan.index()?.header().conversion().is_some());
        for group in order {
            let (member, Sums { count, period, latency_millis }) = (self.members[group], self.sums[group]);
            if sums_periods {
                check_total(count, period)?;
            }
            let KeyPrefix { sample, weight, .. } = &mut self.prefixes.all[member.key.prefix as usize];
            // A key has 0 for an address that is unknown, and the prefix's own sample may be the only one without.
            let is_known = member.key.ip != 0 || sample.ip.is_some() && !is_converted;
            (sample.ip, sample.ordinal) = (is_known.then_some(member.key.ip), member.ordinal);
            visit(sample, Weight { count, period, latency_millis, ..*weight }, self.squares.get(group).copied())?;
        }
        self.members.clear();
        self.sums.clear();
        self.squares.clear();
        self.aliases.iter_mut().for_each(Aliases::clear);
        self.slots.clear();
        self.prefixes.clear();
        self.functions.iter_mut().for_each(Functions::clear);
        Ok(())
    }
}

//! Adds samples up by the integers that the projected columns derive from, so that a million samples
//! cost a million lookups, and only the few thousand groups are resolved.
//!
//! Most of those integers hold for many samples in a row. They are numbered once, as a *setting*, and
//! a group's key is that number with what changes from sample to sample: the address and the stack.

use datafusion::common::Result;
use rustc_hash::FxHashMap;

use super::reader::{Parts, Weight};
use crate::resolve::SampleRow;
use crate::scan::Facets;

/// Past this, groups are handed on and grouping starts afresh, which bounds memory.
const MAX_GROUPS: usize = 1 << 16;
const NONE: u32 = u32::MAX;

struct Group {
    ip: u64,
    setting: u32,
    stack: u32,
    /// Of any one of its samples.
    ordinal: usize,
    count: u64,
    period: u64,
    latency_millis: f64,
}

pub(super) struct Groups<'a> {
    facets: Facets,
    parts: Parts<'a>,
    setting_numbers: FxHashMap<[u32; 7], u32>,
    /// A sample of each setting.
    settings: Vec<(SampleRow<'a>, Weight)>,
    /// That of the last sample.
    setting: u32,
    groups: Vec<Group>,
    /// Numbers of groups, by open addressing. It is never more than half full.
    slots: Vec<u32>,
}

impl<'a> Groups<'a> {
    pub fn new(facets: Facets, parts: Parts<'a>) -> Self {
        let capacity =
            (parts.index.sample_count() + parts.index.increases.len()).clamp(1, MAX_GROUPS).next_power_of_two();
        let (setting_numbers, settings) = Default::default();
        Groups {
            facets,
            parts,
            setting_numbers,
            settings,
            setting: NONE,
            groups: Vec::with_capacity(capacity),
            slots: vec![NONE; 2 * capacity],
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        2 * self.groups.len() == self.slots.len()
    }

    #[inline(always)]
    pub fn add(&mut self, sample: &SampleRow<'a>, weight: Weight, is_like_last: bool) {
        if !is_like_last || self.setting == NONE || self.parts.branch_stacks.is_some() {
            self.setting = self.setting_of(sample, weight);
        }
        let ip = if self.facets.has(Facets::ADDRESS) { sample.ip.unwrap_or(0) } else { 0 };
        let stack = self.parts.stacks.and_then(|stacks| stacks.interned.index_of(sample)).unwrap_or(NONE);
        let key = ip ^ (u64::from(stack) << 32 | u64::from(self.setting)).wrapping_mul(0xd6e8_feb8_6659_fd93);
        let mut slot = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - self.slots.len().trailing_zeros())) as usize;
        while let Some(group) = self.groups.get_mut(self.slots[slot] as usize) {
            if (group.ip, group.setting, group.stack) == (ip, self.setting, stack) {
                group.count += 1;
                group.period = group.period.wrapping_add(weight.period);
                group.latency_millis += weight.latency_millis;
                return;
            }
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        self.slots[slot] = self.groups.len() as u32;
        let Weight { period, latency_millis, .. } = weight;
        self.groups.push(Group {
            ip,
            setting: self.setting,
            stack,
            ordinal: sample.ordinal,
            count: 1,
            period,
            latency_millis,
        });
    }

    #[inline(never)]
    fn setting_of(&mut self, sample: &SampleRow<'a>, weight: Weight) -> u32 {
        let (facets, task) = (self.facets, &sample.task);
        let only = |facet: Facets, value: u32| if facets.has(facet) { value } else { 0 };
        let id = |id: Option<i32>| id.unwrap_or(-1) as u32;
        let thread =
            task.thread.and_then(|thread| if facets.has(Facets::THREAD) { Some(thread.id) } else { thread.name });
        // A state belongs to one tid, which for a leader is the pid.
        let leader = task.leader.filter(|_| facets.has(Facets::PROCESS)).map(|leader| leader.id);
        let knowns = only(Facets::THREAD | Facets::COMM, thread.is_some().into()) | u32::from(leader.is_some()) << 1;
        let key = [
            (sample.event as u32) << 8 | knowns << 4 | only(Facets::MODE, sample.mode as u32),
            only(Facets::THREAD | Facets::COMM, thread.unwrap_or(id(task.tid))),
            leader.unwrap_or(only(Facets::PID, id(task.pid))),
            only(Facets::ADDRESS, task.layout(sample.mode).bits()),
            only(Facets::CPU, sample.cpu.unwrap_or(NONE)),
            if facets.has(Facets::STEP) { weight.step } else { only(Facets::LEVEL, weight.level) },
            self.parts.branch_stacks.and_then(|stacks| stacks.interned.index_of(sample)).unwrap_or(NONE),
        ];
        *self.setting_numbers.entry(key).or_insert_with(|| {
            self.settings.push((*sample, weight));
            self.settings.len() as u32 - 1
        })
    }

    /// Visits a sample that stands for each group, with the group's weight, and forgets the groups.
    #[inline(never)]
    pub fn drain(&mut self, mut visit: impl FnMut(&SampleRow<'a>, Weight) -> Result<()>) -> Result<()> {
        for Group { ip, setting, ordinal, count, period, latency_millis, .. } in self.groups.drain(..) {
            let (sample, weight) = &mut self.settings[setting as usize];
            (sample.ip, sample.ordinal) = (sample.ip.and(Some(ip)), ordinal);
            visit(sample, Weight { count, period, latency_millis, ..*weight })?;
        }
        self.slots.fill(NONE);
        self.setting_numbers.clear();
        self.settings.clear();
        self.setting = NONE;
        Ok(())
    }
}

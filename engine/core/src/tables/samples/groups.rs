//! Adds samples up by the integers that the projected columns derive from, so that a million samples
//! cost a million lookups, and only the few thousand groups are resolved.
//!
//! Most of those integers hold for many samples in a row. They are numbered once, as a *setting*, and
//! a group's key is that number with what changes from sample to sample: the address and the stack.

use std::hint::black_box;

use datafusion::common::Result;
use rustc_hash::FxHashMap;

use super::functions::Functions;
use super::reader::{Parts, Weight};
use crate::resolve::SampleRow;
use crate::scan::Facets;

/// Past this, groups are handed on and grouping starts afresh, which bounds memory.
const MAX_GROUPS: usize = 1 << 17;
/// So many samples are looked up together, so that they wait for memory together.
const PENDING: usize = 128;
const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub(super) struct Group {
    pub ip: u64,
    pub setting: u32,
    pub stack: u32,
    /// Of any one of its samples.
    ordinal: usize,
    count: u64,
    period: u64,
    latency_millis: f64,
}

impl Group {
    #[inline]
    pub fn absorb(&mut self, other: &Group) {
        self.count += other.count;
        self.period = self.period.wrapping_add(other.period);
        self.latency_millis += other.latency_millis;
    }

    /// Where the search for it starts among `slots`, which are a power of two.
    #[inline]
    fn home(&self, slots: usize) -> usize {
        let key = self.ip ^ (u64::from(self.stack) << 32 | u64::from(self.setting)).wrapping_mul(0xd6e8_feb8_6659_fd93);
        (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - slots.trailing_zeros())) as usize
    }
}

pub(super) struct Setting<'a> {
    /// Any one of its samples.
    pub sample: SampleRow<'a>,
    weight: Weight,
    /// Equal for settings that differ only in their address space.
    pub family: u32,
}

type SettingKey = [u32; 6];

pub(super) struct Groups<'a> {
    facets: Facets,
    parts: Parts<'a>,
    families: FxHashMap<SettingKey, u32>,
    /// By family and address space.
    setting_numbers: FxHashMap<(u32, u32), u32>,
    settings: Vec<Setting<'a>>,
    /// That of the last sample.
    setting: u32,
    /// Samples that are in no group yet.
    pending: Vec<Group>,
    groups: Vec<Group>,
    /// Numbers of groups, by open addressing. It is never more than half full.
    slots: Vec<u32>,
    /// Unless a column tells the addresses within a function apart.
    functions: Option<Functions<'a>>,
}

impl<'a> Groups<'a> {
    pub fn new(facets: Facets, parts: Parts<'a>) -> Self {
        let rows = parts.index.sample_count() + parts.index.increases.len();
        let capacity = (rows + 2 * PENDING).min(MAX_GROUPS).next_power_of_two();
        let is_by_function = facets.has(Facets::ADDRESS) && !facets.has(Facets::OFFSET | Facets::SOURCE);
        Groups {
            facets,
            parts,
            families: FxHashMap::default(),
            setting_numbers: FxHashMap::default(),
            settings: Vec::new(),
            setting: NONE,
            pending: Vec::with_capacity(PENDING),
            groups: Vec::with_capacity(capacity),
            slots: vec![NONE; 2 * capacity],
            functions: is_by_function.then(|| Functions::new(parts.index, facets.has(Facets::SYMBOLS))),
        }
    }

    /// Says whether it is time to [`Groups::drain`].
    #[inline(always)]
    pub fn add(&mut self, sample: &SampleRow<'a>, weight: Weight, is_like_last: bool) -> bool {
        if !is_like_last || self.setting == NONE || self.parts.branch_stacks.is_some() {
            self.setting = self.setting_of(sample, weight);
        }
        self.pending.push(Group {
            ip: if self.facets.has(Facets::ADDRESS) { sample.ip.unwrap_or(0) } else { 0 },
            setting: self.setting,
            stack: self.parts.stacks.and_then(|stacks| stacks.interned.index_of(sample)).unwrap_or(NONE),
            ordinal: sample.ordinal,
            count: 1,
            period: weight.period,
            latency_millis: weight.latency_millis,
        });
        self.pending.len() == PENDING && self.make_room()
    }

    #[inline(never)]
    fn make_room(&mut self) -> bool {
        self.group_pending();
        if 2 * (self.groups.len() + PENDING) <= self.slots.len() {
            return false;
        }
        self.merge_functions();
        self.functions.as_ref().is_none_or(|functions| functions.len().max(self.settings.len()) >= MAX_GROUPS)
    }

    fn group_pending(&mut self) {
        let (slots, groups) = (self.slots.as_mut_slice(), &mut self.groups);
        if let Some(last) = groups.len().checked_sub(1) {
            // With no branch between these loads, the CPU has many of them under way at once.
            let homes = self.pending.iter().map(|sample| &groups[last.min(slots[sample.home(slots.len())] as usize)]);
            black_box(homes.fold(0, |bits, group| bits ^ group.ip ^ group.period));
        }
        for sample in self.pending.drain(..) {
            let mut slot = sample.home(slots.len());
            loop {
                match groups.get_mut(slots[slot] as usize) {
                    Some(group)
                        if (group.ip, group.setting, group.stack) == (sample.ip, sample.setting, sample.stack) =>
                    {
                        break group.absorb(&sample);
                    }
                    Some(_) => slot = (slot + 1) & (slots.len() - 1),
                    None => {
                        slots[slot] = groups.len() as u32;
                        break groups.push(sample);
                    }
                }
            }
        }
    }

    fn merge_functions(&mut self) {
        if let Some(functions) = &mut self.functions {
            self.groups.drain(..).for_each(|group| functions.add(group, &self.settings[group.setting as usize]));
            self.slots.fill(NONE);
        }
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
            only(Facets::CPU, sample.cpu.unwrap_or(NONE)),
            if facets.has(Facets::STEP) { weight.step } else { only(Facets::LEVEL, weight.level) },
            self.parts.branch_stacks.and_then(|stacks| stacks.interned.index_of(sample)).unwrap_or(NONE),
        ];
        let families = self.families.len() as u32;
        let family = *self.families.entry(key).or_insert(families);
        let layout = only(Facets::ADDRESS, task.layout(sample.mode).bits());
        *self.setting_numbers.entry((family, layout)).or_insert_with(|| {
            self.settings.push(Setting { sample: *sample, weight, family });
            self.settings.len() as u32 - 1
        })
    }

    /// Visits a sample that stands for each group, with the group's weight, and forgets the groups.
    #[inline(never)]
    pub fn drain(&mut self, mut visit: impl FnMut(&SampleRow<'a>, Weight) -> Result<()>) -> Result<()> {
        self.group_pending();
        self.merge_functions();
        let groups = self.groups.drain(..).chain(self.functions.iter_mut().flat_map(Functions::drain));
        for Group { ip, setting, ordinal, count, period, latency_millis, .. } in groups {
            let Setting { sample, weight, .. } = &mut self.settings[setting as usize];
            (sample.ip, sample.ordinal) = (sample.ip.and(Some(ip)), ordinal);
            visit(sample, Weight { count, period, latency_millis, ..*weight })?;
        }
        self.slots.fill(NONE);
        self.families.clear();
        self.setting_numbers.clear();
        self.settings.clear();
        self.setting = NONE;
        Ok(())
    }
}

//! Numbers what the projection needs of a sample, apart from its address and stack.

use rustc_hash::FxHashMap;

use super::reader::{Parts, Weight};
use crate::resolve::SampleRow;
use crate::scan::Facets;

/// What holds for many samples in a row.
pub(super) struct Setting<'a> {
    /// Any one of its samples.
    pub sample: SampleRow<'a>,
    pub weight: Weight,
    /// Equal for settings that differ only in their address space.
    pub family: u32,
}

type FamilyKey = (u64, u64, u64);

pub(super) struct Settings<'a> {
    facets: Facets,
    parts: Parts<'a>,
    families: FxHashMap<FamilyKey, u32>,
    /// By family and address space.
    numbers: FxHashMap<(FamilyKey, u32), u32>,
    /// The run, step and number of the last sample.
    last: Option<(u64, u32, u32)>,
    pub all: Vec<Setting<'a>>,
}

impl<'a> Settings<'a> {
    pub fn new(facets: Facets, parts: Parts<'a>) -> Self {
        let (families, numbers, last, all) = Default::default();
        Settings { facets, parts, families, numbers, last, all }
    }

    #[inline]
    pub fn number(&mut self, sample: &SampleRow<'a>, weight: Weight) -> u32 {
        let is_by_step = self.facets.has(Facets::STEP | Facets::LEVEL);
        match self.last.filter(|_| self.parts.branch_stacks.is_none()) {
            Some((run, step, number)) if run == sample.run && (step == weight.step || !is_by_step) => number,
            _ => self.look_up(sample, weight),
        }
    }

    #[inline(never)]
    fn look_up(&mut self, sample: &SampleRow<'a>, weight: Weight) -> u32 {
        let layout = if self.facets.has(Facets::ADDRESS) { sample.task.layout(sample.mode).bits() } else { 0 };
        let key = (self.family_key(sample, weight), layout);
        let number = self.numbers.get(&key).copied().unwrap_or_else(|| self.add(key, sample, weight));
        self.last = Some((sample.run, weight.step, number));
        number
    }

    #[cold]
    fn add(&mut self, key: (FamilyKey, u32), sample: &SampleRow<'a>, weight: Weight) -> u32 {
        let (number, families) = (self.all.len() as u32, self.families.len() as u32);
        self.all.push(Setting { sample: *sample, weight, family: *self.families.entry(key.0).or_insert(families) });
        self.numbers.insert(key, number);
        number
    }

    #[inline]
    fn family_key(&self, sample: &SampleRow<'a>, weight: Weight) -> FamilyKey {
        let (facets, task) = (self.facets, &sample.task);
        let only = |facet: Facets, value: u32| if facets.has(facet) { value } else { 0 };
        let id = |id: Option<i32>| id.unwrap_or(-1) as u32;
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let thread =
            task.thread.and_then(|thread| if facets.has(Facets::THREAD) { Some(thread.id) } else { thread.name });
        // A state belongs to one tid, which for a leader is the pid.
        let leader = task.leader.filter(|_| facets.has(Facets::PROCESS)).map(|leader| leader.id);
        let knowns = only(Facets::THREAD | Facets::COMM, thread.is_some().into()) | u32::from(leader.is_some()) << 1;
        (
            pair(
                (sample.event as u32) << 8 | knowns << 4 | only(Facets::MODE, sample.mode as u32),
                only(Facets::THREAD | Facets::COMM, thread.unwrap_or(id(task.tid))),
            ),
            pair(leader.unwrap_or(only(Facets::PID, id(task.pid))), only(Facets::CPU, sample.cpu.unwrap_or(u32::MAX))),
            pair(
                if facets.has(Facets::STEP) { weight.step } else { only(Facets::LEVEL, weight.level) },
                self.parts
                    .branch_stacks
                    .and_then(|stacks| stacks.interned.index_of(sample.ordinal))
                    .unwrap_or(u32::MAX),
            ),
        )
    }

    pub fn clear(&mut self) {
        self.families.clear();
        self.numbers.clear();
        self.all.clear();
        self.last = None;
    }
}

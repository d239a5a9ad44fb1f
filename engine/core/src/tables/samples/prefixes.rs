//! Interns the part of a sample's group key that seldom changes: all but its address and stack.

use rustc_hash::FxHashMap;

use super::reader::{Parts, Weight};
use crate::scan::Facets;
use perfql_profile::resolve::{BranchStacks, SampleRow};

/// The slowly changing part of a sample's group key: its [`Attributes`] and its address space.
pub(crate) struct KeyPrefix<'a> {
    /// Any one sample that has this prefix.
    pub sample: SampleRow<'a>,
    pub weight: Weight,
    /// The id of its [`Attributes`], shared by prefixes that differ only in address space.
    pub attributes: u32,
}

/// A sample's event, thread, CPU, mode, step, branch stack, count and tags, packed. Fields that the projection ignores
/// are 0.
type Attributes = (u64, u64, u64, u64);

pub(crate) struct KeyPrefixes<'a> {
    facets: Facets,
    parts: Parts<'a>,
    attribute_numbers: FxHashMap<Attributes, u32>,
    /// The index in `all` of each prefix.
    numbers: FxHashMap<(Attributes, u32), u32>,
    /// The previous sample's `streak`, step and prefix id. One `streak` has the same event, task, CPU and mode.
    last: Option<(u64, u32, u32)>,
    pub all: Vec<KeyPrefix<'a>>,
}

impl<'a> KeyPrefixes<'a> {
    pub fn new(facets: Facets, parts: Parts<'a>) -> Self {
        let (attribute_numbers, numbers, last, all) = Default::default();
        KeyPrefixes { facets, parts, attribute_numbers, numbers, last, all }
    }

    /// Set if branch stacks are part of the prefix, which happens when call stacks occupy the key's `stack` field.
    #[inline]
    pub fn branch_stacks(&self) -> Option<&'a BranchStacks> {
        self.parts.stacks.and(self.parts.branch_stacks)
    }

    #[inline]
    pub fn number(&mut self, sample: &SampleRow<'a>, weight: Weight) -> u32 {
        let is_by_step = self.facets.has(Facets::STEP | Facets::LEVEL);
        match self.last.filter(|_| self.branch_stacks().is_none()) {
            Some((streak, step, number)) if streak == sample.streak && (step == weight.step || !is_by_step) => number,
            _ => self.look_up(sample, weight),
        }
    }

    #[inline(never)]
    fn look_up(&mut self, sample: &SampleRow<'a>, weight: Weight) -> u32 {
        let address_space =
            if self.facets.has(Facets::ADDRESS) { sample.task.address_space(sample.mode).bits() } else { 0 };
        let key = (self.attributes_of(sample, weight), address_space);
        let number = self.numbers.get(&key).copied().unwrap_or_else(|| self.add(key, sample, weight));
        self.last = Some((sample.streak, weight.step, number));
        number
    }

    #[cold]
    fn add(&mut self, key: (Attributes, u32), sample: &SampleRow<'a>, weight: Weight) -> u32 {
        let (number, attribute_numbers) = (self.all.len() as u32, self.attribute_numbers.len() as u32);
        self.all.push(KeyPrefix {
            sample: *sample,
            weight,
            attributes: *self.attribute_numbers.entry(key.0).or_insert(attribute_numbers),
        });
        self.numbers.insert(key, number);
        number
    }

    #[inline]
    fn attributes_of(&self, sample: &SampleRow<'a>, weight: Weight) -> Attributes {
        let (facets, task) = (self.facets, &sample.task);
        let only = |facet: Facets, value: u32| if facets.has(facet) { value } else { 0 };
        let id = |id: Option<i32>| id.unwrap_or(-1) as u32;
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let thread =
            task.thread.and_then(|thread| if facets.has(Facets::THREAD) { Some(thread.id) } else { thread.name });
        // A thread state belongs to one tid, and the main thread's tid is the pid, so its state implies the pid.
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
                self.branch_stacks().map_or(0, |stacks| stacks.by_sample[sample.ordinal]),
            ),
            pair(only(Facets::COUNT, sample.count), only(Facets::TAGS, sample.tags)),
        )
    }

    pub fn clear(&mut self) {
        self.attribute_numbers.clear();
        self.numbers.clear();
        self.all.clear();
        self.last = None;
    }
}

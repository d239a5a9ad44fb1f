//! Address spaces over time.
//!
//! Mappings are numbered in event order, and nothing is ever unmapped, so the whole state of an
//! address space is one number: that of its newest mapping. An address belongs to the newest mapping
//! up to that one that covers it. A forked process starts from its parent's number and copies nothing.

use std::sync::OnceLock;

use perfql_perfdata::body::Mmap;
use perfql_symbols::{Margin, Overlaps};
use rustc_hash::FxHashMap;

use super::timeline::Timeline;
use super::{Moment, ObjectId, Span};

/// The owner of a converted profile's mappings, which hold in all its processes.
pub const SHARED_PID: i32 = 0;

/// An address space at some moment: 1 + the number of its newest mapping, or 0 if it is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AddressSpace(u32);

impl AddressSpace {
    const EMPTY: AddressSpace = AddressSpace(0);

    fn newest(self) -> Option<u32> {
        self.0.checked_sub(1)
    }

    #[inline]
    pub fn bits(self) -> u32 {
        self.0
    }
}

#[derive(Clone, Debug)]
pub struct Mapping {
    pub moment: Moment,
    /// `None` for the kernel.
    pub pid: Option<i32>,
    pub start: u64,
    pub end: u64,
    pub pgoff: u64,
    pub prot: u32,
    pub flags: u32,
    /// `None` where kernel code was removed, and for the empty mapping that [`Mappings::inherit_jit`] adds.
    pub object: Option<ObjectId>,
    /// The index of the [`OwnMappings`] that it is among.
    pub(super) owner: u32,
    /// How many mappings its owner held before this one.
    pub(super) rank: u32,
}

impl Mapping {
    pub(super) fn of(map: &Mmap, moment: Moment) -> Mapping {
        let Mmap { start, pgoff, prot, flags, .. } = *map;
        Mapping {
            moment,
            pid: Some(map.pid),
            start,
            end: start.saturating_add(map.len),
            pgoff,
            prot,
            flags,
            object: None,
            owner: 0,
            rank: 0,
        }
    }
}

/// The mappings that one process made itself, on top of the address space that it inherited.
#[derive(Default)]
struct OwnMappings {
    inherited: AddressSpace,
    own: Vec<u32>,
    /// The object of the JIT code in what it inherited.
    inherited_jit: Option<ObjectId>,
    /// Built when an address is first looked up here.
    overlaps: OnceLock<Overlaps>,
    /// How many owners lie beneath it.
    depth: u32,
    ancestry: OnceLock<Box<Ancestry>>,
}

/// The inherited mappings of several generations in one index, so that a long chain of forks is not searched one
/// process at a time. As in a Fenwick tree, the lowest set bit of an owner's depth says how many generations.
struct Ancestry {
    /// Oldest first.
    numbers: Vec<u32>,
    overlaps: Overlaps,
    /// What the oldest of those generations inherited.
    inherited: AddressSpace,
}

/// Fewer are searched one at a time. A build has many processes at small depths, and each would index its ancestors.
const FEWEST_GENERATIONS: u32 = 64;

#[derive(Default)]
struct Process {
    /// The index of its [`OwnMappings`], which are made at its first mapping.
    owner: Option<u32>,
    history: Timeline<AddressSpace>,
}

#[derive(Default)]
pub struct Mappings {
    mappings: Vec<Mapping>,
    owners: Vec<OwnMappings>,
    /// The kernel is under `None`.
    processes: FxHashMap<Option<i32>, Process>,
}

impl Mappings {
    pub fn all(&self) -> &[Mapping] {
        &self.mappings
    }

    /// How many processes have mapped something themselves, with the kernel as one.
    pub fn owner_count(&self) -> usize {
        self.owners.len()
    }

    /// The address space of a process, or of the kernel, at `moment`. Narrows `span` to where that holds.
    pub fn address_space(&self, pid: Option<i32>, moment: Moment, span: &mut Span) -> AddressSpace {
        self.processes.get(&pid).and_then(|process| process.history.at(moment, span)).unwrap_or_default()
    }

    /// The mapping that holds `address`. Narrows `margin` to the addresses that have the same answer.
    pub fn find(&self, mut address_space: AddressSpace, address: u64, margin: &mut Margin) -> Option<&Mapping> {
        margin.cut(address, 0);
        loop {
            let newest = &self.mappings[address_space.newest()? as usize];
            let owner @ OwnMappings { own, overlaps, .. } = &self.owners[newest.owner as usize];
            let overlaps = overlaps.get_or_init(|| self.overlaps_of(own));
            if let Some(found) = overlaps.last_at(address, newest.rank as usize + 1, margin) {
                return Some(&self.mappings[own[found as usize] as usize]);
            }
            address_space = owner.inherited;
            let generations = owner.depth & owner.depth.wrapping_neg();
            if generations >= FEWEST_GENERATIONS {
                let ancestry = owner.ancestry.get_or_init(|| Box::new(self.ancestry(address_space, generations - 1)));
                if let Some(found) = ancestry.overlaps.last_at(address, ancestry.numbers.len(), margin) {
                    return Some(&self.mappings[ancestry.numbers[found as usize] as usize]);
                }
                address_space = ancestry.inherited;
            }
        }
    }

    fn overlaps_of(&self, numbers: &[u32]) -> Overlaps {
        Overlaps::new(numbers.iter().map(|&number| &self.mappings[number as usize]).map(|it| it.start..it.end))
    }

    #[cold]
    fn ancestry(&self, mut inherited: AddressSpace, generations: u32) -> Ancestry {
        let mut numbers = Vec::new();
        for _ in 0..generations {
            let Some(newest) = inherited.newest().map(|number| &self.mappings[number as usize]) else { break };
            let owner = &self.owners[newest.owner as usize];
            numbers.extend(owner.own[..=newest.rank as usize].iter().rev());
            inherited = owner.inherited;
        }
        numbers.reverse();
        Ancestry { overlaps: self.overlaps_of(&numbers), numbers, inherited }
    }

    /// The object that stands for a mapping of JIT code, if the process only inherited the mapping.
    pub fn inherited_jit(&self, address_space: AddressSpace, mapping: &Mapping) -> Option<ObjectId> {
        let owner = self.mappings[address_space.newest()? as usize].owner;
        self.owners[owner as usize].inherited_jit.filter(|_| owner != mapping.owner)
    }

    /// An empty mapping gives a new process an address space apart from its parent's.
    pub(super) fn inherit_jit(&mut self, pid: i32, object: ObjectId, moment: Moment) {
        self.add(Mapping::of(&Mmap { pid, ..Mmap::default() }, moment));
        let owner = self.mappings[self.mappings.len() - 1].owner;
        self.owners[owner as usize].inherited_jit = Some(object);
    }

    pub(super) fn new_process(&mut self, pid: i32, parent: Option<i32>, moment: Moment) {
        let inherited = parent.and_then(|parent| self.processes.get(&Some(parent))?.history.latest());
        let process = self.processes.entry(Some(pid)).or_default();
        // A synthesized FORK must not discard the mappings that were already listed for its process.
        if parent.is_none() || moment.time() == 0 && inherited.is_none() {
            return;
        }
        process.owner = None;
        process.history.set(moment, inherited.unwrap_or(AddressSpace::EMPTY));
    }

    pub(super) fn add(&mut self, mapping: Mapping) {
        let process = self.processes.entry(mapping.pid).or_default();
        let owner = *process.owner.get_or_insert_with(|| {
            let inherited = process.history.latest().unwrap_or_default();
            let parent = inherited.newest().map(|number| self.mappings[number as usize].owner);
            let depth = parent.map_or(0, |parent| self.owners[parent as usize].depth + 1);
            self.owners.push(OwnMappings { inherited, depth, ..OwnMappings::default() });
            self.owners.len() as u32 - 1
        });
        let number = self.mappings.len() as u32;
        let rank = self.owners[owner as usize].own.len() as u32;
        self.owners[owner as usize].own.push(number);
        process.history.set(mapping.moment, AddressSpace(number + 1));
        self.mappings.push(Mapping { owner, rank, ..mapping });
    }
}

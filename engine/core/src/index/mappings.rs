//! Address spaces over time.
//!
//! Mappings are numbered in event order, and nothing is ever unmapped, so the whole state of an
//! address space is one number: that of its newest mapping. An address belongs to the newest mapping
//! up to that one that covers it. A forked process starts from its parent's number and copies nothing.

use std::sync::OnceLock;

use perfql_perfdata::body::Mmap;
use rustc_hash::FxHashMap;

use super::timeline::Timeline;
use super::{Moment, ObjectId, Span};

/// An address space at some moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Layout(u32);

impl Layout {
    const EMPTY: Layout = Layout(0);

    fn newest(self) -> Option<u32> {
        self.0.checked_sub(1)
    }

    #[inline]
    pub fn bits(self) -> u32 {
        self.0
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Mapping {
    pub moment: Moment,
    /// `None` for the kernel.
    pub pid: Option<i32>,
    pub start: u64,
    pub end: u64,
    pub pgoff: u64,
    pub prot: u32,
    pub flags: u32,
    /// `None` where kernel code was removed.
    pub object: Option<ObjectId>,
    pub(super) space: u32,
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
            space: 0,
        }
    }
}

/// The mappings that one process made itself.
#[derive(Default)]
struct Space {
    inherited: Layout,
    own: Vec<u32>,
    /// Built when an address is first looked up here.
    cover: OnceLock<Cover>,
}

#[derive(Default)]
struct Process {
    /// Made at its first mapping.
    space: Option<u32>,
    layouts: Timeline<Layout>,
}

#[derive(Default)]
pub(crate) struct Mappings {
    mappings: Vec<Mapping>,
    spaces: Vec<Space>,
    /// The kernel is under `None`.
    processes: FxHashMap<Option<i32>, Process>,
}

impl Mappings {
    pub fn all(&self) -> &[Mapping] {
        &self.mappings
    }

    /// The address space of a process, or of the kernel, at `moment`. Narrows `span` to where that holds.
    pub fn layout(&self, pid: Option<i32>, moment: Moment, span: &mut Span) -> Layout {
        self.processes.get(&pid).and_then(|process| process.layouts.at(moment, span)).unwrap_or_default()
    }

    pub fn find(&self, mut layout: Layout, address: u64) -> Option<&Mapping> {
        loop {
            let newest = layout.newest()?;
            let space = &self.spaces[self.mappings[newest as usize].space as usize];
            let cover = space.cover.get_or_init(|| Cover::new(&space.own, &self.mappings));
            match cover.newest_at(address, newest) {
                Some(found) => return Some(&self.mappings[found as usize]),
                None => layout = space.inherited,
            }
        }
    }

    pub(super) fn new_process(&mut self, pid: i32, parent: Option<i32>, moment: Moment) {
        let inherited = parent.and_then(|parent| self.processes.get(&Some(parent))?.layouts.latest());
        let process = self.processes.entry(Some(pid)).or_default();
        // A made-up FORK must not take away the maps that were already listed for its process.
        if parent.is_none() || moment.time() == 0 && inherited.is_none() {
            return;
        }
        process.space = None;
        process.layouts.set(moment, inherited.unwrap_or(Layout::EMPTY));
    }

    pub(super) fn add(&mut self, mapping: Mapping) {
        let process = self.processes.entry(mapping.pid).or_default();
        let space = *process.space.get_or_insert_with(|| {
            self.spaces.push(Space { inherited: process.layouts.latest().unwrap_or_default(), ..Space::default() });
            self.spaces.len() as u32 - 1
        });
        let number = self.mappings.len() as u32;
        self.spaces[space as usize].own.push(number);
        process.layouts.set(mapping.moment, Layout(number + 1));
        self.mappings.push(Mapping { space, ..mapping });
    }
}

/// A segment tree over the pieces that the mappings' ends cut the address space into. A mapping is
/// listed in the few nodes that tile it, so those that cover an address lie on its way to the root.
struct Cover {
    cuts: Vec<u64>,
    /// Node `n` lists `numbers[starts[n]..starts[n + 1]]`, rising.
    starts: Vec<u32>,
    numbers: Vec<u32>,
}

impl Cover {
    fn new(own: &[u32], mappings: &[Mapping]) -> Cover {
        let ends = |&number: &u32| [mappings[number as usize].start, mappings[number as usize].end];
        let mut cuts: Vec<u64> = own.iter().flat_map(ends).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let mut listed: Vec<(u32, u32)> = Vec::with_capacity(own.len());
        for number in own {
            let [mut low, mut high] =
                ends(number).map(|end| (cuts.len() + cuts.partition_point(|&cut| cut < end)) as u32);
            while low < high {
                listed.extend((low % 2 == 1).then_some((low, *number)));
                listed.extend((high % 2 == 1).then_some((high - 1, *number)));
                (low, high) = (low.div_ceil(2), high / 2);
            }
        }
        listed.sort_unstable();
        let mut starts = vec![0; 2 * cuts.len() + 1];
        for &(node, _) in &listed {
            starts[node as usize + 1] += 1;
        }
        for node in 1..starts.len() {
            starts[node] += starts[node - 1];
        }
        Cover { cuts, starts, numbers: listed.into_iter().map(|(_, number)| number).collect() }
    }

    fn newest_at(&self, address: u64, up_to: u32) -> Option<u32> {
        let mut node = self.cuts.len() + self.cuts.partition_point(|&cut| cut <= address).checked_sub(1)?;
        let mut newest = None;
        while node > 0 {
            let numbers = &self.numbers[self.starts[node] as usize..self.starts[node + 1] as usize];
            newest = newest.max(numbers[..numbers.partition_point(|&number| number <= up_to)].last().copied());
            node /= 2;
        }
        newest
    }
}

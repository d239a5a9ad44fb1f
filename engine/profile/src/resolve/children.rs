//! Samples added up under each frame of their stacks, as they are read.
//!
//! No stack is kept. A frame costs one lookup of its address, one stamp so that recursion counts once, and one addition.

use std::hash::{BuildHasher, RandomState};

use rustc_hash::FxHashMap;

use super::chains::{ChainReader, samples_link_register};
use super::locations::{Grain, Locations};
use super::{Detail, Frames, SampleRow};
use crate::index::Index;

/// Which of a stack's frames a sample counts under.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counted {
    EveryFrame,
    /// The innermost of each function. Real frames come before inlined ones.
    EachFunction,
    /// The innermost of each compiled copy of a function, and of its inlined frames.
    EachCopy,
}

/// The samples of one group that count under one frame.
#[derive(Clone, Copy, Debug, Default)]
pub struct FrameTotal {
    /// What the caller numbered the samples with.
    pub group: u32,
    pub samples: u32,
    pub period: u64,
    pub latency: f64,
}

/// All that is read and written for a frame, in half a cache line.
#[derive(Clone, Copy)]
#[repr(align(32))]
struct Cell {
    /// The first frame of the same function, whose stamp serves them all.
    function: u32,
    /// The last sample that counted under the function.
    stamp: u32,
    /// Of the group that was last seen here.
    total: FrameTotal,
}

pub struct Children<'a> {
    index: &'a Index,
    counted: Counted,
    chains: ChainReader<'a>,
    locations: Locations<'a>,
    frames: Frames,
    /// How many of the locations have their frames there.
    framed: usize,
    /// The first frame of each function, by a hash of what identifies that.
    functions: FxHashMap<u64, u32>,
    hasher: RandomState,
    /// By frame.
    cells: Vec<Cell>,
    /// The totals that another group has pushed out of their cell, by frame and group.
    displaced: FxHashMap<(u32, u32), FrameTotal>,
    /// The locations of the sample that was read last, and its number.
    stack: Vec<u32>,
    stamp: u32,
    /// Samples whose fields pass the end of their record.
    pub malformed: u64,
}

impl<'a> Children<'a> {
    /// Unless `by_address` is set, one address stands for all that have the same functions.
    pub fn new(index: &'a Index, detail: Detail, counted: Counted, by_address: bool) -> Self {
        // The link register is judged by the unwind rule of the very address.
        let by_address = by_address || index.header().events.iter().any(|event| samples_link_register(&event.attr));
        let grain = match detail {
            Detail::Source if !by_address => Grain::InlinedFunction,
            Detail::Symbols if !by_address => Grain::Function,
            _ => Grain::Address,
        };
        let (functions, hasher, cells, displaced, stack, stamp, malformed) = Default::default();
        let (chains, locations, frames) =
            (ChainReader::new(index), Locations::new(index, grain), Frames::none(index, detail));
        Children {
            index,
            counted,
            chains,
            locations,
            frames,
            framed: 0,
            functions,
            hasher,
            cells,
            displaced,
            stack,
            stamp,
            malformed,
        }
    }

    /// Starts to fetch what a sample like `row` at `address` will need. Sampled addresses are many, and callers few.
    #[inline]
    pub fn prefetch(&self, row: &SampleRow, address: u64) {
        self.locations.prefetch(row, row.mode, address, false);
    }

    /// Reads a sample's stack, for [`Children::add`]. It gives a number for the innermost location, if there is one.
    #[inline(always)]
    pub fn read(&mut self, row: &SampleRow<'a>) -> Option<u32> {
        self.stack.clear();
        let flaws = self.chains.read(row, &mut self.locations, &mut self.stack);
        self.malformed += u64::from(flaws.is_malformed && row.is_first_of_record);
        if self.locations.all.len() > self.framed {
            self.add_new_locations();
        }
        self.stack.first().copied()
    }

    #[cold]
    fn add_new_locations(&mut self) {
        for location in &self.locations.all[std::mem::replace(&mut self.framed, self.locations.all.len())..] {
            for number in self.frames.push(*location) {
                let frame = self.frames.get(number);
                let copy = frame.own_start().filter(|_| self.counted == Counted::EachCopy);
                let function = *self.functions.entry(self.hasher.hash_one((frame.function(), copy))).or_insert(number);
                self.cells.push(Cell { function, stamp: 0, total: FrameTotal::default() });
            }
        }
    }

    /// Counts the sample that was read last.
    #[inline(always)]
    pub fn add(&mut self, group: u32, period: u64, latency: f64) {
        self.stamp += 1;
        let Children { cells, displaced, stack, frames, stamp, counted, .. } = self;
        let sample = FrameTotal { group, samples: 1, period, latency };
        let mut tally =
            Tally { cells, displaced, stamp: *stamp, counts_repeats: *counted == Counted::EveryFrame, sample };
        if frames.is_flat() {
            for &frame in stack.iter() {
                tally.add(frame);
            }
            return;
        }
        for &location in stack.iter().filter(|_| *counted == Counted::EachFunction) {
            tally.add(frames.real_of(location).start);
        }
        for &location in stack.iter() {
            frames.of(location).for_each(|frame| tally.add(frame));
        }
    }

    /// The frames, and totals with the number of their frame. A frame and a group may have two.
    pub fn finish(self) -> (Frames, impl Iterator<Item = (u32, FrameTotal)> + use<>) {
        let last = (0..).zip(self.cells).map(|(frame, cell)| (frame, cell.total));
        let earlier = self.displaced.into_iter().map(|((frame, _), total)| (frame, total));
        (self.frames.diagnosed(self.index), last.chain(earlier).filter(|(_, total)| total.samples > 0))
    }
}

/// One sample on its way through its frames.
struct Tally<'c> {
    cells: &'c mut [Cell],
    displaced: &'c mut FxHashMap<(u32, u32), FrameTotal>,
    stamp: u32,
    counts_repeats: bool,
    sample: FrameTotal,
}

impl Tally<'_> {
    #[inline(always)]
    fn add(&mut self, frame: u32) {
        let function = self.cells[frame as usize].function;
        if std::mem::replace(&mut self.cells[function as usize].stamp, self.stamp) == self.stamp && !self.counts_repeats
        {
            return;
        }
        let total = &mut self.cells[frame as usize].total;
        if total.group == self.sample.group {
            total.add(self.sample);
        } else {
            displace(self.displaced, frame, std::mem::replace(total, self.sample));
        }
    }
}

impl FrameTotal {
    #[inline(always)]
    fn add(&mut self, more: FrameTotal) {
        self.samples += more.samples;
        self.period = self.period.saturating_add(more.period);
        self.latency += more.latency;
    }
}

#[cold]
fn displace(displaced: &mut FxHashMap<(u32, u32), FrameTotal>, frame: u32, total: FrameTotal) {
    if total.samples > 0 {
        displaced.entry((frame, total.group)).and_modify(|known| known.add(total)).or_insert(total);
    }
}

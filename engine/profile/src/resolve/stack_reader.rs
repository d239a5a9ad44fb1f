//! Finds each sample's node in the call tree, and lists the nodes that the tree lacks.

use std::convert::Infallible;
use std::ops::Range;

use perfql_perfdata::{Mode, Words};
use rustc_hash::FxHashMap;

use super::chains::{ChainReader, needs_tail};
use super::locations::{Grain, Location, Locations};
use super::{SampleReader, SampleRow};
use crate::call_tree::{Node, ROOT};
use crate::hash::StableHash;
use crate::hash_index::HashIndex;
use crate::index::{Block, Index};

/// How many stacks are prefetched and then looked up together, so that their cache misses overlap.
const BATCH: usize = 16;
/// How many lookups ahead a slot is prefetched.
const AHEAD: usize = 16;
/// In the slot of a sample whose call chain is not known.
const UNKNOWN: u32 = u32::MAX;

/// The nodes of the tree so far.
#[derive(Default)]
pub(super) struct KnownStacks {
    /// By [`BlockOfStacks::keys`]. A call chain that was seen before costs one lookup, not one a frame.
    by_chain: HashIndex,
    /// By the hash of the locations that lead to a node.
    by_hash: HashIndex,
    count: u32,
}

/// A stack, or only its call chain, that was not known when its block was read.
struct NewStack {
    key: Option<StableHash>,
    /// Its innermost node that was known, and how many were not.
    known: u32,
    missing: u32,
    was_cut: bool,
}

pub(super) struct BlockOfStacks<'a> {
    block: &'a Block,
    /// Each sample's node.
    slots: &'a mut [u32],
    /// A hash of each sample's unresolved call chain. `None` unless that alone determines its stack.
    keys: Vec<Option<StableHash>>,
    /// The reader by whose numbers of locations `missing` goes.
    pub reader: u16,
    new: Vec<NewStack>,
    /// The hash and location of each node that `new` lacks, outermost first.
    missing: Vec<(StableHash, u32)>,
    /// The slots that still hold an index of `new`.
    waiting: Vec<u32>,
}

impl<'a> BlockOfStacks<'a> {
    /// Hashes the block's call chains, which needs nothing of the tree.
    pub fn new(index: &Index, block: &'a Block, slots: &'a mut [u32]) -> Self {
        let has_chains_of_threads = !index.deferred_chains.is_empty() && index.header().conversion().is_none();
        let are_chains_final = !index.objects.any_reuses_addresses && !has_chains_of_threads;
        let is_chain_alone = Vec::from_iter(index.header().events.iter().map(|it| are_chains_final && !needs_tail(it)));
        let mut keys = vec![None; slots.len()];
        if is_chain_alone.contains(&true) {
            let Ok(()) = SampleReader::new(index).read::<Infallible>(block, |row, _| {
                let origin = StableHash::EMPTY
                    .word(row.task.address_spaces())
                    .word(row.ip.unwrap_or(0))
                    .word((row.sampled_event as u64) << 3 | row.mode as u64);
                let chain = row.sample.callchain().filter(|_| is_chain_alone[row.sampled_event]);
                keys[row.ordinal - block.first_sample] = chain.map(|chain| origin.words(chain.iter()));
                Ok(())
            });
        }
        BlockOfStacks { block, slots, keys, reader: 0, new: Vec::new(), missing: Vec::new(), waiting: Vec::new() }
    }

    /// `push` gets each node that is still new, in the order of their numbers, with its hash and whether it was cut.
    pub fn add_new_stacks(self, known: &mut KnownStacks, mut push: impl FnMut(Node, StableHash, bool)) {
        let (mut nodes, mut next) = (Vec::with_capacity(self.new.len()), 0);
        for (number, stack) in self.new.iter().enumerate() {
            if let Some(later) = self.new.get(number + AHEAD).and_then(|later| later.key) {
                known.by_chain.prefetch(later);
            }
            let mut parent = stack.known;
            for at in next..next + stack.missing as usize {
                if let Some(&(later, _)) = self.missing.get(at + AHEAD) {
                    known.by_hash.prefetch(later);
                }
                let (hash, frame) = self.missing[at];
                let node = known.by_hash.get_or_insert(hash, known.count + 1);
                if node > known.count {
                    known.count = node;
                    push(Node { parent, frame }, hash, stack.was_cut);
                }
                parent = node;
            }
            next += stack.missing as usize;
            nodes.push(stack.key.map_or(parent, |key| known.by_chain.get_or_insert(key, parent)));
        }
        self.waiting.iter().for_each(|&slot| self.slots[slot as usize] = nodes[self.slots[slot as usize] as usize]);
    }
}

/// One thread's state.
pub(super) struct StackReader<'a> {
    index: &'a Index,
    number: u16,
    seed: StableHash,
    chains: ChainReader<'a>,
    locations: Locations<'a>,
    /// Indexes of the current block's new stacks, by key.
    new_chains: FxHashMap<StableHash, u32>,
    /// The locations of this batch's new call chains, innermost first, and the hash of the stack that ends at each.
    frames: Vec<u32>,
    hashes: Vec<StableHash>,
    pub malformed: u64,
}

impl<'a> StackReader<'a> {
    pub fn new(index: &'a Index, name: &str, number: u16) -> Self {
        StackReader {
            index,
            number,
            seed: StableHash::EMPTY.text(name),
            chains: ChainReader::new(index),
            locations: Locations::new(index, Grain::Address),
            new_chains: FxHashMap::default(),
            frames: Vec::new(),
            hashes: Vec::new(),
            malformed: 0,
        }
    }

    pub fn locations(&self) -> &[Location] {
        &self.locations.all
    }

    pub fn read(&mut self, out: &mut BlockOfStacks, known: &KnownStacks) {
        for (at, slot) in out.slots.iter_mut().enumerate() {
            if let Some(&Some(later)) = out.keys.get(at + AHEAD) {
                known.by_chain.prefetch(later);
            }
            *slot = out.keys[at].and_then(|key| known.by_chain.get(key)).unwrap_or(UNKNOWN);
        }
        out.reader = self.number;
        self.new_chains.clear();
        let (mut rows, first_sample) = (Vec::with_capacity(BATCH), out.block.first_sample);
        let Ok(()) = SampleReader::new(self.index).read::<Infallible>(out.block, |row, _| {
            let slot = row.ordinal - first_sample;
            if !row.is_first_of_record || out.slots[slot] != UNKNOWN {
                return Ok(());
            }
            if let Some(&new) = out.keys[slot].and_then(|key| self.new_chains.get(&key)) {
                out.slots[slot] = new;
                out.waiting.push(slot as u32);
                return Ok(());
            }
            prefetch_locations(row, &self.locations);
            rows.push(*row);
            if rows.len() == BATCH {
                self.look_up(&rows, out, known);
                rows.clear();
            }
            Ok(())
        });
        self.look_up(&rows, out, known);
        out.slots.iter_mut().filter(|slot| **slot == UNKNOWN).for_each(|slot| *slot = ROOT);
    }

    /// Resolves call chains that are not known, and finds how much of each the tree has.
    fn look_up(&mut self, rows: &[SampleRow<'a>], out: &mut BlockOfStacks, known: &KnownStacks) {
        let hashed: [_; BATCH] = std::array::from_fn(|at| rows.get(at).map(|row| self.hash(row, known)));
        for (row, (frames, was_cut)) in rows.iter().zip(hashed.into_iter().flatten()) {
            let slot = row.ordinal - out.block.first_sample;
            // The first node that is known, searching outward, is mostly the caller.
            let found = frames.clone().find_map(|at| Some((at, known.by_hash.get(self.hashes[at])?)));
            let ((end, known), key) = (found.unwrap_or((frames.end, ROOT)), out.keys[slot]);
            if end == frames.start && key.is_none() {
                out.slots[slot] = known;
                continue;
            }
            out.slots[slot] = out.new.len() as u32;
            out.waiting.push(slot as u32);
            self.new_chains.extend(key.map(|key| (key, out.new.len() as u32)));
            out.missing.extend((frames.start..end).rev().map(|at| (self.hashes[at], self.frames[at])));
            out.new.push(NewStack { key, known, missing: (end - frames.start) as u32, was_cut });
        }
        self.frames.clear();
        self.hashes.clear();
    }

    /// Reads and hashes a stack. Gives its place in `frames`, and whether it was cut.
    #[inline(never)]
    fn hash(&mut self, row: &SampleRow<'a>, known: &KnownStacks) -> (Range<usize>, bool) {
        let start = self.frames.len();
        let flaws = self.chains.read(row, &mut self.locations, &mut self.frames);
        self.malformed += u64::from(flaws.is_malformed);
        // A cut stack's outermost frame is no real root, so it shares no node with whole stacks.
        let mut hash = self.seed.word(flaws.is_truncated.into());
        self.hashes.resize(self.frames.len(), hash);
        for (&location, slot) in self.frames[start..].iter().zip(&mut self.hashes[start..]).rev() {
            hash = hash.and(self.locations.hashes[location as usize]);
            *slot = hash;
        }
        self.hashes[start..].iter().take(3).for_each(|&hash| known.by_hash.prefetch(hash));
        (start..self.frames.len(), flaws.is_truncated)
    }
}

/// Guesses that the chain holds return addresses in user code, as it mostly does.
fn prefetch_locations(row: &SampleRow, locations: &Locations) {
    locations.prefetch(row, row.mode, row.ip.unwrap_or(0), false);
    for address in row.sample.callchain().unwrap_or(Words::EMPTY).iter().skip(2) {
        locations.prefetch(row, Mode::User, address, true);
    }
}

//! A profile's call stacks, as one tree of locations.

use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::locations::Location;
use super::merging::merge_locations;
use super::stack_reader::{BlockOfStacks, KnownStacks, StackReader};
use crate::call_tree::{CallTree, Node, Path, ROOT};
use crate::hash::StableHash;
use crate::index::Index;

/// More would leave more stacks to be found new by several threads, and fewer would make threads wait more.
const BLOCKS_OF_A_THREAD_IN_A_WAVE: usize = 8;

/// A stack is the number of its innermost node. Nodes are numbered in the order that the file first has them.
#[derive(Default)]
pub struct Stacks {
    pub locations: Arc<Vec<Location>>,
    /// Its frames are indexes of `locations`.
    pub tree: CallTree,
    /// By node, a hash of the profile's name and of the locations from the outermost to the node's.
    hashes: Vec<StableHash>,
    was_cut: Vec<bool>,
    /// The nodes that are some sample's whole stack.
    pub sampled: Vec<u32>,
    /// By ordinal: the sample's stack, or [`ROOT`] for none.
    pub by_sample: Vec<u32>,
    /// Samples whose fields pass the end of their record.
    pub malformed: u64,
}

impl Stacks {
    /// Works in waves. All threads look the stacks of some blocks up in one tree. Then one adds the new ones in file
    /// order, while the others hash the next wave. So the tree is held once, and is numbered alike on any machine.
    pub(crate) fn build(index: &Index, name: &str) -> Stacks {
        let mut by_sample = vec![ROOT; index.sample_count()];
        let mut rest = by_sample.as_mut_slice();
        let blocks = index.blocks.iter().filter(|block| block.samples > 0);
        let threads = rayon::current_num_threads().min(blocks.clone().count()).max(1);
        let mut readers = Vec::from_iter((0..threads).map(|number| StackReader::new(index, name, number as u16)));
        let mut blocks = blocks.map(|block| (block, rest.split_off_mut(..block.samples).unwrap_or_default()));
        let mut next_wave = || -> Vec<_> {
            let blocks = Vec::from_iter(blocks.by_ref().take(threads * BLOCKS_OF_A_THREAD_IN_A_WAVE));
            blocks
                .into_par_iter()
                .with_max_len(1)
                .map(|(block, slots)| BlockOfStacks::new(index, block, slots))
                .collect()
        };
        let (mut known, mut stacks, mut reader_of) = (KnownStacks::default(), Stacks::default(), vec![0]);
        (stacks.hashes, stacks.was_cut) = (vec![StableHash::EMPTY], vec![false]);
        let mut add_to_tree = |block: BlockOfStacks, known: &mut KnownStacks| {
            let reader = block.reader;
            block.add_new_stacks(known, |node: Node, hash, was_cut| {
                stacks.tree.push(node);
                stacks.hashes.push(hash);
                stacks.was_cut.push(was_cut);
                reader_of.push(reader);
            });
        };
        // Entering the pool once spares a wake-up at each step.
        rayon::scope(|_| {
            let mut wave = next_wave();
            while !wave.is_empty() {
                let waiting = Mutex::new(wave.iter_mut());
                readers.par_iter_mut().with_max_len(1).for_each(|reader| {
                    std::iter::from_fn(|| waiting.lock().next()).for_each(|block| reader.read(block, &known));
                });
                let add_all = || wave.into_iter().for_each(|block| add_to_tree(block, &mut known));
                ((), wave) = rayon::join(add_all, &mut next_wave);
            }
        });
        drop(known);
        let (locations, numbers) = merge_locations(&readers.iter().map(StackReader::locations).collect_vec());
        stacks.tree.map_frames(|node, frame| numbers[reader_of[node] as usize][frame as usize]);
        let mut is_sampled = vec![false; stacks.tree.node_count()];
        by_sample.iter().for_each(|&stack| is_sampled[stack as usize] = true);
        let sampled = (1..is_sampled.len() as u32).filter(|&node| is_sampled[node as usize]).collect();
        let malformed = readers.iter().map(|reader| reader.malformed).sum();
        Stacks { locations: locations.into(), by_sample, sampled, malformed, ..stacks }
    }

    #[inline]
    pub fn of_sample(&self, ordinal: usize) -> Option<u32> {
        Some(self.by_sample[ordinal]).filter(|&stack| stack != ROOT)
    }

    /// The `node_id` and `stack_id` of SQL, which is the same on every worker.
    #[inline]
    pub fn id(&self, node: u32) -> i64 {
        self.hashes[node as usize].id()
    }

    /// Whether reading the stack met a limit or a broken frame. [`Endings`](super::Endings) tells whether it is whole.
    pub fn was_cut(&self, stack: u32) -> bool {
        self.was_cut[stack as usize]
    }

    /// The indexes of a stack's locations.
    #[inline]
    pub fn path(&self, stack: u32) -> Path<'_> {
        self.tree.path(stack)
    }

    pub fn locations_of(&self, stack: u32) -> impl Iterator<Item = &Location> + Clone {
        self.path(stack).map(|location| &self.locations[location as usize])
    }
}

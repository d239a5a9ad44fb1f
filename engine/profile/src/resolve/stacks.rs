//! A profile's call stacks, as one tree of locations.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use perfql_perfdata::{Mode, Words};

use super::SampleRow;
use super::chains::{ChainReader, needs_tail};
use super::hash::StableHash;
use super::hash_index::HashIndex;
use super::interner::{BATCH, Shard, intern_samples, merge_locations};
use super::locations::{Grain, Location, Locations};
use crate::call_tree::{CallTree, Node, Path, ROOT};
use crate::index::Index;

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
    pub(crate) fn build(index: &Index, name: &str) -> Stacks {
        let (merged, by_sample) = intern_samples(index, || StackShard::new(index, name), merge);
        let mut is_sampled = vec![false; merged.tree.node_count()];
        by_sample.iter().for_each(|&stack| is_sampled[stack as usize] = true);
        let sampled = (1..is_sampled.len() as u32).filter(|&node| is_sampled[node as usize]).collect();
        Stacks { by_sample, sampled, ..merged }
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

#[derive(Clone, Copy)]
struct ShardNode {
    hash: StableHash,
    node: Node,
    first_sample: u32,
    was_cut: bool,
}

const SHARD_ROOT: ShardNode =
    ShardNode { hash: StableHash::EMPTY, node: Node { parent: ROOT, frame: 0 }, first_sample: 0, was_cut: false };

struct Interned {
    locations: Vec<Location>,
    nodes: Vec<ShardNode>,
    malformed: u64,
}

struct StackShard<'a> {
    seed: StableHash,
    chains: ChainReader<'a>,
    locations: Locations<'a>,
    /// For each event, whether a sample's call chain alone determines its stack.
    is_chain_alone: Vec<bool>,
    /// The stacks already interned, by [`StackShard::key_of`].
    by_chain: HashIndex,
    nodes: Vec<ShardNode>,
    by_hash: HashIndex,
    /// The locations of this batch's new call chains, innermost first, and the hash of the stack that ends at each.
    frames: Vec<u32>,
    hashes: Vec<StableHash>,
    malformed: u64,
}

/// A stack that is hashed, but not yet looked up.
struct HashedStack {
    frames: Range<usize>,
    was_cut: bool,
}

impl<'a> StackShard<'a> {
    fn new(index: &'a Index, name: &str) -> Self {
        const MOST_RESERVED: usize = 1 << 21;
        let is_chain_alone = index.header().events.iter().map(|event| {
            !(needs_tail(event) || index.objects.any_reuses_addresses) && index.deferred_chains.is_empty()
        });
        // Reserved pages cost nothing until they are written, while growing a vector copies it.
        let mut nodes = Vec::with_capacity(index.sample_count().min(MOST_RESERVED));
        nodes.push(SHARD_ROOT);
        StackShard {
            seed: StableHash::EMPTY.text(name),
            chains: ChainReader::new(index),
            locations: Locations::new(index, Grain::Address),
            is_chain_alone: is_chain_alone.collect(),
            by_chain: HashIndex::default(),
            nodes,
            by_hash: HashIndex::default(),
            frames: Vec::new(),
            hashes: Vec::new(),
            malformed: 0,
        }
    }

    /// A hash of the sample's unresolved call chain. `None` unless that alone determines its stack.
    #[inline]
    fn key_of(&self, row: &SampleRow) -> Option<StableHash> {
        let chain = row.sample.callchain().filter(|_| self.is_chain_alone[row.sampled_event])?;
        let origin = StableHash::EMPTY
            .word(row.task.address_spaces())
            .word(row.ip.unwrap_or(0))
            .word((row.sampled_event as u64) << 3 | row.mode as u64);
        Some(origin.words(chain.iter()))
    }

    /// Reads and hashes a stack, and starts to fetch the slots of its innermost nodes.
    #[inline(never)]
    fn hash(&mut self, row: &SampleRow<'a>) -> HashedStack {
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
        self.hashes[start..].iter().take(2).for_each(|&hash| self.by_hash.prefetch(hash));
        HashedStack { frames: start..self.frames.len(), was_cut: flaws.is_truncated }
    }

    /// Searches outward for the first node that is known, which is mostly the caller, and adds those inside it.
    fn insert(&mut self, HashedStack { frames, was_cut }: HashedStack, first_sample: u32) -> u32 {
        let known = frames.clone().find_map(|at| Some((at, self.by_hash.get(self.hashes[at])?)));
        let (end, mut parent) = known.unwrap_or((frames.end, ROOT));
        for at in (frames.start..end).rev() {
            let (hash, node) = (self.hashes[at], Node { parent, frame: self.frames[at] });
            parent = self.by_hash.get_or_insert(hash, self.nodes.len() as u32);
            self.nodes.push(ShardNode { hash, node, first_sample, was_cut });
        }
        parent
    }
}

impl<'a> Shard<'a> for StackShard<'a> {
    type Finished = Interned;

    /// A call chain that was seen before costs one lookup, not one a frame.
    fn intern(&mut self, rows: &[SampleRow<'a>], stacks: &mut [u32; BATCH]) {
        let (mut keys, mut missed) = ([None; BATCH], [false; BATCH]);
        for (row, key) in rows.iter().zip(&mut keys) {
            *key = self.key_of(row).inspect(|&key| self.by_chain.prefetch(key));
        }
        for (at, row) in rows.iter().enumerate() {
            match keys[at].and_then(|key| self.by_chain.get(key)) {
                Some(stack) => stacks[at] = stack,
                None => {
                    missed[at] = true;
                    prefetch_locations(row, &self.locations);
                }
            }
        }
        let hashed: [Option<HashedStack>; BATCH] = std::array::from_fn(|at| missed[at].then(|| self.hash(&rows[at])));
        for (at, hashed) in hashed.into_iter().enumerate() {
            if let Some(hashed) = hashed {
                stacks[at] = self.insert(hashed, rows[at].ordinal as u32);
                if let Some(key) = keys[at] {
                    self.by_chain.get_or_insert(key, stacks[at]);
                }
            }
        }
        self.frames.clear();
        self.hashes.clear();
    }

    fn finish(self) -> Interned {
        Interned { locations: self.locations.all, nodes: self.nodes, malformed: self.malformed }
    }
}

/// Guesses that the chain holds return addresses in user code, as it mostly does.
fn prefetch_locations(row: &SampleRow, locations: &Locations) {
    locations.prefetch(row, row.mode, row.ip.unwrap_or(0), false);
    for address in row.sample.callchain().unwrap_or(Words::EMPTY).iter().skip(2) {
        locations.prefetch(row, Mode::User, address, true);
    }
}

/// Takes the shards' nodes in the order of their first samples, so that the numbers are the same on any number of threads.
fn merge(shards: Vec<Interned>) -> (Stacks, Vec<Vec<u32>>) {
    const PREFETCH_DISTANCE: usize = 12;
    let (locations, location_numbers) = merge_locations(&shards.iter().map(|it| &it.locations[..]).collect_vec());
    let malformed = shards.iter().map(|shard| shard.malformed).sum();
    let (hashes, was_cut) = (vec![StableHash::EMPTY], vec![false]);
    let mut stacks = Stacks { locations: locations.into(), hashes, was_cut, malformed, ..Stacks::default() };
    let mut by_hash = HashIndex::with_capacity(shards.iter().map(|shard| shard.nodes.len()).max().unwrap_or(0));
    let mut numbers = shards.iter().map(|shard| vec![ROOT; shard.nodes.len()]).collect_vec();
    let positions = shards.iter().enumerate().map(|(number, shard)| {
        shard.nodes.iter().enumerate().skip(1).map(move |(position, node)| (node.first_sample, number, position))
    });
    for (_, shard, position) in positions.kmerge() {
        let (nodes, numbers) = (&shards[shard].nodes, &mut numbers[shard]);
        if let Some(later) = nodes.get(position + PREFETCH_DISTANCE) {
            by_hash.prefetch(later.hash);
        }
        let ShardNode { hash, node, was_cut, .. } = nodes[position];
        numbers[position] = by_hash.get_or_insert(hash, stacks.tree.node_count() as u32);
        if numbers[position] as usize == stacks.tree.node_count() {
            let frame = location_numbers[shard][node.frame as usize];
            stacks.tree.push(Node { parent: numbers[node.parent as usize], frame });
            stacks.hashes.push(hash);
            stacks.was_cut.push(was_cut);
        }
    }
    (stacks, numbers)
}

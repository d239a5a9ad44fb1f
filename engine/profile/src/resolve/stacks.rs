//! A profile's distinct call stacks.

use perfql_perfdata::{Mode, Words};

use super::SampleRow;
use super::chains::{ChainReader, needs_tail};
use super::hash::StableHash;
use super::hash_index::HashIndex;
use super::interner::{BATCH, Candidate, Interned, Shard};
use super::locations::Locations;
use crate::index::Index;

/// Each stack is a list of locations, innermost first.
pub struct Stacks {
    pub interned: Interned<u32>,
}

impl Stacks {
    pub(crate) fn build(index: &Index, name: &str) -> Stacks {
        let interned = Interned::build(index, name, || {
            let mut reader = StackReader::new(index);
            move |rows, shard, stacks| reader.stacks_of(rows, shard, stacks)
        });
        Stacks { interned }
    }
}

struct StackReader<'a> {
    chains: ChainReader<'a>,
    /// For each event, whether a sample's call chain alone determines its stack.
    is_chain_alone: Vec<bool>,
    /// The stacks already interned, by [`StackReader::key_of`].
    known: HashIndex,
}

impl<'a> StackReader<'a> {
    fn new(index: &'a Index) -> Self {
        let is_chain_alone = index.header().events.iter().map(|event| {
            !(needs_tail(event) || index.objects.any_reuses_addresses) && index.deferred_chains.is_empty()
        });
        StackReader {
            chains: ChainReader::new(index),
            is_chain_alone: is_chain_alone.collect(),
            known: HashIndex::default(),
        }
    }

    /// Interns the stacks of a batch of samples. A call chain that was seen before costs one lookup, not one a frame.
    fn stacks_of(&mut self, rows: &[SampleRow<'a>], shard: &mut Shard<'a, u32>, stacks: &mut [Option<u32>]) {
        let mut keys = [None; BATCH];
        for (row, key) in rows.iter().zip(&mut keys) {
            *key = self.key_of(row).inspect(|&key| self.known.prefetch(key));
        }
        for ((row, key), stack) in rows.iter().zip(keys).zip(&mut *stacks) {
            *stack = key.and_then(|key| self.known.get(key));
            if stack.is_none() {
                prefetch_locations(row, &shard.locations);
            }
        }
        let candidates: [Option<Candidate>; BATCH] =
            std::array::from_fn(|row| self.candidate(rows.get(row).filter(|_| stacks[row].is_none())?, shard));
        for ((candidate, key), stack) in candidates.into_iter().zip(keys).zip(stacks) {
            if let Some(number) = candidate.map(|candidate| shard.intern(candidate)) {
                *stack = Some(key.map_or(number, |key| self.known.get_or_insert(key, number)));
            }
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
        Some(chain.iter().fold(origin, StableHash::word))
    }

    #[inline(never)]
    fn candidate(&mut self, row: &SampleRow<'a>, shard: &mut Shard<'a, u32>) -> Option<Candidate> {
        let mut is_malformed = false;
        let candidate = shard.candidate(|locations, frames| {
            let flaws = self.chains.read(row, locations, frames);
            is_malformed = flaws.is_malformed;
            flaws.is_truncated
        });
        shard.malformed += u64::from(is_malformed);
        candidate
    }
}

/// Guesses that the chain holds return addresses in user code, as it mostly does.
fn prefetch_locations(row: &SampleRow, locations: &Locations) {
    locations.prefetch(row, row.mode, row.ip.unwrap_or(0), false);
    for address in row.sample.callchain().unwrap_or(Words::EMPTY).iter().skip(2) {
        locations.prefetch(row, Mode::User, address, true);
    }
}

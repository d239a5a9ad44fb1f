//! Gives each sample the number of its distinct stack, for call stacks and branch stacks alike.
//!
//! Each thread takes blocks as it has time, and interns their samples into a shard of its own. The shards are then
//! merged by id. An id is a hash of resolved content, so it does not depend on how the work was divided.

use std::convert::Infallible;

use parking_lot::Mutex;
use rayon::prelude::*;

use super::locations::Location;
use super::{SampleReader, SampleRow};
use crate::index::Index;

/// How many stacks are prefetched and then looked up together, so that their cache misses overlap.
pub(super) const BATCH: usize = 16;

/// The stacks that one thread has interned.
pub(super) trait Shard<'a> {
    /// What the merge needs of a shard, without its hash tables.
    type Finished: Send;

    /// Writes the number of each sample's stack, which counts from 1, or 0 if it has none.
    fn intern(&mut self, rows: &[SampleRow<'a>], numbers: &mut [u32; BATCH]);

    fn finish(self) -> Self::Finished;
}

/// Gives the merged stacks, and each sample's number among them by its ordinal. `merge` also gives, for each shard, the
/// new number of each of its own.
pub(super) fn intern_samples<'a, S: Shard<'a>, Merged>(
    index: &'a Index,
    new_shard: impl Fn() -> S + Sync,
    merge: impl FnOnce(Vec<S::Finished>) -> (Merged, Vec<Vec<u32>>),
) -> (Merged, Vec<u32>) {
    let mut by_sample = vec![0; index.sample_count()];
    let mut rest = by_sample.as_mut_slice();
    let blocks = index.blocks.iter().filter(|block| block.samples > 0);
    let threads = rayon::current_num_threads().min(blocks.clone().count());
    let waiting = Mutex::new(blocks.map(|it| (it, rest.split_off_mut(..it.samples).unwrap_or_default())));
    let next_block = || waiting.lock().next();
    let intern = |_| {
        let (mut shard, mut reader) = (new_shard(), SampleReader::new(index));
        let (mut rows, mut numbers, mut filled) = (Vec::with_capacity(BATCH), [0; BATCH], Vec::new());
        while let Some((block, slots)) = next_block() {
            let mut intern_all = |rows: &mut Vec<SampleRow<'a>>| {
                shard.intern(rows, &mut numbers);
                rows.iter().zip(numbers).for_each(|(row, number)| slots[row.ordinal - block.first_sample] = number);
                rows.clear();
            };
            let Ok(()) = reader.read::<Infallible>(block, |row, _| {
                if row.is_first_of_record {
                    rows.push(*row);
                }
                if rows.len() == BATCH {
                    intern_all(&mut rows);
                }
                Ok(())
            });
            intern_all(&mut rows);
            filled.push(slots);
        }
        (shard.finish(), filled)
    };
    let (shards, slots): (Vec<_>, Vec<Vec<&mut [u32]>>) =
        (0..threads).into_par_iter().with_max_len(1).map(intern).unzip();
    let (merged, new_numbers) = merge(shards);
    slots.into_par_iter().zip(new_numbers).for_each(|(slots, new_numbers)| {
        slots.into_iter().flatten().for_each(|slot| *slot = new_numbers[*slot as usize]);
    });
    (merged, by_sample)
}

/// The distinct locations of all shards, and the new number of each shard's.
pub(super) fn merge_locations(shards: &[&[Location]]) -> (Vec<Location>, Vec<Vec<u32>>) {
    distinct(shards, |location| (location.hash.bits(), location.first_sample), |location, _| *location)
}

/// The distinct items of all shards, and the new number of each shard's. `key` gives an item's identity, and then a rank
/// that decides which duplicate is kept, so that the result does not depend on which thread took which block.
pub(super) fn distinct<V: Send + Sync>(
    shards: &[&[V]],
    key: impl Fn(&V) -> (u64, u32) + Sync,
    keep: impl Fn(&V, u16) -> V,
) -> (Vec<V>, Vec<Vec<u32>>) {
    let all = || shards.iter().zip(0..).flat_map(|(items, shard)| items.iter().map(move |item| (item, shard)));
    let mut keys = Vec::with_capacity(shards.iter().map(|items| items.len()).sum());
    keys.extend(all().zip(0u32..).map(|((item, _), position)| (key(item).0, key(item).1, position)));
    keys.par_sort_unstable();
    // For each position, the position of the duplicate that is kept.
    let mut kept_at = vec![0; keys.len()];
    for same in keys.chunk_by(|a, b| a.0 == b.0) {
        same.iter().for_each(|(.., position)| kept_at[*position as usize] = same[0].2);
    }
    drop(keys);
    let (mut kept, mut numbers) = (Vec::with_capacity(kept_at.len()), Vec::with_capacity(kept_at.len()));
    for ((item, shard), position) in all().zip(0..) {
        numbers.push(kept.len() as u32);
        if kept_at[position as usize] == position {
            kept.push(keep(item, shard));
        }
    }
    let mut renumbered = kept_at.iter().map(|&position| numbers[position as usize]);
    (kept, shards.iter().map(|items| renumbered.by_ref().take(items.len()).collect()).collect())
}

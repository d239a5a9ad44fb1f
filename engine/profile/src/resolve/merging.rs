//! Merges what several threads have interned. An id is a hash of resolved content, so it does not depend on how the
//! work was divided.

use rayon::prelude::*;

use super::locations::Location;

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

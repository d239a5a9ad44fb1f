//! The distinct places in code that have samples.

use std::convert::Infallible;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::address::{CodeLookup, RecentMappings};
use super::{Location, SampleReader, Stacks};
use crate::index::{Block, Index, ObjectId};

/// An offset in an object, with a time at which it was sampled if its addresses are reused.
type CodeAddress = (ObjectId, u64, Option<u64>);

pub struct SampledCode(Vec<CodeAddress>);

impl SampledCode {
    pub(crate) fn build(index: &Index) -> SampledCode {
        let add = |mut places: FxHashSet<CodeAddress>, block: &Block| {
            let mut mappings = RecentMappings::new(index);
            let Ok(()) = SampleReader::new(index).read::<Infallible>(block, |row, _| {
                let mapped = row.ip.and_then(|ip| mappings.find(row.task.address_space(row.mode), ip));
                places.extend(
                    mapped.map(|it| (it.object.id, it.offset, row.time.filter(|_| it.object.reuses_addresses()))),
                );
                Ok(())
            });
            places
        };
        let sets = index.blocks.par_iter().with_min_len(16).fold(FxHashSet::default, add);
        let mut places: Vec<CodeAddress> = sets.flatten_iter().collect();
        places.par_sort_unstable();
        places.dedup();
        SampledCode(places)
    }

    /// The places of all frames. A caller's is its call, which lies just before the return address.
    pub fn of_stacks(stacks: &Stacks) -> SampledCode {
        let place = |location: &Location| {
            let mapped = location.mapped?;
            Some((mapped.object, mapped.offset.saturating_sub(location.is_return.into()), location.time))
        };
        let mut places = Vec::from_iter(stacks.locations.iter().filter_map(place));
        places.sort_unstable();
        SampledCode(places)
    }

    /// Each object with its places, by rising offset. Those with the most places come first.
    pub fn by_object<'a>(
        &self,
        index: &'a Index,
    ) -> impl Iterator<Item = (ObjectId, impl Iterator<Item = CodeLookup<'a>>)> {
        let mut objects = Vec::from_iter(self.0.chunk_by(|a, b| a.0 == b.0));
        objects.sort_by_key(|places| std::cmp::Reverse(places.len()));
        let lookup = move |&(object, offset, time): &CodeAddress| CodeLookup::new(&index.objects, object, offset, time);
        objects.into_iter().map(move |places| (places[0].0, places.iter().filter_map(lookup)))
    }
}

//! The distinct places in code that have samples.

use std::convert::Infallible;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::SampleReader;
use super::address::{CodeLookup, RecentMappings};
use crate::index::{Block, Index, ObjectId};

/// An offset in an object, with a time at which it was sampled if its addresses are reused.
type Place = (ObjectId, u64, Option<u64>);

pub struct SampledCode(Vec<Place>);

impl SampledCode {
    pub(crate) fn build(index: &Index) -> SampledCode {
        let add = |mut places: FxHashSet<Place>, block: &Block| {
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
        let mut places: Vec<Place> = sets.flatten_iter().collect();
        places.par_sort_unstable();
        places.dedup();
        SampledCode(places)
    }

    /// Each object with its places, by rising offset. Those with the most places come first.
    pub fn by_object<'a>(
        &'a self,
        index: &'a Index,
    ) -> impl Iterator<Item = (ObjectId, impl Iterator<Item = CodeLookup<'a>>)> {
        let mut objects = Vec::from_iter(self.0.chunk_by(|a, b| a.0 == b.0));
        objects.sort_by_key(|places| std::cmp::Reverse(places.len()));
        let lookup = |&(object, offset, time): &Place| CodeLookup::new(&index.objects, object, offset, time);
        objects.into_iter().map(move |places| (places[0].0, places.iter().filter_map(lookup)))
    }
}

//! Work that is begun before a scan needs it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use itertools::Itertools;
use perfql_profile::index::{Block, Index};
use perfql_profile::resolve::{MappedAddress, SampleRow, probe};

use super::threads::SCAN_THREADS;
use crate::profile::ProfileHandle;

const PROBED_SAMPLES: usize = 1024;

/// Indexes a profile while a query is planned. Any error comes again from the query's own scan.
pub(crate) fn read_ahead(handle: Arc<ProfileHandle>, with_symbols: bool) {
    SCAN_THREADS.spawn(move |started| {
        let Some(profile) = started.ok().and_then(|()| handle.get().ok()) else { return };
        if let Some(index) = profile.index().ok().filter(|_| with_symbols) {
            preload_symbols(index, &index.blocks.iter().filter(|block| block.samples > 0).collect_vec(), |_| true);
        }
    });
}

/// Starts to load the symbols of the objects that the wanted samples lie in most. Otherwise all partitions would meet
/// the same object first, and the symbol tables would load one after another.
pub(crate) fn preload_symbols(index: &Index, blocks: &[&Block], is_wanted: impl Fn(&SampleRow) -> bool) {
    // The kernel generates /proc/kallsyms as it is read, which is slow even where few samples need it.
    let has_kernel = blocks.iter().any(|block| block.has_kernel_samples);
    let mut objects = Vec::from_iter(index.objects.all().iter().find(|object| has_kernel && object.is_kernel()));
    // A profile of one block is read in less time than threads take to start.
    if blocks.len() > 1 {
        probe(index, blocks, PROBED_SAMPLES, |row| {
            let find = |ip| MappedAddress::find(index, row.task.address_space(row.mode), ip);
            objects.extend(row.ip.filter(|_| is_wanted(row)).and_then(find).map(|mapped| mapped.object));
        });
    }
    let symbols = objects.into_iter().unique_by(|object| object.id).filter_map(|object| index.objects.symbols(object));
    for symbols in symbols.filter(|symbols| !symbols.is_loaded()) {
        let symbols = symbols.clone();
        // A panic would end the process here. The scan that needs the symbols meets it too, and reports it.
        rayon::spawn_fifo(move || _ = catch_unwind(AssertUnwindSafe(|| symbols.preload())));
    }
}

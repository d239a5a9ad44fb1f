//! Prefetches S3 objects, indexes and symbols before a scan needs them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::Result;
use itertools::Itertools;
use perfql_profile::index::{Block, Index};
use perfql_profile::resolve::{MappedAddress, SampleRow, probe};
use rustc_hash::FxHashSet;

use super::threads::SCAN_THREADS;
use crate::profile::{KEPT_OPEN, ProfileHandle, unblock};

const PROBED_SAMPLES: usize = 1024;
/// Less than the profile cache holds, or an object would be evicted before it is read.
const FETCHED_AHEAD: usize = KEPT_OPEN / 2;

/// Downloads the next objects while one is read, since S3 has high latency but serves many requests at once.
#[derive(Default)]
pub(super) struct Prefetch {
    /// The index of the first profile not yet requested.
    next: AtomicUsize,
}

impl Prefetch {
    /// Prefetches the profiles after `number`. Errors are ignored, since the scan's own attempt reports them.
    pub fn after(&self, number: usize, profiles: &[Arc<ProfileHandle>]) {
        if profiles[number].is_remote() {
            let end = profiles.len().min(number + 1 + FETCHED_AHEAD);
            let start = self.next.fetch_max(end, Relaxed).clamp(number + 1, end);
            for handle in profiles[start..end].iter().filter(|handle| handle.is_remote()) {
                let handle = handle.clone();
                SCAN_THREADS.spawn(move |started| _ = started.map(|()| SCAN_THREADS.wait(|| handle.get())));
            }
        }
    }
}

/// Reads the headers that are not cached, off the async threads. Returns the names of the skipped profiles.
pub(super) async fn read_summaries(profiles: &[Arc<ProfileHandle>]) -> Result<FxHashSet<String>> {
    let unknown = profiles.iter().filter(|it| it.known_summary().is_none()).cloned().collect_vec();
    if unknown.is_empty() {
        return Ok(FxHashSet::default());
    }
    let reading = unblock(move || {
        let (prefetch, mut skipped) = (Prefetch::default(), FxHashSet::default());
        for (number, handle) in unknown.iter().enumerate() {
            prefetch.after(number, &unknown);
            if let Err(error) = handle.summary() {
                handle.skip(error)?;
                skipped.insert(handle.name().to_owned());
            }
        }
        Ok(skipped)
    });
    reading.await?
}

/// Indexes a profile in the background while a query is planned. The query's own scan reports any error.
pub(crate) fn read_ahead(handle: Arc<ProfileHandle>, with_symbols: bool) {
    SCAN_THREADS.spawn(move |started| {
        let Some(profile) = started.ok().and_then(|()| handle.get().ok()) else { return };
        if let Some(index) = profile.index().ok().filter(|_| with_symbols) {
            preload_symbols(index, &index.blocks.iter().filter(|block| block.samples > 0).collect_vec(), |_| true);
        }
    });
}

/// Starts to load the symbols of the objects that hold most of the wanted samples. Otherwise all partitions would block
/// on the same object first, and the symbol tables would load one after another.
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
        // A panic in a rayon job would abort the process. The scan that needs the symbols hits it too, and reports it.
        rayon::spawn_fifo(move || _ = catch_unwind(AssertUnwindSafe(|| symbols.preload())));
    }
}

/// Starts to load the debug information of the objects on a few call chains, while the stacks are interned. Much of
/// that work takes one thread for each object.
pub(crate) fn preload_debug_info(index: &Index) {
    const PROBED_CHAINS: usize = 16;
    let (blocks, mut found) = (index.blocks.iter().filter(|block| block.samples > 0).collect_vec(), Vec::new());
    if blocks.len() > 1 {
        probe(index, &blocks, PROBED_CHAINS, |row| {
            let addresses = row.sample.callchain().into_iter().flat_map(|chain| chain.iter());
            found.extend(addresses.filter_map(|address| MappedAddress::find(index, row.task.user, address)));
        });
    }
    for MappedAddress { object, offset, .. } in found.into_iter().unique_by(|mapped| mapped.object.id) {
        let Some(symbols) = index.objects.symbols(object).cloned() else { continue };
        rayon::spawn_fifo(move || _ = catch_unwind(AssertUnwindSafe(|| symbols.frames_at(offset, None))));
    }
}

//! Starts to load the symbols of the objects that a scan samples most. Otherwise all its partitions would
//! meet the same object first, and the symbol tables would load one after another.

use datafusion::common::Result;
use itertools::Itertools;

use crate::scan::Scan;
use perfql_profile::index::{Block, Index, ObjectEntry};
use perfql_profile::resolve::{MappedAddress, SampleReader};

const PROBED_BLOCKS: usize = 32;
/// How many samples of each probed block are read. One in `STRIDE` of them is looked up.
const SAMPLES: usize = 1024;
const STRIDE: usize = 32;

pub(super) fn preload_symbols(scan: &Scan) -> Result<()> {
    let (index, blocks) = (scan.index()?, scan.blocks(|block| block.samples > 0)?);
    // The kernel generates /proc/kallsyms as it is read, which is slow even where few samples need it.
    let has_kernel = blocks.iter().any(|block| block.has_kernel_samples);
    let kernel = index.objects.all().iter().find(|object| has_kernel && object.is_kernel());
    // The first block is skipped: a profile of only one is read in less time than threads take to start.
    let probed = blocks.iter().step_by(blocks.len().div_ceil(PROBED_BLOCKS).max(1)).skip(1).collect_vec();
    let sampled = probed[scan.share(probed.len())].iter().flat_map(|block| sampled_objects(scan, index, block));
    let objects = kernel.into_iter().chain(sampled).unique_by(|object| object.id);
    for symbols in objects.filter_map(|object| index.objects.symbols(object)).filter(|it| !it.is_loaded()) {
        let symbols = symbols.clone();
        scan.in_background(move || symbols.preload());
    }
    Ok(())
}

fn sampled_objects<'a>(scan: &Scan<'a>, index: &'a Index, block: &Block) -> Vec<&'a ObjectEntry> {
    let (mut objects, is_in_time) = (Vec::new(), scan.filters.time_test());
    let _stopped_early = SampleReader::new(index).read(block, |row, _| {
        let number = row.ordinal - block.first_sample;
        if number.is_multiple_of(STRIDE)
            && is_in_time(row.time)
            && scan.filters.allows_text("event", &scan.profile.machine.events[row.event].name)
        {
            objects.extend(
                row.ip
                    .and_then(|ip| MappedAddress::find(index, row.task.address_space(row.mode), ip))
                    .map(|it| it.object),
            );
        }
        if number < SAMPLES { Ok(()) } else { Err(()) }
    });
    objects
}

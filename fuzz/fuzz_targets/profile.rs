//! A whole perf.data, indexed and resolved: threads, mappings, scheduling events, stacks and frames.

#![no_main]

use std::convert::Infallible;
use std::hint::black_box;
use std::sync::{Arc, LazyLock};

use perfql_perfdata::PerfFile;
use perfql_perfdata::features::Arguments;
use perfql_profile::index::{Index, sched_rounds};
use perfql_profile::parallelism::RuleChoice;
use perfql_profile::resolve::{AddressCache, Detail, Frames, MappedAddress, SampleReader};
use perfql_profile::{FileError, Recording};
use perfql_symbols::{Margin, SymbolOptions, Symbolizer};

/// The symbolizer looks for files under a folder that does not exist, so the paths in an input open nothing.
static SYMBOLIZER: LazyLock<Arc<Symbolizer>> = LazyLock::new(|| {
    let nowhere = || Some("/nonexistent".into());
    Arc::new(Symbolizer::new(SymbolOptions { symfs: nowhere(), kallsyms: nowhere(), ..SymbolOptions::default() }))
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Err(error) = read(bytes) {
        assert!(error.to_string().contains("input.data"), "the error does not name the file: {error}");
    }
});

fn read(bytes: &[u8]) -> Result<(), FileError> {
    let file = PerfFile::from_reader(bytes, "input.data".as_ref())?;
    let recording = Recording::new("input".into(), file, SYMBOLIZER.clone());
    let index = recording.index()?;
    black_box(RuleChoice::default().diagnostic(index));
    check_sched_events(index);

    let (stacks, branch_stacks) = (recording.stacks()?, recording.branch_stacks()?);
    for locations in [&stacks.locations, &branch_stacks.locations] {
        Frames::build(index, locations, Detail::Source).all().for_each(|frame| _ = black_box(frame.place()));
    }
    let (mut samples, mut addresses) = (SampleReader::new(index), AddressCache::new(index, true, true));
    for block in &index.blocks {
        let Ok(()) = samples.read::<Infallible>(block, |row, _| {
            assert!((block.first_sample..block.first_sample + block.samples).contains(&row.ordinal));
            black_box(stacks.locations_of(stacks.by_sample[row.ordinal]).count());
            black_box(branch_stacks.of_sample(row.ordinal).map(|stack| branch_stacks.entries(stack)));

            // A margin promises the same mapping up to both its ends.
            let (space, ip, mut margin) = (row.task.address_space(row.mode), row.ip.unwrap_or(0), Margin::ANY);
            let mapping = MappedAddress::around(index, space, ip, &mut margin).map(|it| it.mapping.moment);
            for ip in [ip, ip.saturating_sub(margin.below), ip.saturating_add(margin.above)] {
                assert_eq!(addresses.get(space, ip, row.time).mapped.map(|it| it.mapping.moment), mapping);
            }
            Ok(())
        });
    }
    black_box(addresses.diagnostics().count());

    let mut packed = std::io::Cursor::new(Vec::new());
    perfql_profile::pack(&recording, Arguments::default(), &mut packed, &|_| {})
        .expect("what can be read can be packed");
    black_box(PerfFile::from_reader(&packed.get_ref()[..], "input.data".as_ref())?.segments()?);
    Ok(())
}

fn check_sched_events(index: &Index) {
    let blocks = index.blocks.iter().map(|block| &*block.sched_events);
    let count: usize = blocks.clone().map(<[_]>::len).sum();
    let merged = Vec::from_iter(sched_rounds(blocks).flat_map(|round| round.merged(|_| true)));
    assert!(merged.is_sorted() && merged.len() == count);
}

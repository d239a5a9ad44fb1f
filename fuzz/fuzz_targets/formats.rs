//! A file of another format than perf.data: detected, parsed, converted, indexed and named.

#![no_main]

use std::hint::black_box;
use std::sync::Arc;

use perfql_profile::Recording;
use perfql_profile::resolve::{Detail, Frames};
use perfql_symbols::{SymbolOptions, Symbolizer};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(file) = perfql_profile::read(bytes, "input.folded".as_ref()) else { return };
    if file.header().conversion().is_none() {
        return;
    }
    let options = SymbolOptions { symfs: Some("/nonexistent".into()), ..SymbolOptions::default() };
    let recording = Recording::new("input".into(), file, Arc::new(Symbolizer::new(options)));
    let (index, stacks) = (recording.index().unwrap(), recording.stacks().unwrap());
    assert!(index.diagnostics.iter().all(|it| it.kind != "unreadable_records") && stacks.malformed == 0);
    for frame in Frames::build(index, &stacks.locations, Detail::Source).all() {
        assert!(frame.is_named() || !frame.has_made_up_offset());
        black_box(frame.place());
    }
});

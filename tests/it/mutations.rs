//! Damaged files through the real binary, under a cap on memory: an answer or a clear error, never a
//! panic, a hang or a huge allocation.

use std::fs;
use std::path::{Path, PathBuf};

use perfql_tests::{Run, Scratch, corpus_files, fixtures, workspace};
use rand::prelude::*;

/// Between them these decode every field and resolve every address.
const QUERIES: &str = "
    SELECT * FROM samples; SELECT * FROM branches; SELECT * FROM frames; SELECT * FROM switches; SELECT * FROM threads;
    SELECT * FROM mappings; SELECT * FROM lost; SELECT * FROM features; SELECT * FROM cpus; SELECT * FROM pmu_caps;
    SELECT * FROM events; SELECT * FROM diagnostics";

const MEMORY_CAP_KIB: usize = 2 << 20;

fn damaged(original: &[u8], random: &mut StdRng) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..random.random_range(1..=6) {
        // The header and the features are small, and where most sizes and offsets are.
        let zones = [0..bytes.len().min(600), 0..bytes.len(), bytes.len().saturating_sub(3000)..bytes.len()];
        let zone = zones.choose(random).unwrap().clone();
        let at = random.random_range(zone) & !3;
        let words = [0, 1, 7, 0xffff, 0x7fff_ffff, 1 << 32, 1 << 63, u64::MAX, random.random()];
        let word = words.choose(random).unwrap().to_le_bytes();
        let width = *[1, 2, 4, 8].choose(random).unwrap();
        bytes[at..].iter_mut().zip(&word[..width]).for_each(|(byte, new)| *byte = *new);
    }
    if random.random_bool(0.25) {
        bytes.truncate(random.random_range(1..bytes.len()));
    }
    bytes
}

/// The files of a folder are read in one process, which skips those that it cannot open.
fn survives(originals: &[PathBuf], copies: usize, symfs: &Path) {
    let (scratch, random) = (Scratch::new(), &mut StdRng::seed_from_u64(9));
    for (number, original) in originals.iter().enumerate() {
        let bytes = fs::read(original).unwrap();
        for copy in 0..copies {
            scratch.write(format!("damaged/{number}-{copy}.data"), damaged(&bytes, random));
        }
    }
    let output = Run::new("sh")
        .args([
            "-c",
            &format!("ulimit -d {MEMORY_CAP_KIB}; exec \"$@\""),
            "sh",
            env!("CARGO_BIN_EXE_perfql-under-test"),
        ])
        .arg(scratch.join("damaged"))
        .words("--skip-unreadable --partitions 2 --format ndjson -o /dev/null --symfs")
        .arg(symfs)
        .env("TOKIO_WORKER_THREADS", "2")
        .args(["-c", QUERIES])
        .output();
    assert_eq!(output.code, Some(0), "{}", output.stderr);
    assert!(!output.stderr.contains("panicked"), "{}", output.stderr);
    assert!(output.stderr.contains("damaged at byte") && output.stderr.contains("truncated"), "{}", output.stderr);
}

#[test]
fn synthetic_profiles_and_the_demo() {
    let scratch = Scratch::new();
    let mut originals = ["timeline", "calls", "jumps", "memory"].map(|name| fixtures::write(name, &scratch)).to_vec();
    originals.push(workspace().join("demo/demo.data"));
    survives(&originals, 40, Path::new("/"));
}

#[test]
#[ignore = "needs the corpus"]
fn the_corpus() {
    let is_small = |path: &PathBuf| path.metadata().unwrap().len() < 300_000;
    survives(&corpus_files().into_iter().filter(is_small).collect::<Vec<_>>(), 12, &Scratch::new());
}

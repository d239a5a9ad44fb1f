//! Times each phase of reading a recording, without SQL.
//!
//! `cargo bench -p perfql-profile` reads a generated profile, and `cargo bench -p perfql-profile -- FILE` your own.
//! FILE must be an absolute path, since cargo runs this in the crate's folder.

#[path = "../tests/profile/builder.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod builder;

use std::convert::Infallible;
use std::hint::black_box;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use builder::{Builder, CODE, FUNCTION_SIZE};
use perfql_profile::index::{Index, sched_rounds};
use perfql_profile::resolve::{AddressCache, Children, Counted, Detail, Frames, SampleReader, SampleRow};
use perfql_profile::{FileError, Recording};
use perfql_symbols::{SymbolOptions, Symbolizer};

const ROUNDS: usize = 7;
const PHASES: [&str; 7] =
    ["index", "decode samples", "name samples", "children", "intern stacks", "name frames", "merge switches"];

/// Eight processes that take turns, with 50,000 distinct stacks of 12 frames in each.
fn generate(builder: &mut Builder, samples: u64) {
    const FUNCTIONS: u64 = 5000;
    (1..=8).for_each(|pid| builder.functions(pid, FUNCTIONS));
    let scatter = |number: u64| number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    for number in 0..samples {
        let (time, pid, stack) = (10 + number, 1 + (number / 10 % 8) as u32, scatter(number) % 50_000);
        let frames: [u64; 12] =
            std::array::from_fn(|depth| CODE + scatter(stack >> depth) % FUNCTIONS * FUNCTION_SIZE + 8);
        if matches!(number % 10, 0 | 9) {
            builder.switch(time, pid, number % 10 == 9);
        }
        builder.sample(time, pid, &frames);
    }
}

fn each_sample<'a, T>(index: &'a Index, mut visit: impl FnMut(&SampleRow<'a>) -> T) {
    let mut reader = SampleReader::new(index);
    for block in &index.blocks {
        let Ok(()) = reader.read::<Infallible>(block, |row, _| {
            black_box(visit(row));
            Ok(())
        });
    }
}

/// The time of each of [`PHASES`].
fn time_phases(recording: &Recording) -> Result<Vec<Duration>, FileError> {
    let (mut times, mut start) = (Vec::new(), Instant::now());
    let mut lap = || times.push(std::mem::replace(&mut start, Instant::now()).elapsed());
    let index = recording.index()?;
    lap();
    each_sample(index, |row| row.period);
    lap();
    let mut addresses = AddressCache::new(index, true, false);
    each_sample(index, |row| addresses.get(row.task.address_space(row.mode), row.ip?, row.time).name());
    lap();
    let mut children = Children::new(index, Detail::Symbols, Counted::EachCopy, false);
    each_sample(index, |row| {
        children.read(row);
        children.add(0, row.period, 0.0)
    });
    black_box(children.finish().1.count());
    lap();
    let stacks = recording.stacks()?;
    lap();
    black_box(Frames::build(index, &stacks.locations, Detail::Symbols));
    lap();
    let blocks = index.blocks.iter().map(|block| &*block.sched_events);
    sched_rounds(blocks).for_each(|round| _ = black_box(round.merged(|_| true)));
    lap();
    Ok(times)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let file = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).map(PathBuf::from);
    // `cargo test --all-targets` runs this too, unoptimized, and passes no --bench.
    let is_measuring = std::env::args().any(|argument| argument == "--bench");
    let (file, mut builder) = (file.filter(|_| is_measuring), Builder::new());
    let path = file.clone().unwrap_or_else(|| {
        generate(&mut builder, if is_measuring { 1_000_000 } else { 1000 });
        builder.write(&builder.to_bytes())
    });
    let (mut rounds, mut samples) = (Vec::new(), 0);
    for _ in 0..ROUNDS {
        let symbolizer =
            if file.is_some() { Arc::new(Symbolizer::new(SymbolOptions::from_env())) } else { builder.symbolizer() };
        let recording = Recording::open(&path, symbolizer).map_err(|error| error.to_string())?;
        rounds.push(time_phases(&recording).map_err(|error| error.to_string())?);
        samples = recording.index()?.sample_count();
    }
    println!("{samples} samples, best of {ROUNDS} rounds");
    for (phase, name) in PHASES.iter().enumerate() {
        let best = rounds.iter().map(|times| times[phase]).min().unwrap_or_default().as_secs_f64();
        println!("{name:16}{:9.2} ms{:9.1} ns a sample", best * 1e3, best * 1e9 / samples.max(1) as f64);
    }
    Ok(())
}

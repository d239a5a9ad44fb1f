//! How time and memory grow with ten times as much of each thing that a profile can have many of.

use std::ffi::OsString;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use perfql_tests::synthetic::Mapping;
use perfql_tests::{Event, Profile};

use crate::Bench;
use crate::measure::{Contender, interleaved};

pub const NAME: &str = "growth";

const QUERIES: &str = "
    SELECT comm, dso, symbol, sum(latency) FROM samples GROUP BY 1, 2, 3 ORDER BY 4 DESC LIMIT 10;
    SELECT * FROM self_and_children LIMIT 10";

const PID: i32 = 2;
const CODE: u64 = 0x10_0000;
const CODE_SIZE: u64 = 0x1_0000;
const JIT_CODE: u64 = 0x7f00_0000_0000;
const JIT_FUNCTION_SIZE: u64 = 0x1000;

/// A name, the larger count, and what adds the thing with a given number to a profile.
type Dimension = (&'static str, u64, fn(&mut Profile, u64));

const DIMENSIONS: [Dimension; 7] = [
    ("samples", 3_000_000, |profile, number| _ = profile.sample(number + 1, PID).stack([CODE + number % 1000, CODE])),
    ("switches", 3_000_000, switch),
    ("processes", 100_000, short_process),
    ("nested-forks", 10_000, nested_fork),
    ("stacks", 1_000_000, |profile, number| {
        profile.sample(number + 1, PID).stack((0..16).map(|depth| CODE + 16 * depth + (number >> (2 * depth) & 3)));
    }),
    ("jit-mappings", 1_000_000, |profile, number| jit_function(profile, number, "//anon".into())),
    // As `perf inject --jit` leaves them. The files are missing, so each also has a warning.
    ("jit-objects", 100_000, |profile, number| jit_function(profile, number, format!("/jit/jitted-{PID}-{number}.so"))),
];

fn switch(profile: &mut Profile, number: u64) {
    let (time, thread) = (2 * number + 1, (PID, PID + (number / 2 % 8) as i32));
    if number.is_multiple_of(2) {
        profile.switch_in(time, thread)
    } else {
        profile.switch_out(time, thread)
    };
    if number.is_multiple_of(100) {
        profile.sample(time + 1, thread).stack([CODE]);
    }
}

fn short_process(profile: &mut Profile, number: u64) {
    let (time, pid) = (10 * number + 1, PID + 1 + number as i32);
    profile.fork(time, PID, pid);
    profile.switch_in(time + 1, pid);
    profile.comm(time + 2, pid, format!("job{}", number % 50));
    // Each is loaded at its own addresses.
    let starts = [1, 2, 3].map(|library| (library << 40) + number * CODE_SIZE);
    for (library, start) in starts.into_iter().enumerate() {
        profile.map(time + 3, pid, Mapping::code(format!("/app/lib{library}.so"), start..start + CODE_SIZE));
    }
    (4..8).for_each(|step| _ = profile.sample(time + step, pid).stack(starts.map(|start| start + step)));
    profile.exit(time + 8, pid);
}

/// Each process starts the next, and runs code that only the first one has mapped.
fn nested_fork(profile: &mut Profile, number: u64) {
    let (time, pid, start) = (20 * number + 1, PID + 1 + number as i32, JIT_CODE + number * CODE_SIZE);
    profile.fork(time, pid - 1, pid);
    profile.switch_in(time + 1, pid);
    profile.map(time + 2, pid, Mapping::code("/app/plugin.so", start..start + CODE_SIZE));
    (3..13).for_each(|step| _ = profile.sample(time + step, pid).stack([CODE + 8 * step, CODE]));
    profile.switch_out(time + 13, pid);
}

fn jit_function(profile: &mut Profile, number: u64, path: String) {
    let start = JIT_CODE + number * JIT_FUNCTION_SIZE;
    profile.map(2 * number + 1, PID, Mapping::code(path, start..start + JIT_FUNCTION_SIZE));
    profile.sample(2 * number + 2, PID).stack([start, CODE]);
}

/// A folder with the profile, which also stands for its machine's root.
fn ensure((name, _, add): Dimension, count: u64, dir: &Path) -> Result<PathBuf> {
    let (folder, unfinished) = (dir.join(format!("{name}-{count}")), dir.join(format!("{name}.part")));
    if folder.exists() {
        return Ok(folder);
    }
    let mut profile = Profile::new([Event::cpu_clock().callchains().switches()]);
    profile.comm(0, PID, "app");
    profile.map(0, PID, Mapping::code("/app/app", CODE..CODE + CODE_SIZE));
    (0..count).for_each(|number| add(&mut profile, number));
    fs::create_dir_all(unfinished.join("tmp"))?;
    profile.write(unfinished.join("perf.data"));
    if name == "jit-mappings" {
        let line =
            |number| format!("{:x} {JIT_FUNCTION_SIZE:x} method{number}\n", JIT_CODE + number * JIT_FUNCTION_SIZE);
        fs::write(unfinished.join(format!("tmp/perf-{PID}.map")), (0..count).map(line).join(""))?;
    }
    fs::rename(unfinished, &folder)?;
    Ok(folder)
}

/// A Markdown table.
pub fn run(bench: &Bench) -> Result<String> {
    let mut table = String::from(
        "| Many | Count | Time | Times that of a tenth | Heap | Times that of a tenth |\n|---|--:|--:|--:|--:|--:|\n",
    );
    for dimension @ (name, full, _) in DIMENSIONS {
        let count = if bench.options.small { full / 1000 } else { full };
        let contender = |count| -> Result<Contender> {
            let folder = ensure(dimension, count, &bench.options.dir)?;
            let args: [OsString; 5] =
                [folder.join("perf.data").into(), "--symfs".into(), folder.into(), "-c".into(), QUERIES.into()];
            Ok(Contender::new(&bench.perfql, args.into()))
        };
        let timings = interleaved(&[contender(count / 10)?, contender(count)?], bench.options.runs)?;
        let (seconds, heap) = (timings[1].seconds, timings[1].heap_bytes as f64);
        let (slower, larger) = (seconds / timings[0].seconds, heap / timings[0].heap_bytes as f64);
        writeln!(table, "| {name} | {count} | {seconds:.2} s | {slower:.1}x | {:.0} MB | {larger:.1}x |", heap / 1e6)?;
    }
    Ok(table)
}

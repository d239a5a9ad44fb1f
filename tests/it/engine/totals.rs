//! A scan that adds samples up takes short cuts: runs of like samples, stretches of like
//! addresses, and one process for all that map an object.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use perfql_engine::{SessionOptions, SymbolOptions};
use perfql_perfdata::Endian;
use perfql_tests::synthetic::{Layout, Mapping, Order};
use perfql_tests::{Db, Event, Profile, Program, Scratch, fixtures};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::assert_same_lines;

const PID: i32 = 7;
const CODE: Range<u64> = 0x7000_0000..0x7000_0800;

struct Sample {
    time: u64,
    event: usize,
    tid: i32,
    ip: u64,
    period: u64,
    /// Whether it lies in generated code, if it is mapped at all.
    is_jit: Option<bool>,
    function: Option<usize>,
}

fn range(random: &mut StdRng, longest: u64) -> Range<u64> {
    let start = random.random_range(CODE);
    start..start + random.random_range(1..longest)
}

/// Bursts of samples among switches, and among mappings and functions that cover one another at any byte.
fn tangled(seed: u64, scratch: &Scratch) -> (Profile, Vec<Sample>) {
    let random = &mut StdRng::seed_from_u64(seed);
    let functions = (0..25).map(|_| range(random, 200)).collect_vec();
    let lines = functions.iter().enumerate().map(|(n, at)| format!("{:x} {:x} f{n}\n", at.start, at.end - at.start));
    scratch.write(format!("tmp/perf-{PID}.map"), lines.collect::<String>());

    let mut profile = Profile::new([Event::cpu_clock().switches(), Event::page_faults()]).cpus(4);
    let (mut samples, mut mappings, mut time) = (Vec::new(), Vec::new(), 1);
    for _ in 0..200 {
        let (event, tid, cpu) = (random.random_range(0..2), PID + random.random_range(0..3), random.random_range(0..2));
        time += 1;
        match random.random_range(0..8) {
            0 => {
                let (place, is_jit) = (range(random, 1500), random.random_bool(0.7));
                profile.map(time, PID, Mapping::code(if is_jit { "//anon" } else { "/lib.so" }, place.clone())).cpu(2);
                mappings.push((place, is_jit));
            }
            1..=3 => _ = profile.switch_in(time, (PID, tid)).cpu(3),
            _ => _ = profile.switch_out(time, (PID, tid)).cpu(3),
        }
        time += 1;
        for _ in 0..random.random_range(0..30) {
            time += random.random_range(0..2);
            let (ip, period) = (random.random_range(CODE), 1000 + random.random_range(0..2));
            profile.sample(time, (PID, tid)).event(event).cpu(cpu).ip(ip).period(period);
            let is_jit = mappings.iter().rfind(|(place, _)| place.contains(&ip)).map(|(_, is_jit)| *is_jit);
            let function = functions.iter().rposition(|place| place.contains(&ip)).filter(|_| is_jit == Some(true));
            samples.push(Sample { time, event, tid, ip, period, is_jit, function });
        }
    }
    (profile, samples)
}

/// Each key that `key_of` gives, with its number of samples and their period.
fn totals(samples: &[Sample], key_of: impl Fn(&Sample) -> Option<String>) -> Vec<String> {
    let mut totals: BTreeMap<String, (u64, u64)> = BTreeMap::new();
    for (key, sample) in samples.iter().filter_map(|sample| Some((key_of(sample)?, sample))) {
        let total = totals.entry(key).or_default();
        *total = (total.0 + 1, total.1 + sample.period);
    }
    totals.into_iter().map(|(key, (count, period))| format!("{key} {count} {period}")).sorted().collect()
}

#[test]
fn totals_are_those_of_the_samples_one_by_one() {
    for seed in 0..4 {
        let scratch = Scratch::new();
        let (profile, samples) = tangled(seed, &scratch);
        let layout = Layout {
            endian: if seed == 3 { Endian::Big } else { Endian::Little },
            order: if seed == 0 { Order::AsAdded } else { Order::PerCpu(300) },
            ..Layout::FILE
        };
        let symbols = SymbolOptions { symfs: Some(scratch.to_path_buf()), ..SymbolOptions::default() };
        let options = SessionOptions { symbols, ..SessionOptions::default() };
        let db = Db::with(options, [profile.write_as(scratch.join("tangled.data"), layout)]);
        let check = |keys: &str, filter: &str, key_of: &dyn Fn(&Sample) -> Option<String>| {
            // The events' periods are not of one unit, so they are added up in a second step.
            let by_event = format!(
                "SELECT {keys}, event, count(*) AS n, sum(period) AS p FROM samples WHERE {filter} GROUP BY ALL"
            );
            let sql =
                format!("SELECT {keys}, sum(n), sum(p) FILTER (WHERE event <> '') FROM ({by_event}) GROUP BY ALL");
            assert_same_lines(&db.sorted_lines(&sql), &totals(&samples, key_of), (seed, sql));
        };
        let dso =
            |sample: &Sample| sample.is_jit.map_or("NULL", |is_jit| if is_jit { "[JIT] tid 7" } else { "lib.so" });
        let symbol = |sample: &Sample| sample.function.map_or("NULL".into(), |number| format!("f{number}"));
        check("dso", "true", &|sample| Some(dso(sample).into()));
        check("event_name, tid, dso, symbol", "true", &|sample| {
            let event = ["cpu-clock", "page-faults"][sample.event];
            Some(format!("{event} {} {} {}", sample.tid, dso(sample), symbol(sample)))
        });
        check("symbol_address", "symbol IS NULL AND dso IS DISTINCT FROM 'lib.so'", &|sample| {
            (sample.function.is_none() && sample.is_jit != Some(false)).then(|| sample.ip.to_string())
        });
        check("symbol", "time BETWEEN 500 AND 1234", &|sample| {
            (500..=1234).contains(&sample.time).then(|| symbol(sample))
        });

        // A column that differs in each record makes the scan give a row for each sample.
        let levels = |also: &str| {
            let sums = "count(*), round(sum(latency), 3)";
            db.sorted_lines(&format!(
                "SELECT event, step_id, parallelism, symbol, {sums} FROM samples {also} GROUP BY ALL"
            ))
        };
        assert_same_lines(&levels(""), &levels("WHERE seq + 1 > 0"), seed);
    }
}

#[test]
fn processes_that_map_one_program_at_different_places_keep_their_own_functions() {
    const BASE: u64 = 0x5555_0000_0000;
    let scratch = Scratch::new();
    let (app, mut profile) =
        (Program::c(&scratch, "app", fixtures::APP, &["-pie", "-fPIE"]), Profile::new([Event::cpu_clock()]));
    let (path, code) = (app.path.to_str().unwrap(), (app.address("hash") & !0xfff) + BASE);
    (profile.features.hostname, profile.features.os_release) = (None, None);
    for (pid, shift) in (1..=8).map(|pid| (pid, pid as u64 % 5 * 0x10_0010)) {
        profile.map(0, pid, Mapping { pgoff: 0x1000, ..Mapping::code(path, code + shift..code + shift + 0x1000) });
        for (time, name) in (1..).zip(["hash", "main", "parse", "main"]) {
            profile.sample(time, pid).ip(BASE + app.address(name) + shift);
        }
    }
    let db = Db::open([profile.write(scratch.join("three.data"))]);
    assert_eq!(db.sorted_lines("SELECT symbol, count(*) FROM samples GROUP BY 1"), ["hash 8", "main 16", "parse 8"]);
}

#[test]
fn a_scan_that_runs_again_reads_every_block_again() {
    const SAMPLES: u64 = 150_000;
    let (scratch, mut profile) = (Scratch::new(), Profile::new([Event::cpu_clock()]));
    (0..SAMPLES).for_each(|number| _ = profile.sample(number + 1, PID).ip(CODE.start));
    let options = SessionOptions { partitions: Some(3), ..SessionOptions::default() };
    let db = Db::with(options, [profile.write(scratch.join("long.data"))]);
    let sql = "WITH RECURSIVE rounds AS (
        SELECT 0 AS round, 0 AS total
        UNION ALL SELECT round + 1, total + n FROM rounds, (SELECT count(*) AS n FROM samples) WHERE round < 5
    ) SELECT max(total) FROM rounds";
    assert_eq!(db.count(sql), 5 * SAMPLES as i64);
}

#[test]
fn more_groups_than_a_scan_holds_are_all_counted() {
    const ADDRESSES: u64 = 140_000;
    let scratch = Scratch::new();
    let mut profile = Profile::new([Event::cpu_clock()]);
    (0..2 * ADDRESSES)
        .for_each(|number| _ = profile.sample(number + 1, PID).ip(CODE.start + 300 * (number % ADDRESSES)));
    let options = SessionOptions { partitions: Some(1), ..SessionOptions::default() };
    let db = Db::with(options, [profile.write(scratch.join("wide.data"))]);
    for key in ["ip", "symbol_address"] {
        let sql = format!("SELECT n, count(*) FROM (SELECT count(*) AS n FROM samples GROUP BY {key}) GROUP BY 1");
        assert_eq!(db.lines(&sql), [format!("2 {ADDRESSES}")], "{key}");
    }
}

//! When a scan adds samples up itself, and that the answer is then that of the samples one by one.

use std::fs;

use itertools::Itertools;
use perfql_engine::{Session, SessionOptions};
use perfql_perfdata::attr::field;
use perfql_tests::synthetic::{KERNEL_START, Mapping};
use perfql_tests::{Compression, Db, Event, Layout, Profile, Program, Scratch, block_on, branch, fixtures};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::assert_same_lines;

/// The same rows as `samples`. No total can be taken below a LIMIT.
pub(super) const ONE_BY_ONE: &str = "(SELECT * FROM samples LIMIT 1000000000)";
pub(super) const SUMS: &str = "count(*), sum(period), round(sum(latency), 3)";

fn scans_totals(db: &Db, sql: &str) -> bool {
    let plan = db.query(&format!("EXPLAIN {sql}")).rows.pop().unwrap().concat();
    let scans_samples = plan.contains("table=samples") || plan.contains("table=keyed_samples");
    assert_ne!(plan.contains("table=sample_totals"), scans_samples, "{plan}");
    plan.contains("table=sample_totals")
}

/// How many rows the scans of a query gave.
fn scanned_rows(db: &Db, sql: &str) -> usize {
    let plan = db.lines(&format!("EXPLAIN ANALYZE {sql}")).concat();
    let metrics = plan.split_once("ScanExec").unwrap().1.split_once("output_rows=").unwrap().1;
    metrics.split(',').next().unwrap().parse().unwrap()
}

#[test]
fn the_rewrite_fires_where_it_is_right_and_nowhere_else() {
    let scratch = Scratch::new();
    let db = Db::open([fixtures::write("timeline", &scratch)]);
    for sql in [
        "SELECT count(*) FROM samples",
        "SELECT symbol, sum(period), sum(latency), count(*) FROM samples GROUP BY 1",
        "SELECT upper(comm), count(dso), min(cpu), count(DISTINCT tid) FROM samples WHERE pid + 1 = 11 GROUP BY 1",
        "SELECT sum(period) FILTER (WHERE parallelism = 1) FROM samples WHERE time > 1500",
        "SELECT name, sum(cost) FROM (SELECT symbol AS name, period AS cost FROM samples) s GROUP BY 1",
        "SELECT stack_id, sum(latency) FROM samples GROUP BY 1",
        "SELECT * FROM by_symbol",
        "SELECT * FROM by_dso",
        "SELECT * FROM _run_totals('timeline', 'timeline', ['symbol'])",
    ] {
        assert!(scans_totals(&db, sql), "{sql}");
    }
    for sql in [
        "SELECT max(period) FROM samples",
        "SELECT avg(latency) FROM samples",
        "SELECT sum(period * 2) FROM samples",
        "SELECT sum(period * period) FROM samples",
        "SELECT sum(period * latency) FROM samples",
        "SELECT sum(cpu) FROM samples",
        "SELECT period, count(*) FROM samples GROUP BY 1",
        "SELECT count(*) FROM samples WHERE period > 1",
        "SELECT count(*) FROM samples WHERE random() < 2",
        &format!("SELECT symbol, {SUMS} FROM {ONE_BY_ONE} GROUP BY 1"),
    ] {
        assert!(!scans_totals(&db, sql), "{sql}");
    }
}

#[test]
fn a_scan_of_totals_gives_a_row_for_each_group() {
    let scratch = Scratch::new();
    let options = SessionOptions { partitions: Some(1), ..SessionOptions::default() };
    let db = Db::with(options, [fixtures::write("timeline", &scratch)]);
    let by_symbol = |source| format!("SELECT symbol, {SUMS} FROM {source} GROUP BY 1");
    assert_eq!([scanned_rows(&db, &by_symbol("samples")), scanned_rows(&db, &by_symbol(ONE_BY_ONE))], [2, 9]);
}

/// Bursts of samples in which every field varies on its own, so that a column that fails to declare a facet
/// puts unlike samples in one group.
fn varied(app: &Program) -> Profile {
    let payload = field::ADDR | field::PHYS_ADDR | field::WEIGHT_STRUCT | field::DATA_SRC | field::CGROUP;
    let events = [
        Event::cpu_clock().callchains().switches(),
        Event::cycles().branches().sampling(payload | field::DATA_PAGE_SIZE | field::CODE_PAGE_SIZE),
    ];
    let (mut profile, random) = (Profile::new(events), &mut StdRng::seed_from_u64(3));
    profile.map_kernel();
    profile.launch(10, app);
    profile.cgroup(0, 5, "/a");
    profile.cgroup(0, 6, "/b");
    profile.map(0, 10, Mapping::code("/missing.so", 0x9000_0000..0x9000_1000));
    profile.map(0, 10, Mapping::code("/missing.so", 0x9000_2000..0x9000_4000));
    profile.fork(1, 10, (10, 11));
    profile.fork(2, 10, 20);
    let tasks = [(10, 10), (10, 11), (20, 20), (30, 30), (30, 31), (0, 0)];
    let functions = ["hash", "parse", "walk", "serve"].map(|name| app.address(name));
    let code = [&functions[..], &[0x9000_0000, 0x9000_2000, 0x1234, KERNEL_START]].concat();
    let mut time = 10;
    for _ in 0..300 {
        let (task, event, cpu) =
            (tasks[random.random_range(0..6)], random.random_range(0..2), random.random_range(0..4));
        time += 1;
        match random.random_range(0..12) {
            0 if task.0 < 30 => _ = profile.comm(time, task, ["red", "green"][random.random_range(0..2)]),
            1 if task.0 == 20 => _ = profile.fork(time, 10, 20),
            2..5 => _ = profile.switch_in(time, task),
            5..7 => _ = profile.switch_out(time, task),
            _ => {}
        }
        for _ in 0..random.random_range(1..6) {
            time += 1;
            let mut address = || code[random.random_range(0..code.len())] + random.random_range(0..3);
            let (ip, caller, target) = (address(), functions[address() as usize % 4] + 5, address());
            let sample = profile.sample(time, task).event(event).cpu(cpu).period(random.random_range(1..4) * 1000);
            if event == 0 {
                sample.stack([ip, caller]);
                continue;
            }
            sample.ip(ip).branches([branch(caller, target, 3)]).fields(|it| {
                let mut one_of = |a: u64, b: u64| if random.random() { a } else { b };
                (it.addr, it.phys_addr) = (app.address("table") + one_of(0, 72), one_of(0x1000, 0x2000));
                (it.cgroup, it.weight, it.data_src) =
                    (one_of(5, 6), one_of(30, 7 << 32), one_of(2 | 10 << 5, 4 | 68 << 5));
                (it.data_page_size, it.code_page_size) = (one_of(4096, 2 << 20), one_of(4096, 2 << 20));
            });
        }
    }
    profile
}

#[test]
fn every_column_gives_the_same_totals_by_both_paths() {
    let scratch = Scratch::new();
    let db = Db::open([varied(&fixtures::app(&scratch)).write_as(scratch.join("varied.data"), Layout::OUT_OF_ORDER)]);
    let samples = db.session.tables().into_iter().find(|table| table.name == "samples").unwrap();
    let keys =
        samples.columns.iter().map(|column| column.name.as_str()).filter(|name| !["period", "latency"].contains(name));
    let mut varying = Vec::new();
    for key in keys {
        let [totals, one_by_one] =
            ["samples", ONE_BY_ONE].map(|source| format!("SELECT \"{key}\", {SUMS} FROM {source} GROUP BY 1, event"));
        assert!(scans_totals(&db, &totals) && !scans_totals(&db, &one_by_one), "{key}");
        let lines = db.sorted_lines(&totals);
        assert_same_lines(&lines, &db.sorted_lines(&one_by_one), key);
        let values = db.lines(&format!("SELECT \"{key}\" FROM samples"));
        varying.extend((!values.iter().all_equal()).then_some(key));
    }
    // A column with one value would agree whatever its facets were.
    for key in "event step_id utid last_comm command process cgroup cpu mode dso_size symbol_offset srcline stack branch_stack_id".split(' ') {
        assert!(varying.contains(&key), "{key} is not among {varying:?}");
    }
}

#[test]
fn sums_of_squares_are_those_of_the_samples_one_by_one() {
    let scratch = Scratch::new();
    let db = Db::open([varied(&fixtures::app(&scratch)).write(scratch.join("varied.data"))]);
    let sums = "sum(CAST(period AS DOUBLE) * period), round(sum(latency * latency))";
    for key in ["symbol", "seq"] {
        let [totals, one_by_one] =
            ["samples", ONE_BY_ONE].map(|from| format!("SELECT {key}, {sums} FROM {from} GROUP BY 1, event"));
        assert!(scans_totals(&db, &totals));
        assert_same_lines(&db.sorted_lines(&totals), &db.sorted_lines(&one_by_one), key);
    }
}

/// The rows and warnings of both paths must be equal, or else their errors. Gives how many rows there were.
#[track_caller]
fn assert_paths_agree(db: &Db, keys: &str, context: &str) -> usize {
    let [totals, one_by_one] = ["samples", ONE_BY_ONE].map(|source| {
        // Damaged periods are too large for a sum of integers to fit, or for one of doubles to be exact.
        let sql = format!("SELECT event, {keys}, count(*), sum(latency) > 0 FROM {source} GROUP BY ALL");
        let rows = block_on(db.try_query(&sql)).map_err(|error| error.to_string())?;
        Ok::<_, String>((rows.lines().into_iter().sorted().collect_vec(), rows.warnings))
    });
    assert_eq!(totals, one_by_one, "{context}, by {keys}");
    totals.inspect_err(|error| assert!(error.contains("damaged.data"), "{context}: {error}")).map_or(0, |it| it.0.len())
}

#[test]
fn damaged_files_give_the_same_totals_and_warnings_by_both_paths() {
    let scratch = Scratch::new();
    let (profile, mut random, mut answered) = (varied(&fixtures::app(&scratch)), StdRng::seed_from_u64(4), 0);
    let layouts = [Layout::FILE, Layout::PIPE, Layout { compression: Compression::Compressed2, ..Layout::FILE }];
    for round in 0..24 {
        let mut bytes = profile.to_bytes(layouts[round % 3]);
        if round % 4 == 0 {
            bytes.truncate(random.random_range(bytes.len() / 4..bytes.len()));
        }
        for _ in 0..round % 4 * 4 {
            let word = random.random_range(2..bytes.len() / 8) * 8;
            match random.random_range(0..3) {
                0 => bytes[word + random.random_range(0..8)] = random.random(),
                1 => bytes[word..word + 8].fill(0xff),
                _ => bytes[word..word + 8].fill(0),
            }
        }
        let (db, path) =
            (Db { session: Session::new(SessionOptions::default()).unwrap() }, scratch.write("damaged.data", bytes));
        if db.session.open_path(&path).is_ok() {
            let keys = ["comm, dso, symbol", "tid, cpu, ip, parallelism", "call_stack, branch_stack_id"];
            answered += keys
                .map(|keys| assert_paths_agree(&db, keys, &format!("round {round}")))
                .iter()
                .filter(|&&rows| rows > 1)
                .count();
        }
        fs::remove_file(path).unwrap();
    }
    assert!(answered > 40, "only {answered} queries had rows");
}

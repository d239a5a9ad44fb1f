//! Queries on worker processes.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use futures::TryStreamExt;
use itertools::Itertools;
use perfql_engine::{Error, FileErrorKind, SessionOptions, WorkerOptions};
use perfql_tests::flight::Client;
use perfql_tests::{Container, Daemon, Db, Layout, Run, Scratch, block_on, fixtures, slt, workspace};
use rustix::process::Signal;

use super::{PERFQL, certificate, fleet, profile_of, text, token_file};
use crate::perfql;

const COUNT: &str = "SELECT count(*) FROM samples";

fn worker(root: &Path, flags: &[&str]) -> Daemon {
    Daemon::start(PERFQL, [&["worker", "--root", text(root)], flags].concat())
}

fn two_workers(root: &Path) -> [Daemon; 2] {
    [worker(root, &[]), worker(root, &[])]
}

fn list(workers: &[Daemon]) -> String {
    workers.iter().map(|worker| &worker.url).join(",")
}

fn on(workers: &[Daemon]) -> Run {
    perfql().args(["--workers", &list(workers)])
}

fn options(workers: &[Daemon], partitions: usize) -> SessionOptions {
    let addresses = workers.iter().map(|worker| worker.url.parse().unwrap()).collect();
    let workers = Some(WorkerOptions { addresses, ..Default::default() });
    SessionOptions { workers, partitions: Some(partitions), ..Default::default() }
}

#[track_caller]
fn failure(run: Run) -> String {
    run.args(["-c", COUNT]).exits_with(1).stderr
}

#[test]
fn the_sql_suite_gives_the_same_rows_on_two_workers() {
    let workers = two_workers(&std::env::temp_dir());
    let files: Vec<_> = fs::read_dir(workspace().join("tests/slt")).unwrap().map(|file| file.unwrap().path()).collect();
    assert!(!files.is_empty());
    let settings = || [options(&workers, 1), SessionOptions { batch_size: Some(100), ..options(&workers, 3) }];
    let failures: Vec<_> = files.iter().filter_map(|file| slt::run_with(file, settings()).err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn an_error_on_a_worker_keeps_its_kind_and_offset() {
    let scratch = Scratch::new();
    let (workers, path) = (two_workers(&scratch), fixtures::write("calls", &scratch));
    let db = Db::with(options(&workers, 2), [&path]);
    let mut bytes = fs::read(&path).unwrap();
    bytes[16..24].fill(0);
    fs::write(&path, bytes).unwrap();
    let Err(Error::File(error)) = block_on(db.try_query(COUNT)) else { panic!("no Error::File") };
    assert_eq!((error.kind, error.path, error.offset), (FileErrorKind::Damaged, path, Some(16)));
}

#[test]
fn workers_let_no_sum_wrap_or_mix_events() {
    let scratch = Scratch::new();
    let workers = two_workers(&scratch);
    let db = Db::with(options(&workers, 2), [fixtures::write("two_events", &scratch)]);
    for (sql, fault) in [
        ("SELECT time * 9223372036854775807 FROM samples", "overflowed"),
        ("SELECT sum(9223372036854775807 - time) FROM samples GROUP BY pid", "overflowed"),
        ("SELECT sum(period) FROM samples", "different events (cpu-clock, page-faults)"),
    ] {
        assert!(db.error(sql).contains(fault), "{sql}");
    }
}

#[test]
fn every_table_and_shape_of_query_gives_the_same_rows_and_warnings() {
    let scratch = Scratch::new();
    let profiles = ["timeline", "calls", "two_events", "jumps", "memory"].map(|name| fixtures::write(name, &scratch));
    let workers = two_workers(&scratch);
    let (here, there) = (Db::open(&profiles), Db::with(options(&workers, 2), &profiles));
    let tables = here.lines("SELECT table_name FROM information_schema.tables WHERE table_schema = 'public'");
    let shapes = [
        "SELECT sum(pid), min(time), count(DISTINCT symbol), median(period), quantile_cont(time, 0.3) FROM samples",
        "SELECT profile, symbol, sum(latency) FROM samples WHERE event_name = 'cpu-clock' GROUP BY ROLLUP (profile, symbol)",
        "SELECT unnest(stack), profile FROM samples WHERE symbol LIKE 'r%'",
        "SELECT time FROM samples ORDER BY time DESC LIMIT 3",
        "SELECT count(*) FROM (SELECT 1 FROM samples LIMIT 5)",
        "SELECT seq FROM samples WHERE period > (SELECT avg(period) FROM samples WHERE event_name = 'cycles')",
        "SELECT f.symbol, sum(period) FROM samples JOIN frames f USING (stack_id) GROUP BY 1, event",
        "SELECT s.seq FROM (SELECT * FROM threads WHERE pid = -5) t JOIN samples s USING (utid)",
        "SELECT pid FROM threads UNION ALL SELECT pid FROM samples UNION ALL SELECT 1",
        "SELECT lag(time) OVER (PARTITION BY profile ORDER BY time, seq, event) FROM samples",
        "WITH RECURSIVE t AS (SELECT min(time) AS at FROM switches UNION ALL
           SELECT time FROM switches JOIN t ON time = at + 3000) SELECT * FROM t",
    ];
    let sources = tables.iter().map(|table| table.replace("_thread_path", "critical_path_of(10)"));
    for sql in sources.map(|table| format!("SELECT * FROM {table}")).chain(shapes.map(String::from)) {
        let (mut expected, mut found) = (here.query(&sql), there.query(&sql));
        expected.rows.sort();
        found.rows.sort();
        assert_eq!(found, expected, "{sql}");
    }
    assert!(there.lines(&format!("EXPLAIN ANALYZE {}", shapes[7])).concat().contains("NetworkCoalesceExec"));
}

#[test]
fn each_profile_is_read_and_aggregated_by_one_worker() {
    let scratch = Scratch::new();
    let folder = fleet(&scratch, 10);
    scratch.write("fleet/bad.data", "not a profile at all");
    let workers = two_workers(&scratch);
    let server = Daemon::start(PERFQL, ["serve", text(&folder), "--workers", &list(&workers)]);
    let mut client = Client::connect(&server.url);
    assert_eq!(client.lines("SELECT pid, sum(period) FROM samples GROUP BY 1"), ["7 55"]);
    assert!(client.lines("SHOW WARNINGS").concat().contains("bad.data"));
    let open = |it: &Daemon| it.mapped_files().iter().filter(|path| path.ends_with(".data")).count();
    assert_eq!([&server, &workers[0], &workers[1]].map(open), [0, 5, 5]);
    let plan = client.lines("EXPLAIN SELECT pid, sum(period) FROM samples GROUP BY 1").concat();
    assert!(plan.split_once("NetworkCoalesceExec").unwrap().1.contains("mode=Partial"), "{plan}");

    let relative = || on(&workers).dir(&scratch);
    assert!(failure(relative().words("fleet --strict")).contains("bad.data"));
    assert_eq!(relative().arg("fleet/2.data").query("SELECT path FROM profiles").lines(), ["fleet/2.data"]);
    let gate = relative().args(["fleet/2.data", "-c", "SELECT assert(time < 2, 'late') FROM samples"]).exits_with(3);
    assert!(gate.stderr.contains("assertion failed: late"), "{}", gate.stderr);
    let piped = relative().arg("-").stdin(profile_of(4).to_bytes(Layout::PIPE));
    assert_eq!(piped.query(COUNT).lines(), ["4"]);
}

#[test]
fn options_travel_with_the_scan() {
    let scratch = Scratch::new();
    let (profile, workers) = (fixtures::write("timeline", &scratch), [worker(&scratch, &[])]);
    for rule in ["lanes", "counter"] {
        let run = on(&workers).arg(&profile).args(["--parallelism-rule", rule]);
        assert_eq!(run.query("SELECT DISTINCT rule FROM parallelism").lines(), [rule]);
    }
    let moved = scratch.join("symbols").join(scratch.strip_prefix("/").unwrap());
    fs::create_dir_all(&moved).unwrap();
    fs::rename(scratch.join("app"), moved.join("app")).unwrap();
    let run = on(&workers).dir(&scratch).arg(&profile).words("--symfs symbols");
    assert_eq!(run.query("SELECT count(symbol) FROM samples").lines(), ["9"]);
}

#[test]
fn a_worker_reads_nothing_outside_its_root() {
    let scratch = Scratch::new();
    let root = fleet(&scratch, 2);
    let threads = Layout { container: Container::Directory, ..Layout::FILE };
    let outside = profile_of(5).write(scratch.join("fleet-outside.data"));
    symlink(&outside, root.join("link.data")).unwrap();
    symlink(&*scratch, root.join("up")).unwrap();
    symlink("2.data", root.join("inside.data")).unwrap();
    for (folder, part) in [("part", "data.0"), ("header", "data")] {
        let part = profile_of(5).write_as(root.join(folder), threads).join(part);
        fs::rename(&part, scratch.join(folder)).unwrap();
        symlink(scratch.join(folder), part).unwrap();
    }
    let workers = [worker(&root, &[])];
    let run = || on(&workers).dir(&root);
    let symfs = format!("1.data --symfs {}", text(&scratch));
    for source in
        [text(&outside), "../fleet-outside.data", "link.data", "up/fleet-outside.data", "part", "header", ".", &symfs]
    {
        let message = failure(run().words(source));
        assert!(message.contains("outside the worker's --root"), "{source}: {message}");
    }
    assert_eq!(run().words("inside.data ../fleet/1.data").query(COUNT).lines(), ["3"]);
}

#[test]
fn a_worker_wants_its_token() {
    let scratch = Scratch::new();
    let (folder, token) = (fleet(&scratch, 2), token_file(&scratch));
    let workers = [worker(&folder, &["--token-file", text(&token)])];
    let run = || on(&workers).arg(&folder);
    assert!(failure(run()).contains("a token is needed"));
    let wrong = scratch.write("wrong", "guess");
    assert!(failure(run().arg("--token-file").arg(&wrong)).contains("the token is wrong"));
    assert_eq!(run().arg("--token-file").arg(&token).query(COUNT).lines(), ["3"]);
    let two_tokens = run().args(["--token-file", text(&wrong), "--worker-token-file", text(&token)]);
    assert_eq!(two_tokens.query(COUNT).lines(), ["3"]);
}

#[test]
fn tls_is_the_default_off_this_machine() {
    let addresses = ["localhost:1", "[::1]:1", "far.invalid:1", "grpc://near.invalid:1", " far.invalid:1"];
    let mut workers = WorkerOptions { addresses: addresses.map(|it| it.parse().unwrap()).into(), ..Default::default() };
    assert_eq!(
        workers.urls(),
        ["grpc://localhost:1", "grpc://[::1]:1", "grpc+tls://far.invalid:1", "grpc://near.invalid:1"]
    );
    workers.waives_tls = true;
    assert_eq!(workers.urls()[2], "grpc://far.invalid:1");
}

#[test]
#[ignore = "needs openssl"]
fn a_worker_speaks_tls() {
    let (scratch, elsewhere) = (Scratch::new(), Scratch::new());
    let (folder, (cert, key), (other, _)) = (fleet(&scratch, 2), certificate(&scratch), certificate(&elsewhere));
    let workers = [worker(&folder, &["--tls-cert", text(&cert), "--tls-key", text(&key)])];
    assert_eq!(on(&workers).arg(&folder).arg("--tls-ca").arg(&cert).query(COUNT).lines(), ["3"]);
    assert!(failure(on(&workers).arg(&folder).arg("--tls-ca").arg(other)).contains("certificate"));
    assert!(failure(perfql().arg(&folder).args(["--workers", &workers[0].url.replace("+tls", "")])).contains("TLS"));
}

/// A list of so many numbers that do not compress.
fn noise(count: usize) -> String {
    format!("[{}]", (1..=count).map(|factor| format!("sin(time * {factor})")).join(", "))
}

#[test]
fn the_profiles_of_a_lost_worker_go_to_the_others_and_no_row_counts_twice() {
    let scratch = Scratch::new();
    let profiles = ["a.data", "b.data", "c.data"].map(|name| profile_of(20_000).write(scratch.join(name)));
    let mut workers = [(); 3].map(|()| worker(&scratch, &[]));
    let db = Db::with(SessionOptions { batch_size: Some(500), ..options(&workers, 2) }, &profiles);
    // 20 MB from each task: far more than buffers hold, so none can have finished.
    let sql = format!("SELECT profile || time, {} FROM samples", noise(250));
    let (mut answer, mut seen) = (block_on(db.session.sql(&sql)).unwrap(), Vec::new());
    while let Some(batch) = block_on(answer.try_next()).unwrap() {
        seen.extend(perfql_tests::flight::lines(&batch.project(&[0]).unwrap()));
        if let Some(lost) =
            [4000, 12_000].iter().position(|rows| (*rows..rows + batch.num_rows()).contains(&seen.len()))
        {
            workers[lost].signal(Signal::KILL);
            workers[lost].wait();
        }
    }
    assert_eq!((seen.len(), seen.iter().unique().count()), (60_000, 60_000));
    let warnings = answer.warnings().iter().join("\n");
    assert!(
        workers[..2].iter().all(|lost| warnings.contains(&format!("{} was lost, so the others", lost.url))),
        "{warnings}"
    );

    let rows = db.query(COUNT);
    assert!(rows.lines() == ["60000"] && rows.warns_of(&workers[0].url) && !rows.warns_of(&workers[2].url), "{rows:?}");
    assert!(db.lines(&format!("EXPLAIN ANALYZE {COUNT}")).concat().contains("NetworkCoalesceExec"));
    for back in &mut workers[..2] {
        *back = worker(&scratch, &["--listen", back.url.trim_start_matches("grpc://")]);
    }
    assert_eq!((db.count(COUNT), db.query(COUNT).warnings), (60_000, vec![]));
}

#[test]
fn a_moved_task_brings_its_warnings_and_chance_stays_with_the_caller() {
    let scratch = Scratch::new();
    let folder = fleet(&scratch, 2);
    ["fleet/bad.data", "fleet/worse.data"].iter().for_each(|name| drop(scratch.write(name, "not a profile")));
    let mut workers = two_workers(&scratch);
    workers[0].signal(Signal::KILL);
    workers[0].wait();
    let rows = on(&workers).arg(&folder).query(COUNT);
    assert!(rows.lines() == ["3"] && ["bad.data", "worse.data"].iter().all(|name| rows.warns_of(name)), "{rows:?}");
    let plan =
        on(&workers).arg(&folder).query("EXPLAIN SELECT time + random() FROM samples").rows.pop().unwrap().concat();
    assert!(!plan.split_once("NetworkCoalesceExec").unwrap().1.contains("random"), "{plan}");
}

#[test]
fn workers_have_the_sessions_time_zone() {
    let scratch = Scratch::new();
    let (profiles, workers) = ([profile_of(1).write(scratch.join("a.data"))], [worker(&scratch, &[])]);
    let sql = "SELECT concat('2026-01-0', time, ' 12:00:00')::TIMESTAMPTZ, to_timestamp(time),
        date_part('hour', to_timestamp(time * 1e4)) FROM samples";
    let [here, there] = [Db::open(&profiles), Db::with(options(&workers, 1), &profiles)].map(|db| {
        db.query("SET datafusion.execution.time_zone = '+05:00'");
        db.lines(sql)
    });
    assert!(here[0].starts_with("2026-01-01T12:00:00+05:00"), "{here:?}");
    assert_eq!(there, here);
}

/// The first refusal cancels the query's other calls, some of them while they connect.
#[test]
fn a_refused_query_leaves_no_refusal_for_the_next() {
    let scratch = Scratch::new();
    let folder = fleet(&scratch, 4);
    let mut workers = [(); 4].map(|()| worker(&scratch, &[]));
    let db = Db::with(options(&workers, 2), [folder]);
    for _ in 0..8 {
        for worker in &mut workers {
            worker.signal(Signal::KILL);
            worker.wait();
        }
        assert!(db.error(COUNT).contains("the connection failed"));
        workers = workers.map(|old| worker(&scratch, &["--listen", old.url.trim_start_matches("grpc://")]));
        assert_eq!(db.count(COUNT), 10);
    }
}

/// The merge reads one partition to its end while the others wait, on the same connection.
#[test]
fn a_merge_of_more_rows_than_buffers_hold_does_not_stall() {
    let scratch = Scratch::new();
    let profile = profile_of(60_000).write(scratch.join("a.data"));
    let workers = [worker(&scratch, &[])];
    let db = Db::with(SessionOptions { batch_size: Some(500), ..options(&workers, 3) }, [profile]);
    let sql = format!("SELECT time, {} FROM samples ORDER BY time", noise(80));
    let batches = block_on(async { db.session.sql(&sql).await?.collect().await }).unwrap();
    assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 60_000);
}

//! `samples.parallelism` follows `_steps`, also when a user replaces it.

use perfql_engine::{SessionOptions, WorkerOptions};
use perfql_tests::{Daemon, Db, Scratch, every_setting, fixtures};

const LEVELS: &str =
    "SELECT parallelism, count(*), sum(latency) FROM samples WHERE profile = 'timeline' GROUP BY 1 ORDER BY 1";
const SHIPPED: [&str; 2] = ["1 5 5000.0", "2 4 2000.0"];
const DOUBLED: [&str; 2] = ["2 5 2500.0", "4 4 1000.0"];
const DOUBLE: &str = "VIEW _steps AS SELECT profile, time, seq, rule, end_time, running, 2 * greatest(running, 1) AS level, running AS runnable FROM _counter_steps";

fn open(options: SessionOptions, scratch: &Scratch) -> Db {
    Db::with(options, ["timeline", "busy"].map(|name| fixtures::write(name, scratch)))
}

/// Each sample must lie in the step that it names, and have its level.
#[track_caller]
fn assert_levels(db: &Db, expected: &[&str]) {
    assert_eq!(db.lines(LEVELS), expected);
    let agreeing = "SELECT count(*) FROM samples s JOIN parallelism p USING (profile, step_id)
        WHERE s.parallelism = p.level AND (p.step_id = 0 OR s.time >= p.time) AND s.time <= p.time + p.duration";
    assert_eq!(db.count(agreeing), db.count("SELECT count(*) FROM samples"));
}

#[test]
fn samples_follow_a_replaced_view_and_then_the_shipped_one_again() {
    let scratch = Scratch::new();
    for db in every_setting().step_by(2).map(|options| open(options, &scratch)) {
        assert_levels(&db, &SHIPPED);
        db.query(&format!("CREATE OR REPLACE {DOUBLE}"));
        assert_levels(&db, &DOUBLED);
        db.query("DROP VIEW _steps");
        assert_levels(&db, &SHIPPED);
    }
}

#[test]
fn without_steps_only_parallelism_is_refused_until_they_are_created_again() {
    let scratch = Scratch::new();
    let db = open(SessionOptions::default(), &scratch);
    db.query("DROP VIEW _steps");
    assert!(db.error(LEVELS).contains("from _steps: it was dropped"));
    assert_eq!(db.count("SELECT sum(period) FROM samples WHERE profile = 'timeline'"), 9000);
    db.query(&format!("CREATE {DOUBLE}"));
    assert_levels(&db, &DOUBLED);
}

#[test]
fn samples_follow_what_the_shipped_view_reads() {
    let scratch = Scratch::new();
    // Each loses the worker's switch in, or the step that it begins.
    for (name, kind) in [("_counter_steps", "VIEW"), ("_sched", "TABLE")] {
        let db = open(SessionOptions::default(), &scratch);
        db.query(&format!("CREATE OR REPLACE {kind} {name} AS SELECT * FROM {name} WHERE time <> 4000"));
        assert_levels(&db, &["1 9 9000.0"]);
    }
}

#[test]
fn steps_that_read_samples_read_them_by_the_steps_of_before() {
    let scratch = Scratch::new();
    let db = open(SessionOptions::default(), &scratch);
    db.query("CREATE OR REPLACE VIEW _steps AS SELECT profile, time, seq, 2 * parallelism AS level FROM samples");
    assert_eq!(db.lines(LEVELS), DOUBLED);
}

#[test]
fn steps_of_the_wrong_shape_are_refused_and_a_profile_with_none_has_no_parallelism() {
    let scratch = Scratch::new();
    let db = open(SessionOptions::default(), &scratch);
    let replace = |columns: &str| db.query(&format!("CREATE OR REPLACE VIEW _steps AS SELECT {columns}"));
    replace("'timeline' AS profile, 0 AS time, 0 AS seq");
    assert!(db.error(LEVELS).contains("profile, time, seq and level"));
    for level in ["0", "NULL", "5000000000"] {
        replace(&format!("'timeline' AS profile, 0 AS time, 0 AS seq, {level} AS level"));
        assert!(db.error(LEVELS).contains("a row of _steps for timeline"), "{level}");
    }
    replace("'busy' AS profile, 0 AS time, 0 AS seq, 1 AS level");
    assert_eq!(db.lines(LEVELS), ["NULL 9 NULL"]);
}

#[test]
fn a_session_with_workers_follows_its_own_steps_too() {
    let scratch = Scratch::new();
    let worker =
        Daemon::start(env!("CARGO_BIN_EXE_perfql-under-test"), ["worker", "--root", scratch.to_str().unwrap()]);
    let workers = Some(WorkerOptions { addresses: vec![worker.url.parse().unwrap()], ..WorkerOptions::default() });
    let db = open(SessionOptions { workers, ..SessionOptions::default() }, &scratch);
    assert_levels(&db, &SHIPPED);
    db.query(&format!("CREATE OR REPLACE {DOUBLE}"));
    assert_levels(&db, &DOUBLED);
    assert!(db.lines("EXPLAIN SELECT count(*) FROM samples").concat().contains("NetworkCoalesceExec"));
}

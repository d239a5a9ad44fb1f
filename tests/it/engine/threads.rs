//! Scans run on the engine's own threads, so neither the runtime nor the number of partitions can make a query hang.

use std::time::Duration;

use perfql_engine::SessionOptions;
use perfql_tests::{Db, Run, Scratch, fixtures};
use tokio::runtime::{Builder, Runtime};

/// With batches of one row, scans wait for their reader. The one of samples also waits for a scan of the steps.
const LAST_ROW: &str =
    "SELECT time, latency FROM samples UNION ALL SELECT time, 0 FROM switches ORDER BY time DESC LIMIT 1";

fn within_a_minute(runtime: &Runtime, db: &Db, sql: &str) -> Vec<String> {
    let rows = runtime.block_on(async { tokio::time::timeout(Duration::from_secs(60), db.try_query(sql)).await });
    rows.expect("the query hangs").unwrap().lines()
}

#[test]
fn any_runtime_will_do() {
    let scratch = Scratch::new();
    let path = fixtures::write("busy", &scratch);
    let expected = Db::open([&path]).lines(LAST_ROW);
    let runtimes = [
        Runtime::new().unwrap(),
        Builder::new_current_thread().enable_all().build().unwrap(),
        Builder::new_multi_thread().worker_threads(1).max_blocking_threads(1).enable_all().build().unwrap(),
    ];
    for runtime in runtimes {
        let options = SessionOptions { partitions: Some(64), batch_size: Some(1), ..SessionOptions::default() };
        assert_eq!(within_a_minute(&runtime, &Db::with(options, [&path]), LAST_ROW), expected);
    }
}

#[test]
fn more_partitions_than_there_may_be_threads_give_the_same_answer() {
    let scratch = Scratch::new();
    let path = fixtures::write("timeline", &scratch);
    let db = Db::with(SessionOptions { partitions: Some(3000), ..SessionOptions::default() }, [path]);
    assert_eq!(db.lines("SELECT count(*), sum(latency) FROM samples"), ["9 7000.0"]);
}

#[test]
fn many_partitions_work_under_a_limit_on_data() {
    let scratch = Scratch::new();
    let path = fixtures::write("busy", &scratch);
    let report = |run: Run| run.arg(&path).words("-f children").csv().lines();
    let limited =
        Run::new("sh").args(["-c", r#"ulimit -d 2000000 && exec "$0" "$@""#, env!("CARGO_BIN_EXE_perfql-under-test")]);
    // The async threads and rayon's, which are one for each CPU, would make the limit depend on the machine.
    let limited = limited.env("TOKIO_WORKER_THREADS", "2").env("RAYON_NUM_THREADS", "2").words("--partitions 64");
    assert_eq!(report(limited), report(crate::perfql()));
}

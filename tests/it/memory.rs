//! `--memory-limit`, and plans that must stay lean.

use perfql_tests::{Db, Scratch, fixtures};

use crate::perfql;

const LIMIT: &str = "--memory-limit 12M --partitions 2";
/// 24 MB as two integers, in no order.
const ROWS: &str = "(SELECT value * 7919 % 1500007 AS a, value AS b FROM range(1500000))";

fn limited(sql: &str) -> perfql_tests::Run {
    perfql().words(LIMIT).args(["-c", sql])
}

#[track_caller]
fn assert_spills_and_agrees(sql: &str) {
    assert_eq!(limited(sql).csv().lines(), perfql().query(sql).lines());
    let plan = limited(&format!("EXPLAIN ANALYZE {sql}")).csv().lines().concat();
    assert!(plan.split("spill_count=").skip(1).any(|count| !count.starts_with('0')), "{plan}");
}

#[test]
fn a_sort_past_the_limit_spills() {
    assert_spills_and_agrees(&format!(
        "SELECT sum(place % 1000 * b) FROM (SELECT b, running_sum(1) OVER (ORDER BY a) AS place FROM {ROWS})"
    ));
}

#[test]
fn an_aggregation_past_the_limit_spills() {
    assert_spills_and_agrees(&format!(
        "SELECT count(*), sum(a * b % 1000) FROM (SELECT a, max(b) AS b FROM {ROWS} GROUP BY a)"
    ));
}

#[test]
fn a_join_past_the_limit_is_refused_with_advice() {
    let output = limited(&format!("SELECT sum(x.b - y.a) FROM {ROWS} x JOIN {ROWS} y ON x.a = y.b")).exits_with(1);
    assert!(output.stderr.contains("raise --memory-limit") && output.stdout.is_empty(), "{output:?}");
}

#[test]
fn steps_stream_from_the_scan_with_no_sort_and_no_whole_window() {
    let scratch = Scratch::new();
    let db = Db::open([fixtures::write("timeline", &scratch)]);
    for view in ["_steps", "parallelism", "_serial_steps"] {
        let plan = db.query(&format!("EXPLAIN SELECT * FROM {view}")).rows.pop().unwrap().concat();
        assert!(
            plan.contains("RunningWindowExec") && !plan.contains("WindowAggExec") && !plan.contains("SortExec"),
            "{plan}"
        );
    }
}

#[test]
fn streamed_windows_see_across_batches_but_not_across_partitions() {
    let rows = "(SELECT value AS n, value * value / 60 AS part FROM range(40))";
    let ours = "next_value(n) OVER w, rows_before(n % 3 = 0) OVER w";
    let built_in = "lead(n) OVER w, count(CASE WHEN n % 3 = 0 THEN 1 END) OVER w - CAST(n % 3 = 0 AS BIGINT)";
    for batch_size in ["1", "3", "8192"] {
        let [ours, built_in] = [ours, built_in].map(|calls| {
            let sql = format!("SELECT n, {calls} FROM {rows} WINDOW w AS (PARTITION BY part ORDER BY n) ORDER BY n");
            perfql().args(["--batch-size", batch_size]).query(&sql).lines()
        });
        assert_eq!(ours[1..], built_in[1..]);
    }
}

#[test]
fn each_stream_is_worked_out_once() {
    let scratch = Scratch::new();
    let db = Db::open([fixtures::write("jumps", &scratch)]);
    for source in ["streams", "stream_diff('jumps', 'jumps')"] {
        let plan = db.query(&format!("EXPLAIN SELECT * FROM {source}")).rows.pop().unwrap().concat();
        // Once for branch stacks, and once for call stacks.
        assert_eq!(plan.matches("stream_of(").count(), 2, "{plan}");
    }
}

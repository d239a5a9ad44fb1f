//! The everyday views, on the fixtures whose timelines are drawn in `fixtures.rs`.

use perfql_tests::{Db, Scratch, every_setting, fixtures};

fn check(fixture: &str, cases: &[(&str, &[&str])]) {
    let scratch = Scratch::new();
    let path = fixtures::write(fixture, &scratch);
    for options in every_setting() {
        let db = Db::with(options, [&path]);
        for (sql, expected) in cases {
            assert_eq!(db.lines(sql), *expected, "{sql}");
        }
    }
}

#[test]
fn shares_are_of_cpu_time_and_of_wall_time() {
    check(
        "timeline",
        &[
            (
                "SELECT symbol, samples, period, wall, round(overhead_percent), round(latency_percent) FROM by_symbol",
                &["render 5 5000 3000.0 56.0 43.0", "parse 4 4000 4000.0 44.0 57.0"],
            ),
            ("SELECT dso, overhead_percent, latency_percent FROM by_dso", &["app 100.0 100.0"]),
            ("SELECT comm, period, wall FROM by_comm", &["app 6000 5000.0", "worker 3000 2000.0"]),
            ("SELECT tid, comm, period FROM by_thread", &["10 app 6000", "11 worker 3000"]),
            ("SELECT srcline, period FROM by_line", &["app.c:3 5000", "app.c:2 4000"]),
            ("SELECT cpu, period FROM by_cpu", &["0 6000", "1 3000"]),
            ("SELECT parallelism, period, wall FROM parallelism_histogram", &["1 5000 5000.0", "2 4000 2000.0"]),
        ],
    );
}

#[test]
fn shares_are_per_event_and_weighted_by_period() {
    let sql = "SELECT event, symbol, overhead_percent FROM by_symbol";
    check("two_events", &[(sql, &["cpu-clock parse 75.0", "cpu-clock render 25.0", "page-faults render 100.0"])]);
}

#[test]
fn children_and_calls_count_recursion_once() {
    check(
        "calls",
        &[
            (
                "SELECT symbol, round(children), round(self) FROM self_and_children WHERE dso = 'app' ORDER BY 2 DESC, 1",
                &[
                    "main 100.0 0.0",
                    "serve 100.0 0.0",
                    "hash 85.0 85.0",
                    "parse 50.0 10.0",
                    "render 25.0 0.0",
                    "walk 20.0 0.0",
                ],
            ),
            ("SELECT caller, period FROM calls WHERE callee = 'hash'", &["parse 400", "render 250", "walk 200"]),
            ("SELECT callee, period FROM calls WHERE caller = 'walk' ORDER BY 1", &["hash 200", "walk 200"]),
            ("SELECT caller, round(overhead_percent) FROM callers('walk')", &["serve 20.0"]),
            ("SELECT callee, round(overhead_percent) FROM callees('parse')", &["hash 40.0", "NULL 10.0"]),
        ],
    );
}

#[test]
fn each_threads_time_is_cut_at_its_switches() {
    let intervals = "SELECT tid, time, duration, state, stack[1]
        FROM intervals JOIN threads USING (utid) LEFT JOIN stacks USING (stack_id) ORDER BY 1, 2";
    check(
        "timeline",
        &[
            (
                intervals,
                &[
                    "10 1000 6000 running render",
                    "10 7000 2500 blocked render",
                    "10 9500 500 running parse",
                    "11 3500 500 preempted NULL",
                    "11 4000 5000 running render",
                ],
            ),
            (
                "SELECT tid, on_cpu, off_cpu, preempted, blocked FROM thread_times",
                &["10 6500 2500 0 2500", "11 5000 500 500 0"],
            ),
        ],
    );
}

#[test]
fn serial_phases_name_their_code_and_bound_the_speedup() {
    check(
        "timeline",
        &[
            (
                "SELECT time, duration, busy, symbol, symbol_share FROM serial_phases ORDER BY time",
                &["1000 3000 3000 parse 100.0", "7000 3000 2500 parse 50.0"],
            ),
            ("SELECT symbol, samples FROM serial_code ORDER BY phase_id, symbol", &["parse 3", "parse 1", "render 1"]),
            // 3.5 µs are serial or idle. The other 8.5 µs of work were done in turns that ran beside another.
            (
                "SELECT cores, wall, round(speedup, 2), round(speedup_limit, 2) FROM speedup WHERE cores <= 4",
                &["1 12000.0 0.75 2.57", "2 7750.0 1.16 2.57", "4 5625.0 1.6 2.57"],
            ),
        ],
    );
}

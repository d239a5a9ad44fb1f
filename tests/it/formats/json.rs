//! V8's, speedscope's and Firefox's files, written by hand to have what their producers seldom write.

use perfql_tests::{Db, Scratch};
use serde_json::{Value, json};

use super::folded_stacks;

pub fn v8() -> Value {
    let node = |id: u32, name: &str, line: i32, children: &[u32]| {
        let url = if line < 0 { "" } else { "file:///srv/app.js" };
        json!({"id": id, "callFrame": {"functionName": name, "url": url, "lineNumber": line, "columnNumber": line.min(2)}, "children": children})
    };
    let mut nodes = [
        node(1, "(root)", -1, &[5, 2]),
        node(5, "outer", 0, &[3]),
        node(3, "", 4, &[4]),
        node(4, "inner", 9, &[]),
        node(2, "(idle)", -1, &[]),
    ];
    nodes[3]["positionTicks"] = json!([{"line": 11, "ticks": 1}, {"line": 12, "ticks": 1}]);
    json!({"nodes": nodes, "startTime": 1000, "endTime": 1100, "samples": [4, 2, 5, 4], "timeDeltas": [10, 40, -20, 60]})
}

pub fn speedscope() -> Value {
    let change = |kind: &str, at: f64, frame: u32| json!({"type": kind, "at": at, "frame": frame});
    let events =
        [change("O", 0.0, 0), change("O", 0.5, 1), change("O", 1.0, 2), change("C", 3.0, 2), change("C", 3.0, 1)];
    json!({
        "shared": {"frames": [{"name": "outer"}, {"name": "middle"}, {"name": "inner", "file": "a.py", "line": 7}]},
        "profiles": [
            {"type": "evented", "name": "first", "unit": "milliseconds", "startValue": 0, "endValue": 4, "events": events},
            {"type": "sampled", "name": "Thread 8 \"second\"", "unit": "seconds", "samples": [[0, 1, 2], [0]], "weights": [0.01, 0.01]},
        ],
    })
}

/// Version 66, in which the threads share their tables and a parent is a distance.
pub fn firefox() -> Value {
    json!({
        "meta": {"preprocessedProfileVersion": 66, "interval": 1, "startTime": 1000},
        "libs": [],
        "shared": {
            "stringArray": ["outer", "middle", "inner", "a.rs"],
            "sources": {"filename": [3]},
            "stackTable": {"frame": [0, 1, 2], "prefixOffset": [0, 1, 1]},
            "frameTable": {"func": [0, 1, 2], "inlineDepth": [0, 0, 1], "line": [null, 3, 8], "address": [-1, -1, -1]},
            "funcTable": {"name": [0, 1, 2], "source": [null, 0, 0], "resource": [-1, -1, -1]},
        },
        "threads": [
            {"name": "a", "pid": "4", "tid": 4, "samples": {"stack": [2, null], "timeDeltas": [1, 2], "weight": [3, 1]}},
            {"name": "b", "pid": "4.1", "tid": "4.1", "samples": {"stack": [0], "timeDeltas": [9], "weight": null}},
        ],
    })
}

#[test]
fn v8_samples_last_until_the_next_and_idle_time_is_left_out() {
    let scratch = Scratch::new();
    let db = Db::open([scratch.write("a", v8().to_string())]);
    assert_eq!(
        db.lines("SELECT time, period, srcline, array_to_string(stack, ' < ') FROM samples ORDER BY time"),
        [
            "1010000 20000 app.js:11 inner < (anonymous app.js:5:3) < outer",
            "1030000 20000 NULL outer",
            "1090000 10000 app.js:12 inner < (anonymous app.js:5:3) < outer",
        ]
    );
}

#[test]
fn speedscope_has_sampled_and_evented_threads() {
    let scratch = Scratch::new();
    let path = scratch.write("a", speedscope().to_string());
    assert_eq!(folded_stacks(&path), ["outer 11500000", "outer;middle 500000", "outer;middle;inner 12000000"]);
    let threads =
        Db::open([path]).sorted_lines("SELECT comm, tid, sum(sample_count), max(srcline) FROM samples GROUP BY 1, 2");
    assert_eq!(threads, ["first NULL NULL a.py:7", "second 8 2 a.py:7"]);
}

#[test]
fn firefox_threads_may_share_their_tables() {
    let scratch = Scratch::new();
    let db = Db::open([scratch.write("a", firefox().to_string())]);
    assert_eq!(
        db.lines("SELECT time, comm, tid, sample_count, symbol, srcline, array_to_string(stack, ' < ') FROM samples ORDER BY time"),
        ["1000000 a 4 3 middle a.rs:8 inner < middle < outer", "3000000 a 4 1 NULL NULL NULL", "9000000 b 4 1 outer NULL outer"]
    );
}

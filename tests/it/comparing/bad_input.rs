//! Sides that cannot be compared get a message that says what to record or type.

use perfql_tests::{Db, Event, Scratch, fixtures};

use super::{diff, with_counts};

#[track_caller]
fn assert_says(message: &str, words: &[&str]) {
    assert!(words.iter().all(|word| message.contains(word)), "{words:?}: {message}");
}

#[test]
fn the_command_says_what_to_record() {
    let scratch = Scratch::new();
    let [flat, calls, jumps] = ["two_events", "calls", "jumps"].map(|name| fixtures::write(name, &scratch));
    let refusal = |old, new, flags| {
        let output = diff(old, new).words(flags).exits_with(1);
        assert_eq!(output.stdout, "");
        output.stderr
    };
    assert_says(&refusal(&calls, &flat, "--stream"), &["two_events.data has neither", "perfql record -g", "-b"]);
    assert_says(&refusal(&calls, &calls, "--stream --kind branches"), &["calls.data", "perfql record -b"]);
    assert_says(&refusal(&calls, &jumps, ""), &["no event has a partner", "cpu-clock", "cycles", "-e"]);
    assert_says(&refusal(&calls, &calls, "--latency"), &["calls.data", "--switch-events"]);
    assert_says(&refusal(&calls, &scratch.join("absent.data"), ""), &["absent.data"]);
    assert_says(&diff(&calls, &calls).words("-s colour").exits_with(2).stderr, &["colour", "symbol"]);
    assert_says(&diff(&calls, &calls).words("--depth 3").exits_with(2).stderr, &["--stream"]);

    let rows = diff(&flat, &calls).csv();
    assert!(rows.warns_of("page-faults of") && rows.warns_of("on both sides"), "{rows:?}");
    assert_eq!(rows.rows.last().unwrap()[..6], ["page-faults", "app", "render", "100.0", "NULL", "NULL"]);
}

#[test]
fn sql_says_what_to_type() {
    let scratch = Scratch::new();
    let db = Db::open(["calls", "two_events"].map(|name| fixtures::write(name, &scratch)));
    let error = |call: &str| db.error(&format!("SELECT count(*) FROM {call}"));
    for function in ["stream_diff", "profile_diff"] {
        assert_says(&error(&format!("{function}('calls', 'typo')")), &["'typo'", "calls, two_events"]);
        assert_says(&error(&format!("{function}('neither', 'nor')")), &["'neither'", "calls, two_events"]);
    }
    assert_says(&error("find_streams('typo')"), &["'typo'", "FROM profiles"]);
    assert_says(&error("find_streams('two_events')"), &["two_events has neither", "perfql record -g"]);
    assert_says(&error("find_streams(key => 'file')"), &["'file'", "'function'"]);
    assert_says(&error("find_streams(depth => -1)"), &["negative"]);
    assert_says(&error("stream_diff('calls', 'calls', kind => 'lbr')"), &["'lbr'", "'branches'"]);
    assert_says(&error("profile_diff('calls', 'calls', sort => 'dso,colour')"), &["'colour'", "srcline"]);
    assert_says(&db.error("SELECT stream_of(stack, 1, 'line', NULL) FROM stacks"), &["entries"]);
}

#[test]
fn a_side_without_samples_is_compared_as_empty() {
    let scratch = Scratch::new();
    let empty =
        with_counts(&fixtures::app(&scratch), Event::cpu_clock().callchains(), &[]).write(scratch.join("empty.data"));
    let calls = fixtures::write("calls", &scratch);
    assert_eq!(diff(&empty, &calls).arg("--stream").csv().column::<String>("section"), ["new_only"; 5]);
    assert_says(&diff(&empty, &empty).succeeds().stderr, &["neither side has samples"]);
}

#[test]
fn a_bad_file_among_the_runs_is_named_and_counts_for_nothing() {
    let scratch = Scratch::new();
    let (runs, calls) = (scratch.join("runs"), fixtures::write("calls", &scratch));
    scratch.write("runs/bad.data", "not a profile at all");
    scratch.write("runs/good.data", std::fs::read(&calls).unwrap());
    let rows = diff(&runs, &calls).csv();
    assert!(rows.warns_of("bad.data"), "{rows:?}");
    assert_eq!(rows.column::<f64>("old_period"), rows.column::<f64>("new_period"));
    let graph = crate::perfql().words("flamegraph --format folded").args([&runs, &calls]).succeeds();
    assert_says(&graph.stdout, &["app;main;serve;parse;hash 400 400\n"]);
}

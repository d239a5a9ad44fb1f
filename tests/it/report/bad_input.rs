//! What `perfql report` refuses, and what it says.

use perfql_tests::{Event, Profile, Scratch, fixtures};

use super::report;

fn check(fixture: &str, cases: &[(&str, i32, &str)]) {
    let scratch = Scratch::new();
    let path = fixtures::write(fixture, &scratch);
    for (flags, status, expected) in cases {
        let output = report(&path, flags).exits_with(*status);
        assert!(output.stderr.contains(expected), "{flags}: {}", output.stderr);
        assert_eq!(output.stdout, "", "{flags}");
    }
}

#[test]
fn no_part_of_a_list_is_ignored() {
    check(
        "timeline",
        &[
            ("--parallelism 0", 2, "'0', lies outside 1 to 4096"),
            ("--parallelism 1,4097", 2, "item 2 of the list, '4097'"),
            ("--parallelism 1,x", 2, "'x', is not a number"),
            ("--parallelism 1,,2", 2, "item 2"),
            ("--parallelism 1,", 2, "item 2"),
            ("--parallelism 2-1", 2, "'2-1', runs backwards"),
            ("--cpu 4", 1, "CPU 4"),
            ("--comms app,,x", 1, "empty item"),
            ("--pid 10,x", 2, "'x'"),
            ("--time 5", 2, "'5' is not a range of time"),
            ("--time 60%/2", 2, "'60%/2'"),
            ("-g grpah", 2, "'grpah'"),
            ("-p (", 1, "unclosed group"),
        ],
    );
}

#[test]
fn parallelism_without_switches_names_the_recording_flag() {
    let flags = ["--parallelism 1", "--latency", "-s parallelism", "-s latency", "-F latency_children,sym"];
    check("calls", &flags.map(|flags| (flags, 1, "--switch-events")));
}

#[test]
fn unknown_and_misplaced_names_get_advice() {
    check(
        "calls",
        &[
            ("-s symbl", 2, "did you mean symbol"),
            ("-F overhed", 2, "did you mean overhead"),
            ("--no-childern", 2, "--no-children"),
            ("-s type", 1, "not supported yet"),
            ("-s typeoff", 1, "not supported yet"),
            ("-s ipc_lbr", 1, "not supported yet"),
            ("-s symbol_from", 2, "branch mode"),
            ("-s tlb", 2, "--mem-mode"),
            ("-b", 1, "record it with -b"),
        ],
    );
}

#[test]
fn a_time_that_misses_the_recording_is_told_where_that_lies() {
    let scratch = Scratch::new();
    let mut profile = Profile::new([Event::cpu_clock()]);
    profile.sample(2_000_000_001, 1);
    profile.sample(3_500_000_000, 1);
    let path = profile.write(scratch.join("late.data"));
    let notes = |ranges| report(&path, "--time").arg(ranges).succeeds().stderr;
    for ranges in ["0,2", "3.6,", ",1 4,5"] {
        assert!(notes(ranges).contains("from 2.000000001 to 3.500000000 seconds"), "{ranges}: {}", notes(ranges));
    }
    assert!(!notes("0,1 3.5,").contains(" seconds"));
}

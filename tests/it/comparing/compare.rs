//! `perfql compare`, on the running kernel.

use std::fs;

use perfql_tests::{Program, Run, Scratch};

use crate::perfql;

const SOURCE: &str = "#include <stdlib.h>
#include <time.h>
#define BURN(name) void name(long ms) { for (long end = clock() + ms * 1000; clock() < end;) for (volatile int i = 0; i < 50000; i++); }
BURN(usual) BURN(added)
int main(int argc, char **argv) { usual(40); added(atol(argv[1])); }";

fn compare(scratch: &Scratch, old: &str, new: &str) -> Run {
    perfql().dir(scratch).args(["compare", old, new]).words("-e cpu-clock")
}

#[test]
#[ignore = "needs perf_event_open"]
fn two_commands_take_turns_and_leave_a_labelled_folder() {
    let scratch = Scratch::new();
    Program::c(&scratch, "app", SOURCE, &[]);
    let run = compare(&scratch, "echo old >> log; echo noise; ./app 0", "echo new >> log; ./app 400 hunter2-secret");
    let output = run.words("--runs 4 --gate -g --label host=a --prepare").arg("echo ready >> log").exits_with(3);
    assert!(
        output.stderr.contains("grown most: added") && !output.stdout.contains("noise\n"),
        "{}{}",
        output.stdout,
        output.stderr
    );
    assert_eq!(fs::read_to_string(scratch.join("log")).unwrap(), "ready\nold\nready\nnew\n".repeat(5));
    let sides =
        "SELECT labels['side'], labels['host'], count(*), bool_and(has_stacks) FROM profiles GROUP BY 1, 2 ORDER BY 1";
    assert_eq!(perfql().arg(scratch.join("compare-1")).query(sides).lines(), ["new a 4 true", "old a 4 true"]);
    assert!(!String::from_utf8_lossy(&fs::read(scratch.join("compare-1/new-1.data")).unwrap()).contains("hunter2"));
    let again = perfql().dir(&scratch).words("diff compare-1 --top 10").succeeds().stdout;
    assert_eq!(again, output.stdout);
    assert!(compare(&scratch, "true", "true").words("-o compare-1").exits_with(1).stderr.contains("is not empty"));
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_failing_command_stops_it_with_its_output() {
    let scratch = Scratch::new();
    let failing = || compare(&scratch, "true", "echo no such table >&2; exit 7").words("--runs 1");
    let message = failing().exits_with(1).stderr;
    assert!(message.contains("failed with status 7") && message.ends_with("no such table\n"), "{message}");
    assert!(!scratch.join("compare-1").exists());
    assert!(failing().arg("--ignore-failure").succeeds().stderr.contains("the new command failed"));
    failing().words("--ignore-failure --gate").exits_with(4);
}

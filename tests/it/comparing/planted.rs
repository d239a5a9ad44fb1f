//! Real recordings of a program, with and without a planted slowdown.

use std::path::PathBuf;

use perfql_tests::{Program, Scratch, perf};

use super::diff;

/// The parts take turns every few microseconds, so that a slow spell of the machine falls on all of them.
const SOURCE: &str = "volatile long sink;
#define SPIN(count) for (volatile int i = 0; i < count; i++) sink += i
void parse(void) { SPIN(5000); }
void render(void) { SPIN(3000); }
void hash(void) { SPIN(1000); }
void revalidate(void) { for (int pass = 0; pass < 6; pass++) hash(); }
void store(int is_slow) { hash(); if (is_slow) revalidate(); }
int main(int argc, char **argv) {
    for (int round = 0; round < 20000; round++) { parse(); render(); store(argc > 1); }
}
";

fn record(program: &Program, name: &str, arguments: &[&str]) -> PathBuf {
    let workload = [&[program.path.to_str().unwrap()], arguments].concat();
    perf::record(program.path.with_file_name(name), "-e cpu-clock -F 4000 -g --switch-events", workload)
}

#[test]
#[ignore = "needs perf and root"]
fn the_slowdown_ranks_first_and_its_path_is_new_but_a_rerun_is_no_regression() {
    let scratch = Scratch::new();
    let program = Program::c(&scratch, "app", SOURCE, &[]);
    let (old, again, slow) =
        (record(&program, "old", &[]), record(&program, "again", &[]), record(&program, "slow", &["slow"]));

    let rows = diff(&old, &slow).csv();
    assert_eq!([&rows.column::<String>("symbol")[0], &rows.column::<String>("verdict")[0]], ["hash", "regression"]);
    let text = diff(&old, &slow).arg("--stream").succeeds().stdout;
    let first_new = text.split_once("new perf data only").unwrap().1.split("hot chain 2").next().unwrap();
    let places: Vec<_> = first_new.lines().map(str::trim).filter(|line| line.contains("app.c")).collect();
    assert_eq!(places, ["hash app.c:5", "revalidate app.c:6", "store app.c:7", "main app.c:9"], "{text}");

    let text = diff(&old, &again).succeeds().stdout;
    assert!(text.contains("parse") && !text.contains("regression"), "{text}");
}

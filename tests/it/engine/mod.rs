//! Profiles through SQL, against perf, binutils and what is true by construction.

mod binaries;
mod broken_stacks;
mod call_tree;
mod corpus;
mod damage;
mod debuginfod;
mod demo;
mod forms;
pub(crate) mod frame_totals;
mod identity;
mod jit;
mod joins;
mod lines;
mod opening;
mod own_steps;
mod parallelism;
mod payloads;
mod recordings;
mod slt;
mod stacks;
mod tasks;
mod threads;
mod totals;
mod totals_plan;
mod unwinding;

use perfql_tests::{Db, Profile, Scratch};

/// The profile, open under the name `test`.
fn open(profile: &Profile, scratch: &Scratch) -> Db {
    Db::open([profile.write(scratch.join("test.data"))])
}

/// Fails unless a diagnostic holds every one of the `words`.
#[track_caller]
fn assert_diagnostic(db: &Db, words: &[&str]) {
    let diagnostics = db.lines("SELECT kind, count, message FROM diagnostics");
    assert!(diagnostics.iter().any(|line| words.iter().all(|word| line.contains(word))), "{words:?}: {diagnostics:#?}");
}

/// Like `assert_eq`, but it shows only the first difference.
#[track_caller]
fn assert_same_lines(ours: &[String], reference: &[String], context: impl std::fmt::Debug) {
    assert!(!reference.is_empty(), "{context:?}: the reference is empty");
    let row = (0..ours.len().max(reference.len())).find(|&row| ours.get(row) != reference.get(row));
    let difference = row.map(|row| (row, ours.get(row), reference.get(row)));
    assert_eq!(difference, None, "{context:?}: {} rows, and {} in the reference", ours.len(), reference.len());
}

/// Fails unless the Overhead, Latency and period of each level are perf's.
#[track_caller]
fn assert_levels_equal_perfs(db: &Db, profile: &std::path::Path, flags: &str) {
    let sql = "SELECT sum(period) AS cpu, sum(round(latency * 1000)) AS wall, parallelism FROM samples GROUP BY 3";
    let rows = db.query(sql);
    let (cpu, wall) = (rows.column::<f64>("cpu"), rows.column::<f64>("wall"));
    let share = |values: &[f64], row: usize| format!("{:.2}%", 100.0 * values[row] / values.iter().sum::<f64>());
    let line = |(row, level)| format!("{} {} {} {level}", share(&cpu, row), share(&wall, row), cpu[row]);
    let mut ours: Vec<_> = rows.column::<u32>("parallelism").into_iter().enumerate().map(line).collect();
    ours.sort();
    let flags = format!("--no-children -F overhead,latency,period,parallelism -s parallelism {flags}");
    assert_same_lines(&ours, &perfql_tests::perf::report_lines(profile, &flags), profile);
}

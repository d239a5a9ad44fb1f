//! What releases stored still opens whole, and what they offered is still there, or the changelog says what to do.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use perfql_tests::{Db, Rows, Run, Scratch, workspace};

use crate::perfql;

const LATEST: &str = "d1c2fa8";

fn stored(commit: &str, name: &str) -> PathBuf {
    workspace().join("../shared/released").join(commit).join(name)
}

fn text(commit: &str, name: &str) -> String {
    fs::read_to_string(stored(commit, name)).unwrap()
}

fn with_demo_symbols() -> Run {
    perfql().dir(workspace()).words("--symfs demo/symfs")
}

#[test]
#[ignore = "needs the shared files"]
fn the_first_recordings_give_the_same_totals() {
    let rows = with_demo_symbols().arg(stored("5e93f6b", "recording.data")).query(
        "SELECT symbol, count(*) AS samples, sum(period) AS period, sum(latency) AS latency
         FROM samples WHERE dso = 'packer' AND symbol IS NOT NULL GROUP BY 1 ORDER BY 1",
    );
    assert_eq!(rows.rows, Rows::from_csv(&text("5e93f6b", "recording.csv")).rows);
}

#[test]
#[ignore = "needs the shared files"]
fn sections_of_version_1_give_their_names_lines_labels_and_command_lines_also_once_packed() {
    let scratch = Scratch::new();
    for name in ["recording", "packed"] {
        let (original, packed) = (stored("d1c2fa8", &format!("{name}.data")), scratch.join(name));
        perfql().arg("pack").arg(&original).arg("-o").arg(&packed).succeeds();
        for profile in [original, packed] {
            let rows = perfql().arg(&profile).arg("-f").arg(stored("d1c2fa8", "stored.sql")).csv();
            assert_eq!(rows.rows, Rows::from_csv(&text("d1c2fa8", &format!("{name}.csv"))).rows, "{profile:?}");
        }
    }
}

/// Fails for each of `gone` whose last word the changelog does not have in backquotes.
#[track_caller]
fn assert_announced(gone: impl Iterator<Item = String>) {
    let changelog = fs::read_to_string(workspace().join("CHANGELOG.md")).unwrap();
    let is_announced = |name: &String| changelog.contains(&format!("`{}`", name.rsplit([' ', '.']).next().unwrap()));
    let silent = Vec::from_iter(gone.filter(|name| !is_announced(name)));
    assert!(silent.is_empty(), "gone, with no upgrade step: {silent:#?}");
}

fn pairs(list: &str) -> Vec<(String, String)> {
    let lines = text(LATEST, list);
    lines.lines().map(|line| line.split_once(' ').unwrap()).map(|(kind, name)| (kind.into(), name.into())).collect()
}

#[test]
#[ignore = "needs the shared files"]
fn columns_keep_their_names_and_types() {
    let columns = |rows: Rows| {
        let public = rows.rows.into_iter().filter(|row| !row[1].starts_with('_'));
        BTreeSet::from_iter(public.map(|row| format!("{} {}", row[3], row[..3].join("."))))
    };
    let then = columns(Rows::from_csv(&text(LATEST, "columns.csv")));
    let sql = "SELECT table_schema, table_name, column_name, data_type FROM information_schema.columns";
    assert!(then.len() > 400);
    assert_announced(then.difference(&columns(Db::open([""; 0]).query(sql))).cloned());
}

#[test]
#[ignore = "needs the shared files"]
fn flags_are_still_offered() {
    let mut helps = BTreeMap::new();
    let gone = pairs("flags.txt").into_iter().filter(|(command, flag)| {
        let help = helps.entry(command.clone()).or_insert_with(|| {
            let help = perfql().args((command != "perfql").then_some(command)).arg("--help").succeeds().stdout;
            help.split(|c: char| !c.is_alphanumeric() && c != '-').map(String::from).collect::<BTreeSet<_>>()
        });
        !help.contains(flag)
    });
    assert_announced(gone.map(|(command, flag)| format!("{command} {flag}")));
    assert!(helps.len() > 5);
}

#[test]
#[ignore = "needs the shared files"]
fn functions_and_reports_keep_their_names() {
    let session = Db::open([""; 0]).session;
    let (functions, tables) = (perfql_engine::describe::functions(&session), session.table_functions());
    let gone = pairs("names.txt").into_iter().filter(|(kind, name)| match kind.as_str() {
        "report" => !tables.reports().all().contains_key(name),
        _ if functions.contains_key(name) || tables.names().contains(name) => false,
        _ => perfql().args(["reference", name]).output().code != Some(0),
    });
    assert_announced(gone.map(|(kind, name)| format!("{kind} {name}")));
}

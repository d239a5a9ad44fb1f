//! Everything that commit 5e93f6b offered still works. See `tests/released`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use perfql_tests::{Db, Rows, Run, block_on, workspace};

use crate::perfql;

#[path = "../released/5e93f6b/embed.rs"]
#[expect(dead_code, reason = "its main() is not called")]
mod embed;

fn released(name: &str) -> PathBuf {
    workspace().join("tests/released/5e93f6b").join(name)
}

fn pairs(list: &str) -> Vec<(String, String)> {
    let text = fs::read_to_string(released(list)).unwrap();
    text.lines().map(|line| line.split_once(' ').unwrap()).map(|(kind, name)| (kind.into(), name.into())).collect()
}

fn with_demo_symbols() -> Run {
    perfql().dir(workspace()).words("--symfs demo/symfs")
}

#[test]
fn columns_keep_their_types_and_their_places() {
    let by_table = |rows: Rows| {
        let mut tables = BTreeMap::<_, Vec<_>>::new();
        rows.rows.iter().for_each(|row| tables.entry(row[..2].join(".")).or_default().push(row[2..].join(" ")));
        tables
    };
    let then = by_table(Rows::from_csv(&fs::read_to_string(released("columns.csv")).unwrap()));
    let now = by_table(Db::open([""; 0]).query(
        "SELECT table_schema, table_name, column_name, data_type FROM information_schema.columns ORDER BY ordinal_position",
    ));
    assert_eq!(then.len(), 46);
    for (table, columns) in then {
        assert_eq!(now[&table].get(..columns.len()), Some(&columns[..]), "{table}");
    }
}

#[test]
fn flags_are_still_offered() {
    let mut helps = BTreeMap::new();
    for (command, flag) in pairs("flags.txt") {
        let help = helps.entry(command.clone()).or_insert_with(|| {
            let help = perfql().args((command != "perfql").then_some(&command)).arg("--help").succeeds().stdout;
            help.split(|c: char| !c.is_alphanumeric() && c != '-').map(String::from).collect::<BTreeSet<_>>()
        });
        // The recorder takes the flags of every command, but its help leaves out those that mean nothing to it.
        let is_taken = || !perfql().args([&command, &flag]).exits_with(2).stderr.contains("unexpected argument");
        assert!(help.contains(&flag) || command == "record" && is_taken(), "{command} {flag}");
    }
    assert!(helps.len() > 5);
}

#[test]
fn functions_and_reports_keep_their_names() {
    let session = Db::open([""; 0]).session;
    let (functions, tables) = (perfql_engine::describe::functions(&session), session.table_functions());
    for (kind, name) in pairs("names.txt") {
        let is_there = match kind.as_str() {
            "function" => functions.contains_key(&name),
            "table_function" => tables.names().contains(&name),
            _ => tables.reports().all().contains_key(&name),
        };
        assert!(is_there, "{kind} {name}");
    }
}

#[test]
fn copies_of_the_reports_still_run() {
    let mut with_rows = 0;
    for file in fs::read_dir(released("reports")).unwrap() {
        let run = with_demo_symbols().words("old=demo/demo.data new=demo/demo.data -f").arg(file.unwrap().path());
        with_rows += usize::from(!run.csv().rows.is_empty());
    }
    // The demo has no branches, memory accesses or kinds of core.
    assert_eq!(with_rows, 17);
}

#[test]
fn a_copy_of_the_embedding_example_still_runs() {
    let [profile, symfs, owners] = ["demo/demo.data", "demo/symfs", "examples/embed/owners.csv"]
        .map(|path| workspace().join(path).display().to_string());
    let table = block_on(embed::time_by_team(&profile, &symfs, &owners)).unwrap();
    assert!(table.contains("| search  | 327"), "{table}");
}

#[test]
#[ignore = "needs the shared files"]
fn a_recording_of_version_1_gives_the_same_totals() {
    let stored = workspace().join("../shared/released/5e93f6b");
    let rows = with_demo_symbols().arg(stored.join("recording.data")).query(
        "SELECT symbol, count(*) AS samples, sum(period) AS period, sum(latency) AS latency
         FROM samples WHERE dso = 'packer' AND symbol IS NOT NULL GROUP BY 1 ORDER BY 1",
    );
    assert_eq!(rows.rows, Rows::from_csv(&fs::read_to_string(stored.join("recording.csv")).unwrap()).rows);
}

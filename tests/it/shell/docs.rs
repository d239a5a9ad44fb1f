//! The manual says what the product does.

use std::fs;
use std::path::PathBuf;

use perfql_tests::{Scratch, workspace};

use crate::perfql;

#[test]
fn the_reference_is_up_to_date() {
    let is_fresh = perfql().arg("reference").succeeds().stdout
        == fs::read_to_string(workspace().join("docs/reference.md")).unwrap();
    assert!(is_fresh, "run: cargo run -- reference -o docs/reference.md");
}

#[test]
fn everything_public_is_documented() {
    let page = perfql().arg("reference").succeeds().stdout;
    let mut missing = Vec::new();
    for entry in page.split("\n### ").skip(1) {
        let (name, body) = entry.split("\n## ").next().unwrap().split_once('\n').unwrap_or((entry, ""));
        let is_prose = |line: &str| !line.is_empty() && !line.starts_with(['|', '`']);
        if !body.lines().any(is_prose) {
            missing.push(name.to_owned());
        }
        // A meaning is a sentence, so one without its end has been cut short.
        let is_cut = |row: &&str| row.starts_with("| `") && !row.ends_with(". |");
        missing.extend(body.lines().filter(is_cut).map(|row| format!("{name} {row}")));
    }
    assert!(page.contains("\n### samples\n") && missing.is_empty(), "without a description: {missing:#?}");
}

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(workspace().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.chain([workspace().join("README.md")])
        .filter(|path| path.extension().is_some_and(|it| it == "md") && path.exists())
        .collect()
}

/// Each block runs by itself on the demo. One that names the profiles `'old'` and `'new'` gets the demo as both.
#[test]
fn every_sql_example_runs() {
    let (scratch, demo) = (Scratch::new(), workspace().join("demo"));
    let (mut count, mut failures) = (0, Vec::new());
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        for example in text.split("```sql\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
            let names: &[&str] = if example.contains("'old'") { &["old", "new"] } else { &["demo"] };
            let run = perfql().args(names.iter().map(|name| format!("{name}={}", demo.join("demo.data").display())));
            let output = run.arg("--symfs").arg(demo.join("symfs")).dir(&scratch).stdin(example).output();
            count += 1;
            if output.code != Some(0) {
                failures.push(format!("{}:\n{example}{}", page.display(), output.stderr));
            }
        }
    }
    assert!(count > 10 && failures.is_empty(), "of {count} examples:\n{}", failures.join("\n"));
}

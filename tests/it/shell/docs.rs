//! The reference says what the product does.

use std::fs;

use perfql_tests::workspace;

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

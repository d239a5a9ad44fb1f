//! Version 1.10 is not version 1.1, and a price of 1.10 is still a number.

use perfql_tests::{Run, Scratch};

use crate::perfql;

const BUILDS: &str = "(VALUES ('1.1', 1), ('1.10', 2), ('1.9', 3), ('2', 4)) builds(tag, id)";

fn ids(run: Run, rest: &str) -> String {
    run.query(&format!("SELECT id FROM {BUILDS} {rest} ORDER BY 1")).lines().join(" ")
}

#[test]
fn a_parameter_or_a_literal_keeps_its_spelling_beside_text() {
    for (value, test, expected) in [
        ("1.10", "tag = $v", "2"),
        ("1.1", "$v = tag", "1"),
        ("1.10", "tag <> $v", "1 3 4"),
        ("1.10", "tag IN ($v, 2)", "2 4"),
        ("1.10", "tag BETWEEN $v AND $v", "2"),
        ("1.10", "CASE tag WHEN $v THEN true END", "2"),
        ("1.10", "'v' || tag = concat('v', $v) AND tag = 1.10", "2"),
        ("2.50", "id > $v", "3 4"),
        ("2.0", "id = $v OR id / 2.0 IN ($v)", "2 4"),
        ("1.10", "id = 1 AND $v = 1.1", "1"),
    ] {
        assert_eq!(ids(perfql().args(["--set", &format!("v={value}")]), &format!("WHERE {test}")), expected, "{test}");
    }
}

#[test]
fn a_column_of_a_file_keeps_its_spelling_beside_text() {
    let scratch = Scratch::new();
    let run = || perfql().dir(&scratch);
    for (cells, expected) in [("1.1,a\n1.10,b", "1 2"), ("1.10,a\n2,b", "2 4"), ("1.1,a\n1.9,b", "1 3")] {
        scratch.write("t.csv", format!("v,owner\n{cells}\n"));
        assert_eq!(ids(run(), "JOIN 't.csv' ON tag = v"), expected, "{cells}");
        assert_eq!(ids(run(), "WHERE tag IN (SELECT v FROM 't.csv')"), expected, "{cells}");
    }
    scratch.write("t.csv", "version,price\n1.9,1.50\n1.10,2.25\n");
    assert_eq!(run().query("SELECT min(version), sum(price) FROM 't.csv'").lines(), ["1.10 3.75"]);
    scratch.write("t.json", r#"{"v": 1.10}"#);
    let refused = run().args(["-c", &format!("SELECT id FROM {BUILDS} JOIN 't.json' ON tag = v")]).exits_with(1);
    assert!(refused.stderr.contains("1.10 would equal 1.1"), "{refused:?}");
}

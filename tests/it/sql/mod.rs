//! SQL against the standard and against DuckDB.

mod differential;
mod events;
mod fast_paths;
mod files;
mod habits;
mod joins;
mod numbers;
mod upstream;
mod versions;

use perfql_tests::Db;

/// The tables `a(k, x)`, `b(k, y)` and `c(k, z)`, of which each shares one key with the next.
pub(crate) fn db() -> Db {
    let db = Db::open([""; 0]);
    db.query("CREATE VIEW a AS SELECT * FROM (VALUES (1, 'a1'), (2, 'a2')) v(k, x)");
    db.query("CREATE VIEW b AS SELECT * FROM (VALUES (2, 'b2'), (3, 'b3')) v(k, y)");
    db.query("CREATE VIEW c AS SELECT * FROM (VALUES (3, 'c3'), (4, 'c4')) v(k, z)");
    db
}

/// Each query's rows, with ` | ` between them.
#[track_caller]
fn check(db: &Db, cases: &[(&str, &str)]) {
    let answer =
        |sql| perfql_tests::block_on(db.try_query(sql)).map_or_else(|it| it.to_string(), |it| it.lines().join(" | "));
    let wrong = cases.iter().map(|(sql, rows)| (sql, rows, answer(sql))).filter(|(_, rows, got)| **rows != got);
    let wrong = Vec::from_iter(wrong.map(|(sql, rows, got)| format!("{sql}\n  expected {rows}\n  got {got}")));
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

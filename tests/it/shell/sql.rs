//! What the SQL entry point adds to DataFusion.

use datafusion::common::ScalarValue;
use perfql_engine::sql::{self, MAX_BRACKETS, MAX_TEXT_BYTES, Parameters};
use perfql_tests::block_on;

use super::assert_has;
use crate::perfql;
use crate::sql::db;

#[test]
fn hex_literals_are_unsigned_integers() {
    let sql =
        "SELECT 0xffffffff81000000 + 0x10, 0XFF AS a, 0xff_ff AS b, arrow_typeof(0x1) AS c, arrow_typeof(X'01') AS d";
    assert_eq!(db().lines(sql), ["18446744071578845200 255 65535 UInt64 Binary"]);
    for bad in ["0xg", "0x1g", "0x10000000000000000"] {
        assert_has(&db().error(&format!("SELECT {bad}")), "1 to 16 of the digits");
    }
}

#[test]
fn a_key_is_no_longer_unique_after_unnest() {
    let db = db();
    db.query("CREATE VIEW u AS SELECT k, unnest(l) AS v FROM (SELECT value % 2 AS k, array_agg(-value) AS l FROM range(4) GROUP BY 1)");
    assert_eq!(db.lines("SELECT * FROM u ORDER BY k, v"), ["0 -2", "0 0", "1 -3", "1 -1"]);
    assert_eq!(db.lines("SELECT DISTINCT k FROM u ORDER BY k"), ["0", "1"]);
    assert_eq!(db.count("SELECT count(*) FROM (SELECT k FROM u GROUP BY k, v)"), 4);
    assert_eq!(db.count("SELECT count(a.k) FROM a JOIN u ON a.k = u.k"), 2);
    assert_eq!(db.count("SELECT count(a.k) FROM a LEFT JOIN u ON a.k = u.k"), 3);
}

#[test]
fn settings_are_values_never_sql() {
    let settings = ["text=x' OR '1'='1; --", "padded=007", "n=2", "minus=-3", "half=0.5", "address=0xff", "yes=true"];
    let sql =
        "SELECT $text, $padded, -$minus, $half * 3, $address, NOT $yes, '$n', $n::TEXT || '!' FROM range(9) LIMIT $n";
    let rows = perfql().args(settings.map(|setting| format!("--set={setting}"))).query(sql);
    assert_eq!(rows.lines(), ["x' OR '1'='1; -- 007 3 1.5 255 false $n 2!"; 2]);
}

#[test]
fn a_name_that_looks_like_a_number_or_a_boolean_still_matches() {
    let sql = "SELECT comm FROM (VALUES ('7', 1, false), ('true', 2, false), ('x', 7, true), ('y', 1, false)) v(comm, pid, flag)
               WHERE comm = $seven OR comm = $yes OR (pid = $seven AND flag = $yes) ORDER BY 1";
    assert_eq!(perfql().words("--set seven=7 --set yes=true").query(sql).lines(), ["7", "true", "x"]);
}

#[test]
fn programs_bind_typed_values_also_to_question_marks() {
    let mut parameters = Parameters::default();
    parameters.set_value("1", ScalarValue::from("5"));
    parameters.set_value("2", ScalarValue::from(u64::MAX));
    parameters.set_value("day", ScalarValue::Date32(Some(1)));
    parameters.set_value("half", ScalarValue::from(0.5));
    let text = "SELECT assert(? || 'x' = '5x' AND ? = 0xffffffffffffffff AND $day = DATE '1970-01-02' AND $half * 2 = 1, 'wrong')";
    let (db, statements) = (db(), sql::parse(text, None).unwrap());
    assert_eq!(statements[0].parameter_names(), ["1", "2", "day", "half"]);
    let batches = block_on(async { db.session.run(&statements[0], &parameters).await?.collect().await }).unwrap();
    assert_eq!(batches[0].num_rows(), 1);
}

#[test]
fn table_functions_take_positional_named_and_default_arguments() {
    let db = db();
    db.query("CREATE FUNCTION above(least BIGINT, n BIGINT DEFAULT 2) RETURNS TABLE AS SELECT value FROM range(9) WHERE value > $least ORDER BY 1 LIMIT $n");
    db.query("CREATE FUNCTION twice(m BIGINT) RETURNS TABLE AS SELECT 2 * value AS value FROM above($m + 1, n => 1)");
    assert_eq!(db.lines("SELECT * FROM above(3)"), ["4", "5"]);
    assert_eq!(db.lines("SELECT above.value FROM above(n => 1, least => '6')"), ["7"]);
    assert_eq!(db.lines("SELECT t.value FROM twice(1) t"), ["6"]);
    assert_has(&db.error("SELECT * FROM above()"), "needs a value for least");
    assert_has(&db.error("SELECT * FROM above(1, 2, 3)"), "call it as above(least BIGINT, n BIGINT DEFAULT 2)");
    assert_has(&db.error("SELECT * FROM above(value)"), "takes constants");
    assert_has(&db.error("SELECT * FROM abuve(1)"), "did you mean above?");
    assert_has(&db.error("CREATE FUNCTION twice() RETURNS TABLE AS SELECT 1"), "OR REPLACE");
    db.query("CREATE OR REPLACE FUNCTION twice(m BIGINT) RETURNS TABLE AS SELECT * FROM twice($m)");
    assert_has(&db.error("SELECT * FROM twice(1)"), "more than 16 deep");
    db.query("DROP FUNCTION twice");
    assert_has(&db.error("SELECT * FROM twice(1)"), "there is no table function twice");
}

#[test]
fn errors_point_at_the_place_and_suggest_near_names() {
    let db = db();
    assert_eq!(
        db.error("SELECT comm,\r\n  symbl FROM samples"),
        "line 2, column 3: there is no column symbl\n    symbl FROM samples\n    ^^^^^\nhint: did you mean symbol?"
    );
    for (sql, part) in [
        ("SELECT * FROM sampels", "did you mean samples?"),
        ("SELECT ration(1, 2)", "did you mean ratio"),
        ("SELECT 1 FROM samples WHERE comm = \"app\"", "text goes in single quotes: 'app'"),
        ("SELECT (1", "column 10: syntax error"),
        ("SELECT ‘a’", "typographic quote"),
        ("SELECT $top", "--set top=VALUE"),
        ("SELECT comm, period FROM samples GROUP BY 1", "column 14: period is neither in GROUP BY"),
        ("SELECT sum(comm) FROM samples", "column 8: sum does not take (TEXT)"),
    ] {
        assert_has(&db.error(sql), part);
    }
}

#[test]
fn deep_sql_is_refused_without_overflowing_a_small_stack() {
    let nested =
        |open: &str, inner: &str, close: &str, times| format!("{}{inner}{}", open.repeat(times), close.repeat(times));
    for sql in [
        format!("SELECT 1{}", "+1".repeat(50_000)),
        format!("SELECT 1{} oops oops", "+1".repeat(50_000)),
        format!("SELECT 1{}", " UNION SELECT 1".repeat(20_000)),
        format!("SELECT 1 FROM a{}", " JOIN a ON true".repeat(5000)),
        format!("SELECT 1{}", "::INT".repeat(20_000)),
        format!("SELECT 1::INT{}", "[]".repeat(20_000)),
        format!("SELECT 1::{}", nested("ARRAY<", "INT", " >", 20_000)),
        format!("{}SELECT 1", "EXPLAIN ".repeat(20_000)),
        format!("SELECT {}", nested("(", "1", ")", MAX_BRACKETS + 1)),
        format!("SELECT {}", nested("CAST(", "1", ")", 30)),
        nested("SELECT (", "SELECT 1", ")", 30),
    ] {
        let error = sql::parse(&sql, None).expect_err(&sql[..40]).to_string();
        assert_has(&error, if sql.ends_with("oops") { "syntax error" } else { "nested too deeply" });
    }
    assert_has(&sql::parse(&" ".repeat(MAX_TEXT_BYTES + 1), None).unwrap_err().to_string(), "the limit is");
}

#[test]
fn sql_just_inside_the_limits_runs() {
    let cases = [
        (format!("SELECT 0{}", " + 1".repeat(44)), 44),
        (format!("SELECT 0{} AS n", " + 1".repeat(250)), 250),
        (format!("SELECT count(*) FROM range(999) WHERE value = 0{}", " OR value % 500 = 7".repeat(240)), 3),
        (format!("SELECT count(*) FROM (SELECT 1{})", " UNION ALL SELECT 1".repeat(239)), 240),
        (format!("{}SELECT 7{}", "SELECT * FROM (".repeat(MAX_BRACKETS), ")".repeat(MAX_BRACKETS)), 7),
        (format!("{}SELECT 7{}", "SELECT (".repeat(10), ")".repeat(10)), 7),
    ];
    for (sql, value) in cases {
        assert_eq!(perfql().query(&sql).value::<i64>(), value);
        // An embedder's threads have ordinary stacks, which a debug build can fill.
        match block_on(db().try_query(&sql)) {
            Ok(rows) => assert_eq!(rows.value::<i64>(), value),
            Err(error) => assert_has(&error.to_string(), "for this thread's stack"),
        }
    }
}

#[test]
fn a_long_value_cannot_be_multiplied_without_limit() {
    let mut parameters = Parameters::default();
    parameters.set_value("1", ScalarValue::from("x".repeat(1 << 20)));
    let statements = sql::parse(&format!("SELECT '' IN ({})", ["$1"; 100].join(", ")), None).unwrap();
    let state = datafusion::prelude::SessionContext::new().state();
    let error = block_on(sql::plan(&state, &statements[0], &parameters, &sql::TableFunctions::new(&[])));
    assert_eq!(error.unwrap_err().message(), "the uses of parameters come to over 64 MiB");
}

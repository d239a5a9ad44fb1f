//! What a user of DuckDB types: it works, or the error says what to write.

use perfql_tests::{Db, Scratch, fixtures};

use super::{check, db};
use crate::perfql;

#[test]
fn forms_that_have_an_equivalent_work() {
    check(
        &db(),
        &[
            ("FROM a ORDER BY k LIMIT 1", "1 a1"),
            ("SELECT count(*) FROM (FROM a UNION ALL FROM b)", "4"),
            ("SELECT k, count(*) FROM a GROUP BY k WITH ROLLUP ORDER BY ALL", "1 1 | 2 1 | NULL 2"),
            ("SELECT len(x), len([x, x, x]), len([k][2:1]) FROM a WHERE k = 1", "2 3 0"),
            ("SELECT x FROM a ANTI JOIN b ON a.k = b.k", "a1"),
            ("SELECT k FROM a WINDOW w AS (ORDER BY k DESC) QUALIFY row_number() OVER w = 1", "2"),
        ],
    );
}

#[test]
fn other_forms_say_what_to_write_and_dump_nothing() {
    let scratch = Scratch::new();
    let db = Db::open([fixtures::write("calls", &scratch)]);
    for (sql, advice) in [
        ("SELECT * FROM samples, unnest(stack)", "SELECT seq, unnest(stack)"),
        ("SELECT * FROM samples s ASOF JOIN switches w ON s.time >= w.time", "IGNORE NULLS"),
        ("SELECT * FROM samples s ASOF JOIN switches w MATCH_CONDITION (s.time >= w.time)", "IGNORE NULLS"),
        ("SELECT list_filter(stack, x -> x <> 'main') FROM samples", "unnest(stack)"),
        ("SELECT list_transform(stack, lambda x: upper(x)) FROM samples", "unnest(stack)"),
        ("SELECT [upper(x) FOR x IN stack] FROM samples", "unnest(stack)"),
        ("SELECT 7 // 2", "write /"),
        ("SELECT count(*) FROM samples WHERE elapsed > INTERVAL '100 ms'", "100e6"),
        ("SELECT count(*) FROM samples WHERE elapsed BETWEEN INTERVAL '1 s' AND INTERVAL '2 s'", "100e6"),
        ("SELECT elapsed + INTERVAL '1 s' FROM samples", "100e6"),
        ("SELECT arg_max(symbol, period) FROM samples", "first_value(x ORDER BY y DESC"),
        ("SELECT cpu + 1 AS next FROM samples WHERE next > 1", "repeat its expression"),
        ("SELECT 1 FROM samples WHERE (pid, tid) IN (SELECT pid, tid FROM threads)", "EXISTS"),
        ("SELECT printf('%d', 1)", "concat"),
        ("SELECT regexp_extract(symbol, 'a') FROM samples", "regexp_match"),
        ("SELECT time_bucket(INTERVAL '1 s', timestamp) FROM samples", "date_bin"),
        ("SELECT cpu IN (SELECT 1) FROM samples", "LEFT JOIN"),
        ("SELECT cpu > ALL (SELECT 1) FROM samples", "LEFT JOIN"),
        ("SELECT (SELECT max(time) FROM samples b WHERE b.time < a.time) FROM samples a", "lag()"),
        ("SELECT count(*) FROM samples TABLESAMPLE (10 PERCENT)", "random()"),
        ("SELECT * FROM threads POSITIONAL JOIN events", "row_number()"),
        ("SELECT * FROM samples PIVOT (sum(period) FOR cpu IN (0, 1))", "FILTER"),
        ("SELECT {'a': 1}.a", "write"),
    ] {
        let error = db.error(sql);
        assert!(error.split_once("hint: ").is_some_and(|(_, hint)| hint.contains(advice)), "{sql}: {error}");
        assert!(
            !error.contains("Ident {") && !error.contains("Column {") && !error.contains("<subquery>"),
            "{sql}: {error}"
        );
    }
}

#[test]
fn the_equivalents_that_errors_name_work() {
    check(
        &db(),
        &[
            ("SELECT first_value(x ORDER BY k DESC NULLS LAST), first_value(x ORDER BY k) FROM a", "a2 a1"),
            ("SELECT regexp_match('f.part.0', '(\\w+)')[1]", "f"),
            ("SELECT date_bin(INTERVAL '100 ms', TIMESTAMP '2020-01-01 00:00:00.25')", "2020-01-01T00:00:00.200"),
        ],
    );
}

#[test]
fn a_name_that_no_stack_has_gets_near_ones_from_the_profile() {
    let scratch = Scratch::new();
    let db = Db::open([fixtures::write("calls", &scratch)]);
    for query in [
        "SELECT count(*) FROM samples WHERE under(stack, 'NAME')",
        "SELECT * FROM callers('NAME')",
        "SELECT * FROM callees(name => 'NAME')",
        "SELECT * FROM reports.callers(symbol => 'NAME')",
    ] {
        for typed in ["pars", "Parse", "parse(int)"] {
            let rows = db.query(&query.replace("NAME", typed));
            assert!(rows.warns_of(&format!("named {typed}; did you mean parse")), "{query}: {:?}", rows.warnings);
        }
        assert!(!db.query(&query.replace("NAME", "parse")).warns_of("named parse"), "{query}");
    }
}

#[test]
fn percentages_have_plain_names_and_schema_gives_units() {
    let scratch = Scratch::new();
    let profile = fixtures::write("timeline", &scratch);
    let sql = "SELECT round(overhead_percent), round(latency_percent) FROM by_symbol WHERE symbol = 'parse'";
    assert_eq!(Db::open([&profile]).lines(sql), ["44.0 57.0"]);
    for (table, column, unit) in [
        ("samples", "latency", "ns for clocks, else events"),
        ("samples", "elapsed", "ns"),
        ("by_symbol", "latency_percent", "%"),
        ("by_symbol", "wall", "ns for clocks, else events"),
        ("self_and_children", "latency_self", "%"),
        ("profile_diff", "latency_rank", "NULL"),
        ("wall_time", "wall", "ns"),
        ("mappings", "size", "bytes"),
    ] {
        let rows = perfql().arg(&profile).query(&format!(".schema {table}")).rows;
        assert_eq!(rows.iter().find(|row| row[0] == column).unwrap()[3], unit, "{table}.{column}");
    }
}

//! What DataFusion alone gets wrong. When one of these fails after an upgrade, its repair can go.

use datafusion::arrow::util::display::array_value_to_string;
use datafusion::prelude::SessionContext;
use perfql_tests::{Db, block_on};

const TABLES: [&str; 5] = [
    "CREATE TABLE t(x BIGINT) AS VALUES (1), (1), (1), (2)",
    "CREATE TABLE u(y BIGINT) AS VALUES (1), (NULL)",
    "CREATE SCHEMA other",
    "CREATE TABLE other.t(x BIGINT) AS VALUES (2), (3)",
    "CREATE VIEW items AS SELECT k, unnest(l) AS v FROM (SELECT value % 2 AS k, array_agg(value) AS l FROM range(4) GROUP BY 1)",
];

/// The first cell, or `None` after an error.
fn without_repairs(sql: &str) -> Option<String> {
    block_on(async {
        let context = SessionContext::new();
        for table in TABLES {
            context.sql(table).await.unwrap();
        }
        let batches = context.sql(sql).await.ok()?.collect().await.ok()?;
        array_value_to_string(batches.iter().find(|batch| batch.num_rows() > 0)?.column(0), 0).ok()
    })
}

fn with_tables() -> Db {
    let db = Db::open([""; 0]);
    TABLES.into_iter().for_each(|table| _ = db.query(table));
    db
}

#[track_caller]
fn is_repaired(cases: &[(&str, &str)]) {
    let db = with_tables();
    for (sql, right) in cases {
        assert_eq!(db.query(sql).rows[0][0], *right, "{sql}");
        assert_ne!(without_repairs(sql).as_deref(), Some(*right), "DataFusion no longer needs a repair for {sql}");
    }
}

#[test]
fn quantified() {
    is_repaired(&[
        ("SELECT count(*) FROM t WHERE x = ANY (SELECT x FROM t WHERE x > 1)", "1"),
        ("SELECT count(*) FROM t WHERE x >= ALL (SELECT x FROM t)", "1"),
        ("SELECT count(*) FROM t WHERE x <> ANY (SELECT x FROM t WHERE x > 1)", "3"),
        ("SELECT count(*) FROM t WHERE x IN (SELECT DISTINCT y + 1 FROM u) OR x = 99", "1"),
    ]);
}

#[test]
fn sliding_floats() {
    let last = |function: &str, first: &str| {
        format!(
            "SELECT CAST(100 * {function}(x) OVER (ORDER BY i ROWS 2 PRECEDING) AS TEXT) LIKE '{{}}%' \
             FROM (VALUES (1, CAST('{first}' AS DOUBLE)), (2, 1), (3, NULL), (4, 2), (5, 6)) v(i, x) ORDER BY i DESC"
        )
    };
    let of_2_and_6 = [
        ("sum", "800.0"),
        ("avg", "400.0"),
        ("var_samp", "800.0"),
        ("var_pop", "400.0"),
        ("stddev", "282.84"),
        ("stddev_pop", "200.0"),
    ];
    for (function, right) in of_2_and_6 {
        for first in ["1e30", "NaN"] {
            is_repaired(&[(&last(function, first).replace("{}", right), "true")]);
        }
    }
}

#[test]
fn sliding_statistics_of_pairs() {
    // The last frame has the points (x, y) = (1, 2), (2, 6) and (6, 7), and two rows that lack a half. The values are DuckDB's.
    let of_three_points = [
        ("covar_samp", "550"),
        ("covar_pop", "367"),
        ("corr", "79"),
        ("regr_r2", "62"),
        ("regr_slope", "79"),
        ("regr_intercept", "264"),
        ("regr_avgx", "300"),
        ("regr_avgy", "500"),
        ("regr_sxx", "1400"),
        ("regr_syy", "1400"),
        ("regr_sxy", "1100"),
    ];
    for (function, hundredths) in of_three_points {
        for first in ["1e30", "NaN"] {
            let query = format!(
                "SELECT TRY_CAST(round(100 * {function}(y, x) OVER (ORDER BY i ROWS 4 PRECEDING)) AS INT) \
                 FROM (VALUES (1, CAST('{first}' AS DOUBLE), CAST('{first}' AS DOUBLE)), (2, 1, 2), (3, NULL, 9), (4, 2, 6), \
                 (5, 9, NULL), (6, 6, 7)) v(i, x, y) ORDER BY i DESC"
            );
            is_repaired(&[(&query, hundredths)]);
        }
    }
}

#[test]
fn multisets() {
    is_repaired(&[
        ("SELECT count(*) FROM (SELECT x FROM t EXCEPT ALL SELECT y FROM u)", "3"),
        ("SELECT count(*) FROM (SELECT x FROM t INTERSECT ALL SELECT y FROM u)", "1"),
    ]);
}

#[test]
fn nullable_in() {
    is_repaired(&[
        ("SELECT count(*) FROM t WHERE x NOT IN (SELECT y FROM u) OR x = 99", "0"),
        ("SELECT count(*) FROM t WHERE (x IN (SELECT y FROM u)) IS NULL", "1"),
    ]);
}

#[test]
fn correlated_totals() {
    is_repaired(&[
        ("SELECT count(*) FROM t WHERE 0 IN (SELECT count(*) FROM u WHERE y = x)", "1"),
        ("SELECT count(*) FROM t WHERE EXISTS (SELECT 1 FROM u WHERE y = x HAVING count(*) = 0)", "1"),
        ("SELECT (SELECT 5 FROM u WHERE y = x HAVING count(*) = 0) FROM t WHERE x = 2", "5"),
    ]);
}

#[test]
fn correlation() {
    is_repaired(&[
        (
            "SELECT count(*) FROM t WHERE EXISTS (SELECT 1 FROM other.t a, other.t b WHERE a.x = t.x AND b.x = t.x + 1)",
            "1",
        ),
        ("SELECT count(*) FROM t WHERE EXISTS (SELECT 1 FROM (SELECT 1 FROM u WHERE y = x) d)", "3"),
    ]);
    let sql = "SELECT count(*) FROM t WHERE EXISTS (SELECT 1 FROM other.t o WHERE o.x = t.x LIMIT 1 OFFSET 1)";
    assert!(with_tables().error(sql).contains("hint: write a join"));
    assert_ne!(without_repairs(sql).as_deref(), Some("0"));
}

#[test]
fn empty_scalars() {
    is_repaired(&[
        ("SELECT (SELECT value FROM range(3) WHERE value < 0) IS NULL", "true"),
        ("SELECT coalesce((SELECT 1 FROM t WHERE x < 0), 7)", "7"),
    ]);
}

#[test]
fn overflow() {
    for sql in ["SELECT x * 9223372036854775807 FROM t WHERE x = 2", "SELECT sum(x * 4000000000000000000) FROM t"] {
        assert!(with_tables().error(sql).contains("overflowed"));
        assert!(without_repairs(sql).is_some(), "DataFusion no longer needs a repair for {sql}");
    }
}

#[test]
fn epoch_seconds() {
    let (zone, sql) = ("SET datafusion.execution.time_zone = '+05:00'", "SELECT to_unixtime(to_timestamp(0))");
    let db = with_tables();
    db.query(zone);
    assert_eq!(db.count(sql), 0);
    let alone = block_on(async {
        let context = SessionContext::new();
        context.sql(zone).await.unwrap();
        context.sql(sql).await.unwrap().collect().await.unwrap()
    });
    assert_ne!(array_value_to_string(alone[0].column(0), 0).unwrap(), "0");
}

#[test]
fn sorted_lists() {
    is_repaired(&[("SELECT array_sort([NULL, 1])[1]", "1")]);
}

#[test]
fn text_beside_numbers() {
    is_repaired(&[("SELECT count(*) FROM t WHERE x > '1.5'", "1")]);
}

#[test]
fn percentile() {
    is_repaired(&[("SELECT percentile_cont(value * 1073741824, 1.0 / 1073741824) FROM range(2)", "1.0")]);
}

#[test]
fn list_length() {
    is_repaired(&[("SELECT length(['main', 'parse'])", "2")]);
}

#[test]
fn join_conditions() {
    let sql = "WITH v AS (SELECT y AS z FROM u) SELECT count(*) FROM t JOIN u ON x = y AND EXISTS (SELECT 1 FROM v WHERE z = y)";
    is_repaired(&[(sql, "3")]);
}

#[test]
fn total_filters() {
    is_repaired(&[("SELECT count(*) FROM (SELECT 'a' AS kind, count(*) FROM t) WHERE kind = 'b'", "0")]);
}

#[test]
fn union_names() {
    is_repaired(&[(
        "SELECT x AS a, x AS b FROM t WHERE false UNION ALL (SELECT x AS b, 0 AS a FROM t ORDER BY 1 LIMIT 1)",
        "1",
    )]);
}

#[test]
fn padded_nulls() {
    for rows in [
        "t WHERE x = 1 GROUP BY ROLLUP (x)",
        "(SELECT x FROM range(3) LEFT JOIN (SELECT y, 1 AS x FROM u) v ON y = value)",
    ] {
        let first =
            |nulls| format!("SELECT coalesce(x, 0) FROM (SELECT x FROM {rows} ORDER BY x NULLS {nulls} LIMIT 1)");
        let queries = ["FIRST", "LAST"].map(first);
        assert_eq!(queries.each_ref().map(|sql| with_tables().lines(sql).concat()), ["0", "1"]);
        assert_ne!(queries.map(|sql| without_repairs(&sql).unwrap()), ["0", "1"], "{rows}");
    }
}

#[test]
fn unsound_rules() {
    let sides = "(SELECT y AS k, y AS s FROM u) a RIGHT JOIN (SELECT value AS k, value + 1 AS s FROM range(5) WHERE value > 0) b";
    is_repaired(&[
        ("SELECT count(*) FILTER (WHERE n = 99) FROM (SELECT count(*) AS n FROM t)", "0"),
        (&format!("SELECT count(*) FROM {sides} ON a.k = b.k WHERE a.s = b.s OR b.s = 99"), "0"),
    ]);
}

#[test]
fn distinct_from() {
    is_repaired(&[
        ("SELECT count(*) FROM t WHERE x > 1 IS DISTINCT FROM false AND x = 1", "0"),
        ("SELECT count(*) FROM t WHERE x = 2 AND NOT x IS NOT DISTINCT FROM 2 OR x = 1", "3"),
    ]);
}

#[test]
fn unnest_keys() {
    is_repaired(&[("SELECT count(*) FROM (SELECT DISTINCT k FROM items)", "2")]);
    assert_eq!(with_tables().lines("SELECT k, count(*) FROM items GROUP BY k ORDER BY k"), ["0 2", "1 2"]);
}

#[test]
fn named_windows() {
    is_repaired(&[("SELECT count(*) OVER (w ORDER BY x) FROM t WINDOW w AS (PARTITION BY x) ORDER BY x DESC", "1")]);
}

#[test]
fn namesakes() {
    is_repaired(&[("SELECT count(*) FROM t JOIN other.t ON t.x = other.t.x", "1")]);
}

#[test]
fn order_by_position() {
    is_repaired(&[("SELECT sum(x) / 2, x FROM t GROUP BY 2 ORDER BY 1", "1")]);
}

#[test]
fn addresses() {
    is_repaired(&[
        ("SELECT CAST(1 AS BIGINT UNSIGNED) - CAST(3 AS BIGINT UNSIGNED)", "-2"),
        ("SELECT CAST(7 AS BIGINT UNSIGNED) / 2", "3"),
    ]);
}

#[test]
fn using() {
    is_repaired(&[("SELECT count(x) FROM t FULL JOIN (SELECT 7 AS x) v USING (x)", "5")]);
}

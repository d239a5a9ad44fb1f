//! `USING` and `NATURAL` mean what the standard says, with `*` in DuckDB's order.

use super::{check, db};

#[test]
fn a_merged_column_has_one_value_in_every_clause() {
    check(
        &db(),
        &[
            ("SELECT k, a.k, b.k FROM a FULL JOIN b USING (k) WHERE k <> 2 ORDER BY 1", "1 1 NULL | 3 NULL 3"),
            ("SELECT k, a.k FROM a JOIN b USING (k)", "2 2"),
            ("SELECT k FROM a RIGHT JOIN b USING (k) ORDER BY k", "2 | 3"),
            ("SELECT x, y FROM a JOIN b USING (k) WHERE k = 2", "a2 b2"),
            (
                "SELECT k, y, z FROM a FULL JOIN b USING (k) FULL JOIN c USING (k) WHERE k > 2 ORDER BY k",
                "3 b3 c3 | 4 NULL c4",
            ),
            ("SELECT k, count(*) FROM a FULL JOIN b USING (k) GROUP BY k HAVING k > 1 ORDER BY k DESC", "3 1 | 2 1"),
            ("SELECT k FROM a FULL JOIN b USING (k) WHERE k IN (SELECT k FROM c)", "3"),
            ("SELECT z FROM a FULL JOIN b USING (k) JOIN (SELECT k AS key, z FROM c) d ON k = key", "c3"),
            ("SELECT k FROM a NATURAL FULL JOIN b ORDER BY a.k DESC", "2 | 1 | 3"),
            ("SELECT k FROM a FULL JOIN (b FULL JOIN c USING (k)) USING (k) ORDER BY 1", "1 | 2 | 3 | 4"),
            ("SELECT y FROM a JOIN b USING (k) FULL JOIN (SELECT 'b9' AS y) d USING (y) ORDER BY y", "b2 | b9"),
            ("SELECT 0 AS p, 0 AS q UNION ALL SELECT k, k FROM a JOIN b USING (k) ORDER BY 1", "0 0 | 2 2"),
            ("SELECT k, n FROM a JOIN b USING (k), LATERAL (SELECT count(*) AS n FROM c WHERE c.k = a.k) d", "2 0"),
            (
                "SELECT x FROM a WHERE k IN (SELECT b.k FROM b, LATERAL (SELECT count(*) FROM c WHERE c.k = b.k) d)",
                "a2",
            ),
            ("SELECT * FROM a SEMI JOIN b USING (k)", "2 a2"),
        ],
    );
}

#[test]
fn order_by_takes_an_output_column_before_the_merged_one() {
    check(
        &db(),
        &[
            ("SELECT b.k FROM a LEFT JOIN b USING (k) ORDER BY k", "2 | NULL"),
            ("SELECT b.k FROM a LEFT JOIN b USING (k) ORDER BY k + 0", "NULL | 2"),
            ("SELECT b.k, a.k FROM a LEFT JOIN b USING (k) ORDER BY k", "NULL 1 | 2 2"),
            ("SELECT -k AS k FROM a FULL JOIN b USING (k) ORDER BY k", "-3 | -2 | -1"),
        ],
    );
}

#[test]
fn star_has_the_merged_column_once_in_the_left_sides_place() {
    let db = db();
    for join in ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"] {
        let rows = db.query(&format!("SELECT * FROM (SELECT x, k FROM a) z {join} b USING (k) WHERE k = 2"));
        assert_eq!((rows.columns.join(" "), rows.lines()), ("x k y".into(), vec!["a2 2 b2".into()]), "{join}");
    }
    check(
        &db,
        &[
            ("SELECT * FROM (SELECT k FROM a) FULL JOIN (SELECT k FROM b) USING (k) ORDER BY 1", "1 | 2 | 3"),
            ("SELECT * FROM b NATURAL LEFT JOIN a ORDER BY k", "2 b2 a2 | 3 b3 NULL"),
            ("SELECT * EXCLUDE (x) REPLACE (k * 10 AS k) FROM a RIGHT JOIN b USING (k) ORDER BY y", "20 b2 | 30 b3"),
            ("SELECT b.* FROM a LEFT JOIN b USING (k) ORDER BY x", "NULL NULL | 2 b2"),
            ("SELECT j.k, j.z FROM (b RIGHT JOIN c USING (k)) j ORDER BY 1", "3 c3 | 4 c4"),
        ],
    );
}

#[test]
fn tables_of_one_name_in_two_schemas_stay_apart() {
    let db = db();
    db.query("CREATE SCHEMA other");
    db.query("CREATE VIEW other.a AS SELECT * FROM b");
    check(&db, &[("SELECT k, a.x, other.a.y FROM a LEFT JOIN other.a USING (k) ORDER BY k", "1 a1 NULL | 2 a2 b2")]);
}

#[test]
fn a_key_that_is_missing_or_in_doubt_is_named() {
    assert!(db().error("SELECT * FROM a JOIN b USING (x)").contains("right side of USING has no column 'x'"));
    assert!(db().error("SELECT * FROM a CROSS JOIN b JOIN c USING (k)").contains("hint: say which"));
}

#[test]
fn a_subquery_reads_a_merged_column_by_its_bare_name() {
    let db = db();
    db.query("CREATE VIEW d AS SELECT k AS n FROM c");
    let both = "SELECT k FROM a FULL JOIN b USING (k)";
    check(
        &db,
        &[
            (&format!("{both} WHERE EXISTS (SELECT 1 FROM d WHERE n = k)"), "3"),
            (&format!("{both} WHERE EXISTS (WITH e AS (SELECT n FROM d) SELECT 1 FROM e WHERE n = k)"), "3"),
            (&format!("{both} WHERE EXISTS (SELECT 1 FROM (SELECT n FROM d WHERE n = k) e)"), "3"),
            (&format!("{both} WHERE EXISTS (SELECT 1 FROM c WHERE k = 4) ORDER BY k"), "1 | 2 | 3"),
            (&format!("{both} WHERE EXISTS (SELECT 1 FROM b JOIN c USING (k) WHERE k = 3) ORDER BY k"), "1 | 2 | 3"),
            ("SELECT (SELECT max(n) FROM d WHERE n = k + 1) FROM a JOIN b USING (k)", "3"),
            ("SELECT m FROM a RIGHT JOIN b USING (k), LATERAL (SELECT n AS m FROM d WHERE n = k) e", "3"),
            ("SELECT k FROM a FULL JOIN b USING (k) GROUP BY k HAVING k IN (SELECT n FROM d WHERE n = k)", "3"),
        ],
    );
}

//! Addresses, running sums, overflow and percentiles.

use perfql_tests::{Db, Scratch, fixtures};

use super::{check, db};

#[test]
fn arithmetic_on_addresses_gives_whole_numbers_that_do_not_wrap() {
    let db = db();
    db.query("CREATE VIEW code AS SELECT 0xffffffff81000fff AS high, 0x1008 AS low, 4096 AS page");
    check(
        &db,
        &[
            (
                "SELECT high / 4096, high / page, high / 0x1000 AS by_hex, low / -16 FROM code",
                "4503599626850304 4503599626850304 4503599626850304 -256",
            ),
            (
                "SELECT low - high, high - low, abs(low - high) FROM code",
                "-18446744071578845175 18446744071578845175 18446744071578845175",
            ),
            ("SELECT (high - low) / page, (low + 1) / 16, low / 16.0 FROM code", "4503599626850303 256 256.5"),
            ("SELECT d / 2 FROM (SELECT low - 0x100b AS d FROM code)", "-1"),
            (
                "SELECT to_hex(high - low), (high - low) & 255, (high - low) >> 60, to_hex(-1) FROM code",
                "ffffffff80fffff7 247 15 ffffffffffffffff",
            ),
            ("SELECT CAST(7 AS DECIMAL(38, 0)) / 2", "3.5000"),
        ],
    );
}

#[test]
fn running_sum_keeps_fractions_and_obeys_a_frame() {
    let sums = |call: &str| {
        db().lines(&format!("SELECT {call} FROM range(4) WINDOW w AS (ORDER BY value ROWS 1 PRECEDING) ORDER BY value"))
            .join(" ")
    };
    assert_eq!(sums("running_sum(0.5) OVER (ORDER BY value)"), "0.5 1.0 1.5 2.0");
    assert_eq!(sums("running_sum(value) OVER (ORDER BY value ROWS UNBOUNDED PRECEDING)"), "0 1 3 6");
    assert_eq!(sums("running_sum(value) OVER w"), "0 1 3 5");
    assert!(db().error("SELECT last_known(0.5) OVER (ORDER BY k) FROM a").contains("no fraction"));
    assert!(db().error("SELECT last_known(k) OVER (ORDER BY k ROWS 1 PRECEDING) FROM a").contains("takes no frame"));
}

#[test]
fn a_filter_that_a_scan_took_still_counts_when_it_folds_to_a_constant() {
    let scratch = Scratch::new();
    let db = Db::open([fixtures::write("two_events", &scratch)]);
    let counts = ["profile", "event"]
        .map(|column| format!("SELECT count(*) FROM samples WHERE {column} IN (CAST(NULL AS TEXT))"));
    check(&db, &counts.each_ref().map(|sql| (sql.as_str(), "0")));
}

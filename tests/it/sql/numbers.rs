//! Addresses, running sums, overflow and percentiles.

use perfql_tests::{Db, Event, Profile, Scratch, fixtures};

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
fn an_integer_that_overflows_is_an_error() {
    let db = db();
    db.query("CREATE TABLE big AS SELECT value AS n, 9223372036854775807 - value AS x FROM range(3)");
    for sql in [
        "SELECT 9223372036854775807 + 1",
        "SELECT x * x FROM (SELECT 4000000000 AS x)",
        "SELECT x + 1 FROM big",
        "SELECT -2 - x FROM big",
        "SELECT -(-1 - x) FROM big",
        "SELECT 0xffffffffffffffff + 0x1",
        "SELECT count(*) FROM big WHERE x * 2 > 0",
        "SELECT count(*) FROM big GROUP BY ROLLUP (x * 2)",
        "SELECT n FROM big ORDER BY x * 2",
        "SELECT k FROM a JOIN big ON k = big.x * 2",
        "SELECT * FROM (VALUES (9223372036854775807 * 2))",
        "SELECT sum(x) FROM big",
        "SELECT sum(DISTINCT x), count(*), avg(n) FROM big",
        "SELECT sum(x) FROM big GROUP BY n % 2",
        "SELECT sum(0xffffffffffffffff) FROM big",
        "SELECT sum(x) OVER () FROM big",
        "SELECT sum(x) OVER (ORDER BY n ROWS 1 PRECEDING) FROM big",
        "SELECT running_sum(x) OVER (ORDER BY n) FROM big",
    ] {
        let error = db.error(sql);
        assert!(error.contains("overflowed") && error.contains("hint: "), "{sql}: {error}");
    }
    assert!(db.error("SELECT abs(-1 - x) FROM big").contains("overflow"));
    check(
        &db,
        &[
            ("SELECT sum(CAST(x AS DECIMAL(38, 0))) FROM big", "27670116110564327418"),
            ("SELECT CASE WHEN n = 2 THEN x + 2 END FROM big ORDER BY 1 LIMIT 1", "9223372036854775807"),
            ("SELECT sum(x) FILTER (WHERE n > 0) FROM big GROUP BY n % 2 ORDER BY 1 LIMIT 1", "9223372036854775805"),
            ("SELECT sum(DISTINCT n / 2) OVER (ORDER BY n ROWS 1 PRECEDING) FROM big ORDER BY n", "0 | 0 | 1"),
        ],
    );
}

#[test]
fn the_totals_of_a_scan_do_not_wrap() {
    let scratch = Scratch::new();
    let mut profile = Profile::new([Event::cycles().callchains()]);
    (1000..1004).for_each(|time| _ = profile.sample(time, 10).stack(vec![0x1000]).period(1 << 62));
    let db = Db::open([profile.write(scratch.join("huge.data"))]);
    for from in ["samples", "samples JOIN frames USING (stack_id)"] {
        assert!(db.error(&format!("SELECT sum(period) FROM {from}")).contains("overflowed"), "{from}");
        assert_eq!(db.count(&format!("SELECT count(*) FROM {from}")), 4);
    }
}

#[test]
fn a_caret_is_xor_only_for_bits() {
    let db = db();
    for power in ["k ^ 2", "1.5 ^ k", "sum(k) ^ 2", "rank() OVER (ORDER BY k) ^ 2"] {
        assert!(db.error(&format!("SELECT {power} FROM a")).contains("power(a, b)"), "{power}");
    }
    check(&db, &[("SELECT 0xf0 ^ 0xff, 0xf0 ^ 1, CAST(6 AS BIGINT UNSIGNED) ^ 3", "15 241 5")]);
}

#[test]
fn nulls_sort_last_in_both_directions() {
    let rows = "FROM (VALUES (1), (NULL), (2)) v(n)";
    check(
        &db(),
        &[
            (&format!("SELECT n {rows} ORDER BY n DESC"), "2 | 1 | NULL"),
            (&format!("SELECT n {rows} ORDER BY n DESC NULLS FIRST"), "NULL | 2 | 1"),
            (&format!("SELECT first_value(n ORDER BY n DESC) {rows}"), "2"),
            (&format!("SELECT n {rows} QUALIFY rank() OVER (ORDER BY n DESC) = 1"), "2"),
            ("SELECT array_sort([2, NULL, 1])[1], array_sort([1, NULL, 2], 'DESC')[1]", "1 2"),
        ],
    );
}

#[test]
fn a_percentile_keeps_its_digits() {
    let rows = "FROM (VALUES (1, 0), (1, 1073741824), (1, 1073741824), (1, NULL)) v(g, n)";
    // The place is 2^-30 of the way from the first value to the second.
    let percentile = "percentile_cont(n, 1.0 / 2147483648)";
    check(
        &db(),
        &[
            (&format!("SELECT {percentile} {rows}"), "1.0"),
            (&format!("SELECT {percentile} {rows} GROUP BY g"), "1.0"),
            (&format!("SELECT DISTINCT {percentile} OVER () {rows}"), "1.0"),
            (&format!("SELECT quantile_cont(DISTINCT n, 0.5), avg(g) {rows}"), "536870912.0 1.0"),
            (&format!("SELECT percentile_cont(0.75) WITHIN GROUP (ORDER BY n DESC) {rows}"), "536870912.0"),
            (&format!("SELECT {percentile} {rows} WHERE g = 2"), "NULL"),
        ],
    );
}

#[test]
fn seconds_since_the_epoch_are_the_same_instant_in_any_zone() {
    let db = db();
    db.query("SET datafusion.execution.time_zone = '+05:00'");
    for call in [
        "to_timestamp(k)",
        "to_timestamp(1)",
        "to_timestamp(k * 1.0)",
        "to_timestamp_millis(k * 1000)",
        "from_unixtime(k)",
    ] {
        check(&db, &[(&format!("SELECT date_part('epoch', {call}) FROM a WHERE k = 1"), "1.0")]);
    }
}

#[test]
fn a_filter_that_a_scan_took_still_counts_when_it_folds_to_a_constant() {
    let scratch = Scratch::new();
    let db = Db::open([fixtures::write("two_events", &scratch)]);
    let counts = ["profile", "event"]
        .map(|column| format!("SELECT count(*) FROM samples WHERE {column} IN (CAST(NULL AS TEXT))"));
    check(&db, &counts.each_ref().map(|sql| (sql.as_str(), "0")));
}

#[test]
fn seconds_since_1970_are_one_instant_in_any_zone() {
    for seconds in ["3600", "3600.0"] {
        let hour =
            format!("SELECT CAST(extract(hour FROM to_timestamp({seconds}) AT TIME ZONE 'Asia/Tokyo') AS BIGINT)");
        assert_eq!(Db::open([""; 0]).count(&hour), 10);
    }
}

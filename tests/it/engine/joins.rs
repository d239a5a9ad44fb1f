//! A join builds its hash table on the smaller side, whichever is written first.

use perfql_engine::SessionOptions;
use perfql_tests::{Db, Event, Profile, Scratch};

#[test]
fn samples_join_a_small_table_within_little_memory_in_either_order() {
    const SAMPLES: u64 = 200_000;
    let scratch = Scratch::new();
    let mut profile = Profile::new([Event::cpu_clock()]);
    (0..SAMPLES).for_each(|number| _ = profile.sample(number + 1, 1 + (number / 50 % 20) as i32));
    let options = SessionOptions { memory_limit: Some(2 << 20), partitions: Some(2), ..SessionOptions::default() };
    let db = Db::with(options, [profile.write(scratch.join("wide.data"))]);
    let join = |tables: String| format!("SELECT count(time + period) FROM {tables} USING (profile, utid)");
    let totals = "(SELECT profile, utid, sum(period) AS total FROM samples GROUP BY ALL) t";
    for small in ["threads", totals] {
        assert_eq!(db.count(&join(format!("samples JOIN {small}"))), SAMPLES as i64);
        assert_eq!(db.count(&join(format!("{small} JOIN samples"))), SAMPLES as i64);
    }
    for tables in ["samples JOIN runs USING (profile) JOIN threads", "threads JOIN (samples JOIN runs USING (profile))"]
    {
        assert_eq!(db.count(&join(tables.into())), SAMPLES as i64);
    }
    db.query("SET datafusion.optimizer.join_reordering = false");
    assert!(db.error(&join("samples JOIN threads".into())).contains("raise --memory-limit"));
}

#[test]
fn a_window_over_a_join_is_taken_to_be_as_large_as_that_join() {
    let scratch = Scratch::new();
    let mut profile = Profile::new([Event::cpu_clock()]);
    (1..2000).for_each(|time| _ = profile.sample(time, 1));
    let db = Db::open([profile.write(scratch.join("test.data"))]);
    let ranked = "SELECT profile, utid, rank() OVER (ORDER BY time) AS place FROM runs JOIN samples USING (profile)";
    let sql = format!("EXPLAIN SELECT comm, place FROM threads JOIN ({ranked}) r USING (profile, utid)");
    let plan = db.query(&sql).rows.pop().unwrap().concat();
    assert!(plan.find("table=threads").unwrap() < plan.find("table=samples").unwrap(), "{plan}");
}

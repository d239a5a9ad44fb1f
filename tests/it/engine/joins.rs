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
    db.query("SET datafusion.optimizer.join_reordering = false");
    assert!(db.error(&join("samples JOIN threads".into())).contains("raise --memory-limit"));
}

//! Waits, wake-ups, the critical path, and the answers that are built on them.

mod answers;
mod gains;
mod live;
mod requests;
mod shapes;
mod simulated;
mod simulator;
mod unprivileged;

use perfql_tests::Db;

/// In each profile with switches the path's segments touch, and both they and `wall_time` add up to the run.
#[track_caller]
fn assert_adds_up(db: &Db) {
    let faults = db.lines(
        "WITH segments AS (
           SELECT profile, time, duration, lead(time) OVER (PARTITION BY profile ORDER BY time) AS next FROM critical_path
         ), paths AS (
           SELECT profile, min(time) AS first, sum(duration) AS total, count(*) FILTER (WHERE time + duration <> next) AS breaks
           FROM segments GROUP BY 1
         ), walls AS (SELECT profile, sum(wall) AS wall, min(wall) AS least FROM wall_time GROUP BY 1)
         SELECT r.profile, end_time - start_time, wall, total, breaks
         FROM runs r JOIN profiles f ON f.profile = r.profile
         LEFT JOIN walls w ON w.profile = r.profile LEFT JOIN paths p ON p.profile = r.profile
         WHERE has_switches AND end_time > start_time
           AND (wall = end_time - start_time AND least > 0
                AND (NOT has_wakeups OR (first = start_time AND total = wall AND breaks = 0))) IS NOT TRUE",
    );
    assert_eq!(faults, [""; 0]);
}

#[test]
#[ignore = "needs the public profiles"]
fn the_time_of_every_public_profile_with_switches_adds_up() {
    let opened = perfql_tests::corpus_files().into_iter().map(|path| Db::open([path]));
    let with_switches = opened.filter(|db| db.count("SELECT count(*) FROM profiles WHERE has_switches") == 1);
    assert!(with_switches.inspect(assert_adds_up).count() > 0);
}

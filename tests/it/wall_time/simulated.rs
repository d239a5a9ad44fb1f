//! Random schedules, whose truth is the simulator's.

use std::collections::BTreeSet;

use perfql_perfdata::RecordKind;
use perfql_tests::{Db, Layout, Scratch};

use super::assert_adds_up;
use super::simulator::{MAIN, Recorder, Segment, Simulation, program};

const WAITS: &str = "SELECT w.tid, time, cause, CASE WHEN cause <> 'outside' THEN t.tid END AS waker
                     FROM waits w LEFT JOIN threads t ON t.utid = w.waker_utid";

/// Joins each segment to the next if they are alike.
fn merged(segments: impl IntoIterator<Item = Segment>) -> Vec<Segment> {
    let segments: Vec<_> = segments.into_iter().collect();
    segments.chunk_by(|a, b| a.1 == b.1).map(|alike| alike[alike.len() - 1].clone()).collect()
}

fn path(db: &Db, source: &str) -> Vec<Segment> {
    let rows = db.query(&format!("SELECT time + duration AS until, tid, state, cause FROM {source} ORDER BY time"));
    merged(rows.rows.iter().map(|row| (row[0].parse().unwrap(), row[1..].join(" "))))
}

#[test]
fn the_path_and_the_waits_of_a_random_schedule_are_the_simulators() {
    let scratch = Scratch::new();
    let (program, mut seen) = (program(&scratch), BTreeSet::new());
    for (seed, recorder) in (0..24).zip([Recorder::Switches, Recorder::Namespace, Recorder::Tracepoints].repeat(8)) {
        let mut truth = Simulation::run(&program, seed, recorder);
        let db = Db::open([truth.profile.write_as(scratch.join(format!("{seed}.data")), Layout::OUT_OF_ORDER)]);
        truth.waits.sort();
        assert_eq!(db.sorted_lines(WAITS), truth.waits, "seed {seed}, {recorder:?}");
        let true_path = merged(truth.path);
        assert_eq!(path(&db, "critical_path"), true_path, "seed {seed}, {recorder:?}");
        assert_eq!(path(&db, &format!("critical_path_of({MAIN})")), true_path, "seed {seed}, {recorder:?}");
        assert_eq!(
            db.sorted_lines("SELECT tid, state, cause, sum(wall) FROM wall_time GROUP BY ALL"),
            db.sorted_lines("SELECT tid, state, cause, sum(duration) FROM critical_path GROUP BY ALL"),
        );
        assert_adds_up(&db);
        seen.extend(truth.waits.iter().map(|wait| wait.split(' ').nth(2).unwrap().to_string()));
    }
    assert_eq!(Vec::from_iter(seen), ["exit", "interrupt", "outside", "thread", "unknown"]);
}

#[test]
fn a_part_of_a_path_tiles_the_times_that_were_asked_for() {
    let scratch = Scratch::new();
    let truth = Simulation::run(&program(&scratch), 1, Recorder::Switches);
    let db = Db::open([truth.profile.write(scratch.join("a.data"))]);
    let (start, end) = (5_000_001, truth.path.last().unwrap().0);
    let expected = merged(truth.path.into_iter().filter(|(until, _)| *until > start));
    assert_eq!(path(&db, &format!("critical_path_of({MAIN}, {start}, {end})")), expected);
    let totals = format!("SELECT min(time), sum(duration) FROM critical_path_of({MAIN}, {start}, 9000000)");
    assert_eq!(db.lines(&totals), ["5000001 3999999"]);
}

#[test]
fn lost_records_give_unknown_and_a_warning_and_never_a_wrong_cause() {
    let scratch = Scratch::new();
    let program = program(&scratch);
    for seed in 0..12 {
        let mut truth = Simulation::run(&program, seed, Recorder::Switches);
        for start in [6_000_000, 15_000_000] {
            let gap = start..start + 1_500_000;
            let is_kept = |kind| [RecordKind::FORK, RecordKind::EXIT].contains(&kind) && seed % 2 == 0;
            truth.profile.entries.retain(|entry| !gap.contains(&entry.time) || is_kept(entry.kind));
            // A CPU's buffer drops all of its records, so what is kept comes from another CPU.
            truth.profile.entries.iter_mut().filter(|entry| gap.contains(&entry.time)).for_each(|it| it.cpu = 1);
            truth.profile.lost(gap.end, MAIN, 30);
        }
        truth.profile.entries.sort_by_key(|entry| entry.time);
        let db = Db::open([truth.profile.write(scratch.join(format!("{seed}.data")))]);
        let known = db.lines(&format!("{WAITS} WHERE cause <> 'unknown'"));
        let wrong: Vec<_> = known.iter().filter(|wait| !truth.waits.contains(wait)).collect();
        assert!(wrong.is_empty() && known.len() > 10, "seed {seed}: {wrong:?} of {}", known.len());
        for table in ["waits", "wall_time", "critical_path"] {
            assert!(db.query(&format!("SELECT cause FROM {table}")).warns_of("records are missing"), "{table}");
        }
        assert_adds_up(&db);
    }
}

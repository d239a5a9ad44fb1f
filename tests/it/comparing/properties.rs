//! What holds for any two profiles.

use perfql_tests::{Db, Profile, Program, Scratch, branch, corpus_files, fixtures};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::write_pair;

/// Short paths among few places, so that they loop and coincide. Some ends have no line, or no mapping.
fn random_profile(app: &Program, random: &mut StdRng) -> Profile {
    let places = [app.address("hash"), app.address("parse"), app.address("parse") + 1, app.address("_start"), 0xdead];
    let mut profile = Profile::new([perfql_tests::Event::cycles().branches().callchains()]);
    profile.launch(1, app);
    for time in 1..=150 {
        let length = random.random_range(0..4) * random.random_range(1..4);
        let mut place = || places[random.random_range(0..places.len())];
        let branches: Vec<_> = (0..length).map(|_| branch(places[0], place(), time as u16 % 7)).collect();
        let stack = [place(), place(), place()];
        profile.sample(time, 1).stack(stack).branches(branches).period(random.random_range(1..1000));
    }
    profile
}

fn assert_equals_itself(db: &Db, profile: &str, options: &str) {
    let sql = format!(
        "SELECT section, bool_and(old_hits = new_hits AND old_cycles IS NOT DISTINCT FROM new_cycles), round(sum(old_hits), 6)
         FROM stream_diff('{profile}', '{profile}'{options}) GROUP BY event, section"
    );
    let lines = db.lines(&sql);
    assert!(
        !lines.is_empty() && lines.iter().all(|line| line == "matched true 100.0"),
        "{profile}{options}: {lines:?}"
    );
}

#[test]
fn self_comparison_matches_swapping_swaps_and_hits_sum_to_100() {
    let options = ["", ", depth => 2, key => 'function'", ", depth => 0, key => 'relative'", ", kind => 'stacks'"];
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    for ((seed, options), settings) in (0..).zip(options).zip(perfql_tests::every_setting()) {
        let mut random = StdRng::seed_from_u64(seed);
        let db = Db::with(
            settings,
            write_pair(&scratch, &random_profile(&app, &mut random), &random_profile(&app, &mut random)),
        );
        assert_equals_itself(&db, "old", options);

        let figures = |side: &str| format!("round({side}_hits, 9) AS {side}_hits, round({side}_cycles, 9)");
        let (old, new) = (figures("old"), figures("new"));
        let forward = db.query(&format!(
            "SELECT section, stream_key, rank, {old}, {new} FROM stream_diff('old', 'new'{options}) ORDER BY 2"
        ));
        let backward = db.lines(&format!(
            "SELECT CASE section WHEN 'old_only' THEN 'new_only' WHEN 'new_only' THEN 'old_only' ELSE section END,
                    stream_key, rank, {new}, {old}
             FROM stream_diff('new', 'old'{options}) ORDER BY 2"
        ));
        assert_eq!(forward.lines(), backward, "seed {seed}");
        for section in ["matched", "old_only", "new_only"] {
            assert!(options.contains("depth => 2") || forward.rows.iter().any(|row| row[0] == section), "seed {seed}");
        }
        for side in ["old_hits", "new_hits"] {
            let total: f64 = forward.column::<String>(side).iter().filter_map(|hits| hits.parse::<f64>().ok()).sum();
            assert!((total - 100.0).abs() < 1e-6, "seed {seed}: {side} add up to {total}");
        }
    }
}

#[test]
#[ignore = "needs the corpus"]
fn every_corpus_file_with_branches_or_stacks_matches_itself() {
    let mut with_branches = 0;
    for path in corpus_files() {
        let db = Db::open([&path]);
        if db.count("SELECT count(*) FROM events WHERE has_branches OR has_stacks") > 0 {
            with_branches += db.count("SELECT count(*) FROM branches").min(1);
            assert_equals_itself(&db, &db.session.profile_names()[0], "");
        }
    }
    assert_eq!(with_branches, 3);
}

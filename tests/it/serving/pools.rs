//! Reports over a whole fleet.

use std::fs;

use perfql_tests::{Event, Profile, Scratch, fixtures};

use crate::perfql;

/// The same event under two names: `render` has 100 in one profile, and `parse` 300 in the other.
fn two_hosts(scratch: &Scratch) {
    let app = fixtures::app(scratch);
    for (file, name, stack, period) in
        [("a", "cpu-clock", ["render", "serve"], 100), ("b", "cpu-clock:u", ["parse", "serve"], 300)]
    {
        let mut profile = Profile::new([Event { name: name.into(), ..Event::cpu_clock().callchains() }]);
        profile.launch(10, &app);
        profile.sample(1000, 10).period(period).stack(fixtures::stack(&app, &stack));
        profile.write(scratch.join(format!("{file}.data")));
    }
}

#[test]
fn shares_are_of_the_whole_pool_by_event_name() {
    let scratch = Scratch::new();
    two_hosts(&scratch);
    let run = |words: &str| perfql().dir(&scratch).words(words);
    let shares = |words: &str, share: &str| {
        let rows = run(words).csv();
        Vec::from_iter(rows.column::<String>("symbol").into_iter().zip(rows.column::<f64>(share)))
    };
    let expected = [("serve", 100.0), ("parse", 75.0), ("render", 25.0)].map(|(name, share)| (name.to_owned(), share));
    assert_eq!(shares("*.data -f hot_functions --set pooled=true", "percent"), expected[1..]);
    assert_eq!(shares("*.data -f children --set pooled=true", "percent"), expected);
    assert_eq!(shares("report --pooled --no-children -s sym *.data", "overhead"), expected[1..]);
    assert_eq!(shares("report --pooled -s sym -i a.data b.data", "overhead_children"), expected);
    assert_eq!(run("*.data -f hot_functions").csv().column::<f64>("percent"), [100.0; 2]);
    let text = run("report --pooled a.data b.data").succeeds().stdout;
    assert!(text.contains("--75.00%--parse") && text.matches("of event").count() == 1, "{text}");
    assert!(run("report a.data b.data").exits_with(2).stderr.contains("--pooled"));
    assert_eq!(
        run("*.data").query("SELECT count(*) FROM report(pooled => true, comms => 'app', sort => 'comm')").lines(),
        ["1"]
    );
}

#[test]
fn a_pool_of_two_copies_has_the_shares_of_one() {
    let scratch = Scratch::new();
    let poolable = perfql_queries::REPORTS.iter().filter(|report| report.text.contains("$pooled = false"));
    let mut with_rows = 0;
    for report in poolable {
        let fixture = if report.name == "memory_levels" { "memory" } else { "timeline" };
        let one = fixtures::write(fixture, &scratch);
        let copy = one.with_extension("copy");
        fs::copy(&one, &copy).unwrap();
        let alone = perfql().arg(&one).args(["-f", report.name]).csv();
        let pooled = perfql().args([one, copy]).args(["-f", report.name, "--set", "pooled=true"]).csv();
        let column = if report.name == "gains" {
            "at_most"
        } else if report.name == "syscalls" {
            "p50_ms"
        } else {
            "percent"
        };
        let percents =
            |rows: &perfql_tests::Rows| rows.column::<String>(column).into_iter().map(|it| it.parse().unwrap_or(0.0));
        assert_eq!(alone.rows.len(), pooled.rows.len(), "{}", report.name);
        assert!(
            percents(&alone).zip(percents(&pooled)).all(|(a, b): (f64, f64)| (a - b).abs() < 1e-9),
            "{alone:?}\n{pooled:?}"
        );
        with_rows += usize::from(!alone.rows.is_empty());
    }
    assert!(with_rows >= 12, "{with_rows}");
}

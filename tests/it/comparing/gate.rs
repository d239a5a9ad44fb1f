//! The judgement of whole runs: `run_diff`, the gate, and fleets.

use std::fs;

use perfql_tests::{Db, Event, Profile, Program, Run, Scratch, fixtures};

use crate::perfql;

const MS: u64 = 1_000_000;

type Work<'a> = &'a [(&'a str, u64)];

/// A command that begins at `second`, and spends so many milliseconds in each function, or asleep.
fn run(app: &Program, second: u64, work: Work) -> Profile {
    let mut profile = Profile::new([Event::cpu_clock().switches().with(|attr| attr.period = MS)]);
    let mut now = second * 1000;
    profile.exec(now * MS, 10, app);
    for &(function, ms) in work {
        if function == "asleep" {
            profile.switch_out(now * MS, 10);
            profile.switch_in((now + ms) * MS, 10);
        } else {
            (now..now + ms).for_each(|ms| _ = profile.sample(ms * MS + 1, 10).ip(app.address(function)));
        }
        now += ms;
    }
    profile.exit(now * MS, 10);
    profile
}

#[derive(Clone, Copy)]
enum Order {
    Turns,
    Batches,
}

/// Writes `old/` and `new/`. Each side's runs differ by a few milliseconds.
fn sides(runs: u64, order: Order, old: Work, new: Work) -> Scratch {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    for ((side, folder), work) in (0..).zip(["old", "new"]).zip([old, new]) {
        fs::create_dir(scratch.join(folder)).unwrap();
        for number in 0..runs {
            let place = if let Order::Turns = order { 2 * number + side } else { side * runs + number };
            run(&app, 10 + 10 * place, &[work, &[("hash", 2 * number)]].concat())
                .write(scratch.join(format!("{folder}/{number}.data")));
        }
    }
    scratch
}

fn gate(scratch: &Scratch) -> Run {
    perfql().dir(scratch).words("old=old new=new -f regression_gate")
}

#[track_caller]
fn assert_says(run: Run, status: i32, words: &str) {
    let output = run.exits_with(status);
    assert!(output.stderr.contains(words) || output.stdout.contains(words), "{}{}", output.stdout, output.stderr);
}

const USUAL: Work = &[("parse", 300), ("render", 300)];

#[test]
fn a_slower_release_fails_and_functions_explain_it() {
    let scratch = sides(4, Order::Turns, USUAL, &[("parse", 300), ("render", 300), ("walk", 60)]);
    assert_says(
        gate(&scratch),
        3,
        "wall-clock time +10.0% (603.0 to 663.0 ms), CPU time +10.0% (603.0 to 663.0 ms); grown most: walk +10.0%",
    );
    gate(&scratch).words("--set max_percent=12").succeeds();
    let markdown = perfql().dir(&scratch).words("old=old new=new -f comparison --format markdown").succeeds().stdout;
    assert!(markdown.contains("| walk | 0 ms | 60 ms | new | +10.0% |"), "{markdown}");
}

#[test]
fn the_noise_of_a_whole_run_is_what_students_t_gives() {
    let scratch = sides(4, Order::Turns, USUAL, USUAL);
    let noise: f64 =
        perfql().dir(&scratch).words("old new").query("SELECT noise / 1e6 FROM run_diff('old', 'new') LIMIT 1").value();
    // 0, 2, 4 and 6 ms have the variance 20/3. Tables give t = 3.707 for 6 degrees of freedom and 1 in 200.
    let by_table = 3.707 * (20.0f64 / 3.0 / 2.0).sqrt();
    assert!((noise / by_table - 1.0).abs() < 0.02, "{noise} against {by_table}");
}

#[test]
fn a_release_that_is_no_slower_passes_whatever_was_renamed_unless_a_function_has_a_budget() {
    let scratch = sides(4, Order::Batches, USUAL, &[("walk", 300), ("render", 300)]);
    gate(&scratch).succeeds();
    assert_says(gate(&scratch).words("--set function_percent=5"), 3, "walk +49.8% of the old total");
    gate(&scratch).words("--set function_percent=5 --set function=render").succeeds();
    assert_says(
        gate(&scratch).words("--set function_percent=5 --set function=rendr"),
        4,
        "neither side has samples in rendr",
    );
    // More CPU time in place of a wait.
    gate(&sides(4, Order::Turns, &[("parse", 300), ("asleep", 300)], &[("parse", 400)])).succeeds();
}

#[test]
fn a_slowdown_of_everything_alike_counts_only_if_the_sides_took_turns() {
    let slower = &[("parse", 360), ("render", 360)];
    let scratch = sides(4, Order::Batches, USUAL, slower);
    assert_says(gate(&scratch), 4, "the machine may have drifted");
    assert_says(perfql().dir(&scratch).words("diff old new"), 0, "the sides did not take turns");
    assert_says(gate(&sides(4, Order::Turns, USUAL, slower)), 3, "wall-clock time +19.9%");
    for unlike in [[("parse", 420), ("render", 300)], [("parse", 600), ("asleep", 120)]] {
        gate(&sides(4, Order::Batches, USUAL, &unlike)).exits_with(3);
    }
}

#[test]
fn one_run_a_side_fails_on_growth_that_no_noise_explains_and_leaves_less_unjudged() {
    for (sleep, status) in [(0, 0), (20, 0), (90, 4), (5000, 3)] {
        gate(&sides(1, Order::Turns, USUAL, &[("parse", 300), ("asleep", sleep), ("render", 300)])).exits_with(status);
    }
}

#[test]
fn what_cannot_be_read_whole_does_not_pass() {
    let scratch = sides(4, Order::Turns, USUAL, USUAL);
    gate(&scratch).succeeds();
    let whole = fs::read(scratch.join("new/1.data")).unwrap();
    for (content, words) in [
        (&b"<html>403 Forbidden</html>"[..], "new/1.data is no readable profile"),
        (&whole[..whole.len() / 2], "new/1.data is cut short"),
        (&whole[..60], "cannot judge"),
    ] {
        scratch.write("new/1.data", content);
        assert_says(gate(&scratch), 4, words);
    }
    assert_says(perfql().dir(&scratch).words("old -f regression_gate"), 4, "not both open");
}

#[test]
fn a_regression_on_two_hosts_of_five_is_found_by_label_and_totals_are_sums() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    for (host, version, number) in itertools::iproduct!("abcde".chars(), [1, 2], 0..3) {
        let folder = scratch.join(format!("fleet/version={version}/host={host}"));
        let hook = if version == 2 && "bd".contains(host) { 150 } else { 0 };
        fs::create_dir_all(&folder).unwrap();
        run(&app, 10 + 20 * number + 10 * version, &[("parse", 200 + number), ("walk", hook)])
            .write(folder.join(format!("{number}.data")));
    }
    let diff = |flags| perfql().dir(&scratch).words("diff fleet --old version=1 --new version=2").words(flags);
    assert_says(diff(""), 0, "Total period of a run: 201000000 -> 261000000");
    let text = diff("--by host").succeeds().stdout;
    let headings = Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("# host=")));
    assert_eq!(
        headings,
        ["b: regression", "d: regression", "a: no clear change", "c: no clear change", "e: no clear change"]
    );
    assert_eq!(diff("--by host --top 1").csv().column::<String>("group_label"), ["b", "d", "a", "c", "e"]);
    assert_says(diff("--by rack"), 1, "no profile has the label rack");
    let gate = perfql()
        .dir(&scratch)
        .words("fleet/**/*.data -f regression_gate --set old=version=1 --set new=version=2 --set by=host");
    assert_says(gate, 3, "for host=b");

    let db = Db::open([""; 0]);
    db.session.open(&format!("{}/fleet/**/*.data", scratch.display())).unwrap();
    assert_eq!(db.count("SELECT count(*) FROM profiles WHERE in_profiles(profile, 'version=2,host=b')"), 3);
}

#[test]
fn functions_confirm_a_slowdown_that_a_slow_spell_has_blurred() {
    for (new, status) in
        [([("parse", 300), ("render", 300), ("walk", 60)], 3), ([("parse", 300), ("walk", 300), ("render", 0)], 0)]
    {
        let scratch = sides(4, Order::Turns, USUAL, &new);
        let spell = new.map(|(function, ms)| (function, ms * 3 / 2));
        run(&fixtures::app(&scratch), 40, &spell).write(scratch.join("new/1.data"));
        gate(&scratch).exits_with(status);
    }
}

#[test]
fn an_added_sleep_fails_on_a_machine_whose_speed_varies() {
    let scratch = sides(4, Order::Turns, USUAL, &[("parse", 300), ("asleep", 90), ("render", 300)]);
    run(&fixtures::app(&scratch), 30, &[("parse", 430), ("render", 430)]).write(scratch.join("old/1.data"));
    gate(&scratch).exits_with(3);
    assert_says(gate(&scratch).words("--set by=hots"), 4, "no profile has the label hots");
}

#[test]
fn a_diff_says_when_the_growth_is_in_waiting() {
    let says_so = |new: Work| {
        let scratch = sides(4, Order::Turns, &[("parse", 100), ("asleep", 100)], new);
        perfql().dir(&scratch).words("diff old new").succeeds().stdout.contains("threads waited more")
    };
    assert!(says_so(&[("parse", 100), ("asleep", 200)]));
    assert!(!says_so(&[("parse", 200), ("asleep", 100)]));
}

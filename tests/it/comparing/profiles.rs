//! `profile_diff` and plain `perfql diff`: what is a change, and what is noise.

use perfql_tests::{Db, Event, Profile, Program, Scratch, fixtures};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{diff, with_counts, write_pair};

fn run(app: &Program, [hash, parse, render]: [u64; 3]) -> Profile {
    with_counts(app, Event::cpu_clock(), &[("hash", hash), ("parse", parse), ("render", render)])
}

fn verdicts(old: [u64; 3], new: [u64; 3]) -> Vec<String> {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let db = Db::open(write_pair(&scratch, &run(&app, old), &run(&app, new)));
    db.lines("SELECT symbol, verdict FROM profile_diff('old', 'new') WHERE verdict IS NOT NULL ORDER BY rank")
}

#[test]
fn a_verdict_needs_both_the_share_and_the_amount_to_move_beyond_noise() {
    assert_eq!(verdicts([1000, 1000, 200], [1000, 1000, 600]), ["render regression"]);
    // The others' shares rise, but they are no slower.
    assert_eq!(verdicts([1000, 1000, 2000], [1000, 1000, 200]), ["render improvement"]);
    // A longer recording of the same thing.
    assert_eq!(verdicts([1000, 500, 200], [3000, 1500, 600]), [""; 0]);
    // The first case with a hundredth of the samples.
    assert_eq!(verdicts([10, 10, 2], [10, 10, 6]), [""; 0]);
    assert_eq!(verdicts([1000, 2000, 0], [1000, 500, 300]), ["render regression", "parse improvement"]);
}

#[test]
fn the_figures_are_those_worked_out_by_hand() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let [old, new] = write_pair(&scratch, &run(&app, [300, 100, 0]), &run(&app, [300, 600, 100]));
    // Equal periods make the variance p (1 - p) / n, and z is sqrt(2 ln 3000) = 4.0016.
    let expected = "\
# Wall-clock time: 0.0 -> 0.0 ms (+0.0 ms, +150.4%; noise 2.0 ms)
# CPU time:        0.4 -> 1.0 ms (+0.6 ms, +150.0%; noise 0.1 ms): regression
# One run a side cannot tell noise from change under 30%: record several in turns, with perfql compare.
#
# Event 'cpu-clock'
# Total period of a run: 400000 -> 1000000 ns
#
# Baseline     New    Delta   Noise  Ratio   Change  Verdict     Shared Object  Symbol
# ........  ......  .......  ......  .....  .......  ..........  .............  ......
#
    25.00%  60.00%  +35.00%  10.65%  6.000  +500000  regression  app            parse
     0.00%  10.00%  +10.00%   3.80%         +100000  regression  app            render
    75.00%  30.00%  -45.00%  10.43%  1.000       +0              app            hash
";
    let output = diff(&old, &new).succeeds();
    assert_eq!((&*output.stdout, &*output.stderr), (expected, ""));
    let rows = diff(&old, &new).words("--threshold 20 -s srcline").csv();
    assert_eq!(rows.column::<String>("srcline"), ["app.c:2", "app.c:1", "app.c:3"]);
    assert_eq!(rows.column::<String>("verdict"), ["regression", "NULL", "NULL"]);
}

#[test]
fn random_draws_from_one_distribution_get_no_verdict() {
    let scratch = Scratch::new();
    let mut random = StdRng::seed_from_u64(6);
    // Each event is a comparison of its own, by 60 threads of skewed weight, with periods that vary.
    let mut draw = || {
        let mut profile = Profile::new((0..25).map(|index| Event::new(&format!("e{index}"), 4, index)));
        for time in 0..50_000 {
            let thread = (60.0 * random.random::<f64>().powi(3)) as i32 + 1;
            profile.sample(time + 1, thread).event(time as usize % 25).period(random.random_range(1..30u64).pow(2));
        }
        profile
    };
    let db = Db::open(write_pair(&scratch, &draw(), &draw()));
    let rows = db.query("SELECT count(*) AS n, count(verdict) AS verdicts, max(abs(delta) / noise) AS worst FROM profile_diff('old', 'new', 'tid', 0)");
    assert_eq!((rows.column::<i64>("n"), rows.column::<i64>("verdicts")), (vec![1500], vec![0]));
    // Nor is the noise so wide that it hides everything.
    assert!((0.5..1.0).contains(&rows.column::<f64>("worst")[0]), "{rows:?}");
}

#[test]
fn several_runs_are_averaged_and_their_spread_counts_as_noise() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    for (folder, renders) in [("steady", &[1000, 1000, 1000][..]), ("erratic", &[0, 400, 2600]), ("new", &[1600, 1600])]
    {
        std::fs::create_dir(scratch.join(folder)).unwrap();
        for (number, &render) in renders.iter().enumerate() {
            run(&app, [2000, 0, render]).write(scratch.join(format!("{folder}/{number}.data")));
        }
    }
    let render = |old: &str| {
        let rows = diff(&scratch.join(old), &scratch.join("new")).words("-s symbol").csv();
        let row = rows.column::<String>("symbol").iter().position(|symbol| symbol == "render").unwrap();
        ["old_period", "new_period", "ratio", "verdict"].map(|name| rows.column::<String>(name)[row].clone()).join(" ")
    };
    assert_eq!(render("steady"), "1000000.0 1600000.0 1.6 regression");
    assert_eq!(render("erratic/*.data"), "1000000.0 1600000.0 1.6 NULL");
}

#[test]
fn lost_parallelism_shows_in_latency_alone() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let serial = with_counts(&app, Event::cpu_clock().switches(), &[("parse", 1000), ("render", 1000)]);
    let mut parallel = serial.clone();
    (2..5).for_each(|tid| _ = parallel.switch_in(1000, (1, tid)));
    let [old, new] = write_pair(&scratch, &parallel, &serial);
    let rows = diff(&old, &new).words("-s symbol").csv();
    assert_eq!(rows.column::<String>("verdict"), ["NULL"; 2]);
    assert_eq!(rows.column::<String>("latency_verdict").iter().filter(|verdict| *verdict != "NULL").count(), 1);
    let rows = diff(&old, &new).words("-s symbol --latency --top 1").csv();
    let figures = ["symbol", "old_latency", "new_latency", "latency_ratio", "latency_change", "latency_verdict"];
    assert_eq!(
        figures.map(|name| rows.column::<String>(name).concat()).join(" "),
        "render 20.0 50.0 4.0 750000.0 regression"
    );
    let text = diff(&old, &new).words("-s symbol --latency --top 1").succeeds().stdout;
    assert!(text.ends_with("4.000  +750000  regression  render\n"), "{text}");
}

#[test]
fn a_renamed_program_pairs_with_its_old_self() {
    let scratch = Scratch::new();
    let [before, after] = ["app.v1", "app.v2"].map(|name| Program::c(&scratch, name, fixtures::APP, &[]));
    let [old, new] = write_pair(&scratch, &run(&before, [5, 0, 0]), &run(&after, [5, 0, 0]));
    assert_eq!(
        Db::open([old, new]).lines("SELECT dso, symbol, delta FROM profile_diff('old', 'new')"),
        ["app.v2 hash 0.0"]
    );
}

#[test]
fn any_column_is_a_key_and_filters_hide_or_drop_as_in_a_report() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let [old, new] = write_pair(&scratch, &run(&app, [30, 10, 0]), &run(&app, [50, 100, 50]));
    let shares = |flags: &str, columns: usize| {
        diff(&old, &new).words(flags).csv().rows.iter().map(|row| row[1..=columns].join(" ")).collect::<Vec<_>>()
    };
    assert_eq!(shares("-s hostname,sym,socket -S parse", 5), ["testhost parse NULL 25.0 50.0"]);
    assert_eq!(shares("-s sym -S parse --percentage relative", 3), ["parse 100.0 100.0"]);
    assert_eq!(shares("-s sym --time 0%-20%", 3), ["hash 100.0 100.0"]);

    let calls = fixtures::write("calls", &scratch);
    assert_eq!(diff(&calls, &calls).words("--stream -S parse").csv().column::<f64>("old_hits"), [10.0]);
}

#[test]
fn the_totals_are_shown_whatever_top_leaves_out() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let [old, new] = write_pair(&scratch, &run(&app, [100, 100, 0]), &run(&app, [100, 100, 800]));
    let text = diff(&old, &new).words("--top 1").succeeds().stdout;
    assert!(text.contains("200000 -> 1000000"), "{text}");
    assert_eq!(text.lines().filter(|line| !line.starts_with('#')).count(), 1, "{text}");
}

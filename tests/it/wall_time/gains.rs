//! `what_if`, `gains` and the summary, on small runs whose truth can be worked out by hand.

use std::process::Command;

use perfql_tests::{Db, Event, Profile, Program, Scratch, Terminal, fixtures};

use super::answers::{MS, assert_has, burn, clock, job, on_job, stack};
use crate::perfql;

fn range(db: &Db, call: &str) -> String {
    db.lines(&format!("SELECT round(at_least / 1e6), round(at_most / 1e6) FROM {call}")).concat()
}

/// Threads 10 and 11 work side by side for 40 ms, in `parse` and `render`. Then 10 parses alone for 60 ms.
fn side_by_side(app: &Program, event: Event, has_switches: bool) -> Profile {
    let mut profile = Profile::new([event]);
    profile.exec(100 * MS, 10, app);
    profile.fork(100 * MS, 10, (10, 11));
    if has_switches {
        profile.switch_in(100 * MS, (10, 11));
    }
    burn(&mut profile, (10, 11), &stack(app, "render"), 100..140);
    profile.exit(140 * MS, (10, 11));
    burn(&mut profile, (10, 10), &stack(app, "parse"), 100..200);
    profile.exit(200 * MS, 10);
    profile
}

#[test]
fn time_alone_must_shrink_and_time_beside_other_work_may() {
    let scratch = Scratch::new();
    let without_switches = Event::cpu_clock().callchains().with(|attr| attr.period = MS);
    for (event, has_switches) in [(clock(), true), (without_switches, false)] {
        let db = Db::open([side_by_side(&fixtures::app(&scratch), event, has_switches).write(scratch.join("p.data"))]);
        assert_eq!(range(&db, "what_if('parse')"), "30.0 50.0");
        assert_eq!(range(&db, "what_if('render')"), "0.0 20.0");
        assert_eq!(range(&db, "what_if('serve')"), "50.0 50.0");
        // The 40 ms of render and 10 of parse remain, on the fixture's four CPUs.
        assert_eq!(range(&db, "what_if('parse', factor => 10)"), "54.0 88.0");
        assert_eq!(range(&db, "what_if('parse', time => '0.150,0.200')"), "25.0 25.0");
        assert_eq!(
            db.lines("SELECT at_least, at_most, symbol FROM reports.gains"),
            ["30.0 50.0 parse", "0.0 20.0 render"]
        );
    }
}

#[test]
fn a_wait_counts_for_the_function_and_the_process_that_wait() {
    let scratch = Scratch::new();
    let db = Db::open([job(&fixtures::app(&scratch), 34).write(scratch.join("job.data"))]);
    assert_eq!(range(&db, "what_if('walk')"), "17.0 17.0");
    assert_eq!(range(&db, "what_if('render')"), "15.0 15.0");
    for name in ["child", "11", "<one>.c", "child <one>.c"] {
        assert_eq!(range(&db, &format!("what_if_process('{name}')")), "32.0 32.0");
    }
    assert_has(&db.error("SELECT * FROM what_if_process('nobody')"), &["no process is named nobody"]);
    assert_eq!(db.lines("SELECT symbol FROM reports.gains(by => 'process')"), ["child <one>.c", "app"]);
    assert!(db.query("SELECT * FROM what_if('rendr')").warns_of("did you mean"));
    assert_has(&db.error("SELECT * FROM what_if('render', 0.5)"), &["from 1 up"]);
    assert_has(&db.error("SELECT * FROM reports.gains(by => 'file')"), &["by is function"]);
}

#[test]
fn every_wall_clock_report_and_picture_takes_a_range_of_time() {
    let scratch = Scratch::new();
    let db = Db::open([job(&fixtures::app(&scratch), 35).write(scratch.join("job.data"))]);
    let during = |columns: &str, report: &str| {
        db.lines(&format!("SELECT {columns} FROM reports.{report}(time => '0.150,0.180')"))
    };
    assert_eq!(during("ms, state", "wall_time"), ["20.0 running", "10.0 blocked"]);
    assert_eq!(during("ms, comm", "off_cpu"), ["30.0 app", "10.0 child"]);
    assert_eq!(during("round(path_percent), ms", "wakers"), ["67.0 30.0", "33.0 10.0"]);
    assert_eq!(during("running, ms", "parallelism_levels"), ["0 10.0", "1 20.0"]);
    assert_eq!(during("DISTINCT ms", "more_cores"), ["30.0"]);
    for report in ["latency", "serial_functions"] {
        assert_eq!(during("symbol", report), ["render"]);
    }
    assert_eq!(db.count("SELECT sum(wall) FROM wall_time_during('0%-50%,50%-100%')"), 100 * MS as i64);
    assert!(db.query("SELECT * FROM wall_time_during('5,6')").warns_of("from 0.100000 to 0.200000 seconds"));
    assert_has(&db.error("SELECT * FROM wall_time_during('noon')"), &["'noon' is not a range of time"]);
    let folded =
        on_job(&scratch, "flamegraph job.data --format folded --weight wall --time 0.150,0.180").succeeds().stdout;
    assert_has(&folded, &["render 20000000", "[blocked] 10000000"]);
}

#[test]
fn the_summary_opens_with_a_conclusion_and_the_next_command() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let opening = |profile: Profile| {
        profile.write(scratch.join("p.data"));
        perfql().dir(&scratch).words("p.data -f summary").csv().lines()[..2].join("\n")
    };
    assert_eq!(
        opening(side_by_side(&app, clock(), true)),
        "conclusion One thread bounds this run of 100 ms: app ran for 100% of it. \
         Making parse twice as fast would save 30 to 50% (30 ms to 50 ms). p.data\nnext perfql p.data -f gains p.data"
    );
    assert_has(
        &opening(job(&app, 135)),
        &["Waiting bounds this run of 200 ms", "longest in walk < serve", "Halving the wait in walk", "-f wall_time"],
    );
    assert_has(&opening(Profile::new([clock()])), &["The recording is empty"]);
}

#[test]
fn the_summary_of_a_fleet_fits_one_screen_and_a_builds_rows_show_the_source_file() {
    let scratch = Scratch::new();
    let profile = job(&fixtures::app(&scratch), 35);
    (0..30).for_each(|number| _ = profile.write(scratch.join(format!("{number}.data"))));
    let screen = |words: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_perfql-under-test"));
        command.current_dir(&*scratch).args(words);
        Terminal::start(command, 80).end().1
    };
    let summary = screen(&[".", "-f", "summary"]);
    assert!(summary.lines().count() < 24 && summary.contains("these 30 runs") && !summary.contains('…'), "{summary}");
    assert_has(&screen(&["0.data", "-f", "wall_time"]), &["<one>.c"]);
}

#[test]
fn a_pools_numbered_threads_share_a_row() {
    let scratch = Scratch::new();
    let (app, mut profile) = (fixtures::app(&scratch), Profile::new([clock()]));
    profile.exec(100 * MS, 10, &app);
    burn(&mut profile, (10, 10), &stack(&app, "parse"), 100..115);
    profile.switch_out(115 * MS, 10);
    for (tid, start) in (11..).zip([115, 125, 135]) {
        profile.fork(start * MS, 10, (10, tid));
        profile.comm(start * MS, (10, tid), format!("pool-1-t-{tid}"));
        profile.switch_in(start * MS, (10, tid));
        burn(&mut profile, (10, tid), &stack(&app, "render"), start..start + 10);
        profile.exit((start + 10) * MS, (10, tid));
    }
    let db = Db::open([profile.write(scratch.join("pool.data"))]);
    assert_eq!(db.lines("SELECT ms, place, comm FROM reports.wall_time"), ["30.0 render pool-1-t-*", "15.0 parse app"]);
}

#[test]
fn a_long_stretch_keeps_its_time_though_short_ones_are_sampled_too_often() {
    let scratch = Scratch::new();
    let (app, mut profile) = (fixtures::app(&scratch), Profile::new([clock()]));
    profile.exec(100 * MS, 10, &app);
    burn(&mut profile, (10, 10), &stack(&app, "render"), 100..150);
    for ms in 150..250 {
        profile.switch_out(ms * MS, 10);
        profile.switch_in(ms * MS + 9 * MS / 10, 10);
        profile.sample(ms * MS + 19 * MS / 20, 10).stack(stack(&app, "parse"));
    }
    profile.exit(250 * MS, 10);
    let db = Db::open([profile.write(scratch.join("server.data"))]);
    assert_eq!(
        db.lines("SELECT ms, place FROM reports.wall_time WHERE state = 'running'"),
        ["50.0 render", "10.0 parse"]
    );
}

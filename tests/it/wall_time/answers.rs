//! Reports and pictures of small runs, whose every millisecond is known.

use std::ops::Range;

use perfql_perfdata::attr::{flag, kind};
use perfql_perfdata::body::OffCpu;
use perfql_perfdata::features::{Arguments, CommandLine, CommandLines};
use perfql_perfdata::misc;
use perfql_tests::{Db, Event, Profile, Program, Run, Scratch, fixtures};

use super::assert_adds_up;
use crate::perfql;

pub(super) const MS: u64 = 1_000_000;

pub(super) fn clock() -> Event {
    Event::cpu_clock().callchains().switches().with(|attr| attr.period = MS)
}

pub(super) fn stack(app: &Program, function: &str) -> Vec<u64> {
    fixtures::stack(app, &[function, "serve", "main"])
}

/// A sample in each millisecond.
pub(super) fn burn(profile: &mut Profile, task: (i32, i32), stack: &[u64], ms: Range<u64>) {
    ms.for_each(|ms| _ = profile.sample(ms * MS + MS / 2, task).stack(stack.to_vec()));
}

/// Process 10 parses for 20 ms and waits for its child 11. That waits 5 ms for a CPU, sleeps for `nap` ms in `walk`,
/// renders for 30 ms and wakes its parent, which ends 10 ms later, in which it is not sampled.
pub(super) fn job(app: &Program, nap: u64) -> Profile {
    let mut profile = Profile::with_scheduler(clock());
    profile.exec(100 * MS, 10, app);
    burn(&mut profile, (10, 10), &stack(app, "parse"), 100..120);
    profile.fork(120 * MS, 10, 11);
    profile.sched_switch(120 * MS, 10, [10, 11], 1).stack(stack(app, "parse"));
    profile.switch_out(120 * MS, 10);
    profile.switch_in(125 * MS, 11);
    profile.exec(125 * MS, 11, app);
    profile.comm(125 * MS, 11, "child");
    profile.sched_switch(125 * MS, 11, [11, 0], 1).stack(stack(app, "walk"));
    profile.switch_out(125 * MS, 11);
    let woken = 125 + nap;
    profile.sched_waking(woken * MS, 0, [0, 11], 0x08);
    profile.switch_in(woken * MS, 11);
    burn(&mut profile, (11, 11), &stack(app, "render"), woken..woken + 30);
    profile.sched_waking((woken + 30) * MS, 11, [11, 10], 0).stack(stack(app, "render"));
    profile.exit((woken + 30) * MS, 11);
    profile.switch_in((woken + 30) * MS, 10);
    profile.exit((woken + 40) * MS, 10);
    let line = |pid, ms, text: &str| CommandLine { pid, time: ms * MS, text: text.into() };
    let lines = vec![line(10, 100, "app --all"), line(11, 125, "app -c <one>.c")];
    profile.features.command_lines = Some(CommandLines { kept: Some(Arguments::All), lines });
    profile
}

/// In a folder with `job.data`, which takes 100 ms.
pub(super) fn on_job(scratch: &Scratch, words: &str) -> Run {
    job(&fixtures::app(scratch), 35).write(scratch.join("job.data"));
    perfql().dir(scratch).words(words)
}

#[track_caller]
pub(super) fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in\n{text}"));
}

#[test]
fn wall_time_names_states_functions_and_command_lines_and_gives_unsampled_time_to_no_function() {
    let scratch = Scratch::new();
    let db = Db::open([job(&fixtures::app(&scratch), 35).write(scratch.join("job.data"))]);
    assert_eq!(
        db.lines(
            "SELECT sum(wall) / 1000000 AS ms, state, symbol, cause, cmdline FROM wall_time GROUP BY 2, 3, 4, 5 ORDER BY 1 DESC"
        ),
        [
            "35 blocked walk interrupt app -c <one>.c",
            "30 running render NULL app -c <one>.c",
            "20 running parse NULL app --all",
            "10 running NULL NULL app --all",
            "5 preempted NULL NULL app -c <one>.c",
        ]
    );
    assert_eq!(
        db.lines("SELECT ms, comm, stack, cause, waker, waker_stack FROM reports.wakers(depth => 1)"),
        ["70.0 app parse thread child render", "35.0 child walk interrupt NULL NULL"]
    );
    assert_eq!(
        db.lines("SELECT percent, state, place FROM reports.wall_time(depth => 2, top => 2)"),
        ["35.0 blocked walk < serve", "30.0 running render"]
    );
    assert_eq!(db.lines("SELECT ms, stack FROM reports.off_cpu(depth => 2, top => 1)"), ["70.0 parse < serve"]);
    assert_eq!(db.lines("SELECT pid, ppid, cmdline FROM processes WHERE pid = 11"), ["11 10 app -c <one>.c"]);
    assert_adds_up(&db);
}

#[test]
fn flame_graphs_weigh_wall_clock_time_or_time_off_a_cpu() {
    let scratch = Scratch::new();
    for (weight, total, walk) in [("wall", 100, 35), ("off-cpu", 110, 35)] {
        let folded = on_job(&scratch, "flamegraph job.data --format folded --weight").arg(weight).succeeds().stdout;
        let sum = |part: &str| -> u64 {
            let lines = folded.lines().filter(|line| line.contains(part));
            lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
        };
        assert_eq!((sum(""), sum(";main;serve;walk")), (total * MS, walk * MS), "{folded}");
    }
}

#[test]
fn the_timeline_has_a_lane_for_each_process_and_zooms() {
    let scratch = Scratch::new();
    let timeline = |words| on_job(&scratch, "timeline job.data").words(words).succeeds().stdout;
    assert_has(&timeline("--lanes process"), &["app --all", "app -c <one>.c"]);
    assert_has(&timeline("--lanes process --format svg"), &["app -c &lt;one&gt;.c"]);
    let zoomed = timeline("--time 0.160,0.190");
    assert!(zoomed.contains("render") && !zoomed.contains("parse"), "{zoomed}");
}

#[test]
fn an_added_sleep_fails_the_gate_and_leads_the_diff_once_there_are_runs_to_compare() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    for (side, naps) in [("old", [34, 35, 36]), ("same", [37, 33, 35]), ("new", [84, 85, 86])] {
        std::fs::create_dir(scratch.join(side)).unwrap();
        (0..).zip(naps).for_each(|(run, nap)| _ = job(&app, nap).write(scratch.join(format!("{side}/{run}.data"))));
    }
    let run = |words| perfql().dir(&scratch).words(words);
    let failed = run("old=old new=new -f regression_gate").exits_with(3).stderr;
    assert_has(&failed, &["wall-clock time +50.0% (100.0 to 150.0 ms)"]);
    run("old=old new=same -f regression_gate").succeeds();
    let diff = run("diff old new").succeeds().stdout;
    assert_has(&diff, &["100.0 -> 150.0 ms (+50.0 ms, +50.0%", "): regression", "60.0 -> 60.0 ms (+0.0 ms"]);
    assert_has(&run("diff old/0.data new/0.data").succeeds().stdout, &["cannot tell noise from change"]);
}

#[test]
fn functions_get_no_verdict_when_one_side_has_lost_its_names() {
    let scratch = Scratch::new();
    let mut app = fixtures::app(&scratch);
    job(&app, 35).write(scratch.join("new.data"));
    app.build_id = Some(vec![7; 20]);
    job(&app, 35).write(scratch.join("old.data"));
    let run = |words| perfql().dir(&scratch).words(words).succeeds();
    assert_has(&run("old=old.data new=new.data -f regression_gate").stdout, &["functions are not judged"]);
    let verdicts = "SELECT count(verdict) FROM profile_diff('old', 'new')";
    assert_eq!(Db::open(["old.data", "new.data"].map(|name| scratch.join(name))).count(verdicts), 0);
}

#[test]
fn two_threads_that_share_one_cpu_are_starved_and_not_serial() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let mut profile = Profile::new([clock()]);
    profile.exec(100 * MS, 10, &app);
    profile.fork(100 * MS, 10, (10, 11));
    for (turn, ms) in (100..200).step_by(10).enumerate() {
        let [this, next] = if turn % 2 == 0 { [(10, 10), (10, 11)] } else { [(10, 11), (10, 10)] };
        burn(&mut profile, this, &stack(&app, "parse"), ms..ms + 10);
        profile.switch_out((ms + 10) * MS, this).preempted();
        profile.switch_in((ms + 10) * MS, next);
    }
    let db = Db::open([profile.write(scratch.join("starved.data"))]);
    assert_eq!(db.lines("SELECT DISTINCT parallelism, runnable FROM samples WHERE time > 110e6"), ["1 2"]);
    assert_eq!(db.lines("SELECT round(speedup, 1), preempted / 1000000 FROM speedup WHERE cores = 2"), ["2.0 100"]);
    assert_eq!(db.count("SELECT count(*) FROM serial_code"), 0);
    assert_adds_up(&db);
}

#[test]
fn threads_that_sleep_at_the_attach_are_blocked_from_the_start() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let mut profile = Profile::new([clock().attached()]);
    profile.launch(10, &app);
    profile.comm(0, (10, 11), "late");
    profile.comm(0, (10, 12), "never");
    profile.switch_in(100 * MS, 10);
    profile.switch_in(180 * MS, (10, 11));
    profile.switch_out(200 * MS, 10);
    let db = Db::open([profile.write(scratch.join("attached.data"))]);
    let times = "SELECT comm, on_cpu / 1000000, blocked / 1000000 FROM thread_times";
    assert_eq!(db.sorted_lines(times), ["app 100 0", "late 20 80", "never 0 100"]);
}

#[test]
fn a_later_piece_of_a_recording_does_not_count_the_command_as_running() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let mut profile = Profile::new([clock()]);
    profile.comm(0, 10, "app");
    app.mappings().into_iter().for_each(|mapping| _ = profile.map(0, 10, mapping));
    profile.switch_in(100 * MS, 10);
    burn(&mut profile, (10, 10), &stack(&app, "parse"), 100..110);
    let db = Db::open([profile.write(scratch.join("piece.data"))]);
    assert_eq!(db.lines("SELECT DISTINCT parallelism FROM samples"), ["1"]);
}

#[test]
fn a_thread_whose_switch_in_was_overwritten_is_not_taken_to_run_from_the_start() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let mut profile = Profile::new([clock().with(|attr| attr.flags |= flag::WRITE_BACKWARD)]);
    profile.launch(10, &app);
    burn(&mut profile, (10, 11), &stack(&app, "parse"), 100..130);
    burn(&mut profile, (10, 10), &stack(&app, "render"), 130..141);
    let db = Db::open([profile.write(scratch.join("overwritten.data"))]);
    let rows = db.query("SELECT on_cpu / 1000000 FROM thread_times WHERE tid = 10");
    assert!(rows.value::<i64>() == 10 && rows.warns_of("missing from 30.0 ms"), "{rows:?}");
}

#[test]
fn an_exec_in_another_thread_ends_that_threads_life_and_the_path_goes_through_it() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let mut profile = Profile::with_scheduler(clock());
    profile.exec(100 * MS, 10, &app);
    profile.fork(110 * MS, 10, (10, 11));
    profile.switch_in(110 * MS, (10, 11));
    profile.exit(130 * MS, 10);
    profile.comm(131 * MS, 10, "second").misc(misc::COMM_EXEC);
    profile.exit(200 * MS, 10);
    let db = Db::open([profile.write(scratch.join("exec.data"))]);
    assert_eq!(
        db.lines("SELECT tid, comm, state, duration / 1000000 FROM critical_path ORDER BY time"),
        ["10 app running 10", "11 app running 21", "10 second running 69"]
    );
}

#[test]
fn perfs_off_cpu_totals_are_waits_of_the_threads_last_program() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let mut profile =
        Profile::new([Event::cpu_clock(), Event::new(OffCpu::EVENT_NAME, kind::SOFTWARE, 10).callchains()]);
    profile.exec(100 * MS, 10, &app);
    profile.sample(101 * MS, 10).ip(app.address("main"));
    profile.sample(0xffff_ffff_0000_0000, 10).event(1).period(500 * MS).stack(stack(&app, "walk"));
    let db = Db::open([profile.write(scratch.join("totals.data"))]);
    assert_eq!(db.lines("SELECT comm, time, duration, stack FROM waits"), ["app NULL 500000000 [walk, serve, main]"]);
}

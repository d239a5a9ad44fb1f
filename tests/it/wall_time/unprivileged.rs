//! What a user without root is told of a build: its recording has switches, but no wake-ups and no stacks of waits.

use perfql_perfdata::features::{Arguments, CommandLine, CommandLines};
use perfql_tests::{Db, Profile, Program, Scratch, fixtures};

use super::answers::{MS, assert_has, burn, clock, stack};
use crate::perfql;

/// Process 10 runs one job after another. Each is a command line, and the milliseconds that it computes and then sleeps.
fn build(app: &Program, jobs: &[(&str, u64, u64)]) -> Profile {
    let (mut profile, mut now, mut lines) = (Profile::new([clock()]), 100, Vec::new());
    profile.exec(now * MS, 10, app);
    for (pid, &(line, work, sleep)) in (11..).zip(jobs) {
        profile.fork(now * MS, 10, pid);
        profile.switch_out(now * MS, 10);
        profile.switch_in(now * MS, pid);
        profile.exec(now * MS, pid, app);
        profile.comm(now * MS, pid, line.split(' ').next().unwrap());
        lines.push(CommandLine { pid: pid as u32, time: now * MS, text: line.into() });
        burn(&mut profile, (pid, pid), &stack(app, "parse"), now..now + work);
        now += work;
        for _ in 0..sleep / 100 {
            profile.switch_out(now * MS, pid);
            profile.switch_in((now + 99) * MS, pid);
            now += 100;
        }
        profile.exit(now * MS, pid);
        profile.switch_in(now * MS, 10);
    }
    profile.exit(now * MS, 10);
    profile.features.command_lines = Some(CommandLines { kept: Some(Arguments::All), lines });
    profile
}

#[test]
fn a_sleep_that_the_run_waits_for_is_the_largest_gain() {
    let scratch = Scratch::new();
    let profile = build(&fixtures::app(&scratch), &[("cc a.c", 100, 0), ("sleep 1", 0, 900)]);
    let db = Db::open([profile.write(scratch.join("p.data"))]);
    let first = |by| db.lines(&format!("SELECT round(at_most), waiting, symbol FROM reports.gains(1, '{by}')"));
    assert_eq!(first("process"), ["45.0 99 sleep"]);
    assert_eq!(first("function"), ["45.0 100 an unknown wait"]);
}

#[test]
fn a_builds_slow_source_file_is_named_in_a_diff_and_a_flame_graph() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    for (name, slow) in [("old.data", 200), ("new.data", 900)] {
        let jobs = [("cc -c a.c", 200, 0), ("cc -c slow.c", slow, 0), ("cc -c b.c", 200, 0)];
        build(&app, &jobs).write(scratch.join(name));
    }
    let run = |words| perfql().dir(&scratch).words(words);
    let rows = run("diff old.data new.data -s command_file --top 1").csv();
    assert_eq!(
        ["command_file", "ratio", "verdict"].map(|it| rows.column::<String>(it).concat()),
        ["slow.c", "4.5", "regression"]
    );
    let folded = run("flamegraph new.data -s command_file --format folded").succeeds().stdout;
    assert_has(&folded, &["slow.c;main;serve;parse 900000000", "a.c;main;serve;parse 200000000"]);
}

#[test]
fn the_summary_of_a_build_names_a_job_even_if_it_has_most_of_the_work() {
    let scratch = Scratch::new();
    let jobs = ["cc a.c", "cc b.c", "cc c.c", "cc d.c", "cc slow.c"]
        .map(|it| (it, if it.contains("slow") { 900 } else { 20 }, 0));
    build(&fixtures::app(&scratch), &jobs).write(scratch.join("p.data"));
    // As with the system's compiler, the code has no names.
    std::fs::remove_file(scratch.join("app")).unwrap();
    let summary = perfql().dir(&scratch).words("p.data -f summary").succeeds().stdout;
    assert_has(&summary, &["Making cc slow.c twice as fast", "-f gains --set by=process"]);
}

#[test]
fn the_next_command_finds_the_same_binaries() {
    let scratch = Scratch::new();
    build(&fixtures::app(&scratch), &[("cc a.c", 100, 0)]).write(scratch.join("p.data"));
    std::fs::create_dir(scratch.join("my root")).unwrap();
    let summary = perfql().dir(&scratch).words("p.data -f summary --symfs").arg("my root").succeeds().stdout;
    assert_has(&summary, &["perfql p.data --symfs 'my root' -f "]);
}

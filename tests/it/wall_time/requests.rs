//! Stalls, the paths of a log of requests, and system calls.

use perfql_perfdata::features::ClockData;
use perfql_tests::{Db, Profile, Program, Scratch, fixtures, perf};

use super::answers::{MS, assert_has, burn, clock, job, stack};
use super::live::{Recorded, record};
use crate::perfql;

#[test]
fn a_turn_far_beyond_the_threads_habit_is_a_stall_and_a_long_idle_wait_comes_after_it() {
    let scratch = Scratch::new();
    let (app, mut profile) = (fixtures::app(&scratch), Profile::with_scheduler(clock()));
    profile.exec(100 * MS, 10, &app);
    let mut now = 100;
    for turn in 0..40 {
        let (work, function) = if turn == 20 { (50, "render") } else { (2, "parse") };
        burn(&mut profile, (10, 10), &stack(&app, function), now..now + work);
        now += work;
        let (sleep, place) = match turn {
            10 => (30, "render"),
            30 => (500, "walk"),
            _ => (4, "walk"),
        };
        profile.sched_switch(now * MS, 10, [10, 0], 1).stack(stack(&app, place));
        profile.switch_out(now * MS, 10);
        now += sleep;
        profile.sched_waking(now * MS, 0, [0, 10], 0x08);
        profile.switch_in(now * MS, 10);
    }
    profile.exit((now + 1) * MS, 10);
    let db = Db::open([profile.write(scratch.join("server.data"))]);
    assert_eq!(
        db.lines("SELECT ms, state, code, usual_ms, time_range FROM reports.stalls"),
        [
            "50.0 running render < serve 2.0 0.246000,0.296000",
            "30.0 blocked render < serve 2.0 0.162000,0.192000",
            "500.0 idle walk < serve 4.0 0.356000,0.856000"
        ]
    );
}

#[test]
fn a_stall_of_a_thread_that_carries_goroutines_is_doubted() {
    let scratch = Scratch::new();
    let source = r#"void go(void) asm("runtime.schedule"); void go(void) {} void plain(void) {} int main(void) {}"#;
    let mut profile = Profile::new([clock()]);
    for (pid, name, usual) in [(10, "go", "runtime.schedule"), (11, "c", "plain")] {
        let app = Program::c(&scratch, name, source, &[]);
        profile.exec(100 * MS, pid, &app);
        let mut now = 100;
        for turn in 0..40 {
            let (work, function) = if turn == 20 { (50, "main") } else { (2, usual) };
            burn(&mut profile, (pid, pid), &[app.address(function)], now..now + work);
            profile.switch_out((now + work) * MS, pid);
            now += work + 4;
            profile.switch_in(now * MS, pid);
        }
        profile.exit((now + 1) * MS, pid);
    }
    let db = Db::open([profile.write(scratch.join("server.data"))]);
    assert_eq!(
        db.lines("SELECT tid, code, doubt FROM reports.stalls ORDER BY 1"),
        ["10 main goroutines", "11 main NULL"]
    );
}

#[test]
fn requests_are_followed_into_other_threads_however_their_log_writes_times() {
    let scratch = Scratch::new();
    let mut profile = job(&fixtures::app(&scratch), 35);
    // The recording's clock began at noon on 1 March 2026, UTC.
    profile.features.clock_data = Some(ClockData { version: 1, clockid: 1, wall: 1_772_366_400_000_000_000, clock: 0 });
    profile.write(scratch.join("job.data"));
    let run = |log: &str| {
        scratch.write("log.csv", format!("tid,start,end\n{log}\n"));
        perfql().dir(&scratch).words("job.data -f requests --set requests=log.csv --set depth=1")
    };
    for times in [
        "0.110,0.195",
        "110000000,195000000",
        "1772366400110,1772366400195",
        "1772366400.110,1772366400.195",
        "2026-03-01 12:00:00.110,2026-03-01 12:00:00.195",
        "2026-03-01T13:00:00.110+01:00,2026-03-01T13:00:00.195+01:00",
    ] {
        let rows = run(&format!("10,{times}\n99,{times}")).csv();
        let ms = Vec::from_iter(rows.column::<String>("ms").iter().filter_map(|ms| ms.parse().ok().map(f64::round)));
        assert_eq!(rows.lines().last().unwrap(), "NULL NULL 1 NULL (not in the recording) NULL");
        assert_eq!(ms[..2], [35.0, 30.0], "{times}");
        assert_eq!(
            (ms.iter().sum::<f64>(), &rows.column::<String>("place")[..2]),
            (85.0, &["walk".into(), "render".into()][..])
        );
    }
    assert_has(&run("10,noon,later").exits_with(1).stderr, &["start and end are numbers, or times such as"]);
}

const CALLER: &str = r#"#include <fcntl.h>
int main(void) { for (int i = 0; i < 25; i++) getppid(), access("/no/such/file", F_OK); usleep(50000); }"#;

#[test]
#[ignore = "needs root and perf"]
fn system_calls_are_counted_and_timed_from_either_recorder() {
    let Recorded { db, scratch, .. } = record(CALLER, "--syscalls --off-cpu");
    assert_eq!(db.lines("SELECT DISTINCT event_role FROM samples WHERE event_role <> 'time'"), [""; 0]);
    let theirs = perf::record(
        scratch.join("raw.data"),
        "-e raw_syscalls:sys_enter,raw_syscalls:sys_exit",
        [scratch.join("app")],
    );
    let entries = perf::script(&theirs, "-F event").matches("sys_enter").count() as i64;
    let theirs = Db::open([theirs]);
    assert_eq!(theirs.count("SELECT count(*) FROM syscalls"), entries);
    for db in [db, theirs] {
        assert_eq!(db.lines("SELECT calls, errors FROM reports.syscalls(top => 99) WHERE name = 'getppid'"), ["25 0"]);
        assert!(db.count("SELECT count(*) FROM syscalls WHERE name LIKE '%access%' AND result = -2") >= 25);
        assert_eq!(db.lines("SELECT name, max_ms >= 50 FROM reports.syscalls(top => 1)"), ["clock_nanosleep true"]);
    }
}

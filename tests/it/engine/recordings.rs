//! Fresh recordings by perf, of short programs. No test counts on how much CPU time they get.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use perfql_tests::{Db, Program, Scratch, perf};

use super::{assert_levels_equal_perfs, assert_same_lines};

/// Each mode spins for a fixed CPU time, in `NAME` and in the kernel.
const SOURCE: &str = r#"#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
volatile long sink;
void *NAME(void *unused) {
    struct timespec now;
    do {
        for (int i = 0; i < 100000; i++) sink += i;
        munmap(memset(mmap(0, 16384, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, 16384), 16384);
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while (now.tv_nsec < 150000000 && !now.tv_sec);
    return unused;
}
void in_threads(int count) {
    pthread_t threads[count];
    for (int i = 0; i < count; i++) pthread_create(&threads[i], 0, NAME, 0);
    for (int i = 0; i < count; i++) pthread_join(threads[i], 0);
}
int main(int argc, char **argv) {
    char *mode = argv[1];
    if (!strcmp(mode, "rename")) prctl(PR_SET_NAME, "a\377\320");
    if (!strcmp(mode, "fork") && fork()) return wait(0) < 0;
    if (!strcmp(mode, "stall")) kill(getppid(), SIGSTOP);
    NAME(0);
    if (!strcmp(mode, "stall")) kill(getppid(), SIGCONT), usleep(100000), in_threads(1);
    if (!strcmp(mode, "threads")) in_threads(3);
    if (!strcmp(mode, "exec")) execl(argv[2], argv[2], "once", NULL);
    if (!strcmp(mode, "kill")) in_threads(2), usleep(300000), kill(getppid(), SIGKILL);
}
"#;

fn spinner(scratch: &Scratch, name: &str) -> String {
    let source = SOURCE.replace("NAME(", &format!("spin_{name}(")).replace("NAME, 0", &format!("spin_{name}, 0"));
    Program::c(scratch, name, &source, &["-pthread"]).path.to_str().unwrap().into()
}

fn record(scratch: &Scratch, flags: &str, mode: &str) -> PathBuf {
    perf::record(scratch.join("test.data"), flags, [&spinner(scratch, "one"), mode])
}

/// Totals by event, object and symbol, with what is unresolved added up in each object.
/// So is the vDSO, which perf cannot name without its cache.
#[track_caller]
fn assert_symbols_equal_perfs(db: &Db, path: &Path) {
    let mut totals = BTreeMap::<String, u64>::new();
    for section in perf::report(path, "--no-children --no-group --no-inline -F period,dso,sym -s dso,sym") {
        for row in section.rows {
            let symbol = Some(&row[2][4..])
                .filter(|name| !name.starts_with("0x") && !name.starts_with("0000") && row[1] != "[vdso]");
            let key = format!("{} {} {}", section.event, row[1], symbol.unwrap_or("NULL"));
            *totals.entry(key).or_default() += row[0].parse::<u64>().unwrap();
        }
    }
    let theirs = totals.iter().map(|(key, period)| format!("{key} {period}")).sorted().collect_vec();
    let sql = "SELECT event, coalesce(dso, '[unknown]'), CASE WHEN dso <> '[vdso]' THEN symbol END, sum(period)
               FROM samples GROUP BY 1, 2, 3";
    assert_same_lines(&db.sorted_lines(sql), &theirs, path);
}

#[test]
#[ignore = "needs perf and root"]
fn symbols_and_levels_equal_perfs_in_every_form() {
    for flags in ["-g", "-z", "--threads", "--threads -z --sample-cpu", "--no-buildid-mmap"] {
        let scratch = Scratch::new();
        let path = record(&scratch, &format!("-e cpu-clock --switch-events {flags}"), "threads");
        let db = Db::open([&path]);
        assert_eq!(
            db.lines("SELECT DISTINCT mode FROM samples WHERE symbol IS NOT NULL ORDER BY 1"),
            ["kernel", "user"]
        );
        assert_symbols_equal_perfs(&db, &path);
        assert_levels_equal_perfs(&db, &path, "");
        assert_eq!(db.count("SELECT count(cpu) FROM switches") > 0, flags.contains("--sample-cpu"), "{flags}");
    }
}

#[test]
#[ignore = "needs perf and root"]
fn several_events_group_reads_and_large_compressed_samples_equal_perfs() {
    for flags in
        ["-e cpu-clock,page-faults", "-e {cpu-clock,task-clock}:S", "-e page-faults -c 5 -m 16M -z --call-graph dwarf"]
    {
        let scratch = Scratch::new();
        let path = record(&scratch, flags, "once");
        assert_symbols_equal_perfs(&Db::open([&path]), &path);
    }
}

#[test]
#[ignore = "needs perf and root"]
fn forks_execs_and_odd_names_resolve() {
    let own = "SELECT DISTINCT comm, dso, symbol FROM samples WHERE symbol LIKE 'spin%' ORDER BY 1";
    assert_eq!(Db::open([record(&Scratch::new(), "-e cpu-clock", "fork")]).lines(own), ["one one spin_one"]);
    assert_eq!(
        Db::open([record(&Scratch::new(), "-e cpu-clock", "rename")]).lines(own),
        ["a\u{fffd}\u{fffd} one spin_one"]
    );

    let scratch = Scratch::new();
    let (one, two) = (spinner(&scratch, "one"), spinner(&scratch, "two"));
    // CPU time goes on through an exec, so the second program spins in new threads.
    let second = scratch.write("second", format!("#!/bin/sh\nexec {two} threads\n"));
    perfql_tests::Run::tool("chmod").arg("+x").arg(&second).succeeds();
    let workload = ["setarch", "-R", &one, "exec", second.to_str().unwrap()];
    let db = Db::open([perf::record(scratch.join("exec.data"), "-e cpu-clock", workload)]);
    assert_eq!(db.lines(own), ["one one spin_one", "two two spin_two"]);
    assert_eq!(db.count("SELECT count(DISTINCT ip - dso_offset) FROM samples WHERE symbol LIKE 'spin%'"), 1);
}

#[test]
#[ignore = "needs perf and root"]
fn a_binary_that_was_deleted_while_it_ran_resolves_by_build_id() {
    let scratch = Scratch::new();
    let one = spinner(&scratch, "one");
    let copy = scratch.write(format!("root{one}"), std::fs::read(&one).unwrap());
    let workload = format!("exec 3<{one}; rm {one}; exec /proc/self/fd/3 once");
    let path = perf::record(scratch.join("test.data"), "-e cpu-clock", ["sh", "-c", &workload]);
    let run = crate::perfql().arg(path).arg("--symfs").arg(scratch.join("root"));
    let rows = run.query("SELECT DISTINCT dso, dso_path FROM samples WHERE symbol = 'spin_one'");
    assert_eq!(rows.lines(), [format!("one {one}")], "{copy:?}");
}

#[test]
#[ignore = "needs perf and root"]
fn a_process_older_than_the_recording_resolves() {
    let scratch = Scratch::new();
    let program = Program::c(
        &scratch,
        "elder",
        "int main(void) { write(1, \"\\n\", 1); alarm(60); for (;;); }",
        &["-include", "unistd.h"],
    );
    let mut elder = std::process::Command::new(&program.path).stdout(std::process::Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(elder.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    let path = perf::record(scratch.join("test.data"), "-e cpu-clock -a -g", ["sleep", "1"]);
    elder.kill().and_then(|()| elder.wait()).unwrap();
    let sql = format!(
        "SELECT DISTINCT comm, dso, symbol FROM samples WHERE pid = {} AND mode = 'user' AND dso NOT LIKE 'l%'",
        elder.id()
    );
    assert_eq!(Db::open([path]).lines(&sql), ["elder elder main"]);
}

#[test]
#[ignore = "needs perf and root"]
fn lost_records_are_counted_once() {
    let scratch = Scratch::new();
    let path = record(&scratch, "-e cpu-clock -m 1 -F 10000", "stall");
    let report = perf::command().words("report --stdio -i").arg(&path).succeeds().stdout;
    let lost: i64 = report.split_once("Total Lost Samples: ").unwrap().1.lines().next().unwrap().parse().unwrap();
    let db = Db::open([&path]);
    assert!(lost > 0);
    assert_eq!(db.count("SELECT sum(count) FROM diagnostics WHERE kind LIKE '%lost%'"), lost);
    assert!(db.query("SELECT count(*) FROM samples").warns_of("lost"));
}

#[test]
#[ignore = "needs perf and root"]
fn a_killed_recorder_leaves_its_samples() {
    let scratch = Scratch::new();
    let path = scratch.join("test.data");
    let recorder = perf::command().words("record -e cpu-clock -m 4 --no-bpf-event -o").arg(&path);
    assert_eq!(recorder.args([&spinner(&scratch, "one"), "kill"]).output().code, None);
    let rows = Db::open([&path]).query("SELECT count(*) FROM samples WHERE symbol = 'spin_one'");
    assert!(rows.value::<i64>() > 100 && rows.warns_of("killed"), "{rows:?}");
}

#[test]
#[ignore = "needs perf and root"]
fn tracepoints_come_through_a_pipe() {
    let recorder = perf::command().words("record -e sched:sched_switch --no-bpf-event -o - -- sleep 0.01");
    let pipe = recorder.succeeds().stdout_bytes;
    let scratch = Scratch::new();
    let expected = perf::script(&scratch.write("pipe.data", &pipe), "-F trace").matches("prev_comm=sleep ").count();
    let rows =
        crate::perfql().arg("-").stdin(pipe).query("SELECT count(*) FROM samples WHERE fields['prev_comm'] = 'sleep'");
    assert!(expected > 0);
    assert_eq!(rows.value::<usize>(), expected);
}

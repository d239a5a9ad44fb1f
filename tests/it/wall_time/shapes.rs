//! Real programs of the shapes that mislead a plain walk along the wake-ups.

use std::fs;

use perfql_tests::{Db, Run, Scratch};

use super::live::{Recorded, ms, record, record_under};
use crate::perfql;

const ONE_CPU: &str = "taskset -c 0";

/// In percent of the run.
fn gain(db: &Db, function: &str) -> [i64; 2] {
    ["at_least", "at_most"].map(|end| db.count(&format!("SELECT 100 * {end} / length FROM what_if('{function}')")))
}

fn has_doubt(db: &Db, doubt: &str) -> bool {
    db.count(&format!("SELECT count(*) FROM wall_time WHERE doubt = '{doubt}'")) > 0
}

#[test]
#[ignore = "needs root"]
fn an_idle_helpers_sleep_does_not_hide_the_work_of_its_waiter() {
    let source = "#include <sys/timerfd.h>
    BURN(compute) int timer; sem_t answered;
    void *event_loop(void *_) { long ticks; read(timer, &ticks, 8); sem_post(&answered); return 0; }
    int main(void) {
        timer = timerfd_create(CLOCK_MONOTONIC, 0);
        start(event_loop, 0); usleep(20000);
        compute(200);
        timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 20000000}, 0);
        sem_wait(&answered);
    }";
    assert!(ms(&record(source, "--off-cpu").db, "running", "compute") > 150);
}

#[test]
#[ignore = "needs root"]
fn the_path_goes_on_in_a_child_that_is_polled_for() {
    let source = "BURN(crunch)
    int main(void) { if (!fork()) { crunch(300); _exit(0); } while (!waitpid(-1, 0, WNOHANG)) usleep(20000); }";
    let Recorded { db, scratch: _scratch, .. } = record(source, "--off-cpu");
    assert!(ms(&db, "running", "crunch") > 240 && has_doubt(&db, "polling") && gain(&db, "crunch")[1] > 35);
}

#[test]
#[ignore = "needs root"]
fn a_wait_beside_work_does_not_lead_the_gains() {
    let source = "BURN(crunch) BURN(finish)
    void *nap(void *_) { usleep(280000); return 0; }
    int main(void) { start(nap, 0); crunch(220); finish(80); }";
    let Recorded { db, scratch: _scratch, .. } = record(source, "--off-cpu");
    assert_eq!(db.lines("SELECT symbol FROM reports.gains(top => 1)"), ["crunch"]);
    assert!(db.count("SELECT count(*) FROM reports.gains WHERE waiting > 90 AND at_most > 5") > 0);
}

#[test]
#[ignore = "needs root and Python"]
fn threads_that_take_turns_at_a_timed_lock_are_running() {
    let scratch = Scratch::new();
    let work = "import threading, time
def work():
    while time.thread_time() < 0.3: sum(range(2000))
threads = [threading.Thread(target=work) for _ in range(2)]
for step in threading.Thread.start, threading.Thread.join:
    for thread in threads: step(thread)";
    perfql().dir(&scratch).words("record --off-cpu -g -e cpu-clock python3 -S -c").arg(work).succeeds();
    let db = Db::open([scratch.join("perf.data")]);
    assert!(db.count("SELECT sum(wall) / 1000000 FROM wall_time WHERE state = 'running' AND tid <> pid") > 450);
    assert!(db.query("SELECT max(wall) / min(wall) FROM speedup").value::<f64>() < 1.2);
}

#[test]
#[ignore = "needs root"]
fn both_sides_of_a_conversation_on_one_cpu_are_on_the_path() {
    let source = "BURN(ask) BURN(answer)
    int main(void) {
        int there[2], back[2]; char byte; pipe(there); pipe(back);
        if (!fork()) { for (close(there[1]); read(there[0], &byte, 1) > 0; write(back[1], &byte, 1)) answer(2); _exit(0); }
        for (int i = 0; i < 100; i++) ask(1), write(there[1], &byte, 1), read(back[0], &byte, 1);
        close(there[1]); wait(0);
    }";
    let Recorded { db, scratch: _scratch, .. } = record_under(source, "--off-cpu", ONE_CPU);
    assert!(ms(&db, "running", "ask") > 70 && ms(&db, "running", "answer") > 140);
}

#[test]
#[ignore = "needs root"]
fn time_without_a_cpu_names_the_code_that_had_it() {
    let source = "BURN(longest) BURN(background)
    void *other(void *_) { background(100); return 0; }
    int main(void) { for (int i = 0; i < 3; i++) start(other, 0); longest(150); }";
    let Recorded { db, scratch: _scratch, .. } = record_under(source, "--off-cpu", ONE_CPU);
    let taken = "SELECT CAST(ms AS BIGINT) FROM reports.wall_time WHERE place = 'CPU taken by background' AND doubt = 'crowded'";
    assert!(db.count(taken) > 200);
    assert_eq!(db.lines("SELECT symbol FROM reports.gains(top => 1)"), ["background"]);
}

#[test]
#[ignore = "needs root and a cgroup of its own"]
fn a_quota_is_told_from_a_busy_machine() {
    let name = format!("perfql-test-quota-{}", std::process::id());
    let (folder, file, quota) = match fs::exists("/sys/fs/cgroup/cpu/cpu.cfs_quota_us").unwrap() {
        true => (format!("/sys/fs/cgroup/cpu/{name}"), "cpu.cfs_quota_us", "20000"),
        false => (format!("/sys/fs/cgroup/{name}"), "cpu.max", "20000 100000"),
    };
    fs::create_dir(&folder).unwrap();
    let _removed = scopeguard::guard((), |()| _ = fs::remove_dir(&folder));
    fs::write(format!("{folder}/{file}"), quota).unwrap();
    let source = format!(
        r#"#include <stdio.h>
        BURN(work) int main(void) {{ FILE *members = fopen("{folder}/cgroup.procs", "w"); fputs("0", members); fclose(members); work(300); }}"#
    );
    let Recorded { db, scratch: _scratch, .. } = record(&source, "--off-cpu");
    assert_eq!(db.lines("SELECT place FROM reports.wall_time(top => 1)"), ["CPU quota used up"]);
    assert!(db.lines("SELECT value FROM reports.summary")[0].contains("quota"));
}

#[test]
#[ignore = "needs root"]
fn spinning_is_no_work_and_the_range_holds_the_gain_of_what_it_waits_for() {
    let source = r#"BURN(heavy) volatile int is_done;
    void *worker(void *_) { heavy(300); is_done = 1; return 0; }
    #ifdef __aarch64__
    #define pause "yield"
    #else
    #define pause "pause"
    #endif
    int main(void) { start(worker, 0); while (!is_done) __asm__(pause); }"#;
    let Recorded { db, scratch: _scratch, .. } = record(source, "--off-cpu");
    assert!(has_doubt(&db, "spinning") && gain(&db, "main")[0] < 5);
    assert_eq!(db.lines("SELECT symbol FROM reports.gains(top => 1)"), ["heavy"]);
}

#[test]
#[ignore = "needs root"]
fn work_before_a_deadline_is_promised_no_gain() {
    let source = "BURN(draw)
    int main(void) {
        struct timespec due; clock_gettime(CLOCK_MONOTONIC, &due);
        for (int turn = 0; turn < 12; turn++) {
            draw(5 + 2 * turn);
            if ((due.tv_nsec += 80000000) >= 1000000000) due.tv_nsec -= 1000000000, due.tv_sec++;
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, 0);
        }
    }";
    let Recorded { db, scratch: _scratch, .. } = record(source, "--off-cpu");
    assert!(has_doubt(&db, "deadline") && gain(&db, "draw")[0] == 0);
    assert!(db.lines("SELECT value FROM reports.summary")[0].starts_with("A timer bounds"));
}

#[test]
#[ignore = "needs root"]
fn idle_workers_do_not_lead_the_wakers() {
    let source = "sem_t asked[8], done;
    void fetch(void) { usleep(20000); }
    void *worker(void *n) { for (;;) sem_wait(&asked[(long)n]), fetch(), sem_post(&done); }
    int main(void) { for (int n = 0; n < 8; n++) start(worker, n); for (int i = 0; i < 16; i++) sem_post(&asked[i % 8]), sem_wait(&done); }";
    assert!(record(source, "--off-cpu").db.lines("SELECT stack FROM reports.wakers(top => 1)")[0].contains("fetch"));
}

#[test]
#[ignore = "needs root"]
fn more_cores_cannot_split_the_longest_job_but_overlap_both_sides_of_a_barrier() {
    let jobs = "BURN(job) void *small(void *_) { for (int i = 0; i < 2; i++) job(50); return 0; }
    int main(void) { for (int i = 0; i < 4; i++) start(small, 0); job(400); }";
    assert!(record(jobs, "--off-cpu").db.count("SELECT CAST(min(wall) / 1e6 AS BIGINT) FROM speedup") >= 390);
    let steps = "BURN(step) pthread_barrier_t barrier;
    void *steps(void *ms) { for (int i = 0; i < 100; i++) step((long)ms), pthread_barrier_wait(&barrier); return 0; }
    int main(void) { pthread_barrier_init(&barrier, 0, 2); pthread_t other = start(steps, 2); steps((void *)1); pthread_join(other, 0); }";
    let Recorded { db, scratch: _scratch, .. } = record_under(steps, "--off-cpu", ONE_CPU);
    assert!(db.query("SELECT max(wall) / min(wall) FROM speedup WHERE cores <= 2").value::<f64>() > 1.4);
}

#[test]
#[ignore = "needs root"]
fn an_attach_in_a_pid_namespace_knows_who_woke_a_thread_that_was_asleep() {
    let source = r#"#include <stdio.h>
    BURN(produce) int ends[2];
    void *reader(void *_) { char byte; read(ends[0], &byte, 1); return 0; }
    int main(int argc, char **argv) {
        if (argc > 1) return 0;
        pipe(ends); pthread_t other = start(reader, 0); usleep(100000); fclose(fopen("ready", "w"));
        while (access("go", F_OK)) usleep(5000);
        produce(100); write(ends[1], "x", 1); pthread_join(other, 0); fclose(fopen("done", "w"));
    }"#;
    let Recorded { scratch, profile, .. } = record(source, "");
    let script = r#"mkfifo ready done; ./app & cat ready; "$0" record -q -g --off-cpu -p $! -- sh -c 'sleep .1; : >go; cat done'"#;
    let unshare = Run::new("unshare").dir(&scratch).words("--pid --fork --mount-proc --kill-child sh -c");
    unshare.args([script, env!("CARGO_BIN_EXE_perfql-under-test")]).succeeds();
    let longest =
        "SELECT cause FROM waits JOIN threads USING (utid, tid) WHERE tid <> pid ORDER BY duration DESC LIMIT 1";
    assert_eq!(Db::open([profile]).lines(longest), ["thread"]);
}

//! Real programs whose truth is known. They burn their own thread's CPU time, which holds on a loaded machine.

use std::path::PathBuf;

use perfql_tests::{Db, Program, Scratch, perf};

use super::assert_adds_up;
use crate::perfql;

pub(super) const PRELUDE: &str = "
#include <pthread.h>
#include <semaphore.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
static long now(void) { struct timespec t; clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t); return t.tv_sec * 1000000 + t.tv_nsec / 1000; }
#define BURN(name) void name(long ms) { for (long end = now() + ms * 1000; now() < end;) for (volatile int i = 0; i < 50000; i++); }
static pthread_t start(void *(*body)(void *), long argument) { pthread_t it; pthread_create(&it, 0, body, (void *)argument); return it; }
";

/// The decoy burns most, but nothing waits for it.
const RELAY: &str = "
BURN(first_leg) BURN(second_leg) BURN(last_leg) BURN(decoy)
sem_t baton;
void *idle(void *_) { decoy(150); return 0; }
void pause_for_breath(void) { usleep(100000); }
void *runner(void *_) { sem_wait(&baton); pause_for_breath(); second_leg(100); return 0; }
int main(void) {
    sem_init(&baton, 0, 0);
    start(idle, 0);
    pthread_t next = start(runner, 0);
    first_leg(100);
    sem_post(&baton);
    pthread_join(next, 0);
    last_leg(100);
}";

pub(super) struct Recorded {
    pub scratch: Scratch,
    pub profile: PathBuf,
    pub db: Db,
}

pub(super) fn record(source: &str, flags: &str) -> Recorded {
    record_under(source, flags, "")
}

/// `launcher` is the start of a command that goes on with the program.
pub(super) fn record_under(source: &str, flags: &str, launcher: &str) -> Recorded {
    let scratch = Scratch::new();
    Program::c(&scratch, "app", &format!("{PRELUDE}{source}"), &["-pthread"]);
    perfql()
        .dir(&scratch)
        .arg("record")
        .words(flags)
        .words("-g -e cpu-clock")
        .words(launcher)
        .words("./app -n 2")
        .succeeds();
    let profile = scratch.join("perf.data");
    let db = Db::open([&profile]);
    assert_adds_up(&db);
    Recorded { scratch, profile, db }
}

/// The milliseconds of `wall_time` in a state, with a function in the stack.
pub(super) fn ms(db: &Db, state: &str, function: &str) -> i64 {
    let rows = format!("FROM wall_time WHERE state = '{state}' AND array_has(stack, '{function}')");
    db.count(&format!("SELECT coalesce(sum(wall), 0) / 1000000 {rows}"))
}

#[track_caller]
fn assert_finds_the_relay(db: &Db) {
    let legs = ["first_leg", "second_leg", "last_leg"].map(|leg| ms(db, "running", leg));
    assert!(legs.iter().all(|ms| (70..130).contains(ms)), "{legs:?}");
    assert_eq!(ms(db, "running", "decoy"), 0);
}

#[test]
#[ignore = "needs root and perf"]
fn every_leg_of_a_relay_is_on_the_path_and_the_decoy_is_not() {
    let Recorded { db, profile, scratch: _scratch } = record(RELAY, "--off-cpu");
    assert_finds_the_relay(&db);
    assert!((99..150).contains(&ms(&db, "blocked", "pause_for_breath")));
    let costliest = "SELECT symbol, cause, basis FROM wall_time WHERE state = 'blocked' ORDER BY wall DESC LIMIT 1";
    assert_eq!(db.lines(costliest), ["pause_for_breath interrupt critical_path"]);
    // Other programs' wake-ups stay out of the file, which perf reads too.
    let woken = db.count("SELECT count(*) FROM wakeups");
    assert_eq!(db.lines("SELECT DISTINCT event_role FROM samples"), ["time"]);
    let script = perf::script(&profile, "-F event -G");
    assert_eq!(script.matches("sched:sched_waking").count() as i64, woken);
}

#[test]
#[ignore = "needs root and perf"]
fn perfs_own_recordings_give_the_same_path() {
    let Recorded { scratch, .. } = record(RELAY, "");
    let events = "-g -e cpu-clock/period=500000/ -e sched:sched_switch,sched:sched_waking";
    for (name, flags) in [("all.data", "-a"), ("switches.data", "-a --switch-events")] {
        let db = Db::open([perf::record(scratch.join(name), &format!("{events} {flags}"), [scratch.join("app")])]);
        assert_adds_up(&db);
        assert_finds_the_relay(&db);
        assert_eq!(db.count("SELECT count(cmdline) FROM processes"), 0);
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn without_wakeups_time_is_shared_as_latency_is_and_the_answer_says_so() {
    let Recorded { db, scratch: _scratch, .. } = record(RELAY, "");
    assert_eq!(db.lines("SELECT DISTINCT basis FROM wall_time"), ["latency"]);
    assert!(ms(&db, "running", "decoy") > 30);
    assert!(db.query("SELECT * FROM critical_path").warns_of("--off-cpu"));
    assert_eq!(db.lines("SELECT cmdline FROM processes"), ["./app -n 2"]);
}

#[test]
#[ignore = "needs root"]
fn the_path_is_on_the_last_to_arrive_at_each_barrier() {
    let source = "
    pthread_barrier_t barrier;
    void be_late(void) { usleep(20000); }
    void *rounds(void *me) {
        for (long round = 0; round < 20; round++) { if (round % 4 == (long)me) be_late(); pthread_barrier_wait(&barrier); }
        return 0;
    }
    int main(void) {
        pthread_barrier_init(&barrier, 0, 4);
        for (long other = 1; other < 4; other++) start(rounds, other);
        rounds(0);
    }";
    let Recorded { db, scratch: _scratch, .. } = record(source, "--off-cpu");
    let late = db.lines("SELECT tid FROM critical_path WHERE state = 'blocked' AND duration > 19e6 ORDER BY time");
    let threads = db.lines("SELECT tid FROM threads WHERE comm = 'app' ORDER BY utid");
    let in_turn: Vec<_> = threads.iter().cycle().take(20).collect();
    // On a loaded machine, a thread that waits for a CPU can be later than the one that sleeps.
    let mut rest = in_turn.iter();
    assert!(late.len() >= 12 && late.iter().all(|tid| rest.any(|due| *due == tid)), "{late:?} {threads:?}");
}

#[test]
#[ignore = "needs root"]
fn a_contended_lock_puts_its_holder_on_the_path() {
    let source = "
    BURN(holding)
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    void acquire(void) { pthread_mutex_lock(&lock); }
    void release(void) { pthread_mutex_unlock(&lock); }
    void *turns(void *_) { for (int i = 0; i < 10; i++) { acquire(); holding(10); release(); usleep(100); } return 0; }
    int main(void) {
        pthread_t a = start(turns, 0), b = start(turns, 0), c = start(turns, 0);
        pthread_join(a, 0); pthread_join(b, 0); pthread_join(c, 0);
    }";
    let Recorded { db, scratch: _scratch, .. } = record(source, "--off-cpu");
    assert!(ms(&db, "running", "holding") > 200);
    assert_eq!(ms(&db, "blocked", "acquire"), 0);
    let wakers =
        db.lines("SELECT DISTINCT cause, waker_stack FROM reports.wakers(depth => 1) WHERE stack LIKE '%acquire'");
    assert_eq!(wakers, ["thread futex < release"]);
}

#[test]
#[ignore = "needs root"]
fn a_thread_that_ends_during_a_sleep_is_not_blamed_but_a_child_that_is_waited_for_is() {
    let source = "
    BURN(bystander) BURN(child)
    void *brief(void *_) { bystander(30); return 0; }
    void long_sleep(void) { usleep(300000); }
    int main(void) { start(brief, 0); long_sleep(); if (fork()) wait(0); else child(100); }";
    let Recorded { db, scratch: _scratch, .. } = record(source, "--off-cpu");
    assert_eq!(ms(&db, "running", "bystander"), 0);
    assert!(ms(&db, "blocked", "long_sleep") >= 299 && ms(&db, "running", "child") > 70);
    assert_eq!(db.lines("SELECT cmdline FROM processes WHERE comm = 'app'"), ["./app -n 2"; 2]);
}

//! Fresh recordings of every kind, read after their program has been rebuilt.

use std::fs;
use std::path::PathBuf;

use perfql_perfdata::PerfFile;
use perfql_tests::{Db, Program, Run, Scratch, perf};

use super::{answers, assert_same_answers, pack};
use crate::perfql;

const SECRET: &str = "a secret that is only on the stack";
const SOURCE: &str = r#"#include <string.h>
#include <time.h>
#include <unistd.h>
volatile long sink;
static inline __attribute__((always_inline)) void inlined(void) { for (int i = 0; i < 100000; i++) sink += i; }
__attribute__((noinline)) void SPIN(int depth) {
    volatile char pad[200];
    if (depth) SPIN(depth - 1);
    else for (clock_t end = clock() + 15000; clock() < end;) inlined();
    pad[0] = 0;
}
int main(int argc, char **argv) {
    char copy[64];
    strcpy(copy, argv[1]);
    SPIN(3), usleep(1000), SPIN(60);
    return !strlen(copy);
}"#;

/// Writes `app`, whose hot function has that name.
fn build(scratch: &Scratch, function: &str) -> PathBuf {
    let built = Program::c(scratch, function, &SOURCE.replace("SPIN", function), &["-O1", "-fomit-frame-pointer"]);
    fs::rename(built.path, scratch.join("app")).unwrap();
    scratch.join("app")
}

#[test]
#[ignore = "needs perf and root"]
fn perfs_recordings_give_the_same_answers_once_packed() {
    for flags in [
        "-e cpu-clock --call-graph dwarf --switch-events",
        "-e cpu-clock -g -z --threads --no-buildid-mmap",
        "-e page-faults -c 1 -d",
        "-e {cpu-clock,task-clock}:S --call-graph dwarf,1024",
        "-e sched:sched_switch,sched:sched_waking --call-graph dwarf",
    ] {
        let (scratch, elsewhere) = (Scratch::new(), Scratch::new());
        let app = build(&scratch, "recorded");
        let profile = perf::record(scratch.join("test.data"), flags, [app.to_str().unwrap(), SECRET]);
        let with_reports = flags.contains("--switch-events");
        let (before, packed) = (answers(&profile, with_reports), pack(&profile, &elsewhere));
        let samples = |path| perf::script(path, "-G -F tid,time").lines().count();
        assert_eq!(samples(&profile), samples(&packed), "{flags}");
        build(&scratch, "rebuilt");
        assert_same_answers(&before, &answers(&packed, with_reports), flags);
        let has_secret = |path| {
            let records = PerfFile::open(path).unwrap().segments().unwrap();
            records.iter().any(|it| it.bytes().windows(SECRET.len()).any(|window| window == SECRET.as_bytes()))
        };
        if with_reports {
            assert_eq!((has_secret(&profile), has_secret(&packed)), (true, false));
            let kinds = "SELECT DISTINCT truncated FROM stacks WHERE under(stack, 'recorded') AND under(stack, 'inlined') ORDER BY 1";
            assert_eq!(Db::open([&packed]).lines(kinds), ["false", "true"]);
            assert!(perf::script(&packed, "-F ip,dso").matches("/app)").count() > 4 * samples(&packed));
        }
    }
}

#[test]
#[ignore = "needs root"]
fn the_recorders_own_files_keep_their_names_and_unwind_after_a_rebuild() {
    for flags in ["--call-graph dwarf", "-g --off-cpu"] {
        let (scratch, elsewhere) = (Scratch::new(), Scratch::new());
        let record = |flags: &str| {
            perfql().dir(&scratch).words("record -e cpu-clock").words(flags).args(["./app", SECRET]).succeeds()
        };
        build(&scratch, "recorded");
        record(&format!("{flags} --no-keep-names -o plain.data"));
        record(flags);
        let (kept, bytes) = (scratch.join("perf.data"), fs::read(scratch.join("perf.data")).unwrap());
        // Without the section's slot, it is the plain recording, as if the last step had been killed.
        let (mut plain, third) = (bytes.clone(), Scratch::new());
        plain[104 + 16 + 16..][..16].fill(0);
        let plain = third.write("perf.data", plain);
        let before = answers(&plain, false);
        build(&scratch, "rebuilt");
        assert_same_answers(&before, &answers(&kept, false), flags);
        assert_same_answers(&before, &answers(&pack(&kept, &elsewhere), false), flags);
        let named = "SELECT count(*) > 50 FROM samples WHERE symbol = 'recorded' AND srcline IS NOT NULL";
        assert_eq!(
            [kept, scratch.join("plain.data")].map(|path| Db::open([path]).query(named).value::<bool>()),
            [true, false]
        );
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_disk_that_fills_while_names_are_kept_leaves_the_plain_recording() {
    let scratch = Scratch::new();
    let statements: String =
        (0..20_000u32).map(|step| format!("sink += {}u;", step.wrapping_mul(2_654_435_761))).collect();
    let source =
        format!("volatile unsigned sink; int main(void) {{ for (int i = 0; i < 2000; i++) {{ {statements} }} }}");
    Program::c(&scratch, "long", &source, &[]);
    // The limit is in blocks of 512 bytes: room for the records, but not for the code of `main`.
    let script = "ulimit -f 120; exec \"$0\" record -e cpu-clock:u -F 200 ./long";
    let run = Run::new("sh").dir(&scratch).args(["-c", script, env!("CARGO_BIN_EXE_perfql-under-test")]).succeeds();
    assert!(run.stderr.contains("cannot keep the names"), "{}", run.stderr);
    let rows = Db::open([scratch.join("perf.data")]).query("SELECT count(*) > 0 FROM samples WHERE symbol = 'main'");
    assert_eq!((rows.lines(), rows.warnings), (vec!["true".into()], Vec::new()));
}

#[test]
#[ignore = "needs node and perf_event_open"]
fn jit_code_keeps_its_names_and_lines_without_the_runtimes_files() {
    let (scratch, elsewhere) = (Scratch::new(), Scratch::new());
    let script = "function hot(n) { let x = 0; for (let i = 0; i < n; i++) x = (x * 31 + i) % 1000003; return x; }
                  while (process.cpuUsage().user < 400000) hot(1e6);";
    scratch.write("hot.js", script);
    perfql().dir(&scratch).words("record -e cpu-clock:u -F 500 -g --no-keep-names node --perf-prof hot.js").succeeds();
    let profile = scratch.join("perf.data");
    let (before, packed) = (answers(&profile, false), pack(&profile, &elsewhere));
    drop(scratch);
    assert_same_answers(&before, &answers(&packed, false), "node");
    assert!(Db::open([packed]).count("SELECT count(*) FROM samples WHERE symbol LIKE '%hot%'") > 20);
}

//! Chains that frame pointers did not hold together, and samples without names.

use perfql_perfdata::attr::field;
use perfql_tests::synthetic::Mapping;
use perfql_tests::{Db, Event, Profile, Program, Run, Scratch, fixtures};

use super::open;
use crate::perfql;

const LIBC: u64 = 0x7f00_0000_0000;

#[test]
fn an_address_in_no_mapping_ends_a_stack_and_marks_it_unless_the_start_was_reached() {
    let (scratch, mut profile) = (Scratch::new(), Profile::new([Event::cpu_clock().callchains()]));
    let app = fixtures::app(&scratch);
    profile.launch(1, &app);
    profile.map(0, 1, Mapping::code("/nowhere/libc.so.6", LIBC..LIBC + 0x1000));
    let [hash, main] = [app.address("hash"), app.address("main") + 5];
    for (time, chain) in
        (1..).zip([&[hash, 0, main][..], &[hash, main, 0x1234, main], &[hash, main, LIBC + 9, 0x1234], &[LIBC, 0]])
    {
        profile.sample(time, 1).stack(chain.iter().copied());
    }
    let sql = "SELECT array_to_string(k.call_stack, ' '), truncated FROM samples JOIN stacks k USING (stack_id) ORDER BY time";
    assert_eq!(
        open(&profile, &scratch).lines(sql),
        ["hash true", "hash main false", "hash main libc.so.6+0x9 false", "libc.so.6+0x0 true"]
    );
}

#[test]
fn a_chain_that_just_stops_is_truncated_also_once_it_is_packed() {
    const JIT: u64 = 0x7e00_0000_0000;
    let (scratch, mut profile) = (Scratch::new(), Profile::new([Event::cpu_clock().callchains()]));
    let app = fixtures::app(&scratch);
    profile.launch(1, &app);
    profile.map(0, 1, Mapping::code("/nowhere/libc.so.6", LIBC..LIBC + 0x1000));
    profile.map(0, 1, Mapping::code("//anon", JIT..JIT + 0x1000));
    let inner = fixtures::stack(&app, &["hash", "parse"]);
    for (time, outermost) in
        (1..).zip([app.return_address("serve", "parse"), JIT + 9, app.address("_start") + 9, LIBC + 9])
    {
        profile.sample(time, 1).stack(inner.iter().copied().chain([outermost]));
    }
    let path = profile.write(scratch.join("perf.data"));
    // Without names, the entry point is still known.
    Run::tool("strip").arg(&app.path).succeeds();
    let verdicts =
        |path| Db::open([path]).lines("SELECT truncated FROM samples JOIN stacks USING (stack_id) ORDER BY time");
    assert_eq!(verdicts(path), ["true", "true", "false", "NULL"]);
    perfql().words("pack -i perf.data").dir(&scratch).succeeds();
    std::fs::remove_file(&app.path).unwrap();
    assert_eq!(verdicts(scratch.join("perf.packed.data")), ["true", "true", "false", "NULL"]);
}

#[test]
fn a_frame_pointer_that_leads_into_a_data_file_is_no_fault_of_that_file() {
    let (scratch, mut profile) = (Scratch::new(), Profile::new([Event::cpu_clock().callchains()]));
    let (app, cache) = (fixtures::app(&scratch), scratch.write("lookup.cache", "no code"));
    profile.launch(1, &app);
    profile.map(0, 1, Mapping { executable: false, ..Mapping::code(cache, LIBC..LIBC + 0x1000) });
    profile.sample(1, 1).stack([app.address("hash"), LIBC + 4]);
    let rows = open(&profile, &scratch).query("SELECT array_to_string(call_stack, ' '), truncated FROM stacks");
    assert_eq!((rows.lines(), rows.warnings), (vec!["hash lookup.cache+0x4 true".into()], Vec::new()));
}

#[test]
fn the_advice_on_broken_stacks_is_not_what_was_done_already() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let copying =
        |size| Event::cpu_clock().callchains().sampling(field::STACK_USER).with(|attr| attr.sample_stack_user = size);
    for (event, advice) in [
        (copying(8192), "; copy more of each stack, with --call-graph dwarf,65528"),
        (copying(65528), "; a larger copy would not help"),
        (Event::cpu_clock().callchains().with(|attr| attr.sample_max_stack = 2), "raise kernel.perf_event_max_stack"),
    ] {
        let (mut profile, stack) = (Profile::new([event]), fixtures::stack(&app, &["hash", "parse"]));
        profile.launch(1, &app);
        (1..=30).for_each(|time| _ = profile.sample(time, 1).stack(stack.clone()));
        let rows = open(&profile, &Scratch::new()).query("SELECT stack FROM samples");
        assert!(rows.warns_of(advice), "{:?}", rows.warnings);
    }
}

#[test]
#[ignore = "needs root and musl-tools"]
fn stacks_reach_their_callers_and_their_threads_start_in_each_c_library() {
    let scratch = Scratch::new();
    let source = "#include <pthread.h>\n#include <unistd.h>
        void nap(void) { usleep(150000); }
        void *worker(void *unused) { for (volatile long i = 0; i < 50000000; i++); nap(); return 0; }
        void await(pthread_t thread) { pthread_join(thread, 0); }
        int main(void) { pthread_t thread; pthread_create(&thread, 0, worker, 0); await(thread); }";
    for (compiler, flags) in [("cc", &["-pthread"][..]), ("musl-gcc", &[]), ("musl-gcc", &["-static"])] {
        let app = Program::compile(compiler, scratch.write("app.c", source), flags);
        let path = scratch.join(format!("{compiler}{}.data", flags.len()));
        perfql().words("record --off-cpu -g -o").arg(&path).arg("--").arg(&app.path).succeeds();
        let db = Db::open([path]);
        let waits = "SELECT caller(k.stack, 'nap'), caller(k.stack, 'await'), truncated
            FROM waits JOIN stacks k USING (stack_id) WHERE duration > 100e6 ORDER BY 1 NULLS LAST";
        assert_eq!(db.lines(waits), ["worker NULL false", "NULL main false"], "{compiler} {flags:?}");
        let work = "SELECT DISTINCT truncated FROM samples JOIN stacks USING (stack_id) WHERE symbol = 'worker'";
        assert_eq!(db.lines(work), ["false"], "{compiler} {flags:?}");
    }
}

#[test]
fn many_broken_stacks_are_a_warning_that_advises_dwarf() {
    for (broken, warns) in [(20, false), (60, true)] {
        let (scratch, mut profile) = (Scratch::new(), Profile::new([Event::cpu_clock().callchains()]));
        let app = fixtures::app(&scratch);
        profile.launch(1, &app);
        let chain = [app.address("hash"), app.address("main") + 5];
        (0..100).for_each(|time| {
            _ = profile.sample(time + 1, 1).stack(chain.into_iter().take(if time < broken { 1 } else { 2 }))
        });
        let db = open(&profile, &scratch);
        for sql in ["SELECT * FROM reports.children", "SELECT stack FROM samples"] {
            assert_eq!(db.query(sql).warns_of("60 of 100 user stacks"), warns, "{sql}");
        }
        let advice = "SELECT count(*) FROM reports.data_quality WHERE message LIKE '%--call-graph dwarf%' AND severity = 'warning'";
        assert_eq!(db.count(advice), i64::from(warns));
    }
}

#[test]
fn an_empty_recording_is_not_said_to_lack_switches() {
    let scratch = Scratch::new();
    Profile::new([Event::cpu_clock().switches()]).write(scratch.join("perf.data"));
    for report in ["latency", "more_cores", "parallelism_levels", "wall_time"] {
        let said = perfql().args(["-f", report]).dir(&scratch).succeeds().stderr;
        assert!(said.contains("no rows") && !said.contains("switch"), "{report}: {said}");
    }
    assert!(!perfql().arg("timeline").dir(&scratch).exits_with(1).stderr.contains("switch"));
}

#[test]
fn a_stripped_program_with_most_samples_is_a_warning_and_one_box_in_a_picture() {
    let (scratch, mut profile) = (Scratch::new(), Profile::new([Event::cpu_clock().callchains()]));
    let app = fixtures::app(&scratch);
    Run::tool("strip").arg(&app.path).succeeds();
    profile.launch(1, &app);
    (0..4)
        .for_each(|step| _ = profile.sample(step + 1, 1).stack([app.address("hash") + step, app.address("main") + 5]));
    let db = open(&profile, &scratch);
    assert!(db.query("SELECT symbol, count(*) FROM samples GROUP BY 1").warns_of("is stripped"));
    let grave = "SELECT kind FROM reports.data_quality WHERE severity = 'warning' ORDER BY 1";
    assert_eq!(db.lines(grave), ["stripped_binary", "unnamed_samples"]);
    let picture = perfql().dir(&scratch).words("flamegraph test.data --format svg").succeeds().stdout;
    assert_eq!((picture.matches("<title>[app] (").count(), picture.matches("app+0x").count()), (1, 0));
}

#[test]
#[ignore = "needs Go"]
fn a_stripped_go_program_has_the_names_that_it_had_before() {
    let scratch = Scratch::new();
    scratch.write("main.go", "package main\n//go:noinline\nfunc work() { println(1) }\nfunc main() { work() }\n");
    for mode in ["exe", "pie"] {
        let build = Run::tool("go").dir(&scratch).env("GOCACHE", scratch.join("cache")).env("CGO_ENABLED", "0");
        build.args(["build", "-buildmode", mode, "-o", "app", "main.go"]).succeeds();
        let (app, mut profile) = (Program::read(&scratch.join("app")), Profile::new([Event::cpu_clock()]));
        Run::tool("strip").arg(&app.path).succeeds();
        (profile.features.hostname, profile.features.os_release) = (None, None);
        profile.launch(1, &app);
        let names = ["main.work", "main.main", "runtime.mallocgc"];
        (1..).zip(names).for_each(|(time, name)| _ = profile.sample(time, 1).ip(app.range(name).end - 1));
        assert_eq!(open(&profile, &scratch).lines("SELECT symbol FROM samples ORDER BY time"), names, "{mode}");
    }
}

//! Chains that frame pointers did not hold together, and samples without names.

use perfql_tests::synthetic::Mapping;
use perfql_tests::{Event, Profile, Program, Run, Scratch, fixtures};

use super::open;
use crate::perfql;

const LIBC: u64 = 0x7f00_0000_0000;

#[test]
fn an_address_in_no_mapping_ends_a_stack_and_marks_it_unless_the_c_library_had_called_the_program() {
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
        ["hash true", "hash main true", "hash main libc.so.6+0x9 false", "libc.so.6+0x0 true"]
    );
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

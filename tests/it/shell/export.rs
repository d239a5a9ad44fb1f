//! `perfql export`, read by the Firefox Profiler's own command.

use perfql_tests::{Run, Scratch, eventually, fixtures};

use super::assert_has;
use crate::perfql;

#[test]
fn the_ending_decides_whether_it_is_compressed() {
    let scratch = Scratch::new();
    let export = |flags| perfql().arg("export").arg(fixtures::write("calls", &scratch)).words(flags).dir(&scratch);
    assert_has(&export("").succeeds().stderr, "wrote profile.json.gz");
    assert!(std::fs::read(scratch.join("profile.json.gz")).unwrap().starts_with(b"\x1f\x8b"));
    assert_has(&export("-o -").succeeds().stdout, "\"walk\"");
    assert_has(&export("-o out.csv").exits_with(2).stderr, "Firefox Profiler");
}

#[test]
#[ignore = "needs profiler-cli"]
fn the_profiler_reads_samples_and_waits() {
    let scratch = Scratch::new();
    perfql().arg("export").arg(fixtures::write("timeline", &scratch)).dir(&scratch).succeeds();
    let reader = |words: &str| {
        Run::tool("profiler-cli")
            .env("PROFILER_CLI_SESSION_DIR", scratch.join("reader"))
            .env("PROFILER_CLI_NO_SYMBOLICATE", "1")
            .words(words)
            .dir(&scratch)
    };
    let _stop = scopeguard::guard((), |()| drop(reader("stop --all").output()));
    // It gives its own daemon half a second to start, which a busy machine may miss.
    eventually("the reader", || {
        let loaded = reader("load profile.json.gz").output();
        assert!(loaded.code == Some(0) || loaded.stderr.contains("did not become ready"), "{loaded:?}");
        (loaded.code == Some(0)).then_some(())
    });
    reader("thread select t-0").succeeds();
    let samples = reader("thread samples").succeeds().stdout;
    // Four of the main thread's six samples.
    assert!(samples.lines().any(|line| line.contains("parse") && line.contains("66.7%")), "{samples}");
    assert_has(&reader("thread markers").succeeds().stdout, "max=2.500μs");
}

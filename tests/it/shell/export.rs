//! `perfql export`, read by the Firefox Profiler's own command.

use perfql_perfdata::attr::{flag, kind};
use perfql_tests::{Event, Profile, Run, Scratch, eventually, fixtures};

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
fn exports_give_each_command_the_weight_that_report_does() {
    let scratch = Scratch::new();
    let without = |name, exclusion| Event::new(name, kind::HARDWARE, 0).with(move |attr| attr.flags |= exclusion);
    let mut profile =
        Profile::new([without("cycles:u", flag::EXCLUDE_KERNEL), without("cycles:k", flag::EXCLUDE_USER)]);
    profile.comm(1000, 10, "sh");
    (2000..2003).for_each(|time| _ = profile.sample(time, 10).ip(0x1000).period(1));
    profile.comm(3000, 10, "cc");
    profile.sample(4000, 10).ip(0x1000).period(90);
    profile.sample(5000, 11).ip(0x1000).period(7).event(1);
    let path = profile.write(scratch.join("perf.data"));
    let output = |words: &str| perfql().words(words).arg(&path).succeeds().stdout;
    let expected = [":11 7", "cc 90", "sh 3"];

    let rows = perfql().arg(&path).query("SELECT comm, period FROM report(fields => 'period,comm') ORDER BY 1");
    assert_eq!(rows.lines(), expected);
    let folded = output("flamegraph --format folded");
    let of_line = |line: &str| Some(format!("{} {}", line.split(';').next()?, line.rsplit(' ').next()?));
    assert_eq!(Vec::from_iter(folded.lines().filter_map(of_line)), expected);
    let firefox: serde_json::Value = serde_json::from_str(&output("export -o -")).unwrap();
    let mut tracks = Vec::from_iter(firefox["threads"].as_array().unwrap().iter().map(|thread| {
        let weights = thread["samples"]["weight"].as_array().unwrap().iter().map(|weight| weight.as_i64().unwrap());
        format!("{} {}", thread["name"].as_str().unwrap(), weights.sum::<i64>())
    }));
    tracks.sort();
    assert_eq!(tracks, expected);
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

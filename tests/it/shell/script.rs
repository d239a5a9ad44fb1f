//! `perfql script`, beside perf.

use std::path::Path;

use perfql_tests::{Event, Profile, Program, Scratch, corpus_files, fixtures, perf};

use super::{assert_has, write_hostile};
use crate::perfql;

fn script(profile: &Path, flags: &str) -> String {
    perfql().arg("script").words(flags).arg("-i").arg(profile).succeeds().stdout
}

#[test]
fn fields_and_filters_choose_what_is_printed() {
    let scratch = Scratch::new();
    let calls = fixtures::write("calls", &scratch);
    let words = |flags| script(&calls, flags).split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(words("-G -F comm,tid,time,period,event --ns -S parse"), "app 10 0.000004000: 100 cpu-clock:");
    let chain = script(&calls, "-F ip,sym -S parse");
    assert_eq!(
        Vec::from_iter(chain.lines().filter_map(|line| line.split_whitespace().nth(1))),
        ["parse", "serve", "main"]
    );
    assert_has(&script(&calls, "--header"), "# ========");
    assert_has(&perfql().words("script -F nope -i").arg(&calls).exits_with(2).stderr, "nope");
    write_hostile(&scratch);
    assert!(!script(&scratch.join("hostile.data"), "").contains(['\x1b', '\x07', '\u{9b}']));
}

#[test]
fn samples_come_once_and_in_order_across_slices() {
    const SAMPLES: u64 = 140_000;
    let (scratch, mut profile) = (Scratch::new(), Profile::new([Event::cpu_clock()]));
    for number in (1..=SAMPLES).map(|number| number * 11 % SAMPLES + 1) {
        profile.sample(number * 1000, 7).period(number);
    }
    profile.write(scratch.join("many.data"));
    let text = script(&scratch.join("many.data"), "-F period");
    assert!(text.split_whitespace().map(|period| period.parse::<u64>().unwrap()).eq(1..=SAMPLES));
}

#[track_caller]
fn assert_same_lines(ours: &str, theirs: &str, subject: &str) {
    assert_eq!(ours.lines().zip(theirs.lines()).find(|(ours, theirs)| ours != theirs), None, "{subject}");
    assert_eq!(ours.lines().count(), theirs.lines().count(), "{subject}");
}

#[test]
#[ignore = "needs perf"]
fn the_text_of_a_recording_is_that_of_perf() {
    let scratch = Scratch::new();
    let source = "void spin(void) { for (volatile long i = 0; i < 50000000; i++); }\nint main(void) { spin(); }";
    let app = Program::c(&scratch, "app", source, &["-static"]);
    let file = perf::record(scratch.join("perf.data"), "-e cpu-clock:u -g --sample-cpu -D 10", [&app.path]);
    let flags = [
        "",
        "-G",
        "--ns -F comm,pid,tid,cpu,time,event,ip,sym",
        "-F +pid",
        "-G -F -period",
        "-G -F ip,sym,symoff,dso",
        "-G -F ip,srcline",
    ];
    for flags in flags.map(|flags| format!("{flags} -S spin --max-stack 2")) {
        let theirs = perf::script(&file, &flags);
        assert!(theirs.lines().count() > 10);
        assert_same_lines(&script(&file, &flags), &theirs, &flags);
    }
}

#[test]
#[ignore = "needs perf and the corpus"]
fn the_samples_of_the_corpus_are_those_of_perf() {
    let mut compared = 0;
    // Names are left out: perf takes the kernel's from the machine that it runs on. Hardware traces are not decoded.
    for file in corpus_files().into_iter().filter(|file| !file.to_string_lossy().contains("intel_pt")) {
        let flags = "-G -F comm,pid,tid,time,period,event";
        let theirs = perf::command().words("script -f").words(flags).arg("-i").arg(&file).output();
        if theirs.code == Some(0) && !theirs.stdout.is_empty() {
            let ours = script(&file, flags);
            // perf forgets a thread's name at its exit, and adds :H to an event that it names from its attr.
            let mended = |(theirs, ours): (&str, &str)| match theirs.trim_start().starts_with(':') {
                true => format!("{}{}\n", &ours[..16], &theirs[16..]),
                false => format!("{theirs}\n"),
            };
            let mended: String = theirs.stdout.lines().zip(ours.lines()).map(mended).collect();
            assert_eq!(ours.lines().count(), theirs.stdout.lines().count());
            assert_same_lines(&ours.replace(":H:", ":"), &mended.replace(":H:", ":"), &file.to_string_lossy());
            compared += 1;
        }
    }
    assert!(compared > 15, "{compared}");
}

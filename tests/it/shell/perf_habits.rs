//! What a user of perf types.

use perfql_tests::{Scratch, fixtures, perf};

use super::assert_has;
use crate::perfql;

#[test]
fn subcommands_of_perf_name_their_equivalent() {
    let scratch = Scratch::new();
    for name in ["stat", "top", "sched", "lock", "mem", "c2c", "list", "archive", "evlist", "buildid-list"] {
        assert_has(
            &perfql().args([name, "-a"]).dir(&scratch).exits_with(2).stderr,
            &format!("`{name}` is a command of perf: "),
        );
    }
    std::fs::copy(fixtures::write("calls", &scratch), scratch.join("top")).unwrap();
    assert_eq!(perfql().arg("top").dir(&scratch).query("SELECT count(*) FROM samples").lines(), ["5"]);
}

#[test]
fn every_command_takes_its_profile_after_i() {
    let scratch = Scratch::new();
    std::fs::copy(fixtures::write("timeline", &scratch), scratch.join("p")).unwrap();
    for command in
        ["-f hot_functions", "timeline", "flamegraph", "script", "annotate parse", "export -o -", "diff -i p"]
    {
        assert_has(&perfql().words(command).words("-i p").dir(&scratch).succeeds().stdout, "parse");
    }
    assert_has(&perfql().words("diff p p -c ratio").dir(&scratch).exits_with(2).stderr, "not a method");
}

#[test]
fn flags_of_perf_report_do_their_job() {
    let scratch = Scratch::new();
    let calls = fixtures::write("calls", &scratch);
    let report = |flags| perfql().arg("report").arg(&calls).words(flags);
    let text = |flags| report(flags).succeeds().stdout;
    assert_eq!(report("--no-children --sort tid").csv().column::<i32>("tid"), [10]);
    assert_eq!(text("--no-call-graph"), text("-g none"));
    assert_eq!(text("--no-chil --show-nr --stdio-color never --skip-empty --group -v"), text("--no-children -n"));
    assert_eq!(text("--header"), text("--header-only") + &text(""));
    assert_has(&text("--full-source-path -s srcline"), scratch.join("app.c:1").to_str().unwrap());
    assert_has(&text("--no-children -g none -s sym -w 9,6"), "[.] h…\n");
    assert_has(&text("--stats --format csv"), "cpu-clock,5\n");
    assert_eq!(report("-T").csv().lines(), ["10 10 cpu-clock 1000"]);
    assert_eq!(report("--tasks").csv().column::<String>("comm"), ["app"]);
    assert_has(&text("--mmaps"), "[kernel.kallsyms]");
    assert_has(&report("-k missing").exits_with(1).stderr, "--vmlinux missing");
    assert_has(&report("--ignore-callees=walk").exits_with(2).stderr, "--parent REGEX");
}

#[test]
#[ignore = "needs perf"]
fn each_flag_of_perf_report_is_known_or_has_advice() {
    let help = perf::command().words("report -h").output();
    let help = help.stdout + &help.stderr;
    let declarations = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
    let flags = declarations.flat_map(|line| {
        line.split([' ', ',', '[']).filter(|word| !word.is_empty()).take_while(|word| word.starts_with('-'))
    });
    let flags = Vec::from_iter(flags);
    assert!(flags.len() > 90, "{flags:?}");
    let manual = std::fs::read_to_string(perfql_tests::workspace().join("docs/report.md")).unwrap();
    let is_unexplained = |flag: &&str| {
        let error = perfql().args(["report", "-i", "missing", flag]).output().stderr;
        let has_advice =
            error.lines().any(|line| line.contains("tip: ") && !line.contains("similar") && !line.contains("to pass"));
        error.contains("unexpected argument") && !(has_advice && manual.contains(&format!("`{flag}`")))
    };
    assert_eq!(Vec::from_iter(flags.into_iter().filter(is_unexplained)), [""; 0]);
}

#[test]
#[ignore = "needs perf"]
fn a_file_of_perf_stat_fills_counters() {
    let scratch = Scratch::new();
    let counted = perf::command()
        .words("stat -x , -e page-faults,minor-faults record -o perf.data true")
        .dir(&scratch)
        .succeeds()
        .stderr;
    let theirs = counted
        .lines()
        .map(|line| Vec::from_iter(line.split(',')))
        .filter(|cells| cells.len() > 2)
        .map(|cells| format!("{} {}", cells[2], cells[0]));
    assert_eq!(perfql().dir(&scratch).query("SELECT event, value FROM counters").lines(), Vec::from_iter(theirs));
    assert_has(&perfql().arg("report").dir(&scratch).exits_with(1).stderr, "perf stat record");
}

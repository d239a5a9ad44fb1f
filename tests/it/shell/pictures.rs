//! Flame graphs, timelines, folded stacks and pprof.

use std::fs;

use perfql_tests::{Run, Scratch, fixtures};
use quick_xml::events::Event;

use super::{assert_has, on, write_hostile};
use crate::perfql;

/// Runs in a folder with the fixtures `calls`, `timeline` and `two_events`.
fn run(words: &str, scratch: &Scratch) -> Run {
    for name in ["calls", "timeline", "two_events"] {
        fixtures::write(name, scratch);
    }
    perfql().dir(scratch).words(words)
}

/// The tooltips of an SVG, which must be well formed, and how many scripts it has.
fn read_svg(svg: &str) -> (Vec<String>, usize) {
    assert!(!svg.contains(|c: char| c.is_control() && !c.is_ascii_whitespace()));
    let (mut reader, mut titles, mut scripts) = (quick_xml::Reader::from_str(svg), Vec::new(), 0);
    loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) if tag.name().0 == b"title" => {
                let range = reader.read_to_end(tag.name()).unwrap();
                titles
                    .push(quick_xml::escape::unescape(&svg[range.start as usize..range.end as usize]).unwrap().into());
            }
            Event::Start(tag) if tag.name().0 == b"script" => scripts += 1,
            Event::Eof => return (titles, scripts),
            _ => {}
        }
    }
}

#[track_caller]
fn assert_frames(run: Run, frames: &[&str]) {
    let (titles, _) = read_svg(&run.succeeds().stdout);
    for frame in frames {
        assert!(titles.iter().any(|title| title == frame), "no {frame} in {titles:#?}");
    }
}

#[test]
fn folded_stacks_weigh_cpu_time_latency_or_samples() {
    let scratch = Scratch::new();
    for (flag, parse, render) in [("", 4000, 5000), ("--latency", 4000, 3000), ("--weight samples", 4, 5)] {
        let folded = run("flamegraph timeline.data --format folded", &scratch).words(flag).succeeds().stdout;
        let total =
            |end: &str| folded.lines().filter_map(|line| line.split_once(end)?.1.parse::<u32>().ok()).sum::<u32>();
        assert_eq!((total(";main;serve;parse "), total(";main;serve;render ")), (parse, render), "{folded}");
    }
    assert_has(&run("flamegraph calls.data --latency", &scratch).exits_with(1).stderr, "--switch-events");
}

#[test]
fn reports_filters_choose_the_samples() {
    let scratch = Scratch::new();
    let folded = |words| run("flamegraph --format folded", &scratch).words(words).succeeds().stdout;
    assert_eq!(folded("timeline.data --parallelism 1 -c worker"), "worker;main;serve;render 1000\n");
    assert_eq!(folded("-i timeline.data --cpu 0 -S render"), "app;main;serve;render 2000\n");
    let both = "app;main;serve;parse 0 1000\napp;main;serve;parse;hash 400 0\n";
    assert_eq!(folded("--diff calls.data timeline.data --time 0%-10%"), both);
}

#[test]
fn a_flame_graph_has_each_frames_share() {
    let frames = [
        "all (1,000 cpu_ns, 100%)",
        "app (1,000 cpu_ns, 100.00%)",
        "parse (500 cpu_ns, 50.00%)",
        "hash (400 cpu_ns, 40.00%)",
    ];
    assert_frames(run("flamegraph calls.data", &Scratch::new()), &frames);
}

#[test]
fn events_are_never_added_up() {
    let scratch = Scratch::new();
    let output = run("flamegraph two_events.data --format folded", &scratch).succeeds();
    assert_eq!(output.stdout, "app;parse 3000\napp;render 1000\n");
    assert_has(&output.stderr, "--event chooses among cpu-clock, page-faults");
    assert_eq!(
        run("flamegraph two_events.data --format folded -e page-faults", &scratch).succeeds().stdout,
        "app;render 7\n"
    );
    assert_has(
        &run("flamegraph two_events.data -e page-fault", &scratch).exits_with(1).stderr,
        "did you mean page-faults?",
    );
}

#[test]
fn two_profiles_give_a_differential_graph() {
    let scratch = Scratch::new();
    let pair = |flags| run("flamegraph --diff calls.data timeline.data", &scratch).words(flags);
    assert_has(&pair("--format folded").succeeds().stdout, "app;main;serve;parse 100 4000\n");
    assert_has(&pair("--format folded --normalize").succeeds().stdout, "app;main;serve;parse 900 4000\n");
    // So few samples give no verdict, but a query of two weights is drawn as it is.
    assert_frames(pair(""), &["parse (4,000 cpu_ns, 44.44%)"]);
    let sql = "SELECT * FROM (VALUES ('a;f', 4, 0), ('b;f', 0, 5), ('g', 6, 0)) v(stack, old, new)";
    assert_frames(run("flamegraph calls.data --query", &scratch).arg(sql), &["f (+10.0%) (5 new, 100.00%)"]);
}

#[test]
fn shown_sql_gives_the_same_stacks() {
    let scratch = Scratch::new();
    let sql = run("flamegraph timeline.data --latency --show-sql", &scratch).succeeds().stdout;
    let direct = run("flamegraph timeline.data --latency --format folded", &scratch).succeeds().stdout;
    assert_eq!(run("timeline.data --format folded", &scratch).stdin(sql).succeeds().stdout, direct);
}

#[test]
fn any_query_of_a_stack_and_a_weight_can_be_drawn() {
    let scratch = Scratch::new();
    let sql = "SELECT * FROM (VALUES ('f', 1), ('f2', 1), ('f;g', 1), ('f;g', 1)) v(stack, calls)";
    assert_frames(
        run("flamegraph calls.data --query", &scratch).arg(sql),
        &["f (3 calls, 75.00%)", "g (2 calls, 50.00%)"],
    );
    let draw = |sql| on("calls", &scratch).args(["--format", "svg", "-c", sql]);
    assert_frames(
        draw("SELECT [symbol, comm], period / 1e3 AS us FROM samples"),
        &["hash (850,000 millionths of us, 85.00%)"],
    );
    assert_has(&draw("SELECT comm FROM samples").exits_with(1).stderr, "a stack and a weight");
    assert_has(&draw("SELECT stack, period, pid FROM samples").exits_with(1).stderr, "one weight");
    assert_has(&draw("SELECT stack, -period FROM samples").exits_with(1).stderr, "cannot weigh");
    assert_has(&draw("SELECT stack, period FROM samples WHERE false").exits_with(1).stderr, "nothing to draw");
}

#[test]
fn a_last_frame_cannot_pass_for_a_weight() {
    let folded = perfql().args(["--format", "folded", "-c", "SELECT 'pool;Worker 7', 3"]).succeeds().stdout;
    assert_eq!(folded, "pool;Worker\u{a0}7 3\n");
}

#[test]
fn names_stay_text_in_pictures() {
    let scratch = Scratch::new();
    write_hostile(&scratch);
    let draw = |what| perfql().dir(&scratch).args([what, "hostile.data", "--format=svg", "--title=</text><script>"]);
    let (_, own_scripts) = read_svg(&run("flamegraph calls.data", &scratch).succeeds().stdout);
    assert_eq!(read_svg(&draw("flamegraph").succeeds().stdout).1, own_scripts);
    assert_frames(draw("flamegraph"), &["<script>&\"' (100 cpu_ns, 25.00%)", "a\u{37e}b\u{a0}12 (100 cpu_ns, 25.00%)"]);
    let (titles, scripts) = read_svg(&draw("timeline").succeeds().stdout);
    assert!(scripts == 0 && titles.iter().any(|title| title.ends_with("<script>&\"'")), "{titles:?}");
}

#[test]
fn the_timeline_shows_levels_and_what_ran_alone() {
    let scratch = Scratch::new();
    let rows = run("timeline timeline.data --slices 3", &scratch).csv();
    assert_eq!(rows.column::<f64>("running"), [1.0, 2.0, 2500.0 / 3000.0]);
    assert_eq!(rows.column::<i64>("serial"), [3000, 0, 2500]);
    // One sample covers less than half of the last slice's serial time.
    assert_eq!(rows.column::<String>("symbol"), ["parse", "NULL", "NULL"]);

    let text = run("timeline timeline.data --slices 9", &scratch).succeeds().stdout;
    for part in [
        "9 µs, 1.28 threads on average, 61% serial",
        "2 ┤   ███\n",
        "1 ┤████████\n",
        "serial │AAA   ·B\n",
        "A  parse   4 µs",
    ] {
        assert_has(&text, part);
    }
    run("timeline timeline.data --slices 9 -o t.svg", &scratch).succeeds();
    let (titles, _) = read_svg(&fs::read_to_string(scratch.join("t.svg")).unwrap());
    assert_eq!(titles[2..4], ["2 µs: 1.00 running, parse", "3 µs: 2.00 running"]);
    assert_has(&run("timeline calls.data", &scratch).exits_with(1).stderr, "--switch-events");
}

#[test]
#[ignore = "needs go, for its pprof"]
fn pprof_reads_the_export() {
    let scratch = Scratch::new();
    run("flamegraph calls.data -o calls.pb.gz", &scratch).succeeds();
    let top = Run::tool("go").dir(&scratch).words("tool pprof -top -unit=ns calls.pb.gz").succeeds().stdout;
    let rows: Vec<String> = top.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for row in ["Type: cpu", "850ns 85.00% 85.00% 850ns 85.00% hash", "100ns 10.00% 95.00% 500ns 50.00% parse"] {
        assert!(rows.iter().any(|line| line == row), "no {row} in:\n{top}");
    }
    perfql().dir(&scratch).args(["-o", "mixed.pb.gz", "-c", "SELECT 'f', 3 AS calls, 0.5 AS share"]).succeeds();
    let raw = Run::tool("go").dir(&scratch).words("tool pprof -raw mixed.pb.gz").succeeds().stdout;
    assert_has(&raw.split_whitespace().collect::<Vec<_>>().join(" "), "calls/count share/millionths 3 500000:");
}

#[test]
fn shown_sql_keeps_its_literals_off_a_terminal() {
    let sql = run("flamegraph calls.data --show-sql -c a\x01b", &Scratch::new()).succeeds().stdout;
    assert_has(&sql, "'a\x01b'");
}

//! The shipped reports, on profiles whose answers are known by construction.

use std::collections::BTreeSet;

use perfql::saved::Header;
use perfql_perfdata::features::HybridPmu;
use perfql_queries::REPORTS;
use perfql_tests::{Event, Profile, Rows, Scratch, branch, corpus, corpus_files, fixtures};

use super::on;
use crate::perfql;

/// A report with its settings, a fixture, and the rows that it gives, without the event and the profile.
const KNOWN: &[(&str, &str, &[&str])] = &[
    (
        "callees --set symbol=serve",
        "calls",
        &["50 2 parse serve", "25 1 render serve", "20 1 walk serve", "5 1 [kernel.kallsyms]+0xffffffff81000100 serve"],
    ),
    ("callers", "calls", &["47.0588 1 parse hash", "29.4118 1 render hash", "23.5294 1 walk hash"]),
    ("callers --set symbol=walk", "calls", &["100 1 serve walk"]),
    ("children --set top=4", "calls", &["100 0 main app", "100 0 serve app", "85 85 hash app", "50 10 parse app"]),
    ("hot_functions", "calls", &["85 3 hash app", "10 1 parse app", "5 1 NULL [kernel.kallsyms]"]),
    ("hot_functions --set top=1", "two_events", &["75 1 parse app", "100 1 render app"]),
    ("hot_lines --set top=2", "calls", &["85 3 app.c:1 hash app", "10 1 app.c:2 parse app"]),
    ("hot_objects", "calls", &["95 4 app", "5 1 [kernel.kallsyms]"]),
    ("hot_stacks --set top=2 --set depth=3", "calls", &["40 1 hash < parse < serve", "25 1 hash < render < serve"]),
    ("hot_threads", "timeline", &["66.6667 6 app 10 10", "33.3333 3 worker 10 11"]),
    ("latency", "timeline", &["57.1429 44.4444 1 parse app", "42.8571 55.5556 1.67 render app"]),
    ("memory_levels", "memory", &["89.2857 1 store L3 false 250", "10.7143 1 load L1 true 30"]),
    ("off_cpu", "timeline", &["83.3333 0.0025 1 blocked app NULL", "16.6667 0.0005 1 preempted worker NULL"]),
    ("parallelism_levels", "timeline", &["0 5.5556 0.0005", "1 61.1111 0.0055", "2 33.3333 0.003"]),
    ("serial_functions", "timeline", &["80 4 parse app", "20 1 render app"]),
    ("serial_phases", "timeline", &["33.3333 0 0.003 0 parse", "33.3333 0.006 0.003 0.0005 parse"]),
];

/// Each has a test of its own, below, in `wall_time` or in `comparing`.
const OTHERS: [&str; 13] = [
    "comparison",
    "data_quality",
    "gains",
    "hybrid_split",
    "mispredicted_branches",
    "more_cores",
    "regression_gate",
    "requests",
    "stalls",
    "summary",
    "syscalls",
    "wakers",
    "wall_time",
];

const NEED_TWO_SIDES: [&str; 2] = ["comparison", "regression_gate"];

fn lines(rows: &Rows) -> Vec<String> {
    let kept =
        rows.columns.iter().take_while(|name| !["event", "event_name", "profile"].contains(&name.as_str())).count();
    let rounded =
        |cell: &String| cell.parse::<f64>().map_or(cell.clone(), |number| ((number * 1e4).round() / 1e4).to_string());
    rows.rows.iter().map(|row| row[..kept].iter().map(rounded).collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn reports_give_the_known_values() {
    let scratch = Scratch::new();
    for (report, fixture, rows) in KNOWN {
        assert_eq!(lines(&on(fixture, &scratch).arg("-f").words(report).csv()), *rows, "{report}");
    }
    let tested: BTreeSet<&str> =
        KNOWN.iter().map(|(report, ..)| report.split(' ').next().unwrap()).chain(OTHERS).collect();
    assert_eq!(tested, REPORTS.iter().map(|report| report.name).collect());
}

#[test]
fn summary_rounds_as_a_person_would() {
    let rows = lines(&on("timeline", &Scratch::new()).words("-f summary").csv());
    for row in ["CPU time 12 µs, or 1.3 threads on average", "  hottest render, 56%", "samples 9 of cpu-clock"] {
        assert!(rows.contains(&row.into()), "no {row} in {rows:#?}");
    }
}

#[test]
fn more_cores_shortens_only_the_parallel_part() {
    // 3.5 microseconds are serial or idle. The worker's last 2 only finish what it did beside the other thread.
    let rows = lines(&on("timeline", &Scratch::new()).words("-f more_cores").csv());
    assert_eq!(rows[..3], ["1 0.012 0.75 2.5714", "2 0.0078 1.1613 2.5714", "4 0.0056 1.6 2.5714"]);
}

#[test]
fn data_quality_counts_losses_and_unnamed_samples() {
    let scratch = Scratch::new();
    let mut profile = fixtures::calls(&fixtures::app(&scratch));
    profile.lost(6000, 10, 17);
    let rows = lines(&perfql().arg(profile.write(scratch.join("lossy.data"))).words("-f data_quality").csv());
    for start in ["warning lost 17 ", "info samples 5 ", "info unnamed_samples 1 1 of 5 samples", "ok cut_stacks 0"] {
        assert!(rows.iter().any(|row| row.starts_with(start)), "no {start} in {rows:#?}");
    }
}

#[test]
fn mispredicted_branches_are_ranked_by_misses() {
    let scratch = Scratch::new();
    let app = fixtures::app(&scratch);
    let jump = |from, is_missed: bool| {
        let mut jump = branch(app.address(from), app.address("hash"), 1);
        // Bit 0 is "mispredicted" and bit 1 "predicted".
        jump.flags ^= if is_missed { 3 } else { 0 };
        jump
    };
    let mut profile = Profile::new([Event::cycles().branches()]);
    profile.launch(10, &app);
    profile.sample(1000, 10).branches([
        jump("parse", true),
        jump("parse", true),
        jump("render", true),
        jump("walk", false),
    ]);
    profile.sample(2000, 10).branches([jump("parse", true), jump("parse", false)]);
    let rows = perfql().arg(profile.write(scratch.join("a.data"))).words("-f mispredicted_branches").csv();
    let (parse, render) = (app.address("parse"), app.address("render"));
    assert_eq!(
        lines(&rows),
        [format!("75 3 4 {parse} parse app.c:2 app"), format!("25 1 1 {render} render app.c:3 app")]
    );
}

#[test]
fn hybrid_split_places_a_software_event_by_its_cpu() {
    let scratch = Scratch::new();
    let mut profile = Profile::new([Event::cpu_clock()]);
    let kinds = [("cpu_core", "0-1"), ("cpu_atom", "2-3")];
    profile.features.hybrid_topology =
        Some(kinds.map(|(pmu, cpus)| HybridPmu { pmu: pmu.into(), cpus: cpus.into() }).into());
    profile.comm(0, 10, "app");
    for (cpu, period) in [(0, 500), (1, 250), (3, 250)] {
        profile.sample(1000 + u64::from(cpu), 10).cpu(cpu).period(period);
    }
    let rows = perfql().arg(profile.write(scratch.join("a.data"))).words("-f hybrid_split").csv();
    assert_eq!(lines(&rows), ["app cpu_atom 25 1", "app cpu_core 75 2"]);
    assert!(on("calls", &scratch).words("-f hybrid_split").csv().warns_of("no rows: the machine has one kind of core"));
}

#[test]
#[ignore = "needs the corpus"]
fn hybrid_split_reads_a_real_hybrid_recording() {
    let rows = perfql().arg(corpus("hybrid_topology")).words("-f hybrid_split").csv();
    assert_eq!(rows.column::<i64>("samples").iter().sum::<i64>(), 7);
}

#[test]
fn headers_describe_exactly_the_columns_and_parameters() {
    let scratch = Scratch::new();
    for report in REPORTS {
        let header = Header::parse(report.text);
        let settings = if NEED_TWO_SIDES.contains(&report.name) { "--set old=calls --set new=calls" } else { "" };
        let columns = on("calls", &scratch).args(["-f", report.name]).words(settings).csv().columns;
        assert_eq!(header.columns.iter().map(|(name, _)| name.clone()).collect::<Vec<_>>(), columns, "{}", report.name);
        let statements = perfql_engine::sql::parse(report.text, None).unwrap();
        let declared: BTreeSet<&String> = header.parameters.iter().map(|parameter| &parameter.name).collect();
        assert_eq!(declared, statements.iter().flat_map(|it| it.parameter_names()).collect(), "{}", report.name);
    }
}

#[test]
#[ignore = "needs the corpus"]
fn every_report_gives_rows_or_a_reason_on_every_corpus_file() {
    let others: Vec<&str> =
        REPORTS.iter().map(|report| report.name).filter(|name| !NEED_TWO_SIDES.contains(name)).collect();
    for file in corpus_files() {
        let script: String = others.iter().map(|name| format!(".run {name}\n")).collect();
        let output = perfql().arg(&file).words("--format json").stdin(script).succeeds();
        let (empty, full) = (
            output.stdout.lines().filter(|line| *line == "[]").count(),
            output.stdout.lines().filter(|line| *line == "[").count(),
        );
        assert_eq!((empty + full, empty), (others.len(), output.stderr.matches("note: no rows: ").count()), "{file:?}");
        assert!(full >= 8, "{file:?}: {}", output.stderr);

        let sides = ["old", "new"].map(|side| format!("{side}={}", file.display()));
        let gate = perfql().args(sides).words("-f regression_gate").output();
        // These pipes end in perf's own messages, so nothing shows that they are whole.
        let has_a_stray_end = gate.stderr.contains("is truncated or ends in other data");
        assert_eq!(gate.code, Some(if has_a_stray_end { 4 } else { 0 }), "{file:?}: {}", gate.stderr);
    }
}

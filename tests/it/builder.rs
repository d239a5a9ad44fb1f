//! The synthetic profiles are fit to test with: perf reads in them what was put there.

use itertools::Itertools;
use perfql_perfdata::{Endian, RecordKind};
use perfql_tests::{Container, Layout, Scratch, fixtures, perf};

#[test]
#[ignore = "needs perf"]
fn perf_reads_every_layout() {
    let scratch = Scratch::new();
    let profile = fixtures::busy(&fixtures::app(&scratch), 8, 1000);
    let samples = profile.entries.iter().filter(|entry| entry.kind == RecordKind::SAMPLE);
    let expected: Vec<_> = samples.map(|it| format!("app {} [{:03}] 0.{:09}:", it.task.tid, it.cpu, it.time)).collect();
    // In a pipe of the other byte order, perf exchanges pid and tid.
    for layout in Layout::all().filter(|layout| layout.endian == Endian::NATIVE || layout.container != Container::Pipe)
    {
        let path = profile.write_as(scratch.join(layout.name()), layout);
        let text = perf::script(&path, "--ns -G -F comm,tid,cpu,time");
        let lines: Vec<_> = text.lines().map(|line| line.split_whitespace().take(4).join(" ")).collect();
        assert_eq!(lines, expected, "{layout:?}");
    }
}

#[test]
#[ignore = "needs perf"]
fn perf_resolves_addresses_in_a_compiled_program() {
    let scratch = Scratch::new();
    let lines = perf::report_lines(&fixtures::write("timeline", &scratch), "--no-children -F period,latency,sym");
    assert_eq!(lines, ["4000 57.14% [.] parse", "5000 42.86% [.] render"]);
}

//! The demo profiles, as the README and the guide use them.

use perfql_tests::{Db, Run, workspace};

fn demo() -> Run {
    crate::perfql().dir(workspace()).words("demo/demo.data --symfs demo/symfs")
}

#[test]
fn latency_finds_the_bottleneck_that_cpu_time_hides() {
    let ranked = |by: &str| demo().query(&format!("SELECT symbol FROM samples {by} DESC LIMIT 3"));
    let by_cpu = ranked("GROUP BY 1 ORDER BY sum(period)");
    assert_eq!(by_cpu.lines(), ["compress_block", "checksum_block", "build_index"]);
    assert_eq!(by_cpu.warnings, [""; 0]);
    assert_eq!(ranked("GROUP BY 1 ORDER BY sum(latency)").lines()[0], "build_index");
    assert_eq!(ranked("WHERE parallelism = 1 GROUP BY 1 ORDER BY sum(latency)").lines()[0], "build_index");
}

#[test]
fn its_symbols_lines_and_inlines_resolve() {
    let rows = demo().query(
        "SELECT count(*) = count(symbol), bool_or(srcfile LIKE '%packer.c'),
                bool_or(array_to_string(stack, ' ') LIKE 'mix digest build_index main%')
         FROM samples",
    );
    assert_eq!(rows.lines(), ["true true true"]);
}

#[test]
#[ignore = "needs perf"]
fn its_levels_equal_perfs() {
    let path = workspace().join("demo/demo.data");
    super::assert_levels_equal_perfs(&Db::open([&path]), &path, "");
}

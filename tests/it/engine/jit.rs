//! Code that a runtime generated.

use std::fs;

use perfql_engine::{SessionOptions, SymbolOptions};
use perfql_perfdata::attr::flag;
use perfql_perfdata::{Encoder, Endian};
use perfql_tests::synthetic::Mapping;
use perfql_tests::{Db, Event, Profile, Scratch, fixtures, perf};

use super::assert_diagnostic;

const SYMBOLS: &str = "SELECT dso, symbol FROM samples ORDER BY time";

/// Process 42, with samples in anonymous code at times 100 and 300, and one in its binary.
fn open(scratch: &Scratch, jitdump: Option<&str>) -> Db {
    const CLOCK_MONOTONIC: i32 = 1;
    let mut app = fixtures::app(scratch);
    app.path = "/app".into();
    let monotonic =
        Event::cpu_clock().with(|attr| (attr.flags, attr.clockid) = (attr.flags | flag::USE_CLOCKID, CLOCK_MONOTONIC));
    let mut profile = Profile::new([monotonic]);
    profile.launch(42, &app);
    profile.map(1, 42, Mapping::code("//anon", 0x7000_0000..0x7001_0000));
    if let Some(path) = jitdump {
        profile.map(2, 42, Mapping::code(path, 0x8000_0000..0x8000_1000));
    }
    profile.sample(100, 42).ip(0x7000_0110);
    profile.sample(300, 42).ip(0x7000_0110);
    profile.sample(400, 42).ip(app.address("hash"));
    let symbols = SymbolOptions { symfs: Some(scratch.to_path_buf()), ..SymbolOptions::default() };
    Db::with(SessionOptions { symbols, ..SessionOptions::default() }, [profile.write(scratch.join("jit.data"))])
}

#[test]
fn names_come_from_the_perf_map() {
    let scratch = Scratch::new();
    scratch.write("tmp/perf-42.map", "70000000 100 other\n70000100 20 JS:*fib /app/fib.js:1\n");
    let name = "[JIT] tid 42 JS:*fib /app/fib.js:1";
    assert_eq!(open(&scratch, None).lines(SYMBOLS), [name, name, "app hash"]);
}

#[test]
fn a_jitdump_names_the_code_of_each_samples_time() {
    let scratch = Scratch::new();
    let mut dump = Encoder::new(Endian::Little);
    dump.u32(0x4a69_5444).u32(1).u32(40).u32(62).u32(0).u32(42).words(&[1, 0]);
    for (time, name) in [(50, b"old\0"), (200, b"new\0")] {
        dump.u32(0).u32(56 + 4 + 32).u64(time).u32(42).u32(42).words(&[0x7000_0100, 0x7000_0100, 32, time]);
        dump.bytes(name).bytes(&[0x90; 32]);
    }
    scratch.write("jit-42.dump", dump.as_bytes());
    assert_eq!(
        open(&scratch, Some("/jit-42.dump")).lines(SYMBOLS),
        ["[JIT] tid 42 old", "[JIT] tid 42 new", "app hash"]
    );
}

#[test]
fn a_corrupt_map_or_jitdump_costs_only_its_own_names() {
    for (file, jitdump) in [("tmp/perf-42.map", None), ("jit-42.dump", Some("/jit-42.dump"))] {
        let scratch = Scratch::new();
        scratch.write(file, b"\xff\xfe not what it should be\n".repeat(9));
        let db = open(&scratch, jitdump);
        assert_eq!(db.lines(SYMBOLS), ["[JIT] tid 42 NULL", "[JIT] tid 42 NULL", "app hash"]);
        assert_diagnostic(&db, &["corrupt", file]);
    }
}

#[test]
#[ignore = "needs perf and node"]
fn node_is_named_by_its_map_and_by_its_jitdump() {
    let scratch = Scratch::new();
    let script = scratch.write(
        "hot.js",
        "function hotLoop(n) { let x = 0; for (let i = 0; i < n; i++) x = (x * 31 + i) % 1000003; return x; }
         while (process.cpuUsage().user < 600000) hotLoop(1e6);",
    );
    for flag in ["--perf-basic-prof", "--perf-prof"] {
        let workload = format!("cd {} && exec node {flag} {}", scratch.display(), script.display());
        let path =
            perf::record(scratch.join(format!("{flag}.data")), "-e cpu-clock:u -k mono", ["sh", "-c", &workload]);
        let db = Db::open([path]);
        let hottest = db.lines("SELECT symbol FROM samples GROUP BY 1 ORDER BY count(*) DESC LIMIT 1");
        fs::remove_file(format!("/tmp/perf-{}.map", db.count("SELECT min(pid) FROM samples"))).ok();
        assert!(hottest[0].contains("hotLoop"), "{flag}: {hottest:?}");
    }
}

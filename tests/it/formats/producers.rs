//! Files that the real profilers write, against each format's own tool. Every program calls outer, middle and inner.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use perfql_tests::{Db, Program, Run, Scratch, perf, public_formats, workspace};
use serde_json::Value;

use super::{assert_has, folded_stacks, in_folder};

fn program(name: &str) -> PathBuf {
    workspace().join("tests/it/formats/programs").join(name)
}

/// Whether the heaviest stack of the default event has these calls in a row, outermost first.
#[track_caller]
fn assert_calls(path: &Path, chain: &str) {
    let stacks = folded_stacks(path);
    let heaviest = stacks.iter().max_by_key(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
    assert_has(heaviest.unwrap(), chain);
}

fn go(scratch: &Scratch, args: &str) -> String {
    Run::tool("go").dir(scratch).words(args).succeeds().stdout
}

fn build_go(scratch: &Scratch) -> PathBuf {
    fs::copy(program("chain.go"), scratch.join("chain.go")).unwrap();
    go(scratch, "build -o chain chain.go");
    scratch.join("chain")
}

/// Each function's own and cumulative value, from `pprof -top`.
fn pprof_top(scratch: &Scratch, file: &str, event: &str, unit: &str) -> Vec<String> {
    let flags = format!("tool pprof -top -nodefraction=0 -nodecount=9999 -sample_index={event} -unit={unit} {file}");
    let text = go(scratch, &flags);
    let rows = text.lines().skip_while(|line| !line.contains("flat%")).skip(1).map(|line| {
        let cells = line.split_whitespace().collect_vec();
        let [own, all] = [cells[0], cells[3]].map(|cell| cell.trim_end_matches(char::is_alphabetic));
        format!("{} {own} {all}", cells[5..].iter().filter(|word| !word.ends_with("inline)")).join(" "))
    });
    rows.sorted().collect()
}

#[test]
#[ignore = "needs Go"]
fn each_kind_of_go_profile_agrees_with_pprof() {
    let scratch = Scratch::new();
    Run::tool(build_go(&scratch)).dir(&scratch).arg("2").succeeds();
    let kinds = [
        ("cpu", "cpu", "ns"),
        ("heap", "inuse_space", "B"),
        ("allocs", "alloc_space", "B"),
        ("mutex", "delay", "ns"),
        ("block", "delay", "ns"),
        ("goroutine", "goroutine", "count"),
    ];
    for (kind, event, unit) in kinds {
        let (file, db) = (format!("{kind}.pprof"), Db::open([scratch.join(format!("{kind}.pprof"))]));
        assert_eq!(db.lines("SELECT event FROM events WHERE is_default"), [event]);
        let ours = db.sorted_lines(
            "SELECT name, sum(self), sum(total) FILTER (WHERE is_outermost) FROM (
               SELECT name, CASE WHEN depth = 0 THEN period ELSE 0 END AS self, period AS total,
                      row_number() OVER (PARTITION BY seq, name ORDER BY depth) = 1 AS is_outermost
               FROM samples JOIN events USING (profile, event) JOIN frames USING (profile, stack_id) WHERE is_default
             ) GROUP BY 1",
        );
        assert_eq!(ours, pprof_top(&scratch, &file, event, unit), "{kind}");
    }
    assert_calls(&scratch.join("cpu.pprof"), "main.outer;main.middle;main.inner");
    let tags = Db::open([scratch.join("cpu.pprof")])
        .sorted_lines("SELECT DISTINCT tags['endpoint'] FROM samples WHERE symbol = 'main.steady'");
    assert_eq!(tags, ["/home"]);
}

#[test]
#[ignore = "needs Go"]
fn pprof_lists_our_export_and_go_optimizes_by_it() {
    let scratch = Scratch::new();
    in_folder(&scratch, "record -g -o a.data --").arg(build_go(&scratch)).arg("1").succeeds();
    in_folder(&scratch, "flamegraph a.data -o ours.pb.gz").succeeds();
    let listing = go(&scratch, "tool pprof -list=main.inner ours.pb.gz");
    let hot_line = listing.lines().find(|line| line.contains("sink += square")).unwrap_or_else(|| panic!("{listing}"));
    assert_has(hot_line, "ms");
    assert_has(&go(&scratch, "tool pprof -top ours.pb.gz"), "main.square (inline)");
    assert_has(&go(&scratch, "tool pprof -tags ours.pb.gz"), "comm");
    // Only the program's own package is optimized, since the library would take minutes.
    let compiled = Run::tool("go").dir(&scratch).args([
        "build",
        "-gcflags=-pgoprofile=ours.pb.gz -d=pgodebug=1",
        "-o",
        "fast",
        "chain.go",
    ]);
    assert_has(&compiled.succeeds().stderr, "hot-");
}

#[test]
#[ignore = "needs Go"]
fn the_gate_finds_a_slower_go_function() {
    let scratch = Scratch::new();
    let chain = build_go(&scratch);
    for (run, (side, scale)) in (0..4).cartesian_product([("old", "1"), ("new", "3")]) {
        Run::tool(&chain).dir(&scratch).arg(scale).succeeds();
        scratch.write(format!("{side}/{run}.pprof"), fs::read(scratch.join("cpu.pprof")).unwrap());
    }
    assert_has(
        &in_folder(&scratch, "old=old new=new -f regression_gate").exits_with(3).stderr,
        "grown most: main.inner",
    );
}

/// For each innermost method, how many events of a type `jfr print` has there, and the sum of a field.
fn jfr_totals(file: &Path, event: &str, field: Option<&str>) -> Vec<String> {
    let printed =
        Run::tool("jfr").words("print --json --stack-depth 1 --events").arg(event).arg(file).succeeds().stdout;
    let mut totals = BTreeMap::<String, (u64, u64)>::new();
    let mut events = serde_json::from_str::<Value>(&printed).unwrap()["recording"]["events"].take();
    let events = events.as_array_mut().unwrap();
    events.retain(|event| event["values"]["eventThread"]["javaName"] == "main" || field.is_none());
    events.sort_by_cached_key(|event| event["values"]["startTime"].to_string());
    // The main thread's first sample of allocations has those from before the recording.
    for event in &events[usize::from(field.is_some())..] {
        let method = &event["values"]["stackTrace"]["frames"][0]["method"];
        let class = method["type"]["name"].as_str().unwrap_or_default().replace('/', ".");
        let name = method["name"].as_str().map_or("NULL".into(), |name| format!("{class}.{name}"));
        let weight = field.map_or(1, |field| event["values"][field].as_u64().unwrap());
        let total = totals.entry(name).or_default();
        *total = (total.0 + u64::from(weight > 0), total.1 + weight);
    }
    totals
        .into_iter()
        .filter(|(_, (count, _))| *count > 0)
        .map(|(name, (count, sum))| format!("{name} {count} {sum}"))
        .sorted()
        .collect()
}

#[test]
#[ignore = "needs a JDK"]
fn the_jdks_recording_agrees_with_jfr_print_and_gives_away_no_secret() {
    let (scratch, secret) = (Scratch::new(), "hunter2-xyzzy");
    Run::tool("javac").arg("-d").arg(&*scratch).arg(program("Chain.java")).succeeds();
    let java = Run::tool("java").dir(&scratch).env("API_TOKEN", secret).arg(format!("-Dpassword={secret}"));
    java.words("-XX:StartFlightRecording=filename=a.jfr,settings=profile Chain").succeeds();
    let (path, db) = (scratch.join("a.jfr"), Db::open([scratch.join("a.jfr")]));
    let ours = |event: &str| {
        db.sorted_lines(&format!(
            "SELECT symbol, count(*), sum(period) FROM samples WHERE event = '{event}' AND (event = 'cpu-samples' OR comm = 'main') GROUP BY 1"
        ))
    };
    assert_eq!(ours("cpu-samples"), jfr_totals(&path, "jdk.ExecutionSample", None));
    assert_eq!(ours("alloc_space"), jfr_totals(&path, "jdk.ObjectAllocationSample", Some("weight")));
    assert_calls(&path, "Chain.main;Chain.outer;Chain.middle;Chain.inner");
    let waits = "SELECT left(comm, 6), tags['class'], period BETWEEN 2e7 AND 1e9 FROM samples WHERE event = 'lock' AND symbol = 'Chain.hold'";
    assert_eq!(db.lines(waits), ["holder java.lang.Object true"]);
    assert_eq!(
        db.lines(
            "SELECT DISTINCT signature, srcfile FROM samples WHERE symbol = 'Chain.inner' AND srcline IS NOT NULL"
        ),
        ["Chain.inner(long) Chain.java"]
    );
    assert_eq!(db.lines("SELECT has_command FROM runs"), ["true"]);

    let has_secret = |bytes: &[u8]| String::from_utf8_lossy(bytes).contains(secret);
    assert!(has_secret(&fs::read(&path).unwrap()));
    let converted = perfql_profile::open(&path).unwrap();
    assert!(!converted.sections().any(|(_, bytes)| has_secret(bytes)));
    assert!(!converted.segments().unwrap().iter().any(|records| has_secret(records.bytes())));
}

#[test]
#[ignore = "needs a JDK and ../shared"]
fn async_profilers_recordings_agree_with_jfr_summary() {
    let scratch = Scratch::new();
    for name in ["jfrs/profiler-multichunk.jfr", "jfr-parser/wall.jfr.gz"] {
        let plain = Run::tool("gzip").arg("-dcf").arg(public_formats(name)).succeeds().stdout_bytes;
        let summary = Run::tool("jfr").arg("summary").arg(scratch.write("plain.jfr", plain)).succeeds().stdout;
        let counts = summary.lines().map(|line| line.split_whitespace().collect_vec());
        let sampled =
            counts.filter(|cells| matches!(cells[..], ["jdk.ExecutionSample" | "profiler.WallClockSample", ..]));
        let db = Db::open([public_formats(name)]);
        let rows = db.count("SELECT count(*) FROM samples WHERE event = 'wall'");
        assert_eq!(rows, sampled.map(|cells| cells[1].parse::<i64>().unwrap()).sum::<i64>(), "{name}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn speedscopes_own_samples_give_its_totals() {
    let totals = |name: &str| folded_stacks(&public_formats(&format!("speedscope/{name}")));
    for name in ["simple-crlf.txt", "simple-utf16-le.txt", "simple-with-invalids.txt", "simple.speedscope.json"] {
        assert_eq!(totals(name), ["a;b 5", "a;b;c 5", "a;b;d 4"], "{name}");
    }
    assert_eq!(totals("two-sampled.speedscope.json"), ["a;b 10000000000", "a;b;c 10000000000", "a;b;d 8000000000"]);
}

#[test]
#[ignore = "needs Node"]
fn nodes_profile_has_v8s_own_counts() {
    let scratch = Scratch::new();
    Run::tool("node")
        .dir(&scratch)
        .words("--cpu-prof --cpu-prof-name=a.cpuprofile")
        .arg(program("chain.js"))
        .succeeds();
    let (path, db) = (scratch.join("a.cpuprofile"), Db::open([scratch.join("a.cpuprofile")]));
    assert_calls(&path, "outer;middle;inner");
    let file: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    let nodes = file["nodes"].as_array().unwrap().iter().filter(|node| node["callFrame"]["functionName"] == "inner");
    let hits: i64 = nodes.map(|node| node["hitCount"].as_i64().unwrap()).sum();
    assert!((db.count("SELECT count(*) FROM samples WHERE symbol = 'inner'") - hits).abs() <= 3);
    assert_eq!(db.count("SELECT count(*) FROM samples WHERE symbol = '(idle)'"), 0);
    assert_has(&in_folder(&scratch, "a.cpuprofile -f hot_lines --set top=2").succeeds().stdout, "chain.js:6");
    let own = db.sorted_lines("SELECT DISTINCT dso FROM own_frames WHERE NOT is_runtime");
    assert_eq!(own, ["chain.js"]);
}

#[test]
#[ignore = "needs py-spy, and the right to trace a child"]
fn py_spys_two_formats_have_its_sample_count() {
    let scratch = Scratch::new();
    for (format, column) in [("raw", "period"), ("speedscope", "sample_count")] {
        let spy = Run::tool("py-spy").dir(&scratch).words("record -t -o out -f").arg(format).words("-- python3");
        // py-spy may fail to reap its child after it has written the file.
        let printed = spy.arg(program("chain.py")).output().stdout;
        let samples: i64 = printed.split("Samples: ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
        let db = Db::open([scratch.join("out")]);
        assert_eq!(db.count(&format!("SELECT sum({column}) FROM samples")), samples, "{format}");
        assert_calls(&scratch.join("out"), "<module>;outer;middle;inner");
        assert_eq!(
            db.lines("SELECT srcline, tid > 0 FROM samples GROUP BY 1, 2 ORDER BY sum(period) DESC LIMIT 1"),
            ["chain.py:10 true"]
        );
    }
}

#[test]
#[ignore = "needs perf, samply and lld"]
fn samplys_import_has_the_totals_of_the_recording() {
    let scratch = Scratch::new();
    // samply misplaces code that shares the file's first page, so the table moves it on.
    let source = "volatile long sink; const char table[8192] = {1};
        __attribute__((noinline)) void inner(void) { for (long i = 0; i < 200000000; i++) sink += i; }
        __attribute__((noinline)) void middle(void) { inner(); sink++; }
        __attribute__((noinline)) void outer(void) { middle(); for (long i = 0; i < 40000000; i++) sink += i; }
        int main(void) { outer(); return 0; }";
    // lld gives code another address than its offset in the file.
    let app = Program::c(&scratch, "app", source, &["-O0", "-fuse-ld=lld", "-Wl,--build-id=sha1"]);
    let recorded = perf::record(scratch.join("a.data"), "-e cpu-clock:u -g", [&app.path]);
    Run::new("samply").dir(&scratch).words("import a.data --save-only -o a.json.gz").succeeds();
    let sql = "SELECT symbol, sum(sample_count) FROM samples
               WHERE dso = 'app' AND (event = 'samples' OR event_name = 'cpu-clock') GROUP BY 1";
    let imported = scratch.join("a.json.gz");
    assert_eq!(Db::open([&imported]).sorted_lines(sql), Db::open([recorded]).sorted_lines(sql));
    assert_calls(&imported, "main;outer;middle;inner");
}

#[test]
#[ignore = "needs Python, a JDK and Node"]
fn summary_says_how_to_see_past_an_interpreter() {
    let scratch = Scratch::new();
    Run::tool("javac").arg("-d").arg(&*scratch).arg(program("Chain.java")).succeeds();
    let java = "java -Xint -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit Chain".to_owned();
    let [python, node] = [("python3", "chain.py"), ("node --jitless", "chain.js")]
        .map(|(it, file)| format!("{it} {}", program(file).display()));
    for (command, advice) in [(python, "py-spy record"), (java, "StartFlightRecording"), (node, "node --cpu-prof")] {
        in_folder(&scratch, "record -o a.data --").words(&command).succeeds();
        assert_has(&in_folder(&scratch, "a.data -f summary").succeeds().stdout, advice);
    }
}

#[test]
#[ignore = "needs root and a JDK"]
fn a_waits_place_is_the_java_method() {
    let scratch = Scratch::new();
    let source = "public class Shop { static void backOff() throws Exception { Thread.sleep(600); }
                  public static void main(String[] a) throws Exception { backOff(); } }";
    Run::tool("javac").arg(scratch.write("Shop.java", source)).succeeds();
    let flags =
        "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer -Xcomp -XX:TieredStopAtLevel=1
                 -XX:CompileCommand=quiet -XX:CompileCommand=compileonly,Shop::* -XX:CompileCommand=dontinline,Shop::*";
    in_folder(&scratch, "record --off-cpu -g -o a.data -- java").words(flags).arg("Shop").succeeds();
    // Only the sleep is asked for. On a busy machine, the JVM's own threads may hold up its exit for longer.
    let sleep = "SELECT DISTINCT program_stack[1] FROM waits JOIN stacks USING (stack_id)
                 WHERE is_exact AND duration >= 600e6 AND array_has(waits.stack, 'Shop.main')";
    assert_eq!(Db::open([scratch.join("a.data")]).lines(sleep), ["Shop.backOff"]);
}

//! Recordings from other projects, machines and versions of perf.

use std::collections::BTreeMap;

use itertools::Itertools;
use perfql_tests::{Db, corpus, corpus_files, perf};

use super::assert_same_lines;

const SAMPLES: [(&str, i64); 26] = [
    ("armv7.perf_3.14-3.8", 700),
    ("branch-4.14", 13),
    ("branch_stack_hw_index", 5),
    ("callgraph-3.8", 1768),
    ("callgraph_and_branch-3.8", 1856),
    ("ctx_switch_namespaces-4.14", 2),
    ("fibo.compressed2.pipe.data", 547),
    ("forkexit-3.8", 10335),
    ("group_desc-4.14", 13),
    ("hw_and_sw-3.4", 4941),
    ("hybrid_topology", 7),
    ("i686-3.4", 703),
    ("intel_pt-4.14", 15),
    ("linux-tracepoints/perf.data", 539),
    ("lost_samples-4.4", 191),
    ("numatopology-3.2", 175),
    ("piped.header_features-4.16", 2),
    ("piped.header_features_aligned-6.12", 9),
    ("piped.no_attr_ids-4.14", 7),
    ("piped.target-3.4", 1414),
    ("raw-3.4", 441),
    ("remmap-3.2", 198),
    ("sleep.compressed.data", 8),
    ("sleep.compressed2.pipe.data", 7),
    ("systemwide.0-3.8", 28),
    ("weight_struct", 14),
];

const REJECTED_BY_PERF: [&str; 2] = ["armv7.perf_3.14-3.8", "piped.header_features-4.16"];

#[test]
#[ignore = "needs the corpus"]
fn every_file_has_its_samples_and_none_of_this_machines_symbols() {
    assert_eq!(SAMPLES.iter().map(|(name, _)| corpus(name)).sorted().collect_vec(), corpus_files());
    for (name, samples) in SAMPLES {
        let db = Db::open([corpus(name)]);
        assert_eq!(db.count("SELECT count(*) FROM samples"), samples, "{name}");
        assert_eq!(
            db.lines("SELECT DISTINCT dso, symbol FROM samples WHERE symbol NOT LIKE 'bpf_prog%'"),
            [""; 0],
            "{name}"
        );
        // `_thread_path` needs arguments.
        for table in db.session.tables().iter().filter(|it| !it.name.starts_with("host.") && it.name != "_thread_path")
        {
            db.query(&format!("SELECT * FROM {} LIMIT 2000", table.name));
        }
    }
}

#[test]
#[ignore = "needs perf and the corpus"]
fn periods_by_event_thread_and_object_equal_perfs() {
    for (name, _) in SAMPLES.iter().filter(|(name, _)| !REJECTED_BY_PERF.contains(name)) {
        let path = corpus(name);
        let flags = "--no-children --no-group --no-branch-stack --no-itrace -F period,pid,comm,dso -s pid,comm,dso";
        let mut totals = BTreeMap::<String, u64>::new();
        for section in perf::report(&path, flags) {
            // Where a file has no names, perf adds a modifier that says "not in guests".
            let event = section.event.trim_end_matches(":H");
            for row in section.rows {
                let tid = row[1].split(':').next().unwrap();
                *totals.entry(format!("{event} {tid} {} {}", row[2], row[3])).or_default() +=
                    row[0].parse::<u64>().unwrap();
            }
        }
        let theirs = totals.iter().map(|(key, period)| format!("{key} {period}")).sorted().collect_vec();
        let sql = "SELECT event, coalesce(tid, -1), coalesce(comm, ':' || coalesce(tid, -1)), coalesce(dso, '[unknown]'), sum(period)
                   FROM samples GROUP BY event, tid, comm, dso";
        assert_same_lines(&Db::open([&path]).sorted_lines(sql), &theirs, name);
    }
}

#[test]
#[ignore = "needs perf and the corpus"]
fn branches_equal_perfs() {
    for name in ["branch-4.14", "branch_stack_hw_index", "callgraph_and_branch-3.8"] {
        let script = perf::script(&corpus(name), "-F brstack");
        let entry = |entry: &str| {
            let parts = entry.split('/').collect_vec();
            let address = |part: &str| u64::from_str_radix(&part[2..], 16).unwrap();
            format!("{} {} {} {}", address(parts[0]), address(parts[1]), parts[2], parts[5])
        };
        let sql = "SELECT from_ip, to_ip, CASE WHEN mispredicted THEN 'M' WHEN NOT mispredicted THEN 'P' ELSE '-' END,
                          coalesce(cycles, 0)
                   FROM branches ORDER BY time, seq, depth";
        assert_same_lines(
            &Db::open([corpus(name)]).lines(sql),
            &script.split_whitespace().map(entry).collect_vec(),
            name,
        );
    }
}

#[test]
#[ignore = "needs perf and the corpus"]
fn tracepoint_fields_equal_perfs() {
    let path = corpus("linux-tracepoints/perf.data");
    let (db, script) = (Db::open([&path]), perf::script(&path, "-F event,trace"));
    let payloads = |prefix: &str| {
        let lines = script.lines().filter(|line| line.trim().starts_with(prefix));
        // perf prints the state through the format's C expression.
        let words =
            |line: &str| line.split_whitespace().skip(1).filter(|word| !word.starts_with("prev_state")).join(" ");
        lines.map(words).collect_vec()
    };
    let columns =
        |map: &str, names: &str| names.split(' ').map(|name| format!("'{name}=' || {map}['{name}']")).join(", ");
    let task = |side: &str| {
        format!(
            "{}, {}",
            columns("fields", &format!("{side}_comm")),
            columns("int_fields", &format!("{side}_pid {side}_prio"))
        )
    };
    let sql = format!(
        "SELECT {}, '==>', {} FROM samples WHERE event LIKE 'sched:%' ORDER BY time, seq",
        task("prev"),
        task("next")
    );
    assert_same_lines(&db.lines(&sql), &payloads("sched:"), "sched_switch");
    let header = columns("int_fields", "eventheader_flags version id tag opcode level");
    let sql = format!("SELECT {header} FROM samples WHERE event LIKE 'user_events:%' ORDER BY time, seq");
    assert_same_lines(&db.lines(&sql), &payloads("user_events:"), "user_events");
}

#[test]
#[ignore = "needs perf and the corpus"]
fn memory_samples_equal_perfs() {
    let path = corpus("weight_struct");
    let script = perf::script(&path, "-F addr,data_src,weight,ins_lat");
    let numbers = |line: &str| {
        let words = line.split_whitespace().collect_vec();
        [&words[..2], &words[words.len() - 2..]].concat().join(" ")
    };
    let sql = "SELECT to_hex(addr), to_hex(data_src), weight, weight2 FROM samples ORDER BY time, seq";
    assert_same_lines(&Db::open([&path]).lines(sql), &script.lines().map(numbers).collect_vec(), "weight_struct");
}

#[test]
#[ignore = "needs perf and the corpus"]
fn call_chains_equal_perfs() {
    for name in ["callgraph-3.8", "callgraph_and_branch-3.8"] {
        let script = perf::script(&corpus(name), "--no-inline -F ip,dso");
        let frames =
            script.split("\n\n").flat_map(|sample| perf::sound_frames(sample.lines().filter(|it| it.contains(" ("))));
        let dsos = frames.filter_map(|line| line.split_once(" (")?.1.strip_suffix(')')?.rsplit('/').next());
        let module =
            |dso: &str| dso.strip_suffix(".ko").map_or(dso.into(), |name| format!("[{}]", name.replace('-', "_")));
        let sql = "SELECT coalesce(f.dso, '[unknown]') FROM samples s JOIN frames f ON s.stack_id = f.stack_id
                   ORDER BY time, seq, depth";
        assert_same_lines(&Db::open([corpus(name)]).lines(sql), &dsos.map(module).collect_vec(), name);
    }
}

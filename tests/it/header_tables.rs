//! The header tables, and `report --header-only`.

use std::fs;
use std::path::Path;

use itertools::Itertools;
use perfql_perfdata::features::*;
use perfql_perfdata::{Mode, RecordKind};
use perfql_tests::sysfs::FakeSysfs;
use perfql_tests::{Db, Event, Layout, Profile, Scratch, corpus, corpus_files, fixtures, perf};

use crate::perfql;

fn caps(pmu: &str, branches: &str) -> PmuCaps {
    PmuCaps { pmu: pmu.into(), caps: vec![Capability { name: "branches".into(), value: branches.into() }] }
}

fn with_pmus(events: impl IntoIterator<Item = Event>, pmus: &[(&str, u32)]) -> Profile {
    let mut profile = Profile::new(events);
    profile.features.pmu_mappings =
        Some(pmus.iter().map(|&(name, kind)| PmuMapping { kind, name: name.into() }).collect());
    profile
}

/// CPUs 0-1 are `cpu_core` and 2-3 are `cpu_atom`. CPU 3 lies on a socket and node of its own.
fn hybrid() -> Profile {
    let events =
        [Event::new("cpu_core/cycles/", 0, 4 << 32), Event::new("cpu_atom/cpu-cycles/", 9, 0x3c), Event::cpu_clock()];
    let mut profile = with_pmus(events, &[("software", 1), ("cpu_core", 4), ("cpu_atom", 9), ("uncore_imc_0", 12)]);
    let features = &mut profile.features;
    features.hybrid_topology = Some(
        [("cpu_core", "0-1"), ("cpu_atom", "2-3")]
            .map(|(pmu, cpus)| HybridPmu { pmu: pmu.into(), cpus: cpus.into() })
            .into(),
    );
    features.cpu_topology = Some(CpuTopology {
        sockets: vec!["0-2".into(), "3".into()],
        cores: vec!["0-1".into(), "2".into(), "3".into()],
        ids: [(0, 0), (0, 0), (8, 0), (0, 1)].map(|(core, socket)| CoreAndSocket { core, socket }).into(),
        dies: vec!["0-2".into(), "3".into()],
        die_ids: vec![0, 0, 0, 5],
    });
    features.numa_topology = Some(
        [(0, "0-2"), (2, "3")]
            .map(|(node, cpus)| NumaNode { node, total_kib: 100, free_kib: 60, cpus: cpus.into() })
            .into(),
    );
    let cache = Cache {
        level: 2,
        line_size: 64,
        sets: 2048,
        ways: 10,
        kind: "Unified".into(),
        size: "1280K".into(),
        cpus: "0-1".into(),
    };
    features.caches = Some(Caches { version: 1, caches: vec![cache] });
    features.build_ids =
        Some(ToEnd(vec![BuildId { mode: Mode::User, pid: -1, id: vec![0xab, 1], path: "/bin/a".into() }]));
    profile
}

fn open(scratch: &Scratch, profile: &Profile, layout: Layout) -> Db {
    Db::open([profile.write_as(scratch.join(format!("{}.data", layout.name())), layout)])
}

#[test]
fn each_cpu_and_event_knows_its_pmu_in_every_form() {
    let scratch = Scratch::new();
    for layout in Layout::all() {
        let db = open(&scratch, &hybrid(), layout);
        assert_eq!(
            db.lines("SELECT * EXCLUDE profile FROM cpus"),
            [
                "0 0 0 0 0 cpu_core performance",
                "1 0 0 0 0 cpu_core performance",
                "2 8 0 0 0 cpu_atom efficiency",
                "3 0 5 1 2 cpu_atom efficiency"
            ]
        );
        assert_eq!(
            db.lines("SELECT pmu, type, is_core, cpus FROM pmus"),
            ["software 1 false NULL", "cpu_core 4 true 0-1", "cpu_atom 9 true 2-3", "uncore_imc_0 12 false NULL"]
        );
        assert_eq!(db.lines("SELECT pmu FROM events"), ["cpu_core", "cpu_atom", "software"]);
        assert_eq!(db.lines("SELECT * EXCLUDE profile FROM numa_nodes"), ["0 0-2 100 60", "2 3 100 60"]);
        assert_eq!(db.lines("SELECT * EXCLUDE profile FROM caches"), ["2 Unified 1280 0-1 64 2048 10"]);
        assert_eq!(db.lines("SELECT * EXCLUDE profile FROM build_ids"), ["/bin/a ab01 user NULL"]);
        let sql = "SELECT feature, item, key, value FROM features WHERE feature IN ('BUILD_ID', 'HOSTNAME', 'NRCPUS')";
        assert_eq!(
            db.sorted_lines(sql),
            [
                "BUILD_ID 0 /bin/a ab01",
                "HOSTNAME NULL NULL testhost",
                "NRCPUS NULL available 4",
                "NRCPUS NULL online 4"
            ]
        );
    }
}

#[test]
fn a_pipe_without_hybrid_topology_takes_the_cpus_of_its_events() {
    let mut profile = hybrid();
    profile.features.hybrid_topology = None;
    // One PMU's CPUs come as a range in an EVENT_UPDATE, and the other's in an ID_INDEX.
    profile
        .record(0, 0, RecordKind::EVENT_UPDATE, |out| _ = out.words(&[3, Profile::id(0)]).u16(2).u16(0).u16(0).u16(1));
    profile.record(0, 0, RecordKind::ID_INDEX, |out| {
        _ = out.words(&[2, Profile::id(1), 0, 2, 7, Profile::id(1), 1, 3, 7])
    });
    let scratch = Scratch::new();
    let db = open(&scratch, &profile, Layout::PIPE);
    assert_eq!(db.lines("SELECT pmu FROM cpus"), ["cpu_core", "cpu_core", "cpu_atom", "cpu_atom"]);
}

#[test]
fn each_layout_of_capabilities_gives_each_pmu_once() {
    let plain = || with_pmus([Event::cycles()], &[("cpu", 4), ("intel_pt", 8)]);
    let arm = || with_pmus([Event::cycles()], &[("armv8_pmuv3_0", 8)]);
    let both = vec![caps("cpu_atom", "16"), caps("cpu_core", "32")];
    let unnamed = |branches| Some(CpuPmuCaps::Plain(caps("", branches).caps));
    let cases = [
        (plain(), unnamed("32"), Some(vec![caps("intel_pt", "0")]), vec!["cpu 32", "intel_pt 0"]),
        (Profile::new([Event::cycles()]), unnamed("32"), None, vec!["cpu 32"]),
        (plain(), Some(CpuPmuCaps::Extended(vec![caps("cpu", "32")])), None, vec!["cpu 32"]),
        (hybrid(), Some(CpuPmuCaps::Extended(both.clone())), None, vec!["cpu_atom 16", "cpu_core 32"]),
        (hybrid(), Some(CpuPmuCaps::Extended(both.clone())), Some(both.clone()), vec!["cpu_atom 16", "cpu_core 32"]),
        (hybrid(), None, Some(both.clone()), vec!["cpu_atom 16", "cpu_core 32"]),
        (hybrid(), unnamed("16"), Some(both), vec!["cpu_atom 16", "cpu_core 32"]),
        (arm(), unnamed("64"), Some(vec![caps("armv8_pmuv3_0", "64")]), vec!["armv8_pmuv3_0 64"]),
    ];
    for (mut profile, cpu_pmu_caps, pmu_caps, expected) in cases {
        (profile.features.cpu_pmu_caps, profile.features.pmu_caps) = (cpu_pmu_caps, pmu_caps);
        for layout in [Layout::FILE, Layout::PIPE] {
            let scratch = Scratch::new();
            assert_eq!(open(&scratch, &profile, layout).sorted_lines("SELECT pmu, value FROM pmu_caps"), expected);
        }
    }
    let scratch = Scratch::new();
    let sql = "SELECT events.pmu, cpus FROM events JOIN pmus ON pmus.pmu = events.pmu WHERE is_core";
    assert_eq!(open(&scratch, &arm(), Layout::FILE).lines(sql), ["armv8_pmuv3_0 0-3"]);
}

#[test]
fn an_unknown_feature_gives_its_size_and_a_malformed_one_a_diagnostic() {
    let mut profile = hybrid();
    profile.features.numa_topology = None;
    profile.record(0, 0, RecordKind::HEADER_FEATURE, |out| _ = out.words(&[130, 1, 2, 3]));
    profile.record(0, 0, RecordKind::HEADER_FEATURE, |out| _ = out.u64(Feature::NUMA_TOPOLOGY.0.into()).u32(9).u32(0));
    let scratch = Scratch::new();
    let db = open(&scratch, &profile, Layout::PIPE);
    let sql = "SELECT feature, key, value FROM features WHERE feature IN ('FEATURE_130', 'NUMA_TOPOLOGY')";
    assert_eq!(db.lines(sql), ["FEATURE_130 size 24"]);
    assert_eq!(db.lines("SELECT count(socket), count(node) FROM cpus"), ["4 0"]);
    assert!(db.query("SELECT * FROM numa_nodes").warns_of("NUMA_TOPOLOGY"));
    assert_eq!(db.lines("SELECT kind FROM diagnostics WHERE severity = 'warning'"), ["bad_feature"]);
}

#[test]
fn header_tables_never_read_the_data() {
    let (scratch, mut profile) = (Scratch::new(), hybrid());
    profile.sample(1, 7);
    let mut bytes = profile.to_bytes(Layout::FILE);
    let [start, size] = [40, 48].map(|at| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap()) as usize);
    bytes[start..start + size].fill(0);
    let path = scratch.write("zeros.data", bytes);
    let db = Db::open([&path]);
    for table in ["features", "pmus", "pmu_caps", "cpus", "numa_nodes", "caches", "build_ids"] {
        assert_eq!(db.query(&format!("SELECT * FROM {table}")).warnings, [""; 0], "{table}");
    }
    assert_eq!(perfql().words("report --header-only -I").arg(&path).succeeds().stderr, "");
    assert!(db.query("SELECT * FROM samples").warns_of("damaged"));
}

#[test]
fn core_types_stand_side_by_side() {
    let scratch = Scratch::new();
    let (app, mut profile) = (fixtures::app(&scratch), hybrid());
    profile.launch(7, &app);
    let samples =
        [(0, 0, "parse", 300), (0, 1, "render", 100), (1, 2, "parse", 100), (2, 0, "render", 10), (2, 3, "render", 30)];
    for (time, (event, cpu, function, period)) in (1..).zip(samples) {
        profile.sample(time, 7).event(event).cpu(cpu).ip(app.address(function)).period(period);
    }
    let rows =
        open(&scratch, &profile, Layout::FILE).query("SELECT * EXCLUDE (profile, dso) FROM by_core_type ORDER BY 1, 2");
    assert_eq!(
        rows.lines(),
        [
            "cpu-clock render 2 10 30 0 100.0 100.0 75.0",
            "cycles parse 2 300 100 0 75.0 100.0 25.0",
            "cycles render 1 100 0 0 25.0 0.0 0.0"
        ]
    );
}

#[test]
fn the_header_is_text_that_cannot_steer_a_terminal() {
    let (scratch, mut profile) = (Scratch::new(), hybrid());
    profile.features.hostname = Some("a\n\x1b[2Jb".into());
    profile.write(scratch.join("perf.data"));
    let header = |flags| perfql().dir(&scratch).words("report --header-only").words(flags).succeeds().stdout;
    let (short, long) = (header(""), header("-I -i perf.data"));
    assert!(
        short.contains("# hostname : a\\n\\u001b[2Jb\n") && short.contains("# CACHE info available, use -I"),
        "{short}"
    );
    assert!(
        long.contains("# CPU 3: Core ID 0, Die ID 5, Socket ID 1\n") && long.contains("# cpu_atom cpu list : 2-3\n"),
        "{long}"
    );
}

/// Without the file's offsets, and perf's guesses at what an attr's numbers mean on the reading machine.
fn comparable(header: &str) -> Vec<String> {
    let skipped = ["# ===", "# captured on", "# header version", "# data offset", "# data size", "# feat offset"];
    let lines = header.lines().filter(|line| *line != "#" && !skipped.iter().any(|start| line.starts_with(start)));
    let without_guesses = |line: &str| {
        let fields = line.split(", ").map(|field| field.split_once(" (").map_or(field, |(number, _)| number));
        // perf has an order of its own for the names of bits.
        let mut fields = fields.map(|field| field.split([' ', '|']).sorted().join(" "));
        if line.starts_with("# event :") { fields.join(", ") } else { line.into() }
    };
    lines.map(without_guesses).collect()
}

fn headers(path: &Path, flags: &str) -> [Vec<String>; 2] {
    let theirs = perf::command().env("TZ", "UTC").words("report -f --header-only").words(flags).arg("-i").arg(path);
    let ours = perfql().words("report --header-only").words(flags).arg(path);
    [ours.succeeds(), theirs.output()].map(|output| comparable(&output.stdout))
}

#[test]
#[ignore = "needs perf and the corpus"]
fn headers_of_the_corpus_read_as_in_perf() {
    // perf rejects the first for its empty CPUDESC.
    for path in corpus_files().into_iter().filter(|path| *path != corpus("armv7.perf_3.14-3.8")) {
        for flags in ["", "-I"] {
            let [mut ours, mut theirs] = headers(&path, flags);
            if path == corpus("weight_struct") {
                // perf misses this file's ids. They are checked below, against its lists of siblings.
                ours.retain(|line| !line.contains("Core ID"));
                theirs.retain(|line| !line.contains("Core ID"));
            }
            assert_eq!(ours, theirs, "{}", path.display());
        }
        let sql = "SELECT build_id, dso_path FROM build_ids";
        let ours = Db::open([&path]).sorted_lines(sql);
        if !ours.is_empty() {
            let listed = perf::command().words("buildid-list -f -i").arg(&path).succeeds().stdout;
            let mut theirs =
                Vec::from_iter(listed.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")));
            theirs.sort();
            assert_eq!(ours, theirs, "{}", path.display());
        }
    }
    let arm = Db::open([corpus("armv7.perf_3.14-3.8")]).query("SELECT arch, cpu_desc FROM profiles");
    assert!(arm.lines() == ["armv7l NULL"] && arm.warns_of("CPUDESC"), "{arm:?}");
    let sockets =
        "SELECT socket, count(*), count(DISTINCT core), bool_and(in_cpu_list(cpu, '0-27,56-83')) FROM cpus GROUP BY 1";
    assert_eq!(Db::open([corpus("weight_struct")]).sorted_lines(sockets), ["0 56 28 true", "1 56 28 false"]);
    let laptop = Db::open([corpus("hybrid_topology")]);
    assert_eq!(
        laptop.lines("SELECT pmu, min(cpu), max(cpu) FROM cpus GROUP BY 1 ORDER BY 2"),
        ["cpu_core 0 3", "cpu_atom 4 11"]
    );
}

#[test]
#[ignore = "needs perf and perf_event_open"]
fn perfs_own_hybrid_header_lists_each_core_pmu_once() {
    let (scratch, machine) = (Scratch::new(), FakeSysfs::with_real_cpus());
    machine.pmu("cpu_core", 4).files("cpus>0").caps("branches>32");
    machine.pmu("cpu_atom", 90).files("cpus>1").caps("branches>16");
    let record =
        perf::command().env("SYSFS_PATH", machine.path()).words("record --no-bpf-event -e cpu-clock -o - true");
    fs::write(scratch.join("pipe.data"), record.succeeds().stdout_bytes).unwrap();
    perf::command()
        .env("SYSFS_PATH", machine.path())
        .dir(&scratch)
        .words("record --no-bpf-event -e cpu-clock true")
        .succeeds();
    for name in ["perf.data", "pipe.data"] {
        assert_eq!(
            Db::open([scratch.join(name)]).sorted_lines("SELECT pmu, value FROM pmu_caps"),
            ["cpu_atom 16", "cpu_core 32"]
        );
    }
    // perf also prints the first core PMU's capabilities under the name `cpu`.
    let [ours, mut theirs] = headers(&scratch.join("perf.data"), "-I");
    theirs.retain(|line| line != "# cpu pmu capabilities: branches=16");
    assert_eq!(ours, theirs);
}

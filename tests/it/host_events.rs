//! Scanning sysfs, and encoding events for what it describes.

use std::num::NonZeroU64;

use perfql_host::event::{Encoded, Rate, encode};
use perfql_host::pmu::Format;
use perfql_host::record::{Options, plan};
use perfql_host::{PmuTree, Scan, Sysfs};
use perfql_perfdata::attr::{field, flag};
use perfql_tests::perf;
use perfql_tests::sysfs::FakeSysfs;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn tree(machine: &FakeSysfs) -> PmuTree {
    PmuTree::open(&Sysfs::at(machine.path())).unwrap()
}

fn names(machine: &FakeSysfs, scan: Scan) -> Vec<String> {
    tree(machine).scan(&scan).into_iter().map(|pmu| pmu.name).collect()
}

/// `NAME TYPE CONFIG CPUS` for each event.
fn encoded(machine: &FakeSysfs, list: &str) -> Vec<String> {
    let show = |event: Encoded| {
        let cpus = event.cpus.map_or("any".into(), |cpus| cpus.to_string());
        format!("{} {} {:#x} {cpus}", event.name, event.attr.kind, event.attr.config)
    };
    encode(&tree(machine), list).unwrap().into_iter().map(show).collect()
}

fn refusal(machine: &FakeSysfs, list: &str) -> String {
    encode(&tree(machine), list).unwrap_err().to_string()
}

/// A PMU with split, reversed and shared formats.
fn with_odd_formats() -> FakeSysfs {
    let machine = FakeSysfs::with_cpus("0-1");
    machine
        .pmu("odd", 42)
        .files("alias>odd_alias")
        .formats("event>config:0-7,32-35 umask>config:8-15 inv>config:23 cmask>config:24-31 ldlat>config1:0-15")
        .formats("rev>config:48-51,40-43")
        .events("myev>event=0x3c,umask=1 par>event=0x1,umask=? LOUD>event=2 a.b>event=3,inv");
    machine
}

/// Terms, with the config and config1 that perf 7.3 gives them.
const ODD_ENCODINGS: [(&str, u64, u64); 13] = [
    ("event=0x3c,umask=1", 0x13c, 0),
    ("event=0x1c2,umask=2,inv,cmask=3,ldlat=30", 0x1_0380_02c2, 0x1e),
    ("rev=0x21", 0x2_0100_0000_0000, 0),
    ("myev,umask=2", 0x33c, 0),
    ("umask=1,umask=2", 0x300, 0),
    ("config=0x100,event=3", 0x103, 0),
    ("event=3,config=0x100", 0x103, 0),
    ("par,umask=5", 0x501, 0),
    ("MyEv", 0x13c, 0),
    ("loud", 2, 0),
    ("a.b", 0x80_0003, 0),
    ("event=010", 10, 0),
    ("event=1,period=1000,name=x", 1, 0),
];

#[test]
fn core_pmus_are_found_by_name_or_by_their_cpus_file() {
    assert_eq!(names(&FakeSysfs::alder_lake(), Scan::Core), ["cpu_atom", "cpu_core"]);
    assert_eq!(names(&FakeSysfs::two_socket_xeon(), Scan::Core), ["cpu"]);
    assert_eq!(names(&FakeSysfs::big_little(), Scan::Core), ["armv8_cortex_a53", "armv8_cortex_a72"]);
    let s390 = FakeSysfs::with_cpus("0-1");
    s390.pmu("cpum_cf", 8);
    s390.pmu("cpum_sf", 9);
    assert_eq!(names(&s390, Scan::Core), ["cpum_cf"]);
}

#[test]
fn a_full_scan_finds_every_pmu_and_sorts_instances_as_numbers() {
    assert_eq!(names(&FakeSysfs::alder_lake(), Scan::Full).len(), 23);
    let xeon = names(&FakeSysfs::two_socket_xeon(), Scan::Full);
    assert_eq!((xeon.len(), xeon.iter().filter(|name| name.starts_with("uncore_")).count()), (73, 62));
    assert!(xeon.windows(2).any(|pair| pair == ["uncore_cha_9", "uncore_cha_10"]));
}

#[test]
fn events_load_only_the_pmus_that_they_need() {
    let machine = FakeSysfs::two_socket_xeon();
    // The core PMU's type and the online CPUs; or a type, a CPU list and a format.
    for (event, most_files) in
        [("cpu-clock", 0), ("cycles", 2), ("r1a8", 1), ("L1-dcache-loads", 2), ("uncore_pcu/event=1/", 3)]
    {
        let tree = tree(&machine);
        encode(&tree, event).unwrap();
        assert!(tree.files_read() <= most_files, "{event} read {} files", tree.files_read());
    }
}

#[test]
fn terms_fill_the_bits_of_their_formats() {
    let machine = with_odd_formats();
    for (terms, config, config1) in ODD_ENCODINGS {
        let attr = encode(&tree(&machine), &format!("odd/{terms}/")).unwrap().remove(0).attr;
        assert_eq!((attr.kind, attr.config, attr.config1), (42, config, config1), "{terms}");
    }
    assert_eq!(encoded(&machine, " odd_alias/ event = 1 , inv /u "), ["odd/event=1,inv/u 42 0x800001 any"]);
}

#[test]
fn a_hardware_event_opens_once_for_each_core_pmu() {
    let laptop = FakeSysfs::alder_lake();
    assert_eq!(
        encoded(&laptop, "cycles:P"),
        ["cpu_atom/cycles/P 0 0x700000000 4-11", "cpu_core/cycles/P 0 0x400000000 0-3"]
    );
    assert_eq!(encoded(&laptop, "r1a8"), ["cpu_atom/r1a8/ 7 0x1a8 4-11", "cpu_core/r1a8/ 4 0x1a8 0-3"]);
    assert_eq!(
        encoded(&laptop, "mem-stores"),
        ["cpu_atom/mem-stores/ 7 0x6d0 4-11", "cpu_core/mem-stores/ 4 0x2cd 0-3"]
    );
    assert_eq!(encoded(&laptop, "slots,cs"), ["cpu_core/slots/ 4 0x400 0-3", "cs 1 0x3 any"]);
    assert_eq!(
        encoded(&laptop, "cpu_atom/L1-dcache-load-misses/"),
        ["cpu_atom/L1-dcache-load-misses/ 3 0x700010000 4-11"]
    );
    let board = encoded(&FakeSysfs::big_little(), "instructions");
    assert_eq!(
        board,
        ["armv8_cortex_a53/instructions/ 0 0x800000001 0-3", "armv8_cortex_a72/instructions/ 0 0x900000001 4-5"]
    );
    assert_eq!(encoded(&FakeSysfs::two_socket_xeon(), "cycles:u"), ["cycles:u 0 0x0 0-111"]);
}

#[test]
fn a_mistake_is_named_beside_what_is_valid() {
    let machine = with_odd_formats();
    machine.pmu("odd", 42).formats("broken>config:9-3");
    let cases = [
        ("odd/par/", "'umask' needs a value"),
        ("odd/umask/", "'umask' needs a value"),
        ("odd/event=0x1000/", "the maximum is 4095"),
        ("odd/event=x/", "not a 64-bit number"),
        ("odd/umsk=1/", "(did you mean 'umask'?); valid: broken, cmask, config,"),
        ("odd/nothing/", "myev, name, par"),
        ("odd/broken=1/", "odd/format/broken: it holds \"config:9-3\""),
        ("odd/../../type/", "unknown modifier"),
        ("ood/event=1/", "valid: breakpoint, odd, software, tracepoint"),
        ("cylces", "did you mean 'cycles'"),
        ("cycles:x", "unknown modifier 'x'"),
        ("cycles:pppp", "highest precision"),
        ("odd/event=1", "closing / is missing"),
        ("cycles,,cs", "a name is missing"),
        ("{cycles,cs}", "without braces"),
        ("cs/period=0/", "start at 1"),
    ];
    for (event, expected) in cases {
        assert!(refusal(&machine, event).contains(expected), "{}", refusal(&machine, event));
    }
}

#[test]
fn a_command_on_a_hybrid_machine_is_tracked_on_every_cpu_from_its_exec() {
    let laptop = FakeSysfs::alder_lake();
    let options = Options {
        events: vec!["cycles".into()],
        rate: NonZeroU64::new(1000).map(Rate::Period),
        branches: true,
        switch_events: true,
        command: vec!["true".into()],
        sysfs: Sysfs::at(laptop.path()),
        ..Options::default()
    };
    let (events, _) =
        plan(&tree(&laptop), &options.events, &options.sysfs.online_cpus(), &options, &mut Vec::new()).unwrap();
    let facts = |event: &Encoded| {
        let (switches, branches) = (event.attr.has(flag::CONTEXT_SWITCH), event.attr.samples(field::BRANCH_STACK));
        format!("{} on {}: switches {switches}, branches {branches}", event.name, event.cpus.as_ref().unwrap())
    };
    let expected = [
        "cpu_atom/cycles/ on 4-11: switches false, branches true",
        "cpu_core/cycles/ on 0-3: switches false, branches true",
        "dummy:u on 0-11: switches true, branches false",
    ];
    assert_eq!(Vec::from_iter(events.iter().map(facts)), expected);
    assert!(events.iter().all(|event| event.attr.has(flag::DISABLED) && event.attr.has(flag::ENABLE_ON_EXEC)));
}

/// The type, config words and exclusions of each attr that `perf stat -vv` prints.
fn perf_encodings(machine: &FakeSysfs, event: &str) -> Vec<[u64; 6]> {
    // perf probes the kernel in the middle of printing its first hardware event, so one is thrown away.
    let events = format!("cycles,dummy,{event}");
    let output =
        perf::command().env("SYSFS_PATH", machine.path()).args(["stat", "-vv", "-e", &events, "true"]).output();
    let attrs = output.stderr.rsplit_once("PERF_COUNT_SW_DUMMY").unwrap().1.split("perf_event_attr:").skip(1);
    let fields = ["type", "config", "{ bp_addr, config1 }", "exclude_user", "exclude_kernel", "precise_ip"];
    let value = |attr: &str, name: &str| {
        let mut lines = attr.lines().filter_map(|line| line.trim().strip_prefix(name)?.strip_prefix("  "));
        let text = lines.next().map_or("0", |rest| rest.split_whitespace().next().unwrap());
        text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16)).unwrap()
    };
    let mut encodings: Vec<_> = attrs.map(|attr| fields.map(|name| value(attr, name))).collect();
    encodings.dedup();
    encodings
}

#[test]
#[ignore = "needs perf"]
fn encodings_equal_perfs() {
    let odd = ODD_ENCODINGS.map(|(terms, ..)| format!("odd/{terms}/")).join(" ") + " odd_alias/event=1/ myev";
    // Generic events are left to the one-PMU machine: perf drops the extended type where the kernel rejects it.
    let cases = [
        (with_odd_formats(), odd.as_str()),
        (
            FakeSysfs::alder_lake(),
            "instructions cpu-cycles mem-loads slots cpu_core/mem-loads,ldlat=30/ cpu_atom/r1a8/ clockticks",
        ),
        (
            FakeSysfs::two_socket_xeon(),
            "cycles cycles:k instructions:u branches ref-cycles L1-dcache-load-misses dTLB-stores LLC-prefetches r1a8 cs \
             cpu-clock:u cpu/event=0xd1,umask=0x20,cmask=2,inv/ imc/cas_count_read/ uncore_upi_1/event=2,umask=0x12345678/ \
             uncore_m[23]*/event=1/ cha/filter_state=0x3f1,tid_en/ power/energy-pkg/ msr/aperf/",
        ),
        (FakeSysfs::big_little(), "inst_retired inst_spec armv8_cortex/event=0x11,long/ arm_dsu/event=0x11/"),
    ];
    for (machine, events) in cases {
        for event in events.split_whitespace() {
            let words = |Encoded { attr, .. }| {
                let [user, kernel] = [flag::EXCLUDE_USER, flag::EXCLUDE_KERNEL].map(|bit| attr.has(bit).into());
                [attr.kind.into(), attr.config, attr.config1, user, kernel, attr.precise_ip()]
            };
            let mut ours = Vec::from_iter(encode(&tree(&machine), event).unwrap().into_iter().map(words));
            let mut theirs = perf_encodings(&machine, event);
            ours.sort();
            theirs.sort();
            assert_eq!(ours, theirs, "{event}");
        }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn gathering_a_formats_bits_gives_the_value_back(bits in proptest::collection::vec(0..64u32, 1..70), value: u64) {
        let text = format!("config1:{}", Vec::from_iter(bits.iter().map(u32::to_string)).join(","));
        let format: Format = text.parse().unwrap();
        let value = value & format.max_value();
        let word = format.scatter(value).unwrap();
        let gathered = (0..64).rev().filter(|bit| bits.contains(bit)).fold(0, |sum, bit| sum << 1 | word >> bit & 1);
        prop_assert_eq!((gathered, word.count_ones()), (value, value.count_ones()));
    }
}

#[test]
fn any_text_gives_events_or_a_message_of_one_line() {
    let machine = with_odd_formats();
    let texts = "(odd|myev|par|cs|cycles|event|umask|name|config|r1|0x|[-/,=:?*.\\[{ upP9é\\x00\\n]){0,12}";
    let config = Config { cases: 2000, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() };
    proptest!(config, |(text in texts)| match encode(&tree(&machine), &text) {
        Ok(events) => prop_assert!(!events.is_empty()),
        Err(error) => prop_assert!(!error.to_string().contains(char::is_control)),
    });
}

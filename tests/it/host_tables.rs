//! The `host.*` tables, on the three machines.

use std::fs;

use perfql_tests::Rows;
use perfql_tests::sysfs::FakeSysfs;

use crate::perfql;

fn query(machine: &FakeSysfs, sql: &str) -> Rows {
    perfql().env("SYSFS_PATH", machine.path()).query(sql)
}

#[track_caller]
fn lines(machine: &FakeSysfs, sql: &str) -> Vec<String> {
    let rows = query(machine, sql);
    assert_eq!(rows.warnings, [""; 0]);
    rows.lines()
}

#[test]
fn pmus_are_core_uncore_or_neither() {
    let pmus = |machine, names: &str| {
        lines(
            &machine,
            &format!(
                "SELECT pmu, type, is_core, is_uncore, cpus FROM host.pmus WHERE is_core OR pmu ~ '{names}' ORDER BY 2"
            ),
        )
    };
    assert_eq!(
        pmus(FakeSysfs::alder_lake(), "msr|cstate_core"),
        [
            "cpu_core 4 true false 0-3",
            "cpu_atom 7 true false 4-11",
            "msr 10 false false NULL",
            "cstate_core 22 false true 0,2,4-11"
        ]
    );
    assert_eq!(pmus(FakeSysfs::two_socket_xeon(), "power"), ["cpu 4 true false 0-111", "power 9 false true 0,28"]);
    assert_eq!(
        pmus(FakeSysfs::big_little(), "^arm_"),
        [
            "armv8_cortex_a53 8 true false 0-3",
            "armv8_cortex_a72 9 true false 4-5",
            "arm_dsu_0 11 false true 0",
            "arm_spe_0 14 false false 4-5"
        ]
    );
    let sql = "SELECT family, identifier FROM host.pmus WHERE type IN (12, 13) ORDER BY 1";
    assert_eq!(lines(&FakeSysfs::big_little(), sql), ["imx8_ddr0 i.MX8MM", "smmuv3_pmcg NULL"]);
}

#[test]
fn capabilities_formats_and_events_are_rows() {
    let xeon = FakeSysfs::two_socket_xeon();
    xeon.pmu("power", 9).events("energy-pkg.per-pkg>1 energy-ram.snapshot>1");
    let caps = lines(&xeon, "SELECT pmu, name, value FROM host.pmu_caps WHERE is_core ORDER BY 2");
    assert_eq!(caps, ["cpu branches 32", "cpu max_precise 3", "cpu pmu_name skylake"]);
    let umask = lines(
        &xeon,
        "SELECT format, word, mask, width FROM host.pmu_formats WHERE pmu = 'uncore_upi_0' AND name = 'umask'",
    );
    assert_eq!(umask, [format!("config:8-15,32-43,45-55 config {} 31", 0x00ff_efff_0000_ff00u64)]);
    let sql = "SELECT name, terms, scale * 4294967296, unit, per_package, is_snapshot FROM host.pmu_events WHERE pmu = 'power' ORDER BY 1";
    assert_eq!(
        lines(&xeon, sql),
        [
            "energy-cores event=0x01 1.0 Joules false false",
            "energy-pkg event=0x02 1.0 Joules true false",
            "energy-ram event=0x03 1.0 Joules false true"
        ]
    );
}

#[test]
fn filters_choose_the_scan_and_columns_choose_the_files() {
    let xeon = FakeSysfs::two_socket_xeon();
    let cases = [
        ("pmu FROM host.pmus", "full", 73, 73),
        ("pmu FROM host.pmus WHERE NOT is_core", "full", 73, 73),
        ("pmu FROM host.pmus WHERE is_core", "core-only", 1, 1),
        ("pmu FROM host.pmus WHERE is_core = true AND type > 0", "core-only", 1, 1),
        ("pmu FROM host.pmus WHERE is_core IS TRUE", "core-only", 1, 1),
        ("name FROM host.pmu_events WHERE is_core", "core-only", 1, 1),
        ("terms FROM host.pmu_events WHERE is_core", "core-only", 1, 9),
        ("cpus FROM host.pmus WHERE pmu = 'power'", "by-name(power)", 1, 2),
        ("pmu FROM host.pmus WHERE pmu IN ('msr', 'cpu')", "by-name(cpu, msr)", 2, 2),
        ("pmu FROM host.pmus WHERE pmu IN ('a', 'b', 'c', 'msr')", "by-name(a, b, c, msr)", 1, 1),
        ("pmu FROM host.pmus WHERE pmu = 'msr' AND is_core", "by-name(msr)", 0, 1),
        ("pmu FROM host.pmus WHERE pmu = '../devices/msr'", "by-name(../devices/msr)", 0, 0),
    ];
    for (rest, scan, pmus, files) in cases {
        let plan = lines(&xeon, &format!("EXPLAIN ANALYZE SELECT {rest}")).concat();
        let figure = |name| plan.split_once(name).unwrap().1.split([',', ']']).next().unwrap().parse::<u32>().unwrap();
        assert!(plan.contains(&format!("scan={scan},")), "{plan}");
        assert_eq!((figure("pmus_loaded="), figure("files_read=")), (pmus, files), "{rest}");
    }
}

#[test]
fn a_bad_file_costs_only_what_it_describes() {
    let laptop = FakeSysfs::alder_lake();
    laptop.pmu("msr", 10).files("type>ten");
    laptop.pmu("i915", 24).files("cpumask>3-1").formats("odd>config9:0");
    fs::remove_file(laptop.pmu("intel_bts", 8).path.join("type")).unwrap();
    fs::write(laptop.pmu("uprobe", 6).path.join("type"), "\u{feff} 6 \r\n").unwrap();

    let pmus = query(&laptop, "SELECT count(*), count(cpus), sum(type) FROM host.pmus");
    assert_eq!(pmus.lines(), [format!("21 15 {}", (1..=24).sum::<u32>() - 3 - 8 - 10)]);
    assert!(pmus.warnings.len() == 2 && pmus.warns_of("msr/type") && pmus.warns_of("i915/cpumask"), "{pmus:?}");
    let formats = query(&laptop, "SELECT name, format FROM host.pmu_formats WHERE pmu = 'i915' ORDER BY 1");
    assert_eq!(formats.lines(), ["i915_eventid config:0-20", "odd NULL"]);
    assert!(formats.warns_of("i915/format/odd"));
    assert_eq!(lines(&laptop, "SELECT cpus FROM host.pmus WHERE is_core ORDER BY 1"), ["0-3", "4-11"]);

    let missing = perfql().env("SYSFS_PATH", laptop.path().join("nothing")).args(["-c", "SELECT * FROM host.pmus"]);
    assert!(missing.exits_with(1).stderr.contains("SYSFS_PATH"));
}

//! The flags that perf's users type.

use std::fs;

use perfql_tests::{Run, perf};
use rustix::process::Signal;

use super::{BINARY, Bench, spinner, wait_until};
use crate::perfql;

#[test]
fn help_lists_what_matters_and_other_flags_point_to_perf() {
    let help = perfql().words("record --help").succeeds().stdout;
    assert!(help.contains("--output") && !help.contains("--format") && !help.contains("--workers"), "{help}");
    for (arguments, message) in [
        ("--aux-sample true", "record with perf"),
        ("-D 10-20 true", "record with perf"),
        ("--filter x -e sched:sched_switch true", "follows the -e"),
        ("-k sundial true", "monotonic_raw"),
        ("--switch-output=soon true", "such as 100M"),
    ] {
        let stderr = perfql().arg("record").words(arguments).exits_with(2).stderr;
        assert!(stderr.contains(message), "{arguments}: {stderr}");
    }
}

#[test]
#[ignore = "needs perf and root"]
fn compressed_records_on_another_clock_are_read_by_perf_and_have_true_timestamps() {
    let bench = Bench::new();
    bench.record("-e cpu-clock -g -z -k boot -F max -m 8M -T -P --sample-cpu --buildid-mmap ./phases 20").exits_with(7);
    assert!(bench.holds("SELECT bool_and(abs(to_unixtime(timestamp) - to_unixtime(now())) < 600) FROM samples"));
    assert_eq!(bench.lines("SELECT value FROM features WHERE feature = 'CLOCK_DATA' AND key = 'clockid'"), ["7"]);
    let samples = perf::script(&bench.profile, "-G -F ip").lines().count();
    assert!(bench.holds(&format!("SELECT count(*) = {samples} AND count(*) > 100 FROM samples")));
    assert!(perf::command().words("report --header-only -i").arg(&bench.profile).succeeds().stdout.contains("Zstd"));
}

#[test]
#[ignore = "needs root and two CPUs"]
fn threads_cpus_and_a_delay_narrow_what_is_sampled() {
    let bench = Bench::new();
    bench.record("-e cpu-clock -C 1 ./phases 50").exits_with(7);
    assert_eq!(bench.lines("SELECT DISTINCT cpu FROM samples"), ["1"]);
    assert!(bench.record("-C 4000 true").exits_with(1).stderr.contains("CPU 4000 is not online"));

    bench.record("-e cpu-clock -D 300 ./phases 400").exits_with(7);
    assert!(bench.holds("SELECT min(time) - (SELECT min(time) FROM mappings WHERE dso = 'phases') > 2e8 FROM samples"));

    let source = "#include <pthread.h>\nvoid *spin(void *it) { for (;;); }\n\
                  int main(void) { pthread_t other; pthread_create(&other, 0, spin, 0); spin(0); }";
    let target = spinner(&perfql_tests::Program::c(&bench.scratch, "pair", source, &["-pthread"]).path);
    let tid = target.0.id();
    wait_until(|| fs::read_dir(format!("/proc/{tid}/task")).unwrap().count() == 2);
    bench.record(&format!("-e cpu-clock -t {tid} sleep 0.3")).succeeds();
    assert_eq!(bench.lines("SELECT DISTINCT tid FROM samples WHERE symbol = 'spin'"), [tid.to_string()]);
}

#[test]
#[ignore = "needs root"]
fn a_filter_applies_to_the_tracepoint_before_it() {
    let bench = Bench::new();
    let run =
        bench.record("-e sched:sched_process_exit -e sched:sched_process_exec --filter").arg("filename ~ \"*true\"");
    run.words("sh -c").arg("/bin/false; /bin/true; exit").succeeds();
    assert_eq!(bench.lines("SELECT count(*) FROM samples GROUP BY event ORDER BY event"), ["1", "3"]);
    assert!(bench.record("-e sched:sched_switch --filter nothing>1 true").exits_with(1).stderr.contains("refuses"));
    assert!(bench.record("-e cpu-clock --filter pid>1 true").exits_with(1).stderr.contains("is for tracepoints"));
}

#[test]
#[ignore = "needs perf and root"]
fn data_addresses_cgroups_and_the_stack_limit_are_recorded() {
    let bench = Bench::new();
    let source = "char table[1 << 14] __attribute__((aligned(4096))) = {1}; int main(void) { table[8192] = 2; }";
    perfql_tests::Program::c(&bench.scratch, "touch", source, &[]);
    bench.record("-e page-faults -c 1 -d -g --all-cgroups ./touch").succeeds();
    fs::remove_file(bench.scratch.join("touch")).unwrap();
    assert_eq!(
        bench.lines("SELECT DISTINCT symbol, data_symbol_offset FROM samples WHERE data_symbol = 'table'"),
        ["main 8192"]
    );
    let theirs = perf::script(&bench.profile, "-G -F cgroup");
    assert_eq!(bench.lines("SELECT DISTINCT cgroup FROM samples"), [theirs.lines().next().unwrap().trim()]);
    let limit = fs::read_to_string("/proc/sys/kernel/perf_event_max_stack").unwrap();
    assert_eq!(bench.lines("SELECT value FROM features WHERE key = 'sample_max_stack'"), [limit.trim()]);
}

#[test]
#[ignore = "needs root"]
fn timestamps_are_right_in_a_time_namespace() {
    let bench = Bench::new();
    let run = Run::new("unshare").dir(&bench.scratch).words("--time --fork --monotonic 86400").arg(BINARY);
    run.words("record -e cpu-clock ./phases 20").exits_with(7);
    assert!(bench.holds("SELECT bool_and(abs(to_unixtime(timestamp) - to_unixtime(now())) < 600) FROM samples"));
}

#[test]
#[ignore = "needs perf_event_open"]
fn each_piece_of_a_switched_output_has_its_own_names() {
    let bench = Bench::new();
    let pieces = || {
        let names = fs::read_dir(&*bench.scratch).unwrap().map(|entry| entry.unwrap().path());
        Vec::from_iter(names.filter(|path| path.to_string_lossy().contains("perf.data.2")))
    };
    let mut recorder = bench.start("-e cpu-clock --switch-output ./phases 100000");
    for count in 1..=2 {
        recorder.signal(Signal::USR2);
        wait_until(|| pieces().len() == count && bench.profile.exists());
        bench.wait_for_growth(20_000);
    }
    recorder.signal(Signal::TERM);
    recorder.exit_code();
    fs::remove_file(&bench.program).unwrap();
    assert!(pieces().len() == 3 && !bench.profile.exists());
    for piece in pieces() {
        let rows =
            perfql().arg(piece).query("SELECT comm, symbol FROM samples GROUP BY 1, 2 ORDER BY count(*) DESC LIMIT 1");
        assert_eq!(rows.lines(), ["phases serial"]);
    }
}

#[test]
#[ignore = "needs root"]
fn a_bpf_program_that_was_loaded_before_the_recorder_has_its_name() {
    let bench = Bench::new();
    let source = r#"#include <linux/bpf.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(void) {
            struct bpf_insn code[] = {{BPF_ALU64 | BPF_MOV | BPF_K}, {BPF_JMP | BPF_EXIT}};
            union bpf_attr load = {.prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .insn_cnt = 2, .insns = (long)code,
                                   .license = (long)"MIT", .prog_name = "early"};
            return syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load) < 0 || pause();
        }"#;
    let mut holder = spinner(&perfql_tests::Program::c(&bench.scratch, "holder", source, &[]).path);
    wait_until(|| {
        assert_eq!(holder.0.try_wait().unwrap(), None, "this kernel loads no BPF program");
        fs::read_to_string("/proc/kallsyms").unwrap().contains("_early\t[bpf]")
    });
    bench.record("-e cpu-clock true").succeeds();
    assert!(bench.holds("SELECT count(*) = 1 AND min(size) > 0 FROM mappings WHERE dso LIKE 'bpf_prog_%_early'"));
}

//! `perfql record`, on the running kernel.

mod flags;
mod safety;
mod targets;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use perfql_perfdata::PerfFile;
use perfql_perfdata::features::CpuPmuCaps;
use perfql_tests::sysfs::FakeSysfs;
use perfql_tests::{Program, Run, Scratch, perf};
use rustix::process::{Pid, Signal, kill_process};

use crate::perfql;

const BINARY: &str = env!("CARGO_BIN_EXE_perfql-under-test");

/// Spends its argument's milliseconds of CPU time in `serial`, and then as many in `parallel` on
/// each of two threads, which visit CPUs 0 and 1. It exits with 7.
const PHASES: &str = "
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>
static long ms;
static long now(void) { struct timespec t; clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t); return t.tv_sec * 1000 + t.tv_nsec / 1000000; }
#define SPIN for (long end = now() + ms; now() < end;) for (volatile int i = 0; i < 300000; i++)
void serial(void) { SPIN; }
void *parallel(void *cpu) { cpu_set_t set; CPU_ZERO(&set); CPU_SET((long)cpu, &set); sched_setaffinity(0, sizeof set, &set); SPIN; return 0; }
int main(int argc, char **argv) {
    pthread_t other;
    ms = atol(argv[1]);
    serial();
    pthread_create(&other, 0, parallel, (void *)1);
    parallel(0);
    pthread_join(other, 0);
    return 7;
}";

struct Bench {
    scratch: Scratch,
    program: PathBuf,
    profile: PathBuf,
}

impl Bench {
    fn new() -> Bench {
        let scratch = Scratch::new();
        Program::c(&scratch, "phases", PHASES, &["-pthread"]);
        Bench { program: scratch.join("phases"), profile: scratch.join("perf.data"), scratch }
    }

    fn record(&self, arguments: &str) -> Run {
        perfql().dir(&self.scratch).arg("record").words(arguments)
    }

    fn lines(&self, sql: &str) -> Vec<String> {
        perfql().arg(&self.profile).query(sql).lines()
    }

    fn holds(&self, sql: &str) -> bool {
        self.lines(sql) == ["true"]
    }

    /// Starts a recorder, and waits until it has written samples.
    fn start(&self, arguments: &str) -> Running {
        let mut command = Command::new(BINARY);
        command.current_dir(&*self.scratch).arg("record").args(arguments.split(' '));
        let log = fs::File::create(self.scratch.join("log")).unwrap();
        let recorder = Running(command.stderr(log).process_group(0).spawn().unwrap());
        self.wait_for_growth(20_000);
        recorder
    }

    fn wait_for_growth(&self, bytes: u64) {
        let size = || self.profile.metadata().map_or(0, |file| file.len());
        let goal = size() + bytes;
        wait_until(|| size() > goal);
    }

    /// The share of `serial` and `parallel` in each of perf's columns, which ours must equal.
    fn assert_perf_agrees(&self) {
        let sections = perf::report(&self.profile, "--latency --no-children -s sym -F overhead,latency,sym");
        for (section, event) in sections.iter().zip(self.lines("SELECT event FROM events")) {
            let shares = "100.0 * sum(period) / sum(sum(period)) OVER () AS overhead, \
                          100 * sum(latency) / sum(sum(latency)) OVER () AS latency";
            let sql = format!("SELECT symbol, {shares} FROM samples WHERE event = '{event}' GROUP BY 1");
            let ours = perfql().arg(&self.profile).query(&sql);
            let symbols = ours.column::<String>("symbol");
            let theirs =
                section.rows.iter().filter(|row| row[2].ends_with("] serial") || row[2].ends_with("] parallel"));
            assert!(theirs.clone().count() > 0, "{section:?}");
            for row in theirs {
                let index = symbols.iter().position(|symbol| *symbol == row[2][4..]).unwrap();
                for (cell, column) in row.iter().zip(["overhead", "latency"]) {
                    let (theirs, ours) =
                        (cell.trim_end_matches('%').parse::<f64>().unwrap(), ours.column::<f64>(column)[index]);
                    assert!((theirs - ours).abs() < 0.0051, "{event} {row:?}: our {column} is {ours}");
                }
            }
        }
        assert_eq!(sections.len(), self.lines("SELECT DISTINCT event FROM samples").len());
    }
}

/// A process group that does not outlive its test.
struct Running(Child);

impl Running {
    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    fn exit_code(&mut self) -> Option<i32> {
        wait_until(|| self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = rustix::process::kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        _ = self.0.wait();
    }
}

fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "waited in vain");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn spinner(program: &Path) -> Running {
    Running(Command::new(program).arg("100000").stdin(Stdio::null()).process_group(0).spawn().unwrap())
}

/// Two core PMUs of one CPU each. Both have the software PMU's type, so the kernel opens their
/// `cpu-cycles` as `cpu-clock`.
fn hybrid_of_clocks() -> FakeSysfs {
    let machine = FakeSysfs::with_real_cpus();
    for (name, cpus, caps) in
        [("cpu_atom", "cpus>1", "branches>16 pmu_name>small"), ("cpu_core", "cpus>0", "branches>32 pmu_name>big")]
    {
        machine.pmu(name, 1).files(cpus).caps(caps).events("cpu-cycles>config=0");
    }
    machine.pmu("intel_pt", 90).caps("mtc>1");
    machine
}

#[test]
fn mistakes_are_refused_before_anything_runs() {
    let scratch = Scratch::new();
    let machine = FakeSysfs::two_socket_xeon();
    let cases = [
        ("", 2, "COMMAND"),
        ("-F 0 touch ran", 2, "--freq"),
        ("-F 99 -c 99 touch ran", 2, "cannot be used with"),
        ("-a -p 1 touch ran", 2, "cannot be used with"),
        ("--call-graph dwarf,99999 touch ran", 2, "from 1 to 65528"),
        ("-e cylces touch ran", 1, "did you mean 'cycles'"),
        ("-e cpu/evnt=1/ touch ran", 1, "valid: any, cmask,"),
        ("-e imc/cas_count_read/ touch ran", 1, "add -a"),
        ("-p 2147483647 touch ran", 1, "there is no process 2147483647"),
    ];
    for (arguments, status, message) in cases {
        let run = perfql().dir(&scratch).env("SYSFS_PATH", machine.path()).arg("record").words(arguments);
        let stderr = run.exits_with(status).stderr;
        assert!(stderr.contains(message), "{arguments}: {stderr}");
    }
    assert_eq!(fs::read_dir(&*scratch).unwrap().count(), 0);
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_command_is_recorded_from_its_exec_with_stacks_switches_and_wall_clock_times() {
    let bench = Bench::new();
    let now = || SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap().as_nanos();
    let before = now();
    bench.record("-g -- ./phases 100").exits_with(7);
    let after = now();
    assert_eq!(bench.profile.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let threads = "SELECT symbol, stack[2] = 'main', count(DISTINCT tid) FROM samples WHERE symbol IN ('serial', 'parallel') \
                   GROUP BY 1, 2 HAVING count(*) > 10 ORDER BY 1, 2";
    assert_eq!(bench.lines(threads), ["parallel false 1", "parallel true 1", "serial true 1"]);
    assert_eq!(bench.lines("SELECT DISTINCT parallelism FROM samples WHERE symbol = 'serial'"), ["1"]);
    assert_eq!(bench.lines("SELECT DISTINCT rule FROM parallelism"), ["counter"]);
    assert!(
        bench.holds(&format!("SELECT bool_and(CAST(timestamp AS BIGINT) BETWEEN {before} AND {after}) FROM samples"))
    );
    assert_eq!(bench.lines("SELECT DISTINCT b.dso_path LIKE '%/phases' FROM samples JOIN build_ids b USING (build_id) WHERE symbol = 'serial'"), ["true"]);

    bench.record("-e cpu-clock -c 1000000 --no-switch-events ./phases 20").exits_with(7);
    assert_eq!(bench.lines("SELECT DISTINCT period, (SELECT count(*) FROM switches) FROM samples"), ["1000000 0"]);
}

#[test]
#[ignore = "needs perf and perf_event_open"]
fn perf_reports_the_same_symbols_and_latency() {
    let bench = Bench::new();
    bench.record("-e cpu-clock -g -- ./phases 150").exits_with(7);
    bench.assert_perf_agrees();
}

#[test]
#[ignore = "needs perf, perf_event_open and two CPUs"]
fn a_hybrid_recording_has_an_event_and_capabilities_for_each_core_pmu() {
    let (bench, machine) = (Bench::new(), hybrid_of_clocks());
    bench.record("-e cpu-cycles -- ./phases 150").env("SYSFS_PATH", machine.path()).exits_with(7);
    let places =
        "SELECT DISTINCT substr(event, 1, 20), s.cpu, s.pmu, c.pmu FROM samples s JOIN cpus c USING (cpu) ORDER BY 2";
    assert_eq!(
        bench.lines(places),
        ["cpu_core/cpu-cycles/ 0 cpu_core cpu_core", "cpu_atom/cpu-cycles/ 1 cpu_atom cpu_atom"]
    );
    assert_eq!(bench.lines("SELECT DISTINCT parallelism FROM samples WHERE symbol = 'serial'"), ["1"]);
    bench.assert_perf_agrees();

    let file = PerfFile::open(&bench.profile).unwrap();
    let Some(CpuPmuCaps::Extended(blocks)) = &file.header().features.cpu_pmu_caps else { panic!("not extended") };
    assert_eq!(Vec::from_iter(blocks.iter().map(|block| block.pmu.as_str())), ["cpu_atom", "cpu_core"]);
    let header = perf::command().words("report --header-only -I -i").arg(&bench.profile).succeeds().stdout;
    for line in [
        "cpu_atom cpu list : 1",
        "cpu_core cpu list : 0",
        "cpu_atom pmu capabilities: branches=16, pmu_name=small",
        "cpu_core pmu capabilities: branches=32, pmu_name=big",
        "intel_pt pmu capabilities: mtc=1",
    ] {
        assert!(header.contains(line), "{line}\n{header}");
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn the_default_event_falls_back_and_says_so() {
    let (bench, machine) = (Bench::new(), FakeSysfs::with_real_cpus());
    // No kernel has a PMU of this type, whatever its hardware.
    machine.pmu("cpu", 9999).events("cycles>config=0");
    let stderr = bench.record("./phases 20").env("SYSFS_PATH", machine.path()).exits_with(7).stderr;
    assert!(stderr.contains("cpu-clock is recorded instead"), "{stderr}");
    assert_eq!(bench.lines("SELECT DISTINCT event_name FROM samples"), ["cpu-clock"]);
    bench.record("-e cpu-clock true").env("SYSFS_PATH", FakeSysfs::two_socket_xeon().path()).succeeds();
    bench.record("-e cycles:upp,page-faults true").env("SYSFS_PATH", machine.path()).succeeds();
    assert_eq!(bench.lines("SELECT event FROM events"), ["cpu-clock:u", "page-faults"]);
    let stderr = bench.record("-e cpu/cycles/ true").env("SYSFS_PATH", machine.path()).exits_with(1).stderr;
    assert!(stderr.contains("try -e cpu-clock"), "{stderr}");
}

#[test]
#[ignore = "needs root"]
fn running_processes_keep_their_names_and_symbols() {
    let bench = Bench::new();
    let target = spinner(&bench.program);
    let pid = target.0.id();
    for arguments in [format!("-p {pid}"), "-a".into()] {
        bench.record(&arguments).words("-e cpu-clock -- sleep 0.5").succeeds();
        let hottest =
            format!("SELECT comm, symbol FROM samples WHERE pid = {pid} GROUP BY 1, 2 ORDER BY count(*) DESC LIMIT 1");
        assert_eq!(bench.lines(&hottest), ["phases serial"], "{arguments}");
    }
    fs::remove_file(&bench.profile).unwrap();
    let mut recorder = bench.start(&format!("-p {pid}"));
    drop(target);
    assert_eq!(recorder.exit_code(), Some(0));
}

#[test]
#[ignore = "needs root"]
fn tracepoints_carry_their_fields_in_a_file_and_in_a_pipe() {
    let bench = Bench::new();
    let sql = "SELECT value FROM (SELECT unnest(map_values(fields)) AS value FROM samples) WHERE value LIKE '%/%'";
    bench.record("-e sched:sched_process_exec -- ./phases 0").exits_with(7);
    assert_eq!(bench.lines(sql), ["./phases"]);
    let pipe = bench.record("-e sched:sched_process_exec -o - -- /bin/echo not a record").succeeds().stdout_bytes;
    let rows = perfql().arg("-").stdin(pipe).query(sql);
    assert_eq!((rows.lines(), rows.warnings), (vec!["/bin/echo".to_owned()], Vec::new()));
}

#[test]
#[ignore = "needs root, and kernel.perf_event_paranoid of 2"]
fn an_ordinary_user_gets_user_space_or_advice() {
    const NOBODY: u32 = 65534;
    let bench = Bench::new();
    let binary = bench.scratch.join("perfql");
    // Through cp, so that no child of another test inherits the file open for writing.
    Run::tool("cp").arg(BINARY).arg(&binary).succeeds();
    fs::set_permissions(&*bench.scratch, fs::Permissions::from_mode(0o777)).unwrap();
    let as_nobody = |arguments: &str| {
        let mut command = Command::new(&binary);
        let output =
            command.current_dir(&*bench.scratch).uid(NOBODY).gid(NOBODY).args(arguments.split(' ')).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    };
    let (status, stderr) = as_nobody("record -e cpu-clock ./phases 50");
    assert!(status == 7 && stderr.contains("user space only"), "{stderr}");
    assert_eq!(bench.lines("SELECT DISTINCT event, mode FROM samples"), ["cpu-clock:u user"]);
    for stacks in ["-g", "--call-graph=dwarf"] {
        let (status, stderr) = as_nobody(&format!("record {stacks} -e cpu-clock ./phases 50"));
        assert!(status == 7 && bench.holds("SELECT count(*) > 50 FROM samples WHERE under(stack, 'main')"), "{stderr}");
    }
    for (arguments, advice) in [("record -a true", "paranoid=0"), ("record -e cpu-clock:k true", "paranoid=1")] {
        let (status, stderr) = as_nobody(arguments);
        assert!(
            status == 1 && stderr.contains("kernel.perf_event_paranoid is 2") && stderr.contains(advice),
            "{stderr}"
        );
    }
    let (status, stderr) = as_nobody("record --off-cpu true");
    assert!(status == 1 && stderr.contains("root") && stderr.contains("Without --off-cpu"), "{stderr}");
}

#[test]
#[ignore = "needs perf_event_open"]
fn an_earlier_recording_is_kept_and_only_a_started_one_replaces_it() {
    let bench = Bench::new();
    fs::write(&bench.profile, "earlier").unwrap();
    assert!(bench.record("./missing").exits_with(1).stderr.contains("cannot run './missing'"));
    assert!(bench.record("-o missing/x touch ran").exits_with(1).stderr.contains("cannot create missing/x"));
    assert_eq!(fs::read(&bench.profile).unwrap(), b"earlier");
    bench.record("sh -c").arg("kill -USR1 $$").exits_with(128 + Signal::USR1.as_raw());
    assert_eq!(fs::read(bench.scratch.join("perf.data.old")).unwrap(), b"earlier");
    assert_eq!(
        fs::read_dir(&*bench.scratch).unwrap().count(),
        ["phases", "phases.c", "perf.data", "perf.data.old"].len()
    );
}

#[test]
#[ignore = "needs perf_event_open"]
fn ctrl_c_finishes_the_file_and_sigkill_leaves_one_that_opens() {
    let has_samples = "SELECT count(*) > 100 FROM samples WHERE symbol = 'serial'";
    for (signal, status, trouble) in
        [(Signal::INT, Some(130), "0"), (Signal::TERM, Some(143), "0"), (Signal::KILL, None, "1")]
    {
        let bench = Bench::new();
        let mut recorder = bench.start("-e cpu-clock ./phases 100000");
        recorder.signal(signal);
        assert_eq!(recorder.exit_code(), status);
        assert!(bench.holds(has_samples));
        assert_eq!(bench.lines("SELECT count(*) FROM diagnostics WHERE kind = 'unfinished'"), [trouble]);
    }
}

#[test]
#[ignore = "needs perf_event_open"]
fn a_full_disk_stops_the_recording_and_keeps_what_was_written() {
    let bench = Bench::new();
    let script = "ulimit -f 64; exec \"$0\" record -e cpu-clock ./phases 100000";
    let stderr = Run::new("sh").dir(&bench.scratch).args(["-c", script, BINARY]).exits_with(1).stderr;
    assert!(stderr.contains("cannot write to perf.data") && stderr.contains("still opens"), "{stderr}");
    assert!(bench.holds("SELECT count(*) > 100 FROM samples WHERE symbol = 'serial'"));
}

#[test]
#[ignore = "needs perf_event_open"]
fn lost_records_are_counted_and_reported() {
    let bench = Bench::new();
    let mut recorder = bench.start("-e cpu-clock -m 1 ./phases 100000");
    let pid = bench.lines("SELECT DISTINCT pid FROM samples").remove(0);
    let ticks = || {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
        stat.split(' ').nth(13).unwrap().parse::<u64>().unwrap()
    };
    recorder.signal(Signal::STOP);
    // 300 ms of samples are ten times what the buffers hold.
    let goal = ticks() + 30;
    wait_until(|| ticks() > goal);
    recorder.signal(Signal::CONT);
    recorder.signal(Signal::TERM);
    recorder.exit_code();
    let log = fs::read_to_string(bench.scratch.join("log")).unwrap();
    let reported = log.split(" records were lost").next().unwrap().rsplit(' ').next().unwrap();
    assert!(reported.parse::<u64>().unwrap() > 500, "{log}");
    assert_eq!(bench.lines("SELECT sum(count) FROM diagnostics WHERE kind LIKE 'lost%'"), [reported]);
}

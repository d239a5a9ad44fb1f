//! The cases that read no profile: scanning sysfs, and what recording costs a workload.

use std::hint::black_box;
use std::path::Path;
use std::process::{Command, Output};
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use perfql_host::{PmuTree, Scan, Sysfs};
use perfql_tests::sysfs::FakeSysfs;

use crate::measure::median;
use crate::profiles::{compile, hand_offs, workload_in};

pub const CASES: [&str; 4] = ["pmu-scan", "record", "record-off-cpu", "names"];

/// Scans in each timed run.
const SCANS: u32 = 200;

/// What perfql always records and perf only when asked: the CPU, and a clock that gives timestamps.
const SAME_FIELDS: &[&str] = &["--sample-cpu", "--clockid", "monotonic"];

const HAND_OFFS: u32 = 200_000;

/// The events of `perfql record --off-cpu -g`. perf cannot mix events of tasks and of whole CPUs, so all are of CPUs.
const SAME_EVENTS: [&str; 11] = [
    "-a",
    "--switch-events",
    "-m32M",
    "-e",
    "cpu-clock/call-graph=fp,freq=4000/",
    "-e",
    "sched:sched_waking/call-graph=dwarf,stack-size=1024/",
    "-e",
    "sched:sched_switch/call-graph=dwarf,stack-size=4096/",
    "--filter",
    "prev_state & 255",
];

pub struct HostBench<'a> {
    pub dir: &'a Path,
    pub perfql: &'a Path,
    pub perf: Option<&'a Path>,
    pub runs: u32,
}

impl HostBench<'_> {
    /// A Markdown table.
    pub fn run(&self, case: &str) -> Result<String> {
        match case {
            "pmu-scan" => self.scans(),
            "record" => self.recordings(),
            "names" => self.names(),
            _ => self.off_cpu(),
        }
    }

    /// The median of each figure that `measure` gives, so that the contenders take turns.
    fn medians<const N: usize>(&self, runs: u32, measure: impl Fn() -> Result<[f64; N]>) -> Result<[f64; N]> {
        let rounds: Vec<_> = (0..runs).map(|_| measure()).try_collect()?;
        Ok(std::array::from_fn(|index| median(rounds.iter().map(|round| round[index]).collect())))
    }

    fn scans(&self) -> Result<String> {
        ensure!(!cfg!(debug_assertions), "the scan is timed in this process, so build the benchmark with --release");
        let machine = FakeSysfs::two_socket_xeon();
        let ours = |scan: Scan, reads_contents| -> Result<f64> {
            let (sysfs, start) = (Sysfs::at(machine.path()), Instant::now());
            (0..SCANS).try_for_each(|_| load(&sysfs, &scan, reads_contents))?;
            Ok(start.elapsed().as_secs_f64() * 1e6 / f64::from(SCANS))
        };
        let [core, full, lazy_core, lazy_full, perf_core, perf_full] = self.medians(self.runs, || {
            let (perf_core, perf_full) = self.perf.map_or(Ok((0.0, 0.0)), |perf| perf_scans(perf, machine.path()))?;
            let (core, full) = (ours(Scan::Core, true)?, ours(Scan::Full, true)?);
            Ok([core, full, ours(Scan::Core, false)?, ours(Scan::Full, false)?, perf_core, perf_full])
        })?;
        let row =
            |who, core: f64, full: f64| format!("| {who} | {core:.0} µs | {full:.0} µs | {:.1}x |\n", full / core);
        Ok(format!(
            "| Scan of 73 PMUs | Core only | Full | Core only is faster by |\n|---|--:|--:|--:|\n{}{}{}",
            row("perfql, reading every format and event", core, full),
            row("perfql, listing formats", lazy_core, lazy_full),
            self.perf.map(|_| row("perf, listing formats", perf_core, perf_full)).unwrap_or_default()
        ))
    }

    fn off_cpu(&self) -> Result<String> {
        let (workload, output) = (hand_offs(self.dir)?, self.dir.join("recorded.data"));
        // The microseconds and the bytes of one hand-off.
        let cost = |recorder: Option<&Path>, flags: &[&str]| -> Result<[f64; 2]> {
            let mut command = Command::new(recorder.unwrap_or(&workload));
            if recorder.is_some() {
                command.args(["record", "-o"]).arg(&output).args(flags).arg("--").arg(&workload);
            }
            let seconds: f64 =
                String::from_utf8(output_of(command.arg(HAND_OFFS.to_string()))?.stdout)?.trim().parse()?;
            let bytes = output.metadata().map_or(0, |file| file.len());
            _ = std::fs::remove_file(&output);
            Ok([seconds * 1e6, bytes as f64].map(|total| total / f64::from(HAND_OFFS)))
        };
        let [alone, perf, perf_bytes, perfql, perfql_bytes] = self.medians(self.runs, || {
            let flags = [&SAME_EVENTS[..], SAME_FIELDS].concat();
            let [perf, perf_bytes] = self.perf.map_or(Ok([0.0; 2]), |perf| cost(Some(perf), &flags))?;
            let [perfql, perfql_bytes] = cost(Some(self.perfql), &["--off-cpu", "-g", "-e", "cpu-clock"])?;
            Ok([cost(None, &[])?[0], perf, perf_bytes, perfql, perfql_bytes])
        })?;
        let row = |who, time: f64, bytes: f64| format!("| {who} | {time:.1} µs | {bytes:.0} |\n");
        Ok(format!(
            "| One hand-off between two threads | Time | Bytes written |\n|---|--:|--:|\n{}{}{}",
            row("Alone", alone, 0.0),
            self.perf.map(|_| row("Under perf, with the same events", perf, perf_bytes)).unwrap_or_default(),
            row("Under `perfql record --off-cpu`", perfql, perfql_bytes)
        ))
    }

    /// What keeping names adds to recordings like `stacks-1m` and `dwarf`, and what packing leaves of them.
    fn names(&self) -> Result<String> {
        let (workload, [output, packed]) =
            (workload_in(self.dir)?, ["recorded.data", "packed.data"].map(|it| self.dir.join(it)));
        let mut table = String::from(
            "| Recording | Samples | From the command's end to the recorder's | With `--no-keep-names` | Packing | Bytes a sample | Packed |\n|---|--:|--:|--:|--:|--:|--:|\n",
        );
        for (flags, rounds) in [("-c 50000 -g", "33"), ("-F 2000 --call-graph dwarf", "12")] {
            let ending = |more: &[&str]| -> Result<f64> {
                _ = std::fs::remove_file(&output);
                let mut command = Command::new(self.perfql);
                command
                    .args("record -q -m 16M -e cpu-clock -o".split(' '))
                    .arg(&output)
                    .args(flags.split(' '))
                    .args(more);
                command.args(["sh", "-c", "\"$0\" \"$1\" >/dev/null; date +%s.%N"]).arg(&workload).arg(rounds);
                let ended: f64 = String::from_utf8(output_of(&mut command)?.stdout)?.trim().parse()?;
                Ok(SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64() - ended)
            };
            let [kept, plain, packing, samples, bytes, packed_bytes] = self.medians(self.runs, || {
                let (kept, plain, start) = (ending(&[])?, ending(&["--no-keep-names"])?, Instant::now());
                let note = output_of(Command::new(self.perfql).arg("pack").arg(&output).arg("-o").arg(&packed))?.stderr;
                let (packing, note) = (start.elapsed().as_secs_f64(), String::from_utf8(note)?);
                let count = note.rsplit_once(" samples to ").and_then(|(before, _)| before.rsplit(' ').next());
                let samples: f64 = count.context("perfql pack gave no count")?.parse()?;
                let [bytes, packed_bytes] =
                    [output.metadata()?, packed.metadata()?].map(|file| file.len() as f64 / samples);
                Ok([kept, plain, packing, samples, bytes, packed_bytes])
            })?;
            table += &format!(
                "| `{flags}` | {samples} | {kept:.2} s | {plain:.2} s | {packing:.2} s | {bytes:.0} | {packed_bytes:.0} |\n"
            );
        }
        Ok(table)
    }

    fn recordings(&self) -> Result<String> {
        let workload =
            compile(self.dir, "recorded", || include_str!("recorded.c").into(), &["-O2", "-fno-omit-frame-pointer"])?;
        let output = self.dir.join("recorded.data");
        let mut table = String::from(
            "| Recording with stacks and switches | Alone | Under perf | Under perf, with the same fields | Under perfql |\n|---|--:|--:|--:|--:|\n",
        );
        for (label, kind) in [("Computing, at 10 kHz", "compute"), ("Switching, at 10 kHz", "switch")] {
            let seconds = |recorder: Option<&Path>, flags: &[&str]| -> Result<f64> {
                let mut command = Command::new(recorder.unwrap_or(&workload));
                if recorder.is_some() {
                    command.args("record -e cpu-clock -F 10000 -g --switch-events -o".split(' '));
                    command.arg(&output).args(flags).arg("--").arg(&workload);
                }
                let seconds = String::from_utf8(output_of(command.arg(kind))?.stdout)?.trim().parse()?;
                // Otherwise the next recorder would pay for deleting it.
                _ = std::fs::remove_file(&output);
                Ok(seconds)
            };
            // The differences are a few percent, which takes more runs to see.
            let under_perf = |flags| self.perf.map_or(Ok(0.0), |perf| seconds(Some(perf), flags));
            let [alone, perf, perf_alike, perfql] = self.medians(3 * self.runs, || {
                Ok([seconds(None, &[])?, under_perf(&[])?, under_perf(SAME_FIELDS)?, seconds(Some(self.perfql), &[])?])
            })?;
            let cell = |seconds: f64| format!("{seconds:.3} s ({:+.1}%)", 100.0 * (seconds / alone - 1.0));
            let perf = [perf, perf_alike].map(|seconds| self.perf.map(|_| cell(seconds)).unwrap_or_default());
            table += &format!("| {label} | {alone:.3} s | {} | {} |\n", perf.join(" | "), cell(perfql));
        }
        Ok(table)
    }
}

/// perf's scan lists the formats, and reads them and the events only when they are used.
fn load(sysfs: &Sysfs, scan: &Scan, reads_contents: bool) -> Result<()> {
    for pmu in PmuTree::open(sysfs)?.scan(scan) {
        black_box(pmu.cpus());
        let terms = black_box(pmu.format_names());
        if !reads_contents {
            continue;
        }
        for term in terms {
            black_box(pmu.format(&term));
        }
        for event in pmu.event_names() {
            black_box((pmu.event_terms(&event), pmu.event_scale(&event), pmu.event_unit(&event)));
        }
    }
    Ok(())
}

/// Microseconds for a core scan and a full one.
fn perf_scans(perf: &Path, sysfs: &Path) -> Result<(f64, f64)> {
    let mut command = Command::new(perf);
    command.env("SYSFS_PATH", sysfs).args(["bench", "internals", "pmu-scan", "-i", &SCANS.to_string()]);
    let text = String::from_utf8(output_of(&mut command)?.stderr)?;
    let means = text.lines().filter_map(|line| line.split_once("took: ")?.1.split(' ').next()?.parse::<f64>().ok());
    let (core, both) = means.collect_tuple().with_context(|| format!("unexpected output of {command:?}: {text}"))?;
    // perf's second mean is over the scans of both kinds.
    Ok((core, 2.0 * both - core))
}

fn output_of(command: &mut Command) -> Result<Output> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(output)
}

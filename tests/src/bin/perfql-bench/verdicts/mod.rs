//! The case `verdicts`: how often a comparison of real programs raises a false alarm, and how often it catches a slowdown.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::measure::median;
use crate::profiles::compile;
use crate::{Bench, run as run_command};

pub const NAME: &str = "verdicts";

const RUNS_A_SIDE: usize = 4;
/// Each comparison takes four rounds in a row, so this many give 25, which overlap.
const ROUNDS: usize = 28;

/// Each with its command, which spends `$PLANTED_MS` more in one function, and a part of that function's name.
const PROGRAMS: [(&str, &str, &str); 4] = [
    ("gzip", "gzip < numbers.txt; exec ./planted $PLANTED_MS", "planted"),
    ("CPython", "exec $PYTHON -S words.py", "crc32"),
    ("Java", "exec java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit Words", "planted"),
    ("Node", "exec node --perf-basic-prof --no-logfile-per-isolate --logfile=/dev/null words.js", "planted"),
];

struct Lab<'a> {
    bench: &'a Bench,
    folder: PathBuf,
    python: String,
}

/// How many comparisons ended in each way.
#[derive(Default)]
struct Tally {
    all: usize,
    failed: usize,
    unjudged: usize,
    /// Failed, with the planted function first among the causes.
    named: usize,
    with_function_verdict: usize,
}

impl Tally {
    fn alarms(&self) -> String {
        format!("{}, {}, {} of {}", self.failed, self.unjudged, self.with_function_verdict, self.all)
    }
}

/// A Markdown table.
pub fn run(bench: &Bench) -> Result<String> {
    let lab = Lab::prepare(bench)?;
    let mut table = String::from(
        "| Program | Identical, in turns | Beside a busy neighbour | In batches | 10% slower: failed, named, with a verdict |\n|---|--:|--:|--:|--:|\n",
    );
    for (name, command, planted) in
        PROGRAMS.into_iter().filter(|it| bench.options.program.as_ref().is_none_or(|name| name == it.0))
    {
        let ms = 1e3 * median((0..5).map(|_| lab.seconds(command)).try_collect()?) / 10.0;
        let [old, same, slow] = lab.record_rounds(&format!("{name}-quiet"), command, [0.0, 0.0, ms])?;
        let [busy_old, busy_same] =
            beside_a_neighbour(|| lab.record_rounds(&format!("{name}-busy"), command, [0.0; 2]))?;
        let in_turns = |old: &[PathBuf], new: &[PathBuf]| {
            lab.judge(old.windows(RUNS_A_SIDE).zip(new.windows(RUNS_A_SIDE)), planted)
        };
        let batches = lab.judge(old.windows(2 * RUNS_A_SIDE).map(|runs| runs.split_at(RUNS_A_SIDE)), planted)?;
        let (quiet, busy, slower) = (in_turns(&old, &same)?, in_turns(&busy_old, &busy_same)?, in_turns(&old, &slow)?);
        let caught = format!("{}, {}, {} of {}", slower.failed, slower.named, slower.with_function_verdict, slower.all);
        let row = format!("| {name} | {} | {} | {} | {caught} |\n", quiet.alarms(), busy.alarms(), batches.alarms());
        eprint!("{row}");
        table += &row;
    }
    Ok(table
        + "\nFor identical runs: the gate failed, it could not judge, and the diff called a function a regression.\n")
}

/// Every CPU is busy half of the time, in spells of up to half a second.
fn beside_a_neighbour<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let (is_done, cpus) = (&AtomicBool::new(false), thread::available_parallelism()?.get());
    thread::scope(|scope| {
        for seed in 0..cpus {
            scope.spawn(move || {
                let mut random = StdRng::seed_from_u64(seed as u64);
                while !is_done.load(Relaxed) {
                    let until = Instant::now() + Duration::from_millis(random.random_range(0..500));
                    while Instant::now() < until {}
                    thread::sleep(Duration::from_millis(random.random_range(0..500)));
                }
            });
        }
        let outcome = work();
        is_done.store(true, Relaxed);
        outcome
    })
}

impl<'a> Lab<'a> {
    fn prepare(bench: &'a Bench) -> Result<Lab<'a>> {
        let folder = bench.options.dir.join(NAME);
        fs::create_dir_all(&folder)?;
        fs::write(folder.join("numbers.txt"), (1..=2_500_000).join("\n"))?;
        fs::write(folder.join("words.py"), include_str!("words.py"))?;
        fs::write(folder.join("words.js"), include_str!("words.js"))?;
        fs::write(folder.join("Words.java"), include_str!("Words.java"))?;
        run_command(Command::new("javac").args(["-Xlint:all", "-Werror", "Words.java"]).current_dir(&folder))?;
        compile(&folder, "planted", || include_str!("planted.c").into(), &["-O1"])?;
        // `python3` may be a script that takes long to find the interpreter.
        let python = Command::new("python3").args(["-c", "import sys; print(sys.executable, end='')"]).output()?.stdout;
        Ok(Lab { bench, folder, python: String::from_utf8(python)? })
    }

    fn set_up<'c>(&self, command: &'c mut Command, planted_ms: f64) -> &'c mut Command {
        command
            .current_dir(&self.folder)
            .env("PLANTED_MS", format!("{planted_ms:.0}"))
            .env("PYTHON", &self.python)
            .stdout(Stdio::null())
    }

    fn record(&self, command: &str, planted_ms: f64, path: &Path) -> Result<()> {
        let mut recorder = Command::new(&self.bench.perfql);
        recorder.args(["record", "-q", "-e", "cpu-clock", "-o"]).arg(path).args(["sh", "-c", command]);
        run_command(self.set_up(&mut recorder, planted_ms))
    }

    /// The length of a recorded run.
    fn seconds(&self, command: &str) -> Result<f64> {
        let path = self.folder.join("trial.data");
        self.record(command, 0.0, &path)?;
        let sql = "SELECT (end_time - start_time) / 1e9 FROM runs";
        let answer = Command::new(&self.bench.perfql).arg(&path).args(["--format", "csv", "-c", sql]).output()?.stdout;
        Ok(String::from_utf8(answer)?.lines().nth(1).context("the run has no length")?.parse()?)
    }

    /// For each variant, its files. Those that an earlier run of the benchmark has left are kept.
    fn record_rounds<const N: usize>(
        &self,
        name: &str,
        command: &str,
        planted_ms: [f64; N],
    ) -> Result<[Vec<PathBuf>; N]> {
        let mut files = [const { Vec::new() }; N];
        for (round, variant) in (0..ROUNDS).cartesian_product(0..N) {
            let path = self.folder.join(format!("{name}-{variant}-{round}.data"));
            if !path.exists() {
                self.record(command, planted_ms[variant], &path)?;
            }
            files[variant].push(path);
        }
        Ok(files)
    }

    fn judge<'p>(&self, pairs: impl Iterator<Item = (&'p [PathBuf], &'p [PathBuf])>, planted: &str) -> Result<Tally> {
        let mut tally = Tally::default();
        for (old, new) in pairs {
            let [old_names, new_names] = [old, new].map(|side| side.iter().map(|path| path.display()).join(","));
            let sql = format!(
                "SELECT count(*) > 0 FROM profile_diff('{old_names}', '{new_names}', latency => false) WHERE verdict = 'regression';
                 SELECT * FROM reports.regression_gate(old => '{old_names}', new => '{new_names}')"
            );
            let output =
                Command::new(&self.bench.perfql).args(old).args(new).args(["--format", "csv", "-c", &sql]).output()?;
            let (status, message) = (output.status.code(), String::from_utf8_lossy(&output.stderr));
            ensure!(matches!(status, Some(0 | 3 | 4)), "{message}");
            let first_cause = message.split_once("grown most: ").and_then(|(_, causes)| causes.split('%').next());
            tally.all += 1;
            tally.failed += usize::from(status == Some(3));
            tally.unjudged += usize::from(status == Some(4));
            tally.named += usize::from(first_cause.is_some_and(|cause| cause.contains(planted)));
            tally.with_function_verdict +=
                usize::from(String::from_utf8_lossy(&output.stdout).lines().nth(1) == Some("true"));
        }
        Ok(tally)
    }
}

//! The case `what-if`: predicts what a change would save from recordings, and then really makes it and times it.

mod programs;

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use programs::{Change, Program, Target};

use crate::Bench;
use crate::measure::median;

pub const NAME: &str = "what-if";

const RECORDINGS: usize = 3;
const MARGIN: f64 = 5.0;

struct Lab<'a> {
    bench: &'a Bench,
    folder: PathBuf,
}

/// All are in percent of the unchanged run.
struct Trial {
    at_least: f64,
    at_most: f64,
    saved: f64,
}

impl Trial {
    fn miss(&self) -> f64 {
        (self.at_least - self.saved).max(self.saved - self.at_most).max(0.0)
    }
}

/// A Markdown table of the changes, and their score.
pub fn run(bench: &Bench) -> Result<String> {
    let lab = Lab { bench, folder: bench.options.dir.join(NAME) };
    programs::prepare(&bench.options.experiments, &lab.folder)?;
    let mut table = String::from(
        "| Program | Faster | By | Predicted | Measured | Outside by | First in `gains` |\n|---|---|--:|--:|--:|--:|---|\n",
    );
    let mut trials = Vec::new();
    let is_chosen = |program: &Program| bench.options.program.as_ref().is_none_or(|name| name == program.name);
    for program in programs::all().into_iter().filter(is_chosen) {
        table += &lab.try_changes(&program, &mut trials).context(program.name)?;
    }
    ensure!(!trials.is_empty(), "no program has that name");
    Ok(format!(
        "{table}\nOf {} changes, {} lie within {MARGIN} points of the range, and the worst {:.0} outside it. The median width is {:.0} points.\n",
        trials.len(),
        trials.iter().filter(|trial| trial.miss() <= MARGIN).count(),
        trials.iter().map(Trial::miss).fold(0.0, f64::max),
        median(trials.iter().map(|trial| trial.at_most - trial.at_least).collect()),
    ))
}

impl Lab<'_> {
    fn try_changes(&self, program: &Program, trials: &mut Vec<Trial>) -> Result<String> {
        let recordings: Vec<_> =
            (0..RECORDINGS).map(|number| self.record(program, None, &number.to_string())).try_collect()?;
        let variants = [None].into_iter().chain(program.changes.iter().map(Some)).collect_vec();
        // The least of several runs, in turns: a busy machine only ever adds time.
        let mut seconds = vec![f64::MAX; variants.len()];
        for (_, (number, change)) in (0..self.bench.options.runs + 2).cartesian_product(variants.iter().enumerate()) {
            seconds[number] = seconds[number].min(self.execute(program, *change, None)?);
        }
        let first = self.ask(&recordings[0], "SELECT symbol FROM reports.gains(top => 1)")?.concat();
        let mut rows = String::new();
        for (change, changed) in program.changes.iter().zip(&seconds[1..]) {
            let factor = change.factor.map_or_else(|| self.measured_factor(program, change, &recordings), Ok)?;
            let ranges: Vec<_> = recordings.iter().map(|it| self.predict(it, change.target, factor)).try_collect()?;
            let [at_least, at_most] = [0, 1].map(|end| median(ranges.iter().map(|range| range[end]).collect()));
            let trial = Trial { at_least, at_most, saved: 100.0 * (1.0 - changed / seconds[0]) };
            let miss =
                Some(trial.miss()).filter(|miss| *miss >= 0.5).map(|miss| format!("{miss:.0}")).unwrap_or_default();
            let is_first = if self.is_part_of(&recordings[0], &first, change.target)? { "yes" } else { "" };
            rows += &format!(
                "| {} | `{}` | {factor:.1} | {at_least:.0} to {at_most:.0} | {:.0} | {miss} | {is_first} |\n",
                program.name,
                change.target.name(),
                trial.saved.round() + 0.0,
            );
            trials.push(trial);
        }
        eprint!("{rows}");
        Ok(rows)
    }

    /// Runs the program to its end, under the recorder if there is an `output`, and gives the seconds taken.
    fn execute(&self, program: &Program, change: Option<&Change>, output: Option<&Path>) -> Result<f64> {
        let shell = |line: &str| {
            let mut command = Command::new("sh");
            command.args(["-c", line]).current_dir(&self.folder).stdin(Stdio::null());
            command.envs(change.map(|it| (&it.variable, &it.value)));
            command
        };
        let mut server = program.server.map(|line| shell(line).stdout(Stdio::piped()).spawn()).transpose()?;
        let port = server.as_mut().and_then(|it| BufReader::new(it.stdout.take()?).lines().next()).transpose()?;
        let mut command = match output {
            Some(output) => {
                let mut command = shell(r#"exec "$0" record -q -e cpu-clock --off-cpu $3 -o "$1" -- sh -c "$2""#);
                command.arg(&self.bench.perfql).arg(output).args([program.command, program.stacks]);
                command
            }
            None => shell(program.command),
        };
        let start = Instant::now();
        crate::run(command.envs(port.map(|port| ("PORT", port))).stdout(Stdio::null()))?;
        let seconds = start.elapsed().as_secs_f64();
        server.map(|mut server| server.wait()).transpose()?;
        Ok(seconds)
    }

    fn record(&self, program: &Program, change: Option<&Change>, label: &str) -> Result<PathBuf> {
        let output = self.folder.join(format!("{}-{label}.data", program.name));
        _ = fs::remove_file(&output);
        self.execute(program, change, Some(&output)).map(|_| output)
    }

    /// The cells of the first row.
    fn ask(&self, profile: &Path, sql: &str) -> Result<Vec<String>> {
        let output = Command::new(&self.bench.perfql).arg(profile).args(["--format", "csv", "-c", sql]).output()?;
        let messages = String::from_utf8_lossy(&output.stderr);
        // A wrong name would be scored as a prediction of no gain.
        ensure!(!messages.contains("no stack has a function named"), "{messages}");
        let row = csv::Reader::from_reader(&output.stdout[..]).records().next();
        let row = row.with_context(|| format!("{sql} gave no row: {messages}"))??;
        Ok(row.iter().map(String::from).collect())
    }

    fn numbers<const N: usize>(&self, profile: &Path, sql: &str) -> Result<[f64; N]> {
        let numbers = self.ask(profile, sql)?.iter().map(|cell| cell.parse::<f64>().ok()).collect::<Option<Vec<_>>>();
        numbers.and_then(|numbers| numbers.try_into().ok()).with_context(|| format!("{sql} gave no number"))
    }

    fn predict(&self, profile: &Path, target: Target, factor: f64) -> Result<[f64; 2]> {
        let percent = "SELECT 100.0 * at_least / length, 100.0 * at_most / length";
        let sql = match target {
            Target::Function(name) => format!("{percent} FROM what_if('{name}', {factor})"),
            Target::Process(name) => format!("{percent} FROM what_if_process('{name}', {factor})"),
            Target::Thread(name) => {
                format!(
                    "SELECT at_least, at_most FROM reports.gains(by => 'thread', factor => {factor}) WHERE symbol = '{name}'"
                )
            }
        };
        self.numbers(profile, &sql)
    }

    /// For a change without a knob: the target's CPU time before it, over that after it.
    fn measured_factor(&self, program: &Program, change: &Change, recordings: &[PathBuf]) -> Result<f64> {
        let sql = format!("SELECT coalesce(sum(period), 1) {SAMPLES} WHERE {}", change.target.test());
        let least = |profiles: &[PathBuf]| {
            profiles.iter().try_fold(f64::MAX, |least, it| anyhow::Ok(least.min(self.numbers::<1>(it, &sql)?[0])))
        };
        let changed: Vec<_> = (0..RECORDINGS)
            .map(|number| self.record(program, Some(change), &format!("changed-{number}")))
            .try_collect()?;
        Ok(least(recordings)? / least(&changed)?)
    }

    /// Whether a function is the target, or runs mostly inside it.
    fn is_part_of(&self, profile: &Path, function: &str, target: Target) -> Result<bool> {
        let is_in_function = format!("array_has(stack, '{function}') OR '{function}' = 'unnamed code in ' || dso");
        let sql =
            format!("SELECT count(*) FILTER (WHERE {}), count(*) {SAMPLES} WHERE {is_in_function}", target.test());
        let [inside, all] = self.numbers(profile, &sql)?;
        Ok(function == target.name() || 2.0 * inside > all)
    }
}

const SAMPLES: &str = "FROM samples JOIN (SELECT pid, command_file(cmdline) AS file FROM processes) USING (pid)";

//! The benchmark: records large profiles, and times perfql beside perf on each.

mod branches;
mod cases;
mod formats;
mod growth;
mod host;
mod measure;
mod memory;
mod natural;
mod packed_fleet;
mod page;
mod profiles;
mod python;
mod serving;
mod shell;
mod soak;
mod table;
mod verdicts;
mod what_if;
mod workload;

use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use itertools::Itertools;
use perfql_tests::workspace;

use cases::{CASES, Case};
use measure::{Contender, Timing};

/// Times whole processes in turn, with a warm page cache, and prints medians as Markdown.
#[derive(Parser)]
struct Options {
    /// The cases to run; all by default.
    #[arg(value_parser = CASES.iter().map(|case| case.name).chain(host::CASES).chain([formats::NAME, growth::NAME, memory::NAME, natural::NAME, page::NAME, shell::BROWSE, what_if::NAME, verdicts::NAME]).chain(shell::CASES.map(|(name, ..)| name)).chain(serving::CASES.iter().map(|case| case.0)).collect_vec())]
    cases: Vec<String>,
    /// Where the profiles are kept. Missing ones are recorded, which needs root and a quiet machine.
    #[arg(long, default_value = "target/bench")]
    dir: PathBuf,
    /// The binary to time. By default, the release binary is built.
    #[arg(long)]
    perfql: Option<PathBuf>,
    /// perf 6.15 or later.
    #[arg(long, env = "PERF", default_value = "perf")]
    perf: PathBuf,
    /// Timed runs of each command, after one that warms the cache and measures the heap.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Time perfql alone, as when tuning it.
    #[arg(long)]
    no_perf: bool,
    /// How long the case soak runs.
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=600))]
    soak_minutes: u64,
    /// The folder of the small programs that the case what-if changes, with their build.sh.
    #[arg(long, default_value = "../shared/experiments")]
    experiments: PathBuf,
    /// Only this program or profile, in the cases that have several.
    #[arg(long)]
    program: Option<String>,
    /// Run the cases of servers, fleets, workers and growth on tiny profiles, only to see that they work.
    #[arg(long)]
    small: bool,
}

/// One case's results. A contender that the case lacks is `None`.
struct Outcome {
    perf: Option<Timing>,
    floor: Option<Timing>,
    perfql: Vec<Asked>,
}

/// One way to ask perfql.
struct Asked {
    label: &'static str,
    all_cpus: Timing,
    one_cpu: Timing,
    serial_percent: f64,
}

struct Bench {
    options: Options,
    perfql: PathBuf,
    floor: PathBuf,
}

impl Bench {
    fn run(&self, case: &Case) -> Result<Outcome> {
        let Options { dir, perf, runs, no_perf, .. } = &self.options;
        let files: Vec<_> =
            case.profiles.iter().map(|name| profiles::ensure(name, dir, perf, &self.perfql)).try_collect()?;
        let mut contenders = Vec::new();
        for (_, args) in case.perfql_commands(&files) {
            let all_cpus = Contender::new(&self.perfql, args);
            contenders.extend([all_cpus.clone(), all_cpus.on_one_cpu()?]);
        }
        contenders.extend((!no_perf).then(|| Contender::new(perf, case.perf_command(&files))));
        contenders.extend(case.has_floor.then(|| Contender::new(&self.floor, files.iter().map(Into::into).collect())));
        let mut timings = measure::interleaved(&contenders, *runs)?;
        let (floor, perf) = (timings.pop_if(|_| case.has_floor), timings.pop_if(|_| !no_perf));
        let asked = |((label, args), (all_cpus, one_cpu))| {
            let serial_percent = Contender::new(&self.perfql, args).serial_percent(&self.perfql, *runs)?;
            anyhow::Ok(Asked { label, all_cpus, one_cpu, serial_percent })
        };
        let perfql =
            case.perfql_commands(&files).into_iter().zip(timings.into_iter().tuples()).map(asked).try_collect()?;
        Ok(Outcome { perf, floor, perfql })
    }
}

fn build_release() -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    run(cargo.args(["build", "--release", "--package", "perfql"]).current_dir(workspace()))?;
    Ok(workspace().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into())).join("release/perfql"))
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} failed with {status}");
    Ok(())
}

fn main() -> Result<ExitCode> {
    let mut options = Options::parse();
    fs::create_dir_all(&options.dir)?;
    options.dir = options.dir.canonicalize()?;
    let perfql = options.perfql.clone().map_or_else(build_release, Ok)?;
    let floor = profiles::compile(&options.dir, "floor", || include_str!("floor.c").into(), &["-O2"])?;
    let bench = Bench { options, perfql, floor };

    println!("{}", table::heading(&bench.options)?);
    let mut status = ExitCode::SUCCESS;
    let chosen = &bench.options.cases;
    let is_chosen = |name: &str| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name);
    let whole = CASES.iter().filter(|case| is_chosen(case.name));
    let whole = whole.map(|case| (case.name, bench.run(case).map(|outcome| table::rows(case, &outcome))));
    let waits =
        shell::CASES.into_iter().filter(|case| is_chosen(case.0)).map(|case| (case.0, shell::run(&bench, case)));
    let browsing = [shell::BROWSE].into_iter().filter(|name| is_chosen(name)).map(|name| (name, shell::browse(&bench)));
    for (name, rows) in whole.chain(waits).chain(browsing) {
        match rows {
            Ok(rows) => print!("{rows}"),
            Err(error) => {
                eprintln!("{name}: {error:#}");
                status = ExitCode::FAILURE;
            }
        }
    }
    let Options { dir, perf, runs, no_perf, .. } = &bench.options;
    let host = host::HostBench { dir, perfql: &bench.perfql, perf: (!no_perf).then_some(perf), runs: *runs };
    for case in host::CASES.into_iter().filter(|case| is_chosen(case)) {
        print!("\n{}", host.run(case).context(case)?);
    }
    if is_chosen(memory::NAME) {
        print!("\n{}", memory::run(&bench).context(memory::NAME)?);
    }
    if is_chosen(natural::NAME) {
        print!("\n{}", natural::run(&bench).context(natural::NAME)?);
    }
    if is_chosen(formats::NAME) {
        print!("\n{}", formats::run_all(&bench).context(formats::NAME)?);
    }
    if is_chosen(page::NAME) {
        print!("\n{}", page::run(&bench).context(page::NAME)?);
    }
    if is_chosen(growth::NAME) {
        print!("\n{}", growth::run(&bench).context(growth::NAME)?);
    }
    if is_chosen(what_if::NAME) {
        print!("\n{}", what_if::run(&bench).context(what_if::NAME)?);
    }
    if is_chosen(verdicts::NAME) {
        print!("\n{}", verdicts::run(&bench).context(verdicts::NAME)?);
    }
    let serving = serving::CASES.iter().filter(|(name, _)| is_chosen(name));
    for (number, (name, case)) in serving.enumerate() {
        if number == 0 {
            println!("{}", serving::HEADING);
        }
        match case(&serving::Setting::new(&bench)) {
            Ok(rows) => println!("{rows}"),
            Err(error) => {
                eprintln!("{name}: {error:#}");
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}

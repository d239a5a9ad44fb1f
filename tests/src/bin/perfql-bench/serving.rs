//! The server, fleets and workers. All load stays on the loopback, and is bounded in count and time.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use itertools::Itertools;
use perfql_tests::flight::Client;
use perfql_tests::{Daemon, Scratch, block_on, fixtures};
use rustix::thread::{CpuSet, sched_getaffinity};

use crate::measure::{anonymous_bytes, median};
use crate::{Bench, profiles, run};

/// A name, and what gives its rows of the table.
type Case = (&'static str, fn(&Setting) -> Result<String>);

pub const CASES: &[Case] = &[
    ("clients", clients),
    ("fetch", fetch),
    ("fleet", fleet),
    ("packed-fleet", crate::packed_fleet::run),
    ("python", crate::python::run),
    ("small-files", small_files),
    ("soak", crate::soak::run),
    ("workers", workers),
];

pub const HEADING: &str = "\n| Case | Measured | Result | Goal |\n|---|---|--:|--:|";

const LATENCY: &str = "SELECT symbol, sum(latency) AS wall FROM samples GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20";

pub const QUERIES: [&str; 4] = [
    LATENCY,
    "SELECT level, sum(duration) FROM parallelism GROUP BY 1 ORDER BY 1",
    "SELECT time, tid, symbol FROM samples ORDER BY time, seq LIMIT 1000",
    "SELECT f.symbol, sum(period) FROM samples JOIN frames f USING (stack_id) GROUP BY 1 ORDER BY 1",
];

pub struct Setting<'a> {
    pub bench: &'a Bench,
    pub scratch: Scratch,
}

impl<'a> Setting<'a> {
    pub fn new(bench: &'a Bench) -> Self {
        Setting { bench, scratch: Scratch::new() }
    }

    pub fn size<T>(&self, full: T, small: T) -> T {
        if self.bench.options.small { small } else { full }
    }

    pub fn synthetic(&self, records: u64) -> PathBuf {
        fixtures::busy(&fixtures::app(&self.scratch), 4, records).write(self.scratch.join("synthetic.data"))
    }

    pub fn million_samples(&self) -> Result<PathBuf> {
        let options = &self.bench.options;
        if options.small {
            Ok(self.synthetic(20_000))
        } else {
            profiles::ensure("stacks-1m", &options.dir, &options.perf, &self.bench.perfql)
        }
    }

    /// A folder with so many copies of a profile. They share its pages.
    pub fn folder(&self, profile: &Path, copies: usize) -> Result<PathBuf> {
        let folder = self.scratch.join(format!("{copies}-copies"));
        fs::create_dir(&folder)?;
        fs::copy(profile, folder.join("0.data"))?;
        (1..copies).try_for_each(|copy| fs::hard_link(folder.join("0.data"), folder.join(format!("{copy}.data"))))?;
        Ok(folder)
    }

    pub fn serve(&self, profiles: &Path) -> Daemon {
        Daemon::start(&self.bench.perfql, ["serve".as_ref(), profiles])
    }

    fn query(&self, profiles: &Path, sql: &str, flags: &[&str]) -> Result<f64> {
        let mut command = Command::new(&self.bench.perfql);
        command.arg(profiles).args(["-c", sql]).args(flags).env("DEBUGINFOD_URLS", "");
        timed(|| run(command.stdout(Stdio::null()).stderr(Stdio::null())))
    }

    /// The median seconds of each of two contenders, which take turns after a round that warms the cache.
    fn compare(&self, first: impl Fn() -> Result<f64>, second: impl Fn() -> Result<f64>) -> Result<(f64, f64)> {
        let rounds: Vec<_> = (0..=self.bench.options.runs).map(|_| anyhow::Ok((first()?, second()?))).try_collect()?;
        let (firsts, seconds) = rounds.into_iter().skip(1).unzip();
        Ok((median(firsts), median(seconds)))
    }
}

fn timed(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work().map(|()| start.elapsed().as_secs_f64())
}

/// Each client asks in a loop, and checks every answer against the first that the server gave.
fn clients(setting: &Setting) -> Result<String> {
    const CLIENTS: usize = 32;
    const MOST_QUERIES_EACH: usize = 100_000;
    let server = setting.serve(&setting.folder(&setting.synthetic(setting.size(50_000, 500)), 4)?);
    let expected = QUERIES.map(|sql| Client::connect(&server.url).lines(sql));
    let seconds = setting.size(60, 4);
    let end = Instant::now() + Duration::from_secs(seconds);
    let ask = |first: usize| -> Result<usize> {
        let (mut client, mut asked) = (Client::connect(&server.url), 0);
        while asked < MOST_QUERIES_EACH && Instant::now() < end {
            let turn = (first + asked) % QUERIES.len();
            ensure!(client.try_lines(QUERIES[turn])? == expected[turn], "a wrong answer to {}", QUERIES[turn]);
            asked += 1;
        }
        Ok(asked)
    };
    let (heaps, asked) = thread::scope(|scope| {
        let clients = (0..CLIENTS).map(|first| scope.spawn(move || ask(first))).collect_vec();
        let heaps = (0..seconds * 10).map(|_| {
            thread::sleep(Duration::from_millis(100));
            anonymous_bytes(server.pid()).unwrap_or(0) as f64 / 1e6
        });
        (heaps.collect_vec(), clients.into_iter().map(|client| client.join().unwrap()).sum::<Result<usize>>())
    });
    let quarters = heaps.chunks(heaps.len() / 4).map(|quarter| format!("{:.0}", median(quarter.to_vec()))).join(", ");
    Ok(format!(
        "| clients | {CLIENTS} clients for {seconds} s | {} queries, no error | no error |\n\
         | clients | The server's median heap in each quarter | {quarters} MB | level |",
        asked?
    ))
}

/// Both sides start cold: the export is a whole process, and each fetch is a new server's first query.
fn fetch(setting: &Setting) -> Result<String> {
    let (profile, file) = (setting.million_samples()?, setting.scratch.join("export.arrow"));
    let count: usize =
        Client::connect(&setting.serve(&profile).url).lines("SELECT count(*) FROM samples")[0].parse()?;
    let mut rows = Vec::new();
    for columns in ["time, pid, tid, comm, dso, symbol, period, latency", "*"] {
        let sql = format!("SELECT {columns} FROM samples");
        let export = || setting.query(&profile, &sql, &["--format", "arrow", "-o", &file.to_string_lossy()]);
        let (export, fetch) = setting.compare(export, || {
            let server = setting.serve(&profile);
            timed(|| {
                let mut client = Client::connect(&server.url);
                let info = client.plan(&sql)?;
                let fetched = block_on(client.open(&info)?.try_fold(0, async |sum, batch| Ok(sum + batch.num_rows())))?;
                ensure!(fetched == count, "fetched {fetched} rows of {count}");
                Ok(())
            })
        })?;
        rows.push(format!(
            "| fetch | {count} rows of `{columns}`: {fetch:.3} s, and {export:.3} s to export | {:.2}x | under 2x |",
            fetch / export
        ));
    }
    Ok(rows.join("\n"))
}

fn fleet(setting: &Setting) -> Result<String> {
    let (profile, few) = (setting.synthetic(setting.size(20_000, 500)), setting.size(100, 10));
    let (small, large) = (setting.folder(&profile, few)?, setting.folder(&profile, 10 * few)?);
    let (small, large) =
        setting.compare(|| setting.query(&small, LATENCY, &[]), || setting.query(&large, LATENCY, &[]))?;
    Ok(format!(
        "| fleet | {} profiles in {large:.3} s, and {few} in {small:.3} s | {:.1}x | at most 12x |",
        10 * few,
        large / small
    ))
}

/// What parallelism costs for each file, beyond reading it.
fn small_files(setting: &Setting) -> Result<String> {
    let copies = setting.size(500, 10);
    let folder = setting.folder(&perfql_tests::workspace().join("demo/demo.data"), copies)?;
    let symfs = perfql_tests::workspace().join("demo/symfs").display().to_string();
    let total = |of: &str| setting.query(&folder, &format!("SELECT {of} FROM samples"), &["--symfs", &symfs]);
    let (names, latency) = setting.compare(|| total("count(symbol)"), || total("sum(latency)"))?;
    Ok(format!(
        "| small-files | sum(latency) over {copies} files in {latency:.3} s, and count(symbol) in {names:.3} s | {:.1}x | at most 3x |",
        latency / names
    ))
}

/// Workers are new for each run, or they would have the profiles indexed already.
fn workers(setting: &Setting) -> Result<String> {
    let copies = setting.size(16, 4);
    let folder = setting.folder(&setting.million_samples()?, copies)?;
    let allowed = sched_getaffinity(None)?;
    let cpus: [usize; 2] =
        (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).next_array().context("it needs two CPUs")?;
    let on = |cpus: &[usize]| {
        let (perfql, root) = (setting.bench.perfql.to_string_lossy(), folder.to_string_lossy());
        let start =
            |cpu: &usize| Daemon::start("taskset", ["-c", &cpu.to_string(), &perfql, "worker", "--root", &root]);
        let workers = cpus.iter().map(start).collect_vec();
        let list = workers.iter().map(|worker| &worker.url).join(",");
        setting.query(&folder, LATENCY, &["--workers", &list, "--partitions", "1"])
    };
    let (one, two) = setting.compare(|| on(&cpus[..1]), || on(&cpus))?;
    Ok(format!(
        "| workers | {copies} profiles on two one-CPU workers in {two:.3} s, and on one in {one:.3} s | {:.2}x | at least 1.6x |",
        one / two
    ))
}

//! Time and heap of whole processes.

use std::ffi::OsString;
use std::io::{Read, Seek};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

#[derive(Clone)]
pub struct Contender {
    program: OsString,
    args: Vec<OsString>,
    cpus: Option<CpuSet>,
}

#[derive(Clone, Copy)]
pub struct Timing {
    pub seconds: f64,
    /// The most anonymous memory resident at once, so without mapped files. It is polled each millisecond.
    pub heap_bytes: u64,
}

impl Contender {
    pub fn new(program: &Path, args: Vec<OsString>) -> Contender {
        Contender { program: program.into(), args, cpus: None }
    }

    /// perfql starts a thread for each CPU that it may use.
    pub fn on_one_cpu(self) -> Result<Contender> {
        let (allowed, mut one) = (sched_getaffinity(None)?, CpuSet::new());
        one.set((0..CpuSet::MAX_CPU).find(|&cpu| allowed.is_set(cpu)).context("no CPU is allowed")?);
        Ok(Contender { cpus: Some(one), ..self })
    }

    /// Runs to a successful end, with `watch` in between. It gives the seconds taken.
    fn run(&self, stdout: Stdio, watch: impl FnOnce(&mut Child) -> Result<()>) -> Result<f64> {
        let mut stderr = tempfile::tempfile()?;
        let mut command = Command::new(&self.program);
        command
            .args(&self.args)
            .env("DEBUGINFOD_URLS", "")
            .stdin(Stdio::null())
            .stdout(stdout)
            .stderr(stderr.try_clone()?);
        // A child inherits the CPUs of the thread that starts it.
        let allowed = sched_getaffinity(None)?;
        sched_setaffinity(None, self.cpus.as_ref().unwrap_or(&allowed))?;
        let start = Instant::now();
        let child = command.spawn();
        sched_setaffinity(None, &allowed)?;
        let mut child = child.with_context(|| format!("cannot run {command:?}"))?;
        watch(&mut child)?;
        let status = child.wait()?;
        let seconds = start.elapsed().as_secs_f64();
        if !status.success() {
            let mut message = Vec::new();
            stderr.rewind().and_then(|()| stderr.read_to_end(&mut message))?;
            bail!("{command:?} failed with {status}\n{}", String::from_utf8_lossy(&message));
        }
        Ok(seconds)
    }

    /// The median share of its wall-clock time in which at most one thread ran or could have, as `perfql` records it.
    pub fn serial_percent(&self, perfql: &Path, runs: u32) -> Result<f64> {
        let folder = tempfile::tempdir()?;
        let profile = folder.path().join("perf.data");
        let record = ["record", "-q", "--switch-events", "-F", "100", "-o"].map(OsString::from);
        let record = [&record[..], &[profile.clone().into(), "--".into(), self.program.clone()], &self.args].concat();
        let once = || {
            Contender::new(perfql, record.clone()).run(Stdio::null(), |_| Ok(()))?;
            let sql = "SELECT coalesce(sum(share), 0) FROM serial_phases";
            let answer = Command::new(perfql).arg(&profile).args(["--format", "csv", "-c", sql]).output()?.stdout;
            Ok(String::from_utf8(answer)?.lines().nth(1).context("the serial share is not known")?.parse()?)
        };
        Ok(median((0..runs).map(|_| once()).collect::<Result<_>>()?))
    }

    /// Polling takes CPU time, so this run is not a timed one.
    fn peak_heap(&self) -> Result<u64> {
        let (stdout, mut peak) = (tempfile::tempfile()?, 0);
        self.run(stdout.try_clone()?.into(), |child| {
            while child.try_wait()?.is_none() {
                peak = peak.max(anonymous_bytes(child.id()).unwrap_or(0));
                thread::sleep(Duration::from_millis(1));
            }
            Ok(())
        })?;
        ensure!(stdout.metadata()?.len() > 0, "{:?} {:?} printed nothing", self.program, self.args);
        Ok(peak)
    }
}

pub fn anonymous_bytes(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib: u64 = status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kib * 1024)
}

/// The contenders take turns, so that a slow spell of the machine falls on all of them.
pub fn interleaved(contenders: &[Contender], runs: u32) -> Result<Vec<Timing>> {
    let heaps: Vec<_> = contenders.iter().map(Contender::peak_heap).try_collect()?;
    let mut times = vec![Vec::new(); contenders.len()];
    for _ in 0..runs {
        for (contender, times) in contenders.iter().zip(&mut times) {
            times.push(contender.run(Stdio::null(), |_| Ok(()))?);
        }
    }
    Ok(times.into_iter().zip(heaps).map(|(times, heap_bytes)| Timing { seconds: median(times), heap_bytes }).collect())
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

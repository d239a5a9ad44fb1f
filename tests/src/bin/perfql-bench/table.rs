//! The results, as Markdown.

use std::process::Command;
use std::{fs, thread};

use anyhow::{Context, Result};

use crate::cases::Case;
use crate::measure::Timing;
use crate::{Asked, Options, Outcome};

pub fn heading(options: &Options) -> Result<String> {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
    let model = cpuinfo.lines().find_map(|line| Some(line.strip_prefix("model name")?.split_once(':')?.1.trim()));
    let (model, cpus) = (model.unwrap_or(std::env::consts::ARCH), thread::available_parallelism()?);
    let perf = if options.no_perf {
        String::new()
    } else {
        let output = Command::new(&options.perf).arg("--version").output();
        let output = output.with_context(|| format!("cannot run {}; name perf with --perf", options.perf.display()))?;
        format!(", {}", String::from_utf8_lossy(&output.stdout).trim())
    };
    Ok(format!(
        "{cpus} CPUs of {model}{perf}. Whole process, warm page cache, median of {}.\n\n\
         | Case | Asked as | perf | perfql | Faster by | Floor | Times the floor | One CPU | Gain from {cpus} | Serial | perf's heap | perfql's heap |\n\
         |---|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|",
        options.runs
    ))
}

pub fn rows(case: &Case, outcome: &Outcome) -> String {
    let seconds = |timing: Timing| format!("{:.3} s", timing.seconds);
    let heap = |timing: Timing| format!("{:.0} MB", timing.heap_bytes as f64 / 1e6);
    let ratio = |slow: Timing, fast: Timing| format!("{:.1}x", slow.seconds / fast.seconds);
    let Outcome { perf, floor, perfql } = outcome;
    let row = |&Asked { label, all_cpus, one_cpu, serial_percent }: &Asked| {
        let cells = [
            perf.map(seconds),
            Some(seconds(all_cpus)),
            perf.map(|perf| ratio(perf, all_cpus)),
            floor.map(seconds),
            floor.map(|floor| ratio(all_cpus, floor)),
            Some(seconds(one_cpu)),
            Some(ratio(one_cpu, all_cpus)),
            Some(format!("{serial_percent:.0}%")),
            perf.map(heap),
            Some(heap(all_cpus)),
        ];
        format!("| {} | {label} | {} |\n", case.name, cells.map(Option::unwrap_or_default).join(" | "))
    };
    perfql.iter().map(row).collect()
}

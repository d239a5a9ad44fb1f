//! The peak heap of every shipped report and picture on a large profile.

use std::ffi::OsString;
use std::fmt::Write;

use anyhow::Result;
use itertools::Itertools;

use crate::measure::{Contender, interleaved};
use crate::{Bench, profiles};

pub const NAME: &str = "memory";

const COMMANDS: [&str; 8] = [
    "report --no-children -g none --no-inline -s comm,dso,sym",
    "report --children -g none --no-inline -s sym",
    "report",
    "flamegraph --format svg",
    "flamegraph --format svg --weight wall",
    "flamegraph --format svg --weight off-cpu",
    "timeline",
    "timeline --lanes thread",
];

/// Their work follows the switches, of which the other profile has few.
const ON_SWITCHES: [&str; 3] = ["-f off_cpu", "-f serial_phases", "timeline"];

/// A Markdown table.
pub fn run(bench: &Bench) -> Result<String> {
    // These two need two sides.
    let reports =
        perfql_queries::REPORTS.iter().filter(|report| !["comparison", "regression_gate"].contains(&report.name));
    let commands = COMMANDS.map(String::from).into_iter().chain(reports.map(|report| format!("-f {}", report.name)));
    let asked = commands.map(|command| ("stacks-10m", command)).chain(ON_SWITCHES.map(|it| ("switches", it.into())));
    let mut table = String::from("| Profile | Command | Time | Heap |\n|---|---|--:|--:|\n");
    for (profile, command) in asked {
        let file = profiles::ensure(profile, &bench.options.dir, &bench.options.perf, &bench.perfql)?;
        let args = command.split(' ').map(OsString::from).chain([file.into()]).collect_vec();
        let timing = interleaved(&[Contender::new(&bench.perfql, args)], bench.options.runs)?[0];
        let megabytes = timing.heap_bytes as f64 / 1e6;
        writeln!(table, "| `{profile}` | `{command}` | {:.2} s | {megabytes:.0} MB |", timing.seconds)?;
    }
    Ok(table)
}

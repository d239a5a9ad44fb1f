//! The waits of a user in the interactive shell, timed through a pseudo-terminal.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use perfql_tests::Terminal;

use crate::{Bench, measure, profiles};

/// Each case's name and profile, and a query that is timed the second time that it runs.
pub const CASES: [(&str, &str, Option<&str>); 2] = [
    ("prompt", "stacks-10m", None),
    ("second-query", "stacks-1m", Some("SELECT symbol, sum(period) FROM samples GROUP BY symbol ORDER BY 2 DESC;")),
];

/// A row for the table of results.
pub fn run(bench: &Bench, (name, profile, query): (&str, &str, Option<&str>)) -> Result<String> {
    let file = profiles::ensure(profile, &bench.options.dir, &bench.options.perf, &bench.perfql)?;
    let once = || {
        let mut command = Command::new(&bench.perfql);
        command.arg(&file).env("DEBUGINFOD_URLS", "");
        let mut start = Instant::now();
        let mut terminal = Terminal::start(command, 120);
        let mut printed = terminal.prompt();
        if let Some(query) = query {
            terminal.enter(query);
            start = Instant::now();
            printed = terminal.enter(query);
        }
        ensure!(!printed.contains("error:"), "{printed}");
        Ok(start.elapsed().as_secs_f64())
    };
    once()?;
    let seconds = measure::median((0..bench.options.runs).map(|_| once()).collect::<Result<_>>()?);
    Ok(format!("| {name} | shell | | {seconds:.3} s | | | | | | | | |\n"))
}

pub const BROWSE: &str = "browse";

/// What is pressed in the browser, in turn, and what shows that it has been answered.
const KEYS: [(&str, &str, &str); 8] = [
    ("first screen", "", "Children"),
    ("open", "+", " - "),
    ("callers", "r", "its callers"),
    ("expand all", "E", " - "),
    ("zoom", "d", "| object"),
    ("flame graph", "f", "|all"),
    ("latency", "w", "Latency of"),
    ("wall-clock time", "w", "Wall-clock time"),
];

pub fn browse(bench: &Bench) -> Result<String> {
    let file = profiles::ensure("stacks-1m", &bench.options.dir, &bench.options.perf, &bench.perfql)?;
    let once = || {
        let mut command = Command::new(&bench.perfql);
        command.arg("browse").arg(&file).env("DEBUGINFOD_URLS", "");
        let (mut start, mut terminal) = (Instant::now(), Terminal::start(command, 120));
        KEYS.map(|(_, keys, answer)| {
            terminal.press_for(keys, answer);
            let seconds = start.elapsed().as_secs_f64();
            // A screen that comes unasked, with the strip, must not pass for the next answer.
            std::thread::sleep(std::time::Duration::from_millis(300));
            terminal.press_for("?", "Any key");
            terminal.press_for("?", answer);
            start = Instant::now();
            seconds
        })
    };
    let runs = Vec::from_iter((0..=bench.options.runs).map(|_| once()));
    let row = |(at, (name, ..)): (usize, &(&str, &str, &str))| {
        format!(
            "| browse | {name} | | {:.3} s | | | | | | | | |\n",
            measure::median(runs[1..].iter().map(|run| run[at]).collect())
        )
    };
    Ok(KEYS.iter().enumerate().map(row).collect())
}

//! Queries that a user might type, beside DuckDB. It needs Python with `tests/clients/requirements.txt`.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use perfql_tests::workspace;

use crate::{Bench, profiles};

pub const NAME: &str = "natural";

/// A Markdown table.
pub fn run(bench: &Bench) -> Result<String> {
    let profile = profiles::ensure("stacks-1m", &bench.options.dir, &bench.options.perf, &bench.perfql)?;
    let mut script = Command::new("python3");
    script.arg(workspace().join("tests/src/bin/perfql-bench/natural/beside_duckdb.py")).arg(&bench.perfql).arg(profile);
    let output = script.arg(format!("--runs={}", bench.options.runs)).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{script:?} failed with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

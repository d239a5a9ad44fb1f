//! The Python package. It needs Python with `tests/clients/requirements.txt`.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use perfql_tests::workspace;

use crate::serving::Setting;

pub fn run(setting: &Setting) -> Result<String> {
    let mut script = Command::new("python3");
    script.arg(workspace().join("tests/src/bin/perfql-bench/python/into_pandas.py")).arg(setting.million_samples()?);
    script.arg(format!("--runs={}", setting.bench.options.runs));
    script.env("PYTHONPATH", workspace().join("shell/python")).env("PERFQL_BINARY", &setting.bench.perfql);
    let output = script.env("DEBUGINFOD_URLS", "").stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{script:?} failed with {}", output.status);
    Ok(String::from_utf8(output.stdout)?.trim_end().into())
}

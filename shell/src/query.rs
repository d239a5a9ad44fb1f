//! `perfql` without a subcommand: runs a script, or else the interactive shell.

use std::io::{self, IsTerminal};

use anyhow::Result;
use perfql_engine::Error;
use perfql_engine::usage::UsageError;

use crate::app::App;
use crate::interpreter::Interpreter;
use crate::options::{Options, Script};

pub const GATE: &str = "regression_gate";

pub async fn run(profiles: &[String], script: &Script, options: &Options) -> Result<()> {
    let outcome = open_and_run(profiles, script, options).await;
    if script.files == [GATE] { outcome.map_err(as_verdict) } else { outcome }
}

/// An error of the gate, as its user should see it.
pub fn as_verdict(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref() {
        // An unreadable side makes the gate inconclusive (status 4) instead of an ordinary error.
        Some(cause @ (Error::File(_) | Error::Worker { .. })) => Error::Inconclusive(cause.to_string()).into(),
        // Strip the `file:line` context: the position in the gate's SQL is of no use with a verdict.
        Some(Error::Assertion(_) | Error::Inconclusive(_)) => {
            error.downcast::<Error>().map_or_else(|it| it, Into::into)
        }
        _ => error,
    }
}

async fn open_and_run(profiles: &[String], script: &Script, options: &Options) -> Result<()> {
    let reads_stdin = script.is_empty() || script.files.iter().any(|file| file == "-");
    if reads_stdin && profiles.iter().any(|profile| profile == "-" || profile.ends_with("=-")) {
        return Err(UsageError::of("stdin cannot hold both a profile and SQL: give the SQL with -c or -f"));
    }
    let app = App::open(options, profiles).await?;
    if profiles.is_empty() {
        app.open_default_profile();
    }
    let mut interpreter = Interpreter::new(app, options.output.clone(), script.settings.clone());
    if script.is_empty() && io::stdin().is_terminal() {
        return crate::repl::run(interpreter).await;
    }
    interpreter.run_script(script).await
}

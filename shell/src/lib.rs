//! The `perfql` command.
//!
//! A subcommand is a module with its own `Args` and a `run(args, &Options)`, named in `cli::Command` and in
//! `dispatch` below. `app::App` opens its session and runs its SQL, and `output` writes its rows or its text.

mod annotate;
mod app;
mod browse;
mod cli;
mod compare;
mod diff;
mod export;
mod flamegraph;
mod folders;
mod interpreter;
mod listings;
mod memory_cap;
mod messages;
mod network;
mod options;
mod output;
mod pack;
mod page_profiles;
mod perf_habits;
mod python;
mod query;
mod record;
mod reference;
mod repl;
mod report;
mod running;
pub mod saved;
mod script;
mod serve;
mod subject;
mod timeline;
mod tui;
mod ui;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

use cli::{Cli, Command};
use messages::is_closed_pipe;
use perfql_engine::usage::UsageError;

/// Query plans are walked recursively, so threads need deep stacks. Only touched pages use memory.
const STACK_BYTES: usize = 64 << 20;

/// Runs the command line of this process.
pub fn run() -> ExitCode {
    // With a handler, exceeding RLIMIT_FSIZE makes the write fail instead of killing the process.
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Default::default());
    let cli = Cli::from_command_line();
    let outcome = runtime().map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(dispatch(cli));
        // Dropping the runtime would wait for cancelled queries to finish their work.
        std::mem::forget(runtime);
        outcome
    });
    outcome.unwrap_or_else(|error| {
        if is_closed_pipe(&error) {
            return ExitCode::SUCCESS;
        }
        messages::error(&error);
        exit_status(&error)
    })
}

fn runtime() -> io::Result<tokio::runtime::Runtime> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.thread_stack_size(STACK_BYTES).enable_all().build()
}

async fn dispatch(cli: Cli) -> Result<ExitCode> {
    let Cli { command, mut profiles, input, script, options } = cli;
    profiles.extend(input);
    if command.is_some() && !(script.is_empty() && script.settings.is_empty() && profiles.is_empty()) {
        return Err(UsageError::of("a subcommand comes before its profiles, and before -c, -f and --set"));
    }
    // These commands write formats of their own, so the extension of `-o` is not checked here.
    if !matches!(
        command,
        Some(
            Command::Record(_)
                | Command::Compare(_)
                | Command::Pack(_)
                | Command::Export(_)
                | Command::Completions { .. }
        )
    ) {
        options.output.check_ending()?;
    }
    match command {
        None => query::run(&profiles, &script, &options).await?,
        Some(Command::Report(args)) => report::run(*args, &options).await?,
        Some(Command::Browse(args)) => {
            browse::run(args.profile.source(), &args.filters, args.no_children, args.own_frames, &options).await?
        }
        Some(Command::Ui(args)) => ui::run(*args, &options).await?,
        Some(Command::Annotate(args)) => annotate::run(*args, &options).await?,
        Some(Command::Script(args)) => script::run(*args, &options).await?,
        Some(Command::Export(args)) => export::run(*args, &options).await?,
        Some(Command::Record(args)) => return record::run(*args, &options),
        Some(Command::Pack(args)) => pack::run(args, &options)?,
        Some(Command::Diff(args)) => diff::run(*args, &options).await?,
        Some(Command::Compare(args)) => compare::run(*args, &options).await?,
        Some(Command::Flamegraph(args)) => flamegraph::run(*args, &options).await?,
        Some(Command::Timeline(args)) => timeline::run(args, &options).await?,
        Some(Command::Serve(args)) => serve::run(args, &options).await?,
        Some(Command::Worker(args)) => serve::run_worker(args, &options).await?,
        Some(Command::PythonSession) => python::run(&options).await?,
        Some(Command::Reports) => listings::print_reports(&options)?,
        Some(Command::Reference(args)) => reference::run(args, &options).await?,
        Some(Command::Completions { shell }) => {
            // clap_complete panics if a write fails, so generate into memory first.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::described(), "perfql", &mut script);
            let mut destination = output::Destination::open(&options.output)?;
            destination.write_all(&script)?;
            destination.commit()?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn exit_status(error: &anyhow::Error) -> ExitCode {
    match error.downcast_ref() {
        Some(perfql_engine::Error::Assertion(_)) => ExitCode::from(3),
        Some(perfql_engine::Error::Inconclusive(_)) => ExitCode::from(4),
        _ if error.is::<UsageError>() => ExitCode::from(2),
        _ => ExitCode::FAILURE,
    }
}

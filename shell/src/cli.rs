//! The command line.

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, ValueHint};

use crate::options::{Options, Script, profile_parser};
use crate::perf_habits;

const EXAMPLES: &str = "\
Examples:
  perfql perf.data                      Open the SQL shell
  perfql ui perf.data                   Explore it in a web browser
  perfql perf.data -f hot_functions     Run a report; `perfql reports` lists them
  perfql perf.data -c \"SELECT symbol, sum(latency) FROM samples GROUP BY 1 ORDER BY 2 DESC LIMIT 5\"
  perfql flamegraph perf.data -o flame.svg

Exit status: 0 success, 1 error, 2 usage, 3 a failed assert() or gate, 4 a gate that could not judge.";

/// SQL over profiles: perf.data, pprof, JFR and others
#[derive(Debug, Parser)]
#[command(name = "perfql", bin_name = "perfql", version, after_help = EXAMPLES, max_term_width = 110, args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,

    /// A file, a --threads directory, a folder or glob of profiles, s3://BUCKET/PREFIX, - for a pipe, or NAME=PATH [default: perf.data]
    #[arg(value_name = "PROFILE", value_parser = profile_parser(), value_hint = ValueHint::AnyPath)]
    pub profiles: Vec<String>,

    /// The same as PROFILE, for compatibility with perf
    #[arg(short, long, value_name = "PROFILE", value_parser = profile_parser(), value_hint = ValueHint::AnyPath)]
    pub input: Vec<String>,

    #[command(flatten)]
    pub script: Script,

    #[command(flatten)]
    pub options: Options,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Answer what perf report answers, from the same flags
    Report(Box<crate::report::Args>),
    /// Explore profiles in a web browser
    Ui(Box<crate::ui::Args>),
    /// Explore a profile in the terminal, with perf's keys
    Browse(Box<crate::browse::Args>),
    /// Show which instructions and source lines of a function are hot
    Annotate(Box<crate::annotate::Args>),
    /// Print each sample as perf script does
    Script(Box<crate::script::Args>),
    /// Write the page of `ui` as one HTML file, or a profile for the Firefox Profiler
    Export(Box<crate::export::Args>),
    /// Record a profile of a command, of running processes or of the whole machine
    Record(Box<crate::record::Args>),
    /// Write a profile as one small file that needs no binaries
    Pack(crate::pack::Args),
    /// Compare two profiles, or two sets of runs
    Diff(Box<crate::diff::Args>),
    /// Record two commands in turns, and compare them
    Compare(Box<crate::compare::Args>),
    /// Draw a flame graph as SVG, or export stacks as folded text or pprof
    Flamegraph(Box<crate::flamegraph::Args>),
    /// Draw how many threads ran when, and what ran alone
    Timeline(crate::timeline::Args),
    /// Serve profiles over Arrow Flight SQL, to notebooks and BI tools
    Serve(crate::serve::Args),
    /// Read profiles on shared storage, for a perfql that is given --workers
    Worker(crate::serve::WorkerArgs),
    /// List the saved queries that -f runs by name
    Reports,
    /// Describe the tables, views, functions and reports
    Reference(crate::reference::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    PythonSession,
}

impl Cli {
    /// The clap command. `record` and `pack` accept all global options, but their help hides the irrelevant ones.
    pub fn described() -> clap::Command {
        let command = Cli::command();
        let matters = |option: &clap::Arg| option.get_id() == "output" || option.get_help_heading() == Some("Symbols");
        let shared = command.get_arguments().filter(|option| option.is_global_set() && !matters(option));
        let hidden = Vec::from_iter(shared.map(|option| option.clone().hide(true)));
        ["record", "pack"]
            .into_iter()
            .fold(command, |command, name| command.mut_subcommand(name, |it| it.args(&hidden)))
    }

    /// Parses the process's arguments. Exits after a usage error, or after printing help.
    pub fn from_command_line() -> Cli {
        let mut command = Cli::described();
        let first = std::env::args_os().nth(1).filter(|first| !std::path::Path::new(first).exists());
        if let Some((name, advice)) =
            first.as_ref().and_then(|it| it.to_str()).and_then(|it| Some((it, perf_habits::for_subcommand(it)?)))
        {
            command.error(ErrorKind::InvalidSubcommand, format!("`{name}` is a command of perf: {advice}")).exit();
        }
        let parsed = command.try_get_matches_from_mut(std::env::args_os());
        parsed.and_then(|matches| Cli::from_arg_matches(&matches)).unwrap_or_else(|mut error| {
            if let Some(advice) = advice_on_flag(&error) {
                error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![advice.into()]));
            }
            error.format(&mut command).exit()
        })
    }
}

fn advice_on_flag(error: &clap::Error) -> Option<&'static str> {
    let usage = error.get(ContextKind::Usage).filter(|_| error.kind() == ErrorKind::UnknownArgument)?.to_string();
    if usage.contains("perfql record") {
        return Some("if it is a flag of `perf record`, record with perf: perfql reads its files");
    }
    perf_habits::for_report_flag(
        &error.get(ContextKind::InvalidArg).filter(|_| usage.contains("perfql report"))?.to_string(),
    )
}

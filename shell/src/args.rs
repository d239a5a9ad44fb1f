//! The command line.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueHint};
use perfql_engine::{ParallelismRule, SessionOptions, SymbolOptions};

use crate::output::OutputOptions;

const EXAMPLES: &str = "\
Examples:
  perfql perf.data                      Open the SQL shell
  perfql perf.data -f hot_functions     Run a report; `perfql reports` lists them
  perfql perf.data -c \"SELECT symbol, sum(latency) FROM samples GROUP BY 1 ORDER BY 2 DESC LIMIT 5\"
  perfql flamegraph perf.data -o flame.svg

Exit status: 0 success, 1 error, 2 usage, 3 a failed assert().";

/// SQL over Linux perf.data profiles
#[derive(Debug, Parser)]
#[command(name = "perfql", bin_name = "perfql", version, after_help = EXAMPLES, max_term_width = 110, args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,

    /// A file, a --threads directory, a folder or glob of profiles, - for a pipe, or NAME=PATH [default: perf.data]
    #[arg(value_name = "PROFILE", value_hint = ValueHint::AnyPath)]
    pub profiles: Vec<String>,

    #[command(flatten)]
    pub script: Script,

    #[command(flatten)]
    pub options: Options,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Answer what perf report answers, from the same flags
    Report(Box<crate::report::Args>),
    /// Record a profile of a command, of running processes or of the whole machine
    Record(crate::record::Args),
    /// Compare two profiles, or two sets of runs
    Diff(Box<crate::diff::Args>),
    /// Draw a flame graph as SVG, or export stacks as folded text or pprof
    Flamegraph(Box<crate::pictures::flamegraph::Args>),
    /// Draw how many threads ran when, and what ran alone
    Timeline(crate::pictures::timeline::Args),
    /// Serve profiles over Arrow Flight SQL, to notebooks and BI tools
    Serve(crate::serve::Args),
    /// Read profiles on shared storage, for a perfql that is given --workers
    Worker(crate::serve::worker::Args),
    /// List the saved queries that -f runs by name
    Reports,
    /// Describe the tables, views, functions and reports
    Reference(crate::reference::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// The SQL to run, and its parameters.
#[derive(Clone, Debug, Default, Args)]
pub struct Script {
    /// Run SQL and exit. It may also come on stdin
    #[arg(short = 'c', long = "command", value_name = "SQL", allow_hyphen_values = true)]
    pub commands: Vec<String>,

    /// Run a saved query, before any -c: a file, or a report by name
    #[arg(short = 'f', long = "file", value_name = "FILE|NAME", value_hint = ValueHint::FilePath)]
    pub files: Vec<String>,

    /// Give $NAME a value
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = parse_setting)]
    pub settings: Vec<(String, String)>,
}

impl Script {
    pub fn is_empty(&self) -> bool {
        self.commands.is_empty() && self.files.is_empty()
    }
}

/// Options that may stand before or after any subcommand.
#[derive(Clone, Debug, Args)]
pub struct Options {
    #[command(flatten)]
    pub output: OutputOptions,

    /// Look for binaries under this folder
    #[arg(long, global = true, value_name = "DIR", help_heading = "Symbols")]
    pub symfs: Option<PathBuf>,

    /// Take kernel symbols from this copy of /proc/kallsyms
    #[arg(long, global = true, value_name = "FILE", help_heading = "Symbols")]
    pub kallsyms: Option<PathBuf>,

    /// Take kernel symbols from this image
    #[arg(long, global = true, value_name = "FILE", help_heading = "Symbols")]
    pub vmlinux: Option<PathBuf>,

    /// How running threads are counted: auto, counter (perf's way) or lanes
    #[arg(long, global = true, value_name = "RULE", help_heading = "Engine")]
    pub parallelism_rule: Option<ParallelismRule>,

    /// Count only this process's threads as parallelism
    #[arg(long, global = true, value_name = "PID", help_heading = "Engine")]
    pub parallelism_of: Option<i32>,

    /// Spill or refuse a query that needs more memory, such as 512M or 2G
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_size, help_heading = "Engine")]
    pub memory_limit: Option<usize>,

    /// Split each query this many ways [default: the number of CPUs]
    #[arg(long, global = true, value_name = "N", value_parser = up_to::<4096>, help_heading = "Engine")]
    pub partitions: Option<usize>,

    /// Rows in a batch
    #[arg(long, global = true, value_name = "ROWS", value_parser = up_to::<{ 1 << 24 }>, help_heading = "Engine")]
    pub batch_size: Option<usize>,

    /// Make a bad file in a folder or glob an error, not a warning
    #[arg(long, global = true, help_heading = "Engine")]
    pub strict: bool,

    /// Your own views, functions and reports [default: ~/.config/perfql]
    #[arg(long, global = true, value_name = "DIR", env = "PERFQL_LIBRARY", help_heading = "Engine")]
    pub library: Option<PathBuf>,

    #[command(flatten)]
    pub network: crate::serve::NetworkOptions,
}

impl Options {
    pub fn session_options(&self) -> SessionOptions {
        let mut symbols = SymbolOptions::from_env();
        symbols.symfs = self.symfs.clone().or(symbols.symfs);
        symbols.kallsyms = self.kallsyms.clone().or(symbols.kallsyms);
        symbols.vmlinux = self.vmlinux.clone().or(symbols.vmlinux);
        SessionOptions {
            symbols,
            parallelism_rule: self.parallelism_rule.unwrap_or_default(),
            parallelism_of: self.parallelism_of,
            memory_limit: self.memory_limit,
            partitions: self.partitions,
            batch_size: self.batch_size,
            strict: self.strict,
            workers: self.network.workers(),
        }
    }
}

pub(crate) fn parse_setting(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    let name = name.trim().trim_start_matches('$');
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
        return Err("a name is made of letters, digits and _".into());
    }
    Ok((name.to_lowercase(), value.into()))
}

pub(crate) fn parse_percent(text: &str) -> Result<f64, String> {
    let percent = text.trim().trim_end_matches('%').parse().ok().filter(|percent| (0.0..=100.0).contains(percent));
    percent.ok_or_else(|| "give a number from 0 to 100".into())
}

fn up_to<const MOST: usize>(text: &str) -> Result<usize, String> {
    let count = text.parse().map(NonZeroUsize::get).ok().filter(|count| *count <= MOST);
    count.ok_or_else(|| format!("give a number from 1 to {MOST}"))
}

/// Reads `512M`, `1.5GiB` or `2 gb`. The units are powers of 1024.
pub fn parse_size(text: &str) -> Result<usize, String> {
    let text = text.trim().to_uppercase();
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = text[number.len()..].trim_end_matches("IB").trim_end_matches('B');
    match (number.trim().parse::<f64>(), ["", "K", "M", "G", "T"].iter().position(|known| *known == unit)) {
        (Ok(number), Some(power)) if number > 0.0 => Ok((number * 1024f64.powi(power as i32)).ceil() as usize),
        _ => Err("give a size such as 512M or 2G".into()),
    }
}

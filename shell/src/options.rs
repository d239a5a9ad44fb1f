//! The options that subcommands share.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Context;
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Args, ValueHint};
use perfql_engine::{ParallelismRule, SessionOptions, SymbolOptions};

use crate::network::NetworkOptions;
use crate::output::OutputOptions;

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

/// Options that are accepted before or after any subcommand.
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

    /// Look for source files under this folder. serve reads no others
    #[arg(long, global = true, value_name = "DIR", help_heading = "Symbols")]
    pub source_dir: Option<PathBuf>,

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

    /// Fail on a file in a folder or glob that is not a profile, instead of skipping it
    #[arg(long, global = true, help_heading = "Engine")]
    pub strict: bool,

    /// Leave out profiles of a folder, glob or prefix that cannot be read, with a warning. Totals are then partial
    #[arg(long, global = true, conflicts_with = "strict", help_heading = "Engine")]
    pub skip_unreadable: bool,

    /// Your own views, functions and reports [default: ~/.config/perfql]
    #[arg(long, global = true, value_name = "DIR", env = "PERFQL_LIBRARY", help_heading = "Engine")]
    pub library: Option<PathBuf>,

    #[command(flatten)]
    pub network: NetworkOptions,
}

impl Options {
    pub fn check_symbol_paths(&self) -> anyhow::Result<()> {
        let symfs = self.symfs.as_deref().map(|symfs| SymbolOptions::split_symfs(symfs).0);
        let (kallsyms, vmlinux) = (self.kallsyms.as_deref(), self.vmlinux.as_deref());
        for (flag, path) in [
            ("--symfs", symfs),
            ("--kallsyms", kallsyms),
            ("--vmlinux", vmlinux),
            ("--source-dir", self.source_dir.as_deref()),
        ] {
            if let Some(path) = path {
                path.metadata().with_context(|| format!("cannot read {flag} {}", path.display()))?;
            }
        }
        Ok(())
    }

    /// Applies `--memory-limit` to the whole process.
    pub fn limit_heap(&self) -> std::io::Result<()> {
        self.memory_limit.map_or(Ok(()), |limit| perfql_engine::limit_heap(limit, || mimalloc::collect(true)))
    }

    pub fn session_options(&self) -> SessionOptions {
        let mut symbols = SymbolOptions::from_env();
        symbols.announcer.0 = Some(crate::messages::note_or_hold);
        symbols.symfs = self.symfs.clone().or(symbols.symfs);
        symbols.kallsyms = self.kallsyms.clone().or(symbols.kallsyms);
        symbols.vmlinux = self.vmlinux.clone().or(symbols.vmlinux);
        SessionOptions {
            reads_files: false,
            source: Default::default(),
            symbols,
            parallelism_rule: self.parallelism_rule.unwrap_or_default(),
            parallelism_of: self.parallelism_of,
            memory_limit: self.memory_limit,
            partitions: self.partitions,
            batch_size: self.batch_size,
            strict: self.strict,
            skips_unreadable: self.skip_unreadable,
            workers: self.network.workers(),
        }
    }
}

/// Parses a PROFILE argument, which need not be UTF-8, since a shell's glob can give any file name.
pub(crate) fn profile_parser() -> impl TypedValueParser<Value = String> {
    OsStringValueParser::new().map(|argument| perfql_engine::path_text(argument.as_ref()))
}

pub(crate) fn parse_setting(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    let name = name.trim().trim_start_matches('$');
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || c == '_') {
        return Err("a name is made of letters, digits and _".into());
    }
    Ok((name.to_lowercase(), value.into()))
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

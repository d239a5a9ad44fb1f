//! The flags of perf report's filters.

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use perfql_perfdata::CpuList;
use perfql_udfs::split_names;
use perfql_udfs::times::TimeRanges;

const MAX_LEVEL: u32 = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Percentage {
    /// Shares are of all samples, hidden ones too
    #[default]
    Absolute,
    /// Shares are of the samples that are shown
    Relative,
}

#[derive(Clone, Debug, Default, PartialEq, Args)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    /// Show only these commands
    #[arg(short = 'c', long, value_name = "COMM,...")]
    pub comms: Vec<String>,

    /// Show only these processes
    #[arg(long, value_name = "PID,...", value_delimiter = ',', allow_negative_numbers = true, value_parser = parse_id)]
    pub pid: Vec<i32>,

    /// Show only these threads
    #[arg(long, value_name = "TID,...", value_delimiter = ',', allow_negative_numbers = true, value_parser = parse_id)]
    pub tid: Vec<i32>,

    /// Show only samples in these objects, by short name or path
    #[arg(short = 'd', long, value_name = "DSO,...")]
    pub dsos: Vec<String>,

    /// Show only samples in these functions, or at these hex addresses
    #[arg(short = 'S', long, value_name = "SYMBOL,...")]
    pub symbols: Vec<String>,

    /// Show only functions whose name contains this
    #[arg(long, value_name = "TEXT")]
    pub symbol_filter: Option<String>,

    /// Show only samples with this tag, such as a label of pprof. Values of one key are alternatives
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = parse_tag)]
    pub tags: Vec<String>,

    /// Show only these levels of parallelism, such as 1-4,8
    #[arg(long, value_name = "LIST", allow_hyphen_values = true, value_parser = |text: &str| CpuList::parse_within(text, 1..=MAX_LEVEL))]
    pub parallelism: Option<CpuList>,

    /// Show only samples on this socket
    #[arg(long, value_name = "N")]
    pub socket_filter: Option<u32>,

    /// The callers that the parent key looks for
    #[arg(short = 'p', long, value_name = "REGEX")]
    pub parent: Option<String>,

    /// Show only samples under a caller that matches --parent
    #[arg(short = 'x', long)]
    pub exclude_other: bool,

    /// Drop the samples of other CPUs, such as 0-3,8
    #[arg(short = 'C', long, value_name = "LIST", allow_hyphen_values = true, value_parser = |text: &str| CpuList::parse_within(text, 0..=CpuList::MAX))]
    pub cpu: Option<CpuList>,

    /// Drop samples outside these times: seconds (12.5,13) or percentages (10%/2, 0%-10%)
    #[arg(long, value_name = "RANGES")]
    pub time: Option<TimeRanges>,

    /// Drop samples and frames that have no symbol
    #[arg(short = 'U', long)]
    pub hide_unresolved: bool,

    /// Whether samples that are not shown still count in the shares
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub percentage: Percentage,

    /// Whether `file://PATH` in a list is expanded to that file's lines. Off for SQL, as clients must not read files.
    #[arg(skip)]
    pub reads_files: bool,
}

fn parse_id(text: &str) -> Result<i32, std::num::ParseIntError> {
    text.trim().parse()
}

fn parse_tag(text: &str) -> Result<String, &'static str> {
    text.contains('=').then(|| text.into()).ok_or("write it as KEY=VALUE")
}

pub fn parse_percent(text: &str) -> Result<f64, String> {
    let percent = text.trim().trim_end_matches('%').parse().ok().filter(|percent| (0.0..=100.0).contains(percent));
    percent.ok_or_else(|| "give a number from 0 to 100".into())
}

impl Filters {
    /// Whether every sample passes.
    pub fn is_empty(&self) -> bool {
        let Filters { percentage, reads_files, .. } = *self;
        *self == Filters { parent: self.parent.clone(), percentage, reads_files, ..Filters::default() }
    }

    /// The files that `file://PATH` names in the lists.
    pub(crate) fn list_files(&self) -> impl Iterator<Item = &str> {
        let items = self.comms.iter().chain(&self.dsos).chain(&self.symbols).flat_map(|list| split_names(list));
        items.filter_map(|item| item.strip_prefix("file://"))
    }

    /// The items of `--comms`, `--dsos` and `--symbols`. Call this only once: a `file://` list may be a pipe.
    pub(crate) fn lists(&self) -> Result<[Vec<String>; 3]> {
        let names = |flag, lists| names(flag, lists, self.reads_files);
        Ok([names("--comms", &self.comms)?, names("--dsos", &self.dsos)?, names("--symbols", &self.symbols)?])
    }
}

/// The items of comma-separated lists. `file://PATH` stands for the lines of a file, as in perf.
fn names(flag: &str, lists: &[String], reads_files: bool) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for item in lists.iter().flat_map(|list| split_names(list)) {
        if let Some(path) = item.strip_prefix("file://") {
            if !reads_files {
                bail!("{flag} names a file, which only the command line may do; list the names themselves");
            }
            let bytes = std::fs::read(path).with_context(|| format!("cannot read {path}, which {flag} names"))?;
            let text = encoding_rs::UTF_8.decode(&bytes).0;
            let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
            let count = names.len();
            names.extend(lines.map(String::from));
            if names.len() == count {
                bail!("{path}, which {flag} names, is empty; write one name on each line");
            }
        } else if item.is_empty() {
            bail!("{flag} has an empty item; write a list like one,two");
        } else {
            names.push(item.into());
        }
    }
    Ok(names)
}

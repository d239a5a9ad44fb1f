//! The flags of `perfql report`, which are perf's.

use clap::ValueHint;

use super::filters::Filters;
use super::graph::GraphOptions;
use super::times::parse_quantum;
use super::{fields, keys};
use crate::args::parse_percent;

#[derive(Debug, clap::Args)]
#[command(after_long_help = names_help(), args_override_self = true)]
pub struct Args {
    /// The profile [default: perf.data]
    #[arg(value_name = "PROFILE", value_hint = ValueHint::AnyPath, conflicts_with = "input")]
    pub profile: Option<String>,

    /// The profile, as perf names it
    #[arg(short, long, value_name = "PROFILE", value_hint = ValueHint::AnyPath)]
    pub input: Option<String>,

    /// Print the query, which gives the rows of --format, and do not run it
    #[arg(long)]
    pub show_sql: bool,

    /// What rows are grouped and sorted by; +KEY adds to the default
    #[arg(short, long, value_name = "KEY,...")]
    pub sort: Vec<String>,

    /// The columns, in order; +FIELD adds to the default
    #[arg(short = 'F', long, value_name = "FIELD,...")]
    pub fields: Vec<String>,

    /// Sort by wall-clock time, not CPU time
    #[arg(long)]
    pub latency: bool,

    /// Also count what a function calls [default: if there are call stacks]
    #[arg(long, overrides_with = "no_children")]
    pub children: bool,

    /// Count only a function's own samples
    #[arg(long)]
    pub no_children: bool,

    /// Nest each sort key under the one before
    #[arg(short = 'H', long, conflicts_with = "children")]
    pub hierarchy: bool,

    /// Call chains: graph, fractal, folded, flat or none; a threshold; caller or callee; percent, period or count
    #[arg(short = 'g', long, value_name = "HOW", num_args = 0..=1, default_value = "graph", default_missing_value = "graph")]
    pub call_graph: GraphOptions,

    /// The same as -g caller
    #[arg(short = 'G', long)]
    pub inverted: bool,

    /// Use at most this many frames of each stack
    #[arg(long, value_name = "N")]
    pub max_stack: Option<u16>,

    /// Give inlined functions rows and frames [default]
    #[arg(long, overrides_with = "no_inline")]
    pub inline: bool,

    /// Leave inlined functions out, and read no debug information for them
    #[arg(long)]
    pub no_inline: bool,

    /// Count branches, not samples [default: if they were recorded]
    #[arg(short, long, overrides_with = "no_branch_stack", conflicts_with = "mem_mode")]
    pub branch_stack: bool,

    /// Count samples, also where branches were recorded
    #[arg(long)]
    pub no_branch_stack: bool,

    /// Weigh samples by the cost of their memory access
    #[arg(long)]
    pub mem_mode: bool,

    /// Add the column Samples
    #[arg(short = 'n', long)]
    pub show_nr_samples: bool,

    /// Add the column Period
    #[arg(long)]
    pub show_total_period: bool,

    /// Add the columns sys and usr
    #[arg(long, alias = "showcpuutilization")]
    pub show_cpu_utilization: bool,

    /// Put this between columns, and do not align them
    #[arg(short = 't', long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub field_separator: Option<String>,

    /// Leave out rows below this percentage
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    pub percent_limit: Option<f64>,

    /// The length of a slice for the sort key time
    #[arg(long, value_name = "TIME", default_value = "100ms", value_parser = parse_quantum)]
    pub time_quantum: u64,

    /// Show the sort key time in nanoseconds
    #[arg(long)]
    pub ns: bool,

    /// Print rows alone, with no comment lines
    #[arg(short, long)]
    pub quiet: bool,

    /// Print only what the header says about the machine and the run
    #[arg(long)]
    pub header_only: bool,

    /// Include the topology and caches in the header
    #[arg(short = 'I', long)]
    pub show_info: bool,

    /// Accepted for perf's sake, and change nothing
    #[arg(long, short = 'f', visible_aliases = ["disable-order", "force", "no-group", "demangle"], action = clap::ArgAction::Count)]
    pub stdio: u8,

    #[command(flatten)]
    pub filters: Filters,
}

fn names_help() -> String {
    let lists = [
        ("Sort keys", &keys::COMMON[..]),
        ("In branch mode", &keys::BRANCH),
        ("With --mem-mode", &keys::MEMORY),
        ("Fields", &fields::NAMES),
    ];
    let lists = lists.map(|(title, names)| format!("{title}: {}.", names.join(", ")));
    format!("{}\n\nA tracepoint's [event.]field is a sort key too. Any name may be cut short.", lists.join("\n\n"))
}

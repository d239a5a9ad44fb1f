//! The options of a report, which are perf's flags.

use perfql_udfs::times::parse_quantum;

use crate::call_graph::GraphOptions;
use crate::filters::{Filters, parse_percent};
use crate::mode::Mode;
use crate::{fields, keys};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct ReportOptions {
    /// What rows are grouped and sorted by; +KEY adds to the default
    #[arg(short, long, value_name = "KEY,...")]
    pub sort: Vec<String>,

    /// The columns, in order; +FIELD adds to the default
    #[arg(short = 'F', long, value_name = "FIELD,...")]
    pub fields: Vec<String>,

    /// Sort by wall-clock time, not CPU time
    #[arg(long)]
    pub latency: bool,

    /// Add up all the profiles, by the events' names without PMU and modifiers
    #[arg(long)]
    pub pooled: bool,

    /// Also count what a function calls [default: if there are call stacks]
    #[arg(long, overrides_with = "no_children")]
    pub children: bool,

    /// Count only a function's own samples
    #[arg(long)]
    pub no_children: bool,

    /// Fold away the frames of runtimes, such as the JVM and libc, so that their cost counts for the program's functions
    #[arg(long, conflicts_with_all = ["branch_stack", "mem_mode"])]
    pub own_frames: bool,

    /// Nest each sort key under the one before
    #[arg(short = 'H', long, conflicts_with = "children")]
    pub hierarchy: bool,

    /// Call chains: graph, fractal, folded, flat or none; a threshold; caller or callee; percent, period or count
    #[arg(short = 'g', long, value_name = "HOW", num_args = 0..=1, default_value = "graph", default_missing_value = "graph")]
    pub call_graph: GraphOptions,

    /// The same as -g none
    #[arg(long)]
    pub no_call_graph: bool,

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

    /// Show functions as their symbol tables spell them
    #[arg(long)]
    pub no_demangle: bool,

    /// Show whole paths in the sort keys srcline and srcfile
    #[arg(long)]
    pub full_source_path: bool,

    /// The width of each column, from the left; 0 is as wide as it needs
    #[arg(short = 'w', long, value_name = "WIDTH,...", value_delimiter = ',')]
    pub column_widths: Vec<u16>,

    /// Put this between columns, and do not align them
    #[arg(short = 't', long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub field_separator: Option<String>,

    /// Leave out rows below this percentage
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    pub percent_limit: Option<f64>,

    /// The length of a slice for the sort key time [default: 100ms]
    #[arg(long, value_name = "TIME", value_parser = parse_quantum)]
    pub time_quantum: Option<u64>,

    /// Show the sort key time in nanoseconds
    #[arg(long)]
    pub ns: bool,

    /// Print rows alone, with no comment lines
    #[arg(short, long)]
    pub quiet: bool,

    #[command(flatten)]
    pub filters: Filters,
}

/// The sort keys and fields that perfql ships, as a few paragraphs.
pub fn names_help() -> String {
    let lists = [
        ("Sort keys", keys::shipped_names(Mode::Normal)),
        ("In branch mode", keys::shipped_names(Mode::Branch)),
        ("With --mem-mode", keys::shipped_names(Mode::Memory)),
        ("Fields", fields::NAMES.map(String::from).into()),
    ];
    let lists = lists.map(|(title, names)| format!("{title}: {}.", names.join(", ")));
    format!(
        "{}\n\nA tracepoint's [event.]field is a sort key too, and so is a column that you add to the view sort_keys. Any name may be cut short.",
        lists.join("\n\n")
    )
}

//! What a session can be told.

use std::fmt;
use std::str::FromStr;

use perfql_symbols::SymbolOptions;

use crate::distributed::WorkerOptions;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SessionOptions {
    pub symbols: SymbolOptions,
    pub parallelism_rule: ParallelismRule,
    /// Counts only this process's threads, by the lanes rule. Other samples have a latency of 0.
    pub parallelism_of: Option<i32>,
    /// Bytes for sorts, joins and aggregations, which spill to disk or refuse past it.
    pub memory_limit: Option<usize>,
    /// By default, one for each CPU.
    pub partitions: Option<usize>,
    pub batch_size: Option<usize>,
    /// Makes a bad file in a folder or glob an error, not a warning.
    pub strict: bool,
    /// Other processes that read the profiles. `partitions` then counts those of each worker.
    pub workers: Option<WorkerOptions>,
}

/// How the number of running threads is worked out from switch records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ParallelismRule {
    /// `Counter` where its assumptions hold, else `Lanes`.
    #[default]
    Auto,
    /// perf's: switches in, less switches out and exits.
    Counter,
    /// A busy flag for each CPU or thread.
    Lanes,
}

impl ParallelismRule {
    pub fn name(self) -> &'static str {
        match self {
            ParallelismRule::Auto => "auto",
            ParallelismRule::Counter => "counter",
            ParallelismRule::Lanes => "lanes",
        }
    }
}

impl fmt::Display for ParallelismRule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

impl FromStr for ParallelismRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let rules = [ParallelismRule::Auto, ParallelismRule::Counter, ParallelismRule::Lanes];
        let rule = rules.into_iter().find(|rule| rule.name() == text);
        rule.ok_or_else(|| format!("no parallelism rule is named '{text}'; choose auto, counter or lanes"))
    }
}

//! Session options.

mod workers;

use perfql_profile::parallelism::ParallelismRule;
use perfql_symbols::SymbolOptions;
pub use workers::{Token, WorkerAddress, WorkerOptions};

use crate::source_files::SourceAccess;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SessionOptions {
    pub symbols: SymbolOptions,
    pub parallelism_rule: ParallelismRule,
    /// Counts only this process's threads, by the lanes rule. Other samples have a latency of 0.
    pub parallelism_of: Option<i32>,
    /// The memory in bytes for sorts, joins, aggregations and windows, which spill to disk or fail beyond it. To limit
    /// open profiles too, see [`limit_heap`](crate::limit_heap).
    pub memory_limit: Option<usize>,
    /// Defaults to the number of CPUs.
    pub partitions: Option<usize>,
    pub batch_size: Option<usize>,
    /// Makes a non-profile file in a folder or glob an error, not a warning.
    pub strict: bool,
    /// Makes an unreadable profile in a folder or glob a warning, not an error. Totals are then partial.
    pub skips_unreadable: bool,
    /// Whether SQL may name a file as a table, as in `FROM 'owners.csv'`.
    pub reads_files: bool,
    /// Which source files `source_lines` may read.
    pub source: SourceAccess,
    /// Other processes that read the profiles. `partitions` is then per worker.
    pub workers: Option<WorkerOptions>,
}

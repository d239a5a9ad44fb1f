//! What a session can be told.

mod workers;

use perfql_profile::parallelism::ParallelismRule;
use perfql_symbols::SymbolOptions;
pub use workers::{Token, WorkerAddress, WorkerOptions};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SessionOptions {
    pub symbols: SymbolOptions,
    pub parallelism_rule: ParallelismRule,
    /// Counts only this process's threads, by the lanes rule. Other samples have a latency of 0.
    pub parallelism_of: Option<i32>,
    /// Bytes for sorts, joins, aggregations and windows, which spill to disk or refuse past it. For open profiles too,
    /// see [`limit_heap`](crate::limit_heap).
    pub memory_limit: Option<usize>,
    /// By default, one for each CPU.
    pub partitions: Option<usize>,
    pub batch_size: Option<usize>,
    /// Makes a bad file in a folder or glob an error, not a warning.
    pub strict: bool,
    /// Other processes that read the profiles. `partitions` then counts those of each worker.
    pub workers: Option<WorkerOptions>,
}

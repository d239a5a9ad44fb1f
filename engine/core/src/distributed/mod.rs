//! Distributed scans, built on datafusion-distributed. Each profile is read whole by one worker.
//!
//! ```text
//! coordinator   final aggregation, joins, windows
//!                 NetworkCoalesceExec                 as many partitions as the plan had before
//! ------------------------------------------------
//! workers           partial aggregation, filters      one task for each partition
//!                     TaskScanExec
//! ```
//!
//! Workers never call each other, and run only the few kinds of plan node that [`stages`] sends. When a worker is lost,
//! [`task`] moves its tasks to the others.

mod channel;
mod codec;
mod connection;
mod errors;
mod host;
mod job;
mod replay;
mod scans;
mod settings;
mod stages;
mod task;
mod worker;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion_distributed::{DistributedExt, SessionStateBuilderExt};
use scans::SharedScanExec;
use url::Url;
pub use worker::worker;

use crate::options::{SessionOptions, WorkerOptions};
use crate::scan::Placement;

/// How many bytes a task may buffer ahead of its reader.
const BUFFER_BYTES: usize = 4 << 20;

/// The session's workers, as needed to plan a scan.
struct Cluster {
    urls: Vec<Url>,
    /// Partitions per worker.
    partitions: usize,
    reading: job::Reading,
}

/// Makes a session plan its scans for workers.
pub(crate) fn coordinate(
    mut state: SessionStateBuilder,
    workers: &WorkerOptions,
    options: &SessionOptions,
) -> Result<SessionStateBuilder> {
    let channels = channel::Channels::new(workers)?;
    let config = state.config().get_or_insert_default();
    let (partitions, batch_size) = (config.target_partitions(), config.batch_size());
    config.set_extension(Arc::new(Cluster { urls: channels.urls(), partitions, reading: job::Reading::of(options)? }));
    config.set_extension(Arc::new(Placement(SharedScanExec::among_workers)));
    let optimizer = &mut config.options_mut().optimizer;
    // Round-robin repartitioning would pull a scan's rows to the coordinator before they are aggregated.
    optimizer.enable_round_robin_repartition = false;
    // Dynamic filters are updated through shared memory, which a worker cannot see.
    optimizer.enable_dynamic_filter_pushdown = false;
    optimizer.enable_join_dynamic_filter_pushdown = false;
    optimizer.enable_topk_dynamic_filter_pushdown = false;
    optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    state
        .with_physical_optimizer_rule(Arc::new(stages::SendScansToWorkers::new()?))
        .with_distributed_planner()
        .with_distributed_user_codec(codec::Codec::default())
        .with_distributed_route_tasks_handler(stages::route)
        .with_distributed_worker_resolver(channels.clone())
        .with_distributed_channel_resolver(task::Tasks { channels, sent: Arc::default() })
        // With this limit, datafusion-distributed's planner adds no stages and only serves EXPLAIN ANALYZE.
        .with_distributed_max_tasks_per_stage(1)?
        .with_distributed_shuffle_batch_size(batch_size)?
        .with_distributed_worker_connection_buffer_budget_bytes(BUFFER_BYTES)
}

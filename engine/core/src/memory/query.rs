//! Connects a query to the memory watchdog, with a pool that tracks its reservations and a stream that can abort.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::common::{DataFusionError, Result, resources_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, stream};

use super::watch::{Account, WATCH, Watch};

/// Returns the stream from `start`, wrapped so that it ends with an error if the watchdog aborts the query.
pub(crate) fn run_watched(
    context: Arc<TaskContext>,
    start: impl FnOnce(Arc<TaskContext>) -> Result<SendableRecordBatchStream>,
) -> Result<SendableRecordBatchStream> {
    let Some(watch) = WATCH.get() else { return start(context) };
    let account = watch.open_account();
    let memory_pool = Arc::new(QueryPool { shared: context.memory_pool().clone(), account: account.clone(), watch });
    let batches = start(Arc::new(TaskContext::new(
        context.task_id(),
        context.session_id(),
        context.session_config().clone(),
        context.scalar_functions().clone(),
        context.higher_order_functions().clone(),
        context.aggregate_functions().clone(),
        context.window_functions().clone(),
        Arc::new(RuntimeEnv { memory_pool, ..RuntimeEnv::clone(&context.runtime_env()) }),
    )))?;
    let schema = batches.schema();
    let watched = stream::unfold(Some((batches, account)), async |running| {
        let (mut batches, account) = running?;
        account.is_at_work.store(true, Relaxed);
        let batch = tokio::select! {
            biased;
            detail = account.refusal.wait() => return Some((Err(DataFusionError::ResourcesExhausted(detail.clone())), None)),
            batch = batches.next() => batch?,
        };
        account.is_at_work.store(false, Relaxed);
        Some((batch, Some((batches, account))))
    });
    Ok(Box::pin(RecordBatchStreamAdapter::new(schema, watched.fuse())))
}

/// Tells the watchdog that the query reads a profile of this size.
pub(crate) fn note_reading(context: &TaskContext, bytes: impl FnOnce() -> u64) {
    if let Some(pool) = context.memory_pool().downcast_ref::<QueryPool>() {
        pool.account.most_read.fetch_max(bytes() as usize, Relaxed);
    }
}

struct QueryPool {
    shared: Arc<dyn MemoryPool>,
    account: Arc<Account>,
    watch: &'static Watch,
}

impl QueryPool {
    fn add(&self, bytes: usize) {
        self.account.most_reserved.fetch_max(self.account.reserved.fetch_add(bytes, Relaxed) + bytes, Relaxed);
    }
}

impl MemoryPool for QueryPool {
    fn name(&self) -> &str {
        self.shared.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.shared.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.shared.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.shared.grow(reservation, additional);
        self.add(additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.shared.shrink(reservation, bytes);
        self.account.reserved.fetch_sub(bytes, Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        if let Some(detail) = self.account.refusal.get() {
            return resources_err!("{detail}");
        }
        if self.account.reserved.load(Relaxed).saturating_add(additional) <= self.watch.limit / 64 {
            // Never deny a small query, so that it can run while a large one holds the whole pool.
            self.shared.grow(reservation, additional);
        } else if reservation.consumer().can_spill()
            && reservation.size() > self.watch.limit / 8
            && self.watch.is_tight()
        {
            return resources_err!("open profiles and other queries take much of the memory");
        } else {
            self.shared.try_grow(reservation, additional)?;
        }
        self.add(additional);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.shared.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.shared.memory_limit()
    }
}

impl fmt::Debug for QueryPool {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(&self.shared, out)
    }
}

impl fmt::Display for QueryPool {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.shared, out)
    }
}

//! An operator that takes all of a partition's rows as one batch, and works on them off the async threads.
//!
//! It stands in for a node of DataFusion's, and hands the rows back to that node if they are too few to gain anything,
//! or too many to hold: DataFusion's sorts spill, and most of its windows stream.

use std::fmt;
use std::sync::{Arc, Weak};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::common::{DataFusionError, Result, exec_err};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildrenPropertiesMode, DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, ReplaceChildrenOptions,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use crate::replay::ReplayExec;
use crate::{Plan, concat};

/// Keeps row numbers, and the offsets of lists and text, within 32 bits.
const MOST_BYTES: usize = 1 << 31;
/// A row's keys, its place in the order and its results take memory that its columns do not show.
const WORKING_BYTES_PER_ROW: usize = 48;

pub(crate) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Tells long work whether its query still waits for it.
pub(crate) struct Interest(Weak<()>);

impl Interest {
    pub fn check(&self) -> Result<()> {
        if self.0.strong_count() > 0 { Ok(()) } else { exec_err!("the query was cancelled") }
    }
}

/// Does the work of `original` on all its rows, and gives batches of the given size.
pub(crate) type Work = fn(original: &Plan, rows: RecordBatch, batch_size: usize, &Interest) -> Result<Batches>;

#[derive(Clone, Debug)]
pub(crate) struct BufferedExec {
    name: &'static str,
    original: Plan,
    work: Work,
    metrics: ExecutionPlanMetricsSet,
    /// The copies of `original` that have taken a partition over. Their metrics tell of spills.
    fallbacks: Arc<Mutex<Vec<Plan>>>,
}

impl BufferedExec {
    pub fn in_place_of(original: Plan, name: &'static str, work: Work) -> Plan {
        Arc::new(BufferedExec { name, original, work, metrics: Default::default(), fallbacks: Arc::default() })
    }

    async fn run(
        self,
        mut input: SendableRecordBatchStream,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (schema, batch_size) = (input.schema(), context.session_config().batch_size());
        let budget = match context.memory_pool().memory_limit() {
            MemoryLimit::Finite(limit) => MOST_BYTES.min(limit / 4 / self.properties().partitioning.partition_count()),
            _ => MOST_BYTES,
        };
        let reservation = MemoryConsumer::new(self.name).register(context.memory_pool());
        let (mut held, mut counter, mut rows) = (Vec::new(), RecordBatchMemoryCounter::new(), 0);
        let mut fits = true;
        while fits && let Some(batch) = input.try_next().await? {
            let bytes = counter.count_batch(&batch) + WORKING_BYTES_PER_ROW * batch.num_rows();
            fits = reservation.size() + bytes <= budget && reservation.try_grow(bytes).is_ok();
            rows += batch.num_rows();
            held.push(batch);
        }
        if !fits || rows <= batch_size {
            drop(reservation);
            let unread = stream::iter((!fits).then_some(input)).flatten();
            let all = RecordBatchStreamAdapter::new(schema, stream::iter(held).map(Ok).chain(unread));
            let properties = self.children()[0].properties().clone();
            let replay = Arc::new(ReplayExec { properties, batches: Mutex::new(Some(Box::pin(all))) });
            let original = self
                .original
                .replace_children(vec![replay], ReplaceChildrenOptions::new(ChildrenPropertiesMode::Keep))?;
            self.fallbacks.lock().push(original.clone());
            return Ok(original.execute(partition, context)?.boxed());
        }
        drop(input);
        let waiting = Arc::new(());
        let interest = Interest(Arc::downgrade(&waiting));
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let compute_time = metrics.elapsed_compute().clone();
        let work = move || {
            let _timer = compute_time.timer();
            (self.work)(&self.original, concat::batches(schema, held)?, batch_size, &interest)
        };
        let batches =
            SpawnedTask::spawn_blocking(work).await.map_err(|fault| DataFusionError::ExecutionJoin(fault.into()))??;
        let yielding = stream::iter(batches).then(async |batch| {
            tokio::task::consume_budget().await;
            batch
        });
        let counted = yielding.map(move |batch| {
            let _held_until_the_end = &reservation;
            batch.record_output(&metrics)
        });
        Ok(counted.boxed())
    }
}

impl DisplayAs for BufferedExec {
    fn fmt_as(&self, format: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}, or else ", self.name)?;
        self.original.fmt_as(format, out)
    }
}

impl ExecutionPlan for BufferedExec {
    fn name(&self) -> &str {
        self.name
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.original.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.original.children()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        self.original.maintains_input_order()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.original.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let options = ReplaceChildrenOptions::new(ChildrenPropertiesMode::Recompute);
        let original = self.original.clone().replace_children(children, options)?.reset_state()?;
        Ok(BufferedExec::in_place_of(original, self.name, self.work))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let input = self.children()[0].execute(partition, context.clone())?;
        let batches = stream::once(self.clone().run(input, partition, context)).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let mut all = self.metrics.clone_inner();
        for of_fallback in self.fallbacks.lock().iter().filter_map(|fallback| fallback.metrics()) {
            of_fallback.iter().for_each(|metric| all.push(metric.clone()));
        }
        Some(all)
    }
}

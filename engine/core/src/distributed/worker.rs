//! The worker's gRPC service, and the allow-list of plan nodes that it runs.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, exec_err};
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion_distributed::{
    DistributedExt, Worker, WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse, WorkerQueryContext,
};
use futures::StreamExt;

use super::codec::Codec;
use super::host::Host;
use super::scans::TaskScanExec;
use super::stages::runs_on_workers;
use crate::memory::{run_watched, runtime_with_unnamed_spills};
use crate::options::SessionOptions;
use crate::profile::Root;

/// A gRPC service that runs the scans of sessions with [`SessionOptions::workers`], on profiles under `root`.
///
/// `options` gives its memory limit and its symbol sources. It checks no token: wrap it in an interceptor.
pub fn worker(root: &Path, options: SessionOptions) -> crate::Result<Worker> {
    let mut runtime = runtime_with_unnamed_spills();
    if let Some(limit) = options.memory_limit {
        runtime = runtime.with_memory_pool(Arc::new(FairSpillPool::new(limit)));
    }
    let host = Arc::new(Host::new(Root::new(root)?, options));
    let worker = Worker::from_session_builder(move |query: WorkerQueryContext| {
        let mut builder = query.builder.with_distributed_user_codec(Codec(Some(host.clone())));
        async move {
            // Apply the settings first: functions such as to_timestamp capture the time zone when the state is built.
            super::settings::receive(&query.headers, builder.config().get_or_insert_default().options_mut())?;
            let mut state = builder.with_distributed_worker_plan_rewrite_handler(admit).build();
            perfql_udfs::register(&mut state)?;
            crate::generators::bound(&mut state)?;
            Ok(state)
        }
    });
    Ok(worker.with_runtime_env(runtime.build_arc()?))
}

/// Rejects nodes outside the allow-list. DataFusion decodes any plan, even one that reads or writes arbitrary files.
fn admit(event: WorkerPlanRewriteEvent) -> Result<WorkerPlanRewriteEventResponse> {
    event.plan.apply(|node| match runs_on_workers(node) || node.is::<TaskScanExec>() {
        true => Ok(TreeNodeRecursion::Continue),
        false => exec_err!("a worker does not run {}", node.name()),
    })?;
    Ok(WorkerPlanRewriteEventResponse::new(Arc::new(PanicIsError(event.plan))))
}

/// Wraps a task's top node. Otherwise datafusion-distributed ends a panicking task's stream as if it were complete.
#[derive(Debug)]
struct PanicIsError(Arc<dyn ExecutionPlan>);

impl DisplayAs for PanicIsError {
    fn fmt_as(&self, format: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt_as(format, out)
    }
}

impl ExecutionPlan for PanicIsError {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.0.children()
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.0.metrics()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.0.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(PanicIsError(super::stages::with_children(&self.0, children)?)))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches =
            AssertUnwindSafe(run_watched(context, |context| self.0.execute(partition, context))?).catch_unwind();
        let batches = batches.map(|batch| batch.unwrap_or_else(|_| exec_err!("a fault in perfql; its log has more")));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

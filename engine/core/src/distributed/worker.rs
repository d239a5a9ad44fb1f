//! The worker's side: turns jobs into scans of its own, inside its root.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result, exec_err};
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion_distributed::{
    DistributedExt, Worker, WorkerPlanRewriteEvent, WorkerPlanRewriteEventResponse, WorkerQueryContext,
};
use futures::StreamExt;
use perfql_symbols::SymbolOptions;

use super::job::{Codec, Job, Reading};
use super::scans::TaskScanExec;
use super::stages::runs_on_workers;
use crate::options::SessionOptions;
use crate::profile::{Library, Place, Root};
use crate::scan::ScanExec;

/// How many sets of options keep their profiles open.
const KEPT_LIBRARIES: usize = 4;

/// A gRPC service that runs the scans of sessions with [`SessionOptions::workers`], on profiles under `root`.
///
/// `options` gives its memory limit and its symbol sources. It checks no token: wrap it in an interceptor.
pub fn worker(root: &Path, options: SessionOptions) -> crate::Result<Worker> {
    let mut runtime = RuntimeEnvBuilder::new();
    if let Some(limit) = options.memory_limit {
        runtime = runtime.with_memory_pool(Arc::new(FairSpillPool::new(limit)));
    }
    let host = Arc::new(Host { root: Root::new(root)?, options, libraries: Mutex::default(), scans: Mutex::default() });
    let worker = Worker::from_session_builder(move |query: WorkerQueryContext| {
        let builder = query.builder.with_distributed_user_codec(Codec(Some(host.clone())));
        async move {
            let mut state = builder.with_distributed_worker_plan_rewrite_handler(admit).build();
            perfql_udfs::register(&mut state)?;
            crate::generators::bound(&mut state)?;
            Ok(state)
        }
    });
    Ok(worker.with_runtime_env(runtime.build_arc()?))
}

pub(super) struct Host {
    root: Root,
    options: SessionOptions,
    /// Newest first.
    libraries: Mutex<VecDeque<Arc<Library>>>,
    /// By job. Tasks that divide a profile must see one version of it.
    scans: Mutex<HashMap<u128, Weak<ScanExec>>>,
}

impl Host {
    pub fn task(&self, job: Job, partition: usize) -> Result<TaskScanExec> {
        let mut scans = self.scans.lock().unwrap_or_else(PoisonError::into_inner);
        scans.retain(|_, scan| scan.strong_count() > 0);
        let scan = match scans.get(&job.id).and_then(Weak::upgrade) {
            Some(scan) => scan,
            None => Arc::new(self.scan(&job)?),
        };
        scans.insert(job.id, Arc::downgrade(&scan));
        TaskScanExec::new(Arc::new(job), &scan, partition)
    }

    fn scan(&self, job: &Job) -> Result<ScanExec> {
        let library = self.library(&job.reading)?;
        library.forget_changed_files();
        let mut profiles = Vec::new();
        for entry in &job.profiles {
            let place =
                Place { name: entry.name.clone(), path: entry.path.clone().into(), base: job.base.clone().into() };
            // Opening checks again, but there a file of a folder would only be skipped.
            self.root.check(&place.location())?;
            profiles.push(library.handle(place, entry.may_skip));
        }
        ScanExec::new(job.plan.clone(), profiles, job.partitions.max(1))
    }

    fn library(&self, reading: &Reading) -> Result<Arc<Library>> {
        let mut options = self.options.clone();
        options.parallelism_rule = reading.parallelism_rule.parse().map_err(DataFusionError::Execution)?;
        options.parallelism_of = reading.parallelism_of;
        self.take_path(&mut options.symbols.symfs, &reading.symfs)?;
        self.take_path(&mut options.symbols.kallsyms, &reading.kallsyms)?;
        self.take_path(&mut options.symbols.vmlinux, &reading.vmlinux)?;
        let mut libraries = self.libraries.lock().unwrap_or_else(PoisonError::into_inner);
        let known = libraries.iter().position(|library| *library.options() == options);
        let known = known.and_then(|index| libraries.remove(index));
        let library = known.unwrap_or_else(|| Library::new(options, Some(self.root.clone())));
        libraries.truncate(KEPT_LIBRARIES - 1);
        libraries.push_front(library.clone());
        Ok(library)
    }

    /// A caller may choose a source of symbols only inside the root.
    fn take_path(&self, own: &mut Option<PathBuf>, asked: &Option<PathBuf>) -> Result<()> {
        if let Some(path) = asked.as_ref().filter(|_| asked != own) {
            // Symbols are looked up without the layout that may follow a comma.
            [SymbolOptions::split_symfs(path).0, path].into_iter().try_for_each(|path| self.root.check(path))?;
            own.clone_from(asked);
        }
        Ok(())
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.root.fmt(out)
    }
}

/// DataFusion could decode any plan, also one that reads or writes any file.
fn admit(event: WorkerPlanRewriteEvent) -> Result<WorkerPlanRewriteEventResponse> {
    event.plan.apply(|node| match runs_on_workers(node) || node.is::<TaskScanExec>() {
        true => Ok(TreeNodeRecursion::Continue),
        false => exec_err!("a worker does not run {}", node.name()),
    })?;
    Ok(WorkerPlanRewriteEventResponse::new(Arc::new(PanicIsError(event.plan))))
}

/// Stands in for the top node of a task. The library would end the stream of a task that panics as if it were whole.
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
        let batches = AssertUnwindSafe(self.0.execute(partition, context)?).catch_unwind();
        let batches = batches.map(|batch| batch.unwrap_or_else(|_| exec_err!("a fault in perfql; its log has more")));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

//! Splits a scan into tasks for the workers.

use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;

use datafusion::common::{Result, Statistics, exec_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use datafusion::prelude::SessionConfig;
use rustc_hash::FxBuildHasher;
use uuid::Uuid;

use super::Cluster;
use super::job::{Job, JobProfile};
use crate::profile::ProfileHandle;
use crate::scan::{ScanExec, ScanPlan, leaf, statistics};

fn with_partitions(scan: &ScanExec, count: usize) -> Arc<PlanProperties> {
    Arc::new(PlanProperties::clone(scan.properties()).with_partitioning(Partitioning::UnknownPartitioning(count)))
}

/// A distributed scan as the optimizer sees it: one partition per task. It runs locally if it is put in no stage.
#[derive(Debug)]
pub(crate) struct SharedScanExec {
    pub(super) tasks: Vec<Arc<TaskScanExec>>,
    profiles: usize,
    estimated_rows: usize,
    properties: Arc<PlanProperties>,
}

impl SharedScanExec {
    /// Splits a scan among the workers. `None` if there are no workers or no profiles, or if a profile is a pipe.
    pub fn among_workers(
        plan: &ScanPlan,
        profiles: &[Arc<ProfileHandle>],
        config: &SessionConfig,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let Some(cluster) = config.get_extension::<Cluster>() else { return Ok(None) };
        if profiles.is_empty() || profiles.iter().any(|profile| profile.place().is_none()) {
            return Ok(None);
        }
        // Assign deterministically, so that a repeated query finds its profiles still open on each worker.
        let (workers, base) = (cluster.urls.len(), std::env::current_dir()?);
        let first_worker = FxBuildHasher.hash_one(profiles[0].name()) as usize % workers;
        let (mut tasks, mut estimated_rows) = (Vec::new(), 0);
        for turn in 0..workers.min(profiles.len()) {
            let share: Vec<_> = profiles[turn..].iter().step_by(workers).cloned().collect();
            let entry = |profile: &Arc<ProfileHandle>| {
                let place = profile.place()?;
                Some(JobProfile {
                    name: place.name.clone(),
                    path: place.path.clone().into(),
                    object: place.object.clone(),
                    skips: profile.skips(),
                })
            };
            let job = Arc::new(Job {
                id: Uuid::new_v4().as_u128(),
                plan: plan.clone(),
                reading: cluster.reading.clone(),
                base: base.clone().into(),
                profiles: share.iter().filter_map(entry).collect(),
                partitions: cluster.partitions,
            });
            let scan = Arc::new(ScanExec::new(plan.clone(), share, cluster.partitions)?);
            estimated_rows += scan.estimated_rows();
            for partition in 0..scan.properties().partitioning.partition_count() {
                let worker = (first_worker + turn) % workers;
                tasks.push(Arc::new(TaskScanExec { worker, ..TaskScanExec::new(job.clone(), &scan, partition)? }));
            }
        }
        // The first job has the most profiles, so any ordering that holds for its partitions holds for all.
        let properties = with_partitions(&tasks[0].scan, tasks.len());
        Ok(Some(Arc::new(SharedScanExec { tasks, profiles: profiles.len(), estimated_rows, properties })))
    }
}

/// One partition of one worker's job.
pub(super) struct TaskScanExec {
    pub job: Arc<Job>,
    pub partition: usize,
    /// Index into the coordinator's list of workers.
    pub worker: usize,
    scan: ScanExec,
    divided_bytes: u64,
    /// Keeps the job's scan alive, for the worker to find when the next task arrives.
    _whole: Arc<ScanExec>,
    properties: Arc<PlanProperties>,
}

impl TaskScanExec {
    pub fn new(job: Arc<Job>, whole: &Arc<ScanExec>, partition: usize) -> Result<TaskScanExec> {
        if partition >= whole.properties().partitioning.partition_count() {
            return exec_err!("the scan has no partition {partition}; run one version everywhere");
        }
        let (scan, properties) = (whole.for_one_task(), with_partitions(whole, 1));
        Ok(TaskScanExec {
            job,
            partition,
            worker: 0,
            divided_bytes: scan.divided_bytes(),
            scan,
            _whole: whole.clone(),
            properties,
        })
    }

    /// Whether a profile split among tasks has changed size, so that another worker would split it differently.
    pub fn has_stale_share(&self) -> bool {
        self.scan.divided_bytes() != self.divided_bytes
    }
}

impl DisplayAs for SharedScanExec {
    fn fmt_as(&self, _: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        let ScanPlan { table, filters, .. } = &self.tasks[0].job.plan;
        let (table, profiles, tasks) = (table.name(), self.profiles, self.tasks.len());
        write!(out, "SharedScanExec: table={table}, profiles={profiles}, tasks={tasks}, filters={filters}")
    }
}

impl DisplayAs for TaskScanExec {
    fn fmt_as(&self, format: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        self.scan.fmt_as(format, out)?;
        write!(out, ", worker={}, partition={}", self.worker, self.partition)
    }
}

impl fmt::Debug for TaskScanExec {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, out)
    }
}

impl ExecutionPlan for SharedScanExec {
    leaf!("SharedScanExec");

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.tasks[partition].execute(0, context)
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        Ok(statistics(self, self.estimated_rows, args))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let mut all = MetricsSet::new();
        for metrics in self.tasks.iter().filter_map(|task| task.metrics()) {
            metrics.iter().for_each(|metric| all.push(metric.clone()));
        }
        Some(all)
    }
}

impl ExecutionPlan for TaskScanExec {
    leaf!("TaskScanExec");

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        self.scan.execute(self.partition, context)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.scan.metrics()
    }
}

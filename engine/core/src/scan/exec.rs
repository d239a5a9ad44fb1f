//! The physical plan node that scans profiles.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics, exec_datafusion_err, exec_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::col;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalSortExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::{RecordBatchReceiverStream, RecordBatchStreamAdapter};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::StreamExt;
use itertools::Itertools;
use perfql_profile::FileError;
use tokio::runtime::Handle;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot};

use super::claims::Claims;
use super::own_steps::OwnSteps;
use super::read_ahead::Prefetch;
use super::sink::Emit;
use super::threads::SCAN_THREADS;
use super::{AnyTable, Facets, Filters, Reach, RuntimeRules, Scan, leaf};
use crate::error::{Error, wire};
use crate::memory::note_reading;
use crate::profile::{Profile, ProfileHandle};
use crate::warning;

/// What is read from each profile.
#[derive(Clone)]
pub(crate) struct ScanPlan {
    pub table: &'static AnyTable,
    pub projection: Vec<usize>,
    pub filters: Filters,
    /// Set if a column or a filter depends on them.
    pub runtime_rules: Option<RuntimeRules>,
}

impl ScanPlan {
    /// The projection's facets, and those that make the scan load the steps for its filters. Totals are not grouped by
    /// either of those.
    pub fn facets(&self) -> Facets {
        let for_filters = [("parallelism", Facets::LATENCY), ("runnable", Facets::LATENCY | Facets::RUNNABLE)];
        let needed = for_filters.into_iter().filter(|(column, _)| self.filters.range(column).is_some());
        let picks_leaves = [false, true].map(|flag| self.filters.allows_flag("is_own_leaf", flag)) != [true; 2];
        let needed = needed.chain(picks_leaves.then_some(("is_own_leaf", Facets::RUNTIME | Facets::SYMBOLS)));
        needed.fold(self.table.facets(&self.projection), |facets, (_, more)| facets | more)
    }
}

/// A profile whose blocks are split among all partitions.
#[derive(Default)]
struct Divided {
    /// Opened once, so that all partitions see the same version of a file that is still growing.
    profile: OnceLock<Result<Arc<Profile>, FileError>>,
    blocks: Claims,
}

/// Reads one of perfql's tables. With few profiles, each is split among all partitions. With many, each partition reads
/// whole profiles.
#[derive(Clone)]
pub struct ScanExec {
    plan: Arc<ScanPlan>,
    /// Sorted by name.
    profiles: Arc<[Arc<ProfileHandle>]>,
    shared: Option<Arc<[Divided]>>,
    /// Which partition reads each undivided profile. `None` turns work stealing off, for blocks too.
    claims: Option<Arc<Claims>>,
    prefetch: Arc<Prefetch>,
    own_steps: Option<Arc<OwnSteps>>,
    is_on_worker: bool,
    estimated_rows: OnceLock<usize>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    pub(crate) fn new(plan: ScanPlan, mut profiles: Vec<Arc<ProfileHandle>>, partitions: usize) -> Result<ScanExec> {
        profiles.sort_by(|a, b| a.name().cmp(b.name()));
        let is_divided = plan.table.reach == Reach::Records && profiles.len() < 4 * partitions;
        let partitions = if is_divided { partitions } else { partitions.min(profiles.len()).max(1) };
        let schema = Arc::new(plan.table.schema().project(&plan.projection)?);
        let mut equivalences = EquivalenceProperties::new(schema.clone());
        if !plan.table.order.is_empty() {
            let order = |columns: &[&str]| -> Vec<_> {
                columns
                    .iter()
                    .map_while(|name| Some(PhysicalSortExpr::new_default(col(name, &schema).ok()?).nulls_last()))
                    .collect()
            };
            equivalences.add_ordering(order(&[&["profile"], plan.table.order].concat()));
            if profiles.len() <= partitions {
                equivalences.add_ordering(order(plan.table.order));
            }
        }
        let properties = PlanProperties::new(
            equivalences,
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Ok(ScanExec {
            plan: Arc::new(plan),
            shared: is_divided.then(|| profiles.iter().map(|_| Divided::default()).collect()),
            claims: Some(Arc::default()),
            profiles: profiles.into(),
            prefetch: Arc::default(),
            own_steps: None,
            is_on_worker: false,
            estimated_rows: OnceLock::new(),
            properties: Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative)),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    /// The same scan over other profiles, with the same target partition count.
    pub(crate) fn of_profiles(&self, profiles: Vec<Arc<ProfileHandle>>) -> Result<ScanExec> {
        ScanExec::new((*self.plan).clone(), profiles, self.properties.partitioning.partition_count())
    }

    pub(super) fn with_steps(self, steps: OwnSteps) -> ScanExec {
        ScanExec { own_steps: Some(Arc::new(steps)), ..self }
    }

    pub(crate) fn estimated_rows(&self) -> usize {
        *self.estimated_rows.get_or_init(|| self.plan.table.rows.estimate(&self.profiles))
    }

    /// A copy for one worker task, with the same file versions and fresh metrics. Work stealing is off, because the
    /// other partitions may run on another machine.
    #[cfg(feature = "workers")]
    pub(crate) fn for_one_task(&self) -> ScanExec {
        ScanExec { metrics: ExecutionPlanMetricsSet::new(), claims: None, is_on_worker: true, ..self.clone() }
    }

    /// The total size of the profiles that are split among partitions.
    #[cfg(feature = "workers")]
    pub(crate) fn divided_bytes(&self) -> u64 {
        self.shared.as_ref().map_or(0, |_| self.profiles.iter().map(|handle| handle.bytes()).sum())
    }

    fn open(&self, number: usize) -> Result<Arc<Profile>, FileError> {
        let handle = &self.profiles[number];
        let open = || match &self.shared {
            Some(shared) => shared[number].profile.get_or_init(|| handle.get()).clone(),
            None => handle.get(),
        };
        // Release the pool slot while downloading, so that a stalled S3 request does not block other queries.
        if handle.is_remote() { SCAN_THREADS.wait(open) } else { open() }
    }

    /// Skips an unreadable profile with a warning, or fails if it may not be skipped.
    fn skip(&self, handle: &ProfileHandle, error: FileError) -> Result<()> {
        let message = handle.skip(error)?;
        warning::record(&self.metrics, handle.name(), "skipped_profile", &message);
        Ok(())
    }

    fn run(
        &self,
        partition: usize,
        context: &Arc<TaskContext>,
        is_cancelled: &(dyn Fn() -> bool + Sync),
        emit: Emit,
    ) -> Result<()> {
        let ScanPlan { table, projection, filters, runtime_rules } = &*self.plan;
        let partitions = self.properties.partitioning.partition_count();
        let (part, count) = (if self.shared.is_some() { (partition, partitions) } else { (0, 1) }, self.profiles.len());
        let is_own = |&number: &usize| match &self.claims {
            _ if self.shared.is_some() => true,
            // Otherwise the declared ordering relies on each partition reading at most one profile.
            Some(claims) if count > partitions => claims.take(number, count, partition),
            _ => number % partitions == partition,
        };
        for number in (0..count).filter(is_own).take_while(|_| !is_cancelled()) {
            let handle = &self.profiles[number];
            self.prefetch.after(number, &self.profiles);
            note_reading(context, || handle.bytes());
            let profile = match self.open(number) {
                Ok(profile) => profile,
                Err(error) => {
                    self.skip(handle, error)?;
                    continue;
                }
            };
            let scan = Scan {
                profile: &profile,
                filters,
                facets: self.plan.facets(),
                projection,
                schema: self.properties.eq_properties.schema(),
                batch_size: context.session_config().batch_size(),
                context,
                own_steps: self.own_steps.as_deref(),
                runtime_rules: runtime_rules.as_ref(),
                is_runtime: OnceLock::new(),
                part,
                claims: self.claims.as_ref().and(self.shared.as_ref()).map(|shared| &shared[number].blocks),
                metrics: &self.metrics,
                is_cancelled,
            };
            emit_if_unchanged(&profile, emit, |emit| {
                let index = match (table.reach != Reach::Header).then(|| profile.index()).transpose() {
                    Ok(index) => index,
                    Err(error) => return self.skip(handle, error),
                };
                scan.warn(profile.header_diagnostics().chain(profile.deletion()));
                scan.warn(index.into_iter().flat_map(|index| index.diagnostics.iter().cloned()));
                (table.scan)(&scan, emit)
            })?;
        }
        Ok(())
    }
}

/// Runs `read`, and lets no batch through that may have been made from a file that has shrunk or been overwritten.
fn emit_if_unchanged(profile: &Profile, emit: Emit, read: impl FnOnce(Emit) -> Result<()>) -> Result<()> {
    let mut faults_seen = None;
    let mut checked = |batch| {
        // A profile may have thousands of binaries, so after the first batch they are rechecked only on a SIGBUS.
        let faults = Some(perfql_mapped::fault_count());
        let is_calm = std::mem::replace(&mut faults_seen, faults) == faults;
        if is_calm { profile.check_own_files() } else { profile.check_all_files() }.map_err(Error::File)?;
        emit(batch)
    };
    // A truncated file reads as zeros, which may cause any error or panic. Report the changed file instead.
    let outcome = catch_unwind(AssertUnwindSafe(|| read(&mut checked)));
    profile.check_all_files().map_err(Error::File)?;
    outcome.unwrap_or_else(|panic| resume_unwind(panic))
}

fn send(batches: &mpsc::Sender<Result<RecordBatch>>, batch: RecordBatch) -> Result<()> {
    let is_sent = match batches.try_send(Ok(batch)) {
        Err(TrySendError::Full(batch)) => SCAN_THREADS.wait(|| batches.blocking_send(batch)).is_ok(),
        sent => sent.is_ok(),
    };
    if is_sent { Ok(()) } else { exec_err!("the query was cancelled") }
}

/// The statistics of a scan with an estimated total of `rows`.
pub(crate) fn statistics(scan: &dyn ExecutionPlan, rows: usize, args: &StatisticsArgs) -> Arc<Statistics> {
    let parts = args.partition().map_or(1, |_| scan.properties().partitioning.partition_count());
    Arc::new(Statistics::new_unknown(&scan.schema()).with_num_rows(Precision::Inexact(rows.div_ceil(parts))))
}

impl fmt::Debug for ScanExec {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, out)
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, format: DisplayFormatType, out: &mut fmt::Formatter) -> fmt::Result {
        let schema = self.schema();
        let facts = [
            format!("table={}", self.plan.table.name()),
            format!("profiles={}", self.profiles.len()),
            format!("projection=[{}]", schema.fields().iter().map(|field| field.name()).format(", ")),
            format!("filters={}", self.plan.filters),
        ];
        match format {
            DisplayFormatType::TreeRender => out.write_str(&facts.join("\n")),
            _ => write!(out, "ScanExec: {}", facts.join(", ")),
        }
    }
}

impl ExecutionPlan for ScanExec {
    leaf!("ScanExec");

    /// Runs on the scan pool and not on async threads, because decoding blocks on page faults and symbol files.
    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let mut stream = RecordBatchReceiverStream::builder(self.schema(), 4);
        let (node, batches, runtime) = (self.clone(), stream.tx(), Handle::current());
        let baseline = BaselineMetrics::new(&self.metrics, partition);
        let (finish, finished) = oneshot::channel();
        SCAN_THREADS.spawn(move |started| {
            let run = |()| {
                let (_context, mut timer) = (runtime.enter(), baseline.elapsed_compute().timer());
                node.run(partition, &context, &|| batches.is_closed(), &mut |batch| {
                    baseline.record_output(batch.num_rows());
                    timer.stop();
                    let sent = send(&batches, batch);
                    timer.restart();
                    sent
                })
            };
            let outcome = started
                .map_err(|cause| {
                    exec_datafusion_err!(
                        "cannot start a thread for a scan: {cause}; lower --partitions, or run fewer queries at once"
                    )
                })
                .and_then(run);
            let outcome = if node.is_on_worker { outcome.map_err(wire::encode) } else { outcome };
            // Release the profiles before signalling that the scan has ended.
            drop((node, baseline));
            let _unless_cancelled = finish.send(outcome);
        });
        stream.spawn(async {
            finished.await.unwrap_or_else(|_| exec_err!("a fault in perfql ended a scan; its standard error has more"))
        });
        // A task that this one wakes, such as another partition of a join, cannot move to an idle thread until this one
        // yields. Tokio's cooperative budget alone would yield only after 128 batches.
        let yielding = stream.build().then(async |batch| {
            tokio::task::yield_now().await;
            batch
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), yielding)))
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        Ok(statistics(self, self.estimated_rows(), args))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

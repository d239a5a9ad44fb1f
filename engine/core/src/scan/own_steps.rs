//! Computes parallelism from a `_steps` table that the user has redefined.
//!
//! A scan of samples then runs that table and looks its samples up in the result, so that `samples.parallelism` and the
//! `parallelism` view agree. Like a view, `samples` binds `_steps` when it is planned. A new `_steps` that reads
//! `samples` therefore sees the previous definition, and cannot recurse.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, plan_datafusion_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast, col};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::TryStreamExt;
use perfql_profile::index::Moment;
use perfql_profile::parallelism::Steps;
use rustc_hash::FxHashMap;

/// `_steps`, and the tables that its shipped definition reads.
pub(crate) const STEP_TABLES: [&str; 4] = ["_steps", "_counter_steps", "_lane_steps", "_sched"];

const ADVICE: &str = "define _steps with the columns profile, time, seq and level, or start a new session";

/// The user's `_steps`, or why there is none.
#[derive(Clone)]
pub(crate) struct OwnStepsTable(Result<Arc<dyn TableProvider>, String>);

impl OwnStepsTable {
    /// Wraps the catalog's lookup. A missing or broken table fails only the queries that need parallelism.
    pub fn new(found: Result<Option<Arc<dyn TableProvider>>>) -> Self {
        OwnStepsTable(
            found.map_err(|error| error.strip_backtrace()).and_then(|table| table.ok_or("it was dropped".into())),
        )
    }

    /// Plans the query of `_steps`. `filters` may refer only to `profile`.
    pub(super) async fn plan(&self, state: &dyn Session, filters: Vec<Expr>, with_runnable: bool) -> Result<OwnSteps> {
        let table = self.0.clone();
        let query =
            table.and_then(|table| query(table, filters, with_runnable).map_err(|error| error.strip_backtrace()));
        let query =
            query.map_err(|cause| plan_datafusion_err!("parallelism cannot be read from _steps: {cause}; {ADVICE}"))?;
        Ok(OwnSteps { plan: state.create_physical_plan(&query).await?, by_profile: OnceLock::new() })
    }
}

fn query(table: Arc<dyn TableProvider>, filters: Vec<Expr>, with_runnable: bool) -> Result<LogicalPlan> {
    let typed = |name, data_type| cast(col(name), data_type).alias(name);
    // A user-defined `_steps` may lack `runnable`, which is then NULL.
    let runnable = (with_runnable && table.schema().column_with_name("runnable").is_some()).then_some("runnable");
    let numbers = ["time", "seq", "level"].into_iter().chain(runnable).map(|name| typed(name, DataType::Int64));
    let mut plan = LogicalPlanBuilder::scan("_steps", provider_as_source(table), None)?
        .project([typed("profile", DataType::Utf8View)].into_iter().chain(numbers))?;
    for filter in filters {
        plan = plan.filter(unnormalize_col(filter))?;
    }
    plan.sort_by(["profile", "time", "seq"].map(col))?.build()
}

type StepsByProfile = FxHashMap<String, Steps>;

/// The steps for one scan. They are not cached across scans, since the user's table may change.
pub(super) struct OwnSteps {
    plan: Arc<dyn ExecutionPlan>,
    by_profile: OnceLock<Result<StepsByProfile, Arc<DataFusionError>>>,
}

impl OwnSteps {
    /// A profile's steps, or `None` if the table has no row for it. Must run on a scan thread.
    pub fn of(&self, profile: &str, context: &Arc<TaskContext>) -> Result<Option<&Steps>> {
        let read = || tokio::runtime::Handle::current().block_on(self.read(context)).map_err(Arc::new);
        Ok(self.by_profile.get_or_init(read).as_ref()?.get(profile))
    }

    async fn read(&self, context: &Arc<TaskContext>) -> Result<StepsByProfile> {
        let (mut batches, mut by_profile) = (execute_stream(self.plan.clone(), context.clone())?, FxHashMap::default());
        while let Some(batch) = batches.try_next().await? {
            add(&batch, &mut by_profile)?;
        }
        Ok(by_profile)
    }
}

fn add(batch: &RecordBatch, by_profile: &mut StepsByProfile) -> Result<()> {
    let [times, seqs, levels] = [1, 2, 3].map(|index| batch.column(index).as_primitive::<Int64Type>());
    let mut runnable = batch.columns().get(4).map(|column| column.as_primitive::<Int64Type>().iter());
    for (((profile, time), seq), level) in batch.column(0).as_string_view().iter().zip(times).zip(seqs).zip(levels) {
        let runnable = runnable.as_mut().and_then(Iterator::next).map(|threads| threads.unwrap_or(0) as u32);
        let Some(profile) = profile else { continue };
        let level = level.and_then(|level| u32::try_from(level).ok()).filter(|&level| level > 0);
        let ((time, seq), level) = time.zip(seq).zip(level).ok_or_else(|| {
            exec_datafusion_err!(
                "a row of _steps for {profile} has a NULL time or seq, or a level that is not a valid thread count; keep level at 1 or more, as with clamp()"
            )
        })?;
        let start = Moment::new(time.max(0) as u64, if time < 0 { 0 } else { seq.max(0) as u64 });
        let steps = by_profile.entry(profile.into()).or_default();
        steps.push(steps.count() as u32, start, level, runnable);
    }
    Ok(())
}

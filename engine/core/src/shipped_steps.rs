//! Runs the shipped `_steps` view over one profile, for the scans that look samples up in its result.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder, TaskContext};
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned};
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::TryStreamExt;
use perfql_profile::index::Moment;
use perfql_profile::parallelism::{SampledSteps, Steps};
use tokio::sync::OnceCell;

use crate::catalog::Catalog;
use crate::error::Result;
use crate::planner::StreamRunningWindows;
use crate::profile::{Profile, ProfileCache, ProfileHandle, ProfileSet};
use crate::scan::ScanExec;
use perfql_sql::TableFunctions;

/// Computes a profile's parallelism steps. `None` if switches were not recorded. Must run on a scan thread.
pub(crate) fn compute(profile: &Arc<Profile>, with_runnable: bool) -> Result<Option<Steps>> {
    if !profile.has_switches() {
        return Ok(None);
    }
    tokio::runtime::Handle::current().block_on(read(profile, with_runnable)).map(Some)
}

async fn read(profile: &Arc<Profile>, with_runnable: bool) -> Result<Steps> {
    let index = profile.index()?;
    let most = 1 + index.blocks.iter().map(|block| block.sched_events.len()).sum::<usize>();
    let (mut steps, mut sampled, mut first_id) = (Steps::with_capacity(most), SampledSteps::new(index), 0);
    // The view has one sorted partition for each parallelism rule, and only one of them has rows.
    for mut batches in run_view(profile, with_runnable).await? {
        while let Some(batch) = batches.try_next().await? {
            let column = |index: usize| Some(batch.columns().get(index)?.as_primitive::<Int64Type>().values());
            let [times, seqs, levels, runnable] = [0, 1, 2, 3].map(|index| column(index).map_or(&[][..], |it| it));
            sampled.pick(times, |row| {
                let start = Moment::new(times[row] as u64, seqs[row] as u64);
                steps.push((first_id + row) as u32, start, levels[row] as u32, runnable.get(row).map(|&it| it as u32));
            });
            first_id += times.len();
        }
    }
    Ok(steps)
}

/// Runs the view from a cached plan. The plan suits every profile, and planning costs more than reading a small one.
async fn run_view(profile: &Arc<Profile>, with_runnable: bool) -> Result<Vec<SendableRecordBatchStream>> {
    let (plan, context) = planned(profile, with_runnable).await?;
    let handles = ProfileSet::only(profile).handles();
    let of_profile = plan.clone().transform_up(|node| match node.downcast_ref::<ScanExec>() {
        Some(scan) => Ok(Transformed::yes(Arc::new(scan.of_profiles(handles.clone())?) as _)),
        None => Ok(Transformed::no(node)),
    });
    Ok(execute_stream_partitioned(of_profile?.data, context.clone())?)
}

type Planned = (Arc<dyn ExecutionPlan>, Arc<TaskContext>);

async fn planned(profile: &Profile, with_runnable: bool) -> Result<&'static Planned> {
    static PLANS: [OnceCell<Planned>; 2] = [OnceCell::const_new(), OnceCell::const_new()];
    PLANS[usize::from(with_runnable)].get_or_try_init(|| plan_view(profile, with_runnable)).await
}

/// Plans the view while a profile is indexed, and not after. The scan that needs the plan reports any error.
pub(crate) fn plan_ahead(handle: Arc<ProfileHandle>) {
    let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
    runtime.clone().spawn_blocking(move || {
        let profile = handle.get().ok().filter(|profile| profile.has_switches())?;
        runtime.block_on(planned(&profile, false)).ok()
    });
}

/// Plans the view over no profiles, in a private context with just the shipped views, since a worker has no catalog.
async fn plan_view(profile: &Profile, with_runnable: bool) -> Result<Planned> {
    let mut state = SessionStateBuilder::new()
        .with_config(SessionConfig::new().with_target_partitions(1).with_prefer_existing_sort(true))
        .with_scalar_functions(datafusion::functions::core::functions())
        .with_physical_optimizer_rule(Arc::new(StreamRunningWindows))
        .build();
    perfql_udfs::register(&mut state)?;
    let context = SessionContext::new_with_state(state);
    let no_profiles = ProfileSet::new(ProfileCache::with_settings(profile.settings.clone()));
    Catalog::install(&context, &Arc::new(no_profiles), &Arc::new(TableFunctions::new(&[])))?;
    let steps = context
        .table("_steps")
        .await?
        .select_columns(&["time", "seq", "level", "runnable"][..3 + usize::from(with_runnable)])?;
    Ok((steps.create_physical_plan().await?, context.task_ctx()))
}

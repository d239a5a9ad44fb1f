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
use perfql_profile::parallelism::Steps;
use tokio::sync::OnceCell;

use crate::catalog::Catalog;
use crate::error::Result;
use crate::planner::StreamRunningWindows;
use crate::profile::{Library, Profile, ProfileSet};
use crate::scan::ScanExec;
use crate::sql::TableFunctions;

/// `None` if switches were not recorded. Must run on the thread of a scan.
pub(crate) fn compute(profile: &Arc<Profile>, with_runnable: bool) -> Result<Option<Steps>> {
    if !profile.has_switches() {
        return Ok(None);
    }
    let most = 1 + profile.index()?.blocks.iter().map(|block| block.sched_events.len()).sum::<usize>();
    tokio::runtime::Handle::current().block_on(read(profile, with_runnable, Steps::with_capacity(most))).map(Some)
}

async fn read(profile: &Arc<Profile>, with_runnable: bool, mut steps: Steps) -> Result<Steps> {
    // Each rule is a partition, in order, and only one of them has rows.
    for mut batches in run_view(profile, with_runnable).await? {
        while let Some(batch) = batches.try_next().await? {
            let [times, seqs, levels] = [0, 1, 2].map(|index| batch.column(index).as_primitive::<Int64Type>().values());
            steps.extend(
                times.iter().zip(seqs).map(|(&time, &seq)| Moment::new(time as u64, seq as u64)),
                levels.iter().map(|&level| level as u32),
            );
            let runnable = batch.columns().get(3).map(|column| column.as_primitive::<Int64Type>().values());
            steps.extend_runnable(runnable.into_iter().flatten().map(|&threads| threads as u32));
        }
    }
    Ok(steps)
}

/// The view's plan is the same for every profile, and takes longer to make than a small profile takes to read.
async fn run_view(profile: &Arc<Profile>, with_runnable: bool) -> Result<Vec<SendableRecordBatchStream>> {
    static PLANS: [OnceCell<Planned>; 2] = [OnceCell::const_new(), OnceCell::const_new()];
    let (plan, context) =
        PLANS[usize::from(with_runnable)].get_or_try_init(|| plan_view(profile, with_runnable)).await?;
    let handles = ProfileSet::only(profile).handles();
    let of_profile = plan.clone().transform_up(|node| match node.downcast_ref::<ScanExec>() {
        Some(scan) => Ok(Transformed::yes(Arc::new(scan.of_profiles(handles.clone())?) as _)),
        None => Ok(Transformed::no(node)),
    });
    Ok(execute_stream_partitioned(of_profile?.data, context.clone())?)
}

type Planned = (Arc<dyn ExecutionPlan>, Arc<TaskContext>);

/// The plan reads no profile yet. A private context holds just the shipped views, because a worker has no catalog.
async fn plan_view(profile: &Profile, with_runnable: bool) -> Result<Planned> {
    let mut state = SessionStateBuilder::new()
        .with_config(SessionConfig::new().with_target_partitions(1).with_prefer_existing_sort(true))
        .with_scalar_functions(datafusion::functions::core::functions())
        .with_physical_optimizer_rule(Arc::new(StreamRunningWindows))
        .build();
    perfql_udfs::register(&mut state)?;
    let context = SessionContext::new_with_state(state);
    let no_profiles = ProfileSet::new(Library::with_settings(profile.settings.clone()));
    Catalog::install(&context, &Arc::new(no_profiles), &Arc::new(TableFunctions::new(&[])))?;
    let steps = context
        .table("_steps")
        .await?
        .select_columns(&["time", "seq", "level", "runnable"][..3 + usize::from(with_runnable)])?;
    Ok((steps.create_physical_plan().await?, context.task_ctx()))
}

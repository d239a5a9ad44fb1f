//! The rewrites that perfql applies to a plan after DataFusion's optimizers.

mod join_sizes;
mod joined_labels;
mod mixed_events;
mod needed_profiles;
mod once_per_value;
mod running_window;
mod stack_keys;
mod totals;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::datasource::DefaultTableSource;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
pub(crate) use join_sizes::statistics_registry;
pub(crate) use needed_profiles::NeededProfiles;
use perfql_operators::{count_distinct_in_groups, drop_repeated_keys, move_window_filters};
pub(crate) use running_window::StreamRunningWindows;

use crate::call_tree::MergeStacksPlanner;
use crate::scan::{AnyTable, ProfileTable};

#[derive(Debug)]
pub(crate) struct Planner {
    pub has_workers: bool,
}

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, state: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = joined_labels::carry_across_joins(plan.clone())?;
        let plan = stack_keys::carry_as_keys(mixed_events::check_sums(plan)?, state, self.has_workers)?;
        let mut plan = totals::aggregate_in_scans(perfql_operators::rewrite_all(plan, drop_repeated_keys)?)?;
        // A worker has no such cache, and would leave the expression to this process.
        if !self.has_workers {
            plan = once_per_value::cache_by_name(plan, state)?;
        }
        let plan = perfql_operators::rewrite_all(plan, |node| {
            count_distinct_in_groups(node)?.transform_data(move_window_filters)
        })?;
        DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(MergeStacksPlanner)])
            .create_physical_plan(&plan, state)
            .await
    }
}

/// The table that `scan` reads, if it is a table over profiles.
fn profile_table(scan: &TableScan) -> Option<&ProfileTable> {
    scan.source.downcast_ref::<DefaultTableSource>()?.table_provider.downcast_ref()
}

/// Whether the plan scans a profile table for which `is_meant` is true.
pub(crate) fn reads(plan: &LogicalPlan, is_meant: impl Fn(&AnyTable) -> bool) -> Result<bool> {
    let is_read = |scan: &TableScan| profile_table(scan).is_some_and(|table| is_meant(table.table));
    plan.exists(|node| Ok(matches!(node, LogicalPlan::TableScan(scan) if is_read(scan))))
}

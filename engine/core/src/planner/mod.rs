//! The rewrites that perfql applies to a plan after DataFusion's optimizers.
//!
//! | For | What happens | Name in `EXPLAIN` |
//! |---|---|---|
//! | `samples.stack` and `call_stack` | A hash of the names stands for the list while it is grouped, compared or sorted | `_stack_key` |
//! | `array_has(stack, 'name')` on one profile | One pass over the call tree finds the stacks that have the name | `stack_has` |
//! | An expression over only a stack, or only a name such as `symbol` | It is evaluated once for each distinct value | `once_per_value` |
//!
//! With workers, or more than 32 profiles, a hash stands for a stack only if the query just counts or compares stacks,
//! and neither shows nor searches them. Workers cache no expression.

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
use perfql_sql::rewrite::Rewrite;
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
        let mut plan = totals::aggregate_in_scans(plan.rewrite_up(&mut drop_repeated_keys)?.data)?;
        // A worker has no such cache, and would leave the expression to this process.
        if !self.has_workers {
            plan = once_per_value::cache_by_name(plan, state)?;
        }
        let plan =
            plan.rewrite_up(&mut |node| count_distinct_in_groups(node)?.transform_data(move_window_filters))?.data;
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

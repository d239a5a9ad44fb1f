//! Operators and rewrites for the queries on which DataFusion 55 is quadratic or slow. This crate knows no profile.
//!
//! | Query | DataFusion | Here |
//! |---|---|---|
//! | `IN`, `NOT IN`, `EXISTS` | Visits every pair of rows with equal keys | `semi_joins`: drops repeated keys first |
//! | A join on a range, or with any other condition | Compares every pair, and cannot be cancelled meanwhile | `join` |
//! | `count(DISTINCT x)` | A large set for each group | `distinct_counts`: one set for all groups |
//! | Windows | Hundreds of nanoseconds a row, or the whole frame for each row | `window` |
//! | Sorts | Compares rows, and merges batches | `sort`: sorts keys that are packed into integers |
//!
//! None changes an answer. `tests/it/sql/fast_paths.rs` compares each with the plan that it replaces.
//!
//! In `EXPLAIN`, DataFusion's operator stands after `or else`. It takes over while the query runs if the rows fit in
//! one batch, or do not fit in memory. A sort is packed only if it fits in a quarter of the memory limit, and in 2 GiB.

mod buffered;
mod concat;
mod distinct_counts;
mod join;
mod ordinals;
mod replay;
mod semi_joins;
mod sort;
mod window;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec};
pub use distinct_counts::count_distinct_in_groups;
pub use semi_joins::drop_repeated_keys;
pub use window::move_window_filters;

type Plan = Arc<dyn ExecutionPlan>;

/// Swaps in this crate's operators. Each keeps the properties of the node that it replaces, so the rule runs last. The
/// logical plan must have been through [`move_window_filters`].
#[derive(Debug)]
pub struct FastOperators;

impl PhysicalOptimizerRule for FastOperators {
    fn name(&self) -> &str {
        "fast_operators"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        // Workers run what lies below a network boundary, and know only DataFusion's nodes.
        let above_workers = |node: Plan| match node.name() {
            "NetworkCoalesceExec" => Ok(Transformed::new(node, false, TreeNodeRecursion::Jump)),
            _ => sort::fuse_merge(node),
        };
        Ok(plan.transform_down_up(above_workers, replace)?.data)
    }
}

fn replace(node: Plan) -> Result<Transformed<Plan>> {
    if let Some(faster) = join::replace(&node).or_else(|| sort::replace(&node)).or_else(|| window::replace(&node)) {
        return Ok(Transformed::yes(faster));
    }
    // A join may give any number of batches without reading one, and only reading yields to other tasks.
    if node.is::<HashJoinExec>() || node.is::<CrossJoinExec>() {
        return Ok(Transformed::yes(Arc::new(CooperativeExec::new(node))));
    }
    Ok(Transformed::no(node))
}

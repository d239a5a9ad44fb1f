//! Outer joins and grouping sets pad columns with NULLs. DataFusion's physical planner still treats a constant column
//! as constant, and skips sorting and grouping by it. A union with an empty input erases those properties.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

#[derive(Debug)]
pub(super) struct PaddedNulls;

fn join_type(node: &dyn ExecutionPlan) -> Option<JoinType> {
    let by_hash = node.downcast_ref::<HashJoinExec>().map(|join| *join.join_type());
    let by_loop = node.downcast_ref::<NestedLoopJoinExec>().map(|join| *join.join_type());
    by_hash.or(by_loop).or(node.downcast_ref::<SortMergeJoinExec>().map(SortMergeJoinExec::join_type))
}

fn must_forget(node: &dyn ExecutionPlan, side: usize) -> bool {
    match (join_type(node), side) {
        (Some(JoinType::Full), _) | (Some(JoinType::Right), 0) | (Some(JoinType::Left), 1) => {
            !node.children()[side].equivalence_properties().constants().is_empty()
        }
        // Grouping sets also invalidate the ordering and uniqueness of their keys.
        _ => node.downcast_ref::<AggregateExec>().is_some_and(|groups| !groups.group_expr().null_expr().is_empty()),
    }
}

impl PhysicalOptimizerRule for PaddedNulls {
    fn name(&self) -> &str {
        "padded_nulls"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        let repair = |node: Arc<dyn ExecutionPlan>| {
            let mut sides = 0..;
            node.clone().map_children(|input| {
                if !sides.next().is_some_and(|side| must_forget(&*node, side)) {
                    return Ok(Transformed::no(input));
                }
                let nothing = Arc::new(EmptyExec::new(input.schema()));
                UnionExec::try_new(vec![input, nothing]).map(Transformed::yes)
            })
        };
        Ok(plan.transform_up(repair)?.data)
    }
}

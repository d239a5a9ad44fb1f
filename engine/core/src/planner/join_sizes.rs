//! Estimates a join's row count, from which the next join picks its build side.
//!
//! Without distinct counts, DataFusion assumes that a join is as small as its smaller input, and would then build a
//! hash table on all of `samples JOIN events`. Joins of a profile's tables are mostly lookups by key, so they are as
//! large as their larger input.

use std::sync::Arc;

use datafusion::common::JoinType::{Full, Inner, Left, Right};
use datafusion::common::{Result, Statistics};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::operator_statistics::{
    ExtendedStatistics, StatisticsProvider, StatisticsRegistry, StatisticsResult,
};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};

pub(crate) fn statistics_registry() -> StatisticsRegistry {
    let mut registry = StatisticsRegistry::default_with_builtin_providers();
    registry.register(Arc::new(JoinsByKey));
    registry
}

#[derive(Debug)]
struct JoinsByKey;

impl StatisticsProvider for JoinsByKey {
    fn compute_statistics(&self, plan: &dyn ExecutionPlan, inputs: &[ExtendedStatistics]) -> Result<StatisticsResult> {
        let gives_both_sides = |join: &HashJoinExec| matches!(join.join_type(), Inner | Left | Right | Full);
        let rows = match inputs {
            [left, right] if plan.downcast_ref().is_some_and(gives_both_sides) => {
                left.base().num_rows.max(&right.base().num_rows)
            }
            // Pass the estimate through a window, or DataFusion would re-estimate the joins below it by its own rule.
            [input] if plan.is::<WindowAggExec>() || plan.is::<BoundedWindowAggExec>() => input.base().num_rows,
            _ => return Ok(StatisticsResult::Delegate),
        };
        let statistics = Statistics::new_unknown(&plan.schema()).with_num_rows(rows.to_inexact());
        Ok(StatisticsResult::Computed(ExtendedStatistics::new(statistics)))
    }
}

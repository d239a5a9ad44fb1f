//! Estimates the size of a join, for the choice of which side the next join builds on.
//!
//! Without counts of distinct values, DataFusion takes a join to be as small as its smaller side. It would then build a
//! hash table on all of `samples JOIN events`. A join of a profile's tables mostly looks rows up by a key, and so is as
//! large as its larger side.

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
            // For a window DataFusion would estimate the joins below it anew, in its own way.
            [input] if plan.is::<WindowAggExec>() || plan.is::<BoundedWindowAggExec>() => input.base().num_rows,
            _ => return Ok(StatisticsResult::Delegate),
        };
        let statistics = Statistics::new_unknown(&plan.schema()).with_num_rows(rows.to_inexact());
        Ok(StatisticsResult::Computed(ExtendedStatistics::new(statistics)))
    }
}

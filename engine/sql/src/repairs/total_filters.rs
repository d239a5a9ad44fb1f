//! An aggregate without keys gives a row even for no input. DataFusion still pushes a filter that reads no column below
//! it, so `SELECT * FROM (SELECT 'a' AS kind, count(*) FROM t) WHERE kind = 'b'` gives a row.

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

#[derive(Debug)]
pub(super) struct PushDownAboveTotals;

fn is_on_a_total(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Filter(filter) => is_on_a_total(&filter.input),
        LogicalPlan::Aggregate(groups) => groups.group_expr.iter().all(|key| matches!(key, Expr::GroupingSet(_))),
        _ => false,
    }
}

impl OptimizerRule for PushDownAboveTotals {
    fn name(&self) -> &str {
        "push_down_filter"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        PushDownFilter::new().apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        if is_on_a_total(&plan) { Ok(Transformed::no(plan)) } else { PushDownFilter::new().rewrite(plan, config) }
    }
}

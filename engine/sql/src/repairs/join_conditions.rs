//! DataFusion plans subqueries and outer references only in `WHERE`, so an inner join's `ON` with one moves there.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{JoinType, Result};
use datafusion::logical_expr::{Filter, LogicalPlan};

pub(super) fn repair(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Join(mut join) = node else { return Ok(Transformed::no(node)) };
    let moved = join.filter.take_if(|on| join.join_type == JoinType::Inner && super::reads_other_rows(on));
    Ok(match moved {
        Some(on) => Transformed::yes(LogicalPlan::Filter(Filter::try_new(on, Arc::new(LogicalPlan::Join(join)))?)),
        None => Transformed::no(LogicalPlan::Join(join)),
    })
}

//! `IN`, `NOT IN` and `EXISTS` ask only whether a key is there, so the subquery's repeats can go before the join.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Aggregate, Expr, Join, JoinType, LogicalPlan};

/// A join with a further condition is left to `RangeJoinExec`, which stops at a row's first match.
pub fn drop_repeated_keys(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match node {
        LogicalPlan::Join(
            join @ Join { join_type: JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark, .. },
        ) if join.filter.is_none() && !join.on.is_empty() => {
            let is_key = |column: &_| join.on.iter().any(|(_, key)| key.column_refs().contains(column));
            let keys = join.right.schema().columns().into_iter().filter(is_key).map(Expr::Column).collect::<Vec<_>>();
            if keys.is_empty() {
                return Ok(Transformed::no(LogicalPlan::Join(join)));
            }
            let right = Arc::new(LogicalPlan::Aggregate(Aggregate::try_new(join.right.clone(), keys, Vec::new())?));
            Ok(Transformed::yes(LogicalPlan::Join(Join { right, ..join })))
        }
        other => Ok(Transformed::no(other)),
    }
}

//! DataFusion plans `EXCEPT ALL` and `INTERSECT ALL` as joins that keep or drop all the copies of a row together.
//! Numbering the copies on each side makes the join match them one to one.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, JoinType, NullEquality, Result};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{Expr, ExprFunctionExt, Join, LogicalPlan, LogicalPlanBuilder};

/// Before the optimizer runs, only a set operation joins NULL to NULL. Without `ALL`, its left input is a `Distinct`.
fn is_of_multisets(join: &Join) -> bool {
    join.null_equality == NullEquality::NullEqualsNull
        && matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && !matches!(*join.left, LogicalPlan::Distinct(datafusion::logical_expr::Distinct::All(_)))
}

fn with_copy_numbers(side: &LogicalPlan, name: &str) -> Result<(LogicalPlan, Vec<Column>)> {
    let columns = side.schema().columns();
    let number = row_number().partition_by(columns.iter().cloned().map(Expr::Column).collect()).build()?.alias(name);
    let numbered = LogicalPlanBuilder::from(side.clone()).window([number])?.build()?;
    Ok((numbered, [columns, vec![Column::new_unqualified(name)]].concat()))
}

pub(super) fn repair(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let join = match node {
        LogicalPlan::Join(join) if is_of_multisets(&join) => join,
        other => return Ok(Transformed::no(other)),
    };
    let (left, left_keys) = with_copy_numbers(&join.left, "left copy")?;
    let (right, right_keys) = with_copy_numbers(&join.right, "right copy")?;
    let keys = (left_keys, right_keys);
    let joined = LogicalPlanBuilder::from(left).join_detailed(right, join.join_type, keys, None, join.null_equality)?;
    Ok(Transformed::yes(joined.project(join.schema.columns().into_iter().map(Expr::Column))?.build()?))
}

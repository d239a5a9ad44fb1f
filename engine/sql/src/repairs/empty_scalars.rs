//! A scalar subquery with no row is NULL. DataFusion copies its column's nullability, and so makes
//! `(SELECT seq FROM samples WHERE false) IS NULL` false. `nullif(subquery, NULL)` has the same value, but is nullable.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, ScalarValue};
use datafusion::functions::core::expr_fn::nullif;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

fn always_has_a_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(selected) => always_has_a_row(&selected.input),
        LogicalPlan::Aggregate(groups) => groups.group_expr.is_empty(),
        LogicalPlan::EmptyRelation(empty) => empty.produce_one_row,
        _ => false,
    }
}

fn nullable(expr: Expr) -> Result<Transformed<Expr>> {
    let Expr::ScalarSubquery(scalar) = &expr else { return Ok(Transformed::no(expr)) };
    match scalar.subquery.schema().fields().first() {
        Some(column) if !always_has_a_row(&scalar.subquery) => {
            let null = lit(ScalarValue::try_from(column.data_type())?);
            Ok(Transformed::yes(nullif(expr, null)))
        }
        _ => Ok(Transformed::no(expr)),
    }
}

pub(super) fn repair(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    super::map_exprs(node, super::is_subquery, nullable)
}

//! For `x > ANY (subquery)` and the like, DataFusion compares inside the subquery. If both sides read one table, it
//! confuses the subquery's column with `x`. A unique alias keeps them apart, as it does for `IN` under `OR`.
//!
//! DataFusion also compares every pair of rows, so a hash join, `min` or `max` is used where the answer is the same.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, plan_err};
use datafusion::functions_aggregate::expr_fn::{max, min};
use datafusion::logical_expr::expr::{InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Operator, Subquery};

use crate::advice::MISPLACED_TEST;

fn first(rows: &LogicalPlanBuilder) -> Expr {
    Expr::from(rows.schema().qualified_field(0))
}

fn with_own_name(subquery: Subquery) -> Result<Subquery> {
    let rows = LogicalPlanBuilder::new_from_arc(subquery.subquery);
    let value = first(&rows).alias("compared value");
    Ok(Subquery { subquery: Arc::new(rows.project([value])?.build()?), ..subquery })
}

fn rewrite(comparison: SetComparison) -> Result<Expr> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    use SetQuantifier::{All, Any};
    let SetComparison { expr, subquery, op, quantifier } = comparison;
    let extreme: Option<fn(Expr) -> Expr> = match (op, quantifier) {
        (Eq, Any) | (NotEq, All) => {
            return Ok(Expr::InSubquery(InSubquery::new(expr, with_own_name(subquery)?, op == NotEq)));
        }
        (Gt | GtEq, Any) | (Lt | LtEq, All) => Some(min),
        (Lt | LtEq, Any) | (Gt | GtEq, All) => Some(max),
        _ => None,
    };
    let mut rows = LogicalPlanBuilder::new_from_arc(subquery.subquery.clone());
    if let Some(extreme) = extreme.filter(|_| subquery.outer_ref_columns.is_empty()) {
        // Grouping by IS NULL keeps a NULL if the subquery has one, and gives no row if the subquery is empty.
        let value = first(&rows);
        rows = rows.aggregate([value.clone().is_null()], [extreme(value)])?.select([1])?;
    }
    let subquery = with_own_name(Subquery { subquery: Arc::new(rows.build()?), ..subquery })?;
    Ok(Expr::SetComparison(SetComparison { expr, subquery, op, quantifier }))
}

pub(super) fn repair(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let is_condition = matches!(node, LogicalPlan::Filter(_) | LogicalPlan::Join(_));
    let in_expr = |expr| match expr {
        Expr::SetComparison(_) if !is_condition => plan_err!("{}\nhint: {}", MISPLACED_TEST.0, MISPLACED_TEST.1),
        Expr::SetComparison(comparison) => rewrite(comparison).map(Transformed::yes),
        Expr::InSubquery(test) => {
            Ok(Transformed::yes(Expr::InSubquery(InSubquery { subquery: with_own_name(test.subquery)?, ..test })))
        }
        other => Ok(Transformed::no(other)),
    };
    super::map_exprs(node, super::is_subquery, in_expr)
}

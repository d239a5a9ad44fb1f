//! In `EXISTS`, `IN`, `ANY` and `ALL`, DataFusion loses the row that a correlated `count(*)` or `max()` gives when
//! nothing matches, and misjudges a HAVING on that row. Plain scalar subqueries work, so this rewrites to them.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Subquery, binary_expr, lit, when};

use super::correlation::{is_correlated, is_correlated_total, refuse};

/// Expressions for whether the subquery returns its row, and for the row's value. `None` without a correlated total.
fn row_of(subquery: &Subquery) -> Result<Option<(Expr, Expr)>> {
    if !is_correlated(&subquery.subquery) || !subquery.subquery.exists(|node| Ok(is_correlated_total(node)))? {
        return Ok(None);
    }
    let LogicalPlan::Projection(selected) = &*subquery.subquery else { return refuse("an aggregate") };
    let (having, total) = match &*selected.input {
        LogicalPlan::Filter(having) => (Some(&having.predicate), &having.input),
        _ => (None, &selected.input),
    };
    if !is_correlated_total(total) {
        return refuse("an aggregate");
    }
    let scalar = |value: &Expr| -> Result<Expr> {
        let plan = LogicalPlanBuilder::new_from_arc(total.clone()).project([value.clone().alias("value of total")])?;
        let scalar = Expr::ScalarSubquery(Subquery { subquery: Arc::new(plan.build()?), ..subquery.clone() });
        Ok(if value.any_column_refs() { scalar } else { value.clone().unalias() })
    };
    Ok(Some((having.map_or(Ok(lit(true)), scalar)?.is_true(), scalar(&selected.expr[0])?)))
}

fn has_having(plan: &LogicalPlan) -> bool {
    plan.inputs().iter().any(|input| matches!(input, LogicalPlan::Filter(having) if is_correlated_total(&having.input)))
}

fn with_scalars(test: &Expr) -> Result<Option<Expr>> {
    let unless = |negated: bool, test: Expr| if negated { !test } else { test };
    Ok(match test {
        Expr::Exists(Exists { subquery, negated }) => row_of(subquery)?.map(|(has_row, _)| unless(*negated, has_row)),
        Expr::InSubquery(InSubquery { expr, subquery, negated }) => {
            row_of(subquery)?.map(|(has_row, value)| unless(*negated, has_row.and((**expr).clone().eq(value))))
        }
        Expr::SetComparison(SetComparison { expr, subquery, op, quantifier }) => {
            row_of(subquery)?.map(|(has_row, value)| match quantifier {
                SetQuantifier::Any => has_row.and(binary_expr((**expr).clone(), *op, value)),
                SetQuantifier::All => (!has_row).or(binary_expr((**expr).clone(), *op, value)),
            })
        }
        Expr::ScalarSubquery(subquery) if has_having(&subquery.subquery) => {
            row_of(subquery)?.map(|(has_row, value)| when(has_row, value).end()).transpose()?
        }
        _ => None,
    })
}

pub(super) fn repair(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let in_expr = |test| Ok(with_scalars(&test)?.map_or(Transformed::no(test), Transformed::yes));
    super::map_exprs(node, super::is_subquery, in_expr)
}

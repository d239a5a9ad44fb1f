//! `x IN (subquery)` is NULL if nothing matches and a NULL was compared. DataFusion gives false instead, except for an
//! uncorrelated `NOT IN` that stands alone. Wherever the difference could show, the NULL case is made explicit.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, lit};

use crate::rewrite::{Rewrite, RewritePlan};

fn three_valued(InSubquery { expr, subquery, negated }: InSubquery) -> Result<Expr> {
    let has_rows = |rows: LogicalPlanBuilder| -> Result<Expr> {
        let rows = if subquery.outer_ref_columns.is_empty() { rows.limit(0, Some(1))? } else { rows };
        Ok(Expr::Exists(Exists::new(Subquery { subquery: Arc::new(rows.build()?), ..subquery.clone() }, false)))
    };
    let rows = LogicalPlanBuilder::new_from_arc(subquery.subquery.clone());
    let nulls = rows.clone().filter(Expr::from(rows.schema().qualified_field(0)).is_null())?;
    let is_unknown = has_rows(nulls)?.or(expr.clone().is_null().and(has_rows(rows)?));
    // Without IS TRUE, the simplifier would fold the negation back into a NOT IN.
    let is_found = Expr::InSubquery(InSubquery::new(expr, subquery, false)).is_true();
    let is_in = is_found.or(is_unknown.and(lit(ScalarValue::Boolean(None))));
    Ok(if negated { !is_in } else { is_in })
}

/// A filter treats NULL as false, also under AND and OR, so a plain `IN` there needs no repair.
fn in_condition(condition: Expr) -> Result<Transformed<Expr>> {
    match condition {
        Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. }) => {
            condition.rewrite_children(&mut in_condition)
        }
        Expr::InSubquery(InSubquery { negated: false, .. }) => Ok(Transformed::no(condition)),
        _ => condition.rewrite_up(&mut |expr| match expr {
            Expr::InSubquery(test) => three_valued(test).map(Transformed::yes),
            other => Ok(Transformed::no(other)),
        }),
    }
}

fn in_conjunct(condition: Expr) -> Result<Transformed<Expr>> {
    match &condition {
        Expr::BinaryExpr(BinaryExpr { op: Operator::And, .. }) => condition.rewrite_children(&mut in_conjunct),
        Expr::InSubquery(test) if test.subquery.outer_ref_columns.is_empty() && test.expr.any_column_refs() => {
            Ok(Transformed::no(condition))
        }
        _ => in_condition(condition),
    }
}

pub(super) fn repair(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    match node {
        LogicalPlan::Filter(_) => node.rewrite_exprs(&mut in_conjunct),
        LogicalPlan::Join(_) => node.rewrite_exprs(&mut in_condition),
        other => Ok(Transformed::no(other)),
    }
}

//! Carries totals through a join or an `unnest`. Each copy of a row stands for as many samples as the row did.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, Unnest};

use super::rows::{Role, Totals, project};
use crate::scan::has_subquery;

/// `totals_of` gives an input as totals. Only an input that is never padded with NULLs may be one.
pub(super) fn through_join(join: &Join, totals_of: &dyn Fn(&LogicalPlan) -> Option<Totals>) -> Option<Totals> {
    use JoinType::{Inner, Left, LeftAnti, LeftMark, LeftSemi, Right};
    let conditions = Vec::from_iter(join.on.iter().flat_map(|(left, right)| [left, right]).chain(&join.filter));
    let of_side = |side: &LogicalPlan| {
        let totals = totals_of(side).filter(|totals| !totals.is_row_per_sample)?;
        let is_key = |column: &Column| totals.role(&column.clone().into()).is_none_or(|role| role == Role::Key);
        let is_usable =
            |test: &&Expr| !test.is_volatile() && !has_subquery(test) && test.column_refs().into_iter().all(is_key);
        conditions.iter().all(is_usable).then_some(totals)
    };
    let mut joined = join.clone();
    let totals = if matches!(join.join_type, Inner | Left | LeftSemi | LeftAnti | LeftMark)
        && let Some(totals) = of_side(&join.left)
    {
        joined.left = Arc::new(totals.plan.clone());
        totals
    } else {
        let totals = matches!(join.join_type, Inner | Right).then(|| of_side(&join.right))??;
        joined.right = Arc::new(totals.plan.clone());
        totals
    };
    above(LogicalPlan::Join(joined), join.schema.columns(), totals)
}

pub(super) fn through_unnest(unnest: &Unnest, totals: Totals) -> Option<Totals> {
    let input = Arc::new(totals.plan.clone());
    above(LogicalPlan::Unnest(Unnest { input, ..unnest.clone() }), unnest.schema.columns(), totals)
}

/// `node` has the plan of `below` as an input now, and had `columns` before.
fn above(node: LogicalPlan, columns: Vec<Column>, below: Totals) -> Option<Totals> {
    let columns = Vec::from_iter(columns.into_iter().map(Expr::Column));
    let roles = columns.iter().map(|column| below.role(column).unwrap_or(Role::Key)).collect();
    let columns = columns.into_iter().chain(below.columns().skip(below.roles.len())).collect();
    Some(Totals { plan: project(node.recompute_schema().ok()?, columns)?, roles, ..below })
}

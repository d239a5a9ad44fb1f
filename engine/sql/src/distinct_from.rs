//! The parser takes all that follows `IS DISTINCT FROM` as its operand, so `a IS DISTINCT FROM b AND c` compares with
//! `b AND c`. Such a tree has a low-precedence operator below a higher one, with no brackets between. Rotating the tree
//! gives the standard meaning. This must run before any other rewrite.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, UnaryOperator, Value, VisitorMut};

use super::error::SqlError;

pub(super) struct Regroup;

/// A logical operator's precedence, and its first and last operand if its text begins or ends with one.
fn shape(expr: &mut Expr) -> Option<(u8, Option<&mut Expr>, Option<&mut Expr>)> {
    Some(match expr {
        Expr::BinaryOp { left, op: BinaryOperator::Or, right } => (1, Some(left), Some(right)),
        Expr::BinaryOp { left, op: BinaryOperator::And, right } => (2, Some(left), Some(right)),
        Expr::UnaryOp { op: UnaryOperator::Not, expr } => (3, None, Some(expr)),
        Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) => (4, Some(left), Some(right)),
        Expr::IsNull(tested)
        | Expr::IsNotNull(tested)
        | Expr::IsTrue(tested)
        | Expr::IsNotTrue(tested)
        | Expr::IsFalse(tested)
        | Expr::IsNotFalse(tested) => (4, Some(tested), None),
        _ => return None,
    })
}

fn regroup(expr: &mut Expr) -> Option<()> {
    let take = |place: &mut Expr| std::mem::replace(place, Expr::value(Value::Null));
    let (binding, _, last) = shape(expr)?;
    let last = last?;
    let stolen = take(shape(last).filter(|(inner, ..)| *inner <= binding)?.1?);
    let mut looser = std::mem::replace(last, stolen);
    regroup(expr);
    *shape(&mut looser)?.1? = take(expr);
    *expr = looser;
    Some(())
}

impl VisitorMut for Regroup {
    type Break = SqlError;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<SqlError> {
        regroup(expr);
        ControlFlow::Continue(())
    }
}

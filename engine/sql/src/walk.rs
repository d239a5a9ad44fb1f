//! Walks sqlparser's syntax tree for every visitor.
//!
//! `VisitMut::visit` is generic over its visitor, and each instance is half a megabyte of code, which takes the release
//! build ten seconds. So all visitors go through one type, [`Steps`], and the walk is compiled once.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, ObjectName, Query, Select, TableFactor, VisitMut, VisitorMut};

/// Runs `visitor` over `node`. It is told of queries, selects, tables and expressions, but not of statements and values.
pub fn walk<B>(node: &mut dyn Node, visitor: &mut dyn VisitorMut<Break = B>) -> ControlFlow<B> {
    let mut outcome = ControlFlow::Continue(());
    _ = node.walk(&mut Steps(&mut |step| {
        outcome = match step {
            Step::EnterQuery(query) => visitor.pre_visit_query(query),
            Step::LeaveQuery(query) => visitor.post_visit_query(query),
            Step::EnterSelect(select) => visitor.pre_visit_select(select),
            Step::LeaveSelect(select) => visitor.post_visit_select(select),
            Step::EnterRelation(name) => visitor.pre_visit_relation(name),
            Step::LeaveRelation(name) => visitor.post_visit_relation(name),
            Step::EnterTable(table) => visitor.pre_visit_table_factor(table),
            Step::LeaveTable(table) => visitor.post_visit_table_factor(table),
            Step::EnterExpr(expr) => visitor.pre_visit_expr(expr),
            Step::LeaveExpr(expr) => visitor.post_visit_expr(expr),
        };
        if outcome.is_break() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }));
    outcome
}

/// Visits every expression of `node` from the outside in, also those of its subqueries.
pub(crate) fn walk_exprs(node: &mut dyn Node, visit: &mut dyn FnMut(&mut Expr) -> ControlFlow<()>) -> ControlFlow<()> {
    node.walk(&mut Steps(&mut |step| match step {
        Step::EnterExpr(expr) => visit(expr),
        _ => ControlFlow::Continue(()),
    }))
}

/// Replaces each outermost subexpression for which `replacement` returns `Some`.
pub fn rewritten(expr: &Expr, replacement: &mut dyn FnMut(&Expr) -> Option<Expr>) -> Expr {
    let mut expr = expr.clone();
    // A replacement is held until the walk leaves the expression, so that the walk does not descend into it.
    let (mut pending, mut depth_in_pending) = (None, 0);
    _ = expr.walk(&mut Steps(&mut |step| {
        match step {
            Step::EnterExpr(_) if pending.is_some() => depth_in_pending += 1,
            Step::EnterExpr(expr) => pending = replacement(expr),
            Step::LeaveExpr(_) if depth_in_pending > 0 => depth_in_pending -= 1,
            Step::LeaveExpr(expr) if let Some(replacement) = pending.take() => *expr = replacement,
            _ => {}
        }
        ControlFlow::Continue(())
    }));
    expr
}

/// Any part of a syntax tree.
pub trait Node {
    fn walk(&mut self, steps: &mut Steps) -> ControlFlow<()>;
}

impl<T: VisitMut> Node for T {
    fn walk(&mut self, steps: &mut Steps) -> ControlFlow<()> {
        self.visit(steps)
    }
}

enum Step<'a> {
    EnterQuery(&'a mut Query),
    LeaveQuery(&'a mut Query),
    EnterSelect(&'a mut Select),
    LeaveSelect(&'a mut Select),
    EnterRelation(&'a mut ObjectName),
    LeaveRelation(&'a mut ObjectName),
    EnterTable(&'a mut TableFactor),
    LeaveTable(&'a mut TableFactor),
    EnterExpr(&'a mut Expr),
    LeaveExpr(&'a mut Expr),
}

pub struct Steps<'a>(&'a mut dyn FnMut(Step) -> ControlFlow<()>);

impl VisitorMut for Steps<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        self.0(Step::EnterQuery(query))
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        self.0(Step::LeaveQuery(query))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        self.0(Step::EnterSelect(select))
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        self.0(Step::LeaveSelect(select))
    }

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> ControlFlow<()> {
        self.0(Step::EnterRelation(name))
    }

    fn post_visit_relation(&mut self, name: &mut ObjectName) -> ControlFlow<()> {
        self.0(Step::LeaveRelation(name))
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<()> {
        self.0(Step::EnterTable(table))
    }

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<()> {
        self.0(Step::LeaveTable(table))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        self.0(Step::EnterExpr(expr))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        self.0(Step::LeaveExpr(expr))
    }
}

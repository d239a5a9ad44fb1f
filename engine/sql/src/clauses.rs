//! Helpers that walk the clauses of one SELECT, for the rewrites of the syntax tree.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Ident, ObjectName, OrderBy, Query, Select, SelectItem, SetExpr, TableAlias, TableFactor,
    TableWithJoins, VisitorMut,
};

use super::statement::normalized;
use super::walk::{Node, walk};

pub(super) fn alias_of(name: Ident) -> TableAlias {
    TableAlias { explicit: true, name, columns: Vec::new(), at: None }
}

pub(super) fn name_parts(name: &ObjectName) -> Vec<String> {
    name.0.iter().filter_map(|part| part.as_ident()).map(normalized).collect()
}

/// Whether `items` include `*` or `table.*`.
pub(super) fn has_star(items: &[SelectItem]) -> bool {
    items.iter().any(|item| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)))
}

pub(super) fn is_grouped(select: &Select) -> bool {
    !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
}

/// The SELECTs of a query, with its ORDER BY if there is only one. Bracketed ones are queries of their own.
pub(super) fn selects_of(query: &mut Query) -> Vec<(&mut Select, Option<&mut OrderBy>)> {
    let mut order_by = query.order_by.as_mut().filter(|_| matches!(*query.body, SetExpr::Select(_)));
    let (mut selects, mut pending) = (Vec::new(), vec![&mut *query.body]);
    while let Some(next) = pending.pop() {
        match next {
            SetExpr::Select(select) => selects.push((&mut **select, order_by.take())),
            SetExpr::SetOperation { left, right, .. } => pending.extend([&mut **right, &mut **left]),
            _ => {}
        }
    }
    selects
}

/// Visits a chain of joins, and each bracketed chain nested in it.
pub(super) fn for_each_chain(chain: &mut TableWithJoins, visit: &mut dyn FnMut(&mut TableWithJoins)) {
    visit(chain);
    for table in std::iter::once(&mut chain.relation).chain(chain.joins.iter_mut().map(|join| &mut join.relation)) {
        if let TableFactor::NestedJoin { table_with_joins, .. } = table {
            for_each_chain(table_with_joins, visit);
        }
    }
}

/// The tables of a FROM, including those inside bracketed joins.
pub(super) fn tables_of(from: &mut [TableWithJoins]) -> Vec<&mut TableFactor> {
    let chains = from
        .iter_mut()
        .flat_map(|it| std::iter::once(&mut it.relation).chain(it.joins.iter_mut().map(|join| &mut join.relation)));
    Vec::from_iter(chains.flat_map(|table| match table {
        TableFactor::NestedJoin { table_with_joins, .. } => tables_of(std::slice::from_mut(table_with_joins)),
        other => vec![other],
    }))
}

type ExprVisit<'a, B> = &'a mut dyn FnMut(&mut Expr) -> ControlFlow<B>;

/// Visits the expressions of a clause from the inside out, but not those of its subqueries, which have their own tables.
pub(super) fn visit_exprs<B>(clause: &mut dyn Node, visit: ExprVisit<B>) -> ControlFlow<B> {
    struct Own<'a, B> {
        visit: ExprVisit<'a, B>,
        subqueries: usize,
    }

    impl<B> VisitorMut for Own<'_, B> {
        type Break = B;

        fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<B> {
            self.subqueries += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<B> {
            self.subqueries -= 1;
            ControlFlow::Continue(())
        }

        fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<B> {
            if self.subqueries == 0 { (self.visit)(expr) } else { ControlFlow::Continue(()) }
        }
    }

    walk(clause, &mut Own { visit, subqueries: 0 })
}

/// As [`visit_exprs`], for every clause but FROM.
pub(super) fn visit_own_exprs<B>(
    select: &mut Select,
    order_by: Option<&mut OrderBy>,
    visit: ExprVisit<B>,
) -> ControlFlow<B> {
    let from = std::mem::take(&mut select.from);
    let outcome = visit_exprs(select, visit);
    select.from = from;
    outcome?;
    order_by.map_or(ControlFlow::Continue(()), |order_by| visit_exprs(order_by, visit))
}

//! Gives `JOIN ... USING (k)` and `NATURAL JOIN` their standard meaning.
//!
//! DataFusion keeps both sides' `k`. It calls an unqualified `k` ambiguous in `WHERE`, and elsewhere takes one side's,
//! which may be NULL. So such a SELECT is marked here, and resolved later by the relation planner. With the tables'
//! columns known, each join gets an `ON`, `*` is expanded, and each `k` is qualified.

mod joins;
mod shown;
mod subqueries;

use std::ops::ControlFlow;

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, JoinConstraint, ObjectName, OrderBy, OrderByKind, Query, Select, SelectItem,
    SetExpr, SetQuantifier, TableFactor, VisitorMut, WildcardAdditionalOptions,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
pub(super) use joins::Placeholders;
use joins::{Joiner, constraint_of};
use shown::{Shown, merged, spell_out};
use subqueries::OuterRow;

use super::clauses::{alias_of, for_each_chain, name_parts, visit_own_exprs};
use super::error::SqlError;
use super::statement::normalized;

const MARK: &str = "with USING";

/// Wraps each SELECT that has a `USING` or natural join as `SELECT * FROM (...) AS "with USING"`.
pub(super) struct Mark;

fn merges_columns(select: &mut Select) -> bool {
    let mut merges = false;
    for chain in &mut select.from {
        for_each_chain(chain, &mut |chain| {
            let mut constraints = chain.joins.iter_mut().filter_map(|join| constraint_of(&mut join.join_operator));
            merges |= constraints.any(|it| matches!(it, JoinConstraint::Using(_) | JoinConstraint::Natural));
        });
    }
    merges
}

/// Moves `body` and its ORDER BY into the marked subquery.
fn mark(body: &mut SetExpr, order_by: Option<OrderBy>) {
    let shell =
        Parser::new(&GenericDialect).try_with_sql("SELECT * FROM (SELECT 1)").and_then(|mut it| it.parse_select());
    let mut outer = shell.expect("valid SQL");
    let (SetExpr::Select(inner), TableFactor::Derived { subquery, alias, .. }) =
        (&mut *body, &mut outer.from[0].relation)
    else {
        return;
    };
    (outer.into, *alias, subquery.order_by) =
        (inner.into.take(), Some(alias_of(Ident::with_quote('"', MARK))), order_by);
    std::mem::swap(&mut *subquery.body, body);
    *body = SetExpr::Select(Box::new(outer));
}

/// `is_nameless` marks the right side of a set operation, where DataFusion would have allowed duplicate column names.
fn mark_all(body: &mut SetExpr, order_by: &mut Option<OrderBy>, is_nameless: bool) {
    match body {
        SetExpr::SetOperation { left, right, set_quantifier, .. } => {
            let is_by_position =
                matches!(set_quantifier, SetQuantifier::None | SetQuantifier::All | SetQuantifier::Distinct);
            mark_all(left, &mut None, is_nameless && is_by_position);
            mark_all(right, &mut None, is_by_position);
        }
        SetExpr::Select(select) => {
            if !merges_columns(select) {
                return;
            }
            for (position, item) in select.projection.iter_mut().enumerate().filter(|_| is_nameless) {
                if let SelectItem::UnnamedExpr(expr) = item {
                    *item = SelectItem::ExprWithAlias {
                        expr: expr.clone(),
                        alias: Ident::with_quote('"', format!("#{position}")),
                    };
                }
            }
            mark(body, order_by.take());
        }
        _ => {}
    }
}

impl VisitorMut for Mark {
    type Break = SqlError;

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<SqlError> {
        mark_all(&mut query.body, &mut query.order_by, false);
        ControlFlow::Continue(())
    }
}

pub(super) fn resolve_if_marked(
    mut table: TableFactor,
    placeholders: Placeholders,
    context: &mut dyn RelationPlannerContext,
) -> Result<TableFactor> {
    if let TableFactor::Derived { subquery, alias, .. } = &mut table
        && let Query { body, order_by, .. } = &mut **subquery
        && let SetExpr::Select(select) = &mut **body
        && alias.take_if(|alias| alias.name.value == MARK).is_some()
    {
        let (shown, schema) = Joiner { placeholders, context }.plan_from(&mut select.from)?;
        let mut row = OuterRow { shown: &shown, schema: &schema, context };
        row.spell_out_in_subqueries(select);
        row.spell_out_in_subqueries(order_by);
        resolve(select, order_by.as_mut(), &shown)?;
    }
    Ok(table)
}

fn output_name(item: &SelectItem) -> Option<String> {
    match item {
        SelectItem::ExprWithAlias { alias: name, .. } | SelectItem::UnnamedExpr(Expr::Identifier(name)) => {
            Some(normalized(name))
        }
        SelectItem::UnnamedExpr(Expr::CompoundIdentifier(names)) => names.last().map(normalized),
        _ => None,
    }
}

fn resolve(select: &mut Select, order_by: Option<&mut OrderBy>, shown: &[Shown]) -> Result<()> {
    name_sides(&mut select.projection, shown);
    _ = visit_own_exprs(select, None, &mut |expr| spell_out(expr, shown, &|_| true));
    for item in std::mem::take(&mut select.projection) {
        match item {
            SelectItem::Wildcard(options) => select.projection.extend(star(&options, shown)?),
            other => select.projection.push(other),
        }
    }
    let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = order_by else { return Ok(()) };
    for key in keys {
        // In ORDER BY, an alias takes precedence. So does a unique output column, if the key is just its name.
        let is_alone = matches!(key.expr, Expr::Identifier(_));
        let is_source = |name: &str| {
            let mut outputs = select.projection.iter().filter(|item| output_name(item).as_deref() == Some(name));
            !(outputs.clone().any(|it| matches!(it, SelectItem::ExprWithAlias { .. }))
                || is_alone && outputs.next().is_some() && outputs.next().is_none())
        };
        _ = super::clauses::visit_exprs(key, &mut |expr| spell_out(expr, shown, &is_source));
    }
    Ok(())
}

/// DataFusion needs unique names. Beside the merged `k`, `a.k` is renamed "a.k", or `a_k` if it is that same column.
fn name_sides(items: &mut [SelectItem], shown: &[Shown]) {
    let has_star = items.iter().any(|item| matches!(item, SelectItem::Wildcard(_)));
    let is_bare = |item: &&SelectItem| matches!(item, SelectItem::UnnamedExpr(Expr::Identifier(_)));
    let bare_names = Vec::from_iter(items.iter().filter(is_bare).filter_map(output_name));
    for item in items {
        if let SelectItem::UnnamedExpr(expr @ Expr::CompoundIdentifier(names)) = &*item
            && let [table, name] = names.as_slice()
            && let Some(column) = merged(shown, &normalized(name))
            && (has_star || bare_names.contains(&normalized(name)))
            && (column.is_computed() || column.is_of(&normalized(table)))
        {
            let alias = [table, name].map(normalized).join(if column.is_computed() { "." } else { "_" });
            *item = SelectItem::ExprWithAlias { alias: Ident::with_quote('"', alias), expr: expr.clone() };
        }
    }
}

fn star(options: &WildcardAdditionalOptions, shown: &[Shown]) -> Result<Vec<SelectItem>> {
    if options.opt_ilike.is_some() || options.opt_rename.is_some() || options.opt_alias.is_some() {
        return plan_err!("* takes only EXCLUDE, EXCEPT and REPLACE\nhint: list the columns");
    }
    let mut excluded: Vec<ObjectName> = match options.opt_exclude.clone() {
        Some(ExcludeSelectItem::Single(name)) => vec![name],
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => Vec::new(),
    };
    let except =
        options.opt_except.iter().flat_map(|it| std::iter::once(&it.first_element).chain(&it.additional_elements));
    excluded.extend(except.cloned().map(ObjectName::from));
    let is_named = |column: &Shown, name: &ObjectName| match name_parts(name).as_slice() {
        [.., table, own] => column.name() == own && column.is_of(table),
        own => own.first().is_some_and(|own| column.name() == own),
    };
    if let Some(unknown) = excluded.iter().find(|name| !shown.iter().any(|column| is_named(column, name))) {
        return plan_err!("there is no column {unknown} to leave out\nhint: SELECT * shows the available columns");
    }
    let kept = shown.iter().filter(|column| !excluded.iter().any(|name| is_named(column, name)));
    Ok(Vec::from_iter(kept.map(|column| {
        match options
            .opt_replace
            .iter()
            .flat_map(|it| &it.items)
            .find(|it| normalized(&it.column_name) == column.name())
        {
            Some(replacement) => {
                SelectItem::ExprWithAlias { expr: replacement.expr.clone(), alias: replacement.column_name.clone() }
            }
            None => SelectItem::UnnamedExpr(column.expr()),
        }
    })))
}

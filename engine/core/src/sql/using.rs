//! Gives `JOIN ... USING (k)` its standard meaning.
//!
//! DataFusion keeps both sides' `k`. It calls a bare `k` ambiguous in `WHERE`, and elsewhere takes one side's, which
//! is NULL in the other side's own rows. So a bare `k` is spelled out: as the left side's, as the right side's after a
//! right join, and as the first that is not NULL after a full join.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, ExcludeSelectItem, Expr, Ident, JoinConstraint, JoinOperator, ObjectName, OrderBy, OrderByKind,
    Query, Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, TableFactor, TableWithJoins, VisitMut,
    VisitorMut, WildcardAdditionalOptions,
};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::error::SqlError;
use super::expander::alias_of;
use super::parameters::call;
use super::statement::{Statement, normalized};

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Inner,
    Left,
    Right,
    Full,
}

fn parts(operator: &mut JoinOperator) -> Option<(Kind, &mut JoinConstraint)> {
    match operator {
        JoinOperator::Join(constraint) | JoinOperator::Inner(constraint) => Some((Kind::Inner, constraint)),
        JoinOperator::Left(constraint) | JoinOperator::LeftOuter(constraint) => Some((Kind::Left, constraint)),
        JoinOperator::Right(constraint) | JoinOperator::RightOuter(constraint) => Some((Kind::Right, constraint)),
        JoinOperator::FullOuter(constraint) => Some((Kind::Full, constraint)),
        _ => None,
    }
}

/// A column that `USING` has made one.
struct Merged {
    name: Ident,
    /// The tables to take it from: the first of them in which it is not NULL.
    sources: Vec<Ident>,
    /// Every table that is known to have it.
    tables: Vec<Ident>,
}

impl Merged {
    fn expr(&self) -> Expr {
        let mut columns: Vec<Expr> = self.sources.iter().map(|table| qualified(table, &self.name)).collect();
        if columns.len() == 1 { columns.remove(0) } else { call("coalesce", columns) }
    }

    fn select_item(&self) -> SelectItem {
        match self.expr() {
            column @ Expr::CompoundIdentifier(_) => SelectItem::UnnamedExpr(column),
            expr => SelectItem::ExprWithAlias { expr, alias: self.name.clone() },
        }
    }
}

fn qualified(table: &Ident, column: &Ident) -> Expr {
    Expr::CompoundIdentifier(vec![table.clone(), column.clone()])
}

fn position(merged: &[Merged], name: &Ident) -> Option<usize> {
    merged.iter().position(|column| normalized(&column.name) == normalized(name))
}

pub(super) struct Repair<'a> {
    statement: &'a Statement,
    invented_names: usize,
}

impl<'a> Repair<'a> {
    pub fn new(statement: &'a Statement) -> Self {
        Self { statement, invented_names: 0 }
    }

    fn refuse(&self, span: Span, what: &str) -> SqlError {
        let error = self.statement.error_at(span, format!("{what} is not supported"));
        error.advise("join with ON a.k = b.k, and select a.k or, after a full join, coalesce(a.k, b.k)")
    }

    fn name_of(&mut self, table: &mut TableFactor) -> Option<Ident> {
        let alias = match table {
            TableFactor::Table { name, alias: None, args: None, .. } => return name.0.last()?.as_ident().cloned(),
            TableFactor::NestedJoin { alias: None, .. } => return None,
            TableFactor::Table { alias, .. }
            | TableFactor::Derived { alias, .. }
            | TableFactor::UNNEST { alias, .. }
            | TableFactor::NestedJoin { alias, .. } => alias,
            _ => return None,
        };
        self.invented_names += 1;
        Some(alias.get_or_insert_with(|| alias_of(Ident::new(format!("_{}", self.invented_names)))).name.clone())
    }

    /// Finds the merged columns of one chain of joins, and says whether it has changed `USING` to `ON`.
    fn merge(&mut self, chain: &mut TableWithJoins) -> Result<(Vec<Merged>, bool), SqlError> {
        let mut merged: Vec<Merged> = Vec::new();
        let mut conditions = Vec::new();
        // The syntax does not say which of several tables has a column that no earlier join has merged.
        let mut unplaced = None;
        let mut kinds = Vec::new();
        let mut has_natural = false;
        let first = self.name_of(&mut chain.relation);
        for (index, join) in chain.joins.iter_mut().enumerate() {
            let right = self.name_of(&mut join.relation);
            let (kind, columns) = match parts(&mut join.join_operator) {
                Some((kind, JoinConstraint::Using(columns))) => (kind, columns),
                Some((Kind::Right | Kind::Full, JoinConstraint::Natural)) => {
                    return Err(self.refuse(Span::empty(), "a NATURAL right or full join"));
                }
                Some((kind, JoinConstraint::Natural)) => {
                    kinds.push(kind);
                    has_natural = true;
                    continue;
                }
                Some((_, JoinConstraint::On(condition))) => {
                    spell_out(condition, &merged);
                    continue;
                }
                _ => continue,
            };
            kinds.push(kind);
            let mut equalities = Vec::new();
            for name in columns.iter().filter_map(|column| column.0.last()?.as_ident()) {
                let new = |table: &Ident| Merged {
                    name: name.clone(),
                    sources: vec![table.clone()],
                    tables: vec![table.clone()],
                };
                if let (0, Some(first)) = (index, &first) {
                    merged.push(new(first));
                }
                let (Some(found), Some(right)) = (position(&merged, name), &right) else {
                    unplaced = Some(name.span);
                    merged.extend(right.as_ref().filter(|_| kind == Kind::Inner).map(new));
                    continue;
                };
                let column = &mut merged[found];
                equalities.push(binary(column.expr(), BinaryOperator::Eq, qualified(right, name)));
                column.tables.push(right.clone());
                match kind {
                    Kind::Inner | Kind::Left => {}
                    Kind::Right => column.sources = vec![right.clone()],
                    Kind::Full => column.sources.push(right.clone()),
                }
            }
            conditions.push((index, equalities));
        }
        if let Some(span) = unplaced.or(has_natural.then(Span::empty))
            && kinds.iter().any(|kind| matches!(kind, Kind::Right | Kind::Full))
        {
            return Err(self.refuse(span, "a right or full join in a chain whose USING lists differ"));
        }
        if unplaced.is_some() || has_natural || kinds.iter().all(|kind| *kind == Kind::Inner) {
            return Ok((merged, false));
        }
        for (index, equalities) in conditions {
            let condition = equalities.into_iter().reduce(|left, right| binary(left, BinaryOperator::And, right));
            if let (Some((_, constraint)), Some(condition)) = (parts(&mut chain.joins[index].join_operator), condition)
            {
                *constraint = JoinConstraint::On(condition);
            }
        }
        Ok((merged, true))
    }

    fn repair(&mut self, select: &mut Select, order_by: Option<&mut OrderBy>) -> Result<(), SqlError> {
        let mut merged = Vec::new();
        let mut is_rewritten = false;
        for chain in &mut select.from {
            while let TableFactor::NestedJoin { table_with_joins: inner, alias: None } = &mut chain.relation {
                inner.joins.append(&mut chain.joins);
                *chain = (**inner).clone();
            }
            if merging_kinds(chain).next().is_some() {
                let (columns, rewritten) = self.merge(chain)?;
                merged.extend(columns);
                is_rewritten |= rewritten;
            }
        }
        // DataFusion's `*` may keep the right side's column.
        let has_star = select.projection.iter().any(|item| matches!(item, SelectItem::Wildcard(_)));
        if has_star && select.from.iter_mut().flat_map(merging_kinds).any(|kind| kind != Kind::Inner) {
            return Err(self.refuse(
                Span::empty(),
                "* over a NATURAL left join, or over one in a chain whose USING lists differ,",
            ));
        }
        if merged.is_empty() {
            return Ok(());
        }
        for mut item in std::mem::take(&mut select.projection) {
            match &item {
                SelectItem::Wildcard(options) if is_rewritten => {
                    let items = self.spell_out_wildcard(options, &mut select.from, &merged)?;
                    select.projection.extend(items);
                    continue;
                }
                SelectItem::UnnamedExpr(Expr::Identifier(name)) if let Some(found) = position(&merged, name) => {
                    item = merged[found].select_item();
                }
                _ => spell_out(&mut item, &merged),
            }
            select.projection.push(item);
        }
        spell_out(&mut select.distinct, &merged);
        spell_out(&mut select.selection, &merged);
        spell_out(&mut select.group_by, &merged);
        spell_out(&mut select.having, &merged);
        spell_out(&mut select.named_window, &merged);
        spell_out(&mut select.qualify, &merged);
        name_sides(&mut select.projection, &merged);
        if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = order_by {
            // Here the name of an output column comes first.
            for item in &select.projection {
                if let SelectItem::ExprWithAlias { alias, .. } = item {
                    merged.retain(|column| normalized(&column.name) != normalized(alias));
                }
            }
            spell_out(keys, &merged);
        }
        Ok(())
    }

    /// `*` is the merged columns, then the rest of each table.
    fn spell_out_wildcard(
        &mut self,
        options: &WildcardAdditionalOptions,
        from: &mut [TableWithJoins],
        merged: &[Merged],
    ) -> Result<Vec<SelectItem>, SqlError> {
        let span = options.wildcard_token.0.span;
        if *options != WildcardAdditionalOptions::default() {
            return Err(self.refuse(span, "* with options over an outer join with USING"));
        }
        let mut items: Vec<SelectItem> = merged.iter().map(Merged::select_item).collect();
        for TableWithJoins { relation, joins } in from {
            for table in std::iter::once(relation).chain(joins.iter_mut().map(|join| &mut join.relation)) {
                let name = self.name_of(table).ok_or_else(|| self.refuse(span, "* over this outer join with USING"))?;
                let shared = merged.iter().filter(|column| column.tables.contains(&name));
                let shared: Vec<ObjectName> = shared.map(|column| column.name.clone().into()).collect();
                let opt_exclude = (!shared.is_empty()).then_some(ExcludeSelectItem::Multiple(shared));
                let table = SelectItemQualifiedWildcardKind::ObjectName(name.into());
                items.push(SelectItem::QualifiedWildcard(
                    table,
                    WildcardAdditionalOptions { opt_exclude, ..Default::default() },
                ));
            }
        }
        Ok(items)
    }
}

/// DataFusion cannot give both `a.k` and a computed `k`, so the first is named "a.k".
fn name_sides(items: &mut [SelectItem], merged: &[Merged]) {
    for column in merged.iter().filter(|column| column.sources.len() > 1) {
        if !items.contains(&column.select_item()) {
            continue;
        }
        for item in &mut *items {
            if let SelectItem::UnnamedExpr(expr @ Expr::CompoundIdentifier(names)) = &*item
                && names.last().map(normalized) == Some(normalized(&column.name))
            {
                *item =
                    SelectItem::ExprWithAlias { alias: Ident::with_quote('"', expr.to_string()), expr: expr.clone() };
            }
        }
    }
}

fn merging_kinds(chain: &mut TableWithJoins) -> impl Iterator<Item = Kind> {
    chain.joins.iter_mut().filter_map(|join| match parts(&mut join.join_operator)? {
        (kind, JoinConstraint::Using(_) | JoinConstraint::Natural) => Some(kind),
        _ => None,
    })
}

fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

impl VisitorMut for Repair<'_> {
    type Break = SqlError;

    // ORDER BY belongs to the query around the SELECT. The second repair of that SELECT finds nothing left to do.
    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<SqlError> {
        let SetExpr::Select(select) = &mut *query.body else { return ControlFlow::Continue(()) };
        self.repair(select, query.order_by.as_mut()).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<SqlError> {
        self.repair(select, None).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<SqlError> {
        if let TableFactor::NestedJoin { table_with_joins, .. } = table
            && merging_kinds(table_with_joins).any(|kind| kind != Kind::Inner)
        {
            return ControlFlow::Break(self.refuse(Span::empty(), "an outer join with USING in brackets"));
        }
        ControlFlow::Continue(())
    }
}

/// Spells out the bare merged columns of a clause, but not those of its subqueries, which have their own tables.
fn spell_out(clause: &mut impl VisitMut, merged: &[Merged]) {
    struct Speller<'a> {
        merged: &'a [Merged],
        subqueries: usize,
    }

    impl VisitorMut for Speller<'_> {
        type Break = ();

        fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
            self.subqueries += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
            self.subqueries -= 1;
            ControlFlow::Continue(())
        }

        fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
            if let (0, Expr::Identifier(name)) = (self.subqueries, &*expr)
                && let Some(found) = position(self.merged, name)
            {
                *expr = self.merged[found].expr();
            }
            ControlFlow::Continue(())
        }
    }

    let _ = clause.visit(&mut Speller { merged, subqueries: 0 });
}

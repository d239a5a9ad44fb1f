//! Other engines' syntax. Each form is translated to DataFusion's, or refused if DataFusion would silently ignore it.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, GroupByWithModifier, Ident, JoinConstraint, JoinOperator, OrderBy, OrderByExpr, OrderByKind,
    Query, Select, SelectItem, TableFactor, Value, VisitorMut, WindowFrameBound, WindowFrameUnits, WindowType,
};

use super::clauses::{for_each_chain, has_star, selects_of, tables_of, visit_own_exprs};
use super::error::SqlError;
use super::repairs::{named_windows, namesakes, order_by_position};
use super::statement::{Statement, normalized};

pub(super) struct Translate<'a>(pub &'a Statement);

impl Translate<'_> {
    fn refuse(&self, word: &str, advice: &str) -> SqlError {
        self.0.error_at_word(word, format!("{word} is not supported")).advise(advice)
    }

    fn select(&self, select: &mut Select, mut order_by: Option<&mut OrderBy>) -> Result<(), SqlError> {
        if select.projection.is_empty() && !select.from.is_empty() {
            select.projection.push(SelectItem::Wildcard(Default::default()));
        }
        if select.prewhere.is_some() {
            return Err(self.refuse("PREWHERE", "write WHERE"));
        }
        if !select.connect_by.is_empty() {
            return Err(self.refuse("CONNECT", "write WITH RECURSIVE"));
        }
        self.group_by(select)?;
        self.tables(select)?;
        namesakes::tell_apart(select, order_by.as_deref_mut());
        named_windows::spell_out(select, order_by.as_deref_mut()).map_err(|name| {
            self.0
                .error_at(name.span, format!("there is no window {name}"))
                .advise(format!("add WINDOW {name} AS (...)"))
        })?;
        if let ControlFlow::Break(error) =
            visit_own_exprs(select, order_by.as_deref_mut(), &mut |expr| self.frame(expr))
        {
            return Err(error);
        }
        if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = order_by {
            order_by_all(select, keys);
            keys.iter_mut().for_each(|key| _ = order_by_position::spell_out(select, key));
        }
        Ok(())
    }

    fn group_by(&self, select: &mut Select) -> Result<(), SqlError> {
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = &mut select.group_by;
        let sets = match std::mem::take(modifiers).as_slice() {
            [] => return Ok(()),
            [GroupByWithModifier::Rollup] => Expr::Rollup,
            [GroupByWithModifier::Cube] => Expr::Cube,
            _ => {
                return Err(self.refuse("GROUP", "write GROUP BY GROUPING SETS ((a, b), ()), with every key inside it"));
            }
        };
        let GroupByExpr::Expressions(keys, _) = &mut select.group_by else {
            return Err(self.refuse("ALL", "name the keys, as in GROUP BY ROLLUP (a, b)"));
        };
        *keys = vec![sets(keys.drain(..).map(|key| vec![key]).collect())];
        Ok(())
    }

    fn tables(&self, select: &mut Select) -> Result<(), SqlError> {
        for table in tables_of(&mut select.from) {
            match table {
                TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } => {
                    return Err(self.refuse("TABLESAMPLE", "for a tenth of the rows, write WHERE random() < 0.1"));
                }
                TableFactor::Table { with_ordinality: true, .. }
                | TableFactor::Function { with_ordinality: true, .. } => {
                    return Err(self.refuse("ORDINALITY", "number the rows with row_number() OVER (ORDER BY ...)"));
                }
                _ => {}
            }
        }
        let mut is_positional = false;
        for chain in &mut select.from {
            for_each_chain(chain, &mut |chain| {
                let mut before = &chain.relation;
                for join in &mut chain.joins {
                    match &mut join.join_operator {
                        JoinOperator::Semi(on) => join.join_operator = JoinOperator::LeftSemi(on.clone()),
                        JoinOperator::Anti(on) => join.join_operator = JoinOperator::LeftAnti(on.clone()),
                        JoinOperator::Join(JoinConstraint::None) => is_positional |= is_aliased_positional(before),
                        _ => {}
                    }
                    before = &join.relation;
                }
            });
        }
        if is_positional {
            Err(self.refuse("POSITIONAL", "join on row_number() OVER (ORDER BY ...) of each side"))
        } else {
            Ok(())
        }
    }

    /// perfql's running window functions ignore frames, so with one `running_sum` becomes `sum` and the others fail.
    fn frame(&self, expr: &mut Expr) -> ControlFlow<SqlError> {
        let Expr::Function(function) = expr else { return ControlFlow::Continue(()) };
        let Some(WindowType::WindowSpec(window)) = &function.over else { return ControlFlow::Continue(()) };
        let is_running = window.window_frame.as_ref().is_none_or(|frame| {
            (frame.units, &frame.start_bound) == (WindowFrameUnits::Rows, &WindowFrameBound::Preceding(None))
                && matches!(frame.end_bound, None | Some(WindowFrameBound::CurrentRow))
        });
        match function.name.to_string().to_lowercase().as_str() {
            "running_sum" if !is_running => function.name = Ident::new("sum").into(),
            name @ ("count_busy" | "last_known") if !is_running => {
                let error = self.0.error_at_word(name, format!("{name} takes no frame"));
                return ControlFlow::Break(
                    error.advise("it runs from the first row; for a frame, use sum() or last_value() IGNORE NULLS"),
                );
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// The parser takes the first word of `POSITIONAL JOIN` for an alias, which would make a cross join.
fn is_aliased_positional(table: &TableFactor) -> bool {
    let (TableFactor::Table { alias, .. } | TableFactor::Derived { alias, .. }) = table else { return false };
    alias.as_ref().is_some_and(|alias| normalized(&alias.name) == "positional")
}

/// Expands `ORDER BY ALL` to column positions. With a `*` their count is unknown here, and DataFusion refuses it.
fn order_by_all(select: &Select, keys: &mut Vec<OrderByExpr>) {
    if let [all @ OrderByExpr { expr: Expr::Identifier(Ident { value, quote_style: None, .. }), .. }] = keys.as_slice()
        && value.eq_ignore_ascii_case("all")
        && !has_star(&select.projection)
    {
        let by = |position: usize| OrderByExpr {
            expr: Expr::value(Value::Number(position.to_string(), false)),
            ..all.clone()
        };
        *keys = (1..=select.projection.len()).map(by).collect();
    }
}

impl VisitorMut for Translate<'_> {
    type Break = SqlError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<SqlError> {
        let outcome = selects_of(query).into_iter().try_for_each(|(select, order_by)| self.select(select, order_by));
        outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

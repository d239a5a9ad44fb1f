//! Qualifies a merged `USING` column where a subquery names it without a table. The subquery's own tables take
//! precedence, so DataFusion is first asked whether they have a column of that name.

use std::ops::ControlFlow;

use datafusion::common::{DFSchema, DataFusionError, SchemaError};
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, Ident, Query, Select, SelectItem, SetExpr, TableFactor, VisitorMut, With,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use super::shown::{Shown, merged, spell_out};
use crate::clauses::{tables_of, visit_exprs};
use crate::statement::normalized;
use crate::walk::{Node, walk, walk_exprs};

/// The columns of the outer query, which its correlated subqueries may read.
pub(super) struct OuterRow<'a> {
    pub shown: &'a [Shown],
    pub schema: &'a DFSchema,
    pub context: &'a mut dyn RelationPlannerContext,
}

/// Visits the outermost queries in `node`, but not those nested in them.
fn for_each_subquery(node: &mut dyn Node, visit: &mut dyn FnMut(&mut Query)) {
    struct Outermost<'a> {
        visit: &'a mut dyn FnMut(&mut Query),
        depth: usize,
    }

    impl VisitorMut for Outermost<'_> {
        type Break = ();

        fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
            self.depth += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
            self.depth -= 1;
            if self.depth == 0 {
                (self.visit)(query);
            }
            ControlFlow::Continue(())
        }
    }

    _ = walk(node, &mut Outermost { visit, depth: 0 });
}

impl OuterRow<'_> {
    pub fn spell_out_in_subqueries(&mut self, node: &mut dyn Node) {
        let shown = self.shown;
        for_each_subquery(node, &mut |query| {
            for name in shown.iter().map(Shown::name).filter(|name| merged(shown, name).is_some()) {
                self.in_query(query, name, &[]);
            }
        });
    }

    /// `withs` are the WITH clauses between the outer row and `query`, outermost first.
    fn in_query(&mut self, query: &mut Query, name: &str, withs: &[With]) {
        let is_name = |expr: &Expr| matches!(expr, Expr::Identifier(own) if normalized(own) == name);
        let mut stop_at_name =
            |expr: &mut Expr| if is_name(expr) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
        if walk_exprs(query, &mut stop_at_name).is_continue() {
            return;
        }
        let with_own = |query: &Query| Vec::from_iter(withs.iter().chain(&query.with).cloned());
        for number in 0..query.with.as_ref().map_or(0, |with| with.cte_tables.len()) {
            let mut earlier = with_own(query);
            earlier[withs.len()].cte_tables.truncate(number);
            if let Some(with) = &mut query.with {
                self.in_query(&mut with.cte_tables[number].query, name, &earlier);
            }
        }
        let withs = with_own(query);
        self.in_body(&mut query.body, name, &withs);
    }

    fn in_body(&mut self, body: &mut SetExpr, name: &str, withs: &[With]) {
        match body {
            SetExpr::Select(select) => self.in_select(select, name, withs),
            SetExpr::Query(query) => self.in_query(query, name, withs),
            SetExpr::SetOperation { left, right, .. } => {
                self.in_body(left, name, withs);
                self.in_body(right, name, withs);
            }
            _ => {}
        }
    }

    fn in_select(&mut self, select: &mut Select, name: &str, withs: &[With]) {
        for table in tables_of(&mut select.from) {
            if let TableFactor::Derived { lateral: false, subquery, .. } = table {
                self.in_query(subquery, name, withs);
            }
        }
        if !self.lacks_column(select, name, withs) {
            return;
        }
        // GROUP BY and HAVING may mean an alias of that name.
        let is_alias =
            |item: &SelectItem| matches!(item, SelectItem::ExprWithAlias { alias, .. } if normalized(alias) == name);
        let no_keys = GroupByExpr::Expressions(Vec::new(), Vec::new());
        let set_aside = (select.projection.iter().any(is_alias))
            .then(|| (std::mem::replace(&mut select.group_by, no_keys), select.having.take()));
        _ = visit_exprs(select, &mut |expr| spell_out(expr, self.shown, &|own| own == name));
        let from = std::mem::take(&mut select.from);
        for_each_subquery(select, &mut |query| self.in_query(query, name, withs));
        select.from = from;
        if let Some(clauses) = set_aside {
            (select.group_by, select.having) = clauses;
        }
    }

    /// Whether `SELECT name` from the tables of `select` fails because they have no such column.
    fn lacks_column(&mut self, select: &Select, name: &str, withs: &[With]) -> bool {
        let query_of = |sql| Parser::new(&GenericDialect).try_with_sql(sql).and_then(|mut it| it.parse_query());
        let mut probe = query_of("SELECT 1").expect("valid SQL");
        if let SetExpr::Select(own) = &mut *probe.body {
            own.projection = vec![SelectItem::UnnamedExpr(Expr::Identifier(Ident::with_quote('"', name)))];
            own.from = select.from.clone();
        }
        for with in withs.iter().rev() {
            let shell = *query_of("SELECT 1").expect("valid SQL");
            probe = Box::new(Query { with: Some(with.clone()), body: Box::new(SetExpr::Query(probe)), ..shell });
        }
        let planned = self.context.sql_to_expr(Expr::Exists { subquery: probe, negated: false }, self.schema);
        planned.is_err_and(|error| match error.find_root() {
            DataFusionError::SchemaError(cause, _) => {
                matches!(&**cause, SchemaError::FieldNotFound { field, .. } if field.name == name)
            }
            _ => false,
        })
    }
}

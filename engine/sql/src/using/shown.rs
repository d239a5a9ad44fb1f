//! The columns of a FROM, and which of them `USING` has merged.

use std::ops::ControlFlow;

use datafusion::common::Column;
use datafusion::sql::sqlparser::ast::{Expr, Ident};
use itertools::Itertools;

use crate::statement::normalized;

/// The prefix of the made-up table name that qualifies a full join's merged columns.
pub(super) const MERGED: &str = "merged ";

/// A column that `*` shows.
#[derive(Clone)]
pub(super) struct Shown {
    pub column: Column,
    pub is_merged: bool,
}

impl Shown {
    pub fn name(&self) -> &str {
        &self.column.name
    }

    pub fn is_of(&self, table: &str) -> bool {
        self.column.relation.as_ref().is_some_and(|own| own.table() == table)
    }

    pub fn is_computed(&self) -> bool {
        self.column.relation.as_ref().is_some_and(|own| own.table().starts_with(MERGED))
    }

    pub fn expr(&self) -> Expr {
        let quoted = |name: String| Ident::with_quote('"', name);
        match &self.column.relation {
            Some(table) => {
                Expr::CompoundIdentifier(table.to_vec().into_iter().chain([self.name().into()]).map(quoted).collect())
            }
            None => Expr::Identifier(quoted(self.name().into())),
        }
    }
}

pub(super) fn merged<'a>(shown: &'a [Shown], name: &str) -> Option<&'a Shown> {
    shown.iter().filter(|column| column.is_merged && column.name() == name).exactly_one().ok()
}

/// Qualifies `expr` if it is the unqualified name of a merged column, and `is_meant` accepts that name.
pub(super) fn spell_out(expr: &mut Expr, shown: &[Shown], is_meant: &dyn Fn(&str) -> bool) -> ControlFlow<()> {
    if let Expr::Identifier(name) = expr
        && let Some(column) = merged(shown, &normalized(name)).filter(|column| is_meant(column.name()))
    {
        *expr = column.expr();
    }
    ControlFlow::Continue(())
}

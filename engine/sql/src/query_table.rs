//! `query_table('name')`: the table, view or file that a constant names, so that a function can take one as an argument.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, TableFactor, Value, VisitorMut,
};

use super::error::SqlError;
use super::statement::{Statement, normalized};

pub(super) struct NameTables<'a>(pub &'a Statement);

fn constant_text(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Nested(expr) | Expr::Cast { expr, .. } => constant_text(expr),
        Expr::Value(value) if let Value::SingleQuotedString(text) = &value.value => Some(text),
        _ => None,
    }
}

impl VisitorMut for NameTables<'_> {
    type Break = SqlError;

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<SqlError> {
        let TableFactor::Table { name, args, .. } = table else { return ControlFlow::Continue(()) };
        let is_call =
            matches!(&name.0[..], [only] if only.as_ident().is_some_and(|it| normalized(it) == "query_table"));
        let Some(arguments) = args.take_if(|_| is_call) else { return ControlFlow::Continue(()) };
        let text = match &arguments.args[..] {
            [FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))] => constant_text(argument),
            _ => None,
        };
        let Some(text) = text else {
            return ControlFlow::Break(self.0.error("name the table or the file in quotes, such as 'requests.csv'"));
        };
        let is_word = text.chars().all(|it| it.is_alphanumeric() || it == '_');
        *name = ObjectName::from(if is_word { Ident::new(text) } else { Ident::with_quote('\'', text) });
        ControlFlow::Continue(())
    }
}

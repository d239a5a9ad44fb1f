//! Table functions whose query is written in Rust for each call, because its columns depend on the arguments.

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{Expr, ExprWithAlias, FunctionArg, FunctionArgExpr, Ident};
use futures::future::BoxFuture;

use super::error::SqlError;
use super::statement::{Statement, parse};

/// The limit for one statement, because generating each call's query may read profiles.
pub(super) const MAX_WRITTEN_CALLS: usize = 16;

/// The named arguments of a call. Those that are NULL are left out.
pub type NamedArguments = Vec<(String, ScalarValue)>;

/// The table functions whose SQL is generated in Rust.
pub trait Writers: Sync {
    fn has(&self, function: &str) -> bool;
    fn write<'a>(&'a self, function: &'a str, arguments: NamedArguments) -> BoxFuture<'a, anyhow::Result<String>>;
}

pub(super) struct Call {
    pub function: String,
    /// The function's name as `caller` spells it, with its span.
    pub name: Ident,
    pub arguments: Vec<FunctionArg>,
    pub caller: Statement,
}

impl Call {
    pub async fn write(&self, writers: &dyn Writers, state: &SessionState) -> Result<Statement, SqlError> {
        let function = &self.function;
        let refuse = |problem: String| self.caller.error_at(self.name.span, format!("{function}(): {problem}"));
        let mut arguments = Vec::new();
        for argument in &self.arguments {
            let (FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. }
            | FunctionArg::ExprNamed { name: Expr::Identifier(name), arg: FunctionArgExpr::Expr(value), .. }) =
                argument
            else {
                return Err(refuse("each argument needs a name".into()).advise("write it as name => value"));
            };
            let value = evaluate(value, state).map_err(|cause| {
                refuse(format!("{name} is not a constant: {}", cause.message())).advise("write text as 'text'")
            })?;
            arguments.extend((!value.is_null()).then(|| (name.value.to_lowercase(), value)));
        }
        let text = writers.write(function, arguments).await.map_err(|problem| refuse(format!("{problem:#}")))?;
        parse(&text, Some(&format!("the query of {function}()")))?.pop().ok_or_else(|| refuse("no query".into()))
    }
}

fn evaluate(expr: &Expr, state: &SessionState) -> datafusion::common::Result<ScalarValue> {
    let no_columns = DFSchema::empty();
    let expr =
        state.create_logical_expr_from_sql_expr(ExprWithAlias { expr: expr.clone(), alias: None }, &no_columns)?;
    let options = RecordBatchOptions::new().with_row_count(Some(1));
    let one_row = RecordBatch::try_new_with_options(no_columns.inner().clone(), Vec::new(), &options)?;
    let value = state.create_physical_expr(expr, &no_columns)?.evaluate(&one_row)?;
    ScalarValue::try_from_array(&value.into_array(1)?, 0)
}

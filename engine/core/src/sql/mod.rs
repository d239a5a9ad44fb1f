//! The one way from SQL text to a plan.
//!
//! [`parse`] cuts a text into statements, and [`plan`] rewrites one and hands it to DataFusion. On the way:
//!
//! - `$name` is bound as a value, on the syntax tree. `$1` and `?` may stay open for a prepared statement.
//! - `0xff` is an unsigned integer.
//! - A `USING` column means what standard SQL says, in every clause and every kind of join.
//! - Calls of table functions that are written in SQL become subqueries.

mod error;
mod expander;
mod functions;
mod limits;
mod parameters;
mod planning_error;
mod statement;
mod tokens;
mod unnest_keys;
mod using;

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use futures::future::BoxFuture;

pub use error::{SqlError, near_names};
pub use functions::{TableFunction, TableFunctions};
pub use limits::{MAX_BRACKETS, MAX_DEPTH, MAX_TEXT_BYTES};
pub use parameters::Parameters;
pub use statement::{Statement, parse, parse_part};
pub use unnest_keys::optimizer_rules;

use statement::visit;

/// Rewrites and plans a statement. `CREATE FUNCTION` and `DROP FUNCTION` are done on the spot and give `None`.
// Boxed, or each crate that awaits it would compile the visitors of the whole syntax tree again.
pub fn plan<'a>(
    state: &'a SessionState,
    statement: &'a Statement,
    parameters: &'a Parameters,
    functions: &'a TableFunctions,
) -> BoxFuture<'a, Result<Option<LogicalPlan>, SqlError>> {
    Box::pin(rewrite_and_plan(state, statement, parameters, functions))
}

async fn rewrite_and_plan(
    state: &SessionState,
    statement: &Statement,
    parameters: &Parameters,
    functions: &TableFunctions,
) -> Result<Option<LogicalPlan>, SqlError> {
    limits::check_stack(statement, statement.stack_bytes())?;
    let Some(mut tree) = statement.tree().cloned() else { return functions.apply(statement).map(|()| None) };
    visit(&mut tree, &mut parameters.binder(statement))?;
    let mut expander = expander::Expander::new(functions, statement, parameters);
    visit(&mut tree, &mut expander)?;
    let called = expander.into_called();
    if !called.is_empty() {
        let mut depth = limits::DepthCheck::new(statement);
        visit(&mut tree, &mut depth)?;
        limits::check_stack(statement, depth.stack_bytes())?;
    }
    visit(&mut tree, &mut using::Repair::new(statement))?;
    match state.statement_to_plan(tree).await {
        Ok(plan) => Ok(Some(plan)),
        Err(cause) => Err(planning_error::explain(cause, state, statement, &called, functions)),
    }
}

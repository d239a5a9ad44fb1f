//! Turns SQL text into a DataFusion plan. This crate knows nothing about profiles.
//!
//! [`parse`] cuts a text into statements, and [`plan`] rewrites one and hands it to DataFusion. On the way:
//!
//! - `$name` is bound as a value, on the syntax tree. `$1` and `?` may stay open for a prepared statement.
//! - `0xff` is an unsigned integer, and `1.10` keeps its spelling beside text.
//! - A `USING` column means what standard SQL says, in every clause and every kind of join.
//! - Calls of table functions and of `reports.NAME` become subqueries.
//! - A `WITH` table may shadow an outer one, and a file may be a table.
//! - Other engines' syntax is translated or refused, and `repairs` works around DataFusion's bugs.

mod advice;
mod clauses;
mod definition;
mod dialect;
mod distinct_from;
mod error;
mod expander;
mod files;
mod functions;
mod header;
mod limits;
mod nested_with;
mod parameters;
mod planning_error;
mod query_table;
mod relations;
mod repairs;
mod reports;
#[doc(hidden)]
pub mod rewrite;
mod saved;
mod spelled_numbers;
mod statement;
mod tokens;
pub mod usage;
mod using;
mod views;
mod walk;
mod written;

use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::VisitorMut;
use futures::future::BoxFuture;

pub use advice::in_plain_words;
pub use error::SqlError;
pub use files::DataFiles;
pub use functions::{TableFunction, TableFunctions};
pub use header::{Header, Parameter};
pub use limits::{MAX_BRACKETS, MAX_DEPTH, MAX_TEXT_BYTES};
pub use parameters::Parameters;
pub use repairs::{AddressArithmetic, analyzer_rules, optimizer_rules, physical_rules};
pub use reports::{REPORT_SCHEMA, Reports};
pub use saved::{SavedQuery, read_sql};
pub use statement::{CopyTo, Statement, parse, parse_part};
pub use usage::near_names;
pub use views::{ViewSource, Views, created_view};
pub use walk::rewritten;
pub use written::NamedArguments;
pub use written::Writers;

use statement::visit;

/// Rewrites and plans a statement. `CREATE FUNCTION` and `DROP FUNCTION` take effect at once and return `None`.
// Boxed, or each crate that awaits it would compile DataFusion's planning again.
pub fn plan<'a>(
    state: &'a SessionState,
    statement: &'a Statement,
    parameters: &'a Parameters,
    functions: &'a TableFunctions,
) -> BoxFuture<'a, Result<Option<LogicalPlan>, SqlError>> {
    Box::pin(rewrite_and_plan(state, statement, parameters, functions, None))
}

/// As [`plan`], with the functions whose queries are written in Rust.
pub fn plan_with<'a>(
    state: &'a SessionState,
    statement: &'a Statement,
    parameters: &'a Parameters,
    functions: &'a TableFunctions,
    writers: &'a dyn Writers,
) -> BoxFuture<'a, Result<Option<LogicalPlan>, SqlError>> {
    Box::pin(rewrite_and_plan(state, statement, parameters, functions, Some(writers)))
}

/// Plans perfql's own SQL with none of the rewrites.
// DataFusion's planner is generic, so a direct call would compile all of it again in the caller's crate.
pub fn plan_unchanged<'a>(
    state: &'a SessionState,
    text: &'a str,
) -> BoxFuture<'a, datafusion::error::Result<LogicalPlan>> {
    Box::pin(state.create_logical_plan(text))
}

async fn rewrite_and_plan(
    state: &SessionState,
    statement: &Statement,
    parameters: &Parameters,
    functions: &TableFunctions,
    writers: Option<&dyn Writers>,
) -> Result<Option<LogicalPlan>, SqlError> {
    let described = reports::described_report(statement, state)?;
    let statement = described.as_ref().unwrap_or(statement);
    limits::check_stack(&statement.extent, statement.stack_bytes())?;
    let Some(mut tree) = statement.tree().cloned() else { return functions.apply(statement).map(|()| None) };
    visit(&mut tree, &mut parameters.binder(statement))?;
    let mut expander = expander::Expander::new(state, functions, writers, statement, parameters);
    visit(&mut tree, &mut expander)?;
    while expander.write_queries().await? {
        visit(&mut tree, &mut expander)?;
    }
    let called = expander.into_called();
    if !called.is_empty() {
        let mut depth = limits::DepthCheck::new(&statement.extent);
        visit(&mut tree, &mut depth)?;
        limits::check_stack(&statement.extent, depth.stack_bytes())?;
    }
    visit(&mut tree, &mut query_table::NameTables(statement))?;
    visit(&mut tree, &mut spelled_numbers::KeepSpellings)?;
    visit(&mut tree, &mut nested_with::RenameInner::default())?;
    visit(&mut tree, &mut dialect::Translate(statement))?;
    visit(&mut tree, &mut using::Mark)?;
    let mut files = files::NamedFiles::default();
    visit(&mut tree, &mut files)?;
    let (relations, mut planner) = (relations::Relations::new(files.open(state, statement).await?), state.clone());
    let planned = async {
        planner.register_relation_planner(Arc::new(relations))?;
        planner.statement_to_plan(tree).await
    };
    match planned.await {
        Ok(plan) => Ok(Some(plan)),
        Err(cause) => Err(planning_error::explain(cause, state, statement, &called, functions, writers)),
    }
}

fn visit_node(node: &mut dyn walk::Node, visitor: &mut dyn VisitorMut<Break = SqlError>) -> Result<(), SqlError> {
    walk::walk(node, visitor).break_value().map_or(Ok(()), Err)
}

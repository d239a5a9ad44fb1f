//! Replaces the calls of table functions and reports by their queries.

use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{Expr, FunctionArg, ObjectName, TableFactor, VisitorMut};

use super::clauses::alias_of;
use super::error::SqlError;
use super::functions::{TableFunction, TableFunctions};
use super::limits::{DepthCheck, check_stack};
use super::parameters::Parameters;
use super::reports::report_name;
use super::statement::{Statement, normalized};
use super::visit_node;
use super::written::{Call, MAX_WRITTEN_CALLS, Writers};

/// How deep functions may call functions.
const MAX_CALL_DEPTH: usize = 16;

/// How many expressions the calls of one statement may expand to. A function that calls another twice doubles them.
const MAX_EXPANSION: usize = 100_000;

/// Generating a query in Rust is async, and a visitor cannot await. So the expander lists such a call in `unwritten`,
/// and expands it on a later visit, after `write_queries`.
pub(super) struct Expander<'a> {
    state: &'a SessionState,
    functions: &'a TableFunctions,
    writers: Option<&'a dyn Writers>,
    parameters: &'a Parameters,
    callers: Vec<Statement>,
    called: Vec<TableFunction>,
    unwritten: Vec<Call>,
    written: Vec<(Call, TableFunction)>,
    size: usize,
}

impl<'a> Expander<'a> {
    pub fn new(
        state: &'a SessionState,
        functions: &'a TableFunctions,
        writers: Option<&'a dyn Writers>,
        statement: &Statement,
        parameters: &'a Parameters,
    ) -> Self {
        let (callers, called, unwritten, written) = (vec![statement.clone()], Vec::new(), Vec::new(), Vec::new());
        Self { state, functions, writers, parameters, callers, called, unwritten, written, size: 0 }
    }

    /// Generates the queries that the last visit lacked. Returns whether there were any.
    pub async fn write_queries(&mut self) -> Result<bool, SqlError> {
        let Some(writers) = self.writers.filter(|_| !self.unwritten.is_empty()) else { return Ok(false) };
        if self.written.len() + self.unwritten.len() > MAX_WRITTEN_CALLS {
            let name = &self.unwritten[0].function;
            return Err(
                self.callers[0].error(format!("a statement may call {name}() at most {MAX_WRITTEN_CALLS} times"))
            );
        }
        for call in std::mem::take(&mut self.unwritten) {
            let statement = call.write(writers, self.state).await?;
            let function = TableFunction::of_query(&call.function, statement.clone(), &[])
                .ok_or_else(|| statement.error("this is not a query"))?;
            self.written.push((call, function));
        }
        Ok(true)
    }

    pub fn into_called(self) -> Vec<TableFunction> {
        self.called
    }

    fn caller(&self) -> &Statement {
        &self.callers[self.callers.len() - 1]
    }

    /// The function or report that a table name refers to, with the arguments that are still to be bound.
    fn find<'t>(
        &mut self,
        name: &ObjectName,
        arguments: Option<&'t [FunctionArg]>,
    ) -> Result<Option<(TableFunction, &'t [FunctionArg])>, SqlError> {
        if let Some(report) = report_name(name, self.state) {
            return Ok(Some((self.functions.report(report, self.caller())?, arguments.unwrap_or_default())));
        }
        let ([name], Some(arguments)) = (name.0.as_slice(), arguments) else { return Ok(None) };
        let Some(name) = name.as_ident() else { return Ok(None) };
        let function = normalized(name);
        if let Some(defined) = self.functions.get(&function)? {
            return Ok(Some((defined, arguments)));
        }
        let is_this = |call: &Call| call.function == function && call.arguments == arguments;
        if let Some((_, written)) = self.written.iter().find(|(call, _)| is_this(call)) {
            return Ok(Some((written.clone(), &[])));
        }
        if self.writers.is_some_and(|writers| writers.has(&function)) && !self.unwritten.iter().any(is_this) {
            let (name, arguments, caller) = (name.clone(), arguments.to_vec(), self.caller().clone());
            self.unwritten.push(Call { function, name, arguments, caller });
        }
        Ok(None)
    }

    fn expand(&mut self, table: &mut TableFactor) -> Result<(), SqlError> {
        let TableFactor::Table { name, alias, args, .. } = table else { return Ok(()) };
        let Some((function, arguments)) = self.find(name, args.as_ref().map(|args| &args.args[..]))? else {
            return Ok(());
        };
        let Some(own_name) = name.0.last().and_then(|part| part.as_ident()) else { return Ok(()) };

        let caller = self.caller();
        if self.callers.len() > MAX_CALL_DEPTH {
            let message = format!("functions call each other more than {MAX_CALL_DEPTH} deep");
            return Err(caller.error_at(own_name.span, message).advise("for recursion, use WITH RECURSIVE"));
        }
        let mut binder = self.parameters.binder(function.statement());
        binder.arguments = function.match_arguments(arguments).map_err(|problem| {
            caller
                .error_at(own_name.span, format!("{name} {problem}"))
                .advise(format!("call it as {}", function.signature()))
        })?;
        check_stack(&function.statement().extent, function.statement().stack_bytes())?;
        let mut subquery = Box::new(function.body().clone());
        visit_node(&mut subquery, &mut binder)?;
        visit_node(&mut subquery, &mut DepthCheck::new(&function.statement().extent))?;

        self.callers.push(function.statement().clone());
        self.called.push(function.clone());
        visit_node(&mut subquery, self)?;
        self.callers.pop();

        let alias = alias.take().unwrap_or_else(|| alias_of(own_name.clone()));
        *table = TableFactor::Derived { lateral: false, subquery, alias: Some(alias), sample: None };
        Ok(())
    }

    fn grow(&mut self, size: usize) -> ControlFlow<SqlError> {
        self.size += if self.callers.len() > 1 { size } else { 0 };
        if self.size <= MAX_EXPANSION {
            return ControlFlow::Continue(());
        }
        ControlFlow::Break(
            self.callers[0].error(format!("the function calls expand to over {MAX_EXPANSION} expressions")),
        )
    }
}

impl VisitorMut for Expander<'_> {
    type Break = SqlError;

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<SqlError> {
        self.grow(50)?;
        self.expand(table).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    fn post_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<SqlError> {
        self.grow(1)
    }
}

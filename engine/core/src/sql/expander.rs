//! Replaces the calls of table functions by their bodies.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Ident, TableAlias, TableFactor, VisitorMut};

use super::error::SqlError;
use super::functions::{TableFunction, TableFunctions};
use super::limits::{DepthCheck, check_stack};
use super::parameters::Parameters;
use super::statement::{Statement, normalized, visit_node};

/// How deep functions may call functions.
const MAX_CALL_DEPTH: usize = 16;

/// How many expressions the calls of one statement may expand to. A function that calls another twice doubles them.
const MAX_EXPANSION: usize = 100_000;

pub(super) struct Expander<'a> {
    functions: &'a TableFunctions,
    parameters: &'a Parameters,
    callers: Vec<Statement>,
    called: Vec<TableFunction>,
    size: usize,
}

impl<'a> Expander<'a> {
    pub fn new(functions: &'a TableFunctions, statement: &Statement, parameters: &'a Parameters) -> Self {
        Self { functions, parameters, callers: vec![statement.clone()], called: Vec::new(), size: 0 }
    }

    pub fn into_called(self) -> Vec<TableFunction> {
        self.called
    }

    fn expand(&mut self, table: &mut TableFactor) -> Result<(), SqlError> {
        let TableFactor::Table { name, alias, args, .. } = table else { return Ok(()) };
        let ([name], Some(args)) = (name.0.as_slice(), args) else { return Ok(()) };
        let Some(name) = name.as_ident() else { return Ok(()) };
        let Some(function) = self.functions.get(&normalized(name))? else { return Ok(()) };

        let caller = &self.callers[self.callers.len() - 1];
        if self.callers.len() > MAX_CALL_DEPTH {
            let message = format!("functions call each other more than {MAX_CALL_DEPTH} deep");
            return Err(caller.error_at(name.span, message).advise("for recursion, use WITH RECURSIVE"));
        }
        let mut binder = self.parameters.binder(function.statement());
        binder.arguments = function.match_arguments(&args.args).map_err(|problem| {
            caller
                .error_at(name.span, format!("{name} {problem}"))
                .advise(format!("call it as {}", function.signature()))
        })?;
        check_stack(function.statement(), function.statement().stack_bytes())?;
        let mut subquery = Box::new(function.body().clone());
        visit_node(&mut subquery, &mut binder)?;
        visit_node(&mut subquery, &mut DepthCheck::new(function.statement()))?;

        self.callers.push(function.statement().clone());
        self.called.push(function.clone());
        visit_node(&mut subquery, self)?;
        self.callers.pop();

        let alias = alias.take().unwrap_or_else(|| alias_of(name.clone()));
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

pub(super) fn alias_of(name: Ident) -> TableAlias {
    TableAlias { explicit: true, name, columns: Vec::new(), at: None }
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

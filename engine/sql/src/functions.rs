//! Table functions that are written in SQL. A call is replaced by the body, as a subquery, so the optimizer sees
//! through it.
//!
//! ```sql
//! CREATE FUNCTION hot(command TEXT, n BIGINT DEFAULT 5) RETURNS TABLE AS
//! SELECT symbol, count(*) FROM samples WHERE comm = $command GROUP BY 1 ORDER BY 2 DESC LIMIT $n
//! ```

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::sql::parser::Statement as Tree;
use datafusion::sql::sqlparser::ast::{self, DataType, Expr, FunctionArg, FunctionArgExpr, Ident, Query};
use parking_lot::Mutex;
use perfql_queries::SqlFile;

use super::definition::{Definition, Parameter};
use super::error::SqlError;
use super::header;
use super::parameters::{cast, guessed, text};
use super::reports::{REPORT_SCHEMA, Reports};
use super::saved::SavedQuery;
use super::statement::{Body, Statement, normalized, parse};
use super::walk::walk_exprs;

/// A table function, and the statement that made it.
#[derive(Clone, Debug)]
pub struct TableFunction {
    definition: Arc<Definition>,
    statement: Statement,
}

impl TableFunction {
    /// A saved query as the function `reports.NAME`, or `None` unless it is one query.
    pub fn of_report(report: &SavedQuery) -> Result<Option<Self>, SqlError> {
        let Ok([statement]) = <[_; 1]>::try_from(parse(&report.text, Some(&report.file))?) else { return Ok(None) };
        Ok(Self::of_query(&format!("{REPORT_SCHEMA}.{}", report.name), statement, &report.header.parameters))
    }

    /// Makes a query into a function. Its parameters are `declared`, and then any other `$name` in the query.
    pub(super) fn of_query(name: &str, statement: Statement, declared: &[header::Parameter]) -> Option<Self> {
        let Tree::Statement(tree) = statement.tree()? else { return None };
        let ast::Statement::Query(body) = &**tree else { return None };
        let with_default = |declared: &header::Parameter| {
            let name = declared.name.clone();
            match (declared.default_text(), declared.default.as_deref()) {
                (Some(default), _) => {
                    Parameter { name, data_type: Some(DataType::Text), default: Some(text(&default)) }
                }
                (None, Some(null)) if null.eq_ignore_ascii_case("null") => {
                    Parameter { name, data_type: None, default: Some(Expr::value(ast::Value::Null)) }
                }
                (None, default) => Parameter { name, data_type: None, default: default.map(guessed) },
            }
        };
        let others = statement.parameter_names().iter().filter(|used| declared.iter().all(|own| own.name != **used));
        let others = others.map(|name| Parameter { name: name.clone(), data_type: None, default: None });
        let parameters = declared.iter().map(with_default).chain(others).collect();
        let definition = Definition { name: Ident::with_quote('"', name), parameters, body: body.clone() };
        Some(Self { definition: Arc::new(definition), statement })
    }

    pub fn name(&self) -> String {
        normalized(&self.definition.name)
    }

    /// The name and parameters, such as `hot(command TEXT, n BIGINT DEFAULT 5)`.
    pub fn signature(&self) -> String {
        let parameters = self.definition.parameters.iter().map(|Parameter { name, data_type, default }| {
            let data_type = data_type.as_ref().map_or("ANY".into(), DataType::to_string);
            match default {
                Some(default) => format!("{name} {data_type} DEFAULT {default}"),
                None => format!("{name} {data_type}"),
            }
        });
        format!("{}({})", self.name(), parameters.collect::<Vec<_>>().join(", "))
    }

    /// How many arguments a call needs if all are positional.
    pub fn required_arguments(&self) -> usize {
        self.definition.parameters.iter().rposition(|parameter| parameter.default.is_none()).map_or(0, |last| last + 1)
    }

    pub fn statement(&self) -> &Statement {
        &self.statement
    }

    pub(super) fn body(&self) -> &Query {
        &self.definition.body
    }

    /// The value of each parameter in a call, cast to its type.
    pub(super) fn match_arguments(&self, given: &[FunctionArg]) -> Result<BTreeMap<String, Expr>, String> {
        let parameters = &self.definition.parameters;
        let mut values = vec![None; parameters.len()];
        for (position, argument) in given.iter().enumerate() {
            let (index, value) = match argument {
                FunctionArg::Unnamed(value) if position < parameters.len() => (position, value),
                FunctionArg::Named { name, arg, .. }
                | FunctionArg::ExprNamed { name: Expr::Identifier(name), arg, .. } => {
                    let index = parameters.iter().position(|known| known.name.eq_ignore_ascii_case(&name.value));
                    (index.ok_or_else(|| format!("has no parameter {name}"))?, arg)
                }
                _ => return Err(format!("was given {} arguments", given.len())),
            };
            let FunctionArgExpr::Expr(value) = value else { return Err("takes no *".into()) };
            if let Some(column) = column_in(value) {
                return Err(format!("takes constants, not columns: write text as '{}'", column.value));
            }
            if values[index].replace(value).is_some() {
                return Err(format!("was given {} twice", parameters[index].name));
            }
        }
        let bind = |(parameter, value): (&Parameter, Option<&Expr>)| {
            let value =
                value.or(parameter.default.as_ref()).ok_or_else(|| format!("needs a value for {}", parameter.name))?;
            let value = match &parameter.data_type {
                Some(data_type) => cast(value.clone(), data_type.clone()),
                None => Expr::Nested(Box::new(value.clone())),
            };
            Ok((parameter.name.clone(), value))
        };
        parameters.iter().zip(values).map(bind).collect()
    }
}

/// The first column that `argument` names. Once inlined, it would wrongly resolve against the body's tables.
fn column_in(argument: &Expr) -> Option<Ident> {
    let mut first = None;
    let has_subquery = walk_exprs(&mut argument.clone(), &mut |expr| {
        match expr {
            Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => return ControlFlow::Break(()),
            Expr::Identifier(name) => first = first.take().or(Some(name.clone())),
            Expr::CompoundIdentifier(names) => first = first.take().or(names.last().cloned()),
            _ => {}
        }
        ControlFlow::Continue(())
    });
    first.filter(|_| has_subquery.is_continue())
}

#[derive(Debug)]
pub struct TableFunctions {
    entries: Mutex<BTreeMap<String, LazyFunction>>,
    reports: Reports,
}

#[derive(Debug)]
enum LazyFunction {
    Unparsed(SqlFile),
    Parsed(TableFunction),
}

impl TableFunctions {
    /// Each of `shipped` is parsed when it is first called.
    pub fn new(shipped: &[SqlFile]) -> Self {
        let entries = shipped.iter().map(|file| (file.name.into(), LazyFunction::Unparsed(*file))).collect();
        Self { entries: Mutex::new(entries), reports: Reports::default() }
    }

    /// The saved queries that SQL reads as `reports.NAME`.
    pub fn reports(&self) -> &Reports {
        &self.reports
    }

    /// The report `name` as a table function. Errors point into `caller`.
    pub(super) fn report(&self, name: &Ident, caller: &Statement) -> Result<TableFunction, SqlError> {
        let Some(report) = self.reports.get(&normalized(name)) else {
            let error = caller.error_at(name.span, format!("there is no report {name}"));
            return Err(error.suggest(&name.value, "reports", self.reports.all().keys().map(String::as_str)));
        };
        TableFunction::of_report(&report)?.ok_or_else(|| {
            let error =
                caller.error_at(name.span, format!("{} is not one query, so it cannot be a table", report.file));
            error.advise(format!("run it with -f {}, or put its other statements in a file of their own", report.name))
        })
    }

    pub fn names(&self) -> Vec<String> {
        self.entries.lock().keys().cloned().collect()
    }

    pub fn get(&self, name: &str) -> Result<Option<TableFunction>, SqlError> {
        let mut entries = self.entries.lock();
        let file = match entries.get(name) {
            None => return Ok(None),
            Some(LazyFunction::Parsed(function)) => return Ok(Some(function.clone())),
            Some(LazyFunction::Unparsed(file)) => *file,
        };
        let statements = parse(file.text, Some(&format!("functions/{name}.sql")))?;
        Ok(statements.into_iter().find_map(|statement| {
            let Body::CreateFunction { definition, .. } = statement.body() else { return None };
            let function = TableFunction { definition: definition.clone(), statement };
            entries.insert(name.into(), LazyFunction::Parsed(function.clone()));
            Some(function)
        }))
    }

    /// Carries out a `CREATE FUNCTION` or `DROP FUNCTION`. Any other statement changes nothing.
    pub(super) fn apply(&self, statement: &Statement) -> Result<(), SqlError> {
        match statement.body() {
            Body::CreateFunction { definition, or_replace } => self.create(statement, definition, *or_replace),
            Body::DropFunction { name, if_exists } => self.remove(statement, name, *if_exists),
            Body::Sql(_) => Ok(()),
        }
    }

    fn create(&self, statement: &Statement, definition: &Arc<Definition>, or_replace: bool) -> Result<(), SqlError> {
        let name = normalized(&definition.name);
        let mut entries = self.entries.lock();
        if !or_replace && entries.contains_key(&name) {
            let error = statement.error_at(definition.name.span, format!("there is already a function {name}"));
            return Err(error.advise("use CREATE OR REPLACE FUNCTION"));
        }
        entries.insert(
            name,
            LazyFunction::Parsed(TableFunction { definition: definition.clone(), statement: statement.clone() }),
        );
        Ok(())
    }

    fn remove(&self, statement: &Statement, name: &Ident, if_exists: bool) -> Result<(), SqlError> {
        let mut entries = self.entries.lock();
        if entries.remove(&normalized(name)).is_some() || if_exists {
            return Ok(());
        }
        let error = statement.error_at(name.span, format!("there is no table function {name}"));
        Err(error.suggest(&name.value, "table functions", entries.keys().map(String::as_str)))
    }
}

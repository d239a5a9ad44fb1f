//! What a client may ask: one statement that only reads, of a size that can be planned.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::execution::context::SQLOptions;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement as Tree;
use datafusion::sql::sqlparser::ast::{self, ObjectName, Query, Visit, Visitor};
use perfql_engine::Session;
use perfql_engine::sql::{self, Parameters, Statement};
use tonic::Status;

use crate::runner::engine_status;

pub const MAX_STATEMENT_BYTES: usize = 1 << 20;

/// Planning cannot be interrupted, and `WITH` tables that each read the last one twice double its work.
const MAX_TABLE_READS: usize = 500;

pub fn refusal() -> Status {
    Status::permission_denied("this server is read-only: it runs SELECT, EXPLAIN, DESCRIBE and SHOW")
}

pub fn parse(text: &str) -> Result<Statement, Status> {
    if text.len() > MAX_STATEMENT_BYTES {
        let message = format!("the statement is {} bytes long, and the limit is {MAX_STATEMENT_BYTES}", text.len());
        return Err(Status::invalid_argument(message));
    }
    let statements = sql::parse(text, None).map_err(|error| Status::invalid_argument(error.to_string()))?;
    let [statement] = <[_; 1]>::try_from(statements)
        .map_err(|found| Status::invalid_argument(format!("send one statement at a time, not {}", found.len())))?;
    // Planning alone would carry out CREATE FUNCTION, so this cannot wait for the plan.
    let tree = statement.tree().and_then(reading_part).ok_or_else(refusal)?;
    if tree.visit(&mut TableReads::default()).is_break() {
        return Err(Status::invalid_argument(format!(
            "the statement reads more than {MAX_TABLE_READS} tables, counting a WITH table's each time it is named"
        )));
    }
    Ok(statement)
}

/// Makes a session fit for clients. `host.*` reads this machine's sysfs, which is not what was served.
pub fn confine(session: &Session, keeps_host_tables: bool) -> anyhow::Result<()> {
    anyhow::ensure!(
        !session.options().reads_files,
        "clients could read any file of this machine; give the server a session without SessionOptions::reads_files"
    );
    let catalog = session.context().catalog(&session.context().copied_config().options().catalog.default_catalog);
    if let Some(catalog) = catalog.filter(|_| !keeps_host_tables) {
        catalog.deregister_schema("host", true)?;
    }
    Ok(())
}

/// Refuses what looks like a query but is none, such as `SELECT INTO`.
pub async fn plan(session: &Session, statement: &Statement, parameters: &Parameters) -> Result<LogicalPlan, Status> {
    let plan = session.plan(statement, parameters).await.map_err(engine_status)?;
    let options = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    options.verify_plan(&plan).map_err(|_| refusal())?;
    Ok(plan)
}

fn reading_part(tree: &Tree) -> Option<&ast::Statement> {
    match tree {
        Tree::Explain(explain) => reading_part(&explain.statement),
        Tree::Statement(statement) => Statement::is_reading(statement).then_some(statement),
        _ => None,
    }
}

/// Counts the tables that a statement reads once its `WITH` tables are written out. It breaks past the limit.
#[derive(Default)]
struct TableReads {
    names: HashMap<*const Query, String>,
    reads_of: HashMap<String, usize>,
    /// The count so far of each query that is open, innermost last.
    open: Vec<usize>,
}

impl TableReads {
    fn add(&mut self, reads: usize) -> ControlFlow<()> {
        let Some(count) = self.open.last_mut() else { return ControlFlow::Continue(()) };
        *count += reads;
        if *count > MAX_TABLE_READS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl Visitor for TableReads {
    type Break = ();

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        for table in query.with.iter().flat_map(|with| &with.cte_tables) {
            self.names.insert(&raw const *table.query, table.alias.name.value.to_lowercase());
        }
        self.open.push(0);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
        let reads = self.open.pop().unwrap_or(0).max(1);
        let Some(name) = self.names.remove(&std::ptr::from_ref(query)) else { return self.add(reads) };
        self.reads_of.entry(name).and_modify(|known| *known = reads.max(*known)).or_insert(reads);
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<()> {
        let name = name.0.last().and_then(|part| part.as_ident()).map(|name| name.value.to_lowercase());
        self.add(name.and_then(|name| self.reads_of.get(&name).copied()).unwrap_or(1))
    }
}

//! The SQL that views were defined with. DataFusion keeps only their plans.

use datafusion::sql::parser::Statement as Tree;
use datafusion::sql::sqlparser::ast::{self, ObjectName, ObjectType};
use parking_lot::Mutex;

use super::error::SqlError;
use super::parameters::Parameters;
use super::statement::{Statement, normalized, parse};
use super::visit_node;

/// The views that the user has defined in a session, in order.
///
/// A view may read the one that it replaces, as `CREATE OR REPLACE VIEW v AS SELECT *, 1 AS one FROM v` does, so
/// earlier definitions are kept.
#[derive(Debug, Default)]
pub struct Views {
    log: Mutex<Vec<ViewChange>>,
}

/// A view's name and definition. The definition is `None` after a `DROP`, or once a table has taken the name.
type ViewChange = (String, Option<(Statement, Parameters)>);

pub struct ViewSource {
    /// The `CREATE VIEW` statement, with its parameters bound.
    pub definition: ast::CreateView,
    /// How many definitions came before this one. Names in its query resolve against those alone.
    pub position: usize,
}

fn last_part(name: &ObjectName) -> Option<String> {
    name.0.last()?.as_ident().map(normalized)
}

fn sql_statement(statement: &Statement) -> Option<&ast::Statement> {
    if let Tree::Statement(tree) = statement.tree()? { Some(tree) } else { None }
}

fn view_definition(statement: &Statement) -> Option<&ast::CreateView> {
    if let ast::Statement::CreateView(view) = sql_statement(statement)? { Some(view) } else { None }
}

/// The name of the view that a statement creates, if it creates one.
pub fn created_view(statement: &Statement) -> Option<String> {
    last_part(&view_definition(statement)?.name)
}

impl Views {
    /// Logs a statement that has succeeded, if it creates, replaces or drops a view.
    pub fn record(&self, statement: &Statement, parameters: &Parameters) {
        let mut log = self.log.lock();
        match sql_statement(statement) {
            Some(ast::Statement::CreateView(view)) => {
                log.extend(last_part(&view.name).map(|name| (name, Some((statement.clone(), parameters.clone())))));
            }
            Some(ast::Statement::CreateTable(table)) if table.or_replace => {
                log.extend(last_part(&table.name).map(|name| (name, None)));
            }
            Some(ast::Statement::Drop { object_type: ObjectType::View, names, .. }) => {
                log.extend(names.iter().filter_map(last_part).map(|name| (name, None)));
            }
            _ => {}
        }
    }

    /// The statement with which the user created a view.
    pub fn own(&self, name: &str) -> Option<Statement> {
        let log = self.log.lock();
        log.iter().rfind(|(defined, _)| defined == name)?.1.as_ref().map(|(statement, _)| statement.clone())
    }

    /// The user's view of this name, or else the shipped one. With `position`, only that many definitions count.
    pub fn source(&self, name: &str, position: Option<usize>) -> Result<Option<ViewSource>, SqlError> {
        let log = self.log.lock();
        let earlier = &log[..position.unwrap_or(log.len())];
        let own = earlier.iter().enumerate().rfind(|(_, (defined, _))| defined == name);
        if let Some((position, (_, Some((statement, parameters))))) = own {
            let mut definition = view_definition(statement).expect("only views are logged").clone();
            visit_node(&mut definition.query, &mut parameters.binder(statement))?;
            return Ok(Some(ViewSource { definition, position }));
        }
        let Some(view) = perfql_queries::VIEWS.iter().find(|view| view.name == name) else { return Ok(None) };
        let statements = parse(view.text, Some(&format!("views/{name}.sql")))?;
        let definition = statements.iter().find_map(view_definition).cloned();
        Ok(definition.map(|definition| ViewSource { definition, position: 0 }))
    }
}

//! Saved queries as tables: `reports.NAME` and `reports.NAME(top => 5)`.

use std::collections::BTreeMap;

use datafusion::execution::SessionState;
use datafusion::sql::parser::Statement as Tree;
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName};
use parking_lot::Mutex;

use super::error::SqlError;
use super::saved::SavedQuery;
use super::statement::{Statement, normalized, parse};

/// The schema name in `reports.NAME`.
pub const REPORT_SCHEMA: &str = "reports";

/// The reports of a session. A user's report shadows a shipped one of the same name.
#[derive(Debug, Default)]
pub struct Reports {
    own: Mutex<BTreeMap<String, SavedQuery>>,
}

impl Reports {
    pub fn add(&self, report: SavedQuery) {
        self.own.lock().insert(report.name.clone(), report);
    }

    pub fn all(&self) -> BTreeMap<String, SavedQuery> {
        SavedQuery::shipped().map(|report| (report.name.clone(), report)).chain(self.own.lock().clone()).collect()
    }

    /// The report that SQL calls `name`. A file called `My-Report.sql` is also `my_report`.
    pub(super) fn get(&self, name: &str) -> Option<SavedQuery> {
        let own = self.own.lock();
        let spelled_alike = || own.values().find(|report| report.name.to_lowercase().replace(['-', ' '], "_") == name);
        let shipped = || perfql_queries::REPORTS.iter().find(|file| file.name == name).map(SavedQuery::of_shipped);
        own.get(name).or_else(spelled_alike).cloned().or_else(shipped)
    }
}

/// The last part of `[catalog.]reports.NAME`, unless the user has a real table of that name.
pub(super) fn report_name<'a>(name: &'a ObjectName, state: &SessionState) -> Option<&'a Ident> {
    let catalog = &state.config_options().catalog.default_catalog;
    let parts: Vec<&Ident> = name.0.iter().filter_map(|part| part.as_ident()).collect();
    let (schema, report) = match parts[..] {
        [schema, report] => (schema, report),
        [named, schema, report] if normalized(named) == *catalog => (schema, report),
        _ => return None,
    };
    let real_schema = state.catalog_list().catalog(catalog).and_then(|catalog| catalog.schema(REPORT_SCHEMA));
    let is_real = real_schema.is_some_and(|schema| schema.table_exist(&normalized(report)));
    (normalized(schema) == REPORT_SCHEMA && !is_real).then_some(report)
}

/// DataFusion describes only tables, so `DESCRIBE reports.NAME` becomes `DESCRIBE SELECT * FROM reports.NAME`.
pub(super) fn described_report(statement: &Statement, state: &SessionState) -> Result<Option<Statement>, SqlError> {
    if let Some(Tree::Statement(tree)) = statement.tree()
        && let ast::Statement::ExplainTable { table_name, .. } = &**tree
        && report_name(table_name, state).is_some()
    {
        return Ok(parse(&format!("DESCRIBE SELECT * FROM {table_name}"), statement.file())?.pop());
    }
    Ok(None)
}

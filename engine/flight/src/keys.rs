//! The keys of the built-in tables, from which BI tools offer joins.

use std::iter::{once, repeat_n};
use std::sync::Arc;

use arrow_flight::sql::{CommandGetPrimaryKeys, UpdateDeleteRules};
use datafusion::arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray, UInt8Array};
use perfql_engine::Session;
use tonic::Status;

use super::catalog::defaults;
use perfql_serving::status;

/// Every key starts with `profile`.
const PRIMARY: &[(&str, &[&str])] = &[
    ("branch_stacks", &["branch_stack_id"]),
    ("events", &["event"]),
    ("frames", &["stack_id", "depth"]),
    ("profiles", &[]),
    ("records", &["seq"]),
    ("samples", &["seq", "event"]),
    ("stacks", &["stack_id"]),
    ("switches", &["seq"]),
    ("threads", &["utid"]),
];

/// A table, and one whose primary key it holds under the same column names.
const FOREIGN: &[(&str, &str)] = &[
    ("events", "profiles"),
    ("frames", "stacks"),
    ("samples", "branch_stacks"),
    ("samples", "events"),
    ("samples", "profiles"),
    ("samples", "stacks"),
    ("samples", "threads"),
    ("switches", "threads"),
    ("threads", "profiles"),
];

/// A catalog, a schema and a table. What is left out matches any.
type TableName = (Option<String>, Option<String>, String);

/// Each column of a table's primary key, numbered from 1.
fn key_of(table: &str) -> Vec<(&'static str, i32)> {
    let key = PRIMARY.iter().filter(|(name, _)| *name == table);
    key.flat_map(|(_, columns)| once("profile").chain(columns.iter().copied())).zip(1..).collect()
}

fn is_named(session: &Session, table: &str, (catalog, schema, name): &TableName) -> bool {
    let (default_catalog, default_schema) = defaults(session);
    name == table
        && catalog.as_ref().is_none_or(|catalog| *catalog == default_catalog)
        && schema.as_ref().is_none_or(|schema| *schema == default_schema)
}

fn texts(cells: impl Iterator<Item: AsRef<str>>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(cells.collect::<Vec<_>>()))
}

pub(super) fn primary(session: &Session, request: &CommandGetPrimaryKeys) -> Result<RecordBatch, Status> {
    let (table, (catalog, schema)) = (&request.table, defaults(session));
    let is_here = is_named(session, table, &(request.catalog.clone(), request.db_schema.clone(), table.clone()));
    let key = if is_here { key_of(table) } else { Vec::new() };
    let all = |text: &str| texts(repeat_n(text, key.len()));
    RecordBatch::try_from_iter_with_nullable([
        ("catalog_name", all(&catalog), true),
        ("db_schema_name", all(&schema), true),
        ("table_name", all(table), false),
        ("column_name", texts(key.iter().map(|(column, _)| column)), false),
        ("key_name", all(&format!("{table}_key")), true),
        ("key_sequence", Arc::new(Int32Array::from_iter_values(key.iter().map(|(_, number)| *number))), false),
    ])
    .map_err(status)
}

/// The foreign keys that lead to the table `parent` from the table `child`. `None` is any table.
pub(super) fn foreign(
    session: &Session,
    parent: Option<TableName>,
    child: Option<TableName>,
) -> Result<RecordBatch, Status> {
    struct Row {
        child: &'static str,
        parent: &'static str,
        column: &'static str,
        number: i32,
    }
    let fits = |table, wanted: &Option<TableName>| wanted.as_ref().is_none_or(|name| is_named(session, table, name));
    let rows: Vec<Row> = FOREIGN
        .iter()
        .filter(|(from, to)| fits(from, &child) && fits(to, &parent))
        .flat_map(|&(child, parent)| {
            key_of(parent).into_iter().map(move |(column, number)| Row { child, parent, column, number })
        })
        .collect();
    let (catalog, schema) = defaults(session);
    let all = |text: &str| texts(repeat_n(text, rows.len()));
    let no_action: ArrayRef = Arc::new(UInt8Array::from_value(UpdateDeleteRules::NoAction as u8, rows.len()));
    RecordBatch::try_from_iter_with_nullable([
        ("pk_catalog_name", all(&catalog), true),
        ("pk_db_schema_name", all(&schema), true),
        ("pk_table_name", texts(rows.iter().map(|row| row.parent)), false),
        ("pk_column_name", texts(rows.iter().map(|row| row.column)), false),
        ("fk_catalog_name", all(&catalog), true),
        ("fk_db_schema_name", all(&schema), true),
        ("fk_table_name", texts(rows.iter().map(|row| row.child)), false),
        ("fk_column_name", texts(rows.iter().map(|row| row.column)), false),
        ("key_sequence", Arc::new(Int32Array::from_iter_values(rows.iter().map(|row| row.number))), false),
        ("fk_key_name", texts(rows.iter().map(|row| format!("{}_to_{}", row.child, row.parent))), true),
        ("pk_key_name", texts(rows.iter().map(|row| format!("{}_key", row.parent))), true),
        ("update_rule", no_action.clone(), false),
        ("delete_rule", no_action, false),
    ])
    .map_err(status)
}

//! Catalogs, schemas and tables, as a BI tool browses them.

use std::collections::{BTreeSet, HashMap};

use arrow_flight::sql::{CommandGetCatalogs, CommandGetDbSchemas, CommandGetTableTypes, CommandGetTables};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, Schema};
use perfql_engine::Session;
use tonic::Status;

use perfql_engine::describe::{Kind, Relation, relations, reports};

use super::encoding::sent_schema;

const TABLE: &str = "TABLE";
/// The standard's name for it, by which some tools ask.
const BASE_TABLE: &str = "BASE TABLE";
const VIEW: &str = "VIEW";

/// The catalog and schema of a table that is named without them.
pub(super) fn defaults(session: &Session) -> (String, String) {
    let config = session.context().copied_config();
    let options = &config.options().catalog;
    (options.default_catalog.clone(), options.default_schema.clone())
}

/// The public tables, views and reports, each with its schema's name and its own.
fn listed(session: &Session) -> Result<Vec<(String, String, Relation)>, Status> {
    let (_, default_schema) = defaults(session);
    let relations = relations(session).map_err(|error| Status::internal(error.to_string()))?;
    let named = relations.into_iter().chain(reports(session)).filter(|relation| relation.is_table).map(|relation| {
        let (schema, table) = relation.name.split_once('.').unwrap_or((&default_schema, &relation.name));
        (schema.to_owned(), table.to_owned(), relation)
    });
    Ok(named.collect())
}

pub(super) fn catalogs(session: &Session, request: CommandGetCatalogs) -> Result<RecordBatch, Status> {
    let mut rows = request.into_builder();
    rows.append(defaults(session).0);
    Ok(rows.build()?)
}

pub(super) fn schemas(session: &Session, request: CommandGetDbSchemas) -> Result<RecordBatch, Status> {
    let (mut rows, (catalog, _)) = (request.into_builder(), defaults(session));
    for schema in listed(session)?.into_iter().map(|(schema, ..)| schema).collect::<BTreeSet<_>>() {
        rows.append(&catalog, schema);
    }
    Ok(rows.build()?)
}

pub(super) fn table_types(request: CommandGetTableTypes) -> Result<RecordBatch, Status> {
    let mut rows = request.into_builder();
    rows.append(TABLE);
    rows.append(VIEW);
    Ok(rows.build()?)
}

pub(super) async fn tables(
    session: Session,
    request: CommandGetTables,
    wants_decimals: bool,
) -> Result<RecordBatch, Status> {
    let (catalog, _) = defaults(&session);
    let mut rows = request.clone().into_builder();
    let table_kind = if request.table_types.iter().any(|kind| kind == BASE_TABLE) { BASE_TABLE } else { TABLE };
    for (schema, table, relation) in listed(&session)? {
        let kind = if relation.kind == Kind::Table { table_kind } else { VIEW };
        // Columns take planning, and tools ask for them one table at a time, so the filters are tried first.
        let mut trial = request.clone().into_builder();
        trial.append(&catalog, &schema, &table, kind, &Schema::empty())?;
        let is_wanted = request.include_schema && trial.build()?.num_rows() > 0;
        let columns = if is_wanted { columns(&session, &relation, wants_decimals).await } else { Ok(Schema::empty()) };
        let columns = match columns {
            Ok(columns) => columns,
            // A report is not planned until it is read, and a broken one must not hide the other tables.
            Err(_) if relation.kind == Kind::Report => Schema::empty(),
            Err(error) => return Err(Status::internal(format!("{}: {error}", relation.name))),
        };
        rows.append(&catalog, schema, table, kind, &columns)?;
    }
    Ok(rows.build()?)
}

/// As a query would send them, with the SQL type and the meaning that JDBC shows.
async fn columns(session: &Session, relation: &Relation, wants_decimals: bool) -> anyhow::Result<Schema> {
    let schema = sent_schema(relation.schema(session).await?.as_ref(), wants_decimals);
    let fields = schema.fields().iter().zip(relation.columns(session).await?).map(|(field, [_, sql_type, meaning])| {
        let sql_type = if wants_decimals { sql_type.replace("BIGINT UNSIGNED", "DECIMAL") } else { sql_type };
        let facts = [("TYPE_NAME", sql_type), ("REMARKS", meaning), ("IS_READ_ONLY", "1".into())];
        let metadata = facts.map(|(key, value)| (format!("ARROW:FLIGHT:SQL:{key}"), value));
        Field::clone(field).with_metadata(HashMap::from(metadata))
    });
    Ok(Schema::new(fields.collect::<Vec<_>>()))
}

//! Lists the tables, views and functions that SQL can name, with their documentation.

use std::collections::BTreeMap;

use anyhow::Result;
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::logical_expr::Documentation;
use datafusion::sql::sqlparser::ast::Ident;

use crate::session::Session;
use perfql_sql::{self as sql, Header, Parameters, TableFunction};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Table,
    View,
    TableFunction,
    /// A saved query that consists of a single query, readable as `reports.NAME`.
    Report,
}

/// Something that can follow `FROM`.
pub struct Relation {
    pub name: String,
    pub kind: Kind,
    /// The name, with a function's parameters.
    pub signature: String,
    pub header: Header,
    /// Whether a query can read it by its name alone.
    pub is_table: bool,
    /// SQL that names this relation in FROM, with NULL for required arguments. `None` if its columns depend on them.
    call: Option<String>,
}

impl Relation {
    fn new(name: String, kind: Kind, header: Header) -> Self {
        let call =
            name.splitn(2, '.').map(|part| Ident::with_quote('"', part).to_string()).collect::<Vec<_>>().join(".");
        Self { signature: name.clone(), call: Some(call), name, kind, header, is_table: kind != Kind::TableFunction }
    }

    fn of_function(function: &TableFunction, kind: Kind, header: Header) -> Self {
        let mut relation = Self::new(function.name(), kind, header);
        relation.call =
            relation.call.map(|name| format!("{name}({})", vec!["NULL"; function.required_arguments()].join(", ")));
        relation.is_table &= function.required_arguments() == 0;
        Self { signature: function.signature(), ..relation }
    }

    pub async fn schema(&self, session: &Session) -> Result<SchemaRef> {
        let Some(call) = &self.call else { return Ok(Schema::empty().into()) };
        let statements = sql::parse(&format!("SELECT * FROM {call}"), None)?;
        Ok(session.plan(&statements[0], &Parameters::default()).await?.schema().inner().clone())
    }

    /// Each column's name, type and meaning. The types come from the plan, so they cannot go stale.
    pub async fn columns(&self, session: &Session) -> Result<Vec<[String; 3]>> {
        let schema = self.schema(session).await?;
        let columns = schema.fields().iter().map(|field| {
            [
                field.name().clone(),
                sql_type(field.data_type()),
                self.header.meaning(field.name()).unwrap_or_default().into(),
            ]
        });
        Ok(columns.collect())
    }
}

/// The public tables, views and table functions.
pub fn relations(session: &Session) -> Result<Vec<Relation>> {
    let tables = session.tables();
    let mut relations = Vec::new();
    for name in table_names(session) {
        let own = session.views().own(&name).map(|statement| statement.comment());
        let shipped = perfql_queries::VIEWS.iter().find(|view| view.name == name).map(|view| view.text);
        relations.push(match (own.as_deref().or(shipped), tables.iter().find(|table| table.name == name)) {
            (Some(text), _) => Relation::new(name, Kind::View, Header::parse(text)),
            (None, Some(table)) => {
                let columns =
                    table.columns.iter().map(|column| (column.name.to_string(), column.description.to_string()));
                let header = Header {
                    description: table.description.to_string(),
                    columns: columns.collect(),
                    ..Default::default()
                };
                Relation::new(name, Kind::Table, header)
            }
            (None, None) => Relation::new(name, Kind::Table, Header::default()),
        });
    }
    for name in session.table_functions().names().into_iter().filter(|name| !name.starts_with('_')) {
        let Some(function) = session.table_functions().get(&name)? else { continue };
        let header = Header::parse(&function.statement().comment());
        relations.push(Relation::of_function(&function, Kind::TableFunction, header));
    }
    for (name, writer) in session.writers() {
        let relation = Relation::new(name, Kind::TableFunction, writer.header());
        relations.push(Relation {
            call: None,
            signature: format!("{}(name => value, ...)", relation.name),
            ..relation
        });
    }
    relations.sort_by_key(|relation| {
        (relation.kind, relation.name != "samples", relation.name.contains('.'), relation.name.clone())
    });
    Ok(relations)
}

/// The reports that can be read as `reports.NAME`.
pub fn reports(session: &Session) -> Vec<Relation> {
    let relation = |report| {
        let function = TableFunction::of_report(&report).ok()??;
        Some(Relation::of_function(&function, Kind::Report, report.header))
    };
    session.table_functions().reports().all().into_values().filter_map(relation).collect()
}

fn table_names(session: &Session) -> Vec<String> {
    let config = session.context().copied_config();
    let defaults = &config.options().catalog;
    let Some(catalog) = session.context().catalog(&defaults.default_catalog) else { return Vec::new() };
    let mut names = Vec::new();
    for schema in catalog.schema_names() {
        let prefix = if schema == defaults.default_schema { String::new() } else { format!("{schema}.") };
        let tables = catalog.schema(&schema).map(|schema| schema.table_names()).unwrap_or_default();
        names
            .extend(tables.into_iter().filter(|table| !table.starts_with('_')).map(|table| format!("{prefix}{table}")));
    }
    names.sort_by_key(|name| (name.contains('.'), name.clone()));
    names
}

/// The public scalar, aggregate and window functions, including DataFusion's.
pub fn functions(session: &Session) -> BTreeMap<String, Option<Documentation>> {
    let state = session.context().state();
    let scalar = state.scalar_functions().iter().map(|(name, function)| (name, function.documentation()));
    let aggregate = state.aggregate_functions().iter().map(|(name, function)| (name, function.documentation()));
    let window = state.window_functions().iter().map(|(name, function)| (name, function.documentation()));
    let public = scalar.chain(aggregate).chain(window).filter(|(name, _)| !name.starts_with('_'));
    public.map(|(name, documentation)| (name.clone(), documentation.cloned())).collect()
}

/// The unit of a numeric column, inferred from its name or, for a percentage, from its description.
pub fn unit(name: &str, sql_type: &str, meaning: &str) -> Option<&'static str> {
    let is = |names: &str| names.split(' ').any(|known| known == name);
    let ends_with = |words: &str| words.split(' ').any(|word| name.rsplit('_').next() == Some(word));
    let meaning = meaning.to_lowercase();
    let says_percent = ["percent ", "its percent", "the percent"].iter().any(|start| meaning.starts_with(start));
    if !["BIGINT", "DOUBLE"].contains(&sql_type) {
        None
    } else if says_percent || ends_with("percent") || is("latency_children latency_self delta latency_delta") {
        Some("%")
    } else if ends_with("period") || is("latency latency_change") || ends_with("wall") && meaning.contains("latenc") {
        Some("ns for clocks, else events")
    } else if ends_with("time")
        || is("elapsed duration wall on_cpu off_cpu preempted blocked busy serial old_mean new_mean")
    {
        Some("ns")
    } else if ends_with("kib") {
        Some("KiB")
    } else if ends_with("size") || name.ends_with("symbol_offset") {
        Some("bytes")
    } else {
        None
    }
}

fn sql_type(data_type: &DataType) -> String {
    match data_type {
        DataType::Boolean => "BOOLEAN".into(),
        DataType::Int8 => "TINYINT".into(),
        DataType::Int16 => "SMALLINT".into(),
        DataType::Int32 => "INT".into(),
        DataType::Int64 => "BIGINT".into(),
        DataType::UInt32 => "INT UNSIGNED".into(),
        DataType::UInt64 => "BIGINT UNSIGNED".into(),
        DataType::Float64 => "DOUBLE".into(),
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => "TEXT".into(),
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => "BYTEA".into(),
        DataType::Timestamp(..) => "TIMESTAMP".into(),
        DataType::Dictionary(_, values) => sql_type(values),
        DataType::List(item) | DataType::LargeList(item) | DataType::ListView(item) => {
            format!("{}[]", sql_type(item.data_type()))
        }
        DataType::Struct(_) => "STRUCT".into(),
        DataType::Map(..) => "MAP".into(),
        other => other.to_string(),
    }
}

//! What there is to name in SQL, and what each thing says about itself.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::logical_expr::Documentation;
use datafusion::sql::sqlparser::ast;
use perfql_engine::Session;
use perfql_engine::sql::{self, Parameters};

use crate::app::App;
use crate::messages::did_you_mean;
use crate::saved::{Header, listing};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Table,
    View,
    TableFunction,
}

/// Something that can follow `FROM`.
pub struct Relation {
    pub name: String,
    pub kind: Kind,
    /// The name, with a function's parameters.
    pub signature: String,
    pub header: Header,
    /// It as it can follow `FROM`, with NULL for each argument that it needs.
    call: String,
}

impl Relation {
    fn new(name: String, kind: Kind, header: Header) -> Self {
        let call =
            name.split('.').map(|part| ast::Ident::with_quote('"', part).to_string()).collect::<Vec<_>>().join(".");
        Self { signature: name.clone(), call, name, kind, header }
    }

    pub async fn schema(&self, session: &Session) -> Result<SchemaRef> {
        let statements = sql::parse(&format!("SELECT * FROM {}", self.call), None)?;
        Ok(session.plan(&statements[0], &Parameters::default()).await?.schema().inner().clone())
    }

    /// Each column's name, type and meaning. The types come from the plan, so they cannot go stale.
    pub async fn columns(&self, session: &Session) -> Result<Vec<[String; 3]>> {
        let schema = self.schema(session).await?;
        let columns = schema.fields().iter().map(|field| {
            let documented = self.header.columns.iter().find(|(name, _)| name == field.name());
            [
                field.name().clone(),
                sql_type(field.data_type()),
                documented.map(|(_, meaning)| meaning.clone()).unwrap_or_default(),
            ]
        });
        Ok(columns.collect())
    }
}

/// The public tables, views and table functions.
pub fn relations(app: &App) -> Result<Vec<Relation>> {
    let tables = app.session.tables();
    let mut relations = Vec::new();
    for name in table_names(&app.session) {
        let own = app.own_view(&name).map(|statement| statement.comment());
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
    for name in app.session.table_functions().names().into_iter().filter(|name| !name.starts_with('_')) {
        let Some(function) = app.session.table_functions().get(&name)? else { continue };
        let mut relation = Relation::new(name, Kind::TableFunction, Header::parse(&function.statement().comment()));
        relation.call += &format!("({})", vec!["NULL"; function.required_arguments()].join(", "));
        relations.push(Relation { signature: function.signature(), ..relation });
    }
    relations.sort_by_key(|relation| (relation.kind, relation.name != "samples"));
    Ok(relations)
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

/// The public scalar, aggregate and window functions, DataFusion's too.
pub fn functions(session: &Session) -> BTreeMap<String, Option<Documentation>> {
    let state = session.context().state();
    let scalar = state.scalar_functions().iter().map(|(name, function)| (name, function.documentation()));
    let aggregate = state.aggregate_functions().iter().map(|(name, function)| (name, function.documentation()));
    let window = state.window_functions().iter().map(|(name, function)| (name, function.documentation()));
    let public = scalar.chain(aggregate).chain(window).filter(|(name, _)| !name.starts_with('_'));
    public.map(|(name, documentation)| (name.clone(), documentation.cloned())).collect()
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

/// For `.tables`.
pub fn table_listing(app: &App) -> Result<RecordBatch> {
    let row = |relation: Relation| {
        let kind = ["table", "view", "function"][relation.kind as usize];
        [relation.name, kind.into(), relation.header.summary().into()]
    };
    listing(["name", "kind", "description"], &relations(app)?.into_iter().map(row).collect::<Vec<_>>())
}

/// For `.schema`: the columns of one table in full, or the names of every table's.
pub async fn column_listing(app: &App, table: Option<&str>) -> Result<RecordBatch> {
    let relations = relations(app)?;
    let Some(table) = table else {
        let mut rows = Vec::new();
        for relation in &relations {
            let columns = relation.columns(&app.session).await.unwrap_or_default();
            rows.extend(columns.into_iter().map(|[name, data_type, _]| [relation.name.clone(), name, data_type]));
        }
        return listing(["table", "column", "type"], &rows);
    };
    let Some(relation) = relations.iter().find(|relation| relation.name.eq_ignore_ascii_case(table)) else {
        bail!("there is no table {table}{}", did_you_mean(table, relations.iter().map(|known| known.name.as_str())));
    };
    listing(["column", "type", "meaning"], &relation.columns(&app.session).await?)
}

//! Lists of tables, columns and reports, as rows that print in any format.

use std::sync::Arc;

use anyhow::{Result, bail};
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use perfql_engine::Session;
use perfql_engine::describe::{self, Kind, Relation};
use perfql_engine::usage::did_you_mean;

use crate::options::Options;
use crate::output::{Output, OutputOptions};
use crate::saved::{SavedQueries, SavedQuery};

pub fn listing<const N: usize>(names: [&str; N], rows: &[[String; N]]) -> Result<RecordBatch> {
    let column = |index: usize| Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row[index]))) as ArrayRef;
    Ok(RecordBatch::try_from_iter(names.iter().enumerate().map(|(index, name)| (name, column(index))))?)
}

/// For `.tables`.
pub fn tables(session: &Session) -> Result<RecordBatch> {
    let row = |relation: Relation| {
        let kind = match relation.kind {
            Kind::Table => "table",
            Kind::View => "view",
            Kind::TableFunction | Kind::Report => "function",
        };
        [relation.name, kind.into(), relation.header.summary().into()]
    };
    listing(["name", "kind", "description"], &describe::relations(session)?.into_iter().map(row).collect::<Vec<_>>())
}

/// For `.schema`: the columns of one table in full, or the names of every table's.
pub async fn columns(session: &Session, table: Option<&str>) -> Result<RecordBatch> {
    let mut relations = describe::relations(session)?;
    let Some(table) = table else {
        let mut rows = Vec::new();
        for relation in &relations {
            let columns = relation.columns(session).await.unwrap_or_default();
            rows.extend(columns.into_iter().map(|[name, data_type, _]| [relation.name.clone(), name, data_type]));
        }
        return listing(["table", "column", "type"], &rows);
    };
    relations.extend(describe::reports(session));
    let Some(relation) = relations.iter().find(|relation| relation.name.eq_ignore_ascii_case(table)) else {
        bail!("there is no table {table}{}", did_you_mean(table, relations.iter().map(|known| known.name.as_str())));
    };
    let with_unit = |[name, data_type, meaning]: [String; 3]| {
        let unit = describe::unit(&name, &data_type, &meaning).unwrap_or_default().into();
        [name, data_type, meaning, unit]
    };
    listing(
        ["column", "type", "meaning", "unit"],
        &Vec::from_iter(relation.columns(session).await?.into_iter().map(with_unit)),
    )
}

pub fn reports(library: &SavedQueries) -> Result<RecordBatch> {
    let row = |report: SavedQuery| [report.name, report.header.summary().into()];
    listing(["report", "description"], &library.reports().into_values().map(row).collect::<Vec<_>>())
}

/// `perfql reports`
pub fn print_reports(options: &Options) -> Result<()> {
    let mut output = Output::open(&OutputOptions { max_rows: Some(0), ..options.output.clone() })?;
    output.show(&reports(&SavedQueries::load(options.library.as_deref())?)?)?;
    output.commit()
}

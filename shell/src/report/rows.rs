//! A report's rows, fetched for printing.

use std::borrow::Cow;
use std::iter::repeat_n;
use std::ops::Range;

use anyhow::Result;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::row::{RowConverter, SortField};
use perfql_engine::sql::Parameters;

use super::columns::Column;
use super::fields::Style;
use super::query::Query;
use crate::app::App;
use crate::messages::printable;
use crate::output::{numbers, texts};

/// The event and its totals come before the cells.
const FIRST_CELL: usize = 3;

pub struct Rows {
    pub query: Query,
    batch: RecordBatch,
    pub events: Vec<String>,
    /// By column, then by row.
    pub cells: Vec<Vec<String>>,
    pub total_samples: Vec<Option<f64>>,
    pub total_period: Vec<Option<String>>,
}

impl Rows {
    pub async fn fetch(app: &App, query: Query) -> Result<Rows> {
        let batch = app.query(&query.for_text(), &Parameters::default()).await?;
        let as_texts =
            |column| Ok(texts(&batch, column)?.into_iter().map(Option::unwrap_or_default).collect::<Vec<_>>());
        let cells = query.columns.shown.iter().zip(FIRST_CELL..).map(|(shown, column)| -> Result<Vec<String>> {
            let spell: fn(f64) -> String = match shown {
                Column::Key(_) => {
                    return Ok(as_texts(column)?.into_iter().map(into_printable).collect());
                }
                Column::Field(field) => match field.style {
                    Style::Count => return as_texts(column),
                    Style::Percent => |share| format!("{share:.2}%"),
                    Style::Split => |share| format!("{share:.1}%"),
                    Style::Mean => |mean| format!("{mean:.1}"),
                },
            };
            // Rounding is slow, and the many rows with a sample or two have equal shares.
            let numbers = numbers(&batch, column)?;
            let spelled =
                numbers.chunk_by(PartialEq::eq).map(|equal| repeat_n(spell(equal[0].unwrap_or(0.0)), equal.len()));
            Ok(spelled.flatten().collect())
        });
        let cells = cells.collect::<Result<_>>()?;
        Ok(Rows {
            events: as_texts(0)?,
            cells,
            total_samples: numbers(&batch, 1)?,
            total_period: texts(&batch, 2)?,
            batch,
            query,
        })
    }

    /// Rows come sorted by event.
    pub fn of_event(&self, event: &str) -> Range<usize> {
        self.events.partition_point(|other| other.as_str() < event)
            ..self.events.partition_point(|other| other.as_str() <= event)
    }

    /// For each row, bytes that are equal where the event (if asked for) and the named parts are.
    pub fn identities(&self, with_event: bool, parts: &[&super::sql::Named]) -> Result<Vec<Vec<u8>>> {
        let own = self.query.parts();
        let first_part = self.batch.num_columns() - own.len();
        let columns =
            parts.iter().filter_map(|part| Some(first_part + own.iter().position(|own| own.name == part.name)?));
        identities(&self.batch, with_event.then_some(0).into_iter().chain(columns))
    }
}

fn into_printable(text: String) -> String {
    if let Cow::Owned(escaped) = printable(&text) { escaped } else { text }
}

/// For each row, bytes that are equal where the given columns are.
pub fn identities(batch: &RecordBatch, columns: impl IntoIterator<Item = usize>) -> Result<Vec<Vec<u8>>> {
    let arrays: Vec<_> = columns.into_iter().map(|column| batch.column(column).clone()).collect();
    if arrays.is_empty() {
        return Ok(vec![Vec::new(); batch.num_rows()]);
    }
    let converter = RowConverter::new(arrays.iter().map(|array| SortField::new(array.data_type().clone())).collect())?;
    Ok(converter.convert_columns(&arrays)?.iter().map(|row| row.data().to_vec()).collect())
}

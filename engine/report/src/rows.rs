//! A report's rows, fetched for printing.

use std::iter::repeat_n;
use std::ops::Range;

use anyhow::{Context, Result};
use datafusion::arrow::array::{
    Array, AsArray, DynComparator, RecordBatch, StringViewArray, UInt32Array, make_comparator,
};
use datafusion::arrow::compute::{SortOptions, cast, partition, take_record_batch};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{RowConverter, SortField};
use itertools::Itertools;
use perfql_render::{numbers, printable};
use rayon::prelude::*;
use unicode_width::UnicodeWidthStr;

use crate::columns::Column;
use crate::fields::Style;
use crate::inquiry::Inquiry;
use crate::query::{FIRST_CELL, Query, SortKey};
use crate::sql::Named;

pub struct Rows {
    pub query: Query,
    batch: RecordBatch,
    /// Each event's range of rows, which is contiguous because rows are sorted by event first.
    events: Vec<(String, Range<usize>)>,
    /// The formatted cells, with one array for each column.
    cells: Vec<StringViewArray>,
    /// For each column: whether it is known to be plain ASCII, so that display width equals byte length.
    is_plain: Vec<bool>,
    pub total_samples: Vec<Option<f64>>,
    total_period: StringViewArray,
}

impl Rows {
    pub async fn fetch(inquiry: &Inquiry, query: Query) -> Result<Rows> {
        let batch = inquiry.rows(&query.for_text()).await?;
        // Check the names before sorting, while reading them is still sequential in memory.
        let is_plain = |column: usize| batch.column(column).as_string_view_opt().is_some_and(is_plain_ascii);
        let is_plain: Vec<bool> = (FIRST_CELL..FIRST_CELL + query.columns.shown.len()).map(is_plain).collect();
        let batch = sorted(&batch, query.order())?;
        let as_texts = |column| anyhow::Ok(cast(batch.column(column), &DataType::Utf8View)?.as_string_view().clone());
        let cells = query.columns.shown.iter().zip(FIRST_CELL..).map(|(shown, column)| {
            let spell: fn(f64) -> String = match shown {
                Column::Key(_) if is_plain[column - FIRST_CELL] => return as_texts(column),
                Column::Key(_) => return Ok(as_texts(column)?.iter().map(|text| text.map(printable)).collect()),
                Column::Field(field) => match field.style {
                    Style::Count => return as_texts(column),
                    Style::Percent => |share| format!("{share:.2}%"),
                    Style::Split => |share| format!("{share:.1}%"),
                    Style::Mean => |mean| format!("{mean:.1}"),
                },
            };
            // Formatting floats is slow, so do it once for each run of equal values. Small rows share the same few.
            let numbers = numbers(&batch, column)?;
            let spelled = numbers.chunk_by(PartialEq::eq).map(|equal| (spell(equal[0].unwrap_or(0.0)), equal.len()));
            let spelled = spelled.collect_vec();
            Ok(StringViewArray::from_iter_values(spelled.iter().flat_map(|(text, count)| repeat_n(text, *count))))
        });
        let (cells, names) = (cells.collect::<Result<_>>()?, as_texts(0)?);
        let events = partition(&batch.columns()[..1])?.ranges().into_iter();
        let events = events.map(|rows| (names.value(rows.start).into(), rows)).collect();
        Ok(Rows {
            events,
            cells,
            is_plain,
            total_samples: numbers(&batch, 1)?,
            total_period: as_texts(2)?,
            batch,
            query,
        })
    }

    pub fn len(&self) -> usize {
        self.batch.num_rows()
    }

    pub fn of_event(&self, event: &str) -> Range<usize> {
        self.events.binary_search_by(|(name, _)| name.as_str().cmp(event)).map_or(0..0, |at| self.events[at].1.clone())
    }

    pub fn cell(&self, column: usize, row: usize) -> &str {
        value(&self.cells[column], row).unwrap_or_default()
    }

    pub fn width(&self, column: usize, row: usize) -> usize {
        let cell = self.cell(column, row);
        if self.is_plain[column] || cell.is_ascii() { cell.len() } else { cell.width() }
    }

    /// The total period of the row's event.
    pub fn total_period(&self, row: usize) -> &str {
        value(&self.total_period, row).unwrap_or("0")
    }

    /// A comparable key for each row, made of `parts` and, if `with_event`, the event.
    pub fn keys(&self, with_event: bool, parts: &[&Named]) -> Result<RowKeys> {
        let columns = parts.iter().filter_map(|part| self.query.part_column(part));
        RowKeys::of(&self.batch, with_event.then_some(0).into_iter().chain(columns))
    }
}

/// Sorts the rows. Most tie on their shares and differ only in long names, a case where this beats ORDER BY.
fn sorted(batch: &RecordBatch, order: Vec<SortKey>) -> Result<RecordBatch> {
    let comparators = order.into_iter().map(|SortKey { text_column: column, descending, .. }| {
        let column = batch.column(column.context("a report is sorted by a column that it lacks")?);
        Ok(make_comparator(column, column, SortOptions { descending, nulls_first: false })?)
    });
    let mut rows = Vec::from_iter(0..batch.num_rows() as u32);
    sort_by_each(&mut rows, &comparators.collect::<Result<Vec<_>>>()?);
    Ok(take_record_batch(batch, &UInt32Array::from(rows))?)
}

/// Sorts by the first column, and then each run of ties by the rest.
fn sort_by_each(rows: &mut [u32], columns: &[DynComparator]) {
    let ([_, _, ..], [column, rest @ ..]) = (&rows[..], columns) else { return };
    let compare = |a: &u32, b: &u32| column(*a as usize, *b as usize);
    rows.par_sort_unstable_by(compare);
    rows.par_chunk_by_mut(|a, b| compare(a, b).is_eq()).for_each(|ties| sort_by_each(ties, rest));
}

fn value(texts: &StringViewArray, row: usize) -> Option<&str> {
    texts.is_valid(row).then(|| texts.value(row))
}

fn is_plain_ascii(texts: &StringViewArray) -> bool {
    texts.iter().flatten().all(perfql_render::is_plain_ascii)
}

/// Some columns of a batch in Arrow's row format: one byte string for each row, to compare or hash.
pub struct RowKeys(Option<datafusion::arrow::row::Rows>);

impl RowKeys {
    fn of(batch: &RecordBatch, columns: impl IntoIterator<Item = usize>) -> Result<RowKeys> {
        let arrays: Vec<_> = columns.into_iter().map(|column| batch.column(column).clone()).collect();
        if arrays.is_empty() {
            return Ok(RowKeys(None));
        }
        let converter =
            RowConverter::new(arrays.iter().map(|array| SortField::new(array.data_type().clone())).collect())?;
        Ok(RowKeys(Some(converter.convert_columns(&arrays)?)))
    }

    /// Builds keys from the columns whose names start with `prefix`.
    pub fn with_prefix(batch: &RecordBatch, prefix: &str) -> Result<RowKeys> {
        RowKeys::of(batch, batch.schema_ref().fields().iter().positions(|field| field.name().starts_with(prefix)))
    }

    pub fn get(&self, row: usize) -> &[u8] {
        self.0.as_ref().map_or(&[], |rows| rows.row(row).data())
    }
}

//! A query's rows as text, with cells looked up by column name.

use std::collections::HashMap;

use anyhow::Result;
use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::util::display::array_value_to_string;
use perfql_render::printable;

/// Each cell is a list of printable strings: empty for NULL, and one item for a scalar.
pub(super) struct TextRow(HashMap<String, Vec<String>>);

pub(super) fn of(batch: &RecordBatch) -> Result<Vec<TextRow>> {
    let cell = |column: usize, row: usize| {
        let values = match batch.column(column) {
            list if matches!(list.data_type(), DataType::List(_)) => list.as_list::<i32>().value(row),
            plain => plain.slice(row, 1),
        };
        let known = (0..values.len()).filter(|&item| values.logical_nulls().is_none_or(|nulls| nulls.is_valid(item)));
        let texts = known.map(|item| Ok(printable(&array_value_to_string(&values, item)?).into_owned()));
        Ok((batch.schema().field(column).name().clone(), texts.collect::<Result<_>>()?))
    };
    let row = |row| (0..batch.num_columns()).map(|column| cell(column, row)).collect::<Result<_>>().map(TextRow);
    (0..batch.num_rows()).map(row).collect()
}

impl TextRow {
    pub fn list(&self, column: &str) -> &[String] {
        &self.0[column]
    }

    /// The cell's text, or an empty string for NULL.
    pub fn text(&self, column: &str) -> &str {
        self.list(column).first().map_or("", String::as_str)
    }

    pub fn number(&self, column: &str) -> Option<f64> {
        self.text(column).parse().ok()
    }

    /// The verdict on CPU time or, if the query selected only latency, on latency.
    pub fn verdict(&self) -> &str {
        self.text(if self.0.contains_key("verdict") { "verdict" } else { "latency_verdict" })
    }

    pub fn is(&self, column: &str) -> bool {
        self.text(column) == "true"
    }
}

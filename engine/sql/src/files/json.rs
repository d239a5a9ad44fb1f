//! JSON: an array of objects, or one object after another.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::json::ReaderBuilder;
use datafusion::arrow::json::reader::infer_json_schema_from_iterator;
use itertools::Itertools;
use serde_json::Value;

pub(super) fn read(text: &str) -> Result<RecordBatch> {
    let mut rows = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter() {
        match value.context("it is not JSON")? {
            Value::Array(items) => rows.extend(items),
            other => rows.push(other),
        }
    }
    let has_columns = rows.iter().any(|row| row.as_object().is_some_and(|row| !row.is_empty()));
    ensure!(
        has_columns && rows.iter().all(Value::is_object),
        "give it an object for each row, in an array or one to a line"
    );
    let inferred = infer_json_schema_from_iterator(rows.iter().map(Ok))?;
    // serde_json sorts an object's keys, so restore the order that they have in the file.
    let fields =
        inferred.fields().iter().cloned().sorted_by_cached_key(|field| text.find(&format!("\"{}\"", field.name())));
    let builder = ReaderBuilder::new(Arc::new(Schema::new(fields.collect_vec()))).with_batch_size(rows.len());
    let mut decoder = builder.with_coerce_primitive(true).build_decoder()?;
    decoder.serialize(&rows)?;
    decoder.flush()?.context("it has no rows")
}

//! JSON: one array of objects, or an object on each line.

use anyhow::Result;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::arrow::json::writer::{LineDelimited, WriterBuilder};

use super::Encoder;
use super::columnar::{convert, portable};

pub(super) struct Json {
    schema: SchemaRef,
    is_array: bool,
    has_rows: bool,
}

impl Json {
    pub fn array(schema: &Schema) -> Self {
        Self { schema: portable(schema), is_array: true, has_rows: false }
    }

    pub fn lines(schema: &Schema) -> Self {
        Self { is_array: false, ..Self::array(schema) }
    }
}

impl Encoder for Json {
    fn rows(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
        writer.write(&convert(batch, &self.schema)?)?;
        let mut lines = writer.into_inner();
        if !self.is_array {
            out.append(&mut lines);
            return Ok(());
        }
        for object in str::from_utf8(&lines)?.lines() {
            out.extend(if std::mem::replace(&mut self.has_rows, true) { b",\n" } else { b"[\n" });
            out.extend(object.as_bytes());
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        if self.is_array {
            out.extend(if self.has_rows { b"\n]\n" } else { b"[]\n" });
        }
        Ok(())
    }
}

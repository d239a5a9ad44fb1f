//! Parquet and Arrow, in types that every reader knows.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::arrow::ipc::writer::{FileWriter, StreamWriter};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;

use super::Encoder;

/// A row group is held in memory until it is whole.
const ROW_GROUP_ROWS: usize = 128 << 10;

pub(super) struct Columnar {
    schema: SchemaRef,
    writer: Writer,
}

enum Writer {
    Parquet(ArrowWriter<Vec<u8>>),
    File(FileWriter<Vec<u8>>),
    Stream(StreamWriter<Vec<u8>>),
}

impl Columnar {
    pub fn parquet(schema: &Schema) -> Result<Self> {
        // Parquet's own interval has neither nanoseconds nor a sign.
        let as_text = |data_type: &DataType| matches!(data_type, DataType::Interval(_)).then_some(DataType::Utf8);
        let schema = Arc::new(map_types(&portable(schema), &as_text));
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS));
        Ok(Self {
            writer: Writer::Parquet(ArrowWriter::try_new(Vec::new(), schema.clone(), Some(properties.build()))?),
            schema,
        })
    }

    pub fn arrow_file(schema: &Schema) -> Result<Self> {
        let schema = portable(schema);
        Ok(Self { writer: Writer::File(FileWriter::try_new(Vec::new(), &schema)?), schema })
    }

    pub fn arrow_stream(schema: &Schema) -> Result<Self> {
        let schema = portable(schema);
        Ok(Self { writer: Writer::Stream(StreamWriter::try_new(Vec::new(), &schema)?), schema })
    }

    /// The writers count their own offsets, so what they have written can be taken away.
    fn take_written(&mut self, out: &mut Vec<u8>) {
        out.append(match &mut self.writer {
            Writer::Parquet(writer) => writer.inner_mut(),
            Writer::File(writer) => writer.get_mut(),
            Writer::Stream(writer) => writer.get_mut(),
        });
    }
}

impl Encoder for Columnar {
    fn rows(&mut self, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
        let batch = convert(batch, &self.schema)?;
        match &mut self.writer {
            Writer::Parquet(writer) => writer.write(&batch)?,
            Writer::File(writer) => writer.write(&batch)?,
            Writer::Stream(writer) => writer.write(&batch)?,
        }
        self.take_written(out);
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        match &mut self.writer {
            Writer::Parquet(writer) => drop(writer.finish()?),
            Writer::File(writer) => writer.finish()?,
            Writer::Stream(writer) => writer.finish()?,
        }
        self.take_written(out);
        Ok(())
    }
}

/// The schema with no two names alike, and with plain strings: a view would drag its whole shared buffer along.
pub fn portable(schema: &Schema) -> SchemaRef {
    let mut taken = HashSet::new();
    let fields = schema.fields().iter().map(|field| {
        let names = std::iter::once(field.name().clone()).chain((2..).map(|n| format!("{}_{n}", field.name())));
        let name = names.into_iter().find(|name| taken.insert(name.clone())).expect("endless");
        Field::new(name, field.data_type().clone(), true)
    });
    let plain = |data_type: &DataType| match data_type {
        DataType::Utf8View => Some(DataType::Utf8),
        DataType::BinaryView => Some(DataType::Binary),
        DataType::Dictionary(_, values) => Some((**values).clone()),
        DataType::ListView(item) => Some(DataType::List(item.clone())),
        _ => None,
    };
    Arc::new(map_types(&Schema::new(fields.collect::<Vec<_>>()), &plain))
}

/// Replaces types, also inside lists, maps and structs, for as long as `replacement` gives another.
pub fn map_types(schema: &Schema, replacement: &dyn Fn(&DataType) -> Option<DataType>) -> Schema {
    Schema::new(Vec::from_iter(schema.fields().iter().map(|field| map_field(field, replacement))))
}

fn map_field(field: &Field, replacement: &dyn Fn(&DataType) -> Option<DataType>) -> Arc<Field> {
    let inner = |field: &Arc<Field>| map_field(field, replacement);
    let replaced = std::iter::successors(Some(field.data_type().clone()), replacement).last();
    Arc::new(field.clone().with_data_type(match replaced.expect("at least the type itself") {
        DataType::List(item) => DataType::List(inner(&item)),
        DataType::LargeList(item) => DataType::LargeList(inner(&item)),
        DataType::Map(entries, is_sorted) => DataType::Map(inner(&entries), is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        other => other,
    }))
}

/// The rows in a schema that [`portable`] gave.
pub fn convert(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns().iter().zip(schema.fields()).map(|(column, field)| cast(column, field.data_type()));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_, _>>()?, &options)?)
}

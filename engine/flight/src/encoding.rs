//! Rows as Flight messages, in types and sizes that a client takes.

use std::sync::Arc;

use arrow_flight::FlightData;
use arrow_flight::utils::batches_to_flight_data;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use perfql_render::{map_types, portable};
use prost::Message;
use tonic::Status;
use tonic::metadata::MetadataMap;

/// Clients refuse a message past 4 MiB unless they are told otherwise.
const MOST_BYTES: usize = 3 << 20;
const WANTED_BYTES: usize = 2 << 20;

pub(super) type Messages = BoxStream<'static, Result<FlightData, Status>>;

/// Whether a call has the header `unsigned: decimal`. Java and Superset have no unsigned integer of 64 bits.
pub(super) fn wants_decimals(headers: &MetadataMap) -> Result<bool, Status> {
    match headers.get("unsigned").map(|value| value.as_bytes().to_ascii_lowercase()).as_deref() {
        None => Ok(false),
        Some(b"decimal") => Ok(true),
        Some(_) => Err(Status::invalid_argument("the option unsigned can only be decimal")),
    }
}

/// The schema in which rows are sent.
pub(super) fn sent_schema(schema: &Schema, wants_decimals: bool) -> SchemaRef {
    let decimal = |data_type: &DataType| {
        (wants_decimals && *data_type == DataType::UInt64).then_some(DataType::Decimal128(20, 0))
    };
    Arc::new(map_types(&portable(schema), &decimal))
}

/// `batches` must hold no dictionary.
pub(super) fn encode(
    schema: SchemaRef,
    batches: impl Stream<Item = Result<RecordBatch, Status>> + Send + 'static,
) -> Messages {
    let first = messages_of(&schema, Vec::new());
    let rest = batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0)).map(|batch| pieces_of(batch?));
    stream::iter([first]).chain(rest).map_ok(|messages| stream::iter(messages).map(Ok)).try_flatten().boxed()
}

/// The schema's message, and then one for each batch.
pub(super) fn messages_of(schema: &Schema, batches: Vec<RecordBatch>) -> Result<Vec<FlightData>, Status> {
    batches_to_flight_data(schema, batches).map_err(|error| Status::internal(error.to_string()))
}

/// Cuts by the size that a piece really has, since a few rows may hold most of the bytes. One row cannot be cut.
fn pieces_of(batch: RecordBatch) -> Result<Vec<FlightData>, Status> {
    let cut = |batch: &RecordBatch, bytes: usize| {
        let (all, rows) = (batch.num_rows(), batch.num_rows().div_ceil(bytes.div_ceil(WANTED_BYTES).max(1)));
        Vec::from_iter((0..all).step_by(rows).rev().map(|start| batch.slice(start, rows.min(all - start))))
    };
    let guess = batch.columns().iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or(0)).sum();
    let (mut unsent, mut messages) = (cut(&batch, guess), Vec::new());
    while let Some(piece) = unsent.pop() {
        let message = messages_of(piece.schema_ref(), vec![piece.clone()])?.pop().unwrap_or_default();
        match message.encoded_len() {
            bytes if bytes > MOST_BYTES && piece.num_rows() > 1 => unsent.extend(cut(&piece, bytes)),
            _ => messages.push(message),
        }
    }
    Ok(messages)
}

//! The one row of values that a client binds: as it arrives, and as a ticket holds it.

use std::fmt::Display;

use arrow_flight::FlightData;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::error::FlightError;
use arrow_flight::utils::{batches_to_flight_data, flight_data_to_batches};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::ipc::root_as_message;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use prost::Message;
use tonic::Status;

use perfql_render::{convert, portable};
use perfql_serving::read_only::MAX_STATEMENT_BYTES;

/// Two messages and not an Arrow stream, whose reader allocates whatever length a ticket states.
#[derive(Clone, Message)]
pub(super) struct BoundRow {
    #[prost(message, required, tag = 1)]
    schema: FlightData,
    #[prost(message, required, tag = 2)]
    values: FlightData,
}

impl BoundRow {
    pub fn new(row: &RecordBatch) -> Result<Self, Status> {
        let schema = portable(row.schema_ref());
        let row = convert(row, &schema).map_err(unreadable)?;
        let messages = batches_to_flight_data(&schema, vec![row]).map_err(unreadable)?;
        let [schema, values] = <[_; 2]>::try_from(messages).map_err(|_| unreadable("they hold a nested dictionary"))?;
        Ok(Self { schema, values })
    }

    pub fn batch(&self) -> Result<RecordBatch, Status> {
        let messages = [self.schema.clone(), uncompressed(self.values.clone())?];
        let batch = flight_data_to_batches(&messages).map_err(unreadable)?.pop();
        batch.filter(|batch| batch.num_rows() == 1).ok_or_else(not_one_row)
    }
}

/// The values that a client sends for a prepared statement.
pub(super) async fn only_row(
    messages: BoxStream<'static, Result<FlightData, Status>>,
) -> Result<Option<RecordBatch>, Status> {
    let mut bytes = 0;
    // Java sends the descriptor in a message of its own.
    let messages =
        messages.try_filter(|message| std::future::ready(!message.data_header.is_empty())).map(move |message| {
            bytes += message.as_ref().map_or(0, Message::encoded_len);
            if bytes > MAX_STATEMENT_BYTES {
                return Err(Status::invalid_argument(format!(
                    "the parameters pass the limit of {MAX_STATEMENT_BYTES} bytes"
                )));
            }
            message.and_then(uncompressed)
        });
    let mut batches = FlightRecordBatchStream::new_from_flight_data(messages.map_err(FlightError::from));
    let mut row = None;
    while let Some(batch) = batches.try_next().await? {
        match batch.num_rows() {
            0 => {}
            1 if row.is_none() => row = Some(batch),
            _ => return Err(not_one_row()),
        }
    }
    Ok(row)
}

/// Arrow allocates whatever size a compressed buffer states, and the process ends if it cannot.
fn uncompressed(message: FlightData) -> Result<FlightData, Status> {
    let batch = root_as_message(&message.data_header)
        .ok()
        .and_then(|header| header.header_as_record_batch().or_else(|| header.header_as_dictionary_batch()?.data()));
    if batch.is_some_and(|batch| batch.compression().is_some()) {
        return Err(Status::invalid_argument("send the parameters uncompressed"));
    }
    Ok(message)
}

fn not_one_row() -> Status {
    Status::invalid_argument("bind one row of parameters at a time")
}

fn unreadable(cause: impl Display) -> Status {
    Status::invalid_argument(format!("the parameters cannot be read: {cause}"))
}

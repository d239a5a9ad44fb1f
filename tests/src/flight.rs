//! arrow-flight's own Flight SQL client, without `async`.

use arrow_flight::FlightInfo;
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::error::FlightError;
use arrow_flight::sql::client::FlightSqlServiceClient;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use futures::TryStreamExt;
use itertools::Itertools;
use tonic::Status;
use tonic::transport::{Channel, Endpoint};

use crate::block_on;

/// One connection, without TLS.
pub struct Client(pub FlightSqlServiceClient<Channel>);

impl Client {
    pub fn connect(url: &str) -> Client {
        let endpoint = Endpoint::from_shared(url.replace("grpc:", "http:")).unwrap();
        Client(FlightSqlServiceClient::new(block_on(endpoint.connect()).unwrap()))
    }

    pub fn plan(&mut self, sql: &str) -> Result<FlightInfo, Status> {
        Ok(block_on(self.0.execute(sql.into(), None))?)
    }

    pub fn open(&mut self, info: &FlightInfo) -> Result<FlightRecordBatchStream, Status> {
        Ok(block_on(self.0.do_get(info.endpoint[0].ticket.clone().unwrap()))?)
    }

    /// All the rows, which must have the schema that was announced.
    pub fn fetch(&mut self, info: FlightInfo) -> Result<RecordBatch, Status> {
        let mut stream = self.open(&info)?;
        let batches: Vec<_> = block_on((&mut stream).try_collect())?;
        let schema = stream.schema().expect("a schema");
        assert_eq!(**schema, info.try_decode_schema().unwrap());
        Ok(concat_batches(schema, &batches).map_err(FlightError::from)?)
    }

    pub fn try_lines(&mut self, sql: &str) -> Result<Vec<String>, Status> {
        let info = self.plan(sql)?;
        self.fetch(info).map(|rows| lines(&rows))
    }

    #[track_caller]
    pub fn lines(&mut self, sql: &str) -> Vec<String> {
        self.try_lines(sql).expect(sql)
    }

    #[track_caller]
    pub fn refusal(&mut self, sql: &str) -> Status {
        self.try_lines(sql).expect_err(&sql[..sql.len().min(200)])
    }
}

/// Each row, with a space between its cells.
pub fn lines(rows: &RecordBatch) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let columns: Vec<_> = rows.columns().iter().map(|it| ArrayFormatter::try_new(it, &options).unwrap()).collect();
    (0..rows.num_rows()).map(|row| columns.iter().map(|column| column.value(row)).join(" ")).collect()
}

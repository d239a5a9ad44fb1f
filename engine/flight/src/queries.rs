//! Running clients' queries: their streams, cancelling, and their warnings.

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use arrow_flight::FlightData;
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use perfql_engine::{Session, Warning};
use perfql_serving::{Runner, engine_status, status};
use prost::bytes::Bytes;
use tokio::sync::{mpsc, oneshot};
use tonic::Status;

use super::encoding::{Messages, encode, messages_of};
use super::statement::BoundStatement;
use crate::{Log, ServerOptions};
use perfql_render::{convert, printable};

/// How many connections' warnings, and how many cancellations, are remembered.
const REMEMBERED: usize = 1024;

/// A client's connection.
pub(super) type Peer = Option<SocketAddr>;

pub(super) fn random_id() -> Bytes {
    Bytes::copy_from_slice(&rand::random::<[u8; 16]>())
}

#[derive(Clone)]
pub(super) struct Queries {
    pub runner: Runner,
    log: Log,
    ledger: Arc<Mutex<Ledger>>,
}

#[derive(Default)]
struct Ledger {
    /// Dropping a sender cancels its query.
    running: HashMap<Bytes, oneshot::Sender<()>>,
    /// A query may be cancelled before it is fetched.
    cancelled: VecDeque<Bytes>,
    warnings: VecDeque<(Peer, Vec<Warning>)>,
}

fn remember<T>(list: &mut VecDeque<T>, item: T) {
    list.truncate(REMEMBERED - 1);
    list.push_front(item);
}

fn cancelled() -> Status {
    Status::cancelled("the query was cancelled")
}

impl Queries {
    pub fn new(options: &ServerOptions) -> Result<Queries> {
        let runner = Runner::new(options.max_queries, options.query_timeout)?;
        Ok(Queries { runner, log: options.log.clone(), ledger: Arc::default() })
    }

    pub fn log(&self, peer: Peer, message: &str) {
        let client = peer.map_or("a client".into(), |address| address.to_string());
        (self.log)(&format!("{client}: {}", printable(message)));
    }

    /// Starts a query. It runs only as fast as its messages are taken, and ends when they are dropped.
    pub fn stream(&self, session: Session, statement: BoundStatement, peer: Peer) -> Result<Messages, Status> {
        let (id, (cancel, cancellation)) = (statement.id.clone(), oneshot::channel());
        {
            let mut ledger = self.ledger.lock();
            if ledger.cancelled.contains(&id) {
                return Err(cancelled());
            } else if ledger.running.contains_key(&id) {
                return Err(Status::already_exists("this ticket is being fetched already"));
            }
            ledger.running.insert(id.clone(), cancel);
            ledger.warnings.retain(|(owner, _)| *owner != peer);
        }
        let (sender, mut receiver) = mpsc::channel(2);
        let queries = self.clone();
        tokio::spawn(async move {
            let outcome = tokio::select! {
                outcome = queries.runner.run(send_rows(session, statement, sender.clone())) => outcome,
                _ = cancellation => Err(cancelled()),
                () = sender.closed() => Err(Status::cancelled("the client has gone")),
            };
            queries.ledger.lock().running.remove(&id);
            let last = outcome.map(|warnings| queries.keep_warnings(peer, warnings));
            if let Err(error) = &last {
                queries.log(peer, error.message());
            }
            let _ = sender.send(last.map(|()| None)).await;
        });
        // Only the end mark ends it well, so that no fault can pass for a complete answer.
        let messages = stream::poll_fn(move |context| {
            receiver.poll_recv(context).map(|item| item.unwrap_or_else(|| Err(cancelled())).transpose())
        });
        Ok(messages.boxed())
    }

    pub fn cancel(&self, id: &Bytes) {
        let mut ledger = self.ledger.lock();
        ledger.running.remove(id);
        remember(&mut ledger.cancelled, Bytes::copy_from_slice(&id[..id.len().min(16)]));
    }

    fn keep_warnings(&self, peer: Peer, warnings: Vec<Warning>) {
        warnings.iter().for_each(|warning| self.log(peer, &warning.to_string()));
        if !warnings.is_empty() {
            remember(&mut self.ledger.lock().warnings, (peer, warnings));
        }
    }

    /// The rows of `SHOW WARNINGS`.
    pub fn last_warnings(&self, peer: Peer) -> Result<RecordBatch, Status> {
        let ledger = self.ledger.lock();
        let warnings = ledger.warnings.iter().find(|(owner, _)| *owner == peer).map_or(&[][..], |(_, list)| list);
        let column = |name, cell: fn(&Warning) -> Option<&str>| {
            (name, Arc::new(warnings.iter().map(cell).collect::<StringArray>()) as ArrayRef, true)
        };
        RecordBatch::try_from_iter_with_nullable([
            column("profile", |warning| warning.profile.as_deref()),
            column("kind", |warning| Some(&warning.kind)),
            column("message", |warning| Some(&warning.message)),
        ])
        .map_err(status)
    }
}

async fn send_rows(
    session: Session,
    statement: BoundStatement,
    sender: mpsc::Sender<Result<Option<FlightData>, Status>>,
) -> Result<Vec<Warning>, Status> {
    let send = async |message| sender.send(Ok(Some(message))).await.map_err(|_| cancelled());
    let (answer, schema) = statement.run(&session).await?;
    // The encoder wants to own its input, and the warnings are needed afterwards.
    let answer = Arc::new(Mutex::new(answer));
    let (rows, wanted) = (answer.clone(), schema.clone());
    let batches = stream::poll_fn(move |context| rows.lock().poll_next_unpin(context).map_err(engine_status));
    let batches =
        batches.map(move |batch| convert(&batch?, &wanted).map_err(|error| Status::internal(error.to_string())));
    let mut messages = encode(schema.clone(), batches);
    while let Some(message) = messages.try_next().await? {
        send(message).await?;
    }
    let warnings = answer.lock().warnings();
    if !warnings.is_empty() {
        send(warning_message(&schema, &warnings)?).await?;
    }
    Ok(warnings)
}

/// A batch of no rows that carries the warnings as JSON. Some drivers fail on a message without a batch.
fn warning_message(schema: &SchemaRef, warnings: &[Warning]) -> Result<FlightData, Status> {
    let list = warnings.iter().map(
        |warning| serde_json::json!({"profile": warning.profile, "kind": warning.kind, "message": warning.message}),
    );
    let metadata = serde_json::json!({"warnings": list.collect::<Vec<_>>()}).to_string();
    let empty = vec![RecordBatch::new_empty(schema.clone())];
    let mut messages = messages_of(schema, empty)?;
    Ok(messages.pop().unwrap_or_default().with_app_metadata(metadata))
}

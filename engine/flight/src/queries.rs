//! Running clients' queries: how many, how long, cancelling, and their warnings.
//!
//! Queries have a runtime of their own, so that a busy one delays no timer, cancellation or new call.

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use arrow_flight::FlightData;
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use perfql_engine::{Session, Warning};
use prost::bytes::Bytes;
use tokio::runtime::Runtime;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tonic::Status;

use super::encoding::{Messages, encode, messages_of};
use super::statement::{BoundStatement, engine_status, status};
use crate::{Log, ServerOptions};
use perfql_render::{convert, printable};

/// Plans are walked by recursion. Only the pages that are touched cost anything.
const STACK_BYTES: usize = 64 << 20;

/// How many connections' warnings, and how many cancellations, are remembered.
const REMEMBERED: usize = 1024;

/// A client's connection.
pub(super) type Peer = Option<SocketAddr>;

pub(super) fn random_id() -> Bytes {
    Bytes::copy_from_slice(&rand::random::<[u8; 16]>())
}

#[derive(Clone)]
pub(super) struct Queries {
    runtime: Arc<QueryRuntime>,
    log: Log,
    slots: Arc<Semaphore>,
    pub max_running: usize,
    pub timeout: Duration,
    ledger: Arc<Mutex<Ledger>>,
}

/// Ends without waiting for the work of cancelled queries.
struct QueryRuntime(Option<Runtime>);

impl Drop for QueryRuntime {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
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
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime.thread_stack_size(STACK_BYTES).enable_all();
        Ok(Queries {
            runtime: Arc::new(QueryRuntime(Some(runtime.build()?))),
            log: options.log.clone(),
            slots: Arc::new(Semaphore::new(options.max_queries)),
            max_running: options.max_queries,
            timeout: options.query_timeout,
            ledger: Arc::default(),
        })
    }

    pub fn log(&self, peer: Peer, message: &str) {
        let client = peer.map_or("a client".into(), |address| address.to_string());
        (self.log)(&format!("{client}: {}", printable(message)));
    }

    /// Runs `work` within the limits. Dropping the future cancels it.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Status>> + Send + 'static,
    ) -> Result<T, Status> {
        let slot = self.slots.clone().try_acquire_owned().map_err(|_| {
            let limit = self.max_running;
            Status::resource_exhausted(format!(
                "{limit} queries are running; try again, or raise the server's --max-queries"
            ))
        })?;
        let task = {
            let _on_query_threads = self.runtime.0.as_ref().map(Runtime::enter);
            SpawnedTask::spawn(async move {
                let _slot = slot;
                work.await
            })
        };
        match tokio::time::timeout(self.timeout, task).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) => Err(Status::internal("the query stopped on a fault in perfql; the server's log has more")),
            Err(_) => Err(Status::deadline_exceeded(format!(
                "the query took more than {} seconds; narrow it, or raise the server's --query-timeout",
                self.timeout.as_secs()
            ))),
        }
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
                outcome = queries.run(send_rows(session, statement, sender.clone())) => outcome,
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

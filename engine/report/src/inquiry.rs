//! The queries behind one report or picture, and what they have to tell the user.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::common::runtime::SpawnedTask;
use futures::TryStreamExt;
use perfql_engine::{Session, Warning};
use perfql_render::texts;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message {
    /// The answer is partial, or may mislead.
    Warning(String),
    Note(String),
}

/// Runs queries on a session, and keeps their warnings.
pub struct Inquiry {
    session: Session,
    messages: Mutex<Vec<Message>>,
}

const FAULT: &str = "the query stopped on a fault in perfql";

type Outcome = (Result<RecordBatch>, Vec<Warning>);

impl Inquiry {
    pub fn new(session: &Session) -> Self {
        Self { session: session.clone(), messages: Mutex::default() }
    }

    /// The warnings and notes since the last call, in order. Several queries may have given the same warning.
    pub fn take_messages(&self) -> Vec<Message> {
        std::mem::take(&mut self.messages())
    }

    /// All the rows of one query. Queries that are awaited together run in parallel.
    pub async fn rows(&self, query: &str) -> Result<RecordBatch> {
        let (rows, warnings) = self.start(query).await.ok().context(FAULT)?;
        self.messages().extend(warnings.iter().map(|warning| Message::Warning(warning.to_string())));
        rows
    }

    /// Hands each batch of a query to `add` as it comes, for results too large to hold.
    pub(crate) async fn fold<T: Send + 'static>(
        &self,
        query: &str,
        mut total: T,
        add: impl Fn(&mut T, RecordBatch) + Send + 'static,
    ) -> Result<T> {
        let (session, query) = (self.session.clone(), query.to_owned());
        let task = SpawnedTask::spawn(async move {
            let mut answer = session.sql(&query).await?;
            while let Some(batch) = answer.try_next().await? {
                add(&mut total, batch);
            }
            anyhow::Ok((total, answer.warnings()))
        });
        let (total, warnings) = task.await.ok().context(FAULT)??;
        self.messages().extend(warnings.iter().map(|warning| Message::Warning(warning.to_string())));
        Ok(total)
    }

    /// Dropping the task cancels the query.
    pub(crate) fn start(&self, query: &str) -> SpawnedTask<Outcome> {
        let (session, query) = (self.session.clone(), query.to_owned());
        SpawnedTask::spawn(async move {
            let mut answer = match session.sql(&query).await {
                Ok(answer) => answer,
                Err(error) => return (Err(error.into()), Vec::new()),
            };
            let batches = answer.collect().await.map_err(anyhow::Error::from);
            (batches.and_then(|batches| Ok(concat_batches(&answer.schema(), &batches)?)), answer.warnings())
        })
    }

    pub(crate) async fn text_rows<const COLUMNS: usize>(&self, query: &str) -> Result<Vec<[Option<String>; COLUMNS]>> {
        let batch = self.rows(query).await?;
        let mut columns = (0..COLUMNS).map(|column| texts(&batch, column)).collect::<Result<Vec<_>>>()?;
        Ok((0..batch.num_rows()).map(|row| std::array::from_fn(|column| columns[column][row].take())).collect())
    }

    /// The open profiles, without the bad files of a folder or glob.
    pub async fn readable_profiles(&self) -> Result<BTreeSet<String>> {
        Ok(self.text_rows("SELECT profile FROM profiles").await?.into_iter().filter_map(|[name]| name).collect())
    }

    pub(crate) fn session(&self) -> &Session {
        &self.session
    }

    pub(crate) fn warn(&self, text: impl Into<String>) {
        self.messages().push(Message::Warning(text.into()));
    }

    pub(crate) fn note(&self, text: impl Into<String>) {
        self.messages().push(Message::Note(text.into()));
    }

    fn messages(&self) -> MutexGuard<'_, Vec<Message>> {
        self.messages.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

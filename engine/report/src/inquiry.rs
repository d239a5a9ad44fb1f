//! Runs the queries behind one report or picture, and collects their warnings and notes.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use futures::TryStreamExt;
use parking_lot::Mutex;
use perfql_engine::Session;

use crate::values::rows_of;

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

impl Inquiry {
    pub fn new(session: &Session) -> Self {
        Self { session: session.clone(), messages: Mutex::default() }
    }

    /// The warnings and notes since the last call, in order. Several queries may have given the same warning.
    pub fn take_messages(&self) -> Vec<Message> {
        std::mem::take(&mut self.messages.lock())
    }

    /// All the rows of one query. Queries that are awaited together run in parallel.
    pub async fn rows(&self, query: &str) -> Result<RecordBatch> {
        let keep = |batches: &mut Vec<RecordBatch>, batch| {
            batches.push(batch);
            Ok(())
        };
        let (schema, batches) = self.fold(query, Vec::new(), keep).await?;
        Ok(concat_batches(&schema, &batches)?)
    }

    /// Folds a query's batches as they arrive, for results too large to hold. Dropping the future cancels it.
    pub async fn fold<T: Send + 'static>(
        &self,
        query: &str,
        mut total: T,
        add: impl Fn(&mut T, RecordBatch) -> Result<()> + Send + Sync + 'static,
    ) -> Result<(SchemaRef, T)> {
        let (session, query) = (self.session.clone(), query.to_owned());
        let task = SpawnedTask::spawn(async move {
            let mut answer = session.sql(&query).await?;
            let add_all = async {
                while let Some(batch) = answer.try_next().await? {
                    add(&mut total, batch)?;
                }
                anyhow::Ok(())
            };
            let outcome = add_all.await;
            anyhow::Ok((outcome.map(|()| (answer.schema(), total)), answer.warnings()))
        });
        let (outcome, warnings) = task.await.ok().context(FAULT)??;
        self.messages.lock().extend(warnings.iter().map(|warning| Message::Warning(warning.to_string())));
        outcome
    }

    /// The non-NULL values of one text column of a query.
    pub(crate) async fn texts(&self, query: &str, column: &str) -> Result<Vec<String>> {
        Ok(rows_of(&self.rows(query).await?).filter_map(|row| row.text(column).map(String::from)).collect())
    }

    /// The names of the open profiles, without the unreadable files of a folder or glob.
    pub async fn readable_profiles(&self) -> Result<BTreeSet<String>> {
        Ok(self.texts("SELECT profile FROM profiles", "profile").await?.into_iter().collect())
    }

    pub(crate) fn session(&self) -> &Session {
        &self.session
    }

    pub(crate) fn warn(&self, text: impl Into<String>) {
        self.messages.lock().push(Message::Warning(text.into()));
    }

    pub(crate) fn note(&self, text: impl Into<String>) {
        self.messages.lock().push(Message::Note(text.into()));
    }
}

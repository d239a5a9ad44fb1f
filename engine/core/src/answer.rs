//! The rows and warnings of one statement.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{Stream, StreamExt, TryStreamExt};

use crate::error::{Error, Result};
use crate::memory::run_watched;
use crate::sought::Sought;
use crate::warning::{Warning, collect_warnings};

/// A stream of batches. The query runs as they are read, and dropping it cancels the query.
pub struct Answer {
    plan: Arc<dyn ExecutionPlan>,
    batches: SendableRecordBatchStream,
    sought: Sought,
    /// Warnings raised before execution started.
    warnings: Vec<Warning>,
}

impl Answer {
    pub(crate) fn start(plan: Arc<dyn ExecutionPlan>, context: Arc<TaskContext>) -> Result<Answer> {
        let batches = run_watched(context, |context| execute_stream(plan.clone(), context))?;
        Ok(Answer { batches, plan, sought: Sought::default(), warnings: Vec::new() })
    }

    pub(crate) fn seeking(self, sought: Sought) -> Answer {
        Answer { sought, ..self }
    }

    pub(crate) fn warning_of(self, warnings: Vec<Warning>) -> Answer {
        Answer { warnings, ..self }
    }

    /// The result's schema. It has no columns for a statement that returns no rows, such as `CREATE VIEW`.
    pub fn schema(&self) -> SchemaRef {
        self.batches.schema()
    }

    /// The warnings so far. The list is complete once the stream has ended.
    pub fn warnings(&self) -> Vec<Warning> {
        [self.warnings.clone(), collect_warnings(self.plan.as_ref()), self.sought.warnings()].concat()
    }

    /// Reads all remaining batches.
    pub async fn collect(&mut self) -> Result<Vec<RecordBatch>> {
        self.try_collect().await
    }
}

impl Stream for Answer {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.batches.poll_next_unpin(context).map_err(Error::from)
    }
}

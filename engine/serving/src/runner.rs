//! Runs clients' queries within limits of number and time.
//!
//! Queries have a runtime of their own, so that a busy one delays no timer, cancellation or new call.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::DataFusionError;
use perfql_engine::Error;
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use tonic::{Code, Status};

/// Plans are walked by recursion. Only the pages that are touched cost anything.
const STACK_BYTES: usize = 64 << 20;

/// gRPC carries an error in a header, and clients drop a long one.
const MAX_ERROR_BYTES: usize = 2000;

#[derive(Clone)]
pub struct Runner {
    runtime: Arc<QueryRuntime>,
    slots: Arc<Semaphore>,
    pub max_running: usize,
    pub timeout: Duration,
}

/// Ends without waiting for the work of cancelled queries.
struct QueryRuntime(Option<Runtime>);

impl Drop for QueryRuntime {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Runner {
    pub fn new(max_running: usize, timeout: Duration) -> Result<Runner> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()?;
        let (runtime, slots) = (Arc::new(QueryRuntime(Some(runtime))), Arc::new(Semaphore::new(max_running)));
        Ok(Runner { runtime, slots, max_running, timeout })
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
}

pub fn status(error: impl Into<DataFusionError>) -> Status {
    engine_status(error.into().into())
}

pub fn engine_status(error: Error) -> Status {
    let code = match &error {
        Error::File(_) | Error::Worker { .. } | Error::Assertion(_) | Error::Inconclusive(_) => {
            Code::FailedPrecondition
        }
        Error::Query(error) => match error.find_root() {
            DataFusionError::ResourcesExhausted(_) => Code::ResourceExhausted,
            DataFusionError::Internal(_) => Code::Internal,
            _ => Code::InvalidArgument,
        },
        _ => Code::InvalidArgument,
    };
    let message = error.to_string();
    Status::new(code, &message[..message.floor_char_boundary(MAX_ERROR_BYTES)])
}

//! Runs blocking disk or S3 I/O off the async threads, which all queries share.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use datafusion::common::{Result, exec_datafusion_err};
use tokio::sync::oneshot;

/// Runs `work` on a new thread. Tokio's blocking threads have the planner's large stacks, which count against rlimits.
pub(crate) async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let (sender, outcome) = oneshot::channel();
    let thread = std::thread::Builder::new().name("perfql-open".into());
    thread.spawn(|| _ = sender.send(catch_unwind(AssertUnwindSafe(work)))).map_err(|cause| {
        exec_datafusion_err!("cannot start a thread for the query: {cause}; run fewer queries at once")
    })?;
    Ok(outcome.await.expect("the thread always sends").unwrap_or_else(|panic| resume_unwind(panic)))
}

//! A statement that runs on the runtime's threads, so that the main thread is free to print and to cancel.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self as blocking, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Result, bail};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::runtime::SpawnedTask;
use futures::StreamExt;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use perfql_engine::sql::{Parameters, Statement};
use perfql_engine::{Error, Session, Warning};
use tokio::sync::mpsc;

pub enum Step {
    /// The first step, unless planning fails.
    Schema(SchemaRef),
    Rows(RecordBatch),
    /// The last step.
    End(Vec<Warning>, Result<(), Error>),
}

/// A running statement, which is cancelled on drop.
pub struct Running {
    steps: mpsc::Receiver<Step>,
    _task: SpawnedTask<()>,
}

impl Running {
    pub fn start(session: Session, statement: Statement, parameters: Parameters) -> Self {
        let (sender, steps) = mpsc::channel(2);
        let task = SpawnedTask::spawn(async move {
            let mut warnings = Vec::new();
            let outcome = match session.run(&statement, &parameters).await {
                Err(error) => Err(error),
                Ok(mut answer) => {
                    let mut next = Some(Ok(Step::Schema(answer.schema())));
                    while let Some(Ok(step)) = next {
                        if sender.send(step).await.is_err() {
                            return;
                        }
                        next = answer.next().await.map(|batch| batch.map(Step::Rows));
                    }
                    warnings = answer.warnings();
                    next.transpose().map(drop)
                }
            };
            let _ = sender.send(Step::End(warnings, outcome)).await;
        });
        Self { steps, _task: task }
    }

    pub async fn next(&mut self) -> Result<Step> {
        let Some(step) = self.steps.recv().await else { bail!("the query stopped on a fault in perfql") };
        Ok(step)
    }
}

/// A spinner on stderr, shown after a short delay if stderr is a terminal, and cleared on drop.
pub struct Progress {
    bar: ProgressBar,
    _stop: Option<blocking::Sender<()>>,
}

impl Progress {
    pub fn start() -> Self {
        let bar = ProgressBar::hidden();
        if !io::stderr().is_terminal() {
            return Self { bar, _stop: None };
        }
        let (stop, stopped) = blocking::channel();
        let shown = bar.clone();
        // Use a dedicated thread, because a busy query can starve the runtime's timers.
        std::thread::spawn(move || {
            let goes_on =
                |millis| stopped.recv_timeout(Duration::from_millis(millis)) == Err(RecvTimeoutError::Timeout);
            if goes_on(400) {
                let template = "{spinner} working for {elapsed}, {human_pos} rows so far (Ctrl-C cancels)";
                shown.set_style(ProgressStyle::with_template(template).expect("a valid template"));
                shown.set_draw_target(ProgressDrawTarget::stderr());
                while goes_on(100) {
                    shown.tick();
                }
            }
        });
        Self { bar, _stop: Some(stop) }
    }

    pub fn count(&self, rows: usize) {
        self.bar.inc(rows as u64);
    }

    /// Hides the spinner while `print` writes to what may be the same terminal.
    pub fn hide_during<T>(&self, print: impl FnOnce() -> T) -> T {
        self.bar.suspend(print)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

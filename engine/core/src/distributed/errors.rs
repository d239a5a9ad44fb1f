//! Classifies and explains failed calls to a worker.

use std::error::Error;

use datafusion::common::DataFusionError;
use perfql_udfs::AssertionFailed;
use tonic::{Code, Status};
use url::Url;

use crate::error::{Error as EngineError, wire};

/// Whether the worker is unreachable, as opposed to having rejected or failed the task.
pub(super) fn is_lost(error: &DataFusionError) -> bool {
    let DataFusionError::External(cause) = error.find_root() else { return false };
    cause
        .downcast_ref::<Status>()
        .is_some_and(|status| ![Code::Unauthenticated, Code::Unimplemented].contains(&status.code()))
}

pub(super) fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a dyn Error {
    error.source().map_or(error, root_cause)
}

/// Turns a worker's error into one for the user. Errors cross the network as text, so their kind is restored here.
pub(super) fn explain(url: &Url, error: DataFusionError) -> DataFusionError {
    let message = match error.find_root() {
        DataFusionError::ResourcesExhausted(detail) => {
            return DataFusionError::ResourcesExhausted(format!("on the worker {url}: {detail}"));
        }
        DataFusionError::External(cause) => match cause.downcast_ref::<Status>() {
            Some(status) if status.code() == Code::Unauthenticated => status.message().into(),
            Some(status) if status.code() == Code::Unimplemented => {
                "the server at that address is not a `perfql worker`".into()
            }
            Some(status) => format!(
                "the connection failed and no other worker is left, so the answer is incomplete ({}); check that the worker runs and that both sides agree on TLS",
                status.source().map_or(status.message().into(), |source| root_cause(source).to_string())
            ),
            None => cause.to_string(),
        },
        DataFusionError::Execution(message) => message.clone(),
        other => other.strip_backtrace(),
    };
    if let Some(message) = message.strip_prefix(&AssertionFailed(String::new()).to_string()) {
        return DataFusionError::External(Box::new(AssertionFailed(message.into())));
    }
    match wire::decode(&message) {
        Some(error) => {
            let message = format!("worker {url}: {error}");
            EngineError::File(error.with_message(message)).into()
        }
        None => EngineError::Worker { url: url.to_string(), message }.into(),
    }
}

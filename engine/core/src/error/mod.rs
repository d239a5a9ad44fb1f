//! Why a profile did not open or a statement did not run.

pub(crate) mod wire;

use std::io;

use datafusion::error::DataFusionError;
use perfql_profile::FileError;
use perfql_udfs::{AssertionFailed, Inconclusive};

use perfql_sql::{SqlError, in_plain_words};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An engine error. Its `Display` output is a complete message for the user.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A profile is missing, damaged or not perf data, locally or on a worker.
    #[error("{0}")]
    File(FileError),
    /// A worker is unreachable, or failed with something other than a file error.
    #[error("worker {url}: {message}")]
    Worker { url: String, message: String },
    #[error("{0}")]
    Sql(SqlError),
    /// The message of an `assert()` that did not hold.
    #[error("assertion failed: {0}")]
    Assertion(String),
    /// The reason passed to `inconclusive()`.
    #[error("cannot judge: {0}")]
    Inconclusive(String),
    #[error("{}", describe(.0))]
    Query(DataFusionError),
}

fn describe(error: &DataFusionError) -> String {
    match error.find_root() {
        root if let Some(cause) = lack_of_room(root) => format!(
            "cannot write: {cause}. Data beyond --memory-limit spills to TMPDIR, which is {}; make room there, or set TMPDIR to another folder",
            std::env::temp_dir().display()
        ),
        DataFusionError::ResourcesExhausted(detail) => {
            format!("the query needs more memory than its limit; raise --memory-limit or narrow the query ({detail})")
        }
        DataFusionError::Execution(message) => message.clone(),
        DataFusionError::Plan(message) => in_plain_words(message),
        root => in_plain_words(&root.strip_backtrace()),
    }
}

/// Detects a full disk, quota or file size limit. Arrow and DataFusion pass OS errors on as text, without a path.
fn lack_of_room(error: &DataFusionError) -> Option<io::Error> {
    let text = error.to_string();
    let causes = [libc::ENOSPC, libc::EDQUOT, libc::EFBIG].map(io::Error::from_raw_os_error);
    let is_worded_here = matches!(error, DataFusionError::External(cause) if cause.is::<Error>());
    causes.into_iter().find(|cause| !is_worded_here && text.contains(&cause.to_string()))
}

impl From<perfql_perfdata::Error> for Error {
    fn from(error: perfql_perfdata::Error) -> Self {
        Error::File(error.into())
    }
}

impl From<FileError> for Error {
    fn from(error: FileError) -> Self {
        Error::File(error)
    }
}

impl From<SqlError> for Error {
    fn from(error: SqlError) -> Self {
        Error::Sql(error)
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        if let DataFusionError::External(cause) = error.find_root() {
            if let Some(AssertionFailed(message)) = cause.downcast_ref() {
                return Error::Assertion(message.clone());
            }
            if let Some(Inconclusive(reason)) = cause.downcast_ref() {
                return Error::Inconclusive(reason.clone());
            }
            match cause.downcast_ref() {
                Some(Error::Worker { url, message }) => {
                    return Error::Worker { url: url.clone(), message: message.clone() };
                }
                Some(Error::File(error)) => return Error::File(error.clone()),
                _ => {}
            }
        }
        Error::Query(error)
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        match error {
            Error::Query(error) => error,
            other => DataFusionError::External(Box::new(other)),
        }
    }
}

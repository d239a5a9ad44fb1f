//! Errors travel from a worker as text, so a file error is encoded as JSON to keep its kind, path and offset.

use std::io::ErrorKind;

use datafusion::error::DataFusionError;
use perfql_profile::FileErrorKind;

use super::Error;

/// A kind is sent as its index here. An unlisted kind is sent as index 0.
const KINDS: [FileErrorKind; 8] = [
    FileErrorKind::Io(ErrorKind::Other),
    FileErrorKind::Io(ErrorKind::NotFound),
    FileErrorKind::Io(ErrorKind::PermissionDenied),
    FileErrorKind::Io(ErrorKind::UnexpectedEof),
    FileErrorKind::Empty,
    FileErrorKind::NotPerfData,
    FileErrorKind::Damaged,
    FileErrorKind::Spill,
];

pub(crate) fn encode(error: DataFusionError) -> DataFusionError {
    match Error::from(error) {
        Error::File(error) => {
            let kind = KINDS.iter().position(|kind| *kind == error.kind).unwrap_or(0);
            let fields = serde_json::json!([kind, error.path.to_string_lossy(), error.offset, error.to_string()]);
            DataFusionError::Execution(fields.to_string())
        }
        other => other.into(),
    }
}

/// `None` unless `message` came from [`encode`].
#[cfg(feature = "workers")]
pub(crate) fn decode(message: &str) -> Option<perfql_profile::FileError> {
    let (kind, path, offset, message): (usize, String, Option<u64>, String) = serde_json::from_str(message).ok()?;
    let mut error = perfql_profile::FileError::new(*KINDS.get(kind)?, path, message);
    error.offset = offset;
    Some(error)
}

//! `assert()` and `inconclusive()`, which make a query a gate.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DataFusionError, Result};
use datafusion::logical_expr::Volatility;

use crate::scalar::{Declaration, Scalar, TEXT};

/// The error that a failed `assert()` stops its query with. It holds the message.
#[derive(Debug, thiserror::Error)]
#[error("assertion failed: {0}")]
pub struct AssertionFailed(pub String);

/// The error that `inconclusive()` stops its query with. It holds the reason.
#[derive(Debug, thiserror::Error)]
#[error("cannot judge: {0}")]
pub struct Inconclusive(pub String);

pub(crate) fn functions() -> Vec<Scalar> {
    let mut declaration = Declaration::new(
        "assert(condition, message)",
        &[DataType::Boolean, TEXT],
        DataType::Boolean,
        "True, or stops the run with the message and exit status 3. NULL fails too, so that missing data cannot pass a gate.",
        "SELECT assert(count(*) > 0, 'no samples') FROM samples",
    );
    let mut undecided = Declaration::new(
        "inconclusive(reason)",
        &[TEXT],
        DataType::Boolean,
        "True for NULL. Any other reason stops the run with exit status 4, which says that a gate could not judge.",
        "SELECT inconclusive(CASE WHEN count(*) = 0 THEN 'no samples' END) FROM samples",
    );
    // Otherwise the optimizer would run them while planning, even for rows that never come.
    (declaration.signature.volatility, undecided.signature.volatility) = (Volatility::Volatile, Volatility::Volatile);
    vec![Scalar { declaration, run: assert }, Scalar { declaration: undecided, run: inconclusive }]
}

fn inconclusive(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    match arguments[0].as_string_view().iter().flatten().next() {
        Some(reason) => Err(DataFusionError::External(Box::new(Inconclusive(reason.into())))),
        None => Ok(Arc::new(BooleanArray::from(vec![true; arguments[0].len()]))),
    }
}

fn assert(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let (conditions, messages) = (arguments[0].as_boolean(), arguments[1].as_string_view());
    match conditions.iter().zip(messages).find(|(condition, _)| *condition != Some(true)) {
        Some((condition, message)) => {
            let note = if condition.is_none() { " (the condition is NULL)" } else { "" };
            Err(DataFusionError::External(Box::new(AssertionFailed(format!(
                "{}{note}",
                message.unwrap_or("no message")
            )))))
        }
        None => Ok(Arc::new(BooleanArray::from(vec![true; conditions.len()]))),
    }
}

//! `assert()`, which makes a query a gate.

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

pub(crate) fn functions() -> Vec<Scalar> {
    let mut declaration = Declaration::new(
        "assert(condition, message)",
        &[DataType::Boolean, TEXT],
        DataType::Boolean,
        "True, or stops the run with the message and exit status 3. NULL fails too, so that missing data cannot pass a gate.",
        "SELECT assert(count(*) > 0, 'no samples') FROM samples",
    );
    // Otherwise the optimizer would run it while planning, even for rows that never come.
    declaration.signature.volatility = Volatility::Volatile;
    vec![Scalar { declaration, run: assert }]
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

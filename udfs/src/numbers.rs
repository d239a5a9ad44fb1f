//! What `/` gets wrong: it truncates integers, and makes fractions of addresses.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array};
use datafusion::arrow::datatypes::{DataType, Float64Type, UInt64Type};
use datafusion::common::Result;

use crate::scalar::{Declaration, Scalar};

const CACHE_LINE: u64 = 64;

pub(crate) fn functions() -> Vec<Scalar> {
    let ratio_declaration = Declaration::new(
        "ratio(a, b)",
        &[DataType::Float64, DataType::Float64],
        DataType::Float64,
        "a / b as a DOUBLE, also for integers. NULL if b is 0.",
        "SELECT ratio(sum(period) FILTER (WHERE mode = 'kernel'), sum(period)) FROM samples",
    );
    let cacheline_declaration = Declaration::new(
        "cacheline(addr)",
        &[DataType::UInt64],
        DataType::UInt64,
        "The address of the 64-byte cache line that holds addr.",
        "SELECT cacheline(addr), count(*) FROM samples GROUP BY 1",
    );
    vec![
        Scalar { declaration: ratio_declaration, run: ratio },
        Scalar { declaration: cacheline_declaration, run: cacheline },
    ]
}

fn ratio(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let pairs = arguments[0].as_primitive::<Float64Type>().iter().zip(arguments[1].as_primitive::<Float64Type>());
    Ok(Arc::new(pairs.map(|(a, b)| Some(a? / b.filter(|&b| b != 0.0)?)).collect::<Float64Array>()))
}

fn cacheline(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(Arc::new(
        arguments[0].as_primitive::<UInt64Type>().unary::<_, UInt64Type>(|address| address & !(CACHE_LINE - 1)),
    ))
}

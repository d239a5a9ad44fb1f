//! Arithmetic that the built-in operators and functions get wrong, or do slowly.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, AsArray, Decimal128Array, Float64Array, Int64Array,
};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::try_binary;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, UInt64Type};
use datafusion::common::Result;
use datafusion::logical_expr::ScalarUDF;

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
    let clamp_declaration = Declaration::new(
        "clamp(n, low, high)",
        &[DataType::Int64, DataType::Int64, DataType::Int64],
        DataType::Int64,
        "The integer n, raised to low and then lowered to high. NULL if any of them is.",
        "SELECT clamp(parallelism, 1, 8), sum(latency) FROM samples GROUP BY 1",
    );
    vec![
        quotient(),
        Scalar { declaration: clamp_declaration, run: clamp },
        Scalar { declaration: ratio_declaration, run: ratio },
        Scalar { declaration: cacheline_declaration, run: cacheline },
    ]
}

/// Holds any address, and any difference of two.
const WIDE: DataType = DataType::Decimal128(38, 0);

fn quotient() -> Scalar {
    let description = "a / b without its fraction, for numbers that may be beyond BIGINT on either side of 0.";
    let run = |arguments: &[ArrayRef]| {
        let [a, b] = [0, 1].map(|index| arguments[index].as_primitive::<Decimal128Type>());
        let quotients: Decimal128Array = try_binary(a, b, |a: i128, b| a.div_checked(b))?;
        Ok(Arc::new(quotients.with_data_type(WIDE)) as ArrayRef)
    };
    Scalar {
        declaration: Declaration::new("_quotient(a, b)", &[WIDE, WIDE], WIDE, description, "SELECT _quotient(7, 2)"),
        run,
    }
}

/// What `/` becomes for an address and a signed number.
pub fn whole_quotient() -> ScalarUDF {
    quotient().into()
}

fn ratio(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let pairs = arguments[0].as_primitive::<Float64Type>().iter().zip(arguments[1].as_primitive::<Float64Type>());
    Ok(Arc::new(pairs.map(|(a, b)| Some(a? / b.filter(|&b| b != 0.0)?)).collect::<Float64Array>()))
}

fn clamp(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let [numbers, lows, highs] = [0, 1, 2].map(|index| arguments[index].as_primitive::<Int64Type>().values());
    let clamped =
        numbers.iter().zip(&lows[..]).zip(&highs[..]).map(|((&number, &low), &high)| number.max(low).min(high));
    let nulls = arguments.iter().fold(None, |nulls, argument| NullBuffer::union(nulls.as_ref(), argument.nulls()));
    Ok(Arc::new(Int64Array::new(Vec::from_iter(clamped).into(), nulls)))
}

fn cacheline(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(Arc::new(
        arguments[0].as_primitive::<UInt64Type>().unary::<_, UInt64Type>(|address| address & !(CACHE_LINE - 1)),
    ))
}

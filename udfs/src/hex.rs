//! `to_hex`, in place of DataFusion's, which refuses the decimals that arithmetic on addresses gives.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Decimal128Type};
use datafusion::common::{Result, exec_err};

use crate::scalar::{AS_GIVEN, Declaration, Scalar};

pub(crate) fn functions() -> Vec<Scalar> {
    let description = "A whole number in hex digits. A negative one is in two's complement, of 64 bits.";
    let example = "SELECT to_hex(ip - dso_offset) FROM samples";
    vec![Scalar {
        declaration: Declaration::new("to_hex(n)", &[AS_GIVEN], DataType::Utf8, description, example),
        run: to_hex,
    }]
}

fn to_hex(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let given = arguments[0].data_type();
    if !(given.is_integer() || matches!(given, DataType::Null | DataType::Decimal128(_, 0))) {
        return exec_err!("to_hex takes a whole number, not {given}; cast it to BIGINT");
    }
    let digits = |number: i128| if number < 0 { format!("{:x}", number as u64) } else { format!("{number:x}") };
    let wide = cast(&arguments[0], &DataType::Decimal128(38, 0))?;
    Ok(Arc::new(StringArray::from_iter(wide.as_primitive::<Decimal128Type>().iter().map(|number| number.map(digits)))))
}

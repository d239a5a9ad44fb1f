//! `in_cpu_list()`.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Result, exec_datafusion_err};
use perfql_perfdata::CpuList;

use crate::scalar::{Declaration, LastParsed, Scalar, TEXT};

pub(crate) fn functions() -> Vec<Scalar> {
    let declaration = Declaration::new(
        "in_cpu_list(n, list)",
        &[DataType::Int64, TEXT],
        DataType::Boolean,
        "Whether n is in a list such as '1-4,8', of CPUs or levels of parallelism. A malformed list is an error.",
        "SELECT count(*) FROM samples WHERE in_cpu_list(parallelism, '1-2,8')",
    );
    vec![Scalar { declaration, run: in_cpu_list }]
}

fn in_cpu_list(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let parse = |text: &str| {
        CpuList::parse_within(text, 0..=CpuList::MAX).map_err(|error| exec_datafusion_err!("in_cpu_list: {error}"))
    };
    let mut last = LastParsed::new();
    let verdicts =
        arguments[0].as_primitive::<Int64Type>().iter().zip(arguments[1].as_string_view()).map(|(number, text)| {
            let list = text.map(|text| last.get(text, parse)).transpose()?;
            Ok(list.zip(number).map(|(list, number)| u32::try_from(number).is_ok_and(|number| list.contains(number))))
        });
    Ok(Arc::new(verdicts.collect::<Result<BooleanArray>>()?))
}

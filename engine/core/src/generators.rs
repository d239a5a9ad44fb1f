//! Bounds the functions that make a value as long as a number says. They ask the memory pool for nothing, so
//! `repeat('x', 1e11)` would end a server instead of a query.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, FieldRef, Float64Type};
use datafusion::common::{Result, resources_err};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

/// For one batch of rows.
const MAX_BYTES: f64 = (256 << 20) as f64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Growth {
    /// The first argument, as many times as the second says.
    Copies,
    /// As many elements as the second argument says.
    Length,
    /// From a start to a stop, in steps.
    Series,
}

pub(crate) fn bound(state: &mut SessionState) -> Result<()> {
    use Growth::*;
    let generators = [
        ("repeat", Copies),
        ("array_repeat", Copies),
        ("lpad", Length),
        ("rpad", Length),
        ("array_resize", Length),
        ("range", Series),
        ("generate_series", Series),
    ];
    for (name, growth) in generators {
        state.register_udf(Arc::new(Bounded { function: state.udf(name)?, growth }.into()))?;
    }
    Ok(())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Bounded {
    function: Arc<ScalarUDF>,
    growth: Growth,
}

/// An argument's value in each row, if it is an integer.
fn integers(argument: Option<&ColumnarValue>, rows: usize) -> Result<Option<Vec<f64>>> {
    let Some(argument) = argument.filter(|argument| argument.data_type().is_integer()) else { return Ok(None) };
    let numbers = cast(&argument.to_array(rows)?, &DataType::Float64)?;
    Ok(Some(numbers.as_primitive::<Float64Type>().iter().map(Option::unwrap_or_default).collect()))
}

fn mean_bytes(argument: &ColumnarValue) -> Result<f64> {
    let values = argument.to_array(1)?;
    // A view's buffers are shared, so only its text counts.
    let bytes = match values.as_string_view_opt() {
        Some(texts) => texts.total_bytes_len(),
        None => values.to_data().get_slice_memory_size()?,
    };
    Ok(bytes as f64 / values.len().max(1) as f64)
}

impl Bounded {
    fn result_bytes(&self, arguments: &[ColumnarValue], rows: usize) -> Result<f64> {
        let column = |index: usize| integers(arguments.get(index), rows);
        let total = |counts: Option<Vec<f64>>| counts.into_iter().flatten().map(|count| count.max(0.0)).sum::<f64>();
        Ok(match (self.growth, arguments) {
            (Growth::Copies, [value, _]) => total(column(1)?) * mean_bytes(value)?,
            (Growth::Series, [_]) => total(column(0)?) * 8.0,
            (Growth::Series, _) => {
                let steps = column(2)?.unwrap_or_else(|| vec![1.0; rows]);
                let ends = column(0)?.into_iter().flatten().zip(column(1)?.into_iter().flatten());
                let counts = ends.zip(steps).filter(|(_, step)| *step != 0.0);
                total(Some(counts.map(|((start, stop), step)| (stop - start) / step).collect())) * 8.0
            }
            _ => total(column(1)?) * 8.0,
        })
    }
}

impl ScalarUDFImpl for Bounded {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn aliases(&self) -> &[String] {
        self.function.aliases()
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        self.function.coerce_types(given)
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        self.function.return_type(given)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        self.function.return_field_from_args(arguments)
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.function.documentation()
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let bytes = self.result_bytes(&call.args, call.number_rows)?;
        if bytes > MAX_BYTES {
            return resources_err!("{}() would make {bytes:.0} bytes at once, and may make {MAX_BYTES}", self.name());
        }
        self.function.invoke_with_args(call)
    }
}

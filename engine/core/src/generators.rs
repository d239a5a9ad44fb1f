//! Limits functions whose result size is set by an argument. They reserve nothing from the memory pool, so `repeat('x',
//! 1e11)` would kill the whole server instead of failing one query.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::length::length;
use datafusion::arrow::datatypes::{
    DataType, FieldRef, Float64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, TimeUnit,
};
use datafusion::common::{Result, exec_err, resources_err};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{
    ColumnarValue, Documentation, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

/// The limit on one call's result for one batch.
const MAX_BYTES: f64 = (256 << 20) as f64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Growth {
    /// The first argument, as many times as the second says.
    Copies,
    /// As many characters as the second argument says.
    Length,
    /// As many elements as the second argument says, filled with the third.
    Filled,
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
        ("array_resize", Filled),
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

/// An argument's value in each row: an integer as it is, a time or interval in nanoseconds, and NULL as NaN.
fn numbers(argument: Option<&ColumnarValue>, rows: usize) -> Result<Option<Vec<f64>>> {
    const DAY: f64 = 86_400e9;
    let Some(argument) = argument else { return Ok(None) };
    let values = argument.to_array(rows)?;
    if let Some(steps) = values.as_primitive_opt::<IntervalMonthDayNanoType>() {
        let length = |step: IntervalMonthDayNano| {
            let parts = [30.0 * DAY * f64::from(step.months), DAY * f64::from(step.days), step.nanoseconds as f64];
            if parts.iter().any(|&part| part < 0.0) && parts.iter().any(|&part| part > 0.0) {
                return exec_err!("a series may never end if the parts of its step differ in sign; give them one sign");
            }
            Ok(parts.iter().sum())
        };
        return steps.iter().map(|step| step.map_or(Ok(f64::NAN), length)).collect::<Result<_>>().map(Some);
    }
    let unit = match values.data_type() {
        DataType::Date32 => DAY,
        DataType::Timestamp(TimeUnit::Second, _) => 1e9,
        DataType::Timestamp(TimeUnit::Millisecond, _) | DataType::Date64 => 1e6,
        DataType::Timestamp(TimeUnit::Microsecond, _) => 1e3,
        DataType::Timestamp(TimeUnit::Nanosecond, _) => 1.0,
        other if other.is_integer() => 1.0,
        _ => return Ok(None),
    };
    let integers = if values.data_type().is_integer() { values } else { cast(&values, &DataType::Int64)? };
    let reals = cast(&integers, &DataType::Float64)?;
    Ok(Some(reals.as_primitive::<Float64Type>().iter().map(|real| unit * real.unwrap_or(f64::NAN)).collect()))
}

/// The total size of `counts` copies of each row's value, at no less than `least` bytes per copy.
fn bytes_of_copies(argument: &ColumnarValue, counts: Option<Vec<f64>>, least: f64) -> Result<f64> {
    let values = argument.to_array(1)?;
    // Arrow gives only an array's total size, so apportion it among the rows by their lengths.
    let lengths: Vec<f64> = match length(&values) {
        Ok(lengths) => cast(&lengths, &DataType::Float64)?
            .as_primitive::<Float64Type>()
            .values()
            .iter()
            .map(|it| it.max(1.0))
            .collect(),
        Err(_) => vec![1.0; values.len()],
    };
    let unit = match values.data_type().is_string() {
        true => 1.0,
        false => values.to_data().get_slice_memory_size()? as f64 / lengths.iter().sum::<f64>().max(1.0),
    };
    // `cycle`, because a constant argument has one length for all rows.
    let copies = counts.into_iter().flatten().zip(lengths.into_iter().cycle());
    Ok(copies.map(|(count, length)| count.max(0.0) * least.max(unit * length)).sum())
}

impl Bounded {
    fn result_bytes(&self, arguments: &[ColumnarValue], rows: usize) -> Result<f64> {
        let column = |index: usize| numbers(arguments.get(index), rows);
        let total = |counts: Option<Vec<f64>>| counts.into_iter().flatten().map(|count| count.max(0.0)).sum::<f64>();
        Ok(match (self.growth, arguments) {
            (Growth::Copies, [value, _]) => bytes_of_copies(value, column(1)?, 0.0)?,
            (Growth::Filled, [_, _, value]) => bytes_of_copies(value, column(1)?, 8.0)?,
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
            return resources_err!(
                "{}() would make {bytes:.0} bytes at once, and the limit is {MAX_BYTES}",
                self.name()
            );
        }
        self.function.invoke_with_args(call)
    }
}

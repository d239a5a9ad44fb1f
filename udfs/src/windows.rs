//! Window functions that take a whole partition in one pass. The built-in ones cost hundreds of
//! nanoseconds a row, and a profile can have millions of switches.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array, new_null_array};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use datafusion::common::Result;
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{Documentation, PartitionEvaluator, Signature, WindowUDFImpl};
use rustc_hash::FxHashMap;

use crate::scalar::{Declaration, Function};

#[derive(Clone, Copy, Debug)]
pub(crate) struct WholePartition(fn(&[ArrayRef]) -> Result<ArrayRef>);

pub(crate) type Window = Function<WholePartition>;

pub(crate) fn functions() -> Vec<Window> {
    let function = |syntax, arguments: &[DataType], description, example, run| Window {
        declaration: Declaration::new(syntax, arguments, DataType::Int64, description, example),
        run: WholePartition(run),
    };
    vec![
        function(
            "running_sum(n)",
            &[DataType::Int64],
            "The sum of the integers up to this row. Like sum() with ROWS UNBOUNDED PRECEDING, but many times faster.",
            "SELECT time, running_sum(period) OVER (PARTITION BY event ORDER BY time, seq) FROM samples",
            running_sum,
        ),
        function(
            "count_busy(lane, busy)",
            &[DataType::Int64, DataType::Boolean],
            "How many lanes are busy, when each row so far has set its own lane. NULL in either changes nothing.",
            "SELECT time, count_busy(tid, NOT is_out) OVER (ORDER BY time, seq) FROM switches",
            count_busy,
        ),
        function(
            "next_value(n)",
            &[DataType::Int64],
            "The integer in the next row. Like lead(), but many times faster.",
            "SELECT next_value(time) OVER (PARTITION BY utid ORDER BY time, seq) - time FROM switches",
            next_value,
        ),
        function(
            "last_known(n)",
            &[DataType::Int64],
            "The latest integer that is not NULL, up to this row.",
            "SELECT last_known(CASE WHEN is_out THEN time END) OVER (PARTITION BY utid ORDER BY time, seq) FROM switches",
            last_known,
        ),
    ]
}

fn running_sum(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let mut sum = 0i64;
    let sums = arguments[0].as_primitive::<Int64Type>().iter().map(|term| {
        sum = sum.wrapping_add(term.unwrap_or(0));
        sum
    });
    Ok(Arc::new(Int64Array::from_iter_values(sums)))
}

fn count_busy(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let (mut lanes, mut count) = (FxHashMap::<i64, bool>::default(), 0);
    let counts = arguments[0].as_primitive::<Int64Type>().iter().zip(arguments[1].as_boolean()).map(|(lane, busy)| {
        if let Some((lane, busy)) = lane.zip(busy) {
            count += i64::from(busy) - i64::from(lanes.insert(lane, busy).unwrap_or(false));
        }
        count
    });
    Ok(Arc::new(Int64Array::from_iter_values(counts)))
}

fn next_value(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let values = &arguments[0];
    let shift = values.len().min(1);
    Ok(concat(&[&values.slice(shift, values.len() - shift), &new_null_array(&DataType::Int64, shift)])?)
}

fn last_known(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let mut last = None;
    let known = arguments[0].as_primitive::<Int64Type>().iter().map(|value| {
        last = value.or(last);
        last
    });
    Ok(Arc::new(known.collect::<Int64Array>()))
}

impl PartitionEvaluator for WholePartition {
    fn evaluate_all(&mut self, arguments: &[ArrayRef], _rows: usize) -> Result<ArrayRef> {
        self.0(arguments)
    }
}

impl WindowUDFImpl for Window {
    fn name(&self) -> &str {
        self.declaration.name
    }

    fn signature(&self) -> &Signature {
        &self.declaration.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        self.declaration.coerce(given)
    }

    fn partition_evaluator(&self, _: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(self.run))
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Field::new(call.name(), self.declaration.returns.clone(), true).into())
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.declaration.documentation)
    }
}

//! Window functions that take many rows in one pass. The built-in ones cost hundreds of nanoseconds
//! a row, and a profile can have millions of switches.

use std::any::Any;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, new_null_array};
use datafusion::arrow::compute::{SortOptions, concat};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float64Type, Int64Type};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{Documentation, PartitionEvaluator, Signature, WindowUDF, WindowUDFImpl};
use rustc_hash::FxHashMap;

use crate::checked::overflow;
use crate::scalar::{Declaration, DeclaredFunction};

/// What a function remembers of the rows so far.
#[derive(Debug, Default)]
pub(crate) struct Carried {
    value: Option<i64>,
    fractional_sum: f64,
    busy_lanes: FxHashMap<i64, bool>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Pass {
    /// Looks only back, so it can take a partition piece by piece.
    Running(fn(&mut Carried, &[ArrayRef]) -> Result<ArrayRef>),
    OneAhead(fn(&[ArrayRef]) -> Result<ArrayRef>),
}

pub(crate) type Window = DeclaredFunction<Pass>;

/// Which other rows a window function of perfql's needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Looks {
    /// Its evaluator goes on where it stopped, each time that `evaluate_all` is called.
    Back,
    /// Its evaluator is right for all rows that it is given but the last.
    OneAhead,
}

impl Looks {
    /// `None` for a function of DataFusion's or of the user's.
    pub fn of(function: &WindowUDF) -> Option<Looks> {
        let function: &dyn Any = function.inner().as_ref();
        function.downcast_ref().map(|window: &Window| match window.run {
            Pass::Running(_) => Looks::Back,
            Pass::OneAhead(_) => Looks::OneAhead,
        })
    }
}

pub(crate) fn functions() -> Vec<Window> {
    let function = |syntax, arguments: &[DataType], description, example, run| Window {
        declaration: Declaration::new(syntax, arguments, DataType::Int64, description, example),
        run,
    };
    vec![
        function(
            "running_sum(n)",
            &[DataType::Int64],
            "The sum up to this row: a BIGINT for integers, else a DOUBLE. Like sum() with ROWS UNBOUNDED PRECEDING, but many times faster.",
            "SELECT time, running_sum(period) OVER (PARTITION BY event ORDER BY time, seq) FROM samples",
            Pass::Running(running_sum),
        ),
        function(
            "rows_before(condition)",
            &[DataType::Boolean],
            "In how many earlier rows the condition is true. The planner knows that it never falls, so rows need no new sort by it.",
            "SELECT time, rows_before(is_out) OVER (PARTITION BY utid ORDER BY time, seq) FROM switches",
            Pass::Running(rows_before),
        ),
        function(
            "count_busy(lane, busy)",
            &[DataType::Int64, DataType::Boolean],
            "How many lanes are busy, when each row so far has set its own lane. NULL in either changes nothing.",
            "SELECT time, count_busy(tid, NOT is_out) OVER (ORDER BY time, seq) FROM switches",
            Pass::Running(count_busy),
        ),
        function(
            "next_value(n)",
            &[DataType::Int64],
            "The integer in the next row. Like lead(), but many times faster.",
            "SELECT next_value(time) OVER (PARTITION BY utid ORDER BY time, seq) - time FROM switches",
            Pass::OneAhead(next_value),
        ),
        function(
            "last_known(n)",
            &[DataType::Int64],
            "The latest integer that is not NULL, up to this row.",
            "SELECT last_known(CASE WHEN is_out THEN time END) OVER (PARTITION BY utid ORDER BY time, seq) FROM switches",
            Pass::Running(last_known),
        ),
    ]
}

fn running_sum(carried: &mut Carried, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    if let Some(terms) = arguments[0].as_primitive_opt::<Float64Type>() {
        return Ok(Arc::new(Float64Array::from_iter_values(terms.iter().map(|term| {
            carried.fractional_sum += term.unwrap_or(0.0);
            carried.fractional_sum
        }))));
    }
    let (terms, mut sum) = (arguments[0].as_primitive::<Int64Type>(), carried.value.unwrap_or(0));
    let mut has_overflowed = false;
    let mut add = |term: i64| {
        let (next, overflows) = sum.overflowing_add(term);
        (sum, has_overflowed) = (next, has_overflowed | overflows);
        sum
    };
    let sums = match terms.null_count() {
        0 => Vec::from_iter(terms.values().iter().map(|&term| add(term))),
        _ => Vec::from_iter(terms.iter().map(|term| add(term.unwrap_or(0)))),
    };
    carried.value = Some(sum);
    if has_overflowed { Err(overflow("a running sum")) } else { Ok(Arc::new(Int64Array::from(sums))) }
}

fn rows_before(carried: &mut Carried, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let count = carried.value.get_or_insert(0);
    let conditions = arguments[0].as_boolean().iter();
    let counts = conditions.map(|holds| std::mem::replace(count, *count + i64::from(holds == Some(true))));
    Ok(Arc::new(Int64Array::from(Vec::from_iter(counts))))
}

fn count_busy(carried: &mut Carried, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let count = carried.value.get_or_insert(0);
    let counts = arguments[0].as_primitive::<Int64Type>().iter().zip(arguments[1].as_boolean()).map(|(lane, busy)| {
        if let Some((lane, busy)) = lane.zip(busy) {
            *count += i64::from(busy) - i64::from(carried.busy_lanes.insert(lane, busy).unwrap_or(false));
        }
        *count
    });
    Ok(Arc::new(Int64Array::from_iter_values(counts)))
}

fn next_value(arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let values = &arguments[0];
    let shift = values.len().min(1);
    Ok(concat(&[&values.slice(shift, values.len() - shift), &new_null_array(&DataType::Int64, shift)])?)
}

fn last_known(carried: &mut Carried, arguments: &[ArrayRef]) -> Result<ArrayRef> {
    let known = arguments[0].as_primitive::<Int64Type>().iter().map(|value| {
        carried.value = value.or(carried.value);
        carried.value
    });
    Ok(Arc::new(known.collect::<Int64Array>()))
}

#[derive(Debug)]
struct Evaluator(Pass, Carried);

impl PartitionEvaluator for Evaluator {
    fn evaluate_all(&mut self, arguments: &[ArrayRef], _rows: usize) -> Result<ArrayRef> {
        match self.0 {
            Pass::Running(run) => run(&mut self.1, arguments),
            Pass::OneAhead(run) => run(arguments),
        }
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
        let has_fractions = matches!(given.first(), Some(DataType::Decimal128(_, 1..)))
            || given.first().is_some_and(DataType::is_floating);
        match (has_fractions, self.name(), given) {
            (true, "running_sum", [_]) => Ok(vec![DataType::Float64]),
            (true, name, _) => {
                plan_err!("call it as {name}(x with no fraction)")
            }
            _ => self.declaration.coerce(given),
        }
    }

    fn partition_evaluator(&self, _: PartitionEvaluatorArgs) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(Evaluator(self.run, Carried::default())))
    }

    fn field(&self, call: WindowUDFFieldArgs) -> Result<FieldRef> {
        let is_fractional = call.input_fields().first().is_some_and(|field| field.data_type().is_floating());
        Ok(Field::new(call.name(), if is_fractional { DataType::Float64 } else { DataType::Int64 }, true).into())
    }

    fn sort_options(&self) -> Option<SortOptions> {
        (self.name() == "rows_before").then_some(SortOptions { descending: false, nulls_first: false })
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.declaration.documentation)
    }
}

//! `percentile_cont`. DataFusion's cuts the weight between two neighbouring values to six digits.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array};
use datafusion::arrow::datatypes::{DataType, FieldRef, Float64Type};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::functions_aggregate::percentile_cont::PercentileCont;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, Documentation, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use datafusion::physical_expr::expressions::Literal;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct ExactPercentile {
    built_in: PercentileCont,
    signature: Signature,
}

impl ExactPercentile {
    pub fn new() -> Self {
        ExactPercentile { built_in: PercentileCont::new(), signature: Signature::user_defined(Volatility::Immutable) }
    }
}

/// The place among the rising values, from 0 to 1.
fn fraction(call: &AccumulatorArgs) -> Result<f64> {
    let is_descending = call.order_bys.first().is_some_and(|order| order.options.descending);
    match call.exprs[1].downcast_ref::<Literal>().map(Literal::value) {
        Some(&ScalarValue::Float64(Some(fraction @ 0.0..=1.0))) => {
            Ok(if is_descending { 1.0 - fraction } else { fraction })
        }
        _ => plan_err!(
            "the percentile must be a constant from 0 to 1\nhint: for the 99th, write percentile_cont(x, 0.99)"
        ),
    }
}

fn interpolate(values: &mut [f64], fraction: f64) -> Option<f64> {
    let place = fraction * values.len().checked_sub(1)? as f64;
    let (_, &mut below, above) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
    let above = above.iter().copied().min_by(f64::total_cmp).filter(|above| place.fract() > 0.0 && *above != below);
    Some(above.map_or(below, |above| below + (above - below) * place.fract()))
}

impl AggregateUDFImpl for ExactPercentile {
    fn name(&self) -> &str {
        self.built_in.name()
    }

    fn aliases(&self) -> &[String] {
        self.built_in.aliases()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        if given.len() != 2 || !given.iter().all(|given| given.is_numeric() || given.is_null()) {
            return plan_err!("call it as percentile_cont(number, 0.99)");
        }
        Ok(vec![DataType::Float64; 2])
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.built_in.state_fields(call)
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Values { values: Vec::new(), fraction: fraction(&call)?, is_distinct: call.is_distinct }))
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        self.built_in.groups_accumulator_supported(call)
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Groups { fraction: fraction(&call)?, values: self.built_in.create_groups_accumulator(call)? }))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        self.built_in.order_sensitivity()
    }

    fn supports_within_group_clause(&self) -> bool {
        true
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.built_in.documentation()
    }
}

/// The values of one group, or of a window's frame.
#[derive(Debug)]
struct Values {
    values: Vec<f64>,
    fraction: f64,
    is_distinct: bool,
}

fn numbers(array: &dyn Array) -> impl Iterator<Item = f64> {
    array.as_primitive::<Float64Type>().iter().flatten()
}

impl Accumulator for Values {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.values.extend(numbers(&arguments[0]));
        Ok(())
    }

    fn retract_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        for gone in numbers(&arguments[0]) {
            if let Some(position) = self.values.iter().position(|value| value.to_bits() == gone.to_bits()) {
                self.values.swap_remove(position);
            }
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_list::<i32>().iter().flatten().try_for_each(|values| self.update_batch(&[values]))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let values = Float64Array::from(self.values.clone());
        Ok(vec![SingleRowListArrayBuilder::new(Arc::new(values)).build_list_scalar()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        if !self.is_distinct {
            return Ok(interpolate(&mut self.values, self.fraction).into());
        }
        self.values.sort_unstable_by(f64::total_cmp);
        let mut distinct = self.values.clone();
        distinct.dedup();
        Ok(interpolate(&mut distinct, self.fraction).into())
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.values.capacity() * size_of::<f64>()
    }
}

/// DataFusion's accumulator gathers each group's values, and gives them as its state.
struct Groups {
    values: Box<dyn GroupsAccumulator>,
    fraction: f64,
}

impl GroupsAccumulator for Groups {
    fn update_batch(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.values.update_batch(arguments, groups, filter, group_count)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.values.merge_batch(states, groups, group_count)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let state = self.values.state(emit_to)?;
        let of_group = |values: Option<ArrayRef>| interpolate(&mut Vec::from_iter(numbers(&values?)), self.fraction);
        Ok(Arc::new(Float64Array::from_iter(state[0].as_list::<i32>().iter().map(of_group))))
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        self.values.state(emit_to)
    }

    fn convert_to_state(&self, arguments: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        self.values.convert_to_state(arguments, filter)
    }

    fn size(&self) -> usize {
        self.values.size()
    }
}

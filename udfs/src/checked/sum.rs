//! `sum`, which is DataFusion's for every type but integers.

use std::hash::Hash;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, PrimitiveArray};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::prep_null_mask_filter;
use datafusion::arrow::datatypes::{ArrowPrimitiveType, DataType, FieldRef, Int64Type, UInt64Type};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, Documentation, EmitTo, GroupsAccumulator, ReversedUDAF, Signature,
};
use datafusion::physical_expr::NullState;
use rustc_hash::FxHashMap;

use super::overflow;

trait Integer: ArrowPrimitiveType<Native: Into<i128> + TryFrom<i128> + Hash + Eq> + std::fmt::Debug + Send + Sync {
    fn overflowing_add(sum: Self::Native, term: Self::Native) -> (Self::Native, bool);
}

impl Integer for Int64Type {
    fn overflowing_add(sum: i64, term: i64) -> (i64, bool) {
        sum.overflowing_add(term)
    }
}

impl Integer for UInt64Type {
    fn overflowing_add(sum: u64, term: u64) -> (u64, bool) {
        sum.overflowing_add(term)
    }
}

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct CheckedSum(Sum);

fn of_integers(call: &AccumulatorArgs) -> Option<Box<dyn Accumulator>> {
    match call.return_type() {
        DataType::Int64 => Some(Box::new(Total::<Int64Type>::new(call.is_distinct))),
        DataType::UInt64 => Some(Box::new(Total::<UInt64Type>::new(call.is_distinct))),
        _ => None,
    }
}

impl AggregateUDFImpl for CheckedSum {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.0.state_fields(call)
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        of_integers(&call).map_or_else(|| self.0.accumulator(call), Ok)
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        of_integers(&call).map_or_else(|| self.0.create_sliding_accumulator(call), Ok)
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        self.0.groups_accumulator_supported(call)
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        match call.return_type() {
            DataType::Int64 => Ok(Box::new(Totals::<Int64Type> { sums: Vec::new(), seen: NullState::new() })),
            DataType::UInt64 => Ok(Box::new(Totals::<UInt64Type> { sums: Vec::new(), seen: NullState::new() })),
            _ => self.0.create_groups_accumulator(call),
        }
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        self.0.reverse_expr()
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        self.0.order_sensitivity()
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.0.documentation()
    }
}

/// The sum of one group, or of a window's frame. Only its result has to fit in 64 bits.
#[derive(Debug)]
struct Total<T: Integer> {
    sum: i128,
    terms: isize,
    /// For `DISTINCT`, how often each term is there.
    copies: Option<FxHashMap<T::Native, isize>>,
}

impl<T: Integer> Total<T> {
    fn new(is_distinct: bool) -> Self {
        Total { sum: 0, terms: 0, copies: is_distinct.then(FxHashMap::default) }
    }

    /// `sign` is 1 to add the terms, and -1 to take them out again.
    fn change(&mut self, terms: &dyn Array, sign: isize) {
        let terms = terms.as_primitive::<T>();
        let is_new_or_gone = |copies: &mut FxHashMap<_, _>, term| {
            let before = copies.remove(&term).unwrap_or(0);
            copies.extend((before + sign != 0).then_some((term, before + sign)));
            before == 0 || before + sign == 0
        };
        let sum: i128 = match &mut self.copies {
            Some(copies) => terms.iter().flatten().filter(|term| is_new_or_gone(copies, *term)).map(Into::into).sum(),
            None if terms.null_count() == 0 => terms.values().iter().map(|&term| term.into()).sum(),
            None => terms.iter().flatten().map(Into::into).sum(),
        };
        self.sum += sign as i128 * sum;
        self.terms += sign * (terms.len() - terms.null_count()) as isize;
    }
}

impl<T: Integer> Accumulator for Total<T> {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.change(&arguments[0], 1);
        Ok(())
    }

    fn retract_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.change(&arguments[0], -1);
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        match states[0].as_list_opt::<i32>() {
            Some(lists) => lists.iter().flatten().for_each(|terms| self.change(&terms, 1)),
            None => self.change(&states[0], 1),
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let Some(copies) = &self.copies else { return Ok(vec![self.evaluate()?]) };
        let terms = PrimitiveArray::<T>::from_iter_values(copies.keys().copied());
        Ok(vec![SingleRowListArrayBuilder::new(Arc::new(terms)).build_list_scalar()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let sum = T::Native::try_from(self.sum).map_err(|_| overflow("a sum"))?;
        ScalarValue::new_primitive::<T>((self.terms > 0).then_some(sum), &T::DATA_TYPE)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.copies.as_ref().map_or(0, |copies| copies.capacity() * size_of::<(T::Native, isize)>())
    }
}

/// The sums of many groups.
struct Totals<T: Integer> {
    sums: Vec<T::Native>,
    seen: NullState,
}

impl<T: Integer> GroupsAccumulator for Totals<T> {
    fn update_batch(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.sums.resize(group_count, T::default_value());
        let (sums, mut has_overflowed) = (self.sums.as_mut_slice(), false);
        self.seen.accumulate(groups, arguments[0].as_primitive::<T>(), filter, group_count, |group, term| {
            let (sum, overflows) = T::overflowing_add(sums[group], term);
            sums[group] = sum;
            if overflows {
                has_overflowed = true;
            }
        });
        if has_overflowed { Err(overflow("a sum")) } else { Ok(()) }
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.update_batch(states, groups, None, group_count)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        Ok(Arc::new(PrimitiveArray::<T>::new(emit_to.take_needed(&mut self.sums).into(), self.seen.build(emit_to))))
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit_to)?])
    }

    fn convert_to_state(&self, arguments: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let terms = arguments[0].as_primitive::<T>();
        let passing = filter.map(|filter| match filter.null_count() {
            0 => NullBuffer::new(filter.values().clone()),
            _ => NullBuffer::new(prep_null_mask_filter(filter).values().clone()),
        });
        let nulls = NullBuffer::union(terms.nulls(), passing.as_ref());
        Ok(vec![Arc::new(PrimitiveArray::<T>::new(terms.values().clone(), nulls))])
    }

    fn size(&self) -> usize {
        self.sums.capacity() * size_of::<T::Native>() + self.seen.size()
    }
}

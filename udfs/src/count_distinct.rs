//! `count(DISTINCT x)` with one set for all groups. DataFusion's takes about 70 KB for each group of texts, and
//! compares lists one by one.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListArray, UInt32Array};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::{AggregateOrderSensitivity, format_state_name};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

pub fn count_distinct() -> AggregateUDF {
    CountDistinct(Signature::any(1, Volatility::Immutable)).into()
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct CountDistinct(Signature);

impl AggregateUDFImpl for CountDistinct {
    fn name(&self) -> &str {
        "_count_distinct"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Int64)
    }

    fn is_nullable(&self) -> bool {
        false
    }

    fn default_value(&self, _: &DataType) -> Result<ScalarValue> {
        Ok(0i64.into())
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let item = Field::new_list_field(call.input_fields[0].data_type().clone(), true);
        Ok(vec![Field::new_list(format_state_name(call.name, "values"), item, true).into()])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(OneGroup(Mutex::new(Sets::new(call.expr_fields[0].data_type())?))))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Sets::new(call.expr_fields[0].data_type())?))
    }
}

struct Sets {
    /// Numbers the distinct values of all groups.
    values: Box<dyn GroupValues>,
    data_type: DataType,
    /// A group, and the number of a value in it.
    members: FxHashSet<(u32, u32)>,
    counts: Vec<i64>,
}

/// Whether a row counts: its value is not NULL, and it passes the FILTER.
fn counts_row(values: &ArrayRef, filter: Option<&BooleanArray>) -> impl Fn(usize) -> bool {
    let nulls = values.logical_nulls();
    move |row| {
        nulls.as_ref().is_none_or(|it| it.is_valid(row)) && filter.is_none_or(|it| it.is_valid(row) && it.value(row))
    }
}

impl Sets {
    fn new(data_type: &DataType) -> Result<Sets> {
        let schema = Arc::new(Schema::new(vec![Field::new("value", data_type.clone(), true)]));
        let (values, data_type) = (new_group_values(schema, &GroupOrdering::None)?, data_type.clone());
        Ok(Sets { values, data_type, members: FxHashSet::default(), counts: Vec::new() })
    }

    fn lists(&self, lengths: impl IntoIterator<Item = usize>, items: ArrayRef) -> Result<Vec<ArrayRef>> {
        let item = Arc::new(Field::new_list_field(self.data_type.clone(), true));
        Ok(vec![Arc::new(ListArray::try_new(item, OffsetBuffer::from_lengths(lengths), items, None)?)])
    }

    /// Takes out the first groups. Gives their counts, and their values in order of group.
    fn take(&mut self, emit_to: EmitTo) -> Result<(Vec<i64>, ArrayRef)> {
        let mut counts = std::mem::take(&mut self.counts);
        let mut members = Vec::from_iter(std::mem::take(&mut self.members));
        members.sort_unstable();
        let values = match self.values.is_empty() {
            true => datafusion::arrow::array::new_empty_array(&self.data_type),
            false => self.values.emit(EmitTo::All)?.swap_remove(0),
        };
        let values_of = |members: &[(u32, u32)]| {
            take(&values, &UInt32Array::from_iter_values(members.iter().map(|(_, value)| *value)), None)
        };
        let taken = emit_to.take_needed(&mut counts);
        let (emitted, kept) = members.split_at(taken.iter().sum::<i64>() as usize);
        *self = Sets::new(&self.data_type)?;
        let groups = Vec::from_iter(kept.iter().map(|(group, _)| *group as usize - taken.len()));
        self.update_batch(&[values_of(kept)?], &groups, None, counts.len())?;
        Ok((taken, values_of(emitted)?))
    }
}

impl GroupsAccumulator for Sets {
    fn update_batch(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.counts.resize(group_count, 0);
        let (mut numbers, counts_row) = (Vec::new(), counts_row(&arguments[0], filter));
        self.values.intern(arguments, &mut numbers)?;
        for (row, (&group, number)) in groups.iter().zip(numbers).enumerate() {
            self.counts[group] += i64::from(counts_row(row) && self.members.insert((group as u32, number as u32)));
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        let lists = states[0].as_list::<i32>();
        let of_items =
            groups.iter().zip(lists.offsets().lengths()).flat_map(|(&group, n)| std::iter::repeat_n(group, n));
        let of_items = Vec::from_iter(of_items);
        self.update_batch(
            &[lists.values().slice(lists.offsets()[0] as usize, of_items.len())],
            &of_items,
            None,
            group_count,
        )
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let counts = match emit_to {
            EmitTo::All => std::mem::replace(self, Sets::new(&self.data_type)?).counts,
            EmitTo::First(_) => self.take(emit_to)?.0,
        };
        Ok(Arc::new(Int64Array::from(counts)))
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        let (counts, values) = self.take(emit_to)?;
        self.lists(counts.into_iter().map(|count| count as usize), values)
    }

    fn convert_to_state(&self, arguments: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let counted =
            BooleanArray::from(Vec::from_iter((0..arguments[0].len()).map(counts_row(&arguments[0], filter))));
        self.lists(
            counted.values().iter().map(usize::from),
            datafusion::arrow::compute::filter(&arguments[0], &counted)?,
        )
    }

    fn size(&self) -> usize {
        self.values.size() + self.members.capacity() * 9 + self.counts.capacity() * size_of::<i64>()
    }
}

/// The mutex is only there to make it `Sync`.
struct OneGroup(Mutex<Sets>);

impl fmt::Debug for OneGroup {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("OneGroup")
    }
}

impl Accumulator for OneGroup {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.0.get_mut().update_batch(arguments, &vec![0; arguments[0].len()], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.0.get_mut().merge_batch(states, &vec![0; states[0].len()], 1)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.0.get_mut().counts.resize(1, 0);
        Ok(vec![ScalarValue::try_from_array(&self.0.get_mut().state(EmitTo::All)?[0], 0)?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.0.get_mut().counts.first().copied().unwrap_or(0).into())
    }

    fn size(&self) -> usize {
        self.0.lock().size()
    }
}

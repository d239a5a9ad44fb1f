//! `sum_by_item()`: what unnesting lists and grouping by their items gives, without a row for each item.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, ListArray, StructArray};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, Float64Type, Int64Type};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Documentation, Signature};
use rustc_hash::FxHashMap;

use crate::scalar::{Declaration, Function, list_of};

pub(crate) type SumByItem = Function<()>;

fn entry_fields() -> Fields {
    let fields = [("item", DataType::Int64), ("period", DataType::Int64), ("latency", DataType::Float64)];
    fields.map(|(name, data_type)| Field::new(name, data_type, true)).to_vec().into()
}

pub(crate) fn function() -> SumByItem {
    let declaration = Declaration::new(
        "sum_by_item(items, period, latency)",
        &[list_of(DataType::Int64), DataType::Int64, DataType::Float64],
        list_of(DataType::Struct(entry_fields())),
        "For each distinct integer in the lists, the sums over the rows that hold it: a list of item, period and latency. NULL counts as 0.",
        "SELECT unnest(sums) FROM (SELECT sum_by_item(call_locations, 1, 0) AS sums FROM stacks)",
    );
    Function { declaration, run: () }
}

impl AggregateUDFImpl for SumByItem {
    fn name(&self) -> &str {
        self.declaration.name
    }

    fn signature(&self) -> &Signature {
        &self.declaration.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        self.declaration.coerce(given)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.declaration.returns.clone())
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Field::new(format!("{}[sums]", call.name), self.declaration.returns.clone(), true).into()])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if call.is_distinct {
            return plan_err!("sum_by_item does not take DISTINCT");
        }
        Ok(Box::new(Sums::default()))
    }

    fn documentation(&self) -> Option<&Documentation> {
        Some(&self.declaration.documentation)
    }
}

#[derive(Debug, Default)]
struct Sums(FxHashMap<i64, (i64, f64)>);

impl Sums {
    #[inline]
    fn add(&mut self, item: i64, period: Option<i64>, latency: Option<f64>) {
        let sums = self.0.entry(item).or_default();
        *sums = (sums.0.wrapping_add(period.unwrap_or(0)), sums.1 + latency.unwrap_or(0.0));
    }
}

fn weights<'a>(
    periods: &'a ArrayRef,
    latencies: &'a ArrayRef,
) -> impl Iterator<Item = (Option<i64>, Option<f64>)> + 'a {
    periods.as_primitive::<Int64Type>().iter().zip(latencies.as_primitive::<Float64Type>())
}

impl Accumulator for Sums {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        let lists: &ListArray = arguments[0].as_list();
        let items = lists.values().as_primitive::<Int64Type>();
        let rows = lists.offsets().windows(2).zip(weights(&arguments[1], &arguments[2])).enumerate();
        for (_, (ends, (period, latency))) in rows.filter(|(row, _)| lists.is_valid(*row)) {
            for place in (ends[0] as usize..ends[1] as usize).filter(|&place| items.is_valid(place)) {
                self.add(items.value(place), period, latency);
            }
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        for entries in states[0].as_list::<i32>().iter().flatten() {
            let columns = entries.as_struct().columns();
            let items = columns[0].as_primitive::<Int64Type>().values();
            for (&item, (period, latency)) in items.iter().zip(weights(&columns[1], &columns[2])) {
                self.add(item, period, latency);
            }
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut sums: Vec<_> = self.0.iter().map(|(&item, &(period, latency))| (item, period, latency)).collect();
        sums.sort_unstable_by_key(|sums| sums.0);
        let (items, periods, latencies): (Vec<_>, Vec<_>, Vec<_>) = sums.into_iter().collect();
        let offsets = OffsetBuffer::from_lengths([items.len()]);
        let columns: Vec<ArrayRef> = vec![
            Arc::new(Int64Array::from(items)),
            Arc::new(Int64Array::from(periods)),
            Arc::new(Float64Array::from(latencies)),
        ];
        let entries = StructArray::try_new(entry_fields(), columns, None)?;
        let entry = Arc::new(Field::new_list_field(entries.data_type().clone(), true));
        Ok(ScalarValue::List(Arc::new(ListArray::try_new(entry, offsets, Arc::new(entries), None)?)))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.0.capacity() * size_of::<(i64, i64, f64)>()
    }
}

//! Columns as unsigned integers that compare as their values do, and a sort of rows by those integers.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, make_comparator};
use datafusion::arrow::compute::{SortColumn, SortOptions, cast};
use datafusion::arrow::datatypes::{DataType, Field, Float64Type, Int64Type, Schema, UInt64Type};
use datafusion::common::Result;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use itertools::Itertools;
use rayon::prelude::*;

const SIGN_BIT: u64 = 1 << 63;

pub(crate) fn of_integer(value: i64) -> u64 {
    value as u64 ^ SIGN_BIT
}

/// In the order of `f64::total_cmp`.
pub(crate) fn of_float(value: f64) -> u64 {
    if value.is_sign_negative() { !value.to_bits() } else { value.to_bits() ^ SIGN_BIT }
}

/// `None` unless the column holds numbers or times of at most 64 bits. A NULL gets any ordinal.
pub(crate) fn of_numbers(column: &dyn Array) -> Result<Option<Vec<u64>>> {
    Ok(match column.data_type() {
        DataType::UInt64 => Some(column.as_primitive::<UInt64Type>().values().to_vec()),
        DataType::Float64 => {
            Some(column.as_primitive::<Float64Type>().values().iter().map(|&it| of_float(it)).collect())
        }
        whole if whole.is_integer() || matches!(whole, DataType::Boolean | DataType::Timestamp(..)) => {
            let integers = cast(column, &DataType::Int64)?;
            Some(integers.as_primitive::<Int64Type>().values().iter().map(|&it| of_integer(it)).collect())
        }
        _ => None,
    })
}

/// Numbers the distinct values of one column, NULL included, in the order that they come.
pub(crate) fn numbering(data_type: &DataType) -> Result<Box<dyn GroupValues>> {
    new_group_values(Arc::new(Schema::new(vec![Field::new("value", data_type.clone(), true)])), &GroupOrdering::None)
}

/// A column as its distinct values, and each row's index among them.
pub(crate) struct Dictionary {
    pub values: ArrayRef,
    pub indexes: Vec<u32>,
}

impl Dictionary {
    pub fn of(column: &ArrayRef) -> Result<Dictionary> {
        const ROWS_AT_ONCE: usize = 8192;
        let (mut numbering, mut indexes, mut numbers) = (numbering(column.data_type())?, Vec::new(), Vec::new());
        for start in (0..column.len()).step_by(ROWS_AT_ONCE) {
            numbering.intern(&[column.slice(start, ROWS_AT_ONCE.min(column.len() - start))], &mut numbers)?;
            indexes.extend(numbers.iter().map(|&number| number as u32));
        }
        Ok(Dictionary { values: numbering.emit(EmitTo::All)?.swap_remove(0), indexes })
    }

    /// The indexes of the values in sorted order, and each row's rank in that order.
    pub fn ranks(&self, options: SortOptions) -> Result<(Vec<u32>, Vec<u32>)> {
        let compare = make_comparator(&self.values, &self.values, options)?;
        let mut sorted = Vec::from_iter(0..self.values.len() as u32);
        sorted.par_sort_unstable_by(|&a, &b| compare(a as usize, b as usize));
        let mut ranks = vec![0; sorted.len()];
        (0..).zip(&sorted).for_each(|(rank, &index)| ranks[index as usize] = rank);
        Ok((sorted, self.indexes.iter().map(|&index| ranks[index as usize]).collect()))
    }
}

/// Ordinals that start at 0.
struct Key {
    values: Vec<u64>,
    bits: u32,
}

impl Key {
    fn new(mut values: Vec<u64>, is_descending: bool) -> Key {
        let (least, most) = values.iter().copied().minmax().into_option().unwrap_or_default();
        values.iter_mut().for_each(|value| *value = if is_descending { most - *value } else { *value - least });
        Key { values, bits: u64::BITS - (most - least).leading_zeros() }
    }
}

/// Most significant first.
fn keys_of(column: &SortColumn) -> Result<Vec<Key>> {
    let options = column.options.unwrap_or_default();
    let Some(mut values) = of_numbers(&column.values)? else {
        let (_, ranks) = Dictionary::of(&column.values)?.ranks(options)?;
        return Ok(vec![Key::new(ranks.into_iter().map(u64::from).collect(), false)]);
    };
    let Some(nulls) = column.values.nulls() else { return Ok(vec![Key::new(values, options.descending)]) };
    let any_valid = nulls.valid_indices().next().map_or(0, |row| values[row]);
    values.iter_mut().zip(nulls).filter(|(_, is_valid)| !is_valid).for_each(|(value, _)| *value = any_valid);
    Ok(vec![
        Key::new(nulls.iter().map(u64::from).collect(), !options.nulls_first),
        Key::new(values, options.descending),
    ])
}

/// The rows in sorted order. Ties keep their order.
pub(crate) fn sorted_rows(columns: &[SortColumn], rows: usize) -> Result<Vec<u32>> {
    const KEY_BITS: u32 = u128::BITS - u32::BITS;
    let keys = columns.par_iter().map(keys_of).collect::<Result<Vec<_>>>()?;
    let mut keys = Vec::from_iter(keys.into_iter().flatten().filter(|key| key.bits > 0));
    let mut order = Vec::from_iter(0..rows as u32);
    // Each pass takes as many of the least significant keys as fit beside a position, which makes it stable.
    while !keys.is_empty() {
        let mut bits = 0;
        let fitting = keys.iter().rev().take_while(|key| {
            bits += key.bits;
            bits <= KEY_BITS
        });
        let pass = keys.split_off(keys.len() - fitting.count());
        let pack = |(position, &row): (usize, &u32)| {
            let key = pass.iter().fold(0, |packed, key| packed << key.bits | u128::from(key.values[row as usize]));
            key << u32::BITS | position as u128
        };
        let mut packed: Vec<u128> = order.par_iter().enumerate().map(pack).collect();
        packed.par_sort_unstable();
        order = packed.par_iter().map(|&packed| order[packed as u32 as usize]).collect();
    }
    Ok(order)
}

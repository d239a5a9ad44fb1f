//! The columns of a query's result, read in place, and numbers for their values.

use std::hash::Hash;

use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{Float64Type, Int64Type, UInt64Type};
use itertools::Itertools;
use rustc_hash::FxHashMap;

/// For a column of BIGINT with no NULL.
pub fn integers(batch: &RecordBatch, column: usize) -> &[i64] {
    batch.column(column).as_primitive::<Int64Type>().values()
}

/// One row of a query that this crate has written, and so knows the types of.
#[derive(Clone, Copy)]
pub struct Values<'a>(&'a RecordBatch, usize);

pub fn rows_of(batch: &RecordBatch) -> impl Iterator<Item = Values<'_>> + Clone {
    (0..batch.num_rows()).map(move |row| Values(batch, row))
}

impl<'a> Values<'a> {
    pub fn at(batch: &'a RecordBatch, row: usize) -> Self {
        Values(batch, row)
    }

    pub fn text(self, column: usize) -> Option<&'a str> {
        Some(self.0.column(column).as_string_view_opt()?).filter(|it| it.is_valid(self.1)).map(|it| it.value(self.1))
    }

    pub fn integer(self, column: usize) -> Option<i64> {
        Some(self.0.column(column).as_primitive_opt::<Int64Type>()?)
            .filter(|it| it.is_valid(self.1))
            .map(|it| it.value(self.1))
    }

    pub fn address(self, column: usize) -> Option<u64> {
        Some(self.0.column(column).as_primitive_opt::<UInt64Type>()?)
            .filter(|it| it.is_valid(self.1))
            .map(|it| it.value(self.1))
    }

    pub fn float(self, column: usize) -> Option<f64> {
        Some(self.0.column(column).as_primitive_opt::<Float64Type>()?)
            .filter(|it| it.is_valid(self.1))
            .map(|it| it.value(self.1))
    }

    pub fn is(self, column: usize) -> bool {
        self.0.column(column).as_boolean_opt().is_some_and(|it| it.is_valid(self.1) && it.value(self.1))
    }
}

/// Numbers things in the order that they are first met.
pub fn number<T: Hash + Eq>(numbers: &mut FxHashMap<T, u32>, thing: T) -> u32 {
    let next = numbers.len() as u32;
    *numbers.entry(thing).or_insert(next)
}

pub fn in_order<T>(numbers: FxHashMap<T, u32>) -> impl Iterator<Item = T> {
    numbers.into_iter().sorted_by_key(|(_, number)| *number).map(|(thing, _)| thing)
}

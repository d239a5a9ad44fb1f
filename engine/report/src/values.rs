//! The columns of a query's result, read in place and by name. A missing column, or one of another type, is all NULL.

use std::hash::Hash;

use datafusion::arrow::array::{
    Array, ArrowPrimitiveType, AsArray, BooleanArray, PrimitiveArray, RecordBatch, StringViewArray,
};
use datafusion::arrow::datatypes::{Float64Type, Int64Type, UInt64Type};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

/// A column that is looked up once, for results with many rows.
pub struct Cells<'a, A>(Option<&'a A>);

pub type Texts<'a> = Cells<'a, StringViewArray>;
pub type Integers<'a> = Cells<'a, PrimitiveArray<Int64Type>>;
pub type Addresses<'a> = Cells<'a, PrimitiveArray<UInt64Type>>;
pub type Floats<'a> = Cells<'a, PrimitiveArray<Float64Type>>;

impl<'a, A: 'static> Cells<'a, A> {
    pub fn of(batch: &'a RecordBatch, column: &str) -> Self {
        debug_assert!(batch.column_by_name(column).is_some(), "the query has no column {column}");
        Self::if_any(batch, column)
    }

    /// A column that is missing reads as NULL.
    pub fn if_any(batch: &'a RecordBatch, column: &str) -> Self {
        Cells(batch.column_by_name(column).and_then(|column| column.as_any().downcast_ref()))
    }
}

impl<'a> Texts<'a> {
    #[inline]
    pub fn get(&self, row: usize) -> Option<&'a str> {
        self.0.filter(|texts| texts.is_valid(row)).map(|texts| texts.value(row))
    }
}

impl<T: ArrowPrimitiveType> Cells<'_, PrimitiveArray<T>> {
    #[inline]
    pub fn get(&self, row: usize) -> Option<T::Native> {
        self.0.filter(|numbers| numbers.is_valid(row)).map(|numbers| numbers.value(row))
    }
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    batch: &'a RecordBatch,
    pub number: usize,
}

pub fn rows_of(batch: &RecordBatch) -> impl Iterator<Item = Row<'_>> + Clone {
    (0..batch.num_rows()).map(move |number| Row { batch, number })
}

impl<'a> Row<'a> {
    pub fn text(self, column: &str) -> Option<&'a str> {
        match self.batch.column_by_name(column).and_then(|column| column.as_string_opt::<i32>()) {
            Some(texts) => texts.is_valid(self.number).then(|| texts.value(self.number)),
            None => Texts::of(self.batch, column).get(self.number),
        }
    }

    pub fn integer(self, column: &str) -> Option<i64> {
        Integers::of(self.batch, column).get(self.number)
    }

    pub fn address(self, column: &str) -> Option<u64> {
        Addresses::of(self.batch, column).get(self.number)
    }

    /// Reads a Float64, Int64 or UInt64 column as a float.
    pub fn float(self, column: &str) -> Option<f64> {
        let integer = || self.integer(column).map(|it| it as f64).or_else(|| self.address(column).map(|it| it as f64));
        Floats::of(self.batch, column).get(self.number).or_else(integer)
    }

    pub fn is(self, column: &str) -> bool {
        let flags = Cells::<BooleanArray>::of(self.batch, column).0;
        flags.is_some_and(|flags| flags.is_valid(self.number) && flags.value(self.number))
    }
}

/// An interner: distinct values, indexed in order of first appearance.
pub type Numbering<T> = IndexSet<T, FxBuildHasher>;

pub fn number<T: Hash + Eq>(numbering: &mut Numbering<T>, value: T) -> u32 {
    numbering.insert_full(value).0 as u32
}

/// Like [`number`], but copies the value only if it is new.
pub fn number_of<T: Hash + Eq + ToOwned<Owned: Hash + Eq> + ?Sized>(
    numbering: &mut Numbering<T::Owned>,
    value: &T,
) -> u32 {
    match numbering.get_index_of(value) {
        Some(known) => known as u32,
        None => number(numbering, value.to_owned()),
    }
}

//! Converts Rust values to Arrow arrays.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, ByteView, ListArray, PrimitiveArray, StringViewArray, UInt32Array, make_view,
};
use datafusion::arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Field, Float64Type, Int64Type, TimeUnit, TimestampNanosecondType, UInt64Type,
};

/// An address or a bit field. These are the only values stored in unsigned columns.
#[derive(Clone, Copy)]
pub(crate) struct Address(pub u64);

/// Nanoseconds since 1970, UTC.
#[derive(Clone, Copy)]
pub(crate) struct Timestamp(pub i64);

/// A Rust type that maps to one Arrow column type.
pub(crate) trait Cell: Sized {
    fn data_type() -> DataType;

    fn array(cells: impl ExactSizeIterator<Item = Option<Self>>) -> ArrayRef;
}

/// A [`Cell`] or an `Option` of one. An `Option` makes the column nullable.
pub(crate) trait IntoCell {
    type Cell: Cell;
    const IS_NULLABLE: bool;

    fn into_cell(self) -> Option<Self::Cell>;
}

impl<T: Cell> IntoCell for T {
    type Cell = T;
    const IS_NULLABLE: bool = false;

    #[inline]
    fn into_cell(self) -> Option<T> {
        Some(self)
    }
}

impl<T: Cell> IntoCell for Option<T> {
    type Cell = T;
    const IS_NULLABLE: bool = true;

    #[inline]
    fn into_cell(self) -> Option<T> {
        self
    }
}

/// Splits cells into values and a null buffer. Most columns have no NULLs, and allocate no such buffer.
#[inline]
fn split_nulls<T: Default>(cells: impl ExactSizeIterator<Item = Option<T>>) -> (Vec<T>, Option<NullBuffer>) {
    let (rows, mut valid) = (cells.len(), Vec::new());
    let values = cells.enumerate().map(|(row, cell)| {
        cell.unwrap_or_else(|| {
            if valid.is_empty() {
                valid = all_valid(rows);
            }
            valid[row] = false;
            T::default()
        })
    });
    let values = values.collect();
    (values, null_buffer(valid))
}

// Here and below, what is not inlined is compiled once, and not for each of 500 columns.
#[inline(never)]
fn all_valid(rows: usize) -> Vec<bool> {
    vec![true; rows]
}

#[inline(never)]
fn null_buffer(valid: Vec<bool>) -> Option<NullBuffer> {
    (!valid.is_empty()).then(|| bits(&valid).into())
}

fn bits(flags: &[bool]) -> BooleanBuffer {
    BooleanBuffer::collect_bool(flags.len(), |row| flags[row])
}

#[inline]
fn primitive_array<T: ArrowPrimitiveType>(
    cells: impl ExactSizeIterator<Item = Option<T::Native>>,
    data_type: DataType,
) -> ArrayRef {
    let (values, nulls) = split_nulls(cells);
    of_values::<T>(values, nulls, data_type)
}

#[inline(never)]
fn of_values<T: ArrowPrimitiveType>(
    values: Vec<T::Native>,
    nulls: Option<NullBuffer>,
    data_type: DataType,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(data_type))
}

macro_rules! primitive_cells {
    ($($rust:ty => $arrow:ty, $data_type:expr, $convert:expr;)*) => {$(
        impl Cell for $rust {
            fn data_type() -> DataType {
                $data_type
            }

            #[inline]
            fn array(cells: impl ExactSizeIterator<Item = Option<Self>>) -> ArrayRef {
                primitive_array::<$arrow>(cells.map(|cell| cell.map($convert)), Self::data_type())
            }
        }
    )*};
}

primitive_cells! {
    i64 => Int64Type, DataType::Int64, |value| value;
    i32 => Int64Type, DataType::Int64, i64::from;
    u16 => Int64Type, DataType::Int64, i64::from;
    u32 => Int64Type, DataType::Int64, i64::from;
    u64 => Int64Type, DataType::Int64, |value| value as i64;
    usize => Int64Type, DataType::Int64, |value| value as i64;
    f64 => Float64Type, DataType::Float64, |value| value;
    Address => UInt64Type, DataType::UInt64, |address| address.0;
    Timestamp => TimestampNanosecondType, DataType::Timestamp(TimeUnit::Nanosecond, Some("+00:00".into())), |time| time.0;
}

impl Cell for bool {
    fn data_type() -> DataType {
        DataType::Boolean
    }

    #[inline]
    fn array(cells: impl ExactSizeIterator<Item = Option<bool>>) -> ArrayRef {
        let (values, nulls) = split_nulls(cells);
        of_flags(values, nulls)
    }
}

#[inline(never)]
fn of_flags(values: Vec<bool>, nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(BooleanArray::new(bits(&values), nulls))
}

impl Cell for &str {
    fn data_type() -> DataType {
        DataType::Utf8View
    }

    #[inline]
    fn array(cells: impl ExactSizeIterator<Item = Option<Self>>) -> ArrayRef {
        text_array(cells)
    }
}

impl Cell for String {
    fn data_type() -> DataType {
        DataType::Utf8View
    }

    fn array(cells: impl ExactSizeIterator<Item = Option<String>>) -> ArrayRef {
        owned_text_array(cells)
    }
}

pub(crate) fn owned_text_array(mut cells: impl Iterator<Item = Option<String>>) -> ArrayRef {
    #[inline(never)]
    fn collect(cells: &mut dyn Iterator<Item = Option<String>>) -> ArrayRef {
        Arc::new(cells.collect::<StringViewArray>())
    }
    collect(&mut cells)
}

#[inline]
pub(crate) fn text_array<'t>(cells: impl ExactSizeIterator<Item = Option<&'t str>>) -> ArrayRef {
    let mut texts = Texts::new(cells.len());
    let (views, nulls) = split_nulls(cells.map(|cell| cell.map(|text| texts.view(text))));
    texts.into_array(views, nulls)
}

/// The bytes of a string view array. Names are interned, so a cache keyed by pointer copies each one about once.
struct Texts<'t> {
    recent: Vec<(&'t str, u128)>,
    shift: u32,
    full: Vec<Buffer>,
    bytes: Vec<u8>,
}

impl<'t> Texts<'t> {
    #[inline(never)]
    fn new(rows: usize) -> Self {
        let recent = vec![("", 0); rows.clamp(2, 2048).next_power_of_two()];
        Texts { shift: 64 - recent.len().trailing_zeros(), recent, full: Vec::new(), bytes: Vec::new() }
    }

    #[inline]
    fn view(&mut self, text: &'t str) -> u128 {
        let slot = ((text.as_ptr() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> self.shift) as usize;
        let (known, view) = self.recent[slot];
        if std::ptr::eq(known, text) { view } else { self.copy(text, slot) }
    }

    #[inline(never)]
    fn copy(&mut self, text: &'t str, slot: usize) -> u128 {
        const BUFFER_SIZE: usize = 1 << 30;
        if self.bytes.len() > BUFFER_SIZE {
            self.full.push(std::mem::take(&mut self.bytes).into());
        }
        let view = make_view(text.as_bytes(), self.full.len() as u32, self.bytes.len() as u32);
        if ByteView::from(view).length > 12 {
            self.bytes.extend_from_slice(text.as_bytes());
        }
        self.recent[slot] = (text, view);
        view
    }

    #[inline(never)]
    fn into_array(mut self, views: Vec<u128>, nulls: Option<NullBuffer>) -> ArrayRef {
        self.full.extend((!self.bytes.is_empty()).then(|| self.bytes.into()));
        // SAFETY: each view was made by `make_view` from a whole `str`, and names the buffer and offset
        // that its bytes were then copied to. The view of a NULL is 0, which is the empty string.
        Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), self.full, nulls) })
    }
}

/// The elements of `source` at the given indexes.
pub(crate) fn gather(source: &ArrayRef, numbers: impl IntoIterator<Item = u32>) -> ArrayRef {
    #[inline(never)]
    fn of_numbers(source: &ArrayRef, numbers: Vec<u32>) -> ArrayRef {
        take(source, &UInt32Array::from(numbers), None).expect("frame columns are of types that can be gathered")
    }
    of_numbers(source, Vec::from_iter(numbers))
}

pub(crate) fn list_of(item: DataType) -> DataType {
    DataType::List(Arc::new(Field::new_list_field(item, true)))
}

/// Builds a list column. `push` appends a row's items, and returns false if the row is NULL.
pub(crate) fn list_array<R, T>(
    rows: &[R],
    mut push: impl FnMut(&R, &mut Vec<T>) -> bool,
    values: impl FnOnce(Vec<T>) -> ArrayRef,
) -> ArrayRef {
    let mut items = Vec::new();
    let (lengths, nulls) = split_nulls(rows.iter().map(|row| {
        let start = items.len();
        push(row, &mut items).then(|| items.len() - start)
    }));
    of_lengths(lengths, values(items), nulls)
}

#[inline(never)]
fn of_lengths(lengths: Vec<usize>, values: ArrayRef, nulls: Option<NullBuffer>) -> ArrayRef {
    let field = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    Arc::new(ListArray::new(field, OffsetBuffer::from_lengths(lengths), values, nulls))
}

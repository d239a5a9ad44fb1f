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
            valid.resize(rows, true);
            valid[row] = false;
            T::default()
        })
    });
    let values = values.collect();
    (values, (!valid.is_empty()).then(|| bits(&valid).into()))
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

/// Split out of [`primitive_array`], so that it is compiled once per type and not once per column.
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
        Arc::new(BooleanArray::new(bits(&values), nulls))
    }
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

pub(crate) fn owned_text_array(cells: impl Iterator<Item = Option<String>>) -> ArrayRef {
    Arc::new(cells.collect::<StringViewArray>())
}

/// Builds a string view array. Names are interned, so a cache keyed by pointer copies each one about once.
#[inline]
pub(crate) fn text_array<'t>(cells: impl ExactSizeIterator<Item = Option<&'t str>>) -> ArrayRef {
    const BUFFER_SIZE: usize = 1 << 30;
    let mut recent: Vec<(&str, u128)> = vec![("", 0); cells.len().clamp(2, 2048).next_power_of_two()];
    let shift = 64 - recent.len().trailing_zeros();
    let (mut buffers, mut bytes): (Vec<Buffer>, Vec<u8>) = Default::default();
    let (views, nulls) = split_nulls(cells.map(|cell| {
        let text = cell?;
        let slot = &mut recent[((text.as_ptr() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> shift) as usize];
        if !std::ptr::eq(slot.0, text) {
            if bytes.len() > BUFFER_SIZE {
                buffers.push(std::mem::take(&mut bytes).into());
            }
            *slot = (text, make_view(text.as_bytes(), buffers.len() as u32, bytes.len() as u32));
            if ByteView::from(slot.1).length > 12 {
                bytes.extend_from_slice(text.as_bytes());
            }
        }
        Some(slot.1)
    }));
    buffers.extend((!bytes.is_empty()).then(|| bytes.into()));
    // SAFETY: each view was made by `make_view` from a whole `str`, and names the buffer and offset
    // that its bytes were then copied to. The view of a NULL is 0, which is the empty string.
    Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), buffers, nulls) })
}

/// The elements of `source` at the given indexes.
pub(crate) fn gather(source: &ArrayRef, numbers: impl IntoIterator<Item = u32>) -> ArrayRef {
    take(source, &UInt32Array::from(Vec::from_iter(numbers)), None)
        .expect("frame columns are of types that can be gathered")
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
    let values = values(items);
    let field = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    Arc::new(ListArray::new(field, OffsetBuffer::from_lengths(lengths), values, nulls))
}

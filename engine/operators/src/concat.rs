//! Joins batches into one, whose text columns have few buffers.
//!
//! Arrow gives a concatenated column of text the buffers of all its pieces, and every batch that is taken from it keeps
//! that whole list. Concatenating those batches again would square it.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, ByteView, ListArray, MAX_INLINE_VIEW_LEN, RecordBatch, RecordBatchOptions,
    StringViewArray, StructArray,
};
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use itertools::Itertools;
use rustc_hash::FxHashMap;

/// A view's offset into its buffer has 31 bits.
const MOST_BUFFER_BYTES: usize = i32::MAX as usize;

/// Works a column at a time, and frees each one's pieces before the next is copied.
pub(crate) fn batches(schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<RecordBatch> {
    if batches.len() <= 1 {
        return Ok(batches.into_iter().next().unwrap_or_else(|| RecordBatch::new_empty(schema)));
    }
    let options = RecordBatchOptions::new().with_row_count(Some(batches.iter().map(RecordBatch::num_rows).sum()));
    let mut pieces: Vec<Vec<ArrayRef>> = vec![Vec::new(); schema.fields().len()];
    for batch in batches {
        pieces.iter_mut().zip(batch.columns()).for_each(|(pieces, column)| pieces.push(column.clone()));
    }
    Ok(RecordBatch::try_new_with_options(schema, pieces.into_iter().map(columns).try_collect()?, &options)?)
}

pub(crate) fn columns(pieces: Vec<ArrayRef>) -> Result<ArrayRef> {
    let whole = concat(&pieces.iter().map(AsRef::as_ref).collect_vec())?;
    drop(pieces);
    Ok(with_few_buffers(whole))
}

fn with_few_buffers(column: ArrayRef) -> ArrayRef {
    match column.data_type() {
        DataType::Utf8View if column.as_string_view().data_buffers().len() > 1 => {
            Arc::new(merge_buffers(column.as_string_view()))
        }
        DataType::List(_) => {
            let (item, offsets, items, nulls) = column.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::new(item, offsets, with_few_buffers(items), nulls))
        }
        DataType::Struct(fields) if !fields.is_empty() => {
            let (fields, columns, nulls) = column.as_struct().clone().into_parts();
            Arc::new(StructArray::new(fields, columns.into_iter().map(with_few_buffers).collect(), nulls))
        }
        _ => column,
    }
}

/// Copies each distinct buffer once. Arrow's `gc` would copy a name again for every row that has it.
fn merge_buffers(texts: &StringViewArray) -> StringViewArray {
    let (mut merged, mut known) = (Vec::<Vec<u8>>::new(), FxHashMap::default());
    let place_of = |buffer: &Buffer| {
        *known.entry((buffer.as_ptr(), buffer.len())).or_insert_with(|| {
            if merged.last().is_none_or(|last| last.len() + buffer.len() > MOST_BUFFER_BYTES) {
                merged.push(Vec::new());
            }
            let index = merged.len() - 1;
            merged[index].extend_from_slice(buffer);
            (index as u32, (merged[index].len() - buffer.len()) as u32)
        })
    };
    let places = texts.data_buffers().iter().map(place_of).collect_vec();
    let moved = texts.views().iter().map(|&bits| {
        let view = ByteView::from(bits);
        match places.get(view.buffer_index as usize).filter(|_| view.length > MAX_INLINE_VIEW_LEN) {
            Some(&(index, start)) => view.with_buffer_index(index).with_offset(start + view.offset).as_u128(),
            None => bits,
        }
    });
    let buffers = merged.into_iter().map(Buffer::from_vec).collect_vec();
    // SAFETY: each view points at a copy of the bytes that it pointed at in a valid array.
    unsafe { StringViewArray::new_unchecked(moved.collect(), buffers, texts.nulls().cloned()) }
}

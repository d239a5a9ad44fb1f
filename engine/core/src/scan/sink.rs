//! Collects a table's rows into record batches.

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_empty_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use rayon::prelude::*;

use super::columns::Column;
use super::{Columns, Scan};
use crate::cell::text_array;

/// A batch is flushed once its lists hold this many times `batch_size` items.
const LIST_BATCH_FACTOR: usize = 2;

/// Caps the buffered rows. Each column is a pass over them, so they must stay in the CPU cache.
const ROW_BYTES: usize = 384 << 10;

/// The consumer of batches. It fails once the query stops reading.
pub(super) type Emit<'e> = &'e mut dyn FnMut(RecordBatch) -> Result<()>;

/// Takes a table's rows, and sends on batches of the projected columns.
pub(crate) struct Sink<'a, 'e, R> {
    scan: &'a Scan<'a>,
    columns: Vec<Column<'a, R>>,
    rows: Vec<R>,
    most_rows: usize,
    /// The number of list items in `rows`.
    items: usize,
    has_lists: bool,
    /// The constant `profile` column, as long as the longest batch so far. Each batch takes a slice.
    names: ArrayRef,
    emit: Emit<'e>,
}

impl<'a, 'e, R: 'a> Sink<'a, 'e, R> {
    pub(super) fn new(scan: &'a Scan<'a>, columns: Columns<'a, R>, emit: Emit<'e>) -> Self {
        let has_lists = scan.schema.fields().iter().any(|field| field.data_type().is_nested());
        let names = new_empty_array(&DataType::Utf8View);
        let most_rows = scan.batch_size.min(ROW_BYTES / size_of::<R>());
        Sink { scan, columns: columns.list, rows: Vec::new(), most_rows, items: 0, has_lists, names, emit }
    }

    /// Adds a row. Fails once the query stops reading.
    #[inline]
    pub fn push(&mut self, row: R) -> Result<()> {
        self.rows.push(row);
        if self.rows.len() >= self.most_rows { self.flush() } else { Ok(()) }
    }

    /// Adds a row whose lists hold `items` items. It flushes early, since a full batch would overflow the CPU cache.
    pub fn push_with_items(&mut self, row: R, items: usize) -> Result<()> {
        self.items += items;
        self.push(row)?;
        if self.has_lists && self.items / LIST_BATCH_FACTOR >= self.scan.batch_size { self.flush() } else { Ok(()) }
    }

    #[inline]
    pub fn extend(&mut self, rows: impl IntoIterator<Item = R>) -> Result<()> {
        rows.into_iter().try_for_each(|row| self.push(row))
    }

    /// Emits the rows of each piece, in order. Other threads build the next batches while these are sent.
    pub fn extend_in_parallel<P: Sync>(
        &mut self,
        add_columns: fn(&mut Columns<'a, R>),
        pieces: &[P],
        rows_of: impl Fn(&P) -> Vec<R> + Sync,
    ) -> Result<()>
    where
        R: Copy,
    {
        const PIECES_OF_A_TASK: usize = 4;
        if pieces.len() <= PIECES_OF_A_TASK {
            return pieces.iter().try_for_each(|piece| self.extend_from_slice(&rows_of(piece)));
        }
        self.flush()?;
        let scan = self.scan;
        let batches_of = |pieces: &[P]| -> Result<Vec<RecordBatch>> {
            let mut batches = Vec::new();
            let mut keep = |batch| {
                batches.push(batch);
                Ok(())
            };
            let mut sink = Sink::new(scan, Columns::of(Some(scan), add_columns), &mut keep);
            pieces.iter().try_for_each(|piece| sink.extend_from_slice(&rows_of(piece)).and_then(|()| sink.flush()))?;
            drop(sink);
            Ok(batches)
        };
        let mut ready: Vec<Vec<RecordBatch>> = Vec::new();
        for wave in pieces.chunks(PIECES_OF_A_TASK * rayon::current_num_threads()).chain([&[][..]]) {
            let mut next = Ok(Vec::new());
            rayon::in_place_scope(|scope| {
                scope.spawn(|_| next = wave.par_chunks(PIECES_OF_A_TASK).map(batches_of).collect());
                ready.into_iter().flatten().try_for_each(&mut *self.emit)
            })?;
            ready = next?;
        }
        Ok(())
    }

    /// Like [`Sink::extend`], but without a capacity check for each row.
    #[inline]
    fn extend_from_slice(&mut self, mut rows: &[R]) -> Result<()>
    where
        R: Copy,
    {
        while let Some(filling) = rows.split_off(..self.most_rows - self.rows.len()) {
            self.rows.extend_from_slice(filling);
            self.flush()?;
        }
        self.rows.extend_from_slice(rows);
        Ok(())
    }

    #[inline(never)]
    pub(super) fn flush(&mut self) -> Result<()> {
        if !self.rows.is_empty() {
            let build = |column: usize| (self.columns[column].build)(&self.rows);
            emit_batch(self.scan, self.rows.len(), &mut self.names, &build, self.emit)?;
            self.rows.clear();
            self.items = 0;
        }
        Ok(())
    }
}

/// The part of [`Sink::flush`] that is the same for every table, and so is compiled once.
#[inline(never)]
fn emit_batch(
    scan: &Scan,
    rows: usize,
    names: &mut ArrayRef,
    build: &dyn Fn(usize) -> ArrayRef,
    emit: Emit,
) -> Result<()> {
    if names.len() < rows && scan.projection.contains(&0) {
        *names = text_array(std::iter::repeat_n(Some(scan.profile.name.as_str()), rows));
    }
    let arrays = scan.projection.iter().map(|&index| index.checked_sub(1).map_or_else(|| names.slice(0, rows), build));
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    emit(RecordBatch::try_new_with_options(scan.schema.clone(), arrays.collect(), &options)?)
}

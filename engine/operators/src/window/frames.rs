//! Where each row's window frame starts and ends.

use std::ops::Range;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch};
use datafusion::arrow::compute::partition;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;

/// Rows of all window partitions together. From one row's frame to the next, neither end moves back.
pub(super) type Frame = Range<u32>;

/// How sorted rows fall into the partitions of one window.
pub(super) struct Layout<'a> {
    call: &'a dyn WindowExpr,
    rows: &'a RecordBatch,
    partition_keys: Vec<ArrayRef>,
    pub partitions: Vec<Range<usize>>,
}

fn runs(keys: &[ArrayRef], rows: usize) -> Result<Vec<Range<usize>>> {
    Ok(if keys.is_empty() { Vec::from_iter(std::iter::once(0..rows)) } else { partition(keys)?.ranges() })
}

impl<'a> Layout<'a> {
    pub fn of(call: &'a dyn WindowExpr, rows: &'a RecordBatch) -> Result<Self> {
        let partition_keys = evaluate_expressions_to_arrays(call.partition_by(), rows)?;
        Ok(Layout { call, rows, partitions: runs(&partition_keys, rows.num_rows())?, partition_keys })
    }

    /// The runs of rows that tie in the window's order.
    pub fn peers(&self) -> Result<Vec<Range<usize>>> {
        let order_keys = self.call.order_by_columns(self.rows)?.into_iter().map(|key| key.values);
        runs(&Vec::from_iter(self.partition_keys.iter().cloned().chain(order_keys)), self.rows.num_rows())
    }

    /// `None` for GROUPS, and for a RANGE with a distance in anything but BIGINT.
    pub fn frames(&self) -> Result<Option<Vec<Frame>>> {
        let frame = self.call.get_window_frame();
        let (starts, ends) = (self.edges(&frame.start_bound, false)?, self.edges(&frame.end_bound, true)?);
        Ok(starts
            .zip(ends)
            .map(|(starts, ends)| starts.into_iter().zip(ends).map(|(start, end)| start..end.max(start)).collect()))
    }

    /// For each row, the first row of its frame or, with `is_end`, the first after it.
    fn edges(&self, bound: &WindowFrameBound, is_end: bool) -> Result<Option<Vec<u32>>> {
        let edge_of = |runs: &[Range<usize>], is_end: bool| {
            let edge =
                |run: &Range<usize>| std::iter::repeat_n(if is_end { run.end } else { run.start } as u32, run.len());
            Some(runs.iter().flat_map(edge).collect())
        };
        let whole = |distance: &ScalarValue| match *distance {
            ScalarValue::Int64(distance) => distance.map(i128::from),
            ScalarValue::UInt64(distance) => distance.map(i128::from),
            _ => None,
        };
        let offset = match bound {
            _ if bound.is_unbounded() => {
                return Ok(edge_of(&self.partitions, matches!(bound, WindowFrameBound::Following(_))));
            }
            WindowFrameBound::CurrentRow => Some(0),
            WindowFrameBound::Preceding(distance) => whole(distance).map(|distance| -distance),
            WindowFrameBound::Following(distance) => whole(distance),
        };
        Ok(match (self.call.get_window_frame().units, offset) {
            (WindowFrameUnits::Rows, Some(offset)) => {
                let offset = offset.clamp(i32::MIN.into(), i32::MAX.into()) as i64 + i64::from(is_end);
                let in_partition = |rows: &Range<usize>| {
                    let (start, end) = (rows.start as i64, rows.end as i64);
                    (start..end).map(move |row| (row + offset).clamp(start, end) as u32)
                };
                Some(self.partitions.iter().flat_map(in_partition).collect())
            }
            (WindowFrameUnits::Range, Some(0)) => edge_of(&self.peers()?, is_end),
            (WindowFrameUnits::Range, Some(offset)) => match self.call.order_by_columns(self.rows)?.as_slice() {
                [key] => key.values.as_primitive_opt::<Int64Type>().map(|values| {
                    self.edges_by_value(
                        values,
                        key.options.unwrap_or_default().descending,
                        offset + i128::from(is_end),
                        is_end,
                    )
                }),
                _ => None,
            },
            _ => None,
        })
    }

    /// For each row, the first whose key is at least `offset` further on. The frame of a NULL is all the NULLs.
    fn edges_by_value(&self, keys: &Int64Array, is_descending: bool, offset: i128, is_end: bool) -> Vec<u32> {
        let key = |row: usize| i128::from(keys.value(row)) * if is_descending { -1 } else { 1 };
        let mut edges = Vec::with_capacity(keys.len());
        for rows in &self.partitions {
            let change = rows.clone().find(|&row| keys.is_valid(row) != keys.is_valid(rows.start)).unwrap_or(rows.end);
            for run in [rows.start..change, change..rows.end].into_iter().filter(|run| !run.is_empty()) {
                if keys.is_null(run.start) {
                    edges.resize(run.end, if is_end { run.end } else { run.start } as u32);
                    continue;
                }
                let mut edge = run.start;
                for row in run.clone() {
                    while edge < run.end && key(edge) < key(row) + offset {
                        edge += 1;
                    }
                    edges.push(edge as u32);
                }
            }
        }
        edges
    }
}

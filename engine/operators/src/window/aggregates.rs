//! Aggregates over sliding frames, in which each row enters once and leaves once.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, UInt32Array};
use datafusion::arrow::compute::{SortOptions, take};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::Result;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use itertools::Itertools;

use super::frames::Frame;
use crate::ordinals::{self, Dictionary};

pub(super) const NAMES: [&str; 7] = ["count", "sum", "avg", "min", "max", "median", "percentile_cont"];

/// `None` for arguments that have no fast way here.
pub(super) fn evaluate(
    call: &AggregateFunctionExpr,
    arguments: &[ArrayRef],
    frames: &[Frame],
) -> Result<Option<ArrayRef>> {
    let values = &arguments[0];
    let nulls = values.logical_nulls();
    let is_valid = |row: u32| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row as usize));
    Ok(Some(match (call.fun().name(), call.is_distinct(), values.data_type(), &arguments[1..]) {
        ("count", false, _, []) => {
            let change = |count: &mut i64, row, sign| *count += sign * i64::from(is_valid(row));
            Arc::new(Int64Array::from(slide(frames, 0, change, |count| *count)))
        }
        ("count", true, _, []) => {
            let Dictionary { values, indexes } = Dictionary::of(values)?;
            let change = |(copies, count): &mut (Vec<i64>, i64), row, sign| {
                let copies = &mut copies[indexes[row as usize] as usize];
                *count -= i64::from(*copies > 0);
                *copies += sign * i64::from(is_valid(row));
                *count += i64::from(*copies > 0);
            };
            Arc::new(Int64Array::from(slide(frames, (vec![0; values.len()], 0), change, |(_, count)| *count)))
        }
        ("sum", false, DataType::Int64, []) => {
            let terms = values.as_primitive::<Int64Type>().values();
            let change = |(sum, count): &mut (i128, i64), row, sign: i64| {
                if is_valid(row) {
                    (*sum, *count) = (*sum + i128::from(sign) * i128::from(terms[row as usize]), *count + sign);
                }
            };
            let sums =
                slide(frames, (0, 0), change, |&(sum, count)| (count > 0).then(|| i64::try_from(sum)).transpose());
            Arc::new(sums.into_iter().collect::<Result<Int64Array, _>>().map_err(|_| perfql_udfs::overflow("a sum"))?)
        }
        (name @ ("sum" | "avg"), false, DataType::Float64, []) => {
            let terms = values.as_primitive::<Float64Type>().values();
            let sums =
                fold(frames, |row| is_valid(row).then(|| (terms[row as usize], 1.0)), |a, b| (a.0 + b.0, a.1 + b.1));
            let result = |(sum, count)| if name == "avg" { sum / count } else { sum };
            Arc::new(Float64Array::from_iter(sums.into_iter().map(|sum| sum.map(result))))
        }
        (name @ ("min" | "max"), _, _, []) if values.data_type() == call.field().data_type() => {
            let ordinals = match ordinals::of_numbers(values)? {
                Some(ordinals) => ordinals,
                None if values.data_type().is_nested() => return Ok(None),
                None => Dictionary::of(values)?.ranks(SortOptions::default())?.1.into_iter().map(u64::from).collect(),
            };
            let better =
                |a: u32, b: u32| if (ordinals[a as usize] < ordinals[b as usize]) == (name == "min") { a } else { b };
            take(values, &UInt32Array::from(fold(frames, |row| is_valid(row).then_some(row), better)), None)?
        }
        ("median", false, DataType::Float64, []) => percentiles(values, frames, 0.5, |a, b, _| a.midpoint(b))?,
        ("percentile_cont", false, DataType::Float64, [fractions]) => {
            // DataFusion's way gives the error for a fraction that is no constant from 0 to 1.
            call.create_accumulator()?;
            let fraction = fractions.as_primitive::<Float64Type>().value(0);
            percentiles(values, frames, fraction, |below, above, weight| below + (above - below) * weight)?
        }
        _ => return Ok(None),
    }))
}

/// For an aggregate that can take a row out again. `change` gets 1 for a row that enters, and -1 for one that leaves.
fn slide<State, T: Clone>(
    frames: &[Frame],
    mut state: State,
    change: impl Fn(&mut State, u32, i64),
    result: impl Fn(&State) -> T,
) -> Vec<T> {
    let (mut held, mut results) = (0..0, Vec::with_capacity(frames.len()));
    for equal in frames.chunk_by(|a, b| a == b) {
        let frame = &equal[0];
        (held.start..held.end.min(frame.start)).for_each(|row| change(&mut state, row, -1));
        (held.end.max(frame.start)..frame.end).for_each(|row| change(&mut state, row, 1));
        held = frame.clone();
        results.resize(results.len() + equal.len(), result(&state));
    }
    results
}

/// For an aggregate that cannot take a row out, or not without rounding. The frame is a queue made of two stacks.
fn fold<T: Copy>(frames: &[Frame], value: impl Fn(u32) -> Option<T>, combine: impl Fn(T, T) -> T) -> Vec<Option<T>> {
    let join = |a: Option<T>, b: Option<T>| a.zip(b).map(|(a, b)| combine(a, b)).or(a).or(b);
    // `front[n]` folds the last n + 1 rows before `middle`, and `back` the rows from there to `end`.
    let (mut front, mut back, mut middle, mut end) = (Vec::new(), None, 0, 0);
    let of_frame = |frame: &Frame| {
        if frame.start > middle {
            front.clear();
            (middle, back) = (end.max(frame.start), None);
            for row in (frame.start..middle).rev() {
                front.push(join(value(row), front.last().copied().flatten()));
            }
            end = middle;
        }
        back = (end..frame.end).fold(back, |back, row| join(back, value(row)));
        end = frame.end;
        join((middle - frame.start).checked_sub(1).and_then(|n| front[n as usize]), back)
    };
    frames.iter().map(of_frame).collect()
}

/// A Fenwick tree: how many values of each rank a frame has.
struct RankCounts {
    tree: Vec<i32>,
    total: i32,
}

impl RankCounts {
    fn change(&mut self, rank: u32, sign: i32) {
        self.total += sign;
        let mut at = rank as usize + 1;
        while let Some(count) = self.tree.get_mut(at) {
            *count += sign;
            at += 1 << at.trailing_zeros();
        }
    }

    /// The rank of the value that has `smaller` values before it.
    fn nth(&self, mut smaller: i32) -> usize {
        let steps = (0..=self.tree.len().ilog2()).rev().map(|bit| 1 << bit);
        steps.fold(0, |rank, step| match self.tree.get(rank + step) {
            Some(&count) if count <= smaller => {
                smaller -= count;
                rank + step
            }
            _ => rank,
        })
    }
}

/// `between` gets two neighbouring values that differ, and the weight of the greater.
fn percentiles(
    values: &ArrayRef,
    frames: &[Frame],
    fraction: f64,
    between: fn(f64, f64, f64) -> f64,
) -> Result<ArrayRef> {
    let dictionary = Dictionary::of(values)?;
    let (sorted, ranks) = dictionary.ranks(SortOptions::default())?;
    let sorted =
        sorted.iter().map(|&it| dictionary.values.as_primitive::<Float64Type>().value(it as usize)).collect_vec();
    let change = |counts: &mut RankCounts, row: u32, sign| {
        if values.is_valid(row as usize) {
            counts.change(ranks[row as usize], sign as i32);
        }
    };
    let percentile = |counts: &RankCounts| {
        let place = (counts.total > 0).then(|| fraction * f64::from(counts.total - 1))?;
        let below = sorted[counts.nth(place as i32)];
        let above = if place.fract() > 0.0 { sorted[counts.nth(place as i32 + 1)] } else { below };
        Some(if above == below { below } else { between(below, above, place.fract()) })
    };
    let empty = RankCounts { tree: vec![0; sorted.len() + 1], total: 0 };
    Ok(Arc::new(Float64Array::from(slide(frames, empty, change, percentile))))
}

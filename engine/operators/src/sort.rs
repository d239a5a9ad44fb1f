//! Sorts rows that fit in memory by integer keys, on all CPUs.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, UInt32Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use itertools::Itertools;

use crate::Plan;
use crate::buffered::{Batches, BufferedExec, Interest};
use crate::ordinals::sorted_rows;

/// For a LIMIT up to this, DataFusion's heap of the best rows is faster than a sort, and holds less.
const MOST_IN_A_HEAP: usize = 20_000;

fn full_sort(node: &Plan) -> Option<&SortExec> {
    node.downcast_ref::<SortExec>().filter(|sort| sort.fetch().is_none_or(|rows| rows > MOST_IN_A_HEAP))
}

/// Turns a sort of each partition and their merge into one sort. The merge alone takes longer than that.
pub(crate) fn fuse_merge(node: Plan) -> Result<Transformed<Plan>> {
    let Some(merge) = node.downcast_ref::<SortPreservingMergeExec>() else { return Ok(Transformed::no(node)) };
    let Some(sort) = full_sort(merge.input()).filter(|sort| sort.expr() == merge.expr()) else {
        return Ok(Transformed::no(node));
    };
    let all_rows = Arc::new(CoalescePartitionsExec::new(sort.input().clone()));
    let fetch = merge.fetch().into_iter().chain(sort.fetch()).min();
    Ok(Transformed::yes(Arc::new(SortExec::new(sort.expr().clone(), all_rows).with_fetch(fetch))))
}

pub(crate) fn replace(node: &Plan) -> Option<Plan> {
    full_sort(node).map(|_| BufferedExec::in_place_of(node.clone(), "PackedSortExec", sort))
}

fn sort(original: &Plan, rows: RecordBatch, batch_size: usize, _: &Interest) -> Result<Batches> {
    let sort = full_sort(original).ok_or_else(|| internal_datafusion_err!("not a sort"))?;
    let keys: Vec<_> = sort.expr().iter().map(|key| key.evaluate_to_sort_column(&rows)).try_collect()?;
    let order = UInt32Array::from(sorted_rows(&keys, rows.num_rows())?);
    let count = order.len().min(sort.fetch().unwrap_or(usize::MAX));
    let batch_at = move |start| Ok(take_record_batch(&rows, &order.slice(start, batch_size.min(count - start)))?);
    Ok(Box::new((0..count).step_by(batch_size).map(batch_at)))
}

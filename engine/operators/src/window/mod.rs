//! Windows over sorted rows that fit in memory. The common functions take one pass, whatever the size of the frame.
//!
//! Any other function is evaluated by DataFusion, one window partition at a time.

mod aggregates;
mod frames;

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, when};
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, StandardWindowExpr, WindowExpr,
};
use datafusion::physical_plan::InputOrderMode;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec, WindowUDFExpr};
use frames::Layout;
use itertools::Itertools;
use perfql_sql::rewrite::{Rewrite, RewritePlan};

use crate::buffered::{Batches, BufferedExec, Interest};
use crate::{Plan, concat};

/// Rewrites `sum(x) FILTER (WHERE c) OVER ...` as `sum(CASE WHEN c THEN x END) OVER ...`, for the functions that have a
/// fast way here. They all skip NULLs, and a physical window does not show its FILTER.
pub fn move_window_filters(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !matches!(node, LogicalPlan::Window(_)) {
        return Ok(Transformed::no(node));
    }
    let names = NamePreserver::new(&node);
    let mut without_filter = |expr| match expr {
        Expr::WindowFunction(mut call)
            if call.params.filter.is_some() && aggregates::NAMES.contains(&call.fun.name()) =>
        {
            if let Some((condition, value)) = call.params.filter.take().zip(call.params.args.first_mut()) {
                *value = when(*condition, value.clone()).end()?;
            }
            Ok(Transformed::yes(Expr::WindowFunction(call)))
        }
        other => Ok(Transformed::no(other)),
    };
    node.rewrite_exprs(&mut |expr| {
        let name = names.save(&expr);
        let moved = expr.rewrite_down(&mut without_filter)?;
        Ok(if moved.transformed { moved.update_data(|expr| name.restore(expr.unalias())) } else { moved })
    })
}

fn calls(node: &Plan) -> Option<&[Arc<dyn WindowExpr>]> {
    let sorted = node.downcast_ref::<BoundedWindowAggExec>().filter(|it| it.input_order_mode == InputOrderMode::Sorted);
    sorted.map(BoundedWindowAggExec::window_expr).or(node.downcast_ref().map(WindowAggExec::window_expr))
}

pub(crate) fn replace(node: &Plan) -> Option<Plan> {
    calls(node)?;
    // A window over rows that come in order streams them, and must not begin to hold them all.
    let mut chain = std::iter::successors(Some(node), |node| node.children().into_iter().exactly_one().ok());
    let holds_rows = node.is::<WindowAggExec>() || chain.any(|below| below.name().ends_with("SortExec"));
    holds_rows.then(|| BufferedExec::in_place_of(node.clone(), "OnePassWindowExec", extend))
}

fn extend(original: &Plan, rows: RecordBatch, batch_size: usize, interest: &Interest) -> Result<Batches> {
    let calls = calls(original).ok_or_else(|| internal_datafusion_err!("not a window"))?;
    let results = calls.iter().map(|call| evaluate(call.as_ref(), &rows, interest));
    let all =
        RecordBatch::try_new(original.schema(), rows.columns().iter().cloned().map(Ok).chain(results).try_collect()?)?;
    let count = all.num_rows();
    Ok(Box::new((0..count).step_by(batch_size).map(move |start| Ok(all.slice(start, batch_size.min(count - start))))))
}

fn evaluate(call: &dyn WindowExpr, rows: &RecordBatch, interest: &Interest) -> Result<ArrayRef> {
    interest.check()?;
    let (layout, any) = (Layout::of(call, rows)?, call.as_any());
    let plain = any.downcast_ref().map(PlainAggregateWindowExpr::get_aggregate_expr);
    if let Some(aggregate) = plain.or(any.downcast_ref().map(SlidingAggregateWindowExpr::get_aggregate_expr))
        && aggregates::NAMES.contains(&aggregate.fun().name())
        && let Some(frames) = layout.frames()?
        && let Some(results) = aggregates::evaluate(aggregate, &call.evaluate_args(rows)?, &frames)?
    {
        return Ok(results);
    }
    let standard = any.downcast_ref().map(StandardWindowExpr::get_standard_func_expr);
    match standard.and_then(|it| it.as_any().downcast_ref::<WindowUDFExpr>()).map(|it| it.fun().name()) {
        Some("row_number") => Ok(numbers(layout.partitions.iter().flat_map(|rows| 1..=rows.len()))),
        Some("rank") => ranks(&layout, |partition, peers, _| peers.start - partition.start + 1),
        Some("dense_rank") => ranks(&layout, |_, _, earlier_groups| earlier_groups + 1),
        _ => {
            let of_partition = |range: &Range<usize>| {
                interest.check()?;
                call.evaluate(&rows.slice(range.start, range.len()))
            };
            concat::columns(layout.partitions.iter().map(of_partition).try_collect()?)
        }
    }
}

fn numbers(values: impl IntoIterator<Item = usize>) -> ArrayRef {
    Arc::new(UInt64Array::from(Vec::from_iter(values.into_iter().map(|value| value as u64))))
}

/// `rank_of` gets a partition, a group of peers in it, and how many groups come before that one.
fn ranks(layout: &Layout, rank_of: fn(&Range<usize>, &Range<usize>, usize) -> usize) -> Result<ArrayRef> {
    let (mut groups, mut ranks) = (layout.peers()?.into_iter().peekable(), Vec::new());
    for partition in &layout.partitions {
        for (number, peers) in groups.peeking_take_while(|peers| peers.start < partition.end).enumerate() {
            ranks.resize(peers.end, rank_of(partition, &peers, number));
        }
    }
    Ok(numbers(ranks))
}

//! Makes it an error to add up the periods or latencies of events with different units.
//!
//! Whether a sum mixes units depends on the rows that reach each group. So an event id is projected up from the scan,
//! and each group's minimum and maximum ids are compared:
//!
//! ```text
//! Aggregate  symbol; sum(period)        Filter       _same_unit(least, greatest)
//!   samples                        ->     Aggregate  symbol; sum(period), min(event id), max(event id)
//!                                           samples
//! ```
//!
//! A plan is left unchanged if its profiles are known to have one event, or if the sum already separates events.

mod lineage;
mod verdict;

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::{AggregateUDF, Expr, Filter, GroupingSet, LogicalPlan, Projection, cast, lit};
pub(super) use lineage::CARRIED_EVENT;
use lineage::{Carrier, column_named, event_columns, reads_any, with_more};
use perfql_sql::rewrite::Rewrite;

pub(super) fn check_sums(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut may_mix = false;
    plan.apply_with_subqueries(|node| {
        may_mix = may_mix || matches!(node, LogicalPlan::TableScan(scan) if lineage::may_mix_events(scan));
        Ok(TreeNodeRecursion::Continue)
    })?;
    if !may_mix {
        return Ok(plan);
    }
    let mut carrier = Carrier::default();
    let checked = plan.rewrite_up(&mut |node| {
        let (calls, keys) = match &node {
            LogicalPlan::Aggregate(aggregate) => (aggregate.aggr_expr.clone(), aggregate.group_expr.clone()),
            LogicalPlan::Window(window) => (window.window_expr.clone(), Vec::new()),
            _ => return Ok(Transformed::no(node)),
        };
        let (mut extended, mut tests) = (node.clone(), Vec::new());
        let events = event_columns(node.inputs()[0]);
        for call in calls.into_iter().map(|call| call.unalias_nested().data) {
            let Some(term) = term_that_may_mix(&call, &keys, &events) else { continue };
            let Some((input, event)) = carrier.carry(extended.inputs()[0], term)? else { continue };
            let names = [carrier.new_name(), carrier.new_name()];
            let bounds = [min_udaf(), max_udaf()].into_iter().zip(&names);
            let bounds = bounds.map(|(function, name)| over_same_rows(&call, term, function, &event).alias(name));
            extended = with_more(&extended, input, bounds.collect())?;
            tests.push(names);
        }
        let test = |names: &[String; 2]| {
            verdict::same_unit(carrier.profiles.clone())
                .call(names.iter().map(|it| column_named(&extended, it)).collect())
        };
        let Some(test) = tests.iter().map(test).reduce(Expr::and) else { return Ok(Transformed::no(node)) };
        let tested = LogicalPlan::Filter(Filter::try_new(test, Arc::new(extended))?);
        let columns = node.schema().columns().into_iter().map(Expr::Column);
        Ok(Transformed::yes(LogicalPlan::Projection(Projection::try_new(columns.collect(), Arc::new(tested))?)))
    });
    Ok(checked?.data)
}

/// The expression that `call` sums, unless the call or its grouping `keys` depend on the event.
fn term_that_may_mix<'a>(call: &'a Expr, keys: &'a [Expr], events: &[Column]) -> Option<&'a Expr> {
    let (name, arguments, filter, keys) = match call {
        Expr::AggregateFunction(call) => (call.func.name(), &call.params.args, &call.params.filter, keys),
        Expr::WindowFunction(call) => {
            (call.fun.name(), &call.params.args, &call.params.filter, &call.params.partition_by[..])
        }
        _ => return None,
    };
    let term = arguments.first().filter(|_| matches!(name, "sum" | "avg" | "running_sum"))?;
    let picks_events = [term].into_iter().chain(filter.as_deref()).any(|expr| reads_any(events, expr));
    (!picks_events && !keys.iter().any(|key| separates_events(events, key))).then_some(term)
}

/// Whether grouping by `key` leaves one event in each group. A ROLLUP or CUBE does not: its grand total has all.
fn separates_events(events: &[Column], key: &Expr) -> bool {
    match key {
        Expr::GroupingSet(GroupingSet::GroupingSets(sets)) => {
            sets.iter().all(|set| set.iter().any(|key| reads_any(events, key)))
        }
        Expr::GroupingSet(_) => false,
        _ => reads_any(events, key),
    }
}

/// Builds `function(event)` over just the rows that contribute to `call`.
fn over_same_rows(call: &Expr, term: &Expr, function: Arc<AggregateUDF>, event: &Expr) -> Expr {
    let picks_rows = term.exists(|part| Ok(matches!(part, Expr::Case(_)))).unwrap_or(false);
    let filter = |own: &Option<Box<Expr>>| {
        let is_added = picks_rows.then(|| cast(term.clone(), DataType::Float64).not_eq(lit(0.0)));
        own.as_deref().cloned().into_iter().chain(is_added).reduce(Expr::and).map(Box::new)
    };
    match call {
        Expr::WindowFunction(window) => {
            let mut bound = WindowFunction { fun: function.into(), params: window.params.clone() };
            (bound.params.args, bound.params.distinct) = (vec![event.clone()], false);
            bound.params.filter = filter(&window.params.filter);
            bound.into()
        }
        Expr::AggregateFunction(sum) => Expr::AggregateFunction(AggregateFunction::new_udf(
            function,
            vec![event.clone()],
            false,
            filter(&sum.params.filter),
            Vec::new(),
            None,
        )),
        other => other.clone(),
    }
}

//! Lets the scan of `samples` add up periods and latencies below a GROUP BY.
//!
//! ```text
//! Aggregate  symbol; count(*), sum(latency)      Aggregate  symbol; sum(_samples), sum(_latency_millis) / 1000
//!   Filter   pid = 7                        ->     Filter   pid = 7
//!     samples                                        sample_totals
//! ```
//!
//! That is right as long as `period` and `latency` are only ever summed, and every other aggregate
//! is indifferent to repeated rows.

mod frames;
mod joins;
mod rows;

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, Result};
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::expr::{AggregateFunction, AggregateFunctionParams};
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, Projection, SubqueryAlias, lit, when,
};
use perfql_sql::rewrite::Rewrite;
use rows::{Role, Totals, Weight, project};

use crate::call_tree::MergeStacks;
use crate::tables::{LATENCY_SQUARES, PERIOD_SQUARES, SAMPLE_TOTALS};

pub(super) fn aggregate_in_scans(plan: LogicalPlan) -> Result<LogicalPlan> {
    // Top-down, because rewriting the aggregate over a join to `frames` absorbs the per-stack aggregate below it.
    let rewritten =
        plan.rewrite_down(&mut |node| Ok(rewrite_node(&node).map_or(Transformed::no(node), Transformed::yes)));
    Ok(rewritten?.data)
}

/// The reader of a subquery with this alias adds its rows up itself.
const PARTIAL: &str = "_partial";

/// Leaves out a GROUP BY whose reader adds rows up anyway, where it would only hold every distinct stack once more.
/// That reader adds up all numbers but `stack_id` and those named `key_...`.
fn partial_totals(plan: &LogicalPlan) -> Option<LogicalPlan> {
    let totals = Totals::over(plan, true, &|leaf| match leaf {
        LogicalPlan::TableScan(scan) => Totals::of_samples(scan, &SAMPLE_TOTALS, &[], &[]),
        _ => None,
    })?;
    let column = |((value, role), field): ((Expr, &Role), &FieldRef)| match role {
        Role::Total(Weight::Latency) => Some((value / lit(1000.0)).alias(field.name())),
        Role::Total(_) => Some(value),
        // Each row would count such a number once, however many samples it stands for.
        _ if is_weight(field) => None,
        _ => Some(value),
    };
    let columns = totals.columns().zip(&totals.roles).zip(plan.schema().fields()).map(column).collect::<Option<_>>()?;
    project(totals.plan, columns)
}

fn rewrite_node(node: &LogicalPlan) -> Option<LogicalPlan> {
    match node {
        LogicalPlan::Aggregate(aggregate) => rewrite(aggregate),
        LogicalPlan::SubqueryAlias(alias) if alias.alias.table() == PARTIAL => {
            let input = Arc::new(partial_totals(&alias.input)?);
            SubqueryAlias::try_new(input, PARTIAL).ok().map(LogicalPlan::SubqueryAlias)
        }
        LogicalPlan::Extension(extension) => {
            let mut merge = extension.node.as_any().downcast_ref::<MergeStacks>()?.clone();
            merge.inputs[1] = partial_totals(&merge.inputs[1])?;
            Some(merge.into())
        }
        _ => None,
    }
}

fn is_weight(field: &FieldRef) -> bool {
    field.data_type().is_numeric() && field.name() != "stack_id" && !field.name().starts_with("key_")
}

/// Turns the result of an aggregate over totals into the result of the original.
type Finish = fn(Expr) -> Expr;

fn call_of(expr: &Expr) -> Option<AggregateFunction> {
    match expr.clone().unalias_nested().data {
        Expr::AggregateFunction(function) => Some(function),
        _ => None,
    }
}

fn factors(expr: &Expr) -> Option<[&Expr; 2]> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Multiply, right }) => Some([left, right]),
        _ => None,
    }
}

fn totals_below(plan: &LogicalPlan, may_square: bool) -> Option<Totals> {
    Totals::over(plan, false, &|leaf| match leaf {
        LogicalPlan::TableScan(scan) => {
            let has = |name| may_square && scan.projected_schema.has_column_with_unqualified_name(name);
            let squares = [("period", PERIOD_SQUARES), ("latency", LATENCY_SQUARES)];
            let squares = Vec::from_iter(squares.into_iter().filter(|(of, _)| has(of)).map(|(_, name)| name.into()));
            Totals::of_samples(scan, &SAMPLE_TOTALS, &squares, &[])
        }
        LogicalPlan::Join(join) => {
            frames::totals_of(join).or_else(|| joins::through_join(join, &|side| totals_below(side, may_square)))
        }
        LogicalPlan::Unnest(unnest) => joins::through_unnest(unnest, totals_below(&unnest.input, may_square)?),
        _ => None,
    })
}

/// The aggregate over totals, and what turns its result into that of `function` over samples.
fn over_totals(totals: &Totals, function: &AggregateFunction) -> Option<(Expr, Finish)> {
    let AggregateFunctionParams { args, distinct, filter, order_by, .. } = &function.params;
    let is_key = |expr: &Expr| totals.role(expr) == Some(Role::Key);
    if !order_by.is_empty() || !filter.as_deref().is_none_or(is_key) {
        return None;
    }
    let unchanged = Expr::AggregateFunction(function.clone());
    let sum = |term| {
        Expr::AggregateFunction(AggregateFunction::new_udf(
            sum_udaf(),
            vec![term],
            false,
            filter.clone(),
            Vec::new(),
            None,
        ))
    };
    match (function.func.name(), args.as_slice()) {
        ("min" | "max" | "bool_and" | "bool_or", _) if args.iter().all(is_key) => Some((unchanged, |result| result)),
        _ if *distinct => args.iter().all(is_key).then_some((unchanged, |result| result)),
        // Rewrite only products of doubles. An integer product may overflow, which a sum of doubles would hide.
        ("sum", [arg]) if let Some(factors) = factors(arg) => {
            let squares = match factors.map(|factor| totals.role(factor)) {
                _ if arg.get_type(totals.plan.schema()).ok()? != DataType::Float64 => None,
                [Some(Role::Total(Weight::Period)), Some(Role::Total(Weight::Period))] => {
                    totals.carried(PERIOD_SQUARES)
                }
                [Some(Role::Total(Weight::Latency)), Some(Role::Total(Weight::Latency))] => {
                    totals.carried(LATENCY_SQUARES)
                }
                _ => None,
            };
            Some((sum(squares?), |result| result))
        }
        ("sum", [arg]) if let Some(samples) = totals.samples_of(arg) => Some((sum(samples), |result| result)),
        ("sum", [arg]) => match totals.role(arg)? {
            Role::Total(Weight::Latency) => Some((unchanged, |millis| millis / lit(1000.0))),
            Role::Total(_) => Some((unchanged, |result| result)),
            Role::Key | Role::StackId => None,
        },
        ("count", [arg]) if is_key(arg) => Some((sum(totals.count_of(arg)?), zero_if_null)),
        _ => None,
    }
}

fn zero_if_null(count: Expr) -> Expr {
    when(count.clone().is_not_null(), count.clone()).otherwise(lit(0i64)).unwrap_or(count)
}

fn rewrite(aggregate: &Aggregate) -> Option<LogicalPlan> {
    let calls: Vec<_> = aggregate.aggr_expr.iter().map(call_of).collect::<Option<_>>()?;
    let may_square = calls.iter().flat_map(|call| &call.params.args).any(|arg| factors(arg).is_some());
    let totals = totals_below(&aggregate.input, may_square)?;
    if aggregate.group_expr.iter().any(|key| totals.role(key) != Some(Role::Key)) {
        return None;
    }
    let mut columns: Vec<Expr> = aggregate.schema.columns().into_iter().map(Expr::Column).collect();
    let mut aggregates = Vec::new();
    for (number, (function, column)) in calls.iter().zip(&mut columns[aggregate.group_expr.len()..]).enumerate() {
        let (over_totals, finish) = over_totals(&totals, function)?;
        let (name, Column { relation, name: old_name, .. }) = (format!("_total{number}"), column.try_as_col()?.clone());
        *column = finish(Expr::Column(Column::new_unqualified(&name))).alias_qualified(relation, old_name);
        aggregates.push(over_totals.alias(name));
    }
    let plan = Aggregate::try_new(Arc::new(totals.plan), aggregate.group_expr.clone(), aggregates).ok()?;
    Some(LogicalPlan::Projection(Projection::try_new(columns, Arc::new(LogicalPlan::Aggregate(plan))).ok()?))
}

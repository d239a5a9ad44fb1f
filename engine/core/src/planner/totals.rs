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

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, Result};
use datafusion::datasource::provider_as_source;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::expr::{AggregateFunction, AggregateFunctionParams};
use datafusion::logical_expr::{
    Aggregate, Expr, Filter, LogicalPlan, LogicalPlanBuilder, Projection, SubqueryAlias, lit, when,
};

use super::profile_table;
use crate::scan::has_subquery;
use crate::tables::{LATENCY_MILLIS, SAMPLE_COUNT, SAMPLE_TOTALS};

pub(super) fn aggregate_in_scans(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|node| match &node {
        LogicalPlan::Aggregate(aggregate) => Ok(rewrite(aggregate).map_or(Transformed::no(node), Transformed::yes)),
        _ => Ok(Transformed::no(node)),
    });
    Ok(rewritten?.data)
}

/// What a column of a plan over totals holds.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// The same for all the samples that a row stands for.
    Key,
    /// `period`, or `latency` in thousandths.
    Total { is_latency: bool },
}

/// Turns the result of an aggregate over totals into the result of the original.
type Finish = fn(Expr) -> Expr;

/// A plan over totals. It has the columns of the original, and then the count of samples.
struct Totals {
    plan: LogicalPlan,
    roles: Vec<Role>,
}

impl Totals {
    fn of(plan: &LogicalPlan) -> Option<Totals> {
        match plan {
            LogicalPlan::TableScan(scan) if scan.fetch.is_none() => {
                let table = profile_table(scan).filter(|table| table.table.name() == "samples")?;
                let schema = SAMPLE_TOTALS.schema();
                let (mut projection, mut roles) = (Vec::new(), Vec::new());
                for field in scan.projected_schema.fields() {
                    let (name, role) = match field.name().as_str() {
                        "period" => ("period", Role::Total { is_latency: false }),
                        "latency" => (LATENCY_MILLIS, Role::Total { is_latency: true }),
                        name => (name, Role::Key),
                    };
                    projection.push(schema.index_of(name).ok()?);
                    roles.push(role);
                }
                projection.push(schema.index_of(SAMPLE_COUNT).ok()?);
                let source = provider_as_source(Arc::new(table.with_table(&SAMPLE_TOTALS)));
                let totals = LogicalPlanBuilder::scan_with_filters(
                    scan.table_name.clone(),
                    source,
                    Some(projection),
                    scan.filters.clone(),
                )
                .ok()?;
                // The column of thousandths is renamed `latency`, so that the plan above needs no change.
                let columns = totals.schema().columns().into_iter().map(|column| match column.name.as_str() {
                    LATENCY_MILLIS => Expr::Column(column).alias_qualified(Some(scan.table_name.clone()), "latency"),
                    _ => Expr::Column(column),
                });
                Some(Totals { plan: totals.project(columns).ok()?.build().ok()?, roles })
            }
            LogicalPlan::Filter(filter) => {
                let input =
                    Totals::of(&filter.input).filter(|input| input.role(&filter.predicate) == Some(Role::Key))?;
                let plan = LogicalPlan::Filter(Filter::try_new(filter.predicate.clone(), Arc::new(input.plan)).ok()?);
                Some(Totals { plan, ..input })
            }
            LogicalPlan::Projection(projection) => {
                let input = Totals::of(&projection.input)?;
                let roles = projection.expr.iter().map(|expr| input.role(expr)).collect::<Option<_>>()?;
                let exprs = projection.expr.iter().cloned().chain([input.count()]).collect();
                Some(Totals {
                    plan: LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(input.plan)).ok()?),
                    roles,
                })
            }
            LogicalPlan::SubqueryAlias(alias) => {
                let input = Totals::of(&alias.input)?;
                let plan =
                    LogicalPlan::SubqueryAlias(SubqueryAlias::try_new(Arc::new(input.plan), alias.alias.clone()).ok()?);
                Some(Totals { plan, ..input })
            }
            _ => None,
        }
    }

    fn count(&self) -> Expr {
        Expr::Column(Column::from(self.plan.schema().qualified_field(self.roles.len())))
    }

    /// `None` if the expression has no meaning for a row of totals.
    fn role(&self, expr: &Expr) -> Option<Role> {
        let of_column = |column| self.roles.get(self.plan.schema().maybe_index_of_column(column)?).copied();
        match expr {
            Expr::Alias(alias) => self.role(&alias.expr),
            Expr::Column(column) => of_column(column),
            _ if expr.is_volatile() || has_subquery(expr) || matches!(expr, Expr::GroupingSet(_)) => None,
            _ => expr.column_refs().into_iter().all(|column| of_column(column) == Some(Role::Key)).then_some(Role::Key),
        }
    }

    /// The aggregate over totals, and what turns its result into that of `function` over samples.
    fn aggregate(&self, function: &AggregateFunction) -> Option<(Expr, Finish)> {
        let AggregateFunctionParams { args, distinct, filter, order_by, .. } = &function.params;
        let is_key = |expr: &Expr| self.role(expr) == Some(Role::Key);
        if !order_by.is_empty() || !filter.as_deref().is_none_or(is_key) {
            return None;
        }
        let unchanged = Expr::AggregateFunction(function.clone());
        match (function.func.name(), args.as_slice()) {
            ("min" | "max" | "bool_and" | "bool_or", _) if args.iter().all(is_key) => {
                Some((unchanged, |result| result))
            }
            _ if *distinct => args.iter().all(is_key).then_some((unchanged, |result| result)),
            ("sum", [arg]) => match self.role(arg)? {
                Role::Total { is_latency: true } => Some((unchanged, |millis| millis / lit(1000.0))),
                Role::Total { is_latency: false } => Some((unchanged, |result| result)),
                Role::Key => None,
            },
            ("count", [arg]) if is_key(arg) => {
                let counted = match arg.as_literal() {
                    Some(value) if !value.is_null() => self.count(),
                    _ => when(arg.clone().is_not_null(), self.count()).end().ok()?,
                };
                let sum =
                    AggregateFunction::new_udf(sum_udaf(), vec![counted], false, filter.clone(), Vec::new(), None);
                Some((Expr::AggregateFunction(sum), zero_if_null))
            }
            _ => None,
        }
    }
}

fn zero_if_null(count: Expr) -> Expr {
    when(count.clone().is_not_null(), count.clone()).otherwise(lit(0i64)).unwrap_or(count)
}

fn rewrite(aggregate: &Aggregate) -> Option<LogicalPlan> {
    let totals = Totals::of(&aggregate.input)?;
    if aggregate.group_expr.iter().any(|key| totals.role(key) != Some(Role::Key)) {
        return None;
    }
    let mut columns: Vec<Expr> = aggregate.schema.columns().into_iter().map(Expr::Column).collect();
    let mut aggregates = Vec::new();
    for (number, (expr, column)) in
        aggregate.aggr_expr.iter().zip(&mut columns[aggregate.group_expr.len()..]).enumerate()
    {
        let Expr::AggregateFunction(function) = expr.clone().unalias_nested().data else { return None };
        let (over_totals, finish) = totals.aggregate(&function)?;
        let (name, Column { relation, name: old_name, .. }) = (format!("_total{number}"), column.try_as_col()?.clone());
        *column = finish(Expr::Column(Column::new_unqualified(&name))).alias_qualified(relation, old_name);
        aggregates.push(over_totals.alias(name));
    }
    let plan = Aggregate::try_new(Arc::new(totals.plan), aggregate.group_expr.clone(), aggregates).ok()?;
    Some(LogicalPlan::Projection(Projection::try_new(columns, Arc::new(LogicalPlan::Aggregate(plan))).ok()?))
}

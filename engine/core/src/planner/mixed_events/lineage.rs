//! Traces a value down a plan to its scan, and projects the event id of its sample back up.

use std::sync::Arc;

use datafusion::common::{Column, Result, ScalarValue};
use datafusion::functions_aggregate::expr_fn::min;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, LogicalPlan, LogicalPlanBuilder, Operator, Projection, TableScan, Union, Window, lit,
};
use itertools::Itertools;

use crate::planner::profile_table;
use crate::profile::ProfileHandle;

/// The name prefix of the added event id columns.
pub(in crate::planner) const CARRIED_EVENT: &str = "_event_id_";

/// The functions whose result has the unit of an argument.
const KEEP_UNITS: [&str; 25] = [
    "_add",
    "_multiply",
    "_subtract",
    "abs",
    "avg",
    "ceil",
    "coalesce",
    "first_value",
    "floor",
    "greatest",
    "lag",
    "last_value",
    "lead",
    "least",
    "max",
    "median",
    "min",
    "nullif",
    "nvl",
    "percentile_cont",
    "power",
    "round",
    "running_sum",
    "sum",
    "trunc",
];

/// Where a column of `plan` comes from: the position of an input, and an expression over that input.
fn sources(plan: &LogicalPlan, column: &Column) -> Vec<(usize, Expr)> {
    let Some(position) = plan.schema().maybe_index_of_column(column) else { return Vec::new() };
    let from_end = plan.schema().fields().len() - position;
    let by_position = |input: &LogicalPlan| Expr::Column(input.schema().qualified_field(position).into());
    let computed = match plan {
        LogicalPlan::Projection(projection) => projection.expr.get(position),
        LogicalPlan::Aggregate(aggregate) => (aggregate.aggr_expr.iter().nth_back(from_end - 1))
            .or_else(|| grouping_set_to_exprlist(&aggregate.group_expr).ok()?.get(position).copied()),
        LogicalPlan::Window(window) if from_end <= window.window_expr.len() => {
            window.window_expr.iter().nth_back(from_end - 1)
        }
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
            return plan.inputs().into_iter().map(by_position).enumerate().collect();
        }
        LogicalPlan::Filter(_)
        | LogicalPlan::Join(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Unnest(_)
        | LogicalPlan::Window(_) => {
            let input = plan.inputs().iter().position(|input| input.schema().has_column(column));
            return Vec::from_iter(input.map(|input| (input, Expr::Column(column.clone()))));
        }
        _ => None,
    };
    Vec::from_iter(computed.map(|expr| (0, expr.clone())))
}

/// The columns of `plan` that have some property. `of_scan` decides for a scan, and `of_expr` for derived columns.
fn columns_with(
    plan: &LogicalPlan,
    of_scan: fn(&TableScan, &str) -> bool,
    of_expr: fn(&[Column], &Expr) -> bool,
) -> Vec<Column> {
    let below = Vec::from_iter(plan.inputs().into_iter().map(|input| columns_with(input, of_scan, of_expr)));
    let mut columns = plan.schema().columns();
    columns.retain(|column| match plan {
        LogicalPlan::TableScan(scan) => of_scan(scan, &column.name),
        _ if below.iter().all(Vec::is_empty) => false,
        _ => sources(plan, column).iter().any(|(input, source)| of_expr(&below[*input], source)),
    });
    columns
}

/// The columns that are computed from the name of an event.
pub(super) fn event_columns(plan: &LogicalPlan) -> Vec<Column> {
    columns_with(plan, |_, name| is_event_name(name), reads_any)
}

fn is_event_name(column: &str) -> bool {
    matches!(column, "event" | "event_name")
}

pub(super) fn reads_any(columns: &[Column], expr: &Expr) -> bool {
    expr.column_refs().into_iter().any(|column| is_among(columns, column))
}

fn is_among(columns: &[Column], column: &Column) -> bool {
    columns.iter().any(|it| it.name == column.name && (column.relation.is_none() || it.relation == column.relation))
}

/// The columns that have the unit of an event, which may differ from row to row.
fn weights(plan: &LogicalPlan) -> Vec<Column> {
    let is_weight = |scan: &TableScan, name: &str| matches!(name, "period" | "latency") && may_mix_events(scan);
    columns_with(plan, is_weight, |weights, expr| weight_in(weights, expr).is_some())
}

/// The column in `weights` that gives `expr` its unit, if any. A quotient of two weights has no unit.
fn weight_in<'a>(weights: &[Column], expr: &'a Expr) -> Option<&'a Column> {
    let of = |part: &'a Expr| weight_in(weights, part);
    let quotient = |dividend, divisor| of(dividend).filter(|_| of(divisor).is_none());
    match expr {
        Expr::Column(column) => is_among(weights, column).then_some(column),
        Expr::Alias(alias) => of(&alias.expr),
        Expr::Cast(cast) => of(&cast.expr),
        Expr::TryCast(cast) => of(&cast.expr),
        Expr::Negative(negated) => of(negated),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Divide, right }) => quotient(left, right),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Plus | Operator::Minus | Operator::Multiply, right }) => {
            of(left).or_else(|| of(right))
        }
        Expr::Case(case) => {
            case.when_then_expr.iter().map(|(_, then)| then).chain(&case.else_expr).find_map(|result| of(result))
        }
        Expr::ScalarFunction(call) => match (call.name(), call.args.as_slice()) {
            ("ratio", [dividend, divisor]) => quotient(dividend, divisor),
            (name, arguments) if KEEP_UNITS.contains(&name) => arguments.iter().find_map(of),
            _ => None,
        },
        Expr::AggregateFunction(call) if KEEP_UNITS.contains(&call.func.name()) => call.params.args.iter().find_map(of),
        Expr::WindowFunction(call) if KEEP_UNITS.contains(&call.fun.name()) => call.params.args.iter().find_map(of),
        _ => None,
    }
}

pub(super) fn may_mix_events(scan: &TableScan) -> bool {
    let keeps_one = |filter: &Expr| match filter {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => {
            left.try_as_col().is_some_and(|column| is_event_name(&column.name)) && right.as_literal().is_some()
        }
        _ => false,
    };
    let table = profile_table(scan).filter(|table| matches!(table.table.name(), "samples" | "branches"));
    !scan.filters.iter().any(keeps_one) && table.is_some_and(|table| may_have_several_events(&table.profiles()))
}

/// Uses only cached headers, and assumes several events if one has not been read yet.
fn may_have_several_events(profiles: &[Arc<ProfileHandle>]) -> bool {
    let summaries: Option<Vec<_>> = profiles.iter().map(|handle| handle.known_summary()).collect();
    summaries.is_none_or(|summaries| {
        let meanings = summaries.iter().flat_map(|summary| &summary.events).map(|(_, meaning)| meaning);
        !meanings.filter(|meaning| *meaning != "dummy").all_equal()
    })
}

pub(super) fn column_named(plan: &LogicalPlan, name: &str) -> Expr {
    let found = plan.schema().columns().into_iter().find(|column| column.name == name);
    Expr::Column(found.unwrap_or_else(|| Column::new_unqualified(name)))
}

fn columns(plan: &LogicalPlan) -> impl Iterator<Item = Expr> + use<> {
    plan.schema().columns().into_iter().map(Expr::Column)
}

fn project(input: LogicalPlan, exprs: impl Iterator<Item = Expr>) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Projection(Projection::try_new(exprs.collect(), Arc::new(input))?))
}

/// Rebuilds a projection, aggregation or window over a new `input`, with `more` output expressions.
pub(super) fn with_more(plan: &LogicalPlan, input: LogicalPlan, more: Vec<Expr>) -> Result<LogicalPlan> {
    Ok(match plan {
        LogicalPlan::Aggregate(Aggregate { group_expr, aggr_expr, .. }) => LogicalPlan::Aggregate(Aggregate::try_new(
            input.into(),
            group_expr.clone(),
            [aggr_expr, &more[..]].concat(),
        )?),
        LogicalPlan::Window(window) => {
            LogicalPlan::Window(Window::try_new([&window.window_expr, &more[..]].concat(), input.into())?)
        }
        _ => project(input, plan.expressions().into_iter().chain(more))?,
    })
}

#[derive(Default)]
pub(super) struct Carrier {
    names: usize,
    /// The profiles of the scans that event ids were carried from.
    pub profiles: Arc<[Arc<ProfileHandle>]>,
}

impl Carrier {
    pub fn new_name(&mut self) -> String {
        self.names += 1;
        format!("{CARRIED_EVENT}{}", self.names)
    }

    /// If `value` has an event's unit, returns `plan` with an added column of that event's id, and the column.
    pub fn carry(&mut self, plan: &LogicalPlan, value: &Expr) -> Result<Option<(LogicalPlan, Expr)>> {
        let Some(weight) = weight_in(&weights(plan), value) else { return Ok(None) };
        let name = self.new_name();
        let carried = self.carry_column(plan, weight, &name)?;
        let event = column_named(&carried, &name);
        Ok(Some((carried, event)))
    }

    fn carry_column(&mut self, plan: &LogicalPlan, weight: &Column, name: &str) -> Result<LogicalPlan> {
        if let LogicalPlan::TableScan(scan) = plan {
            return self.scan_with_event(scan, name);
        }
        let mut inputs = Vec::from_iter(plan.inputs().into_iter().cloned());
        let mut events = vec![lit(ScalarValue::Int64(None)); inputs.len()];
        for (number, source) in sources(plan, weight) {
            if let Some(weight) = weight_in(&weights(&inputs[number]), &source) {
                inputs[number] = self.carry_column(&inputs[number], weight, name)?;
                events[number] = column_named(&inputs[number], name);
            }
        }
        match plan {
            LogicalPlan::Projection(_) => with_more(plan, inputs.remove(0), events),
            // A group that mixes events fails its own check, so any one of its event ids will do.
            LogicalPlan::Aggregate(_) => with_more(plan, inputs.remove(0), vec![min(events.remove(0)).alias(name)]),
            LogicalPlan::Union(union) => {
                let branches = union.inputs.iter().zip(inputs).zip(events).map(|((original, input), event)| {
                    let renamed = columns(original).zip(union.schema.columns());
                    let renamed = renamed.map(|(own, all)| own.alias_qualified(all.relation, all.name));
                    project(input, renamed.chain([event.alias(name)])).map(Arc::new)
                });
                Ok(LogicalPlan::Union(Union::try_new_with_loose_types(branches.collect::<Result<_>>()?)?))
            }
            LogicalPlan::Unnest(unnest) => LogicalPlanBuilder::from(inputs.remove(0))
                .unnest_columns_with_options(unnest.exec_columns.clone(), unnest.options.clone())?
                .build(),
            _ => plan.with_new_exprs(plan.expressions(), inputs),
        }
    }

    fn scan_with_event(&mut self, scan: &TableScan, name: &str) -> Result<LogicalPlan> {
        self.profiles = profile_table(scan).map(|table| table.profiles()).unwrap_or_default().into();
        let (schema, table) = (scan.source.schema(), scan.table_name.clone());
        let projected = scan.projected_schema.fields().iter().map(|field| field.name().as_str());
        let projection = projected.chain(["event_name"]).unique().map(|name| schema.index_of(name)).try_collect()?;
        let event = perfql_udfs::event_id().call(vec![Expr::Column(Column::new(Some(table.clone()), "event_name"))]);
        let (source, filters) = (scan.source.clone(), scan.filters.clone());
        let wider = LogicalPlanBuilder::scan_with_filters_fetch(table, source, Some(projection), filters, scan.fetch)?;
        project(
            wider.build()?,
            scan.projected_schema.columns().into_iter().map(Expr::Column).chain([event.alias(name)]),
        )
    }
}

//! Rewrites the plan nodes between a scan and a GROUP BY for totals: rows that each stand for many samples.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Column, ScalarValue};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, Filter, LogicalPlan, LogicalPlanBuilder, Projection, SubqueryAlias, TableScan, lit,
    when,
};

use super::call_of;
use crate::planner::mixed_events::CARRIED_EVENT;
use crate::planner::profile_table;
use crate::scan::{AnyTable, Facets, has_subquery};
use crate::tables::{KEYED_SAMPLES, LATENCY_MILLIS, PERIOD_TOTAL, SAMPLE_COUNT};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Weight {
    Count,
    Period,
    /// Latency times 1000.
    Latency,
}

/// What a column of a plan over totals holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// The same for all the samples that a row stands for.
    Key,
    Total(Weight),
    /// A NULL placeholder for a `stack_id` that is only used to join samples to frames.
    StackId,
}

/// A plan rewritten over totals. It has the original plan's columns, followed by extra ("carried") columns that the
/// nodes above need, such as the sample count.
pub(super) struct Totals {
    pub plan: LogicalPlan,
    /// The role of each original column.
    pub roles: Vec<Role>,
    /// Whether the original plan had a row per sample. False if a GROUP BY has been removed.
    pub has_every_sample: bool,
    /// Whether a column differs in every sample, so that nothing is added up.
    pub is_row_per_sample: bool,
}

pub(super) fn no_stack_id() -> Expr {
    lit(ScalarValue::Int64(None))
}

impl Totals {
    /// Replaces a scan of `samples` with one of `table`, adding `filters`, the sample count and `carried`.
    pub fn of_samples(
        scan: &TableScan,
        table: &'static AnyTable,
        carried: &[String],
        filters: &[Expr],
    ) -> Option<Totals> {
        let samples = profile_table(scan)
            .filter(|it| ["samples", KEYED_SAMPLES.name()].contains(&it.table.name()) && scan.fetch.is_none())?;
        let (schema, is_by_frame) = (table.schema(), table.schema().column_with_name(PERIOD_TOTAL).is_some());
        let (mut projection, mut columns, mut roles) = (Vec::new(), Vec::new(), Vec::new());
        let mut read = |name: &str| {
            projection.push(schema.index_of(name).ok()?);
            Some(Expr::Column(Column::new(Some(scan.table_name.clone()), name)))
        };
        for field in scan.projected_schema.fields() {
            let (value, role) = match field.name().as_str() {
                "period" => (read(if is_by_frame { PERIOD_TOTAL } else { "period" })?, Role::Total(Weight::Period)),
                "latency" => (read(LATENCY_MILLIS)?, Role::Total(Weight::Latency)),
                "stack_id" if is_by_frame => (no_stack_id(), Role::StackId),
                name => (read(name)?, Role::Key),
            };
            // Keep each column's name, so that the plan above needs no change.
            let is_renamed = value.try_as_col().is_none_or(|column| column.name != *field.name());
            columns.push(if is_renamed {
                value.alias_qualified(Some(scan.table_name.clone()), field.name())
            } else {
                value
            });
            roles.push(role);
        }
        for name in [SAMPLE_COUNT].into_iter().chain(carried.iter().map(String::as_str)) {
            columns.push(read(name)?);
        }
        // A per-record column makes each sample its own group, and then a join to the distinct stacks is faster.
        let is_row_per_sample = table.facets(&projection).has(Facets::RECORD);
        if is_by_frame && is_row_per_sample {
            return None;
        }
        let (source, filters) =
            (provider_as_source(Arc::new(samples.with_table(table))), [&scan.filters, filters].concat());
        let totals = LogicalPlanBuilder::scan_with_filters(scan.table_name.clone(), source, Some(projection), filters);
        let plan = project(totals.ok()?.build().ok()?, columns)?;
        Some(Totals { plan, roles, has_every_sample: true, is_row_per_sample })
    }

    /// Rewrites `plan`, calling `of_leaf` on the first node that is not a filter, projection or alias. With
    /// `may_ungroup` it also removes a GROUP BY of sums, which is valid when the caller sums the result again.
    pub fn over(
        plan: &LogicalPlan,
        may_ungroup: bool,
        of_leaf: &dyn Fn(&LogicalPlan) -> Option<Totals>,
    ) -> Option<Totals> {
        let below = |input| Totals::over(input, may_ungroup, of_leaf);
        match plan {
            LogicalPlan::Filter(filter) => below(&filter.input)?.filter(filter.predicate.clone()),
            LogicalPlan::Projection(projection) => {
                let input = below(&projection.input)?;
                let columns = projection.expr.iter().map(|expr| Some((expr.clone(), input.role(expr)?)));
                let columns = columns.collect::<Option<_>>()?;
                input.project(columns)
            }
            LogicalPlan::SubqueryAlias(alias) => {
                let input = below(&alias.input)?;
                let plan = SubqueryAlias::try_new(Arc::new(input.plan), alias.alias.clone()).ok()?;
                Some(Totals { plan: LogicalPlan::SubqueryAlias(plan), ..input })
            }
            LogicalPlan::Aggregate(aggregate) if may_ungroup => below(&aggregate.input)?.ungroup(aggregate),
            _ => of_leaf(plan),
        }
    }

    pub fn filter(self, predicate: Expr) -> Option<Totals> {
        if self.role(&predicate)? != Role::Key {
            return None;
        }
        Some(Totals { plan: LogicalPlan::Filter(Filter::try_new(predicate, Arc::new(self.plan)).ok()?), ..self })
    }

    fn project(self, columns: Vec<(Expr, Role)>) -> Option<Totals> {
        let (mut exprs, roles): (Vec<_>, _) = columns.into_iter().unzip();
        exprs.extend(self.columns().skip(self.roles.len()));
        Some(Totals { plan: project(self.plan, exprs)?, roles, ..self })
    }

    /// Replaces `aggregate` with a projection in which each sum becomes its argument.
    fn ungroup(self, aggregate: &Aggregate) -> Option<Totals> {
        let key = |expr: &Expr| Some((expr.clone(), self.role(expr).filter(|role| !matches!(role, Role::Total(_)))?));
        let term = |expr: &Expr| {
            let call = call_of(expr).filter(|call| !call.params.distinct && call.params.filter.is_none())?;
            match (call.func.name(), call.params.args.as_slice()) {
                ("sum", [arg]) if let Some(samples) = self.samples_of(arg) => {
                    Some((samples, Role::Total(Weight::Count)))
                }
                ("sum", [arg]) => Some((arg.clone(), self.role(arg).filter(|role| matches!(role, Role::Total(_)))?)),
                // The mixed-events check above then sees each sample's event, which is at least as strict.
                ("min" | "max", [arg]) if is_carried_event(arg) => Some((arg.clone(), Role::Key)),
                ("count", [arg]) if is_never_null(arg) => Some((self.count_of(arg)?, Role::Total(Weight::Count))),
                _ => None,
            }
        };
        let columns = aggregate.group_expr.iter().map(key).chain(aggregate.aggr_expr.iter().map(term));
        let named = columns.zip(aggregate.schema.columns()).map(|(column, Column { relation, name, .. })| {
            column.map(|(expr, role)| (expr.unalias().alias_qualified(relation, name), role))
        });
        let named = named.collect::<Option<_>>()?;
        Some(Totals { has_every_sample: false, ..self.project(named)? })
    }

    /// The original columns, followed by the carried ones.
    pub fn columns(&self) -> impl Iterator<Item = Expr> + use<> {
        self.plan.schema().columns().into_iter().map(Expr::Column)
    }

    pub fn carried(&self, name: &str) -> Option<Expr> {
        self.columns().skip(self.roles.len()).find(|it| it.try_as_col().is_some_and(|column| column.name == name))
    }

    /// What a row adds to `count(key)`.
    pub fn count_of(&self, key: &Expr) -> Option<Expr> {
        let count = self.carried(SAMPLE_COUNT).filter(|_| self.has_every_sample)?;
        if is_never_null(key) { Some(count) } else { when(key.clone().is_not_null(), count).end().ok() }
    }

    /// What a row adds to `sum(sample_count)`. Rows are grouped by that column, which has few values.
    pub fn samples_of(&self, expr: &Expr) -> Option<Expr> {
        let is_count = expr.try_as_col()?.name == "sample_count" && self.role(expr)? == Role::Key;
        let is_integer = expr.get_type(self.plan.schema()).ok()? == DataType::Int64;
        Some(expr.clone() * self.count_of(&lit(1)).filter(|_| is_count && is_integer)?)
    }

    /// The role of `expr`, or `None` if it cannot be evaluated on a row of totals.
    pub fn role(&self, expr: &Expr) -> Option<Role> {
        let of_column = |column| self.roles.get(self.plan.schema().maybe_index_of_column(column)?).copied();
        match expr {
            Expr::Alias(alias) => self.role(&alias.expr),
            Expr::Column(column) => of_column(column),
            Expr::Cast(cast) if *cast.field.data_type() == DataType::Float64 => {
                self.role(&cast.expr).filter(|role| *role != Role::StackId)
            }
            _ if expr.is_volatile() || has_subquery(expr) || matches!(expr, Expr::GroupingSet(_)) => None,
            _ => expr.column_refs().into_iter().all(|column| of_column(column) == Some(Role::Key)).then_some(Role::Key),
        }
    }
}

fn is_carried_event(expr: &Expr) -> bool {
    expr.try_as_col().is_some_and(|column| column.name.starts_with(CARRIED_EVENT))
}

fn is_never_null(expr: &Expr) -> bool {
    expr.as_literal().is_some_and(|value| !value.is_null())
}

pub(super) fn project(input: LogicalPlan, columns: Vec<Expr>) -> Option<LogicalPlan> {
    Some(LogicalPlan::Projection(Projection::try_new(columns, Arc::new(input)).ok()?))
}

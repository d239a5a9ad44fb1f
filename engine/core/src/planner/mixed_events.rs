//! Finds sums of periods or latencies that do not keep events apart.
//!
//! Whether such a sum really mixes events is known only once it has run. So its scans are marked,
//! and each reports the events that it gave rows of.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, GroupingSet, LogicalPlan};

use super::profile_table;

pub(super) fn watch_sums(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut sums = 0;
    let watched = plan.transform_up_with_subqueries(|node| {
        if !may_mix_events(&node) {
            return Ok(Transformed::no(node));
        }
        sums += 1;
        node.transform_up_with_subqueries(|mut below| {
            if let LogicalPlan::TableScan(scan) = &mut below
                && let Some(table) = profile_table(scan)
                    .filter(|_| origins(&LogicalPlan::TableScan(scan.clone())).iter().any(|origin| origin.is_weight))
            {
                let mut table = table.clone();
                table.sum = Some(sums);
                scan.source = provider_as_source(Arc::new(table));
            }
            Ok(Transformed::yes(below))
        })
    });
    Ok(watched?.data)
}

/// Whether a column was computed from a weight (`period` or `latency`), and whether from the name of an event.
#[derive(Clone, Copy, Default)]
struct Origin {
    is_weight: bool,
    is_event: bool,
}

impl Origin {
    fn and(self, other: Origin) -> Origin {
        Origin { is_weight: self.is_weight || other.is_weight, is_event: self.is_event || other.is_event }
    }
}

struct Input<'a> {
    plan: &'a LogicalPlan,
    origins: Vec<Origin>,
}

impl<'a> Input<'a> {
    fn new(plan: &'a LogicalPlan) -> Self {
        Input { plan, origins: origins(plan) }
    }

    fn origin(&self, expr: &Expr) -> Origin {
        let columns = expr
            .column_refs()
            .into_iter()
            .filter_map(|column| self.origins.get(self.plan.schema().maybe_index_of_column(column)?));
        columns.fold(Origin::default(), |all, origin| all.and(*origin))
    }

    /// Whether `expr` adds up periods or latencies, while neither it nor the grouping `keys` depend on the event.
    fn mixes(&self, function: &str, expr: &Expr, keys: &[Expr]) -> bool {
        let origin = self.origin(expr);
        matches!(function, "sum" | "avg")
            && origin.is_weight
            && !origin.is_event
            && !keys.iter().any(|key| self.parts_events(key))
    }

    /// Whether every group that `key` makes is of one event. The last row of a ROLLUP or a CUBE is of all.
    fn parts_events(&self, key: &Expr) -> bool {
        match key {
            Expr::GroupingSet(GroupingSet::GroupingSets(sets)) => {
                sets.iter().all(|set| set.iter().any(|it| self.parts_events(it)))
            }
            Expr::GroupingSet(_) => false,
            _ => self.origin(key).is_event,
        }
    }
}

fn may_mix_events(node: &LogicalPlan) -> bool {
    let (input, exprs) = match node {
        LogicalPlan::Aggregate(aggregate) => (&aggregate.input, &aggregate.aggr_expr),
        LogicalPlan::Window(window) => (&window.input, &window.window_expr),
        _ => return false,
    };
    let input = Input::new(input);
    exprs.iter().map(|expr| expr.clone().unalias_nested().data).any(|expr| match (&expr, node) {
        (Expr::AggregateFunction(function), LogicalPlan::Aggregate(aggregate)) => {
            input.mixes(function.func.name(), &expr, &aggregate.group_expr)
        }
        (Expr::WindowFunction(function), _) => input.mixes(function.fun.name(), &expr, &function.params.partition_by),
        _ => false,
    })
}

/// The origin of each column of `plan`. The columns of an unknown kind of node count as neither weight nor event.
fn origins(plan: &LogicalPlan) -> Vec<Origin> {
    let of_exprs = |input: &LogicalPlan, exprs: &mut dyn Iterator<Item = &Expr>| {
        let input = Input::new(input);
        exprs.map(|expr| input.origin(expr)).collect::<Vec<_>>()
    };
    let mut found = match plan {
        LogicalPlan::TableScan(scan) => {
            let has_weights =
                profile_table(scan).is_some_and(|table| matches!(table.table.name(), "samples" | "branches"));
            let origin = |name: &str| Origin {
                is_weight: has_weights && matches!(name, "period" | "latency"),
                is_event: matches!(name, "event" | "event_name"),
            };
            scan.projected_schema.fields().iter().map(|field| origin(field.name())).collect()
        }
        LogicalPlan::Projection(projection) => of_exprs(&projection.input, &mut projection.expr.iter()),
        LogicalPlan::Aggregate(aggregate) => {
            let keys =
                datafusion::logical_expr::utils::grouping_set_to_exprlist(&aggregate.group_expr).unwrap_or_default();
            let mut found = of_exprs(&aggregate.input, &mut keys.iter().copied().chain(&aggregate.aggr_expr));
            // Grouping sets add a column between the keys and the aggregates.
            let extra = plan.schema().fields().len().saturating_sub(found.len());
            found.splice(keys.len()..keys.len(), std::iter::repeat_n(Origin::default(), extra));
            found
        }
        LogicalPlan::Filter(filter) => {
            let input = Input::new(&filter.input);
            // A filter on the event that was not pushed into the scan may keep only one event, so do not warn.
            let picks_event = input.origin(&filter.predicate).is_event;
            input
                .origins
                .iter()
                .map(|origin| Origin { is_weight: origin.is_weight && !picks_event, ..*origin })
                .collect()
        }
        LogicalPlan::Join(join) => {
            let sides = [Input::new(&join.left), Input::new(&join.right)];
            // A join on the event may also keep only one, unless it keeps all rows of the left side.
            let picks_event = join.join_type != datafusion::common::JoinType::Left
                && join.on.iter().any(|(left, _)| sides[0].origin(left).is_event);
            let of_column = |column| {
                sides.iter().fold(Origin::default(), |all, side| {
                    all.and(side.origin(&Expr::Column(datafusion::common::Column::clone(column))))
                })
            };
            plan.schema()
                .columns()
                .iter()
                .map(of_column)
                .map(|origin| Origin { is_weight: origin.is_weight && !picks_event, ..origin })
                .collect()
        }
        LogicalPlan::Union(union) => {
            let branches = union.inputs.iter().map(|input| origins(input));
            branches.reduce(|all, one| all.into_iter().zip(one).map(|(a, b)| a.and(b)).collect()).unwrap_or_default()
        }
        LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::Unnest(_)
        | LogicalPlan::Repartition(_) => origins(plan.inputs()[0]),
        _ => Vec::new(),
    };
    found.resize(plan.schema().fields().len(), Origin::default());
    found
}

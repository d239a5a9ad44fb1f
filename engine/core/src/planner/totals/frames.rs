//! Replaces a join of `samples` to `frames` below a GROUP BY with one scan. Queries for perf's Children do this join.
//!
//! ```text
//! Aggregate    symbol; sum(period)            Aggregate    symbol; sum(_period)
//!   Join       stack_id                         frame_totals  is_first
//!     Aggregate  stack_id; sum(period)    ->
//!       samples
//!     frames     is_first
//! ```

use datafusion::common::{Column, NullEquality};
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, TableScan};

use super::rows::{Role, Totals, no_stack_id, project};
use crate::planner::profile_table;
use crate::tables::{FRAME_PREFIX, FRAME_TOTALS, SAMPLE_COUNT};

/// The scan of `frames` under one side of a join, if that side reads nothing else.
fn frames_below(side: &LogicalPlan) -> Option<&TableScan> {
    match (side, side.inputs().as_slice()) {
        (LogicalPlan::TableScan(scan), _) => {
            profile_table(scan).filter(|it| it.table.name() == "frames" && scan.fetch.is_none()).map(|_| scan)
        }
        (_, [input]) => frames_below(input),
        _ => None,
    }
}

/// Whether `frame_totals` supports the filters: at most one of `is_first` and `is_first_copy`, and not negated.
fn has_usual_filters(frames: &TableScan) -> bool {
    let is_of_firsts = |filter: &&Expr| filter.column_refs().iter().any(|column| column.name.starts_with("is_first"));
    matches!(Vec::from_iter(frames.filters.iter().filter(is_of_firsts))[..], [] | [Expr::Column(_)])
}

pub(super) fn totals_of(join: &Join) -> Option<Totals> {
    let are_frames_left = frames_below(&join.left).is_some();
    let (sample_side, frame_side) = if are_frames_left { (&join.right, &join.left) } else { (&join.left, &join.right) };
    let frames =
        frames_below(frame_side).filter(|scan| join.join_type == JoinType::Inner && has_usual_filters(scan))?;
    let names = Vec::from_iter(frames.projected_schema.fields().iter().map(|field| field.name().as_str()));
    let carried_name = |name: &str| format!("{FRAME_PREFIX}{name}");
    let carried = Vec::from_iter(names.iter().filter(|name| **name != "stack_id").map(|name| carried_name(name)));

    // Pass the frame columns up through the samples side of the join, then the sample columns through the other side.
    let samples = Totals::over(sample_side, true, &|leaf| match leaf {
        LogicalPlan::TableScan(scan) => Totals::of_samples(scan, &FRAME_TOTALS, &carried, &frames.filters),
        _ => None,
    })?;
    let own_name = |number: usize| format!("_sample_{number}");
    let both = Totals::over(frame_side, false, &|leaf| {
        if !matches!(leaf, LogicalPlan::TableScan(_)) {
            return None;
        }
        let column = |&name: &&str| {
            let (value, role) = match name {
                "stack_id" => (no_stack_id(), Role::StackId),
                _ => (samples.carried(&carried_name(name))?, Role::Key),
            };
            Some((value.alias_qualified(Some(frames.table_name.clone()), name), role))
        };
        let (mut columns, roles): (Vec<_>, _) = names.iter().map(column).collect::<Option<_>>()?;
        columns.extend(samples.columns().take(samples.roles.len()).enumerate().map(|(at, it)| it.alias(own_name(at))));
        columns.push(samples.carried(SAMPLE_COUNT)?);
        Some(Totals { plan: project(samples.plan.clone(), columns)?, roles, ..samples })
    })?;

    let of_samples = samples.roles.iter().enumerate().map(|(at, role)| Some((both.carried(&own_name(at))?, *role)));
    let of_frames = both.columns().zip(both.roles.iter().copied()).collect();
    let mut sides: [Vec<_>; 2] = [of_samples.collect::<Option<_>>()?, of_frames];
    sides.rotate_left(are_frames_left.into());
    let named = sides.concat().into_iter().zip(join.schema.columns());
    let (mut columns, roles): (Vec<_>, _) = named
        .map(|((value, role), Column { relation, name, .. })| (value.alias_qualified(relation, name), role))
        .unzip();
    columns.push(both.carried(SAMPLE_COUNT)?);
    let joined = Totals { plan: project(both.plan, columns)?, roles, ..both };

    let is_stack_id = |key: &Expr| joined.role(key) == Some(Role::StackId);
    let (by_stack, others): (Vec<_>, Vec<_>) = join.on.iter().partition(|(a, b)| is_stack_id(a) && is_stack_id(b));
    let nulls_match = join.null_equality == NullEquality::NullEqualsNull;
    let conditions = others.iter().map(|(a, b)| a.clone().eq(b.clone())).chain(join.filter.clone());
    if by_stack.is_empty() || nulls_match {
        return None;
    }
    Vec::from_iter(conditions).into_iter().try_fold(joined, Totals::filter)
}

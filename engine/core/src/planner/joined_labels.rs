//! Carries a filter on labels across a join on `profile`, so that the other side skips files too.
//!
//! ```text
//! samples JOIN profiles USING (profile) WHERE labels['host'] = 'a'
//! samples WHERE profile IN (SELECT profile FROM profiles WHERE labels['host'] = 'a')
//! ```

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, TableScan};
use perfql_sql::rewrite::Rewrite;

use super::profile_table;
use crate::scan::keys_in;

/// The path from a node down to a scan, as the input index to follow at each node.
type Route = Vec<usize>;

pub(super) fn carry_across_joins(plan: LogicalPlan) -> Result<LogicalPlan> {
    let carried = plan.rewrite_up(&mut |node| {
        let additions = additions(&node);
        additions.into_iter().try_fold(Transformed::no(node), |node, (route, test)| add(node.data, &route, &test))
    });
    Ok(carried?.data)
}

/// The label filters that can be copied across this join, each with the path to the scan that receives it.
fn additions(node: &LogicalPlan) -> Vec<(Route, Expr)> {
    let LogicalPlan::Join(join) = node else { return Vec::new() };
    if !matches!(join.join_type, JoinType::Inner | JoinType::LeftSemi | JoinType::RightSemi) {
        return Vec::new();
    }
    let pairs = join.on.iter().filter_map(|(left, right)| below(node, 0, left).zip(below(node, 1, right)));
    let both_ways = pairs.flat_map(|(left, right)| [(left.1, right.0), (right.1, left.0)]);
    let tests_for = |(from, to): (&TableScan, Route)| {
        let tests = from.filters.iter().filter_map(|filter| profile_table(from)?.profile_test(filter));
        Vec::from_iter(tests.filter(|test| !keys_in(test).is_empty()).map(|test| (to.clone(), unnormalize_col(test))))
    };
    both_ways.flat_map(tests_for).collect()
}

/// Traces `expr` in an input of `node` to a scan's `profile` column, if a filter on it can be pushed down that far.
fn below<'a>(node: &'a LogicalPlan, input: usize, expr: &Expr) -> Option<(Route, &'a TableScan)> {
    let (plan, column) = (node.inputs()[input], expr.clone().unalias().try_as_col()?.clone());
    let at = plan.schema().maybe_index_of_column(&column)?;
    let column_of = |input: &LogicalPlan| Expr::from(input.schema().qualified_field(at));
    let (route, scan) = match plan {
        LogicalPlan::TableScan(scan) if column.name == "profile" && scan.fetch.is_none() => {
            profile_table(scan).map(|_| (Vec::new(), scan))?
        }
        LogicalPlan::Projection(projection) => below(plan, 0, &projection.expr[at])?,
        LogicalPlan::Aggregate(aggregate) => below(plan, 0, aggregate.group_expr.get(at)?)?,
        LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => below(plan, 0, &column_of(plan.inputs()[0]))?,
        LogicalPlan::Join(join) if join.join_type == JoinType::Inner => {
            below(plan, 0, expr).or_else(|| below(plan, 1, expr))?
        }
        LogicalPlan::Join(join) if join.join_type == JoinType::Left => below(plan, 0, expr)?,
        _ => return None,
    };
    Some(([vec![input], route].concat(), scan))
}

fn add(mut node: LogicalPlan, route: &[usize], test: &Expr) -> Result<Transformed<LogicalPlan>> {
    if let LogicalPlan::TableScan(scan) = &mut node {
        scan.filters.push(test.clone());
        return Ok(Transformed::yes(node));
    }
    let mut inputs = 0..;
    node.rewrite_children(&mut |input| match inputs.next() == Some(route[0]) {
        true => add(input, &route[1..], test),
        false => Ok(Transformed::no(input)),
    })
}

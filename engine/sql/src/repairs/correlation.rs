//! DataFusion decorrelates a subquery by pulling its correlated predicates ("ties" here) up into a join. It even pulls
//! them past operators whose result depends on them, such as a window, so those queries are refused. It also confuses
//! columns of the same name in different ties, so each gets a unique alias.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, JoinType, Result, plan_err};
use datafusion::logical_expr::utils::{conjunction, merge_schema, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{BinaryExpr, Distinct, Expr, Filter, LogicalPlan, LogicalPlanBuilder, Operator, lit};

use crate::rewrite::Rewrite;

pub(super) fn refuse<T>(step: &str) -> Result<T> {
    plan_err!(
        "this subquery reads the outer row before {step}\nhint: write a join, with the compared columns in GROUP BY or PARTITION BY"
    )
}

/// The outer references in `plan`. Those of a nested lateral subquery refer to its own outer table, and are skipped.
fn outer_columns(plan: &LogicalPlan) -> Vec<Column> {
    let mut columns = Vec::new();
    _ = plan.apply(|node| {
        if matches!(node, LogicalPlan::Subquery(_)) {
            return Ok(TreeNodeRecursion::Jump);
        }
        node.apply_expressions(|expr| {
            expr.apply(|part| {
                if let Expr::OuterReferenceColumn(_, column) = part {
                    columns.push(column.clone());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    });
    columns
}

pub(super) fn is_correlated(plan: &LogicalPlan) -> bool {
    !outer_columns(plan).is_empty()
}

/// Whether `node` is a correlated aggregate without GROUP BY.
pub(super) fn is_correlated_total(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::Aggregate(groups) if groups.group_expr.is_empty()) && is_correlated(node)
}

/// Whether all ties are of the form `inner = outer`.
fn is_tied_by_equality(plan: &LogicalPlan) -> Result<bool> {
    let is_equality = |tie: &Expr| match tie {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => {
            [left, right].iter().all(|side| !(side.contains_outer() && side.any_column_refs()))
        }
        _ => false,
    };
    let is_fit = |test: &Expr| !(test.contains_outer() && test.any_column_refs()) || is_equality(test);
    let has_other = |node: &LogicalPlan| Ok(!node.expressions().iter().flat_map(split_conjunction).all(is_fit));
    Ok(!plan.exists(has_other)?)
}

/// `is_last` holds while only projections and filters are between `node` and the subquery's result.
fn check(node: &LogicalPlan, is_last: bool) -> Result<()> {
    use LogicalPlan::*;
    let is_last = match node {
        _ if !is_correlated(node) => return Ok(()),
        Projection(_) | SubqueryAlias(_) | Filter(_) => is_last,
        Limit(limit) if is_last && limit.skip.is_none() => false,
        Limit(_) => return refuse("LIMIT or OFFSET"),
        Window(_) => return refuse("a window function"),
        Unnest(_) => {
            return plan_err!(
                "unnest() cannot read an outer row, or an earlier table of FROM\nhint: write it among the columns, as in SELECT seq, unnest(stack) FROM samples"
            );
        }
        Union(_) => return refuse("UNION"),
        Distinct(self::Distinct::On(_)) => return refuse("DISTINCT ON"),
        Aggregate(groups) if matches!(groups.group_expr[..], [Expr::GroupingSet(_)]) => return refuse("grouping sets"),
        Aggregate(_) if is_correlated_total(node) && !is_last => return refuse("an inner aggregate"),
        Aggregate(groups) if !groups.aggr_expr.is_empty() && !is_tied_by_equality(node)? => {
            return plan_err!(
                "under an aggregate, a subquery may compare with the outer row only by =\nhint: write a LEFT JOIN with GROUP BY, or a window function such as lag()"
            );
        }
        Join(join)
            if join.join_type != JoinType::Inner && (node.contains_outer_reference() || is_correlated(&join.right)) =>
        {
            return refuse("an outer join or a set operation");
        }
        _ => false,
    };
    node.inputs().into_iter().try_for_each(|input| check(input, is_last))
}

/// Projects the inner operands of the ties as uniquely named columns. `named` collects them for the whole subquery.
fn name_ties(filter: Filter, named: &mut Vec<Expr>) -> Result<LogicalPlan> {
    let (ties, own): (Vec<_>, Vec<_>) =
        split_conjunction_owned(filter.predicate).into_iter().partition(Expr::contains_outer);
    let (columns, first) = (Vec::from_iter(filter.input.schema().columns().into_iter().map(Expr::Column)), named.len());
    let mut name = |part: Expr, is_compared: bool| {
        let is_inner = !super::reads_other_rows(&part);
        if !(is_inner && (is_compared || matches!(part, Expr::Column(_)))) {
            return Ok(Transformed::no(part));
        }
        let column = Column::new_unqualified(format!("tie {}", named.len()));
        named.push(part.alias(&column.name));
        Ok(Transformed::new(Expr::Column(column), true, TreeNodeRecursion::Jump))
    };
    // DataFusion pulls a tie up past an aggregate only if it compares a column.
    let ties = ties.into_iter().map(|tie| if tie.any_column_refs() { tie } else { lit(true).eq(tie) });
    let ties = ties.map(|tie| match tie {
        Expr::BinaryExpr(BinaryExpr { op: Operator::Eq, .. }) => tie.rewrite_children(&mut |side| {
            name(side, true)?.transform_children(|side| side.rewrite_down(&mut |part| name(part, false)))
        }),
        _ => tie.rewrite_down(&mut |part| name(part, false)),
    });
    let ties: Vec<Expr> = ties.map(|tie| Ok(tie?.data)).collect::<Result<_>>()?;
    let filtered =
        |rows: LogicalPlanBuilder, tests| conjunction(tests).into_iter().try_fold(rows, LogicalPlanBuilder::filter);
    let rows = filtered(LogicalPlanBuilder::new_from_arc(filter.input), own)?;
    filtered(rows.project([&columns, &named[first..]].concat())?, ties)?.project(columns)?.build()
}

fn with_named_ties(node: LogicalPlan, named: &mut Vec<Expr>) -> Result<LogicalPlan> {
    let passes_ties_on = match &node {
        // DataFusion lets a scalar subquery group only by columns that its ties name, so those are not renamed.
        LogicalPlan::Aggregate(groups) => groups.group_expr.is_empty(),
        LogicalPlan::Join(_) => false,
        _ => true,
    };
    if !is_correlated(&node) {
        return Ok(node);
    }
    let node = if passes_ties_on {
        node.rewrite_children(&mut |input| with_named_ties(input, named).map(Transformed::yes))?.data
    } else {
        node
    };
    match node {
        LogicalPlan::Filter(filter) if filter.predicate.contains_outer() => name_ties(filter, named),
        // DataFusion adds the columns of ties to a projection, but not to an alias.
        LogicalPlan::SubqueryAlias(aliased) => {
            let pairs = aliased.input.schema().columns().into_iter().zip(aliased.schema.columns());
            let renamed = pairs.map(|(own, new)| Expr::Column(own).alias_qualified(new.relation, new.name));
            LogicalPlanBuilder::new_from_arc(aliased.input.clone()).project(renamed)?.build()
        }
        other => Ok(other),
    }
}

pub(super) fn repair(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if let LogicalPlan::Subquery(subquery) = &node {
        check(&subquery.subquery, true)?;
        return node.rewrite_children(&mut |plan| with_named_ties(plan, &mut Vec::new()).map(Transformed::yes));
    }
    node.apply_subqueries(|subquery| {
        let outer = merge_schema(&node.inputs());
        match subquery.inputs().into_iter().flat_map(outer_columns).find(|column| !outer.has_column(column)) {
            Some(column) => {
                plan_err!(
                    "a subquery reads {column} from two queries further out\nhint: write the middle one as a join"
                )
            }
            None => Ok(TreeNodeRecursion::Continue),
        }
    })?;
    // A lateral subquery returns all its rows, and a non-equality tie pulled above DISTINCT would keep duplicates.
    if let LogicalPlan::Join(join) = &node
        && let LogicalPlan::Subquery(lateral) = unaliased(&join.right)
        && lateral.subquery.exists(|it| {
            Ok(matches!(it, LogicalPlan::Distinct(_) | LogicalPlan::Aggregate(_)) && !is_tied_by_equality(it)?)
        })?
    {
        return refuse("DISTINCT or GROUP BY, with a comparison other than =");
    }
    Ok(Transformed::no(node))
}

fn unaliased(table: &LogicalPlan) -> &LogicalPlan {
    if let LogicalPlan::SubqueryAlias(aliased) = table { &aliased.input } else { table }
}

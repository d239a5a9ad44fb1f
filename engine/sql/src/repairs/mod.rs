//! Rewrites for what DataFusion 55 and its parser get wrong. `tests/it/sql/upstream.rs` fails once one is not needed.

mod addresses;
mod correlated_totals;
mod correlation;
mod empty_scalars;
mod epoch_seconds;
mod join_conditions;
mod list_length;
mod multisets;
pub(super) mod named_windows;
pub(super) mod namesakes;
mod nullable_in;
pub(super) mod order_by_position;
mod overflow;
mod padded_nulls;
mod quantified;
mod sliding_floats;
mod sorted_lists;
mod text_beside_numbers;
mod total_filters;
mod union_names;
pub(super) mod unnest_keys;

use std::sync::Arc;

pub use addresses::AddressArithmetic;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{Analyzer, AnalyzerRule, Optimizer, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;

use crate::rewrite::{Rewrite, RewritePlan};

type Repair = fn(LogicalPlan) -> Result<Transformed<LogicalPlan>>;

/// Each repair is applied to every node of a plan, bottom-up, before type coercion.
const REPAIRS: [Repair; 12] = [
    text_beside_numbers::repair,
    epoch_seconds::repair,
    sorted_lists::repair,
    join_conditions::repair,
    list_length::repair,
    multisets::repair,
    union_names::repair,
    correlated_totals::repair,
    empty_scalars::repair,
    quantified::repair,
    nullable_in::repair,
    correlation::repair,
];

fn is_subquery(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_) | Expr::SetComparison(_))
}

/// Whether `expr` holds a subquery, or a column of an outer row.
fn reads_other_rows(expr: &Expr) -> bool {
    expr.contains_outer() || expr.exists(|part| Ok(is_subquery(part))).unwrap_or(false)
}

fn has_expr(node: &LogicalPlan, is_sought: fn(&Expr) -> bool) -> Result<bool> {
    let mut has = false;
    node.apply_expressions(|expr| {
        has |= expr.exists(|part| Ok(is_sought(part)))?;
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(has)
}

/// Rewrites, bottom-up, the subexpressions of `node` that `is_sought` accepts. Output columns keep their names.
fn map_exprs(
    node: LogicalPlan,
    is_sought: fn(&Expr) -> bool,
    rewrite: impl Fn(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    if !has_expr(&node, is_sought)? {
        return Ok(Transformed::no(node));
    }
    let names = NamePreserver::new(&node);
    let mut rewrite_column = |expr: Expr| {
        let name = names.save(&expr);
        let rewritten =
            expr.rewrite_up(&mut |part| if is_sought(&part) { rewrite(part) } else { Ok(Transformed::no(part)) })?;
        Ok(rewritten.update_data(|expr| name.restore(expr)))
    };
    node.rewrite_exprs(&mut |expr| match expr {
        Expr::GroupingSet(_) => expr.rewrite_children(&mut rewrite_column),
        _ => rewrite_column(expr),
    })
}

#[derive(Debug)]
struct Repairs(&'static str, &'static [Repair]);

impl AnalyzerRule for Repairs {
    fn name(&self) -> &str {
        self.0
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let mut repair_all = |node| self.1.iter().try_fold(Transformed::no(node), Transformed::transform_data);
        Ok(plan.rewrite_up(&mut repair_all)?.data)
    }
}

/// DataFusion's analyzer rules, after [`REPAIRS`] and before the repairs that need coerced types.
pub fn analyzer_rules() -> Vec<Arc<dyn AnalyzerRule + Send + Sync>> {
    let before = Repairs("repairs", &REPAIRS);
    let after = Repairs("typed_repairs", &[overflow::repair, sliding_floats::repair]);
    std::iter::once(Arc::new(before) as _).chain(Analyzer::new().rules).chain([Arc::new(after) as _]).collect()
}

/// DataFusion's logical rules, with the repairs that they need.
pub fn optimizer_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    let repaired = |rule: Arc<dyn OptimizerRule + Send + Sync>| match rule.name() {
        "push_down_filter" => vec![Arc::new(total_filters::PushDownAboveTotals) as _],
        name if unnest_keys::RELIANT_RULES.contains(&name) => vec![Arc::new(unnest_keys::ForgetUnnestKeys) as _, rule],
        _ => vec![rule],
    };
    Optimizer::new().rules.into_iter().flat_map(repaired).collect()
}

/// `aggregate_statistics` answers an aggregate that has a FILTER with the value of an aggregate below it. Physical
/// filter pushdown moves a join side's filter to the other side's column of that name; logical pushdown suffices.
const UNSOUND_RULES: [&str; 3] = ["aggregate_statistics", "FilterPushdown", "FilterPushdown(Post)"];

/// DataFusion's physical rules, after the repair that they need.
pub fn physical_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let sound = PhysicalOptimizer::new().rules.into_iter().filter(|rule| !UNSOUND_RULES.contains(&rule.name()));
    std::iter::once(Arc::new(padded_nulls::PaddedNulls) as _).chain(sound).collect()
}

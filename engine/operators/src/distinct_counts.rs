//! Gives `count(DISTINCT x)` of text and lists to [`perfql_udfs::count_distinct`].

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use perfql_sql::rewrite::{Rewrite, RewritePlan};

/// DataFusion's own accumulator is good for integers.
pub fn count_distinct_in_groups(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Aggregate(aggregate) = &node else { return Ok(Transformed::no(node)) };
    let (schema, names) = (aggregate.input.schema().clone(), NamePreserver::new(&node));
    let is_slow = |call: &AggregateFunction| match call.params.args.as_slice() {
        [value] if call.params.distinct && call.func.name() == "count" => {
            value.get_type(&schema).is_ok_and(|it| !it.is_integer() && !it.is_null())
        }
        _ => false,
    };
    let mut replace = |expr| match expr {
        Expr::AggregateFunction(call) if is_slow(&call) => {
            let func = perfql_udfs::count_distinct().into();
            Ok(Transformed::yes(Expr::AggregateFunction(AggregateFunction { func, ..call })))
        }
        other => Ok(Transformed::no(other)),
    };
    node.rewrite_exprs(&mut |expr| {
        let name = names.save(&expr);
        let replaced = expr.rewrite_down(&mut replace)?;
        Ok(if replaced.transformed { replaced.update_data(|expr| name.restore(expr.unalias())) } else { replaced })
    })
}

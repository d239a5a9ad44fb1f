//! DataFusion's `array_sort` puts NULLs first, whatever the session's default is.

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

fn lacks_null_order(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.name() == "array_sort" && matches!(call.args.len(), 1 | 2))
}

pub(super) fn repair(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    super::map_exprs(node, lacks_null_order, |mut expr| {
        if let Expr::ScalarFunction(call) = &mut expr {
            call.args.resize(2, lit("ASC"));
            call.args.push(lit("NULLS LAST"));
        }
        Ok(Transformed::yes(expr))
    })
}

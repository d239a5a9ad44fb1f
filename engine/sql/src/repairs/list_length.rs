//! DataFusion's `length(stack)` prints the list and counts the characters. It should count the items.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::functions_nested::expr_fn::array_length;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, cast};

fn is_length(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.name() == "character_length")
}

pub(super) fn repair(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !super::has_expr(&node, is_length)? {
        return Ok(Transformed::no(node));
    }
    let schema = merge_schema(&node.inputs());
    super::map_exprs(node, is_length, |expr| match &expr {
        Expr::ScalarFunction(call)
            if call.args.iter().any(|it| it.get_type(&schema).is_ok_and(|it| it.is_nested())) =>
        {
            Ok(Transformed::yes(cast(array_length(call.args[0].clone()), DataType::Int32)))
        }
        _ => Ok(Transformed::no(expr)),
    })
}

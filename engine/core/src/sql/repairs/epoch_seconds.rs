//! DataFusion's `to_timestamp` takes an integer for seconds since midnight of 1970 in the session's zone, and not in UTC.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, cast};

fn is_to_timestamp(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.name() == "to_timestamp")
}

pub(super) fn repair(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !super::has_expr(&node, is_to_timestamp)? {
        return Ok(Transformed::no(node));
    }
    let schema = merge_schema(&node.inputs());
    super::map_exprs(node, is_to_timestamp, |expr| match &expr {
        Expr::ScalarFunction(call)
            if let [seconds] = call.args.as_slice()
                && seconds.get_type(&schema).is_ok_and(|it| it.is_integer()) =>
        {
            let in_utc = DataType::Timestamp(TimeUnit::Second, Some("+00:00".into()));
            Ok(Transformed::yes(call.func.call(vec![cast(cast(seconds.clone(), DataType::Int64), in_utc)])))
        }
        _ => Ok(Transformed::no(expr)),
    })
}

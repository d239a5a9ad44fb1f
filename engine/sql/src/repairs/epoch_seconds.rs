//! DataFusion's `to_timestamp` counts an integer's seconds from 1970 in the session's time zone instead of in UTC.
//! Without a session zone the result has none, so `AT TIME ZONE` would read it as local time in the given zone.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, cast};

fn is_to_timestamp(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.name() == "to_timestamp")
}

fn may_be_wrong(expr: &Expr) -> bool {
    is_to_timestamp(expr) || matches!(expr, Expr::Cast(conversion) if is_to_timestamp(&conversion.expr))
}

pub(super) fn repair(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !super::has_expr(&node, is_to_timestamp)? {
        return Ok(Transformed::no(node));
    }
    let schema = merge_schema(&node.inputs());
    let is_of_number = |expr: &Expr| match expr {
        Expr::ScalarFunction(call) => {
            // The rewrite is bottom-up, so an integer argument has already become a UTC timestamp.
            let is_instant = |it: DataType| it.is_numeric() || matches!(it, DataType::Timestamp(_, Some(_)));
            call.args.first().is_some_and(|first| first.get_type(&schema).is_ok_and(is_instant))
        }
        _ => false,
    };
    super::map_exprs(node, may_be_wrong, |expr| match &expr {
        Expr::Cast(conversion)
            if let Ok(zoned @ DataType::Timestamp(_, Some(_))) = expr.get_type(&schema)
                && let Ok(DataType::Timestamp(unit, None)) = conversion.expr.get_type(&schema)
                && is_of_number(&conversion.expr) =>
        {
            let in_utc = DataType::Timestamp(unit, Some("+00:00".into()));
            Ok(Transformed::yes(cast(cast((*conversion.expr).clone(), in_utc), zoned)))
        }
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

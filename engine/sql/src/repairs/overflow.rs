//! DataFusion's `+`, `-` and `*` wrap on integers. They become functions that fail instead.
//!
//! DataFusion's overflow flag is only on physical expressions: it misses folded constants and is not sent to workers.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, lit};
use perfql_udfs::checked_operator;

fn may_overflow(expr: &Expr) -> bool {
    use Operator::{Minus, Multiply, Plus};
    matches!(expr, Expr::Negative(_) | Expr::BinaryExpr(BinaryExpr { op: Plus | Minus | Multiply, .. }))
}

/// Must run after type coercion.
pub(super) fn repair(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !super::has_expr(&node, may_overflow)? {
        return Ok(Transformed::no(node));
    }
    let schema = merge_schema(&node.inputs());
    let integer_type = |expr: &Expr| expr.get_type(&schema).ok().filter(|data_type| data_type.is_integer());
    super::map_exprs(node, may_overflow, |expr| {
        let (operator, operands) = match &expr {
            Expr::Negative(operand) if let Some(data_type) = integer_type(operand) => {
                (Operator::Minus, vec![lit(ScalarValue::new_zero(&data_type)?), (**operand).clone()])
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right })
                if integer_type(left).is_some_and(|own| Some(own) == integer_type(right)) =>
            {
                (*op, vec![(**left).clone(), (**right).clone()])
            }
            _ => return Ok(Transformed::no(expr)),
        };
        Ok(checked_operator(operator).map_or(Transformed::no(expr), |checked| Transformed::yes(checked.call(operands))))
    })
}

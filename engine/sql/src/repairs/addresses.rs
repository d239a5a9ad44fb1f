//! Addresses are unsigned. DataFusion lets their differences wrap, and divides them by a signed number as decimals.
//! DataFusion's `^` is XOR. That suits addresses and bit masks; elsewhere the user meant a power, so it is refused.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, binary_expr, cast};
use datafusion::sql::sqlparser::ast::BinaryOperator;

/// The type to which DataFusion coerces an address and a signed number, since it holds the range of both.
const WIDE: DataType = DataType::Decimal128(20, 0);

#[derive(Debug)]
pub struct AddressArithmetic;

/// Whether `expr` is a decimal that came from address arithmetic, and not from the user's cast.
fn is_wide(expr: &Expr, data_type: &DataType) -> bool {
    matches!(data_type, DataType::Decimal128(20.., 0)) && !matches!(expr, Expr::Cast(_) | Expr::TryCast(_))
}

/// Whether `expr` may be an address or a bit mask. Ranks and lengths are unsigned too, but are neither.
fn is_bit_word(expr: &Expr, schema: &DFSchema) -> bool {
    match expr {
        Expr::WindowFunction(call) if call.params.args.is_empty() => false,
        Expr::ScalarFunction(call) if matches!(call.name(), "cardinality" | "array_length") => false,
        _ => expr.get_type(schema).is_ok_and(|data_type| data_type.is_unsigned_integer() || is_wide(expr, &data_type)),
    }
}

impl ExprPlanner for AddressArithmetic {
    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        if raw.op == BinaryOperator::BitwiseXor && !is_bit_word(&raw.left, schema) && !is_bit_word(&raw.right, schema) {
            return plan_err!(
                "^ is XOR, and takes an address or a hex number\nhint: for a power, write power(a, b); for XOR, CAST(a AS BIGINT UNSIGNED) ^ b"
            );
        }
        let bitwise = match raw.op {
            BinaryOperator::Minus | BinaryOperator::Divide => None,
            BinaryOperator::BitwiseAnd => Some(Operator::BitwiseAnd),
            BinaryOperator::BitwiseOr => Some(Operator::BitwiseOr),
            BinaryOperator::BitwiseXor => Some(Operator::BitwiseXor),
            BinaryOperator::PGBitwiseShiftLeft => Some(Operator::BitwiseShiftLeft),
            BinaryOperator::PGBitwiseShiftRight => Some(Operator::BitwiseShiftRight),
            _ => return Ok(PlannerResult::Original(raw)),
        };
        let Ok((left_type, right_type)) =
            raw.left.get_type(schema).and_then(|left| Ok((left, raw.right.get_type(schema)?)))
        else {
            return Ok(PlannerResult::Original(raw));
        };
        let sides = [(&raw.left, &left_type), (&raw.right, &right_type)];
        let are_whole = sides.iter().all(|(expr, data_type)| data_type.is_integer() || is_wide(expr, data_type));
        let has_wide = sides.iter().any(|(expr, data_type)| is_wide(expr, data_type));
        let are_unsigned = left_type.is_unsigned_integer() && right_type.is_unsigned_integer();
        let has_address = [&left_type, &right_type].contains(&&DataType::UInt64);
        let (left, right) = (raw.left.clone(), raw.right.clone());
        Ok(PlannerResult::Planned(match (&raw.op, bitwise) {
            (_, Some(op)) if are_whole && has_wide => {
                binary_expr(cast(left, DataType::UInt64), op, cast(right, DataType::UInt64))
            }
            (BinaryOperator::Minus, _) if are_unsigned => cast(left, WIDE) - cast(right, WIDE),
            (BinaryOperator::Divide, _)
                if left_type == DataType::UInt64
                    && matches!(right, Expr::Literal(ScalarValue::Int64(Some(0..)), _)) =>
            {
                left / cast(right, DataType::UInt64)
            }
            (BinaryOperator::Divide, _) if are_whole && !are_unsigned && (has_address || has_wide) => {
                let quotient = perfql_udfs::whole_quotient();
                quotient.call(vec![left, right])
            }
            _ => return Ok(PlannerResult::Original(raw)),
        }))
    }
}

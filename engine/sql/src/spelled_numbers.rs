//! Keeps the spelling of a number such as 1.10 where it may be a version, whether it was typed or given by `--set`.
//!
//! Types are not known yet, so the number becomes a string literal in every equality test. If the other operand turns
//! out to be numeric, `repairs/text_beside_numbers.rs` converts it back.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Value, VisitorMut,
};

use super::error::SqlError;
use super::parameters::text;

/// The functions that would cast a fractional number to text in any argument.
const OF_TEXT: [&str; 12] = [
    "concat",
    "concat_ws",
    "contains",
    "ends_with",
    "in_profiles",
    "label",
    "name_list",
    "replace",
    "split_part",
    "starts_with",
    "strpos",
    "under",
];

pub(super) struct KeepSpellings;

fn spelling(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Nested(inner) => spelling(inner),
        Expr::Value(value) if let Value::Number(digits, _) = &value.value => Some(digits),
        _ => None,
    }
}

fn is_fraction(expr: &Expr) -> bool {
    spelling(expr).is_some_and(|digits| digits.contains('.'))
}

fn make_text(expr: &mut Expr) {
    if let Some(digits) = spelling(expr) {
        *expr = text(digits);
    }
}

fn keep_spelling(expr: &mut Expr) {
    if is_fraction(expr) {
        make_text(expr);
    }
}

/// If any of `values` is a fraction, all become text: one number left would coerce the rest back to numbers.
fn compare_with(tested: &mut Expr, mut values: Vec<&mut Expr>) {
    if spelling(tested).is_some() {
        if values.iter().all(|value| spelling(value).is_none()) {
            keep_spelling(tested);
        }
    } else if values.iter().any(|value| is_fraction(value)) {
        values.iter_mut().for_each(|value| make_text(value));
    }
}

impl VisitorMut for KeepSpellings {
    type Break = SqlError;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<SqlError> {
        match expr {
            Expr::BinaryOp { left, op: BinaryOperator::Eq | BinaryOperator::NotEq, right }
            | Expr::IsDistinctFrom(left, right)
            | Expr::IsNotDistinctFrom(left, right) => compare_with(left, vec![right]),
            Expr::InList { expr, list, .. } => compare_with(expr, list.iter_mut().collect()),
            Expr::Case { operand: Some(operand), conditions, .. } => {
                compare_with(operand, conditions.iter_mut().map(|branch| &mut branch.condition).collect())
            }
            Expr::BinaryOp { left, op: BinaryOperator::StringConcat, right } => {
                [left, right].into_iter().for_each(|side| keep_spelling(side))
            }
            Expr::Cast { expr, data_type: DataType::Text | DataType::Varchar(_) | DataType::String(_), .. } => {
                keep_spelling(expr)
            }
            Expr::Function(Function { name, args: FunctionArguments::List(list), .. })
                if OF_TEXT.contains(&name.to_string().to_lowercase().as_str()) =>
            {
                for argument in &mut list.args {
                    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) = argument {
                        keep_spelling(argument);
                    }
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

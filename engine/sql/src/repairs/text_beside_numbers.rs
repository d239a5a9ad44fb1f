//! DataFusion compares text with a number by casting the text to that number's type. Version '1.10' would then equal
//! 1.1, and '1.5' could not be compared with an integer.
//!
//! Here a string literal such as '1.5' becomes a number when compared with one. A float column that is tested for
//! equality with text is converted to the spelling in its file, or refused if that spelling is unknown.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::expr::Case;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, cast, lit};

use crate::files::SPELLINGS;

fn is_equality(operator: Operator) -> bool {
    use Operator::{Eq, IsDistinctFrom, IsNotDistinctFrom, NotEq};
    matches!(operator, Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom)
}

fn is_comparison(expr: &Expr) -> bool {
    use Operator::{Gt, GtEq, Lt, LtEq};
    match expr {
        Expr::BinaryExpr(BinaryExpr { op, .. }) => is_equality(*op) || matches!(op, Lt | LtEq | Gt | GtEq),
        Expr::Case(case) => case.expr.is_some(),
        _ => matches!(expr, Expr::InList(_) | Expr::Between(_) | Expr::InSubquery(_)),
    }
}

fn has_type(expr: &Expr, schema: &DFSchema, is_meant: fn(&DataType) -> bool) -> bool {
    expr.get_type(schema).is_ok_and(|data_type| is_meant(&data_type))
}

fn is_text(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View)
}

/// Whether `expr` is text, but not a literal.
fn is_text_column(expr: &Expr, schema: &DFSchema) -> bool {
    expr.as_literal().is_none() && has_type(expr, schema, is_text)
}

/// Replaces a float expression with its original spelling as text. Returns false if it is not a float.
fn spell(number: &mut Expr, schema: &DFSchema) -> Result<bool> {
    if !has_type(number, schema, DataType::is_floating) {
        return Ok(false);
    }
    let (_, field) = number.to_field(schema)?;
    let Some(spellings) = field.metadata().get(SPELLINGS) else {
        return plan_err!(
            "text is compared with {number}, a fraction, so 1.10 would equal 1.1\n\
             hint: to compare versions, make both text; to compare numbers, write CAST(text AS DOUBLE)"
        );
    };
    let branch = |spelling: &str| Some((lit(spelling.parse::<f64>().ok()?).into(), lit(spelling).into()));
    let (branches, usual) =
        (Vec::from_iter(spellings.split(',').filter_map(branch)), cast(number.clone(), DataType::Utf8));
    *number = match branches.is_empty() {
        true => usual,
        false => Expr::Case(Case::new(Some(number.clone().into()), branches, Some(usual.into()))),
    };
    Ok(true)
}

/// Makes `values`, which are compared with one another, agree on text or number. Returns whether any changed.
fn reconcile(mut values: Vec<&mut Expr>, is_for_equality: bool, schema: &DFSchema) -> Result<bool> {
    let mut has_changed = false;
    if values.iter().any(|value| is_text_column(value, schema)) {
        for value in values.into_iter().filter(|_| is_for_equality) {
            has_changed |= spell(value, schema)?;
        }
        return Ok(has_changed);
    }
    let fraction =
        |value: &Expr| value.as_literal()?.try_as_str()?.filter(|text| text.contains('.'))?.parse::<f64>().ok();
    if values.iter().any(|value| fraction(value).is_some())
        && values.iter().any(|value| has_type(value, schema, DataType::is_numeric))
    {
        for value in &mut values {
            if let Some(number) = fraction(value) {
                (**value, has_changed) = (lit(number), true);
            }
        }
    }
    Ok(has_changed)
}

pub(super) fn repair(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if !super::has_expr(&node, is_comparison)? {
        return Ok(Transformed::no(node));
    }
    let schema = merge_schema(&node.inputs());
    super::map_exprs(node, is_comparison, |mut expr| {
        let has_changed = match &mut expr {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                reconcile(vec![left, right], is_equality(*op), &schema)?
            }
            Expr::Between(test) => reconcile(vec![&mut test.expr, &mut test.low, &mut test.high], false, &schema)?,
            Expr::InList(test) => {
                reconcile([&mut *test.expr].into_iter().chain(&mut test.list).collect(), true, &schema)?
            }
            Expr::Case(case) => {
                let values = case.expr.iter_mut().chain(case.when_then_expr.iter_mut().map(|(when, _)| when));
                reconcile(values.map(|value| &mut **value).collect(), true, &schema)?
            }
            Expr::InSubquery(test) => {
                let rows = test.subquery.subquery.clone();
                let mut listed = Expr::from(rows.schema().qualified_field(0));
                if is_text_column(&test.expr, &schema) && spell(&mut listed, rows.schema())? {
                    test.subquery.subquery =
                        Arc::new(LogicalPlanBuilder::new_from_arc(rows).project([listed])?.build()?);
                    true
                } else {
                    is_text_column(&listed, rows.schema()) && spell(&mut test.expr, &schema)?
                }
            }
            _ => false,
        };
        Ok(Transformed::new_transformed(expr, has_changed))
    })
}

//! Finds, in a join's condition, the comparisons that an index can answer.
//!
//! Each becomes `left <= right` or `left >= right`, where either side reads only that input. That may hold for more
//! pairs than the comparison does, but never for fewer.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinSide, Result, ScalarValue};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column, Literal, lit};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr, split_conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::joins::utils::JoinFilter;
use itertools::Itertools;

use crate::ordinals;

type Expr = Arc<dyn PhysicalExpr>;

/// An expression, and 1 or -1. Only BIGINTs have several terms, or a sign of -1.
type Term = (Expr, i64);

/// A sum over the columns of one input.
#[derive(Debug, Default)]
pub(super) struct Sum(Vec<Term>);

/// The left input's value, and the right one's.
pub(super) type Bound = [Sum; 2];

#[derive(Debug, Default)]
pub(super) struct Bounds {
    /// The left value is at most the right one.
    pub start: Option<Bound>,
    /// The left value is at least the right one.
    pub end: Option<Bound>,
}

impl Bounds {
    pub fn of(filter: &JoinFilter) -> Bounds {
        let mut bounds = Bounds::default();
        let comparisons = split_conjunction(filter.expression()).into_iter().filter(|test| !is_volatile(test));
        for terms in comparisons.flat_map(|test| at_most_zero(test, filter)) {
            let Some((left, right)) = by_side(terms, filter) else { continue };
            let negated = |terms: Vec<Term>| Sum(terms.into_iter().map(|(expr, sign)| (expr, -sign)).collect());
            if left[0].1 > 0 {
                bounds.start.get_or_insert([Sum(left), negated(right)]);
            } else {
                bounds.end.get_or_insert([negated(left), Sum(right)]);
            }
        }
        bounds
    }
}

fn call_of<'a>(expr: &'a Expr, name: &str) -> Option<&'a [Expr]> {
    expr.downcast_ref::<ScalarFunctionExpr>().filter(|call| call.name() == name).map(ScalarFunctionExpr::args)
}

/// The sums that are at most 0 if `test` holds. `abs(a - b) < c` gives two.
fn at_most_zero(test: &Expr, filter: &JoinFilter) -> Vec<Vec<Term>> {
    let (lesser, greater) = match test.downcast_ref::<BinaryExpr>() {
        Some(test) if matches!(test.op(), Operator::Lt | Operator::LtEq) => (test.left(), test.right()),
        Some(test) if matches!(test.op(), Operator::Gt | Operator::GtEq) => (test.right(), test.left()),
        _ => return Vec::new(),
    };
    let is_bigint = |expr: &Expr| expr.data_type(filter.schema()).is_ok_and(|it| it == DataType::Int64);
    // `a - b < 1e6` compares doubles. Rounding the constant outward gives a wider test of integers.
    let as_bigint = |expr: &Expr, round: fn(f64) -> f64| match expr.downcast_ref::<Literal>().map(Literal::value) {
        Some(ScalarValue::Float64(Some(value))) if value.abs() < 1e15 => Some(lit(round(*value) as i64)),
        _ => expr.downcast_ref::<CastExpr>().map(CastExpr::expr).filter(|inner| is_bigint(inner)).cloned(),
    };
    let has_constant = lesser.is::<Literal>() || greater.is::<Literal>();
    let (lesser, greater) = match as_bigint(lesser, f64::floor).zip(as_bigint(greater, f64::ceil)) {
        _ if is_bigint(lesser) => (lesser.clone(), greater.clone()),
        Some(integers) if has_constant && lesser.data_type(filter.schema()).is_ok_and(|it| it == DataType::Float64) => {
            integers
        }
        _ => return vec![vec![(lesser.clone(), 1), (greater.clone(), -1)]],
    };
    let sum = |lesser, sign| [terms(lesser, sign), terms(&greater, -1)].concat();
    match call_of(&lesser, "abs") {
        Some([inner]) => vec![sum(inner, 1), sum(inner, -1)],
        _ => vec![sum(&lesser, 1)],
    }
}

fn terms(expr: &Expr, sign: i64) -> Vec<Term> {
    match (call_of(expr, "_add"), call_of(expr, "_subtract")) {
        (Some([a, b]), _) => [terms(a, sign), terms(b, sign)].concat(),
        (_, Some([a, b])) => [terms(a, sign), terms(b, -sign)].concat(),
        _ => vec![(expr.clone(), sign)],
    }
}

/// Deals the terms out to the inputs that they read, constants to the right one. `None` unless both get a column.
fn by_side(terms: Vec<Term>, filter: &JoinFilter) -> Option<(Vec<Term>, Vec<Term>)> {
    let source = |column: &Column| &filter.column_indices()[column.index()];
    let (mut left, mut right, mut reads_right) = (Vec::new(), Vec::new(), false);
    for (expr, sign) in terms {
        let side = collect_columns(&expr).iter().map(|column| source(column).side).dedup().at_most_one().ok()?;
        let of_input = expr.transform_up(|part| match part.downcast_ref::<Column>() {
            Some(column) => Ok(Transformed::yes(Arc::new(Column::new(column.name(), source(column).index)) as _)),
            None => Ok(Transformed::no(part)),
        });
        reads_right |= side == Some(JoinSide::Right);
        if side == Some(JoinSide::Left) { &mut left } else { &mut right }.push((of_input.ok()?.data, sign));
    }
    (reads_right && !left.is_empty()).then_some((left, right))
}

impl Sum {
    /// Each row's value as an ordinal of at least 1. `can_match` is cleared where it is NULL.
    ///
    /// `None` if the values are no numbers, or if computing them fails. The condition itself may not fail, since it is
    /// tested only where the keys and its earlier parts match.
    pub fn ordinals(&self, rows: &RecordBatch, can_match: &mut [bool]) -> Option<Vec<u64>> {
        let columns = self.0.iter().map(|(expr, _)| expr.evaluate(rows)?.into_array(rows.num_rows()));
        let columns = columns.collect::<Result<Vec<_>>>().ok()?;
        let mut ordinals = match columns[0].data_type() {
            DataType::Int64 => {
                let mut sums = vec![0; rows.num_rows()];
                for (column, (_, sign)) in columns.iter().zip(&self.0) {
                    let values = column.as_primitive_opt::<Int64Type>()?.values();
                    sums.iter_mut().zip(values).for_each(|(sum, &value)| *sum += i128::from(*sign) * i128::from(value));
                }
                sums.into_iter()
                    .map(|sum| ordinals::of_integer(sum.clamp(i64::MIN.into(), i64::MAX.into()) as i64))
                    .collect()
            }
            // Adding 0 turns -0 into 0, which SQL takes to be equal.
            DataType::Float64 => columns[0]
                .as_primitive::<Float64Type>()
                .values()
                .iter()
                .map(|it| ordinals::of_float(it + 0.0))
                .collect(),
            _ => ordinals::of_numbers(&columns[0]).ok()??,
        };
        ordinals.iter_mut().for_each(|ordinal| *ordinal = 1.max(*ordinal));
        for nulls in columns.iter().filter_map(Array::logical_nulls) {
            can_match.iter_mut().zip(&nulls).for_each(|(can_match, is_valid)| *can_match &= is_valid);
        }
        Some(ordinals)
    }
}

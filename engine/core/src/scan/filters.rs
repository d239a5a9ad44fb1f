//! Pushed-down filters, as plain values that can be sent to a worker.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::RangeInclusive;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Constraint {
    Range(RangeInclusive<i64>),
    OneOf(BTreeSet<String>),
    Is(bool),
}

impl Constraint {
    /// The column and constraint of a filter that is as simple as `time < 5`, `dso IN ('a', 'b')` or `NOT inlined`.
    pub fn of(filter: &Expr) -> Option<(&str, Constraint)> {
        match filter {
            Expr::Column(column) => Some((&column.name, Constraint::Is(true))),
            Expr::Not(negated) => Some((&negated.try_as_col()?.name, Constraint::Is(false))),
            Expr::InList(InList { expr, list, negated: false }) => {
                let texts = list.iter().map(|item| Some(item.as_literal()?.try_as_str()??.to_owned()));
                Some((&expr.try_as_col()?.name, Constraint::OneOf(texts.collect::<Option<_>>()?)))
            }
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
                match (Constraint::of(left)?, Constraint::of(right)?) {
                    ((column, Constraint::OneOf(a)), (other, Constraint::OneOf(b))) if column == other => {
                        Some((column, Constraint::OneOf(&a | &b)))
                    }
                    _ => None,
                }
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let constraint = match (right.as_literal()?, op) {
                    (ScalarValue::Int64(Some(value)), _) => Constraint::Range(match op {
                        Operator::Eq => *value..=*value,
                        Operator::Lt => i64::MIN..=value.checked_sub(1)?,
                        Operator::LtEq => i64::MIN..=*value,
                        Operator::Gt => value.checked_add(1)?..=i64::MAX,
                        Operator::GtEq => *value..=i64::MAX,
                        _ => return None,
                    }),
                    (value, Operator::Eq) => Constraint::OneOf([value.try_as_str()??.into()].into()),
                    _ => return None,
                };
                Some((&left.try_as_col()?.name, constraint))
            }
            _ => None,
        }
    }

    fn and(&self, other: &Constraint) -> Constraint {
        match (self, other) {
            (Constraint::Range(a), Constraint::Range(b)) => {
                Constraint::Range(*a.start().max(b.start())..=*a.end().min(b.end()))
            }
            (Constraint::OneOf(a), Constraint::OneOf(b)) => Constraint::OneOf(a & b),
            _ if self == other => self.clone(),
            _ => Constraint::OneOf(BTreeSet::new()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Filters(BTreeMap<String, Constraint>);

impl Filters {
    pub(super) fn add(&mut self, column: &str, constraint: Constraint) {
        self.0.entry(column.into()).and_modify(|known| *known = known.and(&constraint)).or_insert(constraint);
    }

    pub fn range(&self, column: &str) -> Option<RangeInclusive<i64>> {
        match self.0.get(column)? {
            Constraint::Range(range) => Some(range.clone()),
            _ => None,
        }
    }

    /// A predicate that applies the filter on an integer column, if any, to a row's value.
    pub fn integer_test(&self, column: &str) -> impl Fn(Option<u64>) -> bool + use<> {
        let range = self.range(column);
        move |value| range.as_ref().is_none_or(|range| value.is_some_and(|value| range.contains(&(value as i64))))
    }

    /// The text that a column must equal, if there is just one.
    pub fn text(&self, column: &str) -> Option<&str> {
        match self.0.get(column)? {
            Constraint::OneOf(texts) => texts.iter().exactly_one().ok().map(String::as_str),
            _ => None,
        }
    }

    /// How many texts the filter on a column allows, if there is one.
    pub fn text_count(&self, column: &str) -> Option<usize> {
        self.0.get(column).map(|constraint| if let Constraint::OneOf(texts) = constraint { texts.len() } else { 0 })
    }

    pub fn allows_text(&self, column: &str, text: &str) -> bool {
        self.0
            .get(column)
            .is_none_or(|constraint| matches!(constraint, Constraint::OneOf(texts) if texts.contains(text)))
    }

    pub fn allows_flag(&self, column: &str, flag: bool) -> bool {
        self.0.get(column).is_none_or(|constraint| *constraint == Constraint::Is(flag))
    }
}

impl fmt::Display for Filters {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let conditions = self.0.iter().map(|(column, constraint)| match constraint {
            Constraint::Range(range) => format!("{column} BETWEEN {} AND {}", range.start(), range.end()),
            Constraint::OneOf(texts) => format!("{column} IN ({})", texts.iter().join(", ")),
            Constraint::Is(flag) => format!("{column} = {flag}"),
        });
        write!(out, "[{}]", conditions.format(", "))
    }
}

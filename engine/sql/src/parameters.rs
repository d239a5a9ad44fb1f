//! Values for `$name`. They become literals of the syntax tree, so no value is ever read as SQL.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{
    Array, BinaryOperator, CastKind, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, Ident, UnaryOperator, Value, VisitorMut,
};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::error::SqlError;
use super::statement::Statement;

/// The limit on a statement's bound values. Each use copies a value, so one long value could otherwise fill memory.
const MAX_BOUND_BYTES: usize = 64 << 20;

/// Values by name. Case does not matter in a name, and `"1"` names `$1` and the first `?`.
#[derive(Clone, Debug, Default)]
pub struct Parameters {
    values: BTreeMap<String, Given>,
}

#[derive(Clone, Debug)]
enum Given {
    Untyped(String),
    Typed(ScalarValue),
    Open,
}

impl Parameters {
    /// Sets a value from text that a person typed. The value is a number or a boolean if it parses as one, and
    /// otherwise text. It is always text under a cast and in a `LIKE` pattern.
    pub fn set(&mut self, name: impl AsRef<str>, text: impl Into<String>) {
        self.values.insert(key(name.as_ref()), Given::Untyped(text.into()));
    }

    /// Sets a value of a known type.
    pub fn set_value(&mut self, name: impl AsRef<str>, value: ScalarValue) {
        self.values.insert(key(name.as_ref()), Given::Typed(value));
    }

    /// Leaves `$name` as a placeholder in the plan, like `$1`. Such a plan can report the type, but cannot run.
    pub fn leave_open(&mut self, name: impl AsRef<str>) {
        self.values.insert(key(name.as_ref()), Given::Open);
    }

    pub(super) fn binder<'a>(&'a self, statement: &'a Statement) -> Binder<'a> {
        Binder { parameters: self, statement, arguments: BTreeMap::new(), bound_bytes: 0 }
    }
}

fn key(name: &str) -> String {
    name.trim_start_matches('$').to_lowercase()
}

pub(super) struct Binder<'a> {
    parameters: &'a Parameters,
    statement: &'a Statement,
    /// The arguments of the table function whose body is being bound. They shadow parameters of the same name.
    pub arguments: BTreeMap<String, Expr>,
    bound_bytes: usize,
}

fn placeholder(expr: &Expr) -> Option<(String, Span)> {
    let Expr::Value(value) = expr else { return None };
    let Value::Placeholder(name) = &value.value else { return None };
    Some((key(name), value.span))
}

impl Binder<'_> {
    /// Binds `expr` as text if it is an untyped parameter that `stays_text` accepts. Returns whether it did.
    fn bind_as_text(&self, expr: &mut Expr, stays_text: impl Fn(&str) -> bool) -> bool {
        if let Some((name, _)) = placeholder(expr)
            && !self.arguments.contains_key(&name)
            && let Some(Given::Untyped(typed)) = self.parameters.values.get(&name)
            && stays_text(typed)
        {
            *expr = text(typed);
            return true;
        }
        false
    }
}

impl VisitorMut for Binder<'_> {
    type Break = SqlError;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<SqlError> {
        use BinaryOperator::{Gt, GtEq, Lt, LtEq};
        let is_integer = |typed: &str| typed.parse::<i64>().is_ok();
        match expr {
            Expr::Cast { expr, data_type, .. } => {
                let to_text = matches!(data_type, DataType::Text | DataType::Varchar(_) | DataType::String(_));
                self.bind_as_text(expr, |typed| to_text || hex(typed).is_none());
            }
            Expr::Like { pattern, .. } | Expr::ILike { pattern, .. } => {
                self.bind_as_text(pattern, |_| true);
            }
            // Bind integers as text: '7' still equals the number 7, and can also be compared with a text column.
            Expr::BinaryOp { left, op: BinaryOperator::Eq | BinaryOperator::NotEq, right } => {
                self.bind_as_text(left, is_integer);
                self.bind_as_text(right, is_integer);
                // `true` may be a boolean or a command's name. Comparing both sides as text matches either.
                let is_flag = |typed: &str| typed.parse::<bool>().is_ok();
                if self.bind_as_text(right, is_flag) {
                    **left = cast((**left).clone(), DataType::Text);
                } else if self.bind_as_text(left, is_flag) {
                    **right = cast((**right).clone(), DataType::Text);
                }
            }
            Expr::BinaryOp { left, op: Lt | LtEq | Gt | GtEq, right } if placeholder(left).is_none() => {
                self.bind_as_text(right, loses_zeros);
            }
            Expr::Between { expr, low, high, .. } if placeholder(expr).is_none() => {
                self.bind_as_text(low, loses_zeros);
                self.bind_as_text(high, loses_zeros);
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<SqlError> {
        let Some((name, span)) = placeholder(expr) else { return ControlFlow::Continue(()) };
        match (self.arguments.get(&name), self.parameters.values.get(&name)) {
            (Some(argument), _) => *expr = argument.clone(),
            (None, Some(Given::Untyped(typed))) => *expr = guessed(typed),
            (None, Some(Given::Typed(value))) => {
                self.bound_bytes += value.size();
                if self.bound_bytes > MAX_BOUND_BYTES {
                    let message = format!("the uses of parameters come to over {} MiB", MAX_BOUND_BYTES >> 20);
                    let error = self.statement.error_at(span, message);
                    return ControlFlow::Break(error.advise("select a long value once, in a WITH table"));
                }
                *expr = literal(value);
            }
            (None, Some(Given::Open)) => *expr = Expr::value(Value::Placeholder(format!("${name}"))),
            (None, None) if name.parse::<u16>().is_ok() => {}
            (None, None) => {
                let known = self.arguments.keys().chain(self.parameters.values.keys()).map(String::as_str);
                let error = self.statement.error_at(span, format!("${name} has no value"));
                let error = error.suggest(&name, "parameters with values", known);
                return ControlFlow::Break(error.advise(format!("give it one with --set {name}=VALUE")));
            }
        }
        ControlFlow::Continue(())
    }
}

/// Whether `typed` has trailing zeros that a number would lose, making version 1.10 into 1.1.
fn loses_zeros(typed: &str) -> bool {
    typed.parse::<f64>().is_ok() && typed.split_once('.').is_some_and(|(_, part)| part.len() > 1 && part.ends_with('0'))
}

fn hex(typed: &str) -> Option<u64> {
    u64::from_str_radix(typed.strip_prefix("0x")?, 16).ok()
}

pub(super) fn guessed(typed: &str) -> Expr {
    let word = typed.trim();
    let digits = word.strip_prefix('-').unwrap_or(word);
    // Neither `007` nor a build id like `12e45678` may lose its spelling.
    let is_padded = digits.len() > 1 && digits.starts_with('0') && !digits.starts_with("0.");
    let is_integer = word.parse::<i64>().is_ok() || word.parse::<u64>().is_ok();
    let is_fraction = digits.contains(['.', 'e']) && word.parse::<f64>().is_ok_and(|n| n.abs() < 1e19);
    if let Some(address) = hex(word) {
        literal(&address.into())
    } else if (is_integer || is_fraction) && !is_padded {
        number(word)
    } else if let Ok(flag) = word.parse() {
        Expr::value(Value::Boolean(flag))
    } else {
        text(typed)
    }
}

fn literal(value: &ScalarValue) -> Expr {
    use ScalarValue as Scalar;
    match value {
        _ if value.is_null() => Expr::value(Value::Null),
        _ if let Some(Some(string)) = value.try_as_str() => text(string),
        Scalar::Boolean(Some(flag)) => Expr::value(Value::Boolean(*flag)),
        Scalar::UInt64(_) => cast(number(&value.to_string()), DataType::BigIntUnsigned(None)),
        _ if value.data_type().is_integer() => number(&value.to_string()),
        Scalar::Binary(Some(bytes)) | Scalar::LargeBinary(Some(bytes)) | Scalar::BinaryView(Some(bytes)) => {
            Expr::value(Value::HexStringLiteral(hex::encode(bytes)))
        }
        Scalar::List(list) => {
            let items = list.value(0);
            let items = (0..items.len()).map(|index| Scalar::try_from_array(&items, index).unwrap_or(Scalar::Null));
            Expr::Array(Array { elem: items.map(|item| literal(&item)).collect(), named: false })
        }
        _ => {
            let spelling =
                value.cast_to(&datafusion::arrow::datatypes::DataType::Utf8).unwrap_or_else(|_| value.clone());
            call("arrow_cast", vec![text(&spelling.to_string()), text(&value.data_type().to_string())])
        }
    }
}

pub(super) fn text(text: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

fn number(spelling: &str) -> Expr {
    let positive = |digits: &str| Expr::value(Value::Number(digits.into(), false));
    match spelling.strip_prefix('-') {
        Some(digits) => {
            Expr::Nested(Box::new(Expr::UnaryOp { op: UnaryOperator::Minus, expr: Box::new(positive(digits)) }))
        }
        None => positive(spelling),
    }
}

pub(super) fn cast(expr: Expr, data_type: DataType) -> Expr {
    Expr::Cast { kind: CastKind::Cast, expr: Box::new(expr), data_type, array: false, format: None }
}

pub(super) fn call(name: &str, arguments: Vec<Expr>) -> Expr {
    let args = arguments.into_iter().map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))).collect();
    Expr::Function(Function {
        name: Ident::new(name).into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

//! Small pieces of SQL text.

use itertools::Itertools;

/// A value that can be written as SQL.
pub trait Argument: Sync {
    /// The value's SQL, or `None` to omit the argument so that its default applies.
    fn sql(&self) -> Option<String>;
}

/// An argument that is SQL already.
pub struct Expression(pub String);

impl Argument for Expression {
    fn sql(&self) -> Option<String> {
        Some(self.0.clone())
    }
}

impl Argument for str {
    fn sql(&self) -> Option<String> {
        Some(literal(self))
    }
}

impl Argument for String {
    fn sql(&self) -> Option<String> {
        Some(literal(self))
    }
}

impl<T: Argument + ?Sized> Argument for &T {
    fn sql(&self) -> Option<String> {
        T::sql(self)
    }
}

impl<T: Argument> Argument for Option<T> {
    fn sql(&self) -> Option<String> {
        self.as_ref()?.sql()
    }
}

/// An empty list is left out.
impl<T: Argument> Argument for Vec<T> {
    fn sql(&self) -> Option<String> {
        (!self.is_empty()).then(|| format!("[{}]", self.iter().filter_map(T::sql).format(", ")))
    }
}

macro_rules! written_as_displayed {
    ($($type:ty),*) => {$(
        impl Argument for $type {
            fn sql(&self) -> Option<String> {
                Some(self.to_string())
            }
        }
    )*};
}
written_as_displayed!(bool, i32, i64, u32, u64, usize, f64);

/// A call of a table function of `queries/functions`, with named arguments.
pub fn call(function: &str, arguments: &[(&str, &dyn Argument)]) -> String {
    let mut given = arguments.iter().filter_map(|(name, value)| Some(format!("{name} => {}", value.sql()?)));
    format!("{function}({})", given.join(", "))
}

/// `SELECT *` from a table function, with named arguments.
pub fn query(function: &str, arguments: &[(&str, &dyn Argument)]) -> String {
    format!("SELECT * FROM {}", call(function, arguments))
}

/// Quotes and escapes any text as a SQL string literal.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// `column IN (…)`, for values that are SQL already.
pub fn one_of(column: &str, values: impl IntoIterator<Item = String>) -> String {
    match values.into_iter().collect::<Vec<_>>().as_slice() {
        [value] => format!("{column} = {value}"),
        values => format!("{column} IN ({})", values.join(", ")),
    }
}

/// A column's name, in quotes unless it needs none.
pub fn identifier(name: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '_';
    match name.chars().all(is_plain) && name.starts_with(|first: char| !first.is_ascii_digit()) {
        true => name.into(),
        false => format!("\"{}\"", name.replace('"', "\"\"")),
    }
}

/// A WHERE clause on a line of its own, or nothing.
pub fn where_all<'a>(conditions: impl IntoIterator<Item = &'a String>) -> String {
    let conditions: Vec<&str> = conditions.into_iter().map(String::as_str).collect();
    if conditions.is_empty() { String::new() } else { format!("\nWHERE {}", conditions.join("\n  AND ")) }
}

/// A SELECT list with one item to a line.
pub fn select(items: impl IntoIterator<Item = String>) -> String {
    format!("SELECT {}", items.into_iter().collect::<Vec<_>>().join(",\n       "))
}

/// A SQL expression and its alias.
#[derive(Clone, Debug, PartialEq)]
pub struct Named {
    pub name: String,
    pub sql: String,
}

impl Named {
    pub fn new(name: impl Into<String>, sql: impl Into<String>) -> Named {
        Named { name: name.into(), sql: sql.into() }
    }

    pub fn item(&self) -> String {
        if self.name == self.sql { self.name.clone() } else { format!("{} AS {}", self.sql, self.name) }
    }
}

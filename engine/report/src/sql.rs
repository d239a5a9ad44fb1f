//! Small pieces of SQL text.

/// Orders groups of samples by how well their event suits a view that shows only one.
pub const BEST_EVENT_FIRST: &str =
    "bool_or(event_role = 'time') DESC, bool_or(event_role = 'scheduler'), count(*) DESC";

/// A string literal. Whatever the text holds, it stays a value.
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

/// A table under its own name, with only the rows that pass `test`.
pub fn table_where(name: &str, test: Option<&str>) -> String {
    let alias = name.split('(').next().unwrap_or(name);
    test.map_or(name.into(), |test| format!("(SELECT * FROM {name} WHERE {test}) AS {alias}"))
}

/// A SELECT list with one item to a line.
pub fn select(items: impl IntoIterator<Item = String>) -> String {
    format!("SELECT {}", items.into_iter().collect::<Vec<_>>().join(",\n       "))
}

/// An expression with the name that the rest of the query knows it by.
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

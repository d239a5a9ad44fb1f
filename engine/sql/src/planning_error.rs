//! Adds a source location and suggested names to DataFusion's planning errors.

use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::tokenizer::{Location, Span, Token};

use super::advice::{equivalent, in_plain_words};
use super::error::SqlError;
use super::functions::{TableFunction, TableFunctions};
use super::statement::Statement;
use super::written::Writers;

pub(super) fn explain(
    cause: DataFusionError,
    state: &SessionState,
    statement: &Statement,
    called: &[TableFunction],
    functions: &TableFunctions,
    writers: Option<&dyn Writers>,
) -> SqlError {
    let first = cause.iter().next().unwrap_or(&cause);
    let locator = ErrorLocator { statement, called, reported: reported_span(first) };
    let root = first.find_root();
    if let Some(error) = statement.foreign_form_error() {
        return error.caused_by(cause);
    }
    let error = match root {
        DataFusionError::SchemaError(error, _) => column_error(error, &locator),
        DataFusionError::Plan(message) => {
            name_error(message, state, functions, writers, &locator).or_else(|| misuse_error(message, &locator))
        }
        _ => None,
    };
    let error = error.unwrap_or_else(|| {
        let message = match root {
            DataFusionError::NotImplemented(what) => format!("not supported: {what}"),
            other => other.message().into_owned(),
        };
        // Most messages about a function's arguments quote its name.
        let quoted = message.split('\'').nth(1).and_then(|quoted| quoted.split('(').next()).unwrap_or_default();
        let plain = in_plain_words(&message);
        let (what, advice) =
            plain.split_once("\nhint: ").map_or((plain.as_str(), None), |(what, advice)| (what, Some(advice)));
        advice.into_iter().fold(locator.error(quoted, what.into()), SqlError::advise)
    });
    error.caused_by(cause)
}

fn reported_span(error: &DataFusionError) -> Option<Span> {
    let span = error.diagnostic()?.span?;
    Some(Span::new(Location::new(span.start.line, span.start.column), Location::new(span.end.line, span.end.column)))
}

struct ErrorLocator<'a> {
    statement: &'a Statement,
    called: &'a [TableFunction],
    reported: Option<Span>,
}

impl ErrorLocator<'_> {
    /// An error at the word `name`: in the statement, or else in a function that it calls.
    fn error(&self, name: &str, message: String) -> SqlError {
        for statement in std::iter::once(self.statement).chain(self.called.iter().map(TableFunction::statement)) {
            let mut words = statement.tokens();
            words.retain(|token| matches!(&token.token, Token::Word(word) if word.value.eq_ignore_ascii_case(name)));
            let reported = words.iter().find(|word| self.reported.is_some_and(|span| span.end == word.span.end));
            if let Some(word) = reported.or(words.first()) {
                return statement.error_at(word.span, message);
            }
        }
        self.statement.error_at(self.reported.filter(|_| self.called.is_empty()).unwrap_or(Span::empty()), message)
    }

    /// Whether the statement has these tokens consecutively.
    fn has(&self, words: &[&str]) -> bool {
        let texts = Vec::from_iter(self.statement.tokens().iter().map(|token| token.token.to_string().to_lowercase()));
        texts.windows(words.len()).any(|run| run == words)
    }

    fn is_double_quoted(&self, name: &str) -> bool {
        let quoted = Token::make_word(name, Some('"'));
        self.statement.tokens().iter().any(|token| token.token == quoted)
    }
}

fn column_error(error: &SchemaError, locator: &ErrorLocator) -> Option<SqlError> {
    match error {
        SchemaError::FieldNotFound { field, valid_fields } => {
            let error = locator.error(&field.name, format!("there is no column {}", field.flat_name()));
            let error = match valid_fields.iter().find(|valid| valid.name == field.name) {
                None if field.relation.is_none() && locator.has(&["using", "(", &field.name]) => {
                    error.advise(format!("in a subquery, say whose USING column it is, as in TABLE.{}", field.name))
                }
                None if field.relation.is_none() && locator.has(&["as", &field.name]) => error.advise(format!(
                    "the name {} from AS is known only to ORDER BY, GROUP BY, HAVING and outer queries; repeat its expression, or use WITH",
                    field.name
                )),
                Some(elsewhere) => error.advise(format!("did you mean {}?", elsewhere.flat_name())),
                None => error.suggest(&field.name, "columns", valid_fields.iter().map(|valid| valid.name.as_str())),
            };
            Some(match locator.is_double_quoted(&field.name) {
                true => error.advise(format!("text goes in single quotes: '{}'", field.name)),
                false => error,
            })
        }
        SchemaError::AmbiguousReference { field } if field.relation.is_none() => {
            let error = locator.error(&field.name, format!("more than one table has a column {}", field.name));
            Some(error.advise(format!("say which, as in TABLE.{}", field.name)))
        }
        SchemaError::AmbiguousReference { field } => {
            let error = locator
                .error(&field.name, format!("{} and another column are both called {}", field.flat_name(), field.name));
            Some(error.advise("give one of them another name with AS"))
        }
        _ => None,
    }
}

/// Rewords two common mistakes: wrong argument types, which DataFusion calls its own bug, and an ungrouped column.
fn misuse_error(message: &str, locator: &ErrorLocator) -> Option<SqlError> {
    if let Some((_, rest)) = message.split_once("No function matches the given name and argument types '") {
        let (call, rest) = rest.split_once('\'')?;
        let (name, types) = call.strip_suffix(')')?.split_once('(')?;
        let error = locator.error(
            name,
            format!("{name} does not take ({})", types.replace("Utf8View", "Utf8").replace("Utf8", "TEXT")),
        );
        let candidates: Vec<&str> = rest.lines().map(str::trim).filter(|line| line.starts_with(name)).take(8).collect();
        let own_advice = message.split_once("call it as ").and_then(|(_, rest)| rest.split_inclusive(')').next());
        return Some(
            error.advise(format!("call it as {}", own_advice.map_or_else(|| candidates.join(" or "), String::from))),
        );
    }
    let column =
        message.strip_prefix("Column in ")?.split_once("column \"")?.1.split_once("\" must appear in the GROUP BY")?.0;
    if column.contains('(') {
        let error = locator.error("", "ORDER BY cannot find a computed column".into());
        return Some(error.advise("give the column a name with AS, and order by that"));
    }
    let name = column.rsplit('.').next()?;
    let error = locator.error(name, format!("{name} is neither in GROUP BY nor inside an aggregate"));
    Some(error.advise(format!("add it to GROUP BY, or write sum({name}) or max({name})")))
}

/// DataFusion reports unknown tables and functions only as text.
fn name_error(
    message: &str,
    state: &SessionState,
    functions: &TableFunctions,
    writers: Option<&dyn Writers>,
    locator: &ErrorLocator,
) -> Option<SqlError> {
    let (kind, rest) = message.split_once(" '")?;
    let (path, rest) = rest.split_once('\'')?;
    let name = path.rsplit('.').next()?;
    let mut table_functions = functions.names();
    let known: Vec<String> = match (kind, rest) {
        ("table", " not found") if table_functions.iter().any(|function| function == name) => {
            let signature = functions.get(name).ok()??.signature();
            return Some(
                locator.error(name, format!("{name} is a function")).advise(format!("call it as {signature}")),
            );
        }
        ("table", " not found") if writers.is_some_and(|writers| writers.has(name)) => {
            return Some(locator.error(name, format!("{name} is a function")).advise(format!("call it as {name}()")));
        }
        ("table", " not found") => table_names(state),
        ("table function", " not found") => {
            table_functions.extend(state.table_functions().keys().cloned());
            table_functions
        }
        ("Invalid function", _) => {
            let others = state.aggregate_functions().keys().chain(state.window_functions().keys());
            state.scalar_functions().keys().chain(others).cloned().collect()
        }
        _ => return None,
    };
    let kind = kind.trim_start_matches("Invalid ");
    let error = locator.error(name, format!("there is no {kind} {name}"));
    if let Some(equivalent) = equivalent(name).filter(|_| kind != "table") {
        return Some(error.advise(format!("write {equivalent}")));
    }
    if known.iter().any(|known| known == name) && path != name && kind == "function" {
        return Some(
            locator.error(name, format!("there is no {kind} {path}")).advise(format!("write {name}(...) alone")),
        );
    }
    Some(error.suggest(name, &format!("{kind}s"), known.iter().map(String::as_str)))
}

fn table_names(state: &SessionState) -> Vec<String> {
    let defaults = &state.config_options().catalog;
    let Some(catalog) = state.catalog_list().catalog(&defaults.default_catalog) else { return Vec::new() };
    let mut names = Vec::new();
    for schema in catalog.schema_names() {
        let prefix = if schema == defaults.default_schema { String::new() } else { format!("{schema}.") };
        let tables = catalog.schema(&schema).map(|schema| schema.table_names()).unwrap_or_default();
        names.extend(tables.into_iter().map(|table| format!("{prefix}{table}")));
    }
    names.sort();
    names
}

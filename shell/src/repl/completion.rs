//! Tab completion.

use std::collections::{BTreeMap, BTreeSet};

use clap::ValueEnum;
use perfql_engine::Session;
use perfql_engine::describe::{self, Relation};
use perfql_render::Format;
use rustyline::completion::{FilenameCompleter, Pair};

use crate::app::App;
use crate::interpreter::commands::COMMANDS;
use crate::interpreter::lexer::{Kind, is_word_char, lex};
use crate::saved::SavedQuery;

pub const KEYWORDS: &str = "\
    ALL ANALYZE AND AS ASC BETWEEN BIGINT BOOLEAN BY CASE CAST COPY CREATE CROSS DEFAULT DESC DESCRIBE DISTINCT DOUBLE \
    DROP ELSE END EXCEPT EXCLUDE EXISTS EXPLAIN FALSE FILTER FROM FULL FUNCTION GROUP HAVING ILIKE IN INNER INTERSECT \
    IS JOIN LEFT LIKE LIMIT NOT NULL NULLS OFFSET ON OR ORDER OUTER OVER PARTITION QUALIFY RECURSIVE REPLACE RETURNS \
    RIGHT SELECT SHOW TABLE TEXT THEN TRUE UNION UNNEST USING VALUES VIEW WHEN WHERE WINDOW WITH";

pub struct Completion {
    session: Session,
    relations: Vec<Relation>,
    reports: BTreeMap<String, SavedQuery>,
}

impl Completion {
    pub fn new(app: &App) -> Self {
        Self {
            session: app.session.clone(),
            relations: describe::relations(&app.session)
                .into_iter()
                .flatten()
                .chain(describe::reports(&app.session))
                .collect(),
            reports: app.library.reports(),
        }
    }

    /// Returns the start of the word under the cursor, and its completions.
    pub fn complete(&self, line: &str, position: usize) -> rustyline::Result<(usize, Vec<Pair>)> {
        let before = &line[..position];
        let start = before.trim_end_matches(is_word_char).len();
        let typed = &before[start..];
        let candidates = match lex(before).last() {
            Some((Kind::Text, text)) if text.starts_with('\'') && before.matches('\'').count() % 2 == 1 => {
                return self.complete_text(line, position - text.len() + 1, position);
            }
            Some((Kind::Text | Kind::Comment | Kind::Number | Kind::Parameter, _)) => Vec::new(),
            Some((Kind::Command, command)) => {
                let words: Vec<&str> = command[..command.len() - typed.len()].split_whitespace().collect();
                match words.as_slice() {
                    ["."] => COMMANDS.iter().map(|command| command.name.into()).collect(),
                    [".open" | ".read" | ".output", ..] => {
                        return FilenameCompleter::new().complete_path(line, position);
                    }
                    [".mode"] => Format::value_variants().iter().map(|format| format.name()).collect(),
                    [".timer"] => vec!["on".into(), "off".into()],
                    [".schema"] => self.tables(),
                    [".help"] => [self.tables(), self.functions(), self.reports.keys().cloned().collect()].concat(),
                    [".run" | ".source"] => self.reports.keys().cloned().collect(),
                    [".run", report, ..] => {
                        let parameters =
                            self.reports.get(*report).into_iter().flat_map(|report| &report.header.parameters);
                        parameters.map(|parameter| format!("{}=", parameter.name)).collect()
                    }
                    _ => Vec::new(),
                }
            }
            _ => self.sql_candidates(line, &before[..start], typed),
        };
        let matches = |name: &String| name.get(..typed.len()).is_some_and(|head| head.eq_ignore_ascii_case(typed));
        // A user's view may have any name, so drop names with control characters.
        let is_plain = |name: &String| !name.contains(char::is_control);
        let names: BTreeSet<String> = candidates.into_iter().filter(matches).filter(is_plain).collect();
        Ok((start, names.into_iter().map(|name| Pair { display: name.clone(), replacement: name }).collect()))
    }

    /// Completes inside a string literal: a file path after FROM or JOIN, and elsewhere a function name of the profile.
    fn complete_text(&self, line: &str, start: usize, position: usize) -> rustyline::Result<(usize, Vec<Pair>)> {
        let previous = line[..start - 1].split_whitespace().next_back().unwrap_or_default().to_lowercase();
        if ["from", "join"].contains(&previous.as_str()) {
            return FilenameCompleter::new().complete_path(line, position);
        }
        let names = self.session.function_names().into_iter();
        let fitting = names.filter(|name| name.starts_with(&line[start..position]) && !name.contains(char::is_control));
        Ok((start, fitting.map(|name| Pair { replacement: name.replace('\'', "''"), display: name }).collect()))
    }

    fn sql_candidates(&self, line: &str, before: &str, typed: &str) -> Vec<String> {
        let previous = lex(before).filter(|(kind, _)| !matches!(kind, Kind::Space | Kind::Comment)).last();
        let is_lower = typed.starts_with(char::is_lowercase);
        let keywords = KEYWORDS.split_whitespace().map(|word| if is_lower { word.to_lowercase() } else { word.into() });
        match previous.map(|(_, word)| word.to_lowercase()).as_deref() {
            None | Some(";") => keywords.collect(),
            Some("from" | "join" | "describe") => self.tables(),
            Some(".") => {
                let qualifier = &before[before.trim_end_matches('.').trim_end_matches(is_word_char).len()..];
                let tables = self.tables();
                let in_schema: Vec<String> =
                    tables.iter().filter_map(|name| name.strip_prefix(qualifier)).map(String::from).collect();
                if in_schema.is_empty() { self.columns(line) } else { in_schema }
            }
            _ => {
                // Offer functions only if no column matches: among hundreds of functions, few prefixes would be unique.
                let mut names = self.columns(line);
                if !names.iter().any(|name| name.starts_with(typed)) {
                    names.extend(self.functions());
                }
                names.extend(keywords.filter(|_| !typed.is_empty()));
                names
            }
        }
    }

    fn tables(&self) -> Vec<String> {
        self.relations.iter().map(|relation| relation.name.clone()).collect()
    }

    fn functions(&self) -> Vec<String> {
        describe::functions(&self.session).into_keys().collect()
    }

    /// The columns of the tables that the line names, or of `samples` if it names none.
    fn columns(&self, line: &str) -> Vec<String> {
        let line = line.to_lowercase();
        let words: Vec<&str> = line.split(|c| !is_word_char(c) && c != '.').filter(|word| !word.is_empty()).collect();
        let mut named = self.tables();
        named.retain(|table| words.iter().skip_while(|word| **word != "from").any(|word| word == table));
        if named.is_empty() {
            named.push("samples".into());
        }
        let schema_of = |table: &String| {
            let planning = self.relations.iter().find(|relation| relation.name == *table)?.schema(&self.session);
            tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(planning)).ok()
        };
        let schemas: Vec<_> = named.iter().filter_map(schema_of).collect();
        schemas.iter().flat_map(|schema| schema.fields()).map(|field| field.name().clone()).collect()
    }
}

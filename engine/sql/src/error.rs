//! An error that points at a place in the SQL.

use std::fmt;
use std::sync::Arc;

use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::tokenizer::Span;

use crate::usage::near_names;

/// How many characters of a long line are shown on each side of the error's position.
const CONTEXT_CHARS: usize = 60;

/// A text of SQL, and the file that it came from.
#[derive(Debug)]
pub(super) struct Source {
    pub file: Option<String>,
    pub text: String,
    /// How many lines of the file precede `text`.
    pub lines_before: u64,
}

impl Source {
    pub fn error(&self, span: Span, message: impl Into<String>) -> SqlError {
        let line = (span.start.line as usize).checked_sub(1).and_then(|index| self.text.split('\n').nth(index));
        SqlError(Box::new(Details {
            file: self.file.clone(),
            place: line.map(|line| SourceExcerpt::new(line, span, self.lines_before)),
            message: message.into(),
            advice: Vec::new(),
            cause: None,
        }))
    }
}

/// The span of one statement in its source.
#[derive(Clone, Debug)]
pub(super) struct Extent {
    pub source: Arc<Source>,
    pub span: Span,
}

impl Extent {
    /// An error that points at the start of the statement.
    pub fn error(&self, message: impl Into<String>) -> SqlError {
        self.error_at(Span::empty(), message)
    }

    pub fn error_at(&self, span: Span, message: impl Into<String>) -> SqlError {
        let is_inside = self.span.start <= span.start && span.end <= self.span.end;
        self.source.error(if is_inside { span } else { Span::new(self.span.start, self.span.start) }, message)
    }
}

/// Shown as `file:line:column: message`, the line with a caret under the place, and advice.
#[derive(Debug)]
pub struct SqlError(Box<Details>);

#[derive(Debug)]
struct Details {
    file: Option<String>,
    place: Option<SourceExcerpt>,
    message: String,
    advice: Vec<String>,
    cause: Option<DataFusionError>,
}

#[derive(Debug)]
struct SourceExcerpt {
    line: u64,
    column: u64,
    excerpt: String,
    indent: usize,
    width: usize,
}

impl SourceExcerpt {
    fn new(line: &str, span: Span, lines_before: u64) -> Self {
        let before = (span.start.column as usize).saturating_sub(1);
        let skipped = before.saturating_sub(CONTEXT_CHARS);
        let indent = before - skipped;
        let shown = line.chars().skip(skipped).take(indent + CONTEXT_CHARS);
        let width =
            if span.end.line == span.start.line { span.end.column.saturating_sub(span.start.column) } else { 1 };
        Self {
            line: lines_before + span.start.line,
            column: span.start.column,
            excerpt: shown.map(|c| if c.is_control() { ' ' } else { c }).collect(),
            indent,
            width: (width as usize).clamp(1, CONTEXT_CHARS),
        }
    }
}

impl SqlError {
    /// What went wrong, without the location or hints.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The line and column, counted from 1.
    pub fn position(&self) -> Option<(u64, u64)> {
        self.0.place.as_ref().map(|place| (place.line, place.column))
    }

    /// DataFusion's own error, if planning failed. It may wrap an error from a table provider.
    pub fn cause(&self) -> Option<&DataFusionError> {
        self.0.cause.as_ref()
    }

    pub(super) fn advise(mut self, advice: impl Into<String>) -> Self {
        self.0.advice.push(advice.into());
        self
    }

    /// Adds a hint with the names in `known` that are close to `typed`, or else with all of them if they are few.
    pub(super) fn suggest<'a>(self, typed: &str, kind: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let mut seen = std::collections::HashSet::new();
        let known: Vec<&str> = known.into_iter().filter(|name| !name.starts_with('_') && seen.insert(*name)).collect();
        match near_names(typed, known.iter().copied()).as_slice() {
            [] if known.is_empty() || known.len() > 80 => self,
            [] => self.advise(format!("the {kind} are: {}", known.join(", "))),
            near => self.advise(format!("did you mean {}?", near.join(" or "))),
        }
    }

    pub(super) fn caused_by(mut self, cause: DataFusionError) -> Self {
        self.0.cause = Some(cause);
        self
    }
}

impl fmt::Display for SqlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { file, place, message, advice, .. } = &*self.0;
        match (file, place) {
            (Some(file), Some(place)) => write!(f, "{file}:{}:{}: ", place.line, place.column)?,
            (None, Some(place)) => write!(f, "line {}, column {}: ", place.line, place.column)?,
            (Some(file), None) => write!(f, "{file}: ")?,
            (None, None) => {}
        }
        f.write_str(message)?;
        if let Some(SourceExcerpt { excerpt, indent, width, .. }) = place {
            write!(f, "\n  {}\n  {}{}", excerpt.trim_end(), " ".repeat(*indent), "^".repeat(*width))?;
        }
        advice.iter().try_for_each(|advice| write!(f, "\nhint: {advice}"))
    }
}

// The cause is not a `source`, because the message already says it.
impl std::error::Error for SqlError {}

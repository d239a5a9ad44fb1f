//! Trouble in a profile: a row of `diagnostics`, and a warning for the queries that it touches.

use perfql_perfdata::features::ConversionWarning;
use perfql_perfdata::{Flaw, FlawKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Worth knowing, but no answer is the worse for it.
    Info,
    /// Some answers are partial.
    Warning,
}

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub severity: Severity,
    pub kind: &'static str,
    pub count: u64,
    pub message: String,
    /// The object that it is about, if any.
    pub dso: Option<String>,
}

impl Diagnostic {
    pub fn warning(kind: &'static str, count: u64, message: String) -> Self {
        Diagnostic { severity: Severity::Warning, kind, count, message, dso: None }
    }

    pub fn info(kind: &'static str, count: u64, message: String) -> Self {
        Diagnostic { severity: Severity::Info, ..Diagnostic::warning(kind, count, message) }
    }
}

impl From<&Flaw> for Diagnostic {
    fn from(flaw: &Flaw) -> Self {
        let kind = match flaw.kind {
            FlawKind::Unfinished => "unfinished",
            FlawKind::Truncated => "truncated",
            FlawKind::Damaged => "damaged",
            FlawKind::BadFeature => "bad_feature",
        };
        Diagnostic::warning(kind, 1, flaw.message.clone())
    }
}

impl From<&ConversionWarning> for Diagnostic {
    fn from(warning: &ConversionWarning) -> Self {
        let kind =
            ["skipped_lines", "broken_stacks", "ambiguous_weights"].into_iter().find(|kind| *kind == warning.kind);
        Diagnostic::warning(kind.unwrap_or("damaged"), warning.count, warning.message.clone())
    }
}

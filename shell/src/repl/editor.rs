//! The rustyline helper: completion, highlighting, hints, and whether the input is complete.

use std::borrow::Cow;

use clap::builder::styling::{AnsiColor, Style};
use rustyline::completion::{Completer, Pair};
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::{Hint, Hinter};
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Result};

use super::completion::{Completion, KEYWORDS};
use crate::app::App;
use crate::interpreter::commands::spelled_without_dot;
use crate::interpreter::lexer::{Kind, is_complete, lex};

pub struct Helper {
    completion: Completion,
}

impl Helper {
    pub fn new(app: &App) -> Self {
        Self { completion: Completion::new(app) }
    }
}

impl rustyline::Helper for Helper {}

impl Completer for Helper {
    type Candidate = Pair;

    fn complete(&self, line: &str, position: usize, _: &Context<'_>) -> Result<(usize, Vec<Pair>)> {
        self.completion.complete(line, position)
    }
}

impl Validator for Helper {
    fn validate(&self, context: &mut ValidationContext) -> Result<ValidationResult> {
        let is_whole = is_complete(context.input()) || spelled_without_dot(context.input()).is_some();
        Ok(if is_whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

/// Shown on a new empty line, where a newcomer may wonder why nothing has run.
pub struct SemicolonHint;

impl Hint for SemicolonHint {
    fn display(&self) -> &str {
        "  -- go on, or end with ;"
    }

    fn completion(&self) -> Option<&str> {
        None
    }
}

impl Hinter for Helper {
    type Hint = SemicolonHint;

    fn hint(&self, line: &str, position: usize, _: &Context<'_>) -> Option<SemicolonHint> {
        (position == line.len() && line.ends_with('\n') && !is_complete(line)).then_some(SemicolonHint)
    }
}

fn painted(text: &str, style: Style) -> String {
    format!("{style}{text}{style:#}")
}

impl Highlighter for Helper {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        let paint = |(kind, part): (Kind, &str)| {
            let style = match kind {
                Kind::Word if KEYWORDS.split_whitespace().any(|keyword| keyword.eq_ignore_ascii_case(part)) => {
                    AnsiColor::Blue.on_default().bold()
                }
                Kind::Text => AnsiColor::Green.on_default(),
                Kind::Number | Kind::Parameter => AnsiColor::Magenta.on_default(),
                Kind::Command => AnsiColor::Cyan.on_default(),
                Kind::Comment => Style::new().dimmed(),
                _ => Style::new(),
            };
            painted(part, style)
        };
        lex(line).map(paint).collect::<String>().into()
    }

    fn highlight_prompt<'b, 's: 'b, 'p: 'b>(&'s self, prompt: &'p str, _: bool) -> Cow<'b, str> {
        painted(prompt, Style::new().bold()).into()
    }

    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        painted(hint, Style::new().dimmed()).into()
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}

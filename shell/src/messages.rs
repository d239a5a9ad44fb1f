//! Warnings and errors on stderr, and text that is safe on a terminal.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};

use clap::builder::styling::{AnsiColor, Style};

/// A mistake on the command line: exit status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(String);

impl UsageError {
    pub fn of(message: impl Into<String>) -> anyhow::Error {
        Self(message.into()).into()
    }
}

pub fn error(error: &anyhow::Error) {
    let mut text = error.to_string();
    // Many errors repeat their source in their own message.
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    say("error", AnsiColor::Red, text);
}

pub fn warning(message: impl Display) {
    say("warning", AnsiColor::Yellow, message);
}

pub fn note(message: impl Display) {
    say("note", AnsiColor::Cyan, message);
}

fn say(label: &str, color: AnsiColor, message: impl Display) {
    let style = if wants_color(&io::stderr()) { color.on_default().bold() } else { Style::new() };
    let line = format!("{style}{label}:{style:#} {}\n", printable_lines(&message.to_string()));
    // With stderr closed there is nowhere left to complain.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Whether this is a terminal that takes colors, for a user who has not set `NO_COLOR`.
pub fn wants_color(stream: &impl IsTerminal) -> bool {
    stream.is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// Spells out whatever could steer a terminal, reorder a line or break XML. Use it on every name from a profile.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape(text, is_unprintable)
}

/// As [`printable`], but keeps line ends and tabs.
pub fn printable_lines(text: &str) -> Cow<'_, str> {
    escape(text, |c| is_unprintable(c) && c != '\n' && c != '\t')
}

fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// Whether each byte is a character that prints as itself, one column wide.
pub fn is_plain_ascii(text: &str) -> bool {
    // With no early exit, this is compiled to test many bytes at once.
    text.bytes().fold(true, |so_far, byte| so_far & matches!(byte, b' '..=b'~'))
}

fn escape(text: &str, needs_escape: impl Fn(char) -> bool) -> Cow<'_, str> {
    if is_plain_ascii(text) || !text.contains(&needs_escape) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        match c {
            _ if !needs_escape(c) => escaped.push(c),
            '\n' | '\r' | '\t' => escaped.extend(c.escape_default()),
            // JSON reads this spelling back.
            _ => write!(escaped, "\\u{:04x}", c as u32).expect("a String takes any text"),
        }
    }
    escaped.into()
}

/// `; did you mean a or b?`, or nothing if no name is near.
pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    match perfql_engine::sql::near_names(typed, known).as_slice() {
        [] => String::new(),
        near => format!("; did you mean {}?", near.join(" or ")),
    }
}

//! Warnings and errors on stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use clap::builder::styling::{AnsiColor, Style};
use parking_lot::Mutex;
use perfql_render::printable_lines;
use ratatui::crossterm::terminal::is_raw_mode_enabled;

pub fn error(error: &anyhow::Error) {
    say("error", AnsiColor::Red, describe(error));
}

/// An error's message, with those of its causes.
pub fn describe(error: &anyhow::Error) -> String {
    let mut text = error.to_string();
    // Many errors repeat their source in their own message.
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

pub fn warning(message: impl Display) {
    say("warning", AnsiColor::Yellow, message);
}

pub fn note(message: impl Display) {
    say("note", AnsiColor::Cyan, message);
}

/// Notes deferred while the browser occupies the terminal.
static HELD_NOTES: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Prints a note, or defers it while the terminal is in raw mode. Any thread may call this at any time.
pub fn note_or_hold(message: &str) {
    if is_raw_mode_enabled().unwrap_or(false) {
        HELD_NOTES.lock().push(message.into());
    } else {
        note(message);
    }
}

pub fn release_notes() {
    HELD_NOTES.lock().drain(..).for_each(note);
}

fn say(label: &str, color: AnsiColor, message: impl Display) {
    let style = if wants_color(&io::stderr()) { color.on_default().bold() } else { Style::new() };
    let line = format!("{style}{label}:{style:#} {}\n", printable_lines(&message.to_string()));
    // If stderr is closed, there is nowhere to report the failure.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Whether `stream` is a terminal that supports colors, and `NO_COLOR` is not set.
pub fn wants_color(stream: &impl IsTerminal) -> bool {
    stream.is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// Whether the error is EPIPE, which only means that a reader such as `head` has read enough.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

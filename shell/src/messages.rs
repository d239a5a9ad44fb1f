//! Warnings and errors on stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use clap::builder::styling::{AnsiColor, Style};
use parking_lot::Mutex;
use perfql_render::printable_lines;
use ratatui::crossterm::terminal::is_raw_mode_enabled;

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

/// Notes that came while the browser had the screen.
static HELD_NOTES: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// For a note that any thread may have at any time.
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
    // With stderr closed there is nowhere left to complain.
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Whether this is a terminal that takes colors, for a user who has not set `NO_COLOR`.
pub fn wants_color(stream: &impl IsTerminal) -> bool {
    stream.is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// The reader, such as `head`, has all that it wants.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

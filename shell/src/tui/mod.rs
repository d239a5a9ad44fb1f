//! The browser: a profile in the terminal.

mod browser;
mod draw;
mod flame;
mod functions;
mod keys;
mod screen;
mod scroll;
mod strip;
mod zoom;

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::Result;
use browser::Browser;
pub use browser::Start;
use keys::Exit;
use perfql_engine::usage::UsageError;
use perfql_report::{Inquiry, Subject};
use ratatui::crossterm::event::{self, Event};
use screen::Screen;

use crate::app::App;

/// Runs the browser until the user quits. Returns the last screen's SQL if they left with `s`.
pub async fn show(app: &App, inquiry: &Inquiry, subject: &Subject, start: &Start) -> Result<Option<String>> {
    if !io::stdout().is_terminal() || std::env::var_os("TERM").is_some_and(|name| name == "dumb") {
        return Err(UsageError::of("the browser needs a terminal (over ssh, give -t); for text, use perfql report"));
    }
    let (events, code) = (app.wait(inquiry, subject.events(inquiry)).await?, Default::default());
    let mut browser = Browser::new(inquiry, subject, &code, events, start);
    let exit = Screen::enter().and_then(|mut screen| interact(&mut screen, &mut browser));
    crate::messages::release_notes();
    app.tell(std::mem::take(&mut browser.messages));
    Ok(match exit? {
        Exit::Quit => None,
        Exit::ToPrompt => Some(perfql_render::printable_lines(&browser.sql()).into()),
    })
}

/// The event loop. Queries run on the runtime's threads and are only polled here, so keys are handled at once.
fn interact(screen: &mut Screen, browser: &mut Browser) -> Result<Exit> {
    let mut is_stale = true;
    loop {
        if browser.advance()? || is_stale {
            screen.draw(|frame| draw::draw(frame, browser))?;
        }
        is_stale = event::poll(Duration::from_millis(if browser.is_busy() { 2 } else { 1000 }))?;
        if is_stale
            && let Event::Key(key) = event::read()?
            && let Some(exit) = browser.press(key)
        {
            return Ok(exit);
        }
    }
}

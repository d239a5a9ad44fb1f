//! Switches the terminal to raw mode and the alternate screen, and restores it on exit, panic or a signal.

use std::io::{self, BufWriter, Stdout};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use ratatui::backend::CrosstermBackend;
use ratatui::style::Color;
use ratatui::{Frame, Terminal};
use rustix::stdio::stdout;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use signal_hook::consts::{SIGABRT, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::low_level;

const ENTER_ALTERNATE_SCREEN: &[u8] = b"\x1b[?1049h\x1b[2J";
const LEAVE_AND_SHOW_CURSOR: &[u8] = b"\x1b[0m\x1b[?1049l\x1b[?25h";

static USUAL_MODE: OnceLock<Termios> = OnceLock::new();
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// Restores the terminal, and returns whether it needed restoring. Async-signal-safe: it makes only system calls.
fn restore_terminal() -> bool {
    let mode = USUAL_MODE.get().filter(|_| IS_TAKEN.swap(false, Ordering::SeqCst));
    if let Some(mode) = mode {
        // Ignore errors: a terminal that has hung up needs no restoring.
        let _ = rustix::io::write(stdout(), LEAVE_AND_SHOW_CURSOR);
        let _ = tcsetattr(stdout(), OptionalActions::Now, mode);
    }
    mode.is_some()
}

fn restore_on_any_exit() -> io::Result<()> {
    for signal in [SIGABRT, SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
        let end = move || {
            // Outside the browser, SIGINT must not end the process: at the prompt it cancels a query.
            if restore_terminal() || signal != SIGINT {
                let _ = low_level::emulate_default_handler(signal);
            }
        };
        // SAFETY: `end` neither allocates nor locks.
        unsafe { low_level::register(signal, end) }?;
    }
    let (report, browser) = (std::panic::take_hook(), std::thread::current().id());
    std::panic::set_hook(Box::new(move |panic| {
        // A panic on another thread only fails its query.
        if std::thread::current().id() == browser {
            restore_terminal();
        }
        report(panic);
    }));
    Ok(())
}

pub struct Screen {
    terminal: Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    has_colors: bool,
}

impl Screen {
    pub fn enter() -> Result<Screen> {
        let mut mode = tcgetattr(stdout())?;
        if USUAL_MODE.set(mode.clone()).is_ok() {
            restore_on_any_exit()?;
        }
        let terminal = Terminal::new(CrosstermBackend::new(BufWriter::new(io::stdout())))?;
        let screen = Screen { terminal, has_colors: crate::messages::wants_color(&io::stdout()) };
        IS_TAKEN.store(true, Ordering::SeqCst);
        mode.make_raw();
        tcsetattr(stdout(), OptionalActions::Now, &mode)?;
        rustix::io::write(stdout(), ENTER_ALTERNATE_SCREEN)?;
        Ok(screen)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        let drawn = self.terminal.draw(|frame| {
            draw(frame);
            if !self.has_colors {
                frame
                    .buffer_mut()
                    .content
                    .iter_mut()
                    .for_each(|cell| (cell.fg, cell.bg) = (Color::Reset, Color::Reset));
            }
        });
        drawn.map(drop)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore_terminal();
    }
}

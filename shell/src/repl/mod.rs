//! The interactive shell.

mod completion;
mod editor;

use std::io;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{Behavior, ColorMode, CompletionType, Config, Editor};
use signal_hook::consts::SIGINT;
use signal_hook::iterator::Signals;
use tokio::sync::Notify;

use crate::interpreter::{Interpreter, commands, welcome};
use crate::messages;
use editor::Helper;

const PROMPT: &str = "perfql> ";

pub async fn run(mut interpreter: Interpreter) -> Result<()> {
    let interrupts = watch_interrupts()?;
    // With stdout sent to a file, the prompt still belongs on the terminal.
    let behavior = if io::IsTerminal::is_terminal(&io::stdout()) { Behavior::Stdio } else { Behavior::PreferTerm };
    let colors = messages::wants_color(&io::stdin());
    let config = Config::builder()
        .behavior(behavior)
        .completion_type(CompletionType::List)
        .color_mode(if colors { ColorMode::Enabled } else { ColorMode::Disabled })
        .max_history_size(2000)?
        .history_ignore_space(true);
    let mut editor: Editor<Helper, FileHistory> = Editor::with_config(config.build())?;
    // History is optional, so ignore failures such as a read-only home directory.
    let history = history_file();
    let _ = history.as_ref().map(|file| editor.load_history(file));

    welcome::print(&interpreter.app).await?;
    loop {
        // Rebuild the completer, since the last input may have defined new names.
        editor.set_helper(Some(Helper::new(&interpreter.app)));
        let line = match editor.readline_with_initial(PROMPT, (&interpreter.next_input.take().unwrap_or_default(), ""))
        {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                messages::error(&anyhow!("the input is not UTF-8"));
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        if editor.add_history_entry(line.trim_end())? {
            let _ = history.as_ref().map(|file| editor.append_history(file));
        }
        let input = commands::spelled_without_dot(&line).unwrap_or(&line);
        let outcome = tokio::select! {
            biased;
            () = interrupts.notified() => Err(anyhow!("cancelled")),
            outcome = interpreter.run_input(input, None) => outcome,
        };
        match outcome.and_then(|flow| interpreter.commit().map(|()| flow)) {
            Ok(ControlFlow::Break(())) => return Ok(()),
            Ok(ControlFlow::Continue(())) => {}
            Err(error) if messages::is_closed_pipe(&error) => return Err(error),
            Err(error) => messages::error(&error),
        }
        interpreter.reset();
    }
}

/// Notifies waiters at each Ctrl-C. It uses its own thread, because a query can keep all runtime threads busy.
fn watch_interrupts() -> Result<Arc<Notify>> {
    let mut signals = Signals::new([SIGINT])?;
    let interrupts = Arc::new(Notify::new());
    let notify = interrupts.clone();
    std::thread::spawn(move || signals.forever().for_each(|_| notify.notify_waiters()));
    Ok(interrupts)
}

fn history_file() -> Option<PathBuf> {
    let folder = crate::folders::state()?;
    std::fs::create_dir_all(&folder).ok()?;
    Some(folder.join("history"))
}

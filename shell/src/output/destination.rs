//! Stdout, or a file that changes only when everything has been written.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::Path;

use anyhow::{Context, Result};
use perfql_render::printable_lines;

use super::{Draft, Guard, OutputOptions};
use crate::messages::wants_color;

pub struct Destination {
    writer: BufWriter<File>,
    /// For messages.
    name: String,
    is_terminal: bool,
    /// What the writer writes to, unless that is stdout, a pipe or a device.
    draft: Option<Draft>,
    appends: bool,
}

impl Destination {
    /// The file of `-o`. Without one, and for `-`, it is stdout.
    pub fn open(options: &OutputOptions) -> Result<Self> {
        let path = options.path.as_deref().filter(|path| !["-", "/dev/stdout"].map(Path::new).contains(path));
        let name = path.map_or("standard output".into(), |path| path.display().to_string());
        let (file, draft) = match path {
            None => (File::from(io::stdout().as_fd().try_clone_to_owned()?), None),
            Some(path) => open_file(path, &options.guard).with_context(|| format!("cannot write {name}"))?,
        };
        Ok(Self { name, is_terminal: file.is_terminal(), writer: BufWriter::new(file), draft, appends: false })
    }

    pub fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    pub fn wants_color(&self) -> bool {
        wants_color(self.writer.get_ref())
    }

    /// The columns of the terminal, if this is one.
    pub fn width(&self) -> Option<usize> {
        terminal_width(self.writer.get_ref())
    }

    fn named(&self, cause: io::Error) -> io::Error {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        let is_full = matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge);
        let advice = if is_full { "; make room, or name another file with -o" } else { "" };
        io::Error::new(cause.kind(), format!("cannot write {}: {cause}{advice}", self.name))
    }

    pub(super) fn append(&mut self) {
        self.appends = true;
    }

    /// Writes and commits a whole text. Only for a terminal is it made printable, which changes SQL's literals.
    pub fn put(mut self, text: &str) -> Result<()> {
        let text = if self.is_terminal { printable_lines(text) } else { text.into() };
        self.write_all(text.as_bytes())?;
        self.commit()
    }

    /// Puts the file in its place. Without this call, what was there stays.
    pub fn commit(mut self) -> Result<()> {
        self.flush()?;
        let Some(draft) = self.draft else { return Ok(()) };
        if self.appends { draft.append() } else { draft.commit() }
            .with_context(|| format!("cannot write {}", self.name))
    }
}

/// The columns of a terminal, or `None` for anything else.
pub fn terminal_width(stream: impl AsFd) -> Option<usize> {
    let columns = rustix::termios::tcgetwinsize(stream).ok()?.ws_col;
    Some(if columns == 0 { 80 } else { columns.into() })
}

fn open_file(path: &Path, guard: &Guard) -> Result<(File, Option<Draft>)> {
    // A pipe or a device has nothing to lose, and must not be replaced by a file.
    if path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return Ok((File::options().write(true).open(path)?, None));
    }
    let draft = Draft::new(path, guard)?;
    draft.check()?;
    Ok((draft.file.try_clone()?, Some(draft)))
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes).map_err(|cause| self.named(cause))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|cause| self.named(cause))
    }
}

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
    /// The name to use in error messages.
    name: String,
    is_terminal: bool,
    /// The temporary file behind `writer`. `None` for stdout, a pipe or a device.
    draft: Option<Draft>,
    appends: bool,
}

impl Destination {
    /// Opens the file of `-o`, or stdout if there is none or it is `-`.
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

    /// The terminal's width in columns, or `None` if this is not a terminal.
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

    /// Writes and commits `text`. It is made printable only for a terminal, since that would alter SQL literals.
    pub fn put(mut self, text: &str) -> Result<()> {
        let text = if self.is_terminal { printable_lines(text) } else { text.into() };
        self.write_all(text.as_bytes())?;
        self.commit()
    }

    /// Flushes, and replaces or appends to the target file. Without this call, the target is unchanged.
    pub fn commit(mut self) -> Result<()> {
        self.flush()?;
        let Some(draft) = self.draft else { return Ok(()) };
        if self.appends { draft.append() } else { draft.commit() }
            .with_context(|| format!("cannot write {}", self.name))
    }
}

/// A terminal's width in columns, or `None` for any other stream.
pub fn terminal_width(stream: impl AsFd) -> Option<usize> {
    let columns = rustix::termios::tcgetwinsize(stream).ok()?.ws_col;
    Some(if columns == 0 { 80 } else { columns.into() })
}

fn open_file(path: &Path, guard: &Guard) -> Result<(File, Option<Draft>)> {
    // Write directly to a pipe or device: it has no contents to protect, and must not be replaced by a file.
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

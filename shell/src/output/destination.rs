//! Stdout, or a file that changes only when everything has been written.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, IsTerminal, Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use perfql_render::printable_lines;
use rustix::fs::{AtFlags, CWD};

use crate::messages::wants_color;

pub struct Destination {
    writer: BufWriter<File>,
    /// For messages.
    name: String,
    is_terminal: bool,
    /// Set while the writer is a file without a name, which vanishes however the process ends.
    target: Option<PathBuf>,
    appends: bool,
}

impl Destination {
    /// `None` and `-` are stdout.
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let path = path.filter(|path| !["-", "/dev/stdout"].map(Path::new).contains(path));
        let name = path.map_or("standard output".into(), |path| path.display().to_string());
        let (file, target) = match path {
            None => (File::from(io::stdout().as_fd().try_clone_to_owned()?), None),
            Some(path) => open_file(path).with_context(|| format!("cannot write {}", path.display()))?,
        };
        Ok(Self { name, is_terminal: file.is_terminal(), writer: BufWriter::new(file), target, appends: false })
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
        let Some(target) = &self.target else { return Ok(()) };
        let written = self.writer.get_mut();
        written.rewind()?;
        let outcome = match self.appends {
            true => File::options()
                .create(true)
                .append(true)
                .open(target)
                .and_then(|mut end| io::copy(written, &mut end))
                .map(drop),
            false => replace(target, written),
        };
        outcome.with_context(|| format!("cannot write {}", target.display()))
    }
}

/// The columns of a terminal, or `None` for anything else.
pub fn terminal_width(stream: impl AsFd) -> Option<usize> {
    let columns = rustix::termios::tcgetwinsize(stream).ok()?.ws_col;
    Some(if columns == 0 { 80 } else { columns.into() })
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn open_file(path: &Path) -> Result<(File, Option<PathBuf>)> {
    let (target, permissions) = match fs::metadata(path) {
        // A pipe or a device has nothing to lose, and must not be replaced by a file.
        Ok(existing) if !existing.is_file() => return Ok((File::options().write(true).open(path)?, None)),
        Ok(existing) => {
            let mut magic = Vec::new();
            File::options().read(true).write(true).open(path)?.take(8).read_to_end(&mut magic)?;
            ensure!(magic != b"PERFILE2" && magic != b"2ELIFREP", "it is a profile; choose another name");
            (fs::canonicalize(path)?, Some(existing.permissions()))
        }
        Err(_) => (path.to_owned(), None),
    };
    let folder = folder_of(&target);
    ensure!(folder.try_exists()?, "there is no folder {}; create it first", folder.display());
    // This also finds out early whether a name can be made there.
    let probe = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
    let default_permissions = probe.map_err(|error| io::Error::from(error.kind()))?.as_file().metadata()?.permissions();
    let file = tempfile::tempfile_in(folder)?;
    file.set_permissions(permissions.unwrap_or(default_permissions))?;
    Ok((file, Some(target)))
}

/// Gives a file without a name the name `target`, in one step.
pub fn replace(target: &Path, written: &mut File) -> io::Result<()> {
    let own_name = format!("/proc/self/fd/{}", written.as_raw_fd());
    let named = tempfile::Builder::new().make_in(folder_of(target), |name| {
        // Not every file system can give a name to a file that has none.
        if rustix::fs::linkat(CWD, &own_name, CWD, name, AtFlags::SYMLINK_FOLLOW).is_err() {
            let mut copy = File::create_new(name)?;
            copy.set_permissions(written.metadata()?.permissions())?;
            written.rewind()?;
            io::copy(written, &mut copy)?;
        }
        Ok(())
    })?;
    Ok(named.persist(target)?)
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes).map_err(|cause| self.named(cause))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|cause| self.named(cause))
    }
}

//! An unnamed temporary file that gets its name only when complete, so that a crash leaves nothing behind.

use std::fs::{self, File, Permissions};
use std::io::{self, Seek};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use perfql_host::SudoUser;
use rustix::fs::{AtFlags, CWD};

use super::Guard;

pub struct Draft {
    pub file: File,
    /// The final path, with symlinks resolved.
    pub target: PathBuf,
    /// The permissions of the file being replaced, or else the default for a new file.
    mode: u32,
    guard: Guard,
}

impl Draft {
    pub fn new(path: &Path, guard: &Guard) -> Result<Draft> {
        let target = fs::canonicalize(path).unwrap_or(path.into());
        let folder = folder_of(&target);
        ensure!(folder.try_exists()?, "there is no folder {}; create it first", folder.display());
        // A probe file reveals the default permissions, and fails early if the folder is not writable.
        let probe = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
        let default = probe.map_err(|error| io::Error::from(error.kind()))?.as_file().metadata()?;
        let (file, mode) = (tempfile::tempfile_in(folder)?, target.metadata().unwrap_or(default).mode() & 0o777);
        file.set_permissions(Permissions::from_mode(0o600))?;
        SudoUser::from_env().inspect(|user| user.give(&file));
        Ok(Draft { file, target, mode, guard: guard.clone() })
    }

    /// Fails if the guard forbids replacing what is at the target now.
    pub fn check(&self) -> Result<()> {
        self.guard.check(&self.target)
    }

    /// Replaces the target with the draft, if the guard allows it.
    pub fn commit(self) -> Result<()> {
        self.check()?;
        Ok(self.replace()?)
    }

    /// Appends the draft's contents to the target.
    pub fn append(mut self) -> Result<()> {
        self.check()?;
        let Ok(mut end) = File::options().append(true).open(&self.target) else { return self.commit() };
        self.restrict(&end)?;
        self.file.rewind()?;
        Ok(io::copy(&mut self.file, &mut end).map(drop)?)
    }

    fn restrict(&self, file: &File) -> io::Result<()> {
        file.set_permissions(Permissions::from_mode(self.mode & self.guard.allowed_mode(file.metadata()?.gid())))
    }

    /// Atomically replaces the target without consulting the guard. The caller must ensure that nothing is lost.
    pub fn replace(mut self) -> io::Result<()> {
        self.restrict(&self.file)?;
        let own_name = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let named = tempfile::Builder::new().make_in(folder_of(&self.target), |name| {
            // Not every file system can link an unnamed file (O_TMPFILE), so fall back on copying.
            if rustix::fs::linkat(CWD, &own_name, CWD, name, AtFlags::SYMLINK_FOLLOW).is_err() {
                let (mut copy, like) = (File::create_new(name)?, self.file.metadata()?);
                copy.set_permissions(like.permissions())?;
                _ = fchown(&copy, Some(like.uid()), Some(like.gid()));
                self.file.rewind()?;
                io::copy(&mut self.file, &mut copy)?;
            }
            Ok(())
        })?;
        Ok(named.persist(&self.target)?)
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

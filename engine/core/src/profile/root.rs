//! The folder that a worker may read profiles from.

use std::io::ErrorKind::PermissionDenied;
use std::path::{Path, PathBuf};

use perfql_perfdata::PerfFile;
use perfql_profile::{FileError, FileErrorKind};

#[derive(Clone, Debug)]
pub(crate) struct Root(PathBuf);

impl Root {
    #[cfg(feature = "workers")]
    pub fn new(folder: &Path) -> crate::error::Result<Root> {
        let real = folder.read_dir().and_then(|_| folder.canonicalize());
        real.map(Root)
            .map_err(|cause| crate::error::Error::Profile(format!("cannot read --root {}: {cause}", folder.display())))
    }

    /// Follows links and `..`. A missing file is judged by its folder, so that the answer does not tell whether a
    /// file outside exists.
    pub fn check(&self, path: &Path) -> Result<(), FileError> {
        if path.ancestors().find_map(|path| path.canonicalize().ok()).is_some_and(|real| real.starts_with(&self.0)) {
            return Ok(());
        }
        Err(FileError::new(
            FileErrorKind::Io(PermissionDenied),
            path,
            format!(
                "{} is outside the worker's --root {}; move it there, or run without --workers",
                path.display(),
                self.0.display()
            ),
        ))
    }

    /// Opens a recording if each of its files is inside.
    pub fn open(&self, path: &Path) -> Result<PerfFile, FileError> {
        self.check(path)?;
        if path.is_dir() {
            self.check(&path.join("data"))?;
        } else if path.exists() && !path.is_file() {
            return Err(FileError::new(
                FileErrorKind::Io(PermissionDenied),
                path,
                format!("{}: a worker reads no pipe or device", path.display()),
            ));
        }
        let file = PerfFile::open(path)?;
        file.paths().try_for_each(|part| self.check(part))?;
        Ok(file)
    }
}

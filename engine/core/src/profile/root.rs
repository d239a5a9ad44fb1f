//! The folder, or the prefix in S3, that a worker may read profiles from.

use std::io::ErrorKind::PermissionDenied;
use std::path::{Path, PathBuf};

use perfql_perfdata::PerfFile;
use perfql_profile::{FileError, FileErrorKind};

use super::path::{ProfilePath, S3_SCHEME};

#[derive(Clone, Debug)]
pub(crate) struct Root(PathBuf);

impl Root {
    #[cfg(feature = "workers")]
    pub fn new(folder: &Path) -> crate::error::Result<Root> {
        if folder.to_string_lossy().starts_with(S3_SCHEME) {
            return Ok(Root(folder.into()));
        }
        let real = folder.read_dir().and_then(|_| folder.canonicalize());
        real.map(Root).map_err(|cause| {
            let message = format!("cannot read --root {}: {cause}", folder.display());
            FileError::new(FileErrorKind::Io(cause.kind()), folder, message).into()
        })
    }

    /// Fails unless `place` is inside the root. An S3 key cannot escape with `..`, which the client rejects.
    pub fn check(&self, place: &ProfilePath) -> Result<(), FileError> {
        // Compare as text: path components would not distinguish the keys `a//b` and `a/b`.
        let (root, url) = (self.0.to_string_lossy(), place.path.to_string_lossy());
        let beneath = url.strip_prefix(root.trim_end_matches('/')).filter(|_| root.starts_with(S3_SCHEME));
        match place.object {
            Some(_) if beneath.is_some_and(|rest| rest.is_empty() || rest.starts_with('/')) => Ok(()),
            Some(_) => Err(self.outside(&place.path)),
            None => self.check_file(&place.location()),
        }
    }

    /// Fails unless `path` is inside the root after resolving symlinks and `..`. A missing file is judged by its
    /// nearest existing ancestor, so that the error does not reveal whether a file outside exists.
    pub fn check_file(&self, path: &Path) -> Result<(), FileError> {
        match path.ancestors().find_map(|path| path.canonicalize().ok()) {
            Some(real) if real.starts_with(&self.0) => Ok(()),
            _ => Err(self.outside(path)),
        }
    }

    fn outside(&self, path: &Path) -> FileError {
        FileError::new(
            FileErrorKind::Io(PermissionDenied),
            path,
            format!(
                "{} is outside the worker's --root {}; move it there, or run without --workers",
                path.display(),
                self.0.display()
            ),
        )
    }

    /// Opens a recording if all its files are inside the root.
    pub fn open(&self, path: &Path) -> Result<PerfFile, FileError> {
        self.check_file(path)?;
        if path.is_dir() {
            self.check_file(&path.join("data"))?;
        } else if path.exists() && !path.is_file() {
            return Err(FileError::new(
                FileErrorKind::Io(PermissionDenied),
                path,
                format!("{}: a worker cannot read a pipe or device", path.display()),
            ));
        }
        let file = perfql_profile::open(path)?;
        file.paths().try_for_each(|part| self.check_file(part))?;
        Ok(file)
    }
}

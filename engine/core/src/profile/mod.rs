//! Finds profiles, keeps them open, and caches the data derived from each.

mod blocking;
mod cache;
mod handle;
mod listing;
mod open;
mod path;
mod root;
#[cfg(feature = "s3")]
mod s3;
mod set;
mod source;
mod twins;
mod watched;

pub(crate) use blocking::unblock;
pub(crate) use cache::{KEPT_OPEN, ProfileCache, close_idle_profiles};
pub(crate) use handle::ProfileHandle;
#[cfg(feature = "workers")]
pub(crate) use handle::Skips;
pub(crate) use open::{Profile, WallGrain};
#[cfg(feature = "workers")]
pub(crate) use path::ObjectVersion;
pub(crate) use path::ProfilePath;
pub use path::path_text;
pub(crate) use root::Root;
pub(crate) use set::ProfileSet;

#[cfg(not(feature = "s3"))]
mod s3 {
    use std::path::Path;

    use perfql_profile::{FileError, FileErrorKind};

    pub fn list(url: &str) -> Result<Vec<super::path::ProfilePath>, FileError> {
        Err(left_out(url.as_ref()))
    }

    pub fn fetch(url: &Path, _: &super::path::ObjectVersion) -> Result<perfql_perfdata::PerfFile, FileError> {
        Err(left_out(url))
    }

    fn left_out(url: &Path) -> FileError {
        let message = format!("{}: S3 is left out of this build; turn on the feature `s3`", url.display());
        FileError::new(FileErrorKind::Io(std::io::ErrorKind::Unsupported), url, message)
    }
}

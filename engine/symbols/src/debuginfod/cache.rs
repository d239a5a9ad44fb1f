//! elfutils' cache: a download is `BUILD_ID/ARTIFACT`, and an empty file there means that no server had it.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::NamedTempFile;

const USUAL_MISS_SECONDS: u64 = 600;

pub(super) struct CacheEntry<'a> {
    cache: &'a Path,
    pub path: PathBuf,
}

impl<'a> CacheEntry<'a> {
    pub fn new(cache: &'a Path, id: &str, artifact: &str) -> Self {
        CacheEntry { cache, path: cache.join(id).join(artifact) }
    }

    pub fn is_recent_miss(&self) -> bool {
        let set = fs::read_to_string(self.cache.join("cache_miss_s")).ok().and_then(|text| text.trim().parse().ok());
        let missed = self.path.metadata().ok().filter(|file| file.len() == 0).and_then(|file| file.modified().ok());
        missed.is_some_and(|time| {
            time.elapsed().unwrap_or_default() < Duration::from_secs(set.unwrap_or(USUAL_MISS_SECONDS))
        })
    }

    /// An empty file, from which the entry can be made in one step.
    pub fn draft(&self) -> io::Result<NamedTempFile> {
        let folder = self.path.parent().unwrap_or(self.cache);
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        NamedTempFile::new_in(folder)
    }

    pub fn note_miss(&self) {
        drop(self.draft().map(|empty| empty.persist(&self.path)));
    }
}

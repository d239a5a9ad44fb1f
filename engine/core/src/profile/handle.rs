//! A profile that may or may not be open.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use perfql_profile::{FileError, FileErrorKind};
use serde::{Deserialize, Serialize};

use super::cache::{ProfileCache, Slot};
use super::open::{Profile, Summary};
use super::path::{ProfilePath, folder_labels};
use crate::error::Error;

/// Which bad files a query skips with a warning instead of failing.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Skips {
    Nothing,
    NonProfiles,
    Unreadable,
}

/// Profiles in archives that are not read. They hold samples, so they are not skipped as non-profiles.
const ARCHIVED: [&str; 3] = [".data.xz", ".data.bz2", ".data.zip"];

/// A profile's name and path. It opens the profile on demand.
pub(crate) struct ProfileHandle {
    place: ProfilePath,
    skips: Skips,
    cache: Arc<ProfileCache>,
    held: Option<Arc<Profile>>,
    is_closed: AtomicBool,
    slot: Arc<Slot>,
}

impl ProfileHandle {
    /// Creates a handle without reading the file.
    pub fn new(cache: &Arc<ProfileCache>, place: ProfilePath) -> Arc<ProfileHandle> {
        ProfileHandle::listed(cache, place, Skips::Nothing)
    }

    /// As [`ProfileHandle::new`], for a file that the user did not name on its own.
    pub fn listed(cache: &Arc<ProfileCache>, place: ProfilePath, skips: Skips) -> Arc<ProfileHandle> {
        let (cache, slot) = (cache.clone(), cache.slot(&place));
        Arc::new(ProfileHandle { place, skips, cache, held: None, slot, is_closed: false.into() })
    }

    /// A handle that keeps `profile` open, for data that cannot be read twice, such as a pipe.
    pub fn holding(cache: &Arc<ProfileCache>, profile: Arc<Profile>) -> Arc<ProfileHandle> {
        let place = ProfilePath::new(profile.name.clone(), profile.path.clone());
        let (cache, slot, skips) = (cache.clone(), Arc::default(), Skips::Nothing);
        Arc::new(ProfileHandle { place, skips, cache, held: Some(profile), slot, is_closed: false.into() })
    }

    /// Whether opening the profile downloads all of it.
    pub fn is_remote(&self) -> bool {
        self.place.object.is_some()
    }

    pub fn name(&self) -> &str {
        &self.place.name
    }

    pub fn path(&self) -> &std::path::Path {
        &self.place.path
    }

    /// `None` for a pipe, which no other process can read.
    #[cfg(feature = "workers")]
    pub fn place(&self) -> Option<&ProfilePath> {
        self.held.is_none().then_some(&self.place)
    }

    #[cfg(feature = "workers")]
    pub fn skips(&self) -> Skips {
        self.skips
    }

    /// Returns a warning if the query may skip this file, and otherwise the query's error.
    pub fn skip(&self, cause: FileError) -> Result<String, Error> {
        let is_no_profile = matches!(cause.kind, FileErrorKind::NotPerfData | FileErrorKind::Empty)
            && cause.path == self.place.location()
            && !ARCHIVED.iter().any(|ending| self.name().ends_with(ending));
        match self.skips {
            Skips::Nothing => Err(cause.into()),
            _ if is_no_profile => Ok(format!("{cause} (it is skipped; --strict makes this an error)")),
            Skips::Unreadable => Ok(format!("{cause} (it is skipped, so totals are partial)")),
            Skips::NonProfiles => {
                let message = format!("{cause} (--skip-unreadable answers without it)");
                Err(cause.with_message(message).into())
            }
        }
    }

    /// Evicts the profile from the cache. A query that was already planned can still read it.
    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
        self.cache.close(&self.slot);
    }

    /// The size of the recording on disk, or of a pipe's data. It reads no content.
    pub fn bytes(&self) -> u64 {
        if let Some(profile) = &self.held {
            return profile.file().main_len() as u64;
        }
        if let Some(object) = &self.place.object {
            return object.bytes;
        }
        let location = self.place.location();
        match location.read_dir() {
            Ok(parts) => parts.filter_map(|part| Some(part.ok()?.metadata().ok()?.len())).sum(),
            Err(_) => location.metadata().map_or(0, |file| file.len()),
        }
    }

    pub fn if_open(&self) -> Option<Arc<Profile>> {
        self.held.clone().or_else(|| self.slot.profile())
    }

    pub fn get(&self) -> Result<Arc<Profile>, FileError> {
        self.held.clone().map_or_else(|| self.cache.open(&self.place, &self.slot, &self.is_closed), Ok)
    }

    /// The summary, if it is known without opening the profile.
    pub fn known_summary(&self) -> Option<Arc<Summary>> {
        self.held.as_ref().map(|profile| profile.summary.clone()).or_else(|| self.slot.summary(&self.place))
    }

    pub fn summary(&self) -> Result<Arc<Summary>, FileError> {
        self.known_summary().map_or_else(|| Ok(self.get()?.summary.clone()), Ok)
    }

    /// A label from a `key=value` folder in the path, which needs no I/O.
    pub fn folder_label(&self, key: &str) -> Option<String> {
        folder_labels(&self.place.path).into_iter().rfind(|(known, _)| known == key).map(|(_, value)| value)
    }

    /// A label from the path or the header. `None` if there is none, or if the profile is skipped.
    pub fn label(&self, key: &str) -> Result<Option<String>, Error> {
        if let Some(value) = self.folder_label(key) {
            return Ok(Some(value));
        }
        match self.summary() {
            Ok(summary) => Ok(summary.labels.get(key).cloned()),
            Err(cause) => self.skip(cause).map(|_| None),
        }
    }
}

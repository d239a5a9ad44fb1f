//! Opening profiles on demand, and keeping only the recent ones open.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::SystemTime;

use perfql_perfdata::PerfFile;
use perfql_symbols::Symbolizer;

use super::Profile;
use crate::error::Result;
use crate::options::SessionOptions;

/// Bounds the memory and mappings of a fleet. An older profile is indexed again when next read.
const KEPT_OPEN: usize = 32;

/// What all the profiles of a session share.
pub(crate) struct Settings {
    pub options: SessionOptions,
    pub symbolizer: Arc<Symbolizer>,
}

pub(crate) struct Library {
    settings: Arc<Settings>,
    /// Oldest first.
    recent: Mutex<VecDeque<Opened>>,
}

struct Opened {
    profile: Arc<Profile>,
    versions: Vec<Option<(u64, SystemTime)>>,
    handle: Weak<ProfileHandle>,
}

fn versions(file: &PerfFile) -> Vec<Option<(u64, SystemTime)>> {
    let version =
        |path: &Path| path.metadata().ok().and_then(|metadata| Some((metadata.len(), metadata.modified().ok()?)));
    file.paths().map(version).collect()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Library {
    pub fn new(options: SessionOptions) -> Arc<Library> {
        let symbolizer = Arc::new(Symbolizer::new(options.symbols.clone()));
        Library::with_settings(Arc::new(Settings { options, symbolizer }))
    }

    pub fn with_settings(settings: Arc<Settings>) -> Arc<Library> {
        Arc::new(Library { settings, recent: Mutex::default() })
    }

    pub fn options(&self) -> &SessionOptions {
        &self.settings.options
    }

    /// A handle that has read nothing yet. `may_skip` makes a bad file a warning.
    pub fn handle(self: &Arc<Self>, name: String, path: PathBuf, may_skip: bool) -> Arc<ProfileHandle> {
        Arc::new(ProfileHandle { name, path, may_skip, library: self.clone(), held: None, open: Mutex::default() })
    }

    /// A handle that keeps `profile` open, for data that cannot be read twice.
    pub fn hold(self: &Arc<Self>, profile: Arc<Profile>) -> Arc<ProfileHandle> {
        let (name, path) = (profile.name.clone(), profile.path.clone());
        Arc::new(ProfileHandle {
            name,
            path,
            may_skip: false,
            library: self.clone(),
            held: Some(profile),
            open: Mutex::default(),
        })
    }

    pub fn profile(&self, name: &str, path: &Path, file: PerfFile) -> Arc<Profile> {
        Arc::new(Profile::new(name, path, file, self.settings.clone()))
    }

    /// Closes profiles whose files have grown, shrunk or been replaced, so that they are read afresh.
    pub fn forget_changed_files(&self) {
        let is_changed = |opened: &Opened| {
            let now = versions(&opened.profile.file);
            // A file that is gone can still be read through its mapping.
            now.iter().zip(&opened.versions).any(|(now, then)| now.is_some() && now != then)
        };
        let mut recent = lock(&self.recent);
        let (changed, kept): (VecDeque<_>, _) = recent.drain(..).partition(is_changed);
        *recent = kept;
        drop(recent);
        for handle in changed.iter().filter_map(|opened| opened.handle.upgrade()) {
            *lock(&handle.open) = Weak::new();
        }
    }
}

/// A profile's name and path, and the way to the open profile.
pub(crate) struct ProfileHandle {
    name: String,
    path: PathBuf,
    may_skip: bool,
    library: Arc<Library>,
    held: Option<Arc<Profile>>,
    open: Mutex<Weak<Profile>>,
}

impl ProfileHandle {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn may_skip(&self) -> bool {
        self.may_skip
    }

    pub fn get(self: &Arc<Self>) -> Result<Arc<Profile>> {
        let mut open = lock(&self.open);
        if let Some(profile) = self.held.clone().or_else(|| open.upgrade()) {
            return Ok(profile);
        }
        let profile = self.library.profile(&self.name, &self.path, PerfFile::open(&self.path)?);
        *open = Arc::downgrade(&profile);
        let opened =
            Opened { versions: versions(&profile.file), profile: profile.clone(), handle: Arc::downgrade(self) };
        let mut recent = lock(&self.library.recent);
        recent.push_back(opened);
        let closed = if recent.len() > KEPT_OPEN { recent.pop_front() } else { None };
        // Unmapping is slow, so it happens outside the lock.
        drop(recent);
        drop(closed);
        Ok(profile)
    }
}

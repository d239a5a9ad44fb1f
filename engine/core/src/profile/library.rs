//! Opening profiles on demand, and keeping only the recent ones open.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::SystemTime;

use perfql_perfdata::PerfFile;
use perfql_symbols::{Symbolizer, WeakCache};

use super::{Profile, Root};
use crate::error::Result;
use crate::options::SessionOptions;

/// These bound the memory and mappings of a fleet. An older profile is indexed again when next read.
const KEPT_OPEN: usize = 32;
const KEPT_BYTES: u64 = 4 << 30;
/// However large they are: a comparison reads each of its profiles several times.
const ALWAYS_KEPT: usize = 4;

/// What all the profiles of a session share.
pub(crate) struct Settings {
    pub options: SessionOptions,
    pub symbolizer: Arc<Symbolizer>,
    /// On a worker, the folder that no profile may leave.
    pub root: Option<Root>,
}

pub(crate) struct Library {
    settings: Arc<Settings>,
    /// Handles of one file share a slot, so that listing a folder again, or a worker's next query, finds it open.
    slots: WeakCache<Place, Slot>,
    /// Oldest first.
    recent: Mutex<VecDeque<Opened>>,
}

/// What a profile is called, and where it is.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub name: String,
    /// As the user gave it.
    pub path: PathBuf,
    /// What a relative `path` starts from, if that is not this process's working folder.
    pub base: PathBuf,
}

impl Place {
    pub fn new(name: String, path: PathBuf) -> Place {
        Place { name, path, base: PathBuf::new() }
    }

    pub fn location(&self) -> PathBuf {
        self.base.join(&self.path)
    }
}

type Slot = Mutex<Weak<Profile>>;

struct Opened {
    profile: Arc<Profile>,
    versions: Vec<Option<(u64, SystemTime)>>,
    slot: Arc<Slot>,
}

impl Opened {
    fn bytes(&self) -> u64 {
        self.versions.iter().flatten().map(|(bytes, _)| bytes).sum()
    }

    fn is_changed(&self) -> bool {
        // A file that is gone can still be read through its mapping.
        versions(&self.profile.file).iter().zip(&self.versions).any(|(now, then)| now.is_some() && now != then)
    }
}

fn versions(file: &PerfFile) -> Vec<Option<(u64, SystemTime)>> {
    let version =
        |path: &Path| path.metadata().ok().and_then(|metadata| Some((metadata.len(), metadata.modified().ok()?)));
    file.paths().map(version).collect()
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Library {
    pub fn new(options: SessionOptions, root: Option<Root>) -> Arc<Library> {
        let symbolizer = Arc::new(Symbolizer::new(options.symbols.clone()));
        Library::with_settings(Arc::new(Settings { options, symbolizer, root }))
    }

    pub fn with_settings(settings: Arc<Settings>) -> Arc<Library> {
        Arc::new(Library { settings, slots: WeakCache::default(), recent: Mutex::default() })
    }

    pub fn options(&self) -> &SessionOptions {
        &self.settings.options
    }

    /// A handle that has read nothing yet. `may_skip` makes a bad file a warning.
    pub fn handle(self: &Arc<Self>, place: Place, may_skip: bool) -> Arc<ProfileHandle> {
        let slot = self.slots.get_or_insert(place.clone(), |_| Slot::default());
        Arc::new(ProfileHandle { place, may_skip, library: self.clone(), held: None, slot })
    }

    /// A handle that keeps `profile` open, for data that cannot be read twice.
    pub fn hold(self: &Arc<Self>, profile: Arc<Profile>) -> Arc<ProfileHandle> {
        let place = Place::new(profile.name.clone(), profile.path.clone());
        let (library, slot) = (self.clone(), Arc::default());
        Arc::new(ProfileHandle { place, may_skip: false, library, held: Some(profile), slot })
    }

    pub fn profile(&self, name: &str, path: &Path, file: PerfFile) -> Arc<Profile> {
        Arc::new(Profile::new(name, path, file, self.settings.clone()))
    }

    /// Closes profiles whose files have grown, shrunk or been replaced, so that they are read afresh.
    pub fn forget_changed_files(&self) {
        let mut recent = lock(&self.recent);
        let (changed, kept): (VecDeque<_>, _) = recent.drain(..).partition(Opened::is_changed);
        *recent = kept;
        drop(recent);
        for opened in changed {
            *lock(&opened.slot) = Weak::new();
        }
    }

    fn keep_open(&self, opened: Opened) {
        let mut recent = lock(&self.recent);
        recent.push_back(opened);
        let mut closed = Vec::new();
        while recent.len() > KEPT_OPEN
            || recent.len() > ALWAYS_KEPT && recent.iter().map(Opened::bytes).sum::<u64>() > KEPT_BYTES
        {
            closed.extend(recent.pop_front());
        }
        // Unmapping is slow, so it happens outside the lock.
        drop(recent);
    }
}

/// A profile's name and path, and the way to the open profile.
pub(crate) struct ProfileHandle {
    place: Place,
    may_skip: bool,
    library: Arc<Library>,
    held: Option<Arc<Profile>>,
    slot: Arc<Slot>,
}

impl ProfileHandle {
    pub fn name(&self) -> &str {
        &self.place.name
    }

    /// `None` for a pipe, which no other process can read.
    pub fn place(&self) -> Option<&Place> {
        self.held.is_none().then_some(&self.place)
    }

    pub fn may_skip(&self) -> bool {
        self.may_skip
    }

    pub fn get(self: &Arc<Self>) -> Result<Arc<Profile>> {
        let mut open = lock(&self.slot);
        if let Some(profile) = self.held.clone().or_else(|| open.upgrade()) {
            return Ok(profile);
        }
        let file = match &self.library.settings.root {
            Some(root) => root.open(&self.place.location())?,
            None => PerfFile::open(&self.place.location())?,
        };
        let profile = self.library.profile(&self.place.name, &self.place.path, file);
        *open = Arc::downgrade(&profile);
        let (versions, slot) = (versions(&profile.file), self.slot.clone());
        self.library.keep_open(Opened { versions, profile: profile.clone(), slot });
        Ok(profile)
    }
}

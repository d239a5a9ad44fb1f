//! Opening profiles on demand, and keeping only the recent ones open.

use std::collections::VecDeque;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::SystemTime;

use perfql_perfdata::PerfFile;
use perfql_profile::FileError;
use perfql_symbols::{Symbolizer, WeakCache};

use super::open::{ComputeSteps, Settings, Summary};
use super::{Profile, ProfilePath, Root, s3};
use crate::heap::heap_bytes;
use crate::options::SessionOptions;

/// These bound the memory and mappings of a fleet. An older profile is indexed again when next read.
pub(crate) const KEPT_OPEN: usize = 32;
/// More are kept while the process is small, so that a view that scans a fleet several times indexes it once. A file's
/// size tells little of what it holds open, which is mostly the symbols of its binaries.
const KEPT_OPEN_IF_SMALL: usize = 1024;
const SMALL_HEAP: usize = 384 << 20;
const KEPT_BYTES: u64 = 4 << 30;
/// However large they are: a comparison reads each of its profiles several times.
const ALWAYS_KEPT: usize = 4;

static LIBRARIES: Mutex<Vec<Weak<Library>>> = Mutex::new(Vec::new());

pub(crate) struct Library {
    settings: Arc<Settings>,
    /// Handles of one file share a slot, so that listing a folder again, or a worker's next query, finds it open.
    slots: WeakCache<ProfilePath, Slot>,
    /// Oldest first.
    recent: Mutex<VecDeque<Opened>>,
}

/// What is known of one file.
#[derive(Default)]
pub(super) struct Slot(Mutex<Known>);

#[derive(Default)]
struct Known {
    profile: Weak<Profile>,
    /// It outlives the open profile, so that planning a query of a fleet need not open each file again.
    summary: Option<(Option<Version>, Arc<Summary>)>,
}

impl Slot {
    pub fn profile(&self) -> Option<Arc<Profile>> {
        lock(&self.0).profile.upgrade()
    }

    pub fn summary(&self, place: &ProfilePath) -> Option<Arc<Summary>> {
        let known = lock(&self.0);
        let (version, summary) = known.summary.as_ref()?;
        (known.profile.strong_count() > 0 || *version == Version::of(&place.location())).then(|| summary.clone())
    }
}

struct Opened {
    profile: Arc<Profile>,
    versions: Vec<Option<Version>>,
    bytes: u64,
    slot: Arc<Slot>,
}

impl Opened {
    /// It also notes whether the file is gone, which is no change.
    fn is_changed(&self) -> bool {
        let versions =
            self.profile.file().paths().map(Version::of).zip(&self.versions).filter(|(now, then)| now != *then);
        let (replaced, gone): (Vec<_>, Vec<_>) = versions.partition(|(now, _)| now.is_some());
        self.profile.is_deleted.store(!gone.is_empty(), Relaxed);
        !replaced.is_empty() || self.profile.check_all_files().is_err()
    }
}

/// What tells one content of a path from the next.
#[derive(Clone, Copy, PartialEq)]
struct Version {
    inode: u64,
    bytes: u64,
    modified: Option<SystemTime>,
}

impl Version {
    fn of(path: &Path) -> Option<Version> {
        let file = path.metadata().ok()?;
        Some(Version { inode: file.ino(), bytes: file.len(), modified: file.modified().ok() })
    }
}

/// Closes the profiles of all sessions that no query is reading.
pub(crate) fn close_idle_profiles() {
    let libraries = Vec::from_iter(lock(&LIBRARIES).iter().filter_map(Weak::upgrade));
    libraries.iter().for_each(|library| library.forget(|opened| Arc::strong_count(&opened.profile) == 1));
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Library {
    pub fn new(options: SessionOptions, root: Option<Root>, compute_steps: ComputeSteps) -> Arc<Library> {
        let symbolizer = Arc::new(Symbolizer::new(options.symbols.clone()));
        let library = Library::with_settings(Arc::new(Settings { options, symbolizer, root, compute_steps }));
        let mut all = lock(&LIBRARIES);
        all.retain(|library| library.strong_count() > 0);
        all.push(Arc::downgrade(&library));
        library
    }

    pub fn with_settings(settings: Arc<Settings>) -> Arc<Library> {
        Arc::new(Library { settings, slots: WeakCache::default(), recent: Mutex::default() })
    }

    pub fn options(&self) -> &SessionOptions {
        &self.settings.options
    }

    pub(super) fn slot(&self, place: &ProfilePath) -> Arc<Slot> {
        self.slots.get_or_insert(place.clone(), |_| Slot::default())
    }

    /// The profile in `slot`, which is opened if need be, and kept open unless `is_closed`.
    pub(super) fn open(
        &self,
        place: &ProfilePath,
        slot: &Arc<Slot>,
        is_closed: &AtomicBool,
    ) -> Result<Arc<Profile>, FileError> {
        let (mut known, location) = (lock(&slot.0), place.location());
        if let Some(profile) = known.profile.upgrade() {
            return Ok(profile);
        }
        let before = Version::of(&location);
        let file = match (&self.settings.root, &place.object) {
            (root, Some(_)) => {
                root.iter().try_for_each(|root| root.check(place)).and_then(|()| s3::fetch(&location))?
            }
            (Some(root), None) => root.open(&location)?,
            (None, None) => PerfFile::open(&location)?,
        };
        let profile = self.profile(&place.name, &place.path, file);
        *known = Known { profile: Arc::downgrade(&profile), summary: Some((before, profile.summary.clone())) };
        let mut versions = Vec::from_iter(profile.file().paths().map(Version::of));
        // Were the file replaced just now, the new one's version would vouch for the old one's content.
        if profile.file().paths().next() == Some(&location) {
            versions[0] = before;
        }
        let bytes =
            place.object.as_ref().map_or_else(|| versions.iter().flatten().map(|it| it.bytes).sum(), |it| it.bytes);
        self.keep_open(Opened { versions, bytes, profile: profile.clone(), slot: slot.clone() }, is_closed);
        Ok(profile)
    }

    pub(super) fn close(&self, slot: &Arc<Slot>) {
        self.forget(|opened| Arc::ptr_eq(&opened.slot, slot));
    }

    pub fn profile(&self, name: &str, path: &Path, file: PerfFile) -> Arc<Profile> {
        Arc::new(Profile::new(name, path, file, self.settings.clone()))
    }

    /// Closes profiles whose files have grown, shrunk or been replaced, or whose binaries were overwritten, so that they are read afresh.
    pub fn forget_changed_files(&self) {
        self.forget(Opened::is_changed);
    }

    fn forget(&self, is_unwanted: impl Fn(&Opened) -> bool) {
        let mut recent = lock(&self.recent);
        let (unwanted, kept): (VecDeque<_>, _) = recent.drain(..).partition(is_unwanted);
        *recent = kept;
        drop(recent);
        for opened in unwanted {
            lock(&opened.slot.0).profile = Weak::new();
        }
    }

    fn keep_open(&self, opened: Opened, is_closed: &AtomicBool) {
        let mut recent = lock(&self.recent);
        // Under the lock, so that a closing handle either is seen here or finds the profile in the list.
        if is_closed.load(Relaxed) {
            return;
        }
        recent.push_back(opened);
        let mut closed = Vec::new();
        let small = self.options().memory_limit.map_or(SMALL_HEAP, |limit| SMALL_HEAP.min(limit / 2));
        let has_room = recent.len() > KEPT_OPEN && heap_bytes().is_some_and(|bytes| bytes < small);
        while recent.len() > if has_room { KEPT_OPEN_IF_SMALL } else { KEPT_OPEN }
            || recent.len() > ALWAYS_KEPT && recent.iter().map(|opened| opened.bytes).sum::<u64>() > KEPT_BYTES
        {
            closed.extend(recent.pop_front());
        }
        // Unmapping is slow, so it happens outside the lock.
        drop(recent);
    }
}

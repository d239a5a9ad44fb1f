//! The profile cache: opens profiles on demand, and keeps only the most recent ones open.

use std::collections::VecDeque;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;
use perfql_perfdata::PerfFile;
use perfql_profile::FileError;
use perfql_symbols::{Symbolizer, WeakCache};

use super::open::{ComputeSteps, Settings, Summary};
use super::{Profile, ProfilePath, Root, s3};
use crate::heap::heap_bytes;
use crate::options::SessionOptions;

/// Bounds the memory and mappings used by a fleet. An evicted profile is indexed again when it is next read.
pub(crate) const KEPT_OPEN: usize = 32;
/// The limit while the heap is small, so that a view that scans a fleet several times indexes it once. The heap is
/// measured because file size says little about a profile's memory, which is mostly its binaries' symbols.
const KEPT_OPEN_IF_SMALL: usize = 1024;
const SMALL_HEAP: usize = 384 << 20;
const KEPT_BYTES: u64 = 4 << 30;
/// Kept regardless of size, because a comparison reads each of its profiles several times.
const ALWAYS_KEPT: usize = 4;

static CACHES: Mutex<Vec<Weak<ProfileCache>>> = Mutex::new(Vec::new());

pub(crate) struct ProfileCache {
    settings: Arc<Settings>,
    /// Handles to one file share a slot, so the file stays open across listings and across a worker's queries.
    slots: WeakCache<ProfilePath, Slot>,
    /// Oldest first.
    recent: Mutex<VecDeque<Opened>>,
}

/// The cache entry for one file.
#[derive(Default)]
pub(super) struct Slot {
    known: Mutex<Known>,
    /// Locked while the file is being opened, which may be slow for S3. Holds the last failure and its time.
    opening: Mutex<Option<(Instant, FileError)>>,
}

#[derive(Default)]
struct Known {
    profile: Weak<Profile>,
    /// Outlives the open profile, so that planning a query over a fleet need not reopen each file.
    summary: Option<(Option<Version>, Arc<Summary>)>,
}

impl Slot {
    pub fn profile(&self) -> Option<Arc<Profile>> {
        self.known.lock().profile.upgrade()
    }

    pub fn summary(&self, place: &ProfilePath) -> Option<Arc<Summary>> {
        let known = self.known.lock();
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
    /// Whether a file has changed. Deletion is not a change, but sets `is_deleted`.
    fn is_changed(&self) -> bool {
        let versions =
            self.profile.file().paths().map(Version::of).zip(&self.versions).filter(|(now, then)| now != *then);
        let (replaced, gone): (Vec<_>, Vec<_>) = versions.partition(|(now, _)| now.is_some());
        self.profile.is_deleted.store(!gone.is_empty(), Relaxed);
        !replaced.is_empty() || self.profile.check_all_files().is_err()
    }
}

/// File metadata that changes whenever the content at a path does.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Version {
    inode: u64,
    bytes: u64,
    /// The ctime, which unlike the mtime cannot be restored by a copy.
    status_changed: (i64, i64),
}

impl Version {
    fn of(path: &Path) -> Option<Version> {
        path.metadata().ok().as_ref().map(Version::from)
    }
}

impl From<&Metadata> for Version {
    fn from(file: &Metadata) -> Version {
        Version { inode: file.ino(), bytes: file.len(), status_changed: (file.ctime(), file.ctime_nsec()) }
    }
}

/// Closes every profile that no query is reading, in all sessions.
pub(crate) fn close_idle_profiles() {
    let caches = Vec::from_iter(CACHES.lock().iter().filter_map(Weak::upgrade));
    caches.iter().for_each(|cache| cache.forget(|opened| Arc::strong_count(&opened.profile) == 1));
}

impl ProfileCache {
    pub fn new(options: SessionOptions, root: Option<Root>, compute_steps: ComputeSteps) -> Arc<ProfileCache> {
        let symbolizer = Arc::new(Symbolizer::new(options.symbols.clone()));
        let cache = ProfileCache::with_settings(Arc::new(Settings { options, symbolizer, root, compute_steps }));
        let mut all = CACHES.lock();
        all.retain(|cache| cache.strong_count() > 0);
        all.push(Arc::downgrade(&cache));
        cache
    }

    pub fn with_settings(settings: Arc<Settings>) -> Arc<ProfileCache> {
        Arc::new(ProfileCache { settings, slots: WeakCache::default(), recent: Mutex::default() })
    }

    pub fn options(&self) -> &SessionOptions {
        &self.settings.options
    }

    pub(super) fn slot(&self, place: &ProfilePath) -> Arc<Slot> {
        self.slots.get_or_insert(place.clone(), |_| Slot::default())
    }

    /// Returns the profile in `slot`, opening it if necessary. It stays cached unless `is_closed`.
    pub(super) fn open(
        &self,
        place: &ProfilePath,
        slot: &Arc<Slot>,
        is_closed: &AtomicBool,
    ) -> Result<Arc<Profile>, FileError> {
        let (asked, location) = (Instant::now(), place.location());
        let mut last_failure = slot.opening.lock();
        if let Some(profile) = slot.profile() {
            return Ok(profile);
        }
        // Queries that waited for an attempt share its failure, or each would wait for an S3 timeout in turn.
        if let Some((_, error)) = last_failure.as_ref().filter(|(failed, _)| *failed > asked) {
            return Err(error.clone());
        }
        let before = Version::of(&location);
        let file = match (&self.settings.root, &place.object) {
            (root, Some(version)) => {
                root.iter().try_for_each(|root| root.check(place)).and_then(|()| s3::fetch(&location, version))
            }
            (Some(root), None) => root.open(&location),
            (None, None) => PerfFile::open(&location).map_err(FileError::from),
        };
        let file = file.inspect_err(|error| *last_failure = Some((Instant::now(), error.clone())))?;
        let profile = self.profile(&place.name, &place.path, file);
        *slot.known.lock() =
            Known { profile: Arc::downgrade(&profile), summary: Some((before, profile.summary.clone())) };
        let mut versions = Vec::from_iter(profile.file().paths().map(Version::of));
        // Use the version from before opening, or a file replaced meanwhile would leave stale content cached.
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

    /// Evicts profiles whose files have grown, shrunk or been replaced, or whose binaries were overwritten.
    pub fn forget_changed_files(&self) {
        self.forget(Opened::is_changed);
    }

    fn forget(&self, is_unwanted: impl Fn(&Opened) -> bool) {
        let mut recent = self.recent.lock();
        let (unwanted, kept): (VecDeque<_>, _) = recent.drain(..).partition(is_unwanted);
        *recent = kept;
        drop(recent);
        for opened in unwanted {
            opened.slot.known.lock().profile = Weak::new();
        }
    }

    fn keep_open(&self, opened: Opened, is_closed: &AtomicBool) {
        let mut recent = self.recent.lock();
        // Check under the lock, so that a concurrent close is either seen here or finds the profile in `recent`.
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

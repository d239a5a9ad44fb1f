//! The profile cache: opens profiles on demand, and keeps only the most recent ones open.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use perfql_perfdata::{PerfFile, temporary_bytes};
use perfql_profile::FileError;
use perfql_symbols::{Symbolizer, WeakCache};

use super::open::{ComputeSteps, Settings, Summary};
use super::{Profile, ProfilePath, Root, s3};
use crate::heap::heap_bytes;
use crate::options::SessionOptions;

/// Profiles stay open until one of these three is reached, so that a command that scans a fleet several times fetches
/// and indexes it once. The heap is measured, because a file's size says little about its symbols and stacks.
const MOST_HEAP: usize = 1 << 30;
/// Added to that for each open profile. A small one and a query's rows of it take this much, however many there are.
const HEAP_OF_EACH: usize = 192 << 10;
const MOST_TEMPORARY_BYTES: usize = 8 << 30;
/// Each takes up to three of the 65,530 mappings that Linux allows by default.
const MOST_OPEN: usize = 16_384;
/// Measuring the heap takes longer than reading a small profile that is open.
const MEASURING_INTERVAL: Duration = Duration::from_millis(2);

/// The profiles that were used last stay open even then: up to so many, and so many bytes of files.
pub(crate) const KEPT_OPEN: usize = 32;
const KEPT_BYTES: u64 = 4 << 30;
/// Kept regardless of size, because a comparison reads each of its profiles several times.
const ALWAYS_KEPT: usize = 4;

static CACHES: Mutex<Vec<Weak<ProfileCache>>> = Mutex::new(Vec::new());

pub(crate) struct ProfileCache {
    settings: Arc<Settings>,
    /// Handles to one file share a slot, so the file stays open across listings and across a worker's queries.
    slots: WeakCache<ProfilePath, Slot>,
    open: Mutex<OpenProfiles>,
}

#[derive(Default)]
struct OpenProfiles {
    by_last_use: BTreeMap<u64, Opened>,
    uses: u64,
    /// When the limits were last checked, and whether one was reached.
    fullness: Option<(Instant, bool)>,
}

/// The cache entry for one file.
#[derive(Default)]
pub(super) struct Slot {
    known: Mutex<Known>,
    /// Its key in [`OpenProfiles::by_last_use`], whose lock guards it.
    last_use: AtomicU64,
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
        Arc::new(ProfileCache { settings, slots: WeakCache::default(), open: Mutex::default() })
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
            self.note_use(slot, None, is_closed);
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
            (None, None) => perfql_profile::open(&location),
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
        self.note_use(slot, Some(Opened { versions, bytes, profile: profile.clone(), slot: slot.clone() }), is_closed);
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
        let unwanted = Vec::from_iter(self.open.lock().by_last_use.extract_if(.., |_, opened| is_unwanted(opened)));
        for (_, opened) in unwanted {
            opened.slot.known.lock().profile = Weak::new();
        }
    }

    /// Keeps a profile open, and closes others if the cache is full. `new` is set if it has just been opened.
    fn note_use(&self, slot: &Slot, new: Option<Opened>, is_closed: &AtomicBool) {
        let mut open = self.open.lock();
        // Check under the lock, so that a concurrent close is either seen here or finds the profile in the list.
        if is_closed.load(Relaxed) {
            return;
        }
        let Some(opened) = open.by_last_use.remove(&slot.last_use.load(Relaxed)).into_iter().chain(new).last() else {
            return;
        };
        open.uses += 1;
        let now = open.uses;
        slot.last_use.store(now, Relaxed);
        open.by_last_use.insert(now, opened);
        let allowed = MOST_HEAP + HEAP_OF_EACH * open.by_last_use.len();
        let most_heap = self.options().memory_limit.map_or(allowed, |limit| allowed.min(limit / 2));
        let closed = if open.is_full(most_heap) { open.take_spare() } else { Vec::new() };
        // Unmapping is slow, so it happens outside the lock.
        drop(open);
        drop(closed);
    }
}

impl OpenProfiles {
    fn is_full(&mut self, most_heap: usize) -> bool {
        if self.by_last_use.len() <= ALWAYS_KEPT {
            return false;
        }
        self.fullness.take_if(|(checked, _)| checked.elapsed() > MEASURING_INTERVAL);
        let check = || heap_bytes().is_none_or(|bytes| bytes >= most_heap) || temporary_bytes() >= MOST_TEMPORARY_BYTES;
        self.fullness.get_or_insert_with(|| (Instant::now(), check())).1 || self.by_last_use.len() > MOST_OPEN
    }

    /// Takes out two for each use, so that the cache shrinks. They are the newest that need not be kept: scans go
    /// through a fleet in one order, so closing the oldest would close each profile just before it is needed again.
    fn take_spare(&mut self) -> Vec<Opened> {
        let mut bytes = 0;
        let spare = self.by_last_use.iter().rev().enumerate().skip_while(|(count, (_, opened))| {
            bytes += opened.bytes;
            *count < ALWAYS_KEPT || *count < KEPT_OPEN && bytes <= KEPT_BYTES
        });
        let spare = Vec::from_iter(spare.take(2).map(|(_, (&last_use, _))| last_use));
        spare.iter().filter_map(|last_use| self.by_last_use.remove(last_use)).collect()
    }
}

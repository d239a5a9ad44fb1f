//! Opening profiles on demand, and keeping only the recent ones open.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::SystemTime;

use perfql_perfdata::PerfFile;
use perfql_profile::FileError;
use perfql_symbols::{Symbolizer, WeakCache};

use super::open::{ComputeSteps, Settings};
use super::{Profile, ProfilePath, Root};
use crate::error::{Error, Result};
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

pub(crate) struct Library {
    settings: Arc<Settings>,
    /// Handles of one file share a slot, so that listing a folder again, or a worker's next query, finds it open.
    slots: WeakCache<ProfilePath, Slot>,
    /// Oldest first.
    recent: Mutex<VecDeque<Opened>>,
}

type Slot = Mutex<Weak<Profile>>;

struct Opened {
    profile: Arc<Profile>,
    versions: Vec<Option<(u64, SystemTime)>>,
    bytes: u64,
    slot: Arc<Slot>,
}

impl Opened {
    fn is_changed(&self) -> bool {
        // A file that is gone can still be read through its mapping.
        versions(self.profile.file()).iter().zip(&self.versions).any(|(now, then)| now.is_some() && now != then)
    }
}

fn versions(file: &PerfFile) -> Vec<Option<(u64, SystemTime)>> {
    let version =
        |path: &Path| path.metadata().ok().and_then(|metadata| Some((metadata.len(), metadata.modified().ok()?)));
    file.paths().map(version).collect()
}

/// The process's resident memory, without mapped files.
fn heap_bytes() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    Some(status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse::<usize>().ok()? << 10)
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Library {
    pub fn new(options: SessionOptions, root: Option<Root>, compute_steps: ComputeSteps) -> Arc<Library> {
        let symbolizer = Arc::new(Symbolizer::new(options.symbols.clone()));
        Library::with_settings(Arc::new(Settings { options, symbolizer, root, compute_steps }))
    }

    pub fn with_settings(settings: Arc<Settings>) -> Arc<Library> {
        Arc::new(Library { settings, slots: WeakCache::default(), recent: Mutex::default() })
    }

    pub fn options(&self) -> &SessionOptions {
        &self.settings.options
    }

    /// A handle that has read nothing yet.
    pub fn handle(self: &Arc<Self>, place: ProfilePath, on_error: OnError) -> Arc<ProfileHandle> {
        let slot = self.slots.get_or_insert(place.clone(), |_| Slot::default());
        Arc::new(ProfileHandle { place, on_error, library: self.clone(), held: None, slot, is_closed: false.into() })
    }

    /// A handle that keeps `profile` open, for data that cannot be read twice.
    pub fn hold(self: &Arc<Self>, profile: Arc<Profile>, on_error: OnError) -> Arc<ProfileHandle> {
        let place = ProfilePath::new(profile.name.clone(), profile.path.clone());
        let (library, slot) = (self.clone(), Arc::default());
        Arc::new(ProfileHandle { place, on_error, library, held: Some(profile), slot, is_closed: false.into() })
    }

    pub fn profile(&self, name: &str, path: &Path, file: PerfFile) -> Arc<Profile> {
        Arc::new(Profile::new(name, path, file, self.settings.clone()))
    }

    /// Closes profiles whose files have grown, shrunk or been replaced, so that they are read afresh.
    pub fn forget_changed_files(&self) {
        self.forget(Opened::is_changed);
    }

    fn forget(&self, is_unwanted: impl Fn(&Opened) -> bool) {
        let mut recent = lock(&self.recent);
        let (unwanted, kept): (VecDeque<_>, _) = recent.drain(..).partition(is_unwanted);
        *recent = kept;
        drop(recent);
        for opened in unwanted {
            *lock(&opened.slot) = Weak::new();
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

/// What a query does about a profile that cannot be read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OnError {
    /// Warns, and goes on without it.
    Skip,
    /// Fails with [`Error::Profile`].
    Message,
    /// Fails with [`Error::File`].
    File,
}

/// A profile's name and path, and the way to the open profile.
pub(crate) struct ProfileHandle {
    place: ProfilePath,
    on_error: OnError,
    library: Arc<Library>,
    held: Option<Arc<Profile>>,
    is_closed: AtomicBool,
    slot: Arc<Slot>,
}

impl ProfileHandle {
    pub fn name(&self) -> &str {
        &self.place.name
    }

    /// `None` for a pipe, which no other process can read.
    #[cfg(feature = "workers")]
    pub fn place(&self) -> Option<&ProfilePath> {
        self.held.is_none().then_some(&self.place)
    }

    pub fn may_skip(&self) -> bool {
        self.on_error == OnError::Skip
    }

    /// Stops keeping the profile open. A query that was planned before can still read it.
    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
        self.library.forget(|opened| Arc::ptr_eq(&opened.slot, &self.slot));
    }

    /// The error that a query gets if this profile cannot be read.
    pub fn error(&self, cause: FileError) -> Error {
        match self.on_error {
            OnError::File => Error::File(cause),
            OnError::Skip | OnError::Message => Error::Profile(cause.to_string()),
        }
    }

    /// The size of the recording on disk, or of a pipe's data. It reads no content.
    pub fn bytes(&self) -> u64 {
        if let Some(profile) = &self.held {
            return profile.file().main_len() as u64;
        }
        let location = self.place.location();
        match location.read_dir() {
            Ok(parts) => parts.filter_map(|part| Some(part.ok()?.metadata().ok()?.len())).sum(),
            Err(_) => location.metadata().map_or(0, |file| file.len()),
        }
    }

    pub fn if_open(&self) -> Option<Arc<Profile>> {
        self.held.clone().or_else(|| lock(&self.slot).upgrade())
    }

    pub fn get(self: &Arc<Self>) -> Result<Arc<Profile>, FileError> {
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
        let (versions, slot) = (versions(profile.file()), self.slot.clone());
        let bytes = versions.iter().flatten().map(|(bytes, _)| bytes).sum();
        self.library.keep_open(Opened { versions, bytes, profile: profile.clone(), slot }, &self.is_closed);
        Ok(profile)
    }
}

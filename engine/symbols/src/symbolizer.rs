//! The entry point: hands out objects and shares them between profiles.

use std::collections::HashMap;
use std::fmt;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::debuginfod::{Debuginfod, DownloadLimits};
use crate::kallsyms::{KallsymsFile, LIVE_KALLSYMS};
use crate::object::Object;
use crate::options::SymbolOptions;
use crate::spec::{ObjectSpec, Origin};

/// What all objects of one symbolizer share.
pub(crate) struct Sources {
    pub options: SymbolOptions,
    pub debuginfod: Debuginfod,
    pub kallsyms: WeakCache<PathBuf, KallsymsFile>,
    /// Held for good, because it is slow to read again.
    pub live_kallsyms: Arc<KallsymsFile>,
}

/// Makes [`Object`]s. One serves a whole session, from any number of threads.
pub struct Symbolizer {
    sources: Arc<Sources>,
    objects: WeakCache<(ObjectSpec, Origin), Object>,
}

impl Symbolizer {
    pub fn new(options: SymbolOptions) -> Self {
        Self::with_download_limits(options, DownloadLimits::default())
    }

    pub fn with_download_limits(options: SymbolOptions, limits: DownloadLimits) -> Self {
        let debuginfod = Debuginfod::new(&options, limits);
        let sources = Sources {
            options,
            debuginfod,
            kallsyms: WeakCache::default(),
            live_kallsyms: Arc::new(KallsymsFile::new(Path::new(LIVE_KALLSYMS))),
        };
        Self { sources: Arc::new(sources), objects: WeakCache::default() }
    }

    pub fn options(&self) -> &SymbolOptions {
        &self.sources.options
    }

    /// Does no I/O. Profiles that name one path and build id get the same object, which is freed
    /// when the last of them drops it.
    pub fn object(&self, spec: &ObjectSpec, origin: &Origin) -> Arc<Object> {
        self.objects.get_or_insert(spec.identity(origin), |(spec, origin)| {
            Object::new(spec.clone(), origin.clone(), self.sources.clone())
        })
    }
}

impl fmt::Debug for Symbolizer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Symbolizer").field(self.options()).finish()
    }
}

/// Shares values for as long as someone else holds them.
pub(crate) struct WeakCache<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K, V> Default for WeakCache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V> WeakCache<K, V> {
    /// `make` runs under the lock, so it must be quick.
    pub fn get_or_insert(&self, key: K, make: impl FnOnce(&K) -> V) -> Arc<V> {
        let mut values = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = values.get(&key).and_then(Weak::upgrade) {
            return value;
        }
        if values.len() == values.capacity() {
            values.retain(|_, value| value.strong_count() > 0);
            // Leave room, or a nearly full map would be swept on every insertion.
            let live = values.len();
            values.reserve(live);
        }
        let value = Arc::new(make(&key));
        values.insert(key, Arc::downgrade(&value));
        value
    }
}

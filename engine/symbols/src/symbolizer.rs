//! The entry point: hands out objects and shares them between profiles.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::debuginfod::{Debuginfod, DownloadSettings};
use crate::evidence::Evidence;
use crate::kallsyms::{KallsymsFile, LIVE_KALLSYMS};
use crate::kept::KeptObject;
use crate::object::{Kept, Object};
use crate::options::SymbolOptions;
use crate::sources::Sources;
use crate::spec::{ObjectSpec, Origin};
use crate::weak_cache::WeakCache;

/// Makes [`Object`]s. One serves a whole session, from any number of threads.
pub struct Symbolizer {
    sources: Arc<Sources>,
    /// The number is that of download timeouts, so that a profile opened after one asks the server again.
    objects: WeakCache<(ObjectSpec, Origin, Evidence, u64), Object>,
}

impl Symbolizer {
    /// If `options` name a cache or a server, downloads follow the `DEBUGINFOD_` variables.
    pub fn new(options: SymbolOptions) -> Self {
        let settings = usual_downloads(&options);
        Self::with_downloads(options, settings)
    }

    pub fn with_downloads(options: SymbolOptions, settings: DownloadSettings) -> Self {
        let debuginfod = Debuginfod::new(&options, settings);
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
        self.object_with(spec, origin, &Evidence::default())
    }

    /// As [`object`](Self::object), and only a file that fits `evidence` is used.
    pub fn object_with(&self, spec: &ObjectSpec, origin: &Origin, evidence: &Evidence) -> Arc<Object> {
        let (spec, origin) = spec.identity(origin);
        let Evidence { code, low_base, counts_from_base, .. } = *evidence;
        let only_code = Evidence { code, low_base, counts_from_base, ..Evidence::default() };
        let deciding = match &spec {
            ObjectSpec::File { build_id: Some(_), .. } => only_code,
            // A copy under symfs has an inode and a time of its own.
            ObjectSpec::File { .. } if self.options().symfs.is_some() && evidence.device.is_none() => only_code,
            // A runtime adds to its files, so each profile reads them anew.
            ObjectSpec::File { .. } | ObjectSpec::Jit { .. } => evidence.clone(),
            _ => Evidence { kallsyms: evidence.kallsyms.clone(), ..Evidence::default() },
        };
        let key = (spec, origin, deciding, self.sources.debuginfod.timeouts());
        let is_unchanged = |object: &Object| object.changed_file().is_none();
        self.objects.get_valid(key, is_unchanged, |(spec, origin, deciding, _)| {
            let evidence = Evidence { pids: evidence.pids.clone(), ..deciding.clone() };
            Object::new(spec.clone(), origin.clone(), evidence, self.sources.clone())
        })
    }

    /// As [`object_with`](Self::object_with), for an object whose answers the profile has kept.
    pub fn kept_object(
        &self,
        spec: &ObjectSpec,
        origin: &Origin,
        evidence: &Evidence,
        kept: Arc<KeptObject>,
    ) -> Arc<Object> {
        // A file's time shows nothing, because the profile was written again when the answers were kept.
        let is_live_trusted = self.options().symfs.is_some()
            || !matches!(spec, ObjectSpec::File { build_id: None, .. } | ObjectSpec::Jit { .. });
        let live = self.object_with(spec, origin, evidence);
        let object = Object::new(spec.clone(), Origin::default(), Evidence::default(), self.sources.clone());
        Arc::new(object.answering_from(Kept::new(kept, live, is_live_trusted)))
    }
}

fn usual_downloads(options: &SymbolOptions) -> DownloadSettings {
    let is_self_contained = options.build_id_cache.is_none() && options.debuginfod_urls.is_empty();
    if is_self_contained { DownloadSettings::default() } else { DownloadSettings::from_env() }
}

impl fmt::Debug for Symbolizer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Symbolizer").field(self.options()).finish()
    }
}

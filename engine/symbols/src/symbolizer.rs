//! The entry point: hands out objects and shares them between profiles.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::debuginfod::{Debuginfod, DownloadLimits};
use crate::evidence::Evidence;
use crate::kallsyms::{KallsymsFile, LIVE_KALLSYMS};
use crate::object::Object;
use crate::options::SymbolOptions;
use crate::sources::Sources;
use crate::spec::{ObjectSpec, Origin};
use crate::weak_cache::WeakCache;

/// Makes [`Object`]s. One serves a whole session, from any number of threads.
pub struct Symbolizer {
    sources: Arc<Sources>,
    objects: WeakCache<(ObjectSpec, Origin, Evidence), Object>,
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
        self.object_with(spec, origin, &Evidence::default())
    }

    /// As [`object`](Self::object), and only a file that fits `evidence` is used.
    pub fn object_with(&self, spec: &ObjectSpec, origin: &Origin, evidence: &Evidence) -> Arc<Object> {
        let (spec, origin) = spec.identity(origin);
        let only_code = Evidence { code: evidence.code, ..Evidence::default() };
        let deciding = match &spec {
            ObjectSpec::File { build_id: Some(_), .. } => only_code,
            // A copy under symfs has an inode and a time of its own.
            ObjectSpec::File { .. } if self.options().symfs.is_some() && evidence.device.is_none() => only_code,
            // A runtime adds to its files, so each profile reads them anew.
            ObjectSpec::File { .. } | ObjectSpec::Jit { .. } => evidence.clone(),
            _ => Evidence::default(),
        };
        self.objects.get_or_insert((spec, origin, deciding), |(spec, origin, deciding)| {
            let evidence = Evidence { pids: evidence.pids.clone(), ..deciding.clone() };
            Object::new(spec.clone(), origin.clone(), evidence, self.sources.clone())
        })
    }
}

impl fmt::Debug for Symbolizer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Symbolizer").field(self.options()).finish()
    }
}

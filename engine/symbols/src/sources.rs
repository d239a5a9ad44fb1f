//! Where the objects of one symbolizer look for files.

use std::path::PathBuf;
use std::sync::Arc;

use crate::debuginfod::Debuginfod;
use crate::kallsyms::KallsymsFile;
use crate::options::SymbolOptions;
use crate::weak_cache::WeakCache;

/// What all objects of one symbolizer share.
pub(crate) struct Sources {
    pub options: SymbolOptions,
    pub debuginfod: Debuginfod,
    pub kallsyms: WeakCache<PathBuf, KallsymsFile>,
    /// Held for good, because it is slow to read again.
    pub live_kallsyms: Arc<KallsymsFile>,
}

//! Where the user wants symbols to come from.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Where to look for symbols. The default reads no environment and uses no cache or network.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SymbolOptions {
    /// A folder that stands for the profiled machine's root. `DIR,flat` looks up base names only.
    pub symfs: Option<PathBuf>,
    /// A copy of the profiled machine's `/proc/kallsyms`.
    pub kallsyms: Option<PathBuf>,
    /// The profiled kernel's ELF file.
    pub vmlinux: Option<PathBuf>,
    /// perf's build-id cache.
    pub build_id_cache: Option<PathBuf>,
    /// debuginfod servers, asked in order for files that are not on this machine. As in `DEBUGINFOD_URLS`, a word
    /// such as `ima:enforcing` holds for the servers after it.
    pub debuginfod_urls: Vec<String>,
    pub announcer: Announcer,
}

/// Is given a note for the user before the first request to each debuginfod server.
#[derive(Clone, Copy, Debug, Default)]
pub struct Announcer(pub Option<fn(&str)>);

/// All announcers are equal, because the callback does not affect symbolization.
impl PartialEq for Announcer {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl SymbolOptions {
    /// Takes the cache from `PERF_BUILDID_DIR` or `~/.debug`, and servers from `DEBUGINFOD_URLS`.
    pub fn from_env() -> Self {
        let urls = env::var("DEBUGINFOD_URLS").unwrap_or_default();
        Self {
            build_id_cache: env::var_os("PERF_BUILDID_DIR")
                .filter(|folder| !folder.is_empty())
                .map(PathBuf::from)
                .or_else(|| Some(env::home_dir()?.join(".debug"))),
            debuginfod_urls: urls.split_whitespace().map(String::from).collect(),
            ..Self::default()
        }
    }

    /// The folder in a value of `symfs`, and whether it is flat.
    pub fn split_symfs(symfs: &Path) -> (&Path, bool) {
        let typed = symfs.as_os_str().as_bytes();
        let flat = typed.strip_suffix(b",flat");
        let folder = flat.or(typed.strip_suffix(b",hierarchy")).unwrap_or(typed);
        (Path::new(OsStr::from_bytes(folder)), flat.is_some())
    }

    fn root(&self) -> Option<(&Path, bool)> {
        self.symfs.as_deref().map(Self::split_symfs)
    }

    /// Where a path of the profiled machine is on this one.
    pub fn local_path(&self, path: &Path) -> PathBuf {
        match self.root() {
            None => path.to_owned(),
            Some((root, true)) => root.join(path.file_name().unwrap_or_default()),
            Some((root, false)) => join_under(root, path),
        }
    }

    /// The build-id caches to search: the one under symfs, then the user's.
    pub(crate) fn caches(&self) -> impl Iterator<Item = PathBuf> {
        let under_root = self.root().map(|(root, _)| root.join(".debug"));
        under_root.into_iter().chain(self.build_id_cache.clone())
    }
}

/// Like `Path::join`, but an absolute `path` also stays under `root`.
pub(crate) fn join_under(root: impl AsRef<Path>, path: &Path) -> PathBuf {
    root.as_ref().join(path.strip_prefix("/").unwrap_or(path))
}

//! Where tests find and keep files.

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};

/// A folder that is removed when dropped.
pub struct Scratch {
    path: PathBuf,
    _folder: tempfile::TempDir,
}

impl Scratch {
    pub fn new() -> Scratch {
        let folder = tempfile::Builder::new().prefix("perfql-test-").tempdir().unwrap();
        // The kernel records real paths.
        Scratch { path: folder.path().canonicalize().unwrap(), _folder: folder }
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }
}

impl Default for Scratch {
    fn default() -> Scratch {
        Scratch::new()
    }
}

impl Deref for Scratch {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

/// The root of the checkout.
pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A path in the folder that lies beside the checkout. Tests that need one are ignored by default.
pub(crate) fn shared(name: impl AsRef<Path>) -> PathBuf {
    let path = workspace().parent().unwrap().join("shared").join(name);
    assert!(path.exists(), "this test needs {}", path.display());
    path
}

/// Every public recording of the corpus.
pub fn corpus_files() -> Vec<PathBuf> {
    let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> =
        entries(shared("corpus")).flat_map(entries).filter(|path| !path.ends_with("LICENSE")).collect();
    files.sort();
    files
}

/// One recording of the corpus, such as `branch-4.14` or `linux-tracepoints/perf.data`.
pub fn corpus(name: &str) -> PathBuf {
    let is_named = |path: &PathBuf| path.ends_with(name) || path.ends_with(format!("perf.data.{name}"));
    corpus_files().into_iter().find(is_named).unwrap_or_else(|| panic!("the corpus has no {name}"))
}

/// A public file of another profiler, such as `jfrs/profiler-multichunk.jfr`.
pub fn public_formats(name: &str) -> PathBuf {
    shared("formats").join(name)
}

//! What a profile is called, and where it is.

use std::path::PathBuf;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ProfilePath {
    pub name: String,
    /// As the user gave it.
    pub path: PathBuf,
    /// What a relative `path` starts from, if that is not this process's working folder.
    pub base: PathBuf,
}

impl ProfilePath {
    pub fn new(name: String, path: PathBuf) -> ProfilePath {
        ProfilePath { name, path, base: PathBuf::new() }
    }

    pub fn location(&self) -> PathBuf {
        self.base.join(&self.path)
    }
}

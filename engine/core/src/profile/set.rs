//! The profiles that a session has open.

use std::sync::{Arc, PoisonError, RwLock};

use perfql_perfdata::PerfFile;
use rustc_hash::FxHashSet;

use super::source::Source;
use super::{Library, Profile, ProfileHandle};
use crate::error::Result;

pub(crate) struct ProfileSet {
    library: Arc<Library>,
    handles: RwLock<Vec<Arc<ProfileHandle>>>,
}

impl ProfileSet {
    pub fn new(library: Arc<Library>) -> ProfileSet {
        ProfileSet { library, handles: RwLock::default() }
    }

    /// A set of one profile that is already open.
    pub fn only(profile: &Arc<Profile>) -> ProfileSet {
        let library = Library::with_settings(profile.settings.clone());
        ProfileSet { handles: RwLock::new(vec![library.hold(profile.clone())]), library }
    }

    pub fn handles(&self) -> Vec<Arc<ProfileHandle>> {
        self.handles.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn forget_changed_files(&self) {
        self.library.forget_changed_files();
    }

    pub fn open(&self, argument: &str) -> Result<Vec<String>> {
        let library = &self.library;
        let added = match Source::parse(argument)? {
            Source::Stdin(name) => {
                let file = PerfFile::from_reader(std::io::stdin().lock(), "standard input".as_ref())?;
                vec![library.hold(library.profile(&name, "-".as_ref(), file))]
            }
            Source::One(name, path) if !path.is_file() && !path.is_dir() => {
                vec![library.hold(library.profile(&name, &path, PerfFile::open(&path)?))]
            }
            Source::One(name, path) => {
                let handle = library.handle(name, path, false);
                handle.get()?;
                vec![handle]
            }
            Source::Many(files) => {
                files.into_iter().map(|(name, path)| library.handle(name, path, !library.options().strict)).collect()
            }
        };
        let names: Vec<String> = added.iter().map(|handle| handle.name().to_owned()).collect();
        let replaced: FxHashSet<&str> = names.iter().map(String::as_str).collect();
        let mut handles = self.handles.write().unwrap_or_else(PoisonError::into_inner);
        handles.retain(|handle| !replaced.contains(handle.name()));
        handles.extend(added);
        Ok(names)
    }
}

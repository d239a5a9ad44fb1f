//! The profiles that a session has open.

use std::path::Path;
use std::sync::{Arc, Mutex};

use perfql_perfdata::PerfFile;
use perfql_profile::FileError;
use rustc_hash::{FxHashMap, FxHashSet};

use super::library::lock;
use super::source::{Source, no_profiles_in};
use super::{Library, OnError, Profile, ProfileHandle, ProfilePath};
use crate::error::{Error, Result};
use crate::warning::Warning;

pub(crate) struct ProfileSet {
    library: Arc<Library>,
    members: Mutex<Members>,
    watched: Mutex<Vec<Watched>>,
}

#[derive(Default)]
struct Members {
    handles: Vec<Arc<ProfileHandle>>,
    by_name: FxHashMap<String, Arc<ProfileHandle>>,
}

/// A folder or glob that is listed again for each query.
struct Watched {
    argument: String,
    listed: Vec<ProfilePath>,
}

impl Members {
    /// Gives those that were there.
    fn remove<'a>(&mut self, names: impl Iterator<Item = &'a str>) -> Vec<Arc<ProfileHandle>> {
        let removed = Vec::from_iter(names.filter_map(|name| self.by_name.remove(name)));
        if !removed.is_empty() {
            self.handles.retain(|handle| self.by_name.contains_key(handle.name()));
        }
        removed
    }

    /// Replaces profiles of the same names.
    fn add(&mut self, added: Vec<Arc<ProfileHandle>>) {
        self.remove(added.iter().map(|handle| handle.name()));
        self.by_name.extend(added.iter().map(|handle| (handle.name().to_owned(), handle.clone())));
        self.handles.extend(added);
    }
}

/// Callers of `open` and `watch` match on [`Error::Profile`].
fn message_only(error: FileError) -> Error {
    Error::Profile(error.to_string())
}

impl ProfileSet {
    pub fn new(library: Arc<Library>) -> ProfileSet {
        ProfileSet { library, members: Mutex::default(), watched: Mutex::default() }
    }

    /// A set of one profile that is already open.
    pub fn only(profile: &Arc<Profile>) -> ProfileSet {
        let set = ProfileSet::new(Library::with_settings(profile.settings.clone()));
        lock(&set.members).add(vec![ProfileHandle::holding(&set.library, profile.clone(), OnError::Message)]);
        set
    }

    pub fn handles(&self) -> Vec<Arc<ProfileHandle>> {
        lock(&self.members).handles.clone()
    }

    pub fn named(&self, name: &str) -> Option<Arc<ProfileHandle>> {
        lock(&self.members).by_name.get(name).cloned()
    }

    /// Catches up with files that have changed, and with watched folders. It warns of those that cannot be listed.
    pub fn refresh(&self) -> Vec<Warning> {
        self.library.forget_changed_files();
        let mut warnings = Vec::new();
        for Watched { argument, listed } in lock(&self.watched).iter_mut() {
            let now = match Source::parse(argument) {
                Ok(Source::Many(now)) => now,
                Ok(Source::One(object)) if object.object.is_some() => vec![object],
                // The folder is gone, which scans will say of each of its files.
                Ok(_) => continue,
                Err(error) => {
                    let message = format!("{error} (its last listing is used)");
                    warnings.push(Warning { kind: "stale_listing".into(), profile: None, message });
                    continue;
                }
            };
            if now != *listed {
                let (before, after) = (FxHashSet::from_iter(&*listed), FxHashSet::from_iter(&now));
                let added = Vec::from_iter(now.iter().filter(|place| !before.contains(place)).cloned());
                let mut members = lock(&self.members);
                let gone = members.remove(before.difference(&after).map(|place| place.name.as_str()));
                members.add(self.lazy_handles(&added, OnError::Message));
                drop(members);
                // A deleted file takes room on its disk for as long as it is mapped.
                gone.iter().for_each(|handle| handle.close());
                *listed = now;
            }
        }
        warnings
    }

    fn lazy_handles(&self, places: &[ProfilePath], if_strict: OnError) -> Vec<Arc<ProfileHandle>> {
        let on_error = if self.library.options().strict { if_strict } else { OnError::Skip };
        places.iter().map(|place| ProfileHandle::new(&self.library, place.clone(), on_error)).collect()
    }

    pub fn watch(&self, argument: &str) -> Result<()> {
        let listed = match Source::parse(argument).map_err(message_only)? {
            Source::Many(listed) => listed,
            Source::One(object) if object.object.is_some() => vec![object],
            source => return self.add(source, argument.as_ref(), OnError::Message).map(drop).map_err(message_only),
        };
        lock(&self.members).add(self.lazy_handles(&listed, OnError::Message));
        lock(&self.watched).push(Watched { argument: argument.into(), listed });
        Ok(())
    }

    pub fn open(&self, argument: &str) -> Result<Vec<String>> {
        Source::parse(argument)
            .and_then(|source| self.add(source, argument.as_ref(), OnError::Message))
            .map_err(message_only)
    }

    pub fn open_path(&self, path: &Path) -> Result<Vec<String>> {
        Ok(self.add(Source::of_path(path)?, path, OnError::File)?)
    }

    /// Whether a profile had that name.
    pub fn close(&self, name: &str) -> bool {
        let removed = lock(&self.members).remove([name].into_iter()).pop();
        removed.inspect(|handle| handle.close()).is_some()
    }

    /// `given` is the source as the user wrote it.
    fn add(&self, source: Source, given: &Path, on_error: OnError) -> Result<Vec<String>, FileError> {
        let library = &self.library;
        let added = match source {
            Source::Stdin(name) => {
                let file = PerfFile::from_reader(std::io::stdin().lock(), "standard input".as_ref())?;
                vec![ProfileHandle::holding(library, library.profile(&name, "-".as_ref(), file), on_error)]
            }
            Source::One(ProfilePath { name, path, object: None, .. }) if !path.is_file() && !path.is_dir() => {
                vec![ProfileHandle::holding(library, library.profile(&name, &path, PerfFile::open(&path)?), on_error)]
            }
            Source::One(place) => {
                let handle = ProfileHandle::new(library, place, on_error);
                handle.get()?;
                vec![handle]
            }
            Source::Many(places) if places.is_empty() => return Err(no_profiles_in(given)),
            Source::Many(places) => self.lazy_handles(&places, on_error),
        };
        let names = added.iter().map(|handle| handle.name().to_owned()).collect();
        lock(&self.members).add(added);
        Ok(names)
    }
}

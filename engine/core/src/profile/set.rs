//! The profiles that a session has open.

use std::path::Path;
use std::sync::{Arc, Mutex};

use perfql_perfdata::PerfFile;
use perfql_profile::{FileError, FileErrorKind};
use rustc_hash::FxHashSet;

use super::library::lock;
use super::source::Source;
use super::{Library, OnError, Profile, ProfileHandle, ProfilePath};
use crate::error::{Error, Result};

pub(crate) struct ProfileSet {
    library: Arc<Library>,
    members: Mutex<Members>,
    watched: Mutex<Vec<Watched>>,
}

#[derive(Default)]
struct Members {
    handles: Vec<Arc<ProfileHandle>>,
    names: FxHashSet<String>,
}

/// A folder or glob that is listed again for each query.
struct Watched {
    argument: String,
    listed: Vec<ProfilePath>,
}

impl Members {
    fn remove<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        if names.filter(|name| self.names.remove(*name)).count() > 0 {
            self.handles.retain(|handle| self.names.contains(handle.name()));
        }
    }

    /// Replaces profiles of the same names.
    fn add(&mut self, added: Vec<Arc<ProfileHandle>>) {
        self.remove(added.iter().map(|handle| handle.name()));
        self.names.extend(added.iter().map(|handle| handle.name().to_owned()));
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
        lock(&set.members).add(vec![set.library.hold(profile.clone(), OnError::Message)]);
        set
    }

    pub fn handles(&self) -> Vec<Arc<ProfileHandle>> {
        lock(&self.members).handles.clone()
    }

    /// Catches up with the disk: files that have changed, and watched folders.
    pub fn refresh(&self) {
        self.library.forget_changed_files();
        for Watched { argument, listed } in lock(&self.watched).iter_mut() {
            // If the folder cannot be listed, scans will say so of each of its files.
            if let Ok(Source::Many(now)) = Source::parse(argument)
                && now != *listed
            {
                let (handles, mut members) = (self.lazy_handles(&now, OnError::Message), lock(&self.members));
                members.remove(listed.iter().map(|place| place.name.as_str()));
                members.add(handles);
                *listed = now;
            }
        }
    }

    fn lazy_handles(&self, places: &[ProfilePath], if_strict: OnError) -> Vec<Arc<ProfileHandle>> {
        let on_error = if self.library.options().strict { if_strict } else { OnError::Skip };
        places.iter().map(|place| self.library.handle(place.clone(), on_error)).collect()
    }

    pub fn watch(&self, argument: &str) -> Result<()> {
        let Source::Many(listed) = Source::parse(argument).map_err(message_only)? else {
            return self.open(argument).map(drop);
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
        let mut members = lock(&self.members);
        let handle = members.handles.iter().find(|handle| handle.name() == name).cloned();
        members.remove([name].into_iter());
        drop(members);
        handle.inspect(|handle| handle.close()).is_some()
    }

    /// `given` is the source as the user wrote it.
    fn add(&self, source: Source, given: &Path, on_error: OnError) -> Result<Vec<String>, FileError> {
        let library = &self.library;
        let added = match source {
            Source::Stdin(name) => {
                let file = PerfFile::from_reader(std::io::stdin().lock(), "standard input".as_ref())?;
                vec![library.hold(library.profile(&name, "-".as_ref(), file), on_error)]
            }
            Source::One(ProfilePath { name, path, .. }) if !path.is_file() && !path.is_dir() => {
                vec![library.hold(library.profile(&name, &path, PerfFile::open(&path)?), on_error)]
            }
            Source::One(place) => {
                let handle = library.handle(place, on_error);
                handle.get()?;
                vec![handle]
            }
            Source::Many(places) if places.is_empty() => {
                return Err(FileError::new(
                    FileErrorKind::Empty,
                    given,
                    format!(
                        "{}: no profile is there; name a perf.data file, or a folder or glob that has some",
                        given.display()
                    ),
                ));
            }
            Source::Many(places) => self.lazy_handles(&places, on_error),
        };
        let names = added.iter().map(|handle| handle.name().to_owned()).collect();
        lock(&self.members).add(added);
        Ok(names)
    }
}

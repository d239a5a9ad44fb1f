//! The profiles that a session has open.

use std::sync::{Arc, Mutex};

use perfql_perfdata::PerfFile;
use rustc_hash::FxHashSet;

use super::library::lock;
use super::source::Source;
use super::{Library, Place, Profile, ProfileHandle};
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
    listed: Vec<Place>,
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

impl ProfileSet {
    pub fn new(library: Arc<Library>) -> ProfileSet {
        ProfileSet { library, members: Mutex::default(), watched: Mutex::default() }
    }

    /// A set of one profile that is already open.
    pub fn only(profile: &Arc<Profile>) -> ProfileSet {
        let set = ProfileSet::new(Library::with_settings(profile.settings.clone()));
        lock(&set.members).add(vec![set.library.hold(profile.clone())]);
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
                let (handles, mut members) = (self.lazy_handles(&now), lock(&self.members));
                members.remove(listed.iter().map(|place| place.name.as_str()));
                members.add(handles);
                *listed = now;
            }
        }
    }

    fn lazy_handles(&self, places: &[Place]) -> Vec<Arc<ProfileHandle>> {
        places.iter().map(|place| self.library.handle(place.clone(), !self.library.options().strict)).collect()
    }

    pub fn watch(&self, argument: &str) -> Result<()> {
        let Source::Many(listed) = Source::parse(argument)? else { return self.open(argument).map(drop) };
        lock(&self.members).add(self.lazy_handles(&listed));
        lock(&self.watched).push(Watched { argument: argument.into(), listed });
        Ok(())
    }

    pub fn open(&self, argument: &str) -> Result<Vec<String>> {
        let library = &self.library;
        let added = match Source::parse(argument)? {
            Source::Stdin(name) => {
                let file = PerfFile::from_reader(std::io::stdin().lock(), "standard input".as_ref())?;
                vec![library.hold(library.profile(&name, "-".as_ref(), file))]
            }
            Source::One(Place { name, path, .. }) if !path.is_file() && !path.is_dir() => {
                vec![library.hold(library.profile(&name, &path, PerfFile::open(&path)?))]
            }
            Source::One(place) => {
                let handle = library.handle(place, false);
                handle.get()?;
                vec![handle]
            }
            Source::Many(places) if places.is_empty() => {
                return Err(Error::Profile(format!(
                    "{argument}: no profile is there; name a perf.data file, or a folder or glob that has some"
                )));
            }
            Source::Many(places) => self.lazy_handles(&places),
        };
        let names = added.iter().map(|handle| handle.name().to_owned()).collect();
        lock(&self.members).add(added);
        Ok(names)
    }
}

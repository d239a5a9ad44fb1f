//! The profiles that a session has open.

use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use perfql_profile::FileError;
use rustc_hash::{FxHashMap, FxHashSet};

use super::blocking::unblock;
use super::handle::Skips;
use super::source::{Source, is_named, is_remote, no_profiles_in, places_once};
use super::twins::Twins;
use super::watched::Watched;
use super::{Profile, ProfileCache, ProfileHandle, ProfilePath};
use crate::error::Result;
use crate::options::SessionOptions;
use crate::warning::Warning;

pub(crate) struct ProfileSet {
    cache: Arc<ProfileCache>,
    members: Mutex<Members>,
    watched: Mutex<Vec<Arc<Watched>>>,
}

#[derive(Default)]
struct Members {
    handles: Vec<Arc<ProfileHandle>>,
    by_name: FxHashMap<String, Arc<ProfileHandle>>,
}

impl Members {
    /// Removes profiles by name, and returns the handles that were present.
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

impl ProfileSet {
    pub fn new(cache: Arc<ProfileCache>) -> ProfileSet {
        ProfileSet { cache, members: Mutex::default(), watched: Mutex::default() }
    }

    /// A set of one profile that is already open.
    pub fn only(profile: &Arc<Profile>) -> ProfileSet {
        let set = ProfileSet::new(ProfileCache::with_settings(profile.settings.clone()));
        set.members.lock().add(vec![ProfileHandle::holding(&set.cache, profile.clone())]);
        set
    }

    pub fn options(&self) -> &SessionOptions {
        self.cache.options()
    }

    pub fn handles(&self) -> Vec<Arc<ProfileHandle>> {
        self.members.lock().handles.clone()
    }

    pub fn named(&self, name: &str) -> Option<Arc<ProfileHandle>> {
        self.members.lock().by_name.get(name).cloned()
    }

    /// Evicts changed files and lists watched sources again. `may_read` tells whether the query may read a profile
    /// whose name has a given prefix. Only then is S3 listed, or a failed listing treated as an error.
    pub async fn refresh(self: &Arc<Self>, may_read: &(dyn Fn(&str) -> bool + Sync)) -> Result<Vec<Warning>> {
        self.cache.forget_changed_files();
        let (all, mut warnings) = (self.watched.lock().clone(), Vec::new());
        let is_needed = |watched: &Watched| watched.name_prefixes().any(may_read);
        for watched in all {
            if watched.is_remote() && !is_needed(&watched) {
                continue;
            }
            let (set, source) = (self.clone(), watched.clone());
            match unblock(move || set.list(&source)).await? {
                Err(error) if is_needed(&watched) && self.cache.options().skips_unreadable => {
                    let message = format!("{error} (its last listing is used)");
                    warnings.push(Warning { kind: "stale_listing".into(), profile: None, message });
                }
                Err(error) if is_needed(&watched) => return Err(error.into()),
                _ => {}
            }
        }
        Ok(warnings)
    }

    fn list(&self, watched: &Watched) -> Result<(), FileError> {
        watched.list(&self.cache, |last, now| {
            let (before, after) = (FxHashSet::from_iter(last), FxHashSet::from_iter(now));
            let added = Vec::from_iter(now.iter().filter(|place| !before.contains(place)).cloned());
            let mut members = self.members.lock();
            let gone = members.remove(before.difference(&after).map(|place| place.name.as_str()));
            members.add(self.lazy_handles(added));
            drop(members);
            // Close them, because a deleted file uses disk space for as long as it is mapped.
            gone.iter().for_each(|handle| handle.close());
        })
    }

    fn lazy_handles(&self, places: Vec<ProfilePath>) -> Vec<Arc<ProfileHandle>> {
        let options = self.cache.options();
        let skips = match (options.strict, options.skips_unreadable) {
            (true, _) => Skips::Nothing,
            (false, false) => Skips::NonProfiles,
            (false, true) => Skips::Unreadable,
        };
        places.into_iter().map(|place| ProfileHandle::listed(&self.cache, place, skips)).collect()
    }

    pub fn watch_all(&self, arguments: &[&str]) -> Result<()> {
        let (mut files, mut folders, mut groups) = (Vec::new(), Vec::new(), Vec::new());
        for &argument in arguments {
            match (!is_remote(argument)).then(|| Source::parse(argument)).transpose()? {
                Some(Source::Stdin(_) | Source::One(_)) => files.push(argument),
                Some(Source::Many(_)) if !is_named(argument) => folders.push(argument.to_owned()),
                _ => groups.push(vec![argument.to_owned()]),
            }
        }
        self.open_all(&files)?;
        for group in [folders].into_iter().chain(groups).filter(|group| !group.is_empty()) {
            let watched = Arc::new(Watched::new(group));
            self.list(&watched)?;
            self.watched.lock().push(watched);
        }
        Ok(())
    }

    pub fn open_all(&self, arguments: &[&str]) -> Result<Vec<String>> {
        let sources: Vec<_> = arguments.iter().map(|argument| Source::parse(argument)).try_collect()?;
        let unnamed = sources.iter().zip(arguments).filter(|(_, argument)| !is_named(argument));
        let counted = self.each_run_once(unnamed.map(|(source, _)| source))?;
        let mut names = Vec::new();
        for (source, argument) in sources.into_iter().zip(arguments) {
            let own = is_named(argument).then(|| self.each_run_once([&source].into_iter())).transpose()?;
            names.extend(self.add(source, own.as_ref().unwrap_or(&counted), argument.as_ref())?);
        }
        Ok(names.into_iter().unique().collect())
    }

    pub fn open_path(&self, path: &Path) -> Result<Vec<String>> {
        let source = Source::of_path(path)?;
        let counted = self.each_run_once([&source].into_iter())?;
        Ok(self.add(source, &counted, path)?)
    }

    fn each_run_once<'a>(
        &self,
        sources: impl Iterator<Item = &'a Source>,
    ) -> Result<FxHashSet<ProfilePath>, FileError> {
        let mut places = places_once(sources.map(|source| source.clone().into_places()).collect());
        Twins::default().leave_out(&mut places, &self.cache)?;
        Ok(places.into_iter().collect())
    }

    /// Closes a profile. Returns false if none had that name.
    pub fn close(&self, name: &str) -> bool {
        let removed = self.members.lock().remove([name].into_iter()).pop();
        removed.inspect(|handle| handle.close()).is_some()
    }

    /// Adds the profiles of `source` that are in `counted`. `given` is the source as the user wrote it.
    fn add(&self, source: Source, counted: &FxHashSet<ProfilePath>, given: &Path) -> Result<Vec<String>, FileError> {
        let cache = &self.cache;
        let added = match source {
            Source::Stdin(name) => {
                let file = perfql_profile::read(std::io::stdin().lock(), "standard input".as_ref())?;
                vec![ProfileHandle::holding(cache, cache.profile(&name, "-".as_ref(), file))]
            }
            Source::One(place) if !counted.contains(&place) => Vec::new(),
            Source::One(ProfilePath { name, path, object: None, .. }) if !path.is_file() && !path.is_dir() => {
                vec![ProfileHandle::holding(cache, cache.profile(&name, &path, perfql_profile::open(&path)?))]
            }
            Source::One(place) => {
                let handle = ProfileHandle::new(cache, place);
                handle.get()?;
                vec![handle]
            }
            Source::Many(places) if places.is_empty() => return Err(no_profiles_in(given)),
            Source::Many(mut places) => {
                places.retain(|place| counted.contains(place));
                self.lazy_handles(places)
            }
        };
        let names = added.iter().map(|handle| handle.name().to_owned()).collect();
        self.members.lock().add(added);
        Ok(names)
    }
}

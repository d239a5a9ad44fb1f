//! Folders, globs and prefixes that are listed again for each query.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use perfql_profile::FileError;

use super::cache::ProfileCache;
use super::listing::cannot_list;
use super::path::ProfilePath;
use super::source::{Source, is_remote, name_prefix, places_once};
use super::twins::Twins;

/// Watched sources that are deduplicated together: a single S3 source, or any number of local ones.
pub(super) struct Watched {
    arguments: Vec<String>,
    twins: Twins,
    /// The last listing, and when it began.
    listed: Mutex<(Instant, Vec<ProfilePath>)>,
}

impl Watched {
    pub fn new(arguments: Vec<String>) -> Watched {
        Watched { arguments, twins: Twins::default(), listed: Mutex::new((Instant::now(), Vec::new())) }
    }

    pub fn is_remote(&self) -> bool {
        self.arguments.iter().any(|argument| is_remote(argument))
    }

    /// Every profile name from these sources starts with one of these prefixes.
    pub fn name_prefixes(&self) -> impl Iterator<Item = &str> {
        self.arguments.iter().map(|argument| name_prefix(argument))
    }

    /// Lists the sources, and calls `change` with the old and new listings if they differ. It lists without a lock.
    pub fn list(
        &self,
        cache: &Arc<ProfileCache>,
        change: impl FnOnce(&[ProfilePath], &[ProfilePath]),
    ) -> Result<(), FileError> {
        let start = Instant::now();
        let list = |argument: &String| match Source::parse(argument)? {
            // The folder is gone, or a file has taken its place.
            Source::One(place) if place.object.is_none() => match place.location().metadata() {
                Ok(_) => Ok(vec![place]),
                Err(cause) => Err(cannot_list(&place.path, &cause)),
            },
            source => Ok(source.into_places()),
        };
        let mut now = places_once(self.arguments.iter().map(list).collect::<Result<_, FileError>>()?);
        self.twins.leave_out(&mut now, cache)?;
        let mut listed = self.listed.lock();
        // A slow listing must not undo one that began later.
        if start >= listed.0 {
            if now != listed.1 {
                change(&listed.1, &now);
            }
            *listed = (start, now);
        }
        Ok(())
    }
}

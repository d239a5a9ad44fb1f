//! Downloads files by build id from the debuginfod servers that the user named.

mod cache;
mod server;
mod settings;
mod transfer;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use cache::CacheEntry;
use server::Server;
pub use settings::{DownloadLimits, DownloadSettings};
use tempfile::NamedTempFile;
use transfer::Failure;

use crate::build_id::BuildId;
use crate::elf::Elf;
use crate::matching::{open_matching, require_id};
use crate::options::{Announcer, SymbolOptions};
use crate::problem::ProblemKind;

/// After a timeout, a server rests for this many times as long as it was waited for.
const REST_FACTOR: u32 = 4;

#[derive(Clone, Copy)]
pub(crate) enum Artifact {
    Executable,
    DebugInfo,
}

pub(crate) struct Debuginfod {
    servers: Vec<Server>,
    settings: DownloadSettings,
    announcer: Announcer,
    /// Where perfql 0.1.0 kept its downloads. It is only read.
    old_cache: Option<PathBuf>,
    timeouts: AtomicU64,
}

impl Debuginfod {
    pub fn new(options: &SymbolOptions, settings: DownloadSettings) -> Self {
        Self {
            servers: Server::all(&options.debuginfod_urls),
            announcer: options.announcer,
            settings,
            old_cache: options.build_id_cache.as_ref().map(|cache| cache.join(".debuginfod")),
            timeouts: AtomicU64::new(0),
        }
    }

    pub fn has_servers(&self) -> bool {
        !self.servers.is_empty()
    }

    /// How often a server has been too slow. What was loaded before the last time may lack a file that it has.
    pub fn timeouts(&self) -> u64 {
        self.timeouts.load(Ordering::Relaxed)
    }

    /// The error says what went wrong with the last server, or is `None` if there is no server.
    pub fn fetch(&self, id: &BuildId, artifact: Artifact) -> Result<Elf, Option<String>> {
        let name = match artifact {
            Artifact::Executable => "executable",
            Artifact::DebugInfo => "debuginfo",
        };
        let [shared, unverified] = [&self.settings.cache, &self.settings.unverified_cache]
            .map(|cache| cache.as_ref().map(|cache| CacheEntry::new(cache, &id.to_string(), name)));
        let old = self.old_cache.iter().map(|cache| cache.join(format!("{id}.{name}")));
        let mut cached = shared.iter().chain(&unverified).map(|entry| entry.path.clone()).chain(old);
        if let Some(file) = cached.find_map(|path| open_matching(&path, id).ok()) {
            return Ok(file);
        }
        let (resource, is_known_miss) =
            (format!("buildid/{id}/{name}"), shared.as_ref().is_some_and(CacheEntry::is_recent_miss));
        let has_remote = self.servers.iter().any(|server| server.folder.is_none());
        let (mut last_failure, mut is_miss) = (None, has_remote && !is_known_miss);
        for server in &self.servers {
            let outcome = match &server.folder {
                Some(folder) => read_local(&folder.join(&resource), id),
                None if is_known_miss => Err(Failure::NotFound),
                None => self.ask(server, &resource, id, if server.must_sign { &unverified } else { &shared }.as_ref()),
            };
            let Err(failure) = &outcome else { return outcome.map_err(|_| None) };
            is_miss &= matches!(failure, Failure::NotFound);
            last_failure = Some(format!("debuginfod server {}, {resource}: {failure}", server.name()));
        }
        shared.filter(|_| is_miss).inspect(CacheEntry::note_miss);
        Err(last_failure)
    }

    fn ask(&self, server: &Server, resource: &str, id: &BuildId, entry: Option<&CacheEntry>) -> Result<Elf, Failure> {
        server.announce(self.announcer);
        let (started, rest) = (Instant::now(), || server.rests_until.lock());
        if rest().is_some_and(|end| started < end) {
            return Err(Failure::Timeout);
        }
        // A cache that cannot be written only costs another download next time.
        let file = entry.and_then(|entry| entry.draft().ok()).map_or_else(NamedTempFile::new, Ok)?;
        let outcome = transfer::download(format!("{}/{resource}", server.url), &self.settings, file.as_file());
        if let Err(Failure::Timeout) = outcome {
            *rest() = Some(Instant::now() + REST_FACTOR * started.elapsed());
            self.timeouts.fetch_add(1, Ordering::Relaxed);
        }
        outcome?;
        let elf = Elf::from_file(Path::new(resource), file.as_file())
            .and_then(|elf| require_id(elf, id))
            .and_then(|elf| elf.damage.clone().map_or(Ok(elf), Err))
            .map_err(|problem| Failure::Other(problem.reason))?;
        drop(entry.map(|entry| file.persist(&entry.path)));
        Ok(elf)
    }
}

/// A file of a `file://` server is read in place.
fn read_local(path: &Path, id: &BuildId) -> Result<Elf, Failure> {
    let file = open_matching(path, id).and_then(|file| file.damage.clone().map_or(Ok(file), Err));
    file.map_err(|problem| match problem.kind {
        ProblemKind::Missing => Failure::NotFound,
        _ => Failure::Other(problem.reason),
    })
}

//! Turns the jobs that a worker receives into local scans, confined to its root.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use datafusion::common::{DataFusionError, Result};
use parking_lot::Mutex;
use perfql_symbols::SymbolOptions;

use super::job::{Job, Reading};
use super::scans::TaskScanExec;
use crate::error::Error;
use crate::options::SessionOptions;
use crate::profile::{ProfileCache, ProfileHandle, ProfilePath, Root};
use crate::scan::ScanExec;

/// How many profile caches a worker keeps. Each distinct set of options needs its own.
const KEPT_CACHES: usize = 4;

pub(super) struct Host {
    root: Root,
    options: SessionOptions,
    /// Most recently used first.
    caches: Mutex<VecDeque<Arc<ProfileCache>>>,
    /// Keyed by job id. Tasks that split a profile share a scan, so that they see the same version of the file.
    scans: Mutex<HashMap<u128, Weak<ScanExec>>>,
}

impl Host {
    pub fn new(root: Root, options: SessionOptions) -> Host {
        Host { root, options, caches: Mutex::default(), scans: Mutex::default() }
    }

    pub fn task(&self, job: Job, partition: usize) -> Result<TaskScanExec> {
        let mut scans = self.scans.lock();
        scans.retain(|_, scan| scan.strong_count() > 0);
        let scan = match scans.get(&job.id).and_then(Weak::upgrade) {
            Some(scan) => scan,
            None => Arc::new(self.scan(&job)?),
        };
        scans.insert(job.id, Arc::downgrade(&scan));
        TaskScanExec::new(Arc::new(job), &scan, partition)
    }

    fn scan(&self, job: &Job) -> Result<ScanExec> {
        let cache = self.cache(&job.reading)?;
        cache.forget_changed_files();
        let mut profiles = Vec::new();
        for entry in &job.profiles {
            let place = ProfilePath {
                name: entry.name.clone(),
                path: entry.path.clone().into(),
                base: job.base.clone().into(),
                object: entry.object.clone(),
            };
            // Opening checks the root too, but would skip a file from a folder instead of failing the query.
            self.root.check(&place).map_err(Error::File)?;
            profiles.push(ProfileHandle::listed(&cache, place, entry.skips));
        }
        ScanExec::new(job.plan.clone(), profiles, job.partitions.max(1))
    }

    fn cache(&self, reading: &Reading) -> Result<Arc<ProfileCache>> {
        let mut options = self.options.clone();
        options.parallelism_rule = reading.parallelism_rule.parse().map_err(DataFusionError::Execution)?;
        options.parallelism_of = reading.parallelism_of;
        self.take_path(&mut options.symbols.symfs, &reading.symfs)?;
        self.take_path(&mut options.symbols.kallsyms, &reading.kallsyms)?;
        self.take_path(&mut options.symbols.vmlinux, &reading.vmlinux)?;
        let mut caches = self.caches.lock();
        let known = caches.iter().position(|cache| *cache.options() == options);
        let known = known.and_then(|index| caches.remove(index));
        let cache =
            known.unwrap_or_else(|| ProfileCache::new(options, Some(self.root.clone()), crate::shipped_steps::compute));
        caches.truncate(KEPT_CACHES - 1);
        caches.push_front(cache.clone());
        Ok(cache)
    }

    /// Replaces `own` with the symbol path that the coordinator `asked` for, which must be inside the root.
    fn take_path(&self, own: &mut Option<PathBuf>, asked: &Option<PathBuf>) -> Result<()> {
        if let Some(path) = asked.as_ref().filter(|_| asked != own) {
            // Also check the path without its `,LAYOUT` suffix, since that is where symbols are read from.
            [SymbolOptions::split_symfs(path).0, path]
                .into_iter()
                .try_for_each(|path| self.root.check_file(path))
                .map_err(Error::File)?;
            own.clone_from(asked);
        }
        Ok(())
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.root.fmt(out)
    }
}

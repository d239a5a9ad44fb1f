//! Profiles in S3 and S3-compatible stores.

mod bucket;
mod download;
mod environment;
mod shared_files;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use bucket::Bucket;
use download::Download;
use parking_lot::Mutex;
use perfql_perfdata::PerfFile;
use perfql_profile::{FileError, FileErrorKind};
use tokio::runtime::{Builder, Runtime};

use super::listing::{ShellGlob, WILDCARDS};
use super::path::{ObjectVersion, ProfilePath, S3_SCHEME};

/// Lists the object with exactly this key, or else the profiles under the prefix or matching the glob.
pub(super) fn list(url: &str) -> Result<Vec<ProfilePath>, FileError> {
    let (bucket_name, key) = split(url);
    let glob = key.contains(WILDCARDS).then(|| ShellGlob::new(key, url.as_ref())).transpose()?;
    let folder = match key.split_once(WILDCARDS) {
        Some((plain, _)) => plain[..plain.rfind('/').map_or(0, |slash| slash + 1)].to_owned(),
        None if key.is_empty() || key.ends_with('/') => key.to_owned(),
        None => format!("{key}/"),
    };
    let mut objects = on_own_thread(url, |bucket, runtime| {
        let listing = async {
            if glob.is_none() && key != folder {
                // Some stores answer HEAD on a folder with an empty object.
                if let Some(version) = bucket.head(key).await?.filter(|version| version.bytes > 0) {
                    return Ok(vec![(key.to_owned(), version)]);
                }
            }
            bucket.list(&folder).await
        };
        runtime.block_on(listing).map_err(|cause| failure(url, &cause))
    })?;
    // Drop the empty marker objects that web consoles create for folders.
    let folders = objects.iter().flat_map(|(key, _)| key.match_indices('/').map(|(slash, _)| &key[..slash]));
    let folders = BTreeSet::from_iter(BTreeSet::from_iter(folders).into_iter().map(String::from));
    objects.retain(|(key, version)| version.bytes > 0 || !(key.ends_with('/') || folders.contains(key)));
    objects.sort_by(|(a, _), (b, _)| a.split('/').cmp(b.split('/')));
    let is_hidden = |part: &str| part.starts_with('.') && ![".", ".."].contains(&part);
    let is_wanted = |listed: &str| match (&glob, listed.strip_prefix(&folder)) {
        (Some(glob), _) => glob.matches(listed),
        (None, Some(beneath)) => !beneath.ends_with(".old") && !beneath.split('/').any(is_hidden),
        (None, None) => listed == key,
    };
    let place = |(key, version)| ProfilePath {
        object: Some(version),
        ..ProfilePath::of(format!("{S3_SCHEME}{bucket_name}/{key}").into())
    };
    Ok(objects.into_iter().filter(|(key, _)| is_wanted(key)).map(place).collect())
}

/// Reads a whole object, which must still be the version that was listed.
pub(super) fn fetch(path: &Path, version: &ObjectVersion) -> Result<PerfFile, FileError> {
    let url = &*path.to_string_lossy();
    let file = on_own_thread(url, |bucket, runtime| {
        perfql_profile::read_with(Download::new(runtime, bucket, split(url).1, version), path, |cause| {
            failure(url, &cause)
        })
    })?;
    if file.header().features.dir_format.is_some() {
        let advice = "this is the header of a --threads directory; make one file of it with perfql pack";
        return Err(failure(url, &io::Error::new(io::ErrorKind::Unsupported, advice)));
    }
    Ok(file)
}

/// Splits an S3 URL into bucket and key.
fn split(url: &str) -> (&str, &str) {
    let rest = url.strip_prefix(S3_SCHEME).unwrap_or(url);
    rest.split_once('/').unwrap_or((rest, ""))
}

/// Runs `work` on a new thread, because `block_on` panics if the caller's thread is in a tokio runtime.
fn on_own_thread<T: Send>(
    url: &str,
    work: impl FnOnce(&Bucket, &Runtime) -> Result<T, FileError> + Send,
) -> Result<T, FileError> {
    static RUNTIME: LazyLock<io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).thread_name("perfql-s3").enable_all().build());
    let bucket = bucket_named(split(url).0).map_err(|cause| failure(url, &cause))?;
    let runtime = RUNTIME.as_ref().map_err(|cause| failure(url, cause))?;
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, || work(&bucket, runtime));
        thread.map_err(|cause| failure(url, &cause))?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Returns the bucket's cached client, so that connections and credentials are reused.
fn bucket_named(name: &str) -> io::Result<Arc<Bucket>> {
    static BUCKETS: Mutex<BTreeMap<String, Arc<Bucket>>> = Mutex::new(BTreeMap::new());
    let mut buckets = BUCKETS.lock();
    if !buckets.contains_key(name) {
        buckets.insert(name.into(), Arc::new(Bucket::new(environment::access_to(name)?)));
    }
    Ok(buckets[name].clone())
}

fn failure(url: &str, cause: &io::Error) -> FileError {
    FileError::new(FileErrorKind::Io(cause.kind()), url, format!("{url}: {cause}"))
}

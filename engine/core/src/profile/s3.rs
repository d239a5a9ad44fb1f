//! Profiles in S3, and in stores like it.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use object_store::aws::AmazonS3ConfigKey as Key;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path as ObjectPath;
use object_store::{BackoffConfig, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use perfql_perfdata::PerfFile;
use perfql_profile::{FileError, FileErrorKind};
use tokio::runtime::{Builder, Runtime};

use super::listing::{WILDCARDS, parse_glob};
use super::path::{ObjectVersion, ProfilePath, S3_SCHEME};

/// The library's own waits add up to minutes, which a person at a prompt takes for a hang.
const LONGEST_BACKOFF: Duration = Duration::from_secs(1);

/// Any of these gives credentials, or does without them.
const CREDENTIAL_VARIABLES: [&str; 5] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_SKIP_SIGNATURE",
];

/// The profiles under a prefix at any depth, or that a glob matches, or the one object with that very key.
pub(super) fn list(url: &str) -> Result<Vec<ProfilePath>, FileError> {
    let (bucket, key) = split(url);
    let glob = key.contains(WILDCARDS).then(|| parse_glob(key, url.as_ref())).transpose()?;
    let prefix =
        key.split_once(WILDCARDS).map_or(key, |(plain, _)| plain.rsplit_once('/').map_or("", |(folder, _)| folder));
    let mut objects = request(url, |store, runtime| {
        let prefix = ObjectPath::parse(prefix).map_err(|cause| failure(url, &cause.into()))?;
        let listing = async {
            if glob.is_none() && prefix.as_ref() == key && !key.is_empty() {
                // Some stores answer for a folder too, with no bytes.
                match store.head(&prefix).await {
                    Ok(object) if object.size > 0 => return Ok(vec![object]),
                    // Who may only list a prefix is refused what is not there.
                    Ok(_)
                    | Err(object_store::Error::NotFound { .. } | object_store::Error::PermissionDenied { .. }) => {}
                    Err(cause) => return Err(cause),
                }
            }
            store.list(Some(&prefix)).try_collect::<Vec<_>>().await
        };
        runtime.block_on(listing).map_err(|cause| failure(url, &cause))
    })?;
    objects.sort_by(|a, b| a.location.parts().cmp(b.location.parts()));
    // A console makes an empty object for each folder.
    objects.dedup_by(|later, earlier| {
        let is_folder = earlier.size == 0 && later.location.prefix_matches(&earlier.location);
        is_folder.then(|| std::mem::swap(later, earlier)).is_some()
    });
    let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
    let is_wanted = |object: &ObjectMeta| {
        let name = object.location.filename().unwrap_or_default();
        let matches =
            glob.as_ref().map_or(!name.ends_with(".old"), |glob| glob.matches_with(object.location.as_ref(), options));
        object.location.as_ref() == key || matches && !name.starts_with('.')
    };
    let place = |object: ObjectMeta| ProfilePath {
        object: Some(ObjectVersion { bytes: object.size, tag: object.e_tag }),
        ..ProfilePath::of(format!("{S3_SCHEME}{bucket}/{}", object.location).into())
    };
    Ok(objects.into_iter().filter(is_wanted).map(place).collect())
}

/// Reads a whole object.
pub(super) fn fetch(path: &Path) -> Result<PerfFile, FileError> {
    let url = &*path.to_string_lossy();
    let file = request(url, |store, runtime| {
        let start = async { store.get(&ObjectPath::parse(split(url).1)?).await };
        let chunks = runtime.block_on(start).map_err(|cause| failure(url, &cause))?.into_stream();
        Ok(PerfFile::from_reader(Download { runtime, chunks, unread: Bytes::new() }, path)?)
    })?;
    if file.header().features.dir_format.is_some() {
        let message = format!("{url} is the header of a --threads directory; make one file of it with perfql pack");
        return Err(FileError::new(FileErrorKind::NotPerfData, path, message));
    }
    Ok(file)
}

struct Download<'a> {
    runtime: &'a Runtime,
    chunks: BoxStream<'static, object_store::Result<Bytes>>,
    unread: Bytes,
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            let Some(chunk) = self.runtime.block_on(self.chunks.try_next())? else { break };
            self.unread = chunk;
        }
        (&mut self.unread).reader().read(buffer)
    }
}

/// The bucket and the key.
fn split(url: &str) -> (&str, &str) {
    let rest = url.strip_prefix(S3_SCHEME).unwrap_or(url);
    rest.split_once('/').unwrap_or((rest, ""))
}

/// Runs `work` on a thread of its own, since the caller's may belong to a runtime, where none may block on another.
fn request<T: Send>(
    url: &str,
    work: impl FnOnce(&AmazonS3, &Runtime) -> Result<T, FileError> + Send,
) -> Result<T, FileError> {
    static RUNTIME: LazyLock<io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).thread_name("perfql-s3").enable_all().build());
    let no_thread = |cause: &io::Error| FileError::new(FileErrorKind::Io(cause.kind()), url, format!("{url}: {cause}"));
    let (store, runtime) = (store_of(url)?, RUNTIME.as_ref().map_err(no_thread)?);
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, || work(&store, runtime));
        thread.map_err(|cause| no_thread(&cause))?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// One client for each bucket, which keeps its connections and credentials.
fn store_of(url: &str) -> Result<Arc<AmazonS3>, FileError> {
    static STORES: Mutex<BTreeMap<String, Arc<AmazonS3>>> = Mutex::new(BTreeMap::new());
    let (mut stores, bucket) = (STORES.lock().unwrap_or_else(PoisonError::into_inner), split(url).0);
    if let Some(store) = stores.get(bucket) {
        return Ok(store.clone());
    }
    // AWS's own tools honor this variable, and the library does not.
    if std::env::var("AWS_EC2_METADATA_DISABLED").is_ok_and(|value| value.eq_ignore_ascii_case("true"))
        && CREDENTIAL_VARIABLES.iter().all(|name| std::env::var_os(name).is_none())
    {
        let message = format!("{url}: there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
        return Err(FileError::new(FileErrorKind::Io(io::ErrorKind::PermissionDenied), url, message));
    }
    let backoff = BackoffConfig { max_backoff: LONGEST_BACKOFF, ..BackoffConfig::default() };
    let builder = AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        .with_retry(RetryConfig { backoff, ..RetryConfig::default() });
    let is_plain = builder.get_config_value(&Key::Endpoint).is_some_and(|endpoint| endpoint.starts_with("http://"));
    let builder = if is_plain { builder.with_allow_http(true) } else { builder };
    let store = Arc::new(builder.build().map_err(|cause| failure(url, &cause))?);
    stores.insert(bucket.into(), store.clone());
    Ok(store)
}

fn failure(url: &str, cause: &object_store::Error) -> FileError {
    let kind = match cause {
        object_store::Error::NotFound { .. } => io::ErrorKind::NotFound,
        object_store::Error::PermissionDenied { .. } | object_store::Error::Unauthenticated { .. } => {
            io::ErrorKind::PermissionDenied
        }
        _ => io::ErrorKind::Other,
    };
    let advice = "check the name, and AWS_ENDPOINT_URL, AWS_REGION, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
    FileError::new(FileErrorKind::Io(kind), url, format!("{url}: {}; {advice}", cause.to_string().replace('\n', " ")))
}

//! Requests to one bucket, with retries.
//!
//! `object_store` provides credentials, signing and connections, but not the requests: there, one key with a double
//! slash fails a whole listing, and a download's time and retries are capped even while it makes progress.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use object_store::aws::AwsAuthorizer;
use object_store::client::{HttpError, HttpRequest, HttpRequestBody, HttpResponse};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::environment::Access;
use crate::profile::path::ObjectVersion;

const MOST_RETRIES: u32 = 10;
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
/// Kept short, because an interactive user would mistake a longer wait for a hang.
const LONGEST_BACKOFF: Duration = Duration::from_secs(1);

/// The characters that SigV4 requires to be percent-encoded.
const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');

/// The transient errors, which are retried.
const PASSING: [ErrorKind; 3] = [ErrorKind::TimedOut, ErrorKind::ConnectionAborted, ErrorKind::ResourceBusy];

pub(super) struct Bucket(Access);

/// Counts failed attempts since a request began or last made progress.
pub(super) struct Retries {
    count: u32,
    ends: Instant,
}

impl Retries {
    /// Sleeps until the next attempt, or returns `error` if it should not be retried.
    pub async fn after(&mut self, error: io::Error) -> io::Result<()> {
        if !PASSING.contains(&error.kind()) || self.count == MOST_RETRIES || Instant::now() >= self.ends {
            return Err(error);
        }
        tokio::time::sleep(LONGEST_BACKOFF.min(FIRST_BACKOFF * (1 << self.count))).await;
        self.count += 1;
        Ok(())
    }
}

/// The reply to ListObjectsV2.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    #[serde(default)]
    contents: Vec<Listed>,
    #[serde(default)]
    is_truncated: bool,
    next_continuation_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    key: String,
    size: u64,
    e_tag: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Refusal {
    code: String,
}

impl Bucket {
    pub fn new(access: Access) -> Bucket {
        Bucket(access)
    }

    /// A retry budget for one request, long enough for one more attempt after a stall.
    pub fn retries(&self) -> Retries {
        Retries { count: 0, ends: Instant::now() + self.0.longest_stall * 2 }
    }

    /// `None` if there is no such object. With access to one prefix only, a missing key gives 403.
    pub async fn head(&self, key: &str) -> io::Result<Option<ObjectVersion>> {
        let mut retries = self.retries();
        loop {
            match self.send("HEAD", &path_of(key)?, 0).await {
                Ok(reply) => {
                    let bytes = header(&reply, "content-length").and_then(|text| text.parse().ok());
                    return Ok(bytes.map(|bytes| ObjectVersion { bytes, tag: header(&reply, "etag").map(Into::into) }));
                }
                Err(error) if [ErrorKind::NotFound, ErrorKind::PermissionDenied].contains(&error.kind()) => {
                    return Ok(None);
                }
                Err(error) => retries.after(error).await?,
            }
        }
    }

    /// Every key that starts with `prefix`.
    pub async fn list(&self, prefix: &str) -> io::Result<Vec<(String, ObjectVersion)>> {
        let first_page = format!("?list-type=2&prefix={}", utf8_percent_encode(prefix, IN_QUERY));
        let (mut query, mut objects, mut retries) = (first_page.clone(), Vec::new(), self.retries());
        loop {
            let text = match async { self.body(self.send("GET", &query, 0).await?).await }.await {
                Ok(text) => text,
                Err(error) => {
                    retries.after(error).await?;
                    continue;
                }
            };
            // A proxy's login page would otherwise parse as an empty listing.
            let page = quick_xml::de::from_str::<Page>(&text).ok().filter(|_| text.contains("ListBucketResult"));
            let page =
                page.ok_or_else(|| io::Error::other("the reply is not an S3 listing; check AWS_ENDPOINT_URL"))?;
            let version = |it: Listed| (it.key, ObjectVersion { bytes: it.size, tag: it.e_tag });
            objects.extend(page.contents.into_iter().map(version));
            let token = page.next_continuation_token.filter(|token| !token.is_empty());
            match token
                .map(|token| format!("{first_page}&continuation-token={}", utf8_percent_encode(&token, IN_QUERY)))
            {
                Some(next) if next != query => (query, retries) = (next, self.retries()),
                None if !page.is_truncated => return Ok(objects),
                _ => return Err(io::Error::other("the store lists only some of the objects; name a narrower prefix")),
            }
        }
    }

    /// Requests an object from `offset` on, without retries.
    pub async fn get(&self, key: &str, offset: u64) -> io::Result<HttpResponse> {
        self.send("GET", &path_of(key)?, offset).await
    }

    /// Awaits `step`, and fails if the store sends nothing within the timeout.
    pub async fn unless_stalled<T>(&self, step: impl Future<Output = Result<T, HttpError>>) -> io::Result<T> {
        let outcome = tokio::time::timeout(self.0.longest_stall, step).await.map_err(|_| self.stall("the store"))?;
        outcome.map_err(|cause| {
            let cause = anyhow::Error::from(cause);
            let message =
                format!("the connection failed: {}; check the network and AWS_ENDPOINT_URL", cause.root_cause());
            io::Error::new(ErrorKind::ConnectionAborted, message)
        })
    }

    fn stall(&self, who: &str) -> io::Error {
        let seconds = self.0.longest_stall.as_secs_f64();
        let message = format!("{who} was silent for {seconds} s; check the network, or raise PERFQL_S3_TIMEOUT");
        io::Error::new(ErrorKind::TimedOut, message)
    }

    async fn body(&self, reply: HttpResponse) -> io::Result<String> {
        let (mut chunks, mut bytes) = (reply.into_body().bytes_stream(), Vec::new());
        while let Some(chunk) = self.unless_stalled(chunks.try_next()).await? {
            bytes.extend_from_slice(&chunk);
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Signs and sends one request. `target` is the path and query that follow the bucket's URL.
    async fn send(&self, method: &str, target: &str, offset: u64) -> io::Result<HttpResponse> {
        let Access { url, region, credentials, requester_pays, client, longest_stall } = &self.0;
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.method_mut() = method.parse().map_err(io::Error::other)?;
        *request.uri_mut() = format!("{url}{target}").parse().map_err(io::Error::other)?;
        if offset > 0 {
            request.headers_mut().insert("range", format!("bytes={offset}-").parse().map_err(io::Error::other)?);
        }
        if let Some(provider) = credentials {
            let keys = tokio::time::timeout(*longest_stall, provider.get_credential()).await;
            let keys = keys.map_err(|_| self.stall("the service for credentials"))?.map_err(|cause| {
                let cause = cause.to_string().replace('\n', " ");
                io::Error::other(format!(
                    "no credentials were found ({cause}); set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
                ))
            })?;
            AwsAuthorizer::new(&keys, "s3", region).with_request_payer(*requester_pays).authorize(&mut request, None);
        }
        let reply = self.unless_stalled(client.execute(request)).await?;
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        let refusal = self.body(reply).await.ok().and_then(|text| quick_xml::de::from_str::<Refusal>(&text).ok());
        let code = refusal.map(|refusal| format!(" ({})", refusal.code.escape_debug())).unwrap_or_default();
        let (kind, advice) = match status.as_u16() {
            401 | 403 => (ErrorKind::PermissionDenied, "check AWS_ACCESS_KEY_ID or AWS_PROFILE, and what it may read"),
            404 => (ErrorKind::NotFound, "check the name, and AWS_ENDPOINT_URL"),
            408 | 429 | 500.. => (ErrorKind::ResourceBusy, "try again later"),
            _ => (ErrorKind::Other, "check the name, AWS_REGION and AWS_ENDPOINT_URL"),
        };
        Err(io::Error::new(kind, format!("the store answers HTTP {status}{code}; {advice}")))
    }
}

pub(super) fn header<'a>(reply: &'a HttpResponse, name: &str) -> Option<&'a str> {
    reply.headers().get(name)?.to_str().ok()
}

/// Percent-encodes a key. `.` and `..` are rejected: URL normalization could make them escape a worker's root.
fn path_of(key: &str) -> io::Result<String> {
    if key.split('/').any(|part| part == "." || part == "..") {
        return Err(io::Error::new(
            ErrorKind::InvalidInput,
            "a key with . or .. as a folder cannot be read; rename it",
        ));
    }
    Ok(format!("/{}", utf8_percent_encode(key, IN_PATH)))
}

//! One version of an object as a stream of bytes, which resumes where a connection breaks or stalls.

use std::io::{self, ErrorKind, Read};

use bytes::{Buf, Bytes};
use futures::TryStreamExt;
use futures::stream::BoxStream;
use object_store::client::HttpError;
use tokio::runtime::Runtime;

use super::bucket::{Bucket, header};
use crate::profile::path::ObjectVersion;

type Chunks = BoxStream<'static, Result<Bytes, HttpError>>;

pub(super) struct Download<'a> {
    runtime: &'a Runtime,
    bucket: &'a Bucket,
    key: &'a str,
    version: &'a ObjectVersion,
    /// The current reply, and the offset of its next byte in the object.
    reply: Option<(Chunks, u64)>,
    received: u64,
    unread: Bytes,
}

impl<'a> Download<'a> {
    pub fn new(runtime: &'a Runtime, bucket: &'a Bucket, key: &'a str, version: &'a ObjectVersion) -> Self {
        Download { runtime, bucket, key, version, reply: None, received: 0, unread: Bytes::new() }
    }

    async fn request_rest(&self) -> io::Result<(Chunks, u64)> {
        let reply = self.bucket.get(self.key, self.received).await?;
        // A store may ignore the range, and send the whole object.
        let range = header(&reply, "content-range").and_then(|range| range.strip_prefix("bytes ")?.split_once('-'));
        let start = range.and_then(|(start, _)| start.parse().ok()).unwrap_or(0);
        let size = header(&reply, "content-length").and_then(|length| length.parse::<u64>().ok()?.checked_add(start));
        let is_replaced = match (&self.version.tag, header(&reply, "etag")) {
            (Some(listed), Some(sent)) => bare_tag(listed) != bare_tag(sent),
            _ => false,
        };
        if is_replaced || size.is_some_and(|size| size != self.version.bytes) || start > self.received {
            return Err(io::Error::other(
                "the object was replaced after it was listed; open it again, or run this again",
            ));
        }
        Ok((reply.into_body().bytes_stream(), start))
    }

    /// Reads the next chunk, without retries. The result is empty if the chunk only repeats bytes already received.
    async fn receive(&mut self) -> io::Result<Bytes> {
        let (mut chunks, offset) = match self.reply.take() {
            Some(reply) => reply,
            None => self.request_rest().await?,
        };
        let cut = || io::Error::new(ErrorKind::ConnectionAborted, "the store sent only a part of it; try again later");
        let chunk = self.bucket.unless_stalled(chunks.try_next()).await?.ok_or_else(cut)?;
        let end = offset + chunk.len() as u64;
        let fresh = chunk.slice((self.received.min(end) - offset) as usize..);
        self.received = self.received.max(end);
        self.reply = Some((chunks, end));
        Ok(fresh)
    }

    async fn refill(&mut self) -> io::Result<()> {
        let mut retries = self.bucket.retries();
        while self.unread.is_empty() && self.received < self.version.bytes {
            match self.receive().await {
                Ok(bytes) => self.unread = bytes,
                Err(error) => retries.after(error).await?,
            }
        }
        Ok(())
    }
}

impl Read for Download<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() {
            self.runtime.block_on(self.refill())?;
        }
        (&mut self.unread).reader().read(buffer)
    }
}

/// Stores differ in whether a listing quotes an ETag.
fn bare_tag(tag: &str) -> &str {
    tag.trim_start_matches("W/").trim_matches('"')
}

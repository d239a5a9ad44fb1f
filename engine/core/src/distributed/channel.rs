//! The gRPC channels to the workers, with TLS and the bearer token.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{Result, exec_datafusion_err, exec_err, internal_datafusion_err};
use datafusion_distributed::grpc::{BoxCloneSyncChannel, create_worker_client};
use datafusion_distributed::{WorkerChannel, WorkerResolver};
use tonic::codegen::http::{HeaderMap, HeaderValue};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};
use url::Url;

use super::connection::connection_to;
use super::errors::root_cause;
use crate::options::WorkerOptions;

/// A worker that takes longer to connect counts as dead.
const PATIENCE: Duration = Duration::from_secs(15);

/// The keep-alive timeout. It is long because a large sort can keep all of a worker's threads busy for a while.
const PING_PATIENCE: Duration = Duration::from_secs(50);

/// The HTTP/2 flow-control window of a connection, which tasks share. If it were smaller than the sum of their stream
/// windows, tasks that are not being read would block the one that is.
const CONNECTION_WINDOW: u32 = i32::MAX as u32;
const TASK_WINDOW: u32 = 1 << 20;

#[derive(Clone)]
pub(super) struct Channels {
    workers: Arc<[(Url, BoxCloneSyncChannel)]>,
    authorization: Option<HeaderValue>,
}

impl Channels {
    pub fn new(options: &WorkerOptions) -> Result<Channels> {
        let worker = |url: &String| -> Result<_, Box<dyn Error>> {
            let mut endpoint =
                Endpoint::from_shared(url.replacen("grpc+tls:", "https:", 1).replacen("grpc:", "http:", 1))?
                    .connect_timeout(PATIENCE)
                    .http2_keep_alive_interval(PING_PATIENCE / 5)
                    .keep_alive_timeout(PING_PATIENCE)
                    .initial_connection_window_size(CONNECTION_WINDOW)
                    .initial_stream_window_size(TASK_WINDOW);
            if url.starts_with("grpc+tls:") {
                let tls = ClientTlsConfig::new().timeout(PATIENCE);
                endpoint = endpoint.tls_config(match &options.authority {
                    Some(pem) => tls.ca_certificate(Certificate::from_pem(pem)),
                    None => tls.with_native_roots(),
                })?;
            }
            Ok((url.parse()?, connection_to(endpoint, PATIENCE)))
        };
        let workers = options.urls().into_iter().map(|url| {
            worker(&url).map_err(|cause| exec_datafusion_err!("cannot call the worker {url}: {}", root_cause(&*cause)))
        });
        let workers: Arc<[_]> = workers.collect::<Result<_>>()?;
        if workers.is_empty() {
            return exec_err!("the list of workers is empty");
        }
        let authorization = options.token.as_ref().and_then(|token| format!("Bearer {}", token.reveal()).parse().ok());
        Ok(Channels { workers, authorization })
    }

    pub fn count(&self) -> usize {
        self.workers.len()
    }

    pub fn position(&self, url: &Url) -> Result<usize> {
        self.workers
            .iter()
            .position(|(known, _)| known == url)
            .ok_or_else(|| internal_datafusion_err!("{url} is not a known worker"))
    }

    pub fn url(&self, worker: usize) -> &Url {
        &self.workers[worker].0
    }

    pub fn client(&self, worker: usize) -> Box<dyn WorkerChannel> {
        create_worker_client(self.workers[worker].1.clone())
    }

    pub fn authorized(&self, mut headers: HeaderMap) -> HeaderMap {
        if let Some(value) = &self.authorization {
            headers.insert("authorization", value.clone());
        }
        headers
    }

    pub fn urls(&self) -> Vec<Url> {
        self.workers.iter().map(|(url, _)| url.clone()).collect()
    }
}

impl WorkerResolver for Channels {
    fn get_urls(&self) -> Result<Vec<Url>> {
        Ok(self.urls())
    }
}

//! Downloads files by build id from the debuginfod servers that the user named.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{error, fs};

use tempfile::NamedTempFile;
use ureq::tls::TlsConfig;

use crate::build_id::BuildId;
use crate::elf::Elf;
use crate::matching::{open_matching, require_id};
use crate::options::SymbolOptions;

/// How long to wait for a debuginfod server, and how much to take from it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DownloadLimits {
    /// For each of finding the server, connecting and the start of its answer.
    pub response: Duration,
    /// For one whole file.
    pub total: Duration,
    pub max_bytes: u64,
}

impl Default for DownloadLimits {
    fn default() -> Self {
        Self { response: Duration::from_secs(15), total: Duration::from_secs(300), max_bytes: 4 << 30 }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Artifact {
    Executable,
    DebugInfo,
}

struct Server {
    url: String,
    /// Set once it could not be reached, so that each further object does not wait for it again.
    failure: OnceLock<String>,
}

pub(crate) struct Debuginfod {
    servers: Vec<Server>,
    cache: Option<PathBuf>,
    limits: DownloadLimits,
}

impl Debuginfod {
    pub fn new(options: &SymbolOptions, limits: DownloadLimits) -> Self {
        let server = |url: &String| Server { url: url.trim().trim_end_matches('/').into(), failure: OnceLock::new() };
        Self {
            servers: options.debuginfod_urls.iter().map(server).collect(),
            cache: options.build_id_cache.as_ref().map(|cache| cache.join(".debuginfod")),
            limits,
        }
    }

    /// The error says what went wrong with the last server, or is `None` if there is no server.
    pub fn fetch(&self, id: &BuildId, artifact: Artifact) -> Result<Elf, Option<String>> {
        let name = match artifact {
            Artifact::Executable => "executable",
            Artifact::DebugInfo => "debuginfo",
        };
        let cached = self.cache.as_ref().map(|cache| cache.join(format!("{id}.{name}")));
        if let Some(file) = cached.as_ref().and_then(|path| open_matching(path, id).ok()) {
            return Ok(file);
        }
        let mut failure = None;
        for server in &self.servers {
            let outcome = match server.failure.get() {
                Some(earlier) => Err(earlier.as_str().into()),
                None => self.download(server, &format!("buildid/{id}/{name}"), id, cached.as_deref()),
            };
            match outcome {
                Ok(file) => return Ok(file),
                Err(error) => {
                    failure = Some(format!("debuginfod server {}: {error}", without_credentials(&server.url)))
                }
            }
        }
        Err(failure)
    }

    fn download(
        &self,
        server: &Server,
        resource: &str,
        id: &BuildId,
        cached: Option<&Path>,
    ) -> Result<Elf, Box<dyn error::Error>> {
        let give_up = |error: &dyn error::Error| server.failure.get_or_init(|| error.to_string()).clone();
        let response = match self.agent(server).get(format!("{}/{resource}", server.url)).call() {
            Ok(response) => response,
            Err(ureq::Error::StatusCode(404)) => return Err(format!("it does not have {resource}").into()),
            Err(error @ ureq::Error::StatusCode(_)) => return Err(error.into()),
            Err(error) => return Err(give_up(&error).into()),
        };
        let max_bytes = self.limits.max_bytes;
        let too_large = || format!("{resource} is larger than the limit of {max_bytes} bytes").into();
        if response.body().content_length().is_some_and(|len| len > max_bytes) {
            return Err(too_large());
        }
        // A cache that cannot be written only costs another download next time.
        let in_cache = self
            .cache
            .as_ref()
            .and_then(|cache| fs::create_dir_all(cache).and_then(|()| NamedTempFile::new_in(cache)).ok());
        let mut file = in_cache.map_or_else(NamedTempFile::new, Ok)?;
        let mut body = response.into_body().into_reader().take(max_bytes.saturating_add(1));
        if io::copy(&mut body, &mut file).map_err(|error| give_up(&error))? > max_bytes {
            return Err(too_large());
        }
        let elf = Elf::from_file(Path::new(resource), file.as_file())
            .and_then(|elf| require_id(elf, id))
            .map_err(|problem| problem.reason)?;
        if let Some(damage) = elf.damage {
            return Err(damage.reason.into());
        }
        if let Some(path) = cached {
            drop(file.persist(path));
        }
        Ok(elf)
    }

    fn agent(&self, server: &Server) -> ureq::Agent {
        // The other provider needs cmake to build.
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let response = Some(self.limits.response);
        let mut config = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(provider).build())
            .user_agent(concat!("perfql/", env!("CARGO_PKG_VERSION")))
            .timeout_resolve(response)
            .timeout_connect(response)
            .timeout_recv_response(response)
            .timeout_global(Some(self.limits.total));
        let uri = server.url.parse::<ureq::http::Uri>().unwrap_or_default();
        if matches!(uri.host(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            config = config.proxy(None);
        }
        config.build().into()
    }
}

fn without_credentials(url: &str) -> &str {
    url.rsplit_once('@').map_or(url, |(_, host)| host)
}

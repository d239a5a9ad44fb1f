//! One HTTP request, whose answer goes to a file.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Instant;
use std::{fmt, thread};

use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::settings::DownloadSettings;

/// What a server must send within each `DownloadLimits::response`.
const LEAST_PROGRESS: u64 = 100 << 10;

pub(super) enum Failure {
    NotFound,
    /// The server is too slow, so that asking it again would cost as much time.
    Timeout,
    Other(String),
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Failure::Other(error.to_string())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Failure::NotFound => out.write_str("it does not have the file"),
            Failure::Timeout => out.write_str("timeout; raise DEBUGINFOD_TIMEOUT or DEBUGINFOD_MAXTIME, or try later"),
            Failure::Other(cause) => out.write_str(cause),
        }
    }
}

/// ureq can limit the time of a whole body but not of a stall, so a thread reads, and this one watches the clock.
pub(super) fn download(url: String, settings: &DownloadSettings, mut file: &File) -> Result<(), Failure> {
    let (limits, settings, (sender, chunks)) = (settings.limits, settings.clone(), mpsc::sync_channel(16));
    thread::Builder::new().name("perfql-download".into()).spawn(move || {
        let outcome = request(&url, &settings, &|chunk| sender.send(Ok(chunk)).is_ok());
        drop(outcome.map_err(|failure| sender.send(Err(failure))));
    })?;
    let (started, mut size) = (Instant::now(), 0);
    let (mut last_progress, mut size_then) = (started, 0);
    loop {
        let patience = limits.response.saturating_sub(last_progress.elapsed());
        let chunk: Vec<u8> = match chunks.recv_timeout(patience.min(limits.total.saturating_sub(started.elapsed()))) {
            Ok(chunk) => chunk?,
            Err(mpsc::RecvTimeoutError::Timeout) => return Err(Failure::Timeout),
            Err(mpsc::RecvTimeoutError::Disconnected) => return Ok(()),
        };
        size += chunk.len() as u64;
        if size > limits.max_bytes {
            return Err(too_large(limits.max_bytes));
        }
        if size - size_then >= LEAST_PROGRESS {
            (last_progress, size_then) = (Instant::now(), size);
        }
        file.write_all(&chunk)?;
    }
}

fn too_large(max_bytes: u64) -> Failure {
    Failure::Other(format!("the file is larger than the limit of {max_bytes} bytes, which DEBUGINFOD_MAXSIZE sets"))
}

/// Passes on the body in chunks, for as long as `deliver` takes them.
fn request(url: &str, settings: &DownloadSettings, deliver: &dyn Fn(Vec<u8>) -> bool) -> Result<(), Failure> {
    let max_bytes = settings.limits.max_bytes;
    let mut request = agent(url, settings).get(url).header("X-DEBUGINFOD-MAXSIZE", max_bytes);
    if let Some(path) = &settings.headers_file {
        let unreadable =
            |error| Failure::Other(format!("cannot read DEBUGINFOD_HEADERS_FILE {}: {error}", path.display()));
        let bytes = fs::read(path).map_err(unreadable)?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let lines = text.lines().filter(|line| !line.starts_with('#'));
        for (name, value) in lines.filter_map(|line| line.split_once(':')) {
            request = request.header(name.trim(), value.trim());
        }
    }
    let response = request.call().map_err(|error| match error {
        ureq::Error::StatusCode(404) => Failure::NotFound,
        ureq::Error::StatusCode(406) => too_large(max_bytes),
        ureq::Error::Timeout(_) => Failure::Timeout,
        other => other.into(),
    })?;
    if response.body().content_length().is_some_and(|size| size > max_bytes) {
        return Err(too_large(max_bytes));
    }
    let (mut body, mut buffer) = (response.into_body().into_reader(), vec![0; 1 << 16]);
    loop {
        let size = body.read(&mut buffer)?;
        if size == 0 || !deliver(buffer[..size].to_vec()) {
            return Ok(());
        }
    }
}

fn agent(url: &str, settings: &DownloadSettings) -> ureq::Agent {
    static SYSTEM_ROOTS: LazyLock<RootCerts> = LazyLock::new(|| {
        rustls_native_certs::load_native_certs().certs.iter().map(|der| Certificate::from_der(der).to_owned()).into()
    });
    // The other provider needs cmake to build.
    #[allow(deprecated)]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider).root_certs(SYSTEM_ROOTS.clone());
    let mut config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(concat!("perfql/", env!("CARGO_PKG_VERSION")))
        .timeout_global(Some(settings.limits.total));
    if matches!(url.parse::<ureq::http::Uri>().unwrap_or_default().host(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        config = config.proxy(None);
    }
    config.build().into()
}

//! The socket of a server or worker: which addresses are safe, TLS, and draining.

use std::fs;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};

use super::NetworkOptions;
use crate::messages::{self, UsageError};

/// How long running queries get after SIGTERM.
const DRAIN: Duration = Duration::from_secs(30);

/// A peer that misses a ping for this long has vanished, and its queries end.
const PING: Duration = Duration::from_secs(30);

#[derive(Debug, clap::Args)]
pub(super) struct ListenOptions {
    /// Speak TLS, with this certificate chain in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

pub(super) struct Listener {
    server: Server,
    incoming: TcpIncoming,
    scheme: &'static str,
}

impl Listener {
    pub fn bind(typed: &str, options: &ListenOptions, network: &NetworkOptions) -> Result<Listener> {
        let address = resolve(typed)?;
        if !address.ip().to_canonical().is_loopback() {
            let refuse = |advice| UsageError::of(format!("other machines can reach --listen {typed}, so {advice}"));
            if network.token.is_none() {
                return Err(refuse("it needs a token: put a secret in a file, and name that with --token-file"));
            }
            if options.tls_cert.is_none() && !network.no_tls {
                return Err(refuse("it needs TLS: give --tls-cert and --tls-key, or --no-tls on a network you trust"));
            }
        }
        let mut server = Server::builder().http2_keepalive_interval(Some(PING)).http2_keepalive_timeout(Some(PING));
        let mut scheme = "grpc";
        if let Some((certificate, key)) = options.tls_cert.as_ref().zip(options.tls_key.as_ref()) {
            let read = |path: &PathBuf| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
            let identity = Identity::from_pem(read(certificate)?, read(key)?);
            server = server.tls_config(ServerTlsConfig::new().identity(identity).timeout(PING)).with_context(|| {
                format!("{} and {} must be a certificate and its key, in PEM", certificate.display(), key.display())
            })?;
            scheme = "grpc+tls";
        }
        let incoming = TcpIncoming::bind(address)
            .with_context(|| format!("cannot listen on {address}; choose another address with --listen"))?;
        Ok(Listener { server, incoming: incoming.with_nodelay(Some(true)), scheme })
    }

    /// Serves until SIGTERM or SIGINT, and then until the calls in progress have ended or a second signal comes.
    pub async fn serve(mut self, routes: Routes) -> Result<()> {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let mut signalled = async || {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        let (drain, draining) = oneshot::channel();
        let patience = async {
            signalled().await;
            messages::note(format!("stopping: running queries have {} seconds to end", DRAIN.as_secs()));
            let _ = drain.send(());
            let _ = tokio::time::timeout(DRAIN, signalled()).await;
        };
        messages::note(format!("listening on {}://{}", self.scheme, self.incoming.local_addr()?));
        let serving =
            self.server.add_routes(routes).serve_with_incoming_shutdown(self.incoming, async { _ = draining.await });
        tokio::select! {
            outcome = serving => outcome?,
            () = patience => messages::warning("stopped with connections still open"),
        }
        Ok(())
    }
}

fn resolve(typed: &str) -> Result<SocketAddr> {
    if let Ok(port) = typed.parse() {
        return Ok(SocketAddr::from(([127, 0, 0, 1], port)));
    }
    let address = typed.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    address.ok_or_else(|| UsageError::of(format!("--listen {typed} is no address: write it like 127.0.0.1:50051")))
}

//! The socket of a server or worker: which addresses are safe, and TLS.

use std::fs;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::TryStreamExt;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};

use perfql_engine::Token;
use perfql_engine::usage::UsageError;

use crate::connection::Connection;

/// A peer that misses a ping for this long has vanished, and its queries end.
const PING: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub struct ListenOptions {
    /// What callers must show. Only a loopback address may do without, and then only this process's user and root are answered.
    pub token: Option<Token>,
    /// The files of a certificate chain and of its private key, in PEM.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// Allows an address that other machines can reach to do without TLS.
    pub waives_tls: bool,
}

#[doc(hidden)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Grpc,
    /// Any HTTP that a browser speaks.
    Web,
}

/// A bound socket.
pub struct Listener {
    server: Server,
    incoming: TcpIncoming,
    url: String,
    address: SocketAddr,
    token: Option<Token>,
}

impl Listener {
    /// Takes `HOST:PORT`, or a port of the loopback. Port 0 is any free one.
    pub fn bind(typed: &str, options: &ListenOptions) -> Result<Listener> {
        let address = resolve(typed)?;
        if !address.ip().to_canonical().is_loopback() {
            let refuse = |advice| UsageError::of(format!("other machines can reach --listen {typed}, so {advice}"));
            if options.token.is_none() {
                return Err(refuse("it needs a token: put a secret in a file, and name that with --token-file"));
            }
            if options.tls.is_none() && !options.waives_tls {
                return Err(refuse("it needs TLS: give --tls-cert and --tls-key, or --no-tls on a network you trust"));
            }
        }
        let mut server = Server::builder().http2_keepalive_interval(Some(PING)).http2_keepalive_timeout(Some(PING));
        let mut scheme = "grpc";
        if let Some((certificate, key)) = &options.tls {
            let read = |path: &PathBuf| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
            let identity = Identity::from_pem(read(certificate)?, read(key)?);
            server = server.tls_config(ServerTlsConfig::new().identity(identity).timeout(PING)).with_context(|| {
                format!("{} and {} must be a certificate and its key, in PEM", certificate.display(), key.display())
            })?;
            scheme = "grpc+tls";
        }
        let incoming = TcpIncoming::bind(address)
            .with_context(|| format!("cannot listen on {address}; choose another address with --listen"))?;
        let address = incoming.local_addr()?;
        let url = format!("{scheme}://{address}");
        Ok(Listener { server, incoming: incoming.with_nodelay(Some(true)), url, address, token: options.token.clone() })
    }

    /// Such as `grpc://127.0.0.1:50051`.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn token(&self) -> Option<&Token> {
        self.token.as_ref()
    }

    #[doc(hidden)]
    pub async fn serve(self, protocol: Protocol, routes: Routes, stop: impl Future<Output = ()>) -> Result<()> {
        let mut server = self.server.accept_http1(protocol == Protocol::Web);
        Ok(server.add_routes(routes).serve_with_incoming_shutdown(self.incoming.map_ok(Connection), stop).await?)
    }
}

fn resolve(typed: &str) -> Result<SocketAddr> {
    if let Ok(port) = typed.parse() {
        return Ok(SocketAddr::from(([127, 0, 0, 1], port)));
    }
    let address = typed.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    address.ok_or_else(|| UsageError::of(format!("--listen {typed} is no address: write it like 127.0.0.1:50051")))
}

//! Worker addresses and credentials.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use url::Url;

/// Workers that see the profiles under the same paths as this process.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorkerOptions {
    pub addresses: Vec<WorkerAddress>,
    pub token: Option<Token>,
    /// The CA certificate, in PEM, that verifies the workers. Defaults to the system's trust store.
    pub authority: Option<String>,
    /// Connects to a non-local `HOST:PORT` without TLS.
    pub waives_tls: bool,
}

/// `HOST:PORT`, optionally prefixed with `grpc://` or `grpc+tls://`.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkerAddress {
    host: String,
    port: u16,
    has_tls: Option<bool>,
}

impl FromStr for WorkerAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let advice = || "write it as HOST:PORT, grpc://HOST:PORT or grpc+tls://HOST:PORT".to_owned();
        let (has_tls, rest) = match text.trim().split_once("://") {
            None => (None, text.trim()),
            Some(("grpc" | "grpc+tcp", rest)) => (Some(false), rest),
            Some(("grpc+tls", rest)) => (Some(true), rest),
            Some(_) => return Err(advice()),
        };
        let url = Url::parse(&format!("grpc://{rest}")).map_err(|_| advice())?;
        let (host, port) = url.host_str().zip(url.port()).ok_or_else(advice)?;
        Ok(WorkerAddress { host: host.into(), port, has_tls })
    }
}

impl WorkerOptions {
    /// The distinct workers, as `grpc://HOST:PORT` or `grpc+tls://HOST:PORT`.
    pub fn urls(&self) -> Vec<String> {
        let url = |WorkerAddress { host, port, has_tls }: &WorkerAddress| {
            let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
            let is_local = host == "localhost" || ip.is_ok_and(|ip| ip.is_loopback());
            let has_tls = has_tls.unwrap_or(self.authority.is_some() || !(is_local || self.waives_tls));
            format!("{}://{host}:{port}", if has_tls { "grpc+tls" } else { "grpc" })
        };
        itertools::Itertools::unique(self.addresses.iter().map(url)).collect()
    }
}

/// A shared secret. It is never printed.
#[derive(Clone, PartialEq)]
pub struct Token(String);

impl Token {
    pub fn reveal(&self) -> &str {
        &self.0
    }
}

/// Parses the content of a token file, ignoring surrounding whitespace.
impl FromStr for Token {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim() {
            "" => Err("it holds no token; make one with `openssl rand -hex 32`".into()),
            token if token.len() > 1024 || !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err("a token is one word of at most 1024 ASCII letters, digits and punctuation marks".into())
            }
            token => Ok(Token(token.into())),
        }
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("Token(..)")
    }
}

//! Who may call a server or worker, and how workers are called.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use clap::ValueHint;
use clap::builder::{PathBufValueParser, TypedValueParser};
use perfql_engine::{Token, WorkerAddress, WorkerOptions};
use subtle::ConstantTimeEq;
use tonic::service::Interceptor;
use tonic::{Request, Status};

#[derive(Clone, Debug, clap::Args)]
pub struct NetworkOptions {
    /// Have these workers read the profiles: HOST:PORT, grpc://HOST:PORT or grpc+tls://HOST:PORT
    #[arg(long, global = true, value_name = "ADDR,...", value_delimiter = ',', help_heading = "Network")]
    pub workers: Vec<WorkerAddress>,

    /// The token that a server or worker asks for, and that is shown to --workers
    #[arg(long = "token-file", global = true, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = "Network")]
    #[arg(value_parser = PathBufValueParser::new().try_map(|path| read_token(&path)))]
    pub token: Option<Token>,

    /// A different token for --workers, so that a server's clients cannot call them
    #[arg(long = "worker-token-file", global = true, value_name = "FILE", help_heading = "Network")]
    #[arg(value_parser = PathBufValueParser::new().try_map(|path| read_token(&path)))]
    worker_token: Option<Token>,

    /// Call --workers with TLS, and trust this authority's certificate in place of the system's
    #[arg(long, global = true, value_name = "FILE", help_heading = "Network")]
    #[arg(value_parser = PathBufValueParser::new().try_map(std::fs::read_to_string))]
    tls_ca: Option<String>,

    /// Allow a connection off this machine to carry its token and rows unencrypted
    #[arg(long, global = true, help_heading = "Network")]
    pub no_tls: bool,
}

impl NetworkOptions {
    pub fn workers(&self) -> Option<WorkerOptions> {
        (!self.workers.is_empty()).then(|| WorkerOptions {
            addresses: self.workers.clone(),
            token: self.worker_token.clone().or(self.token.clone()),
            authority: self.tls_ca.clone(),
            waives_tls: self.no_tls,
        })
    }
}

fn read_token(path: &Path) -> Result<Token, String> {
    std::fs::read_to_string(path).map_err(|cause| cause.to_string())?.parse()
}

/// Lets a call through if it shows the token, as a bearer token or as the password of a basic login.
#[derive(Clone)]
pub(super) struct TokenCheck(pub Option<Token>);

impl Interceptor for TokenCheck {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        let Some(token) = &self.0 else { return Ok(request) };
        let Some(header) = request.metadata().get("authorization") else {
            return Err(Status::unauthenticated(
                "a token is needed: give it as `authorization: Bearer TOKEN`, as the password of any user, or to perfql with --token-file",
            ));
        };
        match header.to_str().ok().and_then(shown_token) {
            Some(shown) if shown.ct_eq(token.reveal().as_bytes()).into() => Ok(request),
            _ => Err(Status::unauthenticated("the token is wrong: give the one in the server's --token-file")),
        }
    }
}

fn shown_token(header: &str) -> Option<Vec<u8>> {
    let (scheme, value) = header.trim().split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(value.trim().into()),
        "basic" => {
            // Java pads, and Go does not.
            let login = STANDARD_NO_PAD.decode(value.trim().trim_end_matches('=')).ok()?;
            login.splitn(2, |byte| *byte == b':').nth(1).map(|password| password.trim_ascii().into())
        }
        _ => None,
    }
}

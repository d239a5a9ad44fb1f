//! The flags for tokens, TLS and workers.

use std::path::Path;

use clap::ValueHint;
use clap::builder::{PathBufValueParser, TypedValueParser};
use perfql_engine::{Token, WorkerAddress, WorkerOptions};

#[derive(Clone, Debug, clap::Args)]
pub struct NetworkOptions {
    /// Have these workers read the profiles: HOST:PORT, grpc://HOST:PORT or grpc+tls://HOST:PORT
    #[arg(long, global = true, value_name = "ADDR,...", value_delimiter = ',', help_heading = "Network")]
    pub workers: Vec<WorkerAddress>,

    /// The token that a server or worker requires of its clients, and that is sent to --workers
    #[arg(long = "token-file", global = true, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = "Network")]
    #[arg(value_parser = PathBufValueParser::new().try_map(|path| read_token(&path)))]
    pub token: Option<Token>,

    /// A different token for --workers, so that a server's clients cannot call them
    #[arg(long = "worker-token-file", global = true, value_name = "FILE", help_heading = "Network")]
    #[arg(value_parser = PathBufValueParser::new().try_map(|path| read_token(&path)))]
    worker_token: Option<Token>,

    /// Connect to --workers over TLS, trusting this CA certificate instead of the system's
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
    encoding_rs::UTF_8.decode(&std::fs::read(path).map_err(|cause| cause.to_string())?).0.parse()
}

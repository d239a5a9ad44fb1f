//! `perfql worker`: reads profiles for another perfql's `--workers`.

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueHint;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;

use super::{ListenOptions, Listener, TokenCheck, with_memory_limit};
use crate::args::Options;
use crate::messages::UsageError;

/// A task lists its profiles, at some hundred bytes each.
const MAX_MESSAGE_BYTES: usize = 256 << 20;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Read only profiles under this folder, which has the same path as on the calling machine
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    root: PathBuf,

    /// HOST:PORT, or a port of this machine's loopback
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:50061")]
    listen: String,

    #[command(flatten)]
    listening: ListenOptions,
}

pub async fn run(args: Args, options: &Options) -> Result<()> {
    if !options.network.workers.is_empty() {
        return Err(UsageError::of("a worker has no workers of its own: give --workers to a query or to serve"));
    }
    let listener = Listener::bind(&args.listen, &args.listening, &options.network)?;
    let worker = perfql_engine::worker(&args.root, with_memory_limit(options).session_options())?;
    let server = worker.into_worker_server().max_decoding_message_size(MAX_MESSAGE_BYTES);
    listener.serve(Routes::new(InterceptedService::new(server, TokenCheck(options.network.token.clone())))).await
}

//! `perfql serve`, an Arrow Flight SQL server, and `perfql worker`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::{ValueHint, value_parser};
use perfql_engine::usage::UsageError;
use perfql_flight::{ListenOptions, Listener, Server, ServerOptions};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use crate::app::App;
use crate::options::{Options, profile_parser};
use crate::{memory_cap, messages};

/// The grace period for running queries after SIGTERM or SIGINT.
const DRAIN: Duration = Duration::from_secs(30);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A file, a --threads directory, NAME=PATH, or a folder, quoted glob or s3://BUCKET/PREFIX, which is listed anew for each query
    #[arg(value_name = "PROFILE", value_parser = profile_parser(), required_unless_present = "input", value_hint = ValueHint::AnyPath)]
    profiles: Vec<String>,

    /// The same as PROFILE, for compatibility with perf
    #[arg(short, long, value_name = "PROFILE", value_parser = profile_parser(), value_hint = ValueHint::AnyPath)]
    input: Vec<String>,

    /// HOST:PORT, or a port of this machine's loopback
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:50051")]
    listen: String,

    #[command(flatten)]
    tls: TlsFiles,

    #[command(flatten)]
    limits: QueryLimits,

    /// Prepared statements that one connection may keep open
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u16).range(1..))]
    max_prepared: u16,

    /// Let clients read host.*, which describes the server's own machine
    #[arg(long)]
    host_tables: bool,
}

#[derive(Debug, clap::Args)]
pub struct WorkerArgs {
    /// Read only profiles under this folder, which has the same path as on the calling machine, or under s3://BUCKET/PREFIX
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    root: PathBuf,

    /// HOST:PORT, or a port of this machine's loopback
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:50061")]
    listen: String,

    #[command(flatten)]
    tls: TlsFiles,
}

#[derive(Debug, clap::Args)]
pub struct QueryLimits {
    /// Cancel a query whose result has not been fully read within this time
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = value_parser!(u32).range(1..))]
    query_timeout: u32,

    /// Refuse a query while this many are running
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = value_parser!(u16).range(1..))]
    max_queries: u16,
}

impl QueryLimits {
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.query_timeout.into())
    }

    pub fn max_queries(&self) -> usize {
        self.max_queries.into()
    }
}

#[derive(Debug, clap::Args)]
pub struct TlsFiles {
    /// Speak TLS, with this certificate chain in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

pub async fn run(mut args: Args, options: &Options) -> Result<()> {
    args.profiles.append(&mut args.input);
    let listener = bind(&args.listen, args.tls, options)?;
    let app = App::for_serving(&with_memory_limit(options), false).await?;
    app.session.watch_all(&args.profiles)?;
    if app.session.profile_names().is_empty() {
        messages::note("no profile is there yet; for those in folders beneath a folder, give 'FOLDER/**/*.data'");
    }
    let limits = ServerOptions {
        query_timeout: args.limits.timeout(),
        max_queries: args.limits.max_queries(),
        max_prepared: args.max_prepared.into(),
        host_tables: args.host_tables,
        log: Arc::new(|line| messages::warning(line)),
    };
    run_until_signalled(Server::flight_sql(listener, app.session, &limits)?).await
}

pub async fn run_worker(args: WorkerArgs, options: &Options) -> Result<()> {
    if !options.network.workers.is_empty() {
        return Err(UsageError::of("a worker has no workers of its own: give --workers to a query or to serve"));
    }
    let listener = bind(&args.listen, args.tls, options)?;
    let options = with_memory_limit(options);
    options.limit_heap()?;
    run_until_signalled(Server::worker(listener, &args.root, options.session_options())?).await
}

pub fn bind(address: &str, files: TlsFiles, options: &Options) -> Result<Listener> {
    let (token, waives_tls) = (options.network.token.clone(), options.network.no_tls);
    Listener::bind(address, &ListenOptions { token, tls: files.tls_cert.zip(files.tls_key), waives_tls })
}

/// Serves until SIGTERM or SIGINT, and then until the calls in progress have ended or a second signal comes.
async fn run_until_signalled(server: Server) -> Result<()> {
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
    messages::note(format!("listening on {}", server.url()));
    tokio::select! {
        outcome = server.run(async { _ = draining.await }) => outcome?,
        () = patience => messages::warning("stopped with connections still open"),
    }
    Ok(())
}

/// Applies the default memory limit if none was given, since a process that runs clients' queries always needs one.
pub fn with_memory_limit(options: &Options) -> Options {
    Options { memory_limit: Some(options.memory_limit.unwrap_or_else(memory_cap::default_limit)), ..options.clone() }
}

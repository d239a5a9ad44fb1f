//! `perfql serve`, an Arrow Flight SQL server, and `perfql worker`.

mod access;
mod catalog;
mod keys;
mod listener;
mod parameters;
mod prepared;
mod queries;
mod read_only;
mod service;
mod sql_info;
mod statement;
pub mod worker;

use std::time::Duration;

use anyhow::Result;
use arrow_flight::flight_service_server::FlightServiceServer;
use clap::{ValueHint, value_parser};
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;

pub use access::NetworkOptions;
use access::TokenCheck;
use listener::{ListenOptions, Listener};
use prepared::PreparedStatements;
use queries::Queries;
use service::Service;

use crate::app::App;
use crate::args::Options;

/// Room for the longest statement with its parameters. gRPC refuses a longer message unread.
const MAX_MESSAGE_BYTES: usize = 4 << 20;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A file, a --threads directory, NAME=PATH, or a folder or quoted glob, which is listed anew for each query
    #[arg(value_name = "PROFILE", required = true, value_hint = ValueHint::AnyPath)]
    profiles: Vec<String>,

    /// HOST:PORT, or a port of this machine's loopback
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:50051")]
    listen: String,

    #[command(flatten)]
    listening: ListenOptions,

    /// Stop a query that has not been read to its end by then
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = value_parser!(u32).range(1..))]
    query_timeout: u32,

    /// Refuse a query while this many are running
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = value_parser!(u16).range(1..))]
    max_queries: u16,

    /// Prepared statements that one connection may keep open
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u16).range(1..))]
    max_prepared: u16,

    /// Let clients read host.*, which describes the server's own machine
    #[arg(long)]
    host_tables: bool,
}

pub async fn run(args: Args, options: &Options) -> Result<()> {
    let listener = Listener::bind(&args.listen, &args.listening, &options.network)?;
    let app = App::open(&with_memory_limit(options), &[]).await?;
    for profile in &args.profiles {
        app.session.watch(profile)?;
    }
    if !args.host_tables {
        catalog::hide_host_tables(&app.session)?;
    }
    let token = options.network.token.clone();
    let service = Service {
        queries: Queries::new(args.max_queries.into(), Duration::from_secs(args.query_timeout.into()))?,
        prepared: PreparedStatements::new(args.max_prepared.into()),
        app: app.into(),
        token: token.clone(),
    };
    let server = FlightServiceServer::new(service).max_decoding_message_size(MAX_MESSAGE_BYTES);
    listener.serve(Routes::new(InterceptedService::new(server, TokenCheck(token)))).await
}

/// A process that runs others' queries always has a limit: by default half of the machine's memory.
fn with_memory_limit(options: &Options) -> Options {
    let machine = rustix::system::sysinfo();
    let half = machine.totalram as usize / 2 * machine.mem_unit as usize;
    Options { memory_limit: options.memory_limit.or(Some(half)), ..options.clone() }
}

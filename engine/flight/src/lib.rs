//! A read-only Arrow Flight SQL server over a [`Session`]. It prints nothing and handles no signals.
//!
//! ```no_run
//! use perfql_engine::{Session, SessionOptions};
//! use perfql_flight::{ListenOptions, Listener, Server, ServerOptions};
//!
//! # async fn example() -> anyhow::Result<()> {
//! let session = Session::new(SessionOptions::default())?;
//! session.watch("profiles/")?;
//! let listener = Listener::bind("127.0.0.1:50051", &ListenOptions::default())?;
//! Server::flight_sql(listener, session, &ServerOptions::default())?.run(std::future::pending()).await
//! # }
//! ```

mod catalog;
mod encoding;
mod keys;
mod parameters;
mod prepared;
mod queries;
mod service;
mod sql_info;
mod statement;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use arrow_flight::flight_service_server::FlightServiceServer;
use perfql_engine::{Session, SessionOptions};
use perfql_serving::access::AccessCheck;
#[doc(inline)]
pub use perfql_serving::{ListenOptions, Listener, is_own_user_or_root};
use perfql_serving::{Protocol, read_only};
use prepared::PreparedStatements;
use queries::Queries;
use service::Service;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;

/// Room for the longest statement with its parameters. gRPC refuses a longer message unread.
const MAX_MESSAGE_BYTES: usize = 4 << 20;

/// A worker's task lists its profiles, at some hundred bytes each.
const MAX_TASK_BYTES: usize = 256 << 20;

/// Takes each error and warning of a client's query, as a printable line that names the client.
pub type Log = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Clone)]
pub struct ServerOptions {
    /// A query that has not been read to its end by then is stopped.
    pub query_timeout: Duration,
    /// A query is refused while this many are running.
    pub max_queries: usize,
    /// The prepared statements that one connection may keep open.
    pub max_prepared: usize,
    /// Unless this is set, the session loses `host.*`, which describes the server's own machine.
    pub host_tables: bool,
    pub log: Log,
}

impl Default for ServerOptions {
    fn default() -> Self {
        let query_timeout = Duration::from_secs(300);
        Self { query_timeout, max_queries: 64, max_prepared: 1000, host_tables: false, log: Arc::new(|_| {}) }
    }
}

/// A service on its socket, ready to run.
pub struct Server {
    listener: Listener,
    routes: Routes,
}

impl Server {
    pub fn flight_sql(listener: Listener, session: Session, options: &ServerOptions) -> Result<Server> {
        read_only::confine(&session, options.host_tables)?;
        let token = listener.token().cloned();
        let prepared = PreparedStatements::new(options.max_prepared);
        let service = Service { queries: Queries::new(options)?, prepared, session, token: token.clone() };
        let server = FlightServiceServer::new(service).max_decoding_message_size(MAX_MESSAGE_BYTES);
        Ok(Server { listener, routes: Routes::new(InterceptedService::new(server, AccessCheck(token))) })
    }

    /// Reads the profiles under `root` for sessions that name it among their workers.
    pub fn worker(listener: Listener, root: &Path, options: SessionOptions) -> Result<Server> {
        let server =
            perfql_engine::worker(root, options)?.into_worker_server().max_decoding_message_size(MAX_TASK_BYTES);
        let routes = Routes::new(InterceptedService::new(server, AccessCheck(listener.token().cloned())));
        Ok(Server { listener, routes })
    }

    pub fn url(&self) -> &str {
        self.listener.url()
    }

    /// Serves until `stop` is ready, and then until the calls in progress have ended.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<()> {
        self.listener.serve(Protocol::Grpc, self.routes, stop).await
    }
}

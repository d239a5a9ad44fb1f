//! What the Flight SQL server, the workers and the page's server share: a socket that is safe by default, who is
//! answered, what they may ask, and the limits of their queries.

pub mod access;
mod connection;
mod listener;
mod peer;
pub mod read_only;
mod runner;

pub use connection::Remote;
pub use listener::{ListenOptions, Listener, Protocol};
pub use peer::is_own_user_or_root;
pub use runner::{Runner, engine_status, status};

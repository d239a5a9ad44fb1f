//! An embedded SQL engine over Linux `perf.data` profiles.
//!
//! ```no_run
//! use perfql_engine::{Session, SessionOptions};
//!
//! # async fn example() -> perfql_engine::Result<()> {
//! let session = Session::new(SessionOptions::default())?;
//! session.open("perf.data")?;
//! let mut answer = session.sql("SELECT symbol, sum(latency) FROM samples GROUP BY 1").await?;
//! let batches = answer.collect().await?;
//! for warning in answer.warnings() {
//!     eprintln!("warning: {warning}");
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Queries need a tokio runtime. [`Session::context`] takes functions and tables of one's own; use
//! the [`datafusion`] that is exported here, so that the versions agree. By default the only environment
//! variable read is `SYSFS_PATH`: [`SymbolOptions::from_env`] adds perf's build-id cache and debuginfod.

mod answer;
mod catalog;
pub mod describe;
mod diagnostic;
mod distributed;
mod error;
mod generators;
mod host;
mod index;
mod library;
mod options;
mod planner;
mod profile;
mod resolve;
mod scan;
mod session;
pub mod sql;
mod tables;
pub mod usage;
mod warning;

pub use answer::Answer;
pub use datafusion;
pub use distributed::{Token, WorkerAddress, WorkerOptions, worker};
pub use error::{Error, Result};
pub use library::Library;
pub use options::{ParallelismRule, SessionOptions};
pub use perfql_symbols::SymbolOptions;
pub use scan::{ColumnDoc, ScanExec, TableDoc};
pub use session::{QueryWriter, Session};
pub use warning::{Warning, collect_warnings};

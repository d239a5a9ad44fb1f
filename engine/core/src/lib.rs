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
//! Queries need a tokio runtime of any kind, since scans run on the engine's own threads. The default feature `workers`
//! adds scans on other processes over gRPC. The default feature `s3` adds `s3://` sources.
//!
//! Profiles and binaries are memory-mapped. The engine installs a SIGBUS handler, so that a truncated file fails only
//! the queries that read it, and passes other faults on. [`limit_heap`] limits the whole process's memory.
//!
//! Register your own functions and tables through [`Session::context`], using the re-exported [`datafusion`] so that
//! the versions agree. By default the only environment variables read are `SYSFS_PATH` and, for S3, `AWS_*` and
//! `PERFQL_S3_TIMEOUT`. [`SymbolOptions::from_env`] adds perf's build-id cache and debuginfod.

mod answer;
mod call_tree;
mod catalog;
mod cell;
pub mod describe;
#[cfg(feature = "workers")]
mod distributed;
mod error;
mod frame_columns;
mod generators;
mod heap;
mod host;
mod library;
mod memory;
mod options;
mod planner;
mod profile;
mod requests;
mod scan;
mod session;
mod shipped_steps;
mod sides;
mod sought;
mod source_files;
mod tables;
mod warning;
mod writing;

pub use answer::Answer;
pub use datafusion;
#[cfg(feature = "workers")]
pub use distributed::worker;
pub use error::{Error, Result};
pub use library::Library;
pub use memory::limit_heap;
pub use options::{SessionOptions, Token, WorkerAddress, WorkerOptions};
pub use perfql_profile::parallelism::ParallelismRule;
pub use perfql_profile::{FileError, FileErrorKind};
#[doc(inline)]
pub use perfql_sql as sql;
#[doc(hidden)]
pub use perfql_sql::usage;
pub use perfql_symbols::SymbolOptions;
pub use profile::path_text;
pub use scan::{ColumnDoc, ScanExec, TableDoc};
pub use session::{QueryWriter, Session};
pub use source_files::SourceAccess;
pub use warning::{Warning, collect_warnings};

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
//!
//! | Need | Use |
//! |---|---|
//! | A file or folder, whatever its name | `session.open_path(path)`. `open` reads a command-line argument, so it also takes globs, `-` and `NAME=PATH` |
//! | `report()` in SQL | `perfql_report::install(&session)` |
//! | perf's text, a diff or a flame graph's query | `perfql_report::{Report, Diff, Flamegraph}`. Their warnings and notes wait in the `Inquiry` |
//! | Annotations, `script`, the export, or the browser's trees | `perfql_report::{Subject, annotate, Script, write_firefox_profile, browse}` |
//! | `source_lines` | `SessionOptions::source`. Without it, no source is read |
//! | A folder of views, functions and reports | `Library::read(folder)`, and then `define(&session)`. `reports.NAME` has the shipped reports without it |
//! | Tables, files and pictures | `perfql_render::render(format, &rows, &options)` |
//! | A Flight SQL server | `perfql_flight::Server` |
//! | `FROM 'owners.csv'` | `SessionOptions::reads_files`. Without it, SQL reads no such file. A Flight server refuses a session that has it |
//! | Queries over some of the open profiles | `session.among(names)` |
//! | To let go of a profile | `session.close(name)` |
//! | The kind, path and offset of a bad file | `Error::File`, also from a worker |
//! | No gRPC or HTTP client | `default-features = false`, which leaves out the features `workers` and `s3` |
//! | A limit on the whole process | `limit_heap`. `SessionOptions::memory_limit` alone covers only the operators of queries |
//! | The command's speed | Set mimalloc as your global allocator. No library of perfql sets one |
//!
//! | Threads | How many | Work |
//! |---|---|---|
//! | The caller's tokio runtime | As it was built; any kind will do | Planning, joins, aggregation |
//! | `perfql-scan`, shared by all sessions | Started on demand, up to the limits | One partition of a scan each |
//! | rayon's global pool | One for each CPU | The index, interning stacks, loading symbols ahead, and laying out reports |
//! | `perfql-open` | One for each query that waits for a listing or for headers | Listing watched sources, and reading headers while a query is planned |
//! | `perfql-s3` | Two, from the first request | Connections to S3 |
//! | `perfql-memory` | One, if the heap is limited | Measuring the heap while queries run |
//!
//! The deepest SQL may need more stack than a runtime's threads have. It then gets an error that says how much to give
//! them.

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
mod symbol_flags;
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

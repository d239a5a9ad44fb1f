//! perf's commands over a [`Session`]. Options become SQL, and rows become perf's text. Nothing is
//! printed: the [`Inquiry`] collects warnings and notes for the caller.
//!
//! ```no_run
//! use perfql_engine::{Session, SessionOptions};
//! use perfql_report::{Inquiry, Report, ReportOptions};
//!
//! # async fn example() -> anyhow::Result<()> {
//! let session = Session::new(SessionOptions::default())?;
//! session.open("perf.data")?;
//!
//! perfql_report::install(&session);
//! let rows = session.sql("SELECT * FROM report(sort => 'comm,dso')").await?.collect().await?;
//!
//! let inquiry = Inquiry::new(&session);
//! let options = ReportOptions { sort: vec!["comm,dso".into()], ..Default::default() };
//! Report::new(&inquiry, None, &options).await?.text().await?.write(&mut std::io::stdout())?;
//! let warnings = inquiry.take_messages();
//! # Ok(())
//! # }
//! ```

pub mod annotate;
pub mod browse;
mod call_graph;
mod column_keys;
mod columns;
mod diff;
mod facts;
mod fields;
mod filters;
mod firefox;
mod flamegraph;
mod function;
mod graph;
mod header;
mod inquiry;
mod keys;
mod mode;
mod options;
mod pprof;
mod query;
mod report;
mod rows;
mod script;
mod selection;
#[doc(hidden)]
pub mod sql;
mod stacks;
mod subject;
mod text;
mod timeline;
#[doc(hidden)]
pub mod values;

use std::sync::Arc;

pub use call_graph::{Amount, GraphOptions, Shape};
pub use diff::{Diff, DiffOptions};
pub use filters::{Filters, Percentage};
pub use firefox::write_firefox_profile;
pub use flamegraph::{Flamegraph, FlamegraphOptions, Weight};
pub use header::header_text;
pub use inquiry::{Inquiry, Message};
pub use options::{ReportOptions, names_help};
use perfql_engine::Session;
pub use report::Report;
pub use script::{Script, ScriptOptions};
pub use subject::Subject;
pub use text::Text;
pub use timeline::{Lanes, TimelineOptions, TimelineQuery};

/// Registers the table function `report()` in a session.
pub fn install(session: &Session) {
    session.register_writer("report", Arc::new(function::ReportFunction));
}

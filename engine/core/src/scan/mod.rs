//! Turns a table definition into a partitioned, streaming scan.

mod claims;
mod columns;
mod estimate;
mod exec;
mod facets;
mod filters;
mod labels;
mod leaf;
mod own_steps;
mod provider;
mod read_ahead;
mod reading;
mod runtime_rules;
mod sink;
mod table;
mod threads;

pub use columns::ColumnDoc;
pub(crate) use columns::Columns;
pub(crate) use estimate::Rows;
pub use exec::ScanExec;
pub(crate) use facets::Facets;
pub(crate) use filters::Filters;
pub(crate) use labels::{keys_in, label_function};
pub(crate) use leaf::leaf;
pub(crate) use own_steps::{OwnStepsTable, STEP_TABLES};
pub(crate) use provider::{Among, ProfileTable, has_subquery};
pub(crate) use read_ahead::{preload_debug_info, preload_symbols, read_ahead};
pub(crate) use reading::Scan;
pub(crate) use runtime_rules::RuntimeRules;
pub(crate) use sink::Sink;
pub use table::TableDoc;
pub(crate) use table::{AnyTable, Reach, Table, erase};
#[cfg(feature = "workers")]
pub(crate) use {exec::ScanPlan, exec::statistics, provider::Placement};

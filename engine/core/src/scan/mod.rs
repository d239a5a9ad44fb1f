//! From a table's definition to a partitioned, streaming scan.

mod cell;
mod columns;
mod exec;
mod facets;
mod filters;
mod leaf;
mod provider;
mod sink;
mod table;

pub(crate) use cell::{Address, Timestamp, gather, list_array, list_of, owned_text_array, text_array};
pub use columns::ColumnDoc;
pub(crate) use columns::Columns;
pub use exec::ScanExec;
pub(crate) use exec::ScanPlan;
pub(crate) use facets::Facets;
pub(crate) use filters::Filters;
pub(crate) use leaf::leaf;
pub(crate) use provider::ProfileTable;
pub(crate) use sink::Sink;
pub use table::TableDoc;
pub(crate) use table::{AnyTable, Reach, Scan, Table, erase};

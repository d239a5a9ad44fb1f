//! Enforces the memory limit.
//!
//! DataFusion's pool knows only what operators reserve. [`CountHeldRows`] adds reservations for windows and unnest. For
//! everything else, such as open profiles, the watchdog of [`limit_heap`] polls the process's resident memory.

mod held_rows;
mod query;
mod spill;
mod watch;

pub(crate) use held_rows::CountHeldRows;
pub(crate) use query::{note_reading, run_watched};
pub(crate) use spill::runtime_with_unnamed_spills;
pub use watch::limit_heap;

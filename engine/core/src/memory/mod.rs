//! Holds a memory limit.
//!
//! DataFusion's pool knows only what its operators tell it. [`CountHeldRows`] tells it of two that say nothing. For the
//! rest, such as open profiles, [`limit_heap`] watches what the process has really allocated.

mod held_rows;
mod query;
mod spill;
mod watch;

pub(crate) use held_rows::CountHeldRows;
pub(crate) use query::{note_reading, run_watched};
pub(crate) use spill::runtime_with_unnamed_spills;
pub use watch::limit_heap;

//! The host machine: its PMUs in sysfs, the encoding of events for them, and a recorder.
//!
//! The parsers take text and touch no file: [`pmu::Format`] for `format/` files, and
//! [`event::syntax`] for events and term lists. All else reads through a [`Sysfs`], which may be a copy.

mod cgroup;
pub mod event;
pub mod header;
pub mod pmu;
pub mod record;
mod sudo;
mod sysfs;

pub use cgroup::cgroup_folders;
pub use pmu::{Pmu, PmuTree, Scan};
pub use sudo::SudoUser;
pub use sysfs::Sysfs;

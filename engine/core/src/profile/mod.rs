//! Profiles: finding them, keeping them open, and what is worked out once for each.

mod library;
mod open;
mod path;
mod root;
mod set;
mod source;

pub(crate) use library::{KEPT_OPEN, Library, OnError, ProfileHandle};
pub(crate) use open::Profile;
pub(crate) use path::ProfilePath;
pub(crate) use root::Root;
pub(crate) use set::ProfileSet;

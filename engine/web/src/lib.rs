//! The page in which profiles are explored: served by [`PageServer`], or written as one file by [`export`].
//!
//! The page's code is in `page/`. It asks for what it shows by name, and `questions.rs` has the SQL for each.
//!
//! It is plain ES modules, which `page.rs` joins into one script, so building needs no Node. An exported file has the
//! answers that take no filter, and weights by stack, thread and slice, which `sums.js` adds up into the rows of
//! `call_tree()`.

mod answer;
mod export;
mod page;
mod questions;
mod server;

pub use export::{Exported, export};
pub use page::Subject;
pub use server::PageServer;

//! The page in which profiles are explored: served by [`PageServer`], or written as one file by [`export`].
//!
//! The page's code is in `page/`. It asks for what it shows by name, and `questions.rs` has the SQL for each.

mod answer;
mod export;
mod page;
mod questions;
mod server;

pub use export::{Exported, export};
pub use page::Subject;
pub use server::PageServer;

//! What the integration tests and the benchmark share. Helpers panic where a test should fail.
//!
//! ```ignore
//! let scratch = Scratch::new();
//! let app = Program::c(&scratch, "app", "void work(void) {} int main(void) { work(); }", &[]);
//! let mut profile = Profile::new([Event::cpu_clock().callchains().switches()]);
//! profile.launch(7, &app);
//! profile.sample(1000, 7).period(250).stack([app.address("work"), app.return_address("main", "work")]);
//! profile.switch_out(2000, 7).cpu(1);
//! let path = profile.write(scratch.join("app.data"));
//! assert_eq!(Db::open([&path]).lines("SELECT symbol, period FROM samples"), ["work 250"]);
//! ```

pub mod browser;
mod daemon;
mod db;
mod files;
pub mod fixtures;
pub mod flight;
pub mod perf;
mod program;
mod rows;
mod run;
pub mod slt;
pub mod synthetic;
pub mod sysfs;
mod terminal;

pub use daemon::{Daemon, eventually};
pub use db::{Db, block_on, every_setting};
pub use files::{Scratch, corpus, corpus_files, public_formats, workspace};
pub use program::Program;
pub use rows::Rows;
pub use run::{Output, Run};
pub use synthetic::{Compression, Container, Event, Layout, Order, Profile, branch};
pub use terminal::Terminal;

//! One recording, understood: its threads, address spaces, symbols and stacks.
//!
//! A [`Recording`] reads only the header. Its [`index`] comes from one pass over the records, after which
//! [`resolve`] can tell the meaning of any sample without reading the others.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use perfql_profile::resolve::{AddressCache, SampleReader};
//! use perfql_profile::{FileError, Recording};
//! use perfql_symbols::{SymbolOptions, Symbolizer};
//!
//! let symbolizer = Arc::new(Symbolizer::new(SymbolOptions::from_env()));
//! let recording = Recording::open("perf.data".as_ref(), symbolizer)?;
//! let index = recording.index()?;
//! let (mut samples, mut addresses) = (SampleReader::new(index), AddressCache::new(index, true, false));
//! for block in &index.blocks {
//!     samples.read::<FileError>(block, |sample, _| {
//!         let code = addresses.get(sample.task.address_space(sample.mode), sample.ip.unwrap_or(0), sample.time);
//!         println!("{:?} {}", code.name(), sample.period);
//!         Ok(())
//!     })?;
//! }
//! # Ok::<(), FileError>(())
//! ```

pub mod call_tree;
mod diagnostic;
mod error;
mod hash;
mod hash_index;
pub mod index;
mod kept_names;
pub mod machine;
mod opening;
mod pack;
pub mod parallelism;
pub mod processes;
mod recording;
pub mod resolve;
pub mod schedule;
pub mod system_calls;

pub use diagnostic::{Diagnostic, Severity};
pub use error::{FileError, FileErrorKind};
pub use hash::StableHash;
pub use kept_names::{Progress, WriteError, keep_names};
pub use opening::{glance, open, read, read_with};
pub use pack::pack;
pub use recording::Recording;

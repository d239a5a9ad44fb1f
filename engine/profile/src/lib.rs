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
//!
//! | Term | Meaning |
//! |---|---|
//! | Address space | A process's mappings, or the kernel's, at one moment |
//! | Block | The records that start in one MiB of a file. Scans divide and skip whole blocks |
//! | Frame | One function at a location: the real one, or one inlined there |
//! | Lane | A CPU, or a thread if records name no CPU, as the lanes rule counts them |
//! | Location | A distinct code address in stacks, with the object that it pointed into |
//! | Moment | A point in event order, which is by time and then by `seq` |
//! | Object | What a mapping maps: a file, the kernel, a module or a process's JIT code. SQL calls it a `dso` |
//! | Profile | A recording that a session has open under a name |
//! | Recording | A perf.data file, pipe or `--threads` directory, or another profiler's file |
//! | Scheduling event | A switch, an exit, or a sample that may be the first sign that a thread runs. `_sched` lists them |
//! | `seq` | A record's byte position, counted through all the files of a recording |
//! | Side-band | perf's term for the records that are neither samples nor switches, such as MMAP, COMM and FORK |
//! | Step | The time from one scheduling event to the next, in which the parallelism does not change |
//! | Totals | Samples added up in the scan: one row for those that agree in every projected column |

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

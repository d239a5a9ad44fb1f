//! Linux `perf.data`, as bytes to records and back.
//!
//! [`PerfFile::open`] maps a recording and reads its [`Header`]. [`PerfFile::segments`] gives the
//! records as plain runs of bytes, whatever the form or compression, and [`Records`] frames them.
//! Records borrow those bytes and decode a field only when asked.
//!
//! Left to the caller: ordering records by time, and following threads and mappings.
//!
//! ```no_run
//! use perfql_perfdata::{PerfFile, RecordKind};
//!
//! let file = PerfFile::open("perf.data".as_ref())?;
//! let mut samples = 0;
//! for segment in file.segments()? {
//!     let records = segment.records(0..segment.len());
//!     samples += records.filter(|record| record.kind == RecordKind::SAMPLE).count();
//! }
//! # Ok::<(), perfql_perfdata::Error>(())
//! ```

mod alike;
pub mod arguments;
pub mod attr;
pub mod body;
mod branches;
mod bytes;
mod compression;
mod compressor;
mod cpu_list;
mod error;
pub mod event_name;
mod events;
pub mod features;
mod file;
mod glance;
mod header;
mod own_sections;
mod prefetch;
mod record;
mod sample;
mod segment;
pub mod stat;
mod storage;
pub mod tracepoint;
mod writer;

pub use alike::{AlikeSample, AlikeSwitch};
pub use attr::Attr;
pub use branches::{Branch, Branches};
pub use bytes::{Encoder, Endian, Reader, Words};
pub use compressor::Compressor;
pub use cpu_list::{CpuList, CpuListError};
pub use error::{Error, Flaw, FlawKind};
pub use events::{Event, EventIndex, SampleId};
pub use features::Features;
pub use file::PerfFile;
pub use glance::Glance;
pub use header::{Form, Header};
pub use own_sections::append_section;
#[doc(hidden)]
pub use prefetch::prefetch;
pub use record::{Mode, Record, RecordKind, Records, misc};
pub use sample::{Counter, Registers, Sample, SampleLayout, SampleTail, context};
pub use segment::Segment;
pub use storage::{Spool, temporary_bytes};
pub use writer::{FileWriter, pipe_preamble};

//! What to record, and where to.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::event::Rate;
use crate::sysfs::Sysfs;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// [`Options::command`] and all that it starts, from its exec.
    Command,
    /// Running processes, and all that they start from now on.
    Processes(Vec<i32>),
    AllCpus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallGraph {
    FramePointers,
    /// Registers and this many bytes of stack, for the reader to unwind.
    Dwarf(u32),
}

#[derive(Clone, Debug)]
pub struct Options {
    /// Lists as `-e` takes them. If there is none: cycles, or without a hardware PMU, `cpu-clock`.
    pub events: Vec<String>,
    /// If `None`: 4000 Hz, and every occurrence of a tracepoint.
    pub rate: Option<Rate>,
    pub call_graph: Option<CallGraph>,
    pub branches: bool,
    pub switch_events: bool,
    pub target: Target,
    /// A program and its arguments. Whatever the target, the recording ends when it does.
    pub command: Vec<OsString>,
    /// `-` is standard output.
    pub output: PathBuf,
    /// The size of each CPU's buffer, rounded up to a power of two.
    pub buffer_pages: Option<usize>,
    /// The recorder's own arguments, for the header.
    pub cmdline: Vec<String>,
    pub sysfs: Sysfs,
}

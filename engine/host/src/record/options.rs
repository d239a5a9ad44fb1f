//! What to record, and where to.

use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use perfql_perfdata::CpuList;
use perfql_perfdata::features::Arguments;

use super::Clock;
use crate::event::Rate;
use crate::sudo::SudoUser;
use crate::sysfs::Sysfs;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Target {
    /// [`Options::command`] and its descendants, from its exec.
    #[default]
    Command,
    /// Running processes, with their descendants and all that they start from now on.
    Processes(Vec<i32>),
    AllCpus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallGraph {
    FramePointers,
    /// Registers and this many bytes of stack, for the reader to unwind.
    Dwarf(u32),
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Event lists as `-e` takes them. The default is cycles or, without a hardware PMU, `cpu-clock`.
    pub events: Vec<String>,
    /// The default is 4000 Hz, and every occurrence of a tracepoint.
    pub rate: Option<Rate>,
    pub call_graph: Option<CallGraph>,
    pub branches: bool,
    pub switch_events: bool,
    pub target: Target,
    /// A program and its arguments. Whatever the target, the recording ends when the program exits.
    pub command: Vec<OsString>,
    /// `-` is standard output.
    pub output: PathBuf,
    /// The size of each CPU's buffer in pages, rounded up to a power of two.
    pub buffer_pages: Option<usize>,
    /// The recorder's own arguments, for the header. They end with [`Options::command`].
    pub cmdline: Vec<String>,
    pub sysfs: Sysfs,
    /// Also record the stack of each wait, and the wake-ups of the recorded threads. Needs root.
    pub off_cpu: bool,
    /// Whether [`Target::Processes`] lists single threads, whose children are then not followed.
    pub names_threads: bool,
    /// The CPUs to sample, if not all.
    pub cpus: Option<CpuList>,
    /// The delay before samples are kept.
    pub delay: Duration,
    /// Whether samples are dropped until [`Options::control`] sends `enable`.
    pub starts_disabled: bool,
    pub control: Option<Control>,
    /// Also record the entry and exit of each system call. Needs root.
    pub syscalls: bool,
    /// Narrows [`Target::AllCpus`] to the tasks in or below a cgroup.
    pub cgroup: Option<PathBuf>,
    pub data_addresses: bool,
    pub cgroups: bool,
    /// The zstd level, or `None` for no compression.
    pub compression_level: Option<u32>,
    pub clock: Clock,
    /// Tracepoint filters, each with the index in [`Options::events`] that it applies to.
    pub filters: Vec<(usize, String)>,
    pub switch_output: Option<SwitchOutput>,
    /// Keys and values, for the header.
    pub labels: Vec<(String, String)>,
    /// Which arguments of each process are kept.
    pub arguments: Arguments,
    /// Run [`Options::command`] as this user. Needs root.
    pub command_user: Option<SudoUser>,
    /// Receives the stdout and stderr of [`Options::command`], whose stdin is then `/dev/null`.
    pub command_log: Option<Arc<File>>,
}

/// When to finish the file and start another. SIGUSR2 also triggers a switch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SwitchOutput {
    /// In bytes.
    pub size: Option<u64>,
    pub time: Option<Duration>,
}

/// The pipes of perf's `--control`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Control {
    pub commands: PathBuf,
    pub acknowledgements: Option<PathBuf>,
}

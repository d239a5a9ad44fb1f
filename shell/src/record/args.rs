//! The flags of `perfql record`, which are perf's.

use std::ffi::OsString;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use perfql_engine::usage::UsageError;
use perfql_host::event::Rate;
use perfql_host::record::{CallGraph, Clock, Control, Options, SwitchOutput, Target, max_frequency};
use perfql_host::{SudoUser, Sysfs};
use perfql_perfdata::CpuList;
use perfql_perfdata::features::Arguments;

use super::events::Events;
use crate::options::parse_size;

const MAX_BUFFER_PAGES: usize = 1 << 20;
/// A sample with its stack dump must fit in a record, whose size field has 16 bits.
const MAX_STACK_SIZE: u32 = 65_528;
const DEFAULT_STACK_SIZE: u32 = 8192;

#[derive(Clone, Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("target").args(["all_cpus", "pid", "tid", "cpu", "cgroup", "command"]).required(true).multiple(true))]
#[command(mut_arg("as_user", |flag| flag.requires("command")))]
#[command(
    after_help = "The profile goes to perf.data, or to -o FILE, where - is stdout. An earlier one is kept as FILE.old."
)]
pub struct Args {
    #[command(flatten)]
    pub(super) flags: Flags,
    /// Record every task on every CPU
    #[arg(short, long, conflicts_with_all = ["pid", "tid"])]
    all_cpus: bool,
    /// Record running processes, with their children
    #[arg(short, long, value_name = "PID,...", value_delimiter = ',', value_parser = parse_pid)]
    pid: Vec<i32>,
    /// Record running threads, and not those that they start
    #[arg(short, long, value_name = "TID,...", value_delimiter = ',', value_parser = parse_pid, conflicts_with = "pid")]
    tid: Vec<i32>,
    /// Record the tasks in and below a cgroup, such as system.slice/nginx.service
    #[arg(short = 'G', long, value_name = "CGROUP", conflicts_with_all = ["pid", "tid"])]
    cgroup: Option<PathBuf>,
    /// Sample only these CPUs, such as 0,2-3. Without -p or -t, every task on them
    #[arg(short = 'C', long, value_name = "CPUS")]
    cpu: Option<CpuList>,
    /// Start a new file at SIGUSR2, and also at a size such as 1G or after a time such as 30s
    #[arg(long, value_name = "WHEN", num_args = 0..=1, require_equals = true, default_missing_value = "signal")]
    #[arg(value_parser = parse_switch_output)]
    switch_output: Option<SwitchOutput>,
    /// The command to record; with -a or -p, the recording lasts as long as it runs
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// The recording flags that `record` and `compare` share.
#[derive(Clone, Debug, clap::Args)]
pub struct Flags {
    #[command(flatten)]
    events: Events,
    /// Samples a second, or max [default: 4000]
    #[arg(short = 'F', long, value_name = "HZ", conflicts_with = "count", value_parser = parse_frequency)]
    freq: Option<NonZeroU64>,
    /// Take one sample in N occurrences of the event
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=i64::MAX as u64))]
    count: Option<u64>,
    /// Record call stacks, by frame pointers
    #[arg(short = 'g')]
    stacks: bool,
    /// Record call stacks: fp, or dwarf[,BYTES] for code without frame pointers
    #[arg(long, value_name = "METHOD", value_parser = parse_call_graph)]
    call_graph: Option<CallGraph>,
    /// Record the last branches taken, where the hardware can
    #[arg(short, long)]
    branch_any: bool,
    /// Discard the samples of the first MS milliseconds or, with -1, until --control receives enable
    #[arg(short = 'D', long, value_name = "MS", allow_hyphen_values = true, value_parser = parse_delay, requires_if("-1", "control"))]
    delay: Option<i64>,
    /// Read enable, disable and stop from a pipe, and write ack to a second pipe: fifo:PATH[,PATH] or fd:N[,N]
    #[arg(long, value_name = "PIPES", value_parser = parse_control)]
    control: Option<Control>,
    /// Record the address of the data that each sample touched
    #[arg(short, long)]
    data: bool,
    /// Record each sample's cgroup
    #[arg(long)]
    all_cgroups: bool,
    /// The samples' clock: monotonic, monotonic_raw, realtime or boottime [default: monotonic]
    #[arg(short = 'k', long, value_name = "CLOCK", value_parser = parse_clock)]
    clockid: Option<Clock>,
    /// Compress the records with zstd, at level 1 or the one given
    #[arg(short = 'z', long, value_name = "LEVEL", num_args = 0..=1, require_equals = true, default_missing_value = "1")]
    #[arg(value_parser = clap::value_parser!(u32).range(0..=22))]
    compression_level: Option<u32>,
    /// Keep a label in the file, for profiles.labels, such as version=1.2
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
    /// Do not keep names and lines in the file, so that reading it needs the binaries
    #[arg(long)]
    pub no_keep_names: bool,
    /// Keep every argument of every process, passwords included, and not only programs, flags, files and short numbers
    #[arg(long)]
    full_command_lines: bool,
    /// Under sudo, run the command as the user who ran sudo, and not as root
    #[arg(long)]
    as_user: bool,
    /// Ignored: perf's flags for what perfql always does
    #[arg(short = 'T', long, hide = true, short_aliases = ['P', 'N'])]
    #[arg(aliases = ["period", "sample-cpu", "buildid-mmap", "buildid-all", "no-buildid-cache", "inherit"])]
    timestamp: bool,
    /// Also record where threads wait and who wakes them, for the critical path. It needs root
    #[arg(long, conflicts_with = "no_switch_events")]
    off_cpu: bool,
    /// Also record each system call, for the table syscalls. It needs root
    #[arg(long)]
    syscalls: bool,
    /// Leave out the switch events that latency and parallelism need
    #[arg(long, overrides_with = "switch_events")]
    no_switch_events: bool,
    /// Record switch events, which is the default
    #[arg(long, alias = "latency", hide = true)]
    switch_events: bool,
    /// The size of each CPU's buffer, in pages or such as 8M [default: 512K]
    #[arg(short, long, value_name = "SIZE", value_parser = parse_buffer_pages)]
    mmap_pages: Option<usize>,
    /// Print no summary
    #[arg(short, long)]
    pub quiet: bool,
}

fn parse_pid(text: &str) -> Result<i32, &'static str> {
    text.trim().parse().ok().filter(|&pid| pid > 0).ok_or("a pid is a number from 1 up")
}

fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    let label = text.split_once('=').filter(|(key, _)| !key.trim().is_empty());
    label.map(|(key, value)| (key.trim().into(), value.trim().into())).ok_or("write it as KEY=VALUE")
}

fn parse_frequency(text: &str) -> Result<NonZeroU64, &'static str> {
    if text.trim() == "max" { max_frequency() } else { text.trim().parse().ok() }
        .ok_or("give a number from 1 up, or max")
}

fn parse_delay(text: &str) -> Result<i64, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|it| (-1..=u32::MAX.into()).contains(it))
        .ok_or("give milliseconds, or -1 with --control; for ranges, record with perf")
}

fn parse_control(text: &str) -> Result<Control, &'static str> {
    let (folder, names) = match text.split_once(':') {
        Some(("fifo", names)) => ("", names),
        Some(("fd", numbers)) => ("/proc/self/fd", numbers),
        _ => return Err("write fifo:PATH, fifo:PATH,PATH, fd:N or fd:N,N"),
    };
    let mut paths = names.splitn(2, ',').map(|name| PathBuf::from(folder).join(name));
    Ok(Control { commands: paths.next().unwrap_or_default(), acknowledgements: paths.next() })
}

fn parse_clock(text: &str) -> Result<Clock, &'static str> {
    Clock::named(text).ok_or("use monotonic, monotonic_raw, realtime or boottime")
}

fn parse_buffer_pages(text: &str) -> Result<usize, String> {
    let pages = text.trim().parse().ok().or_else(|| Some(parse_size(text).ok()?.div_ceil(rustix::param::page_size())));
    let advice = || format!("give a number of pages from 1 to {MAX_BUFFER_PAGES}, or a size such as 8M");
    pages.filter(|pages| (1..=MAX_BUFFER_PAGES).contains(pages)).ok_or_else(advice)
}

/// As in perf, `m` is minutes and `M` megabytes.
fn parse_switch_output(text: &str) -> Result<SwitchOutput, &'static str> {
    let time = [('s', 1), ('m', 60), ('h', 3600), ('d', 86_400)].into_iter().find_map(|(unit, seconds)| {
        Some(Duration::from_secs(
            seconds * u64::from(text.strip_suffix(unit)?.parse::<u32>().ok().filter(|count| *count > 0)?),
        ))
    });
    let size = parse_size(text).ok().filter(|_| text.ends_with(['B', 'K', 'M', 'G'])).map(|bytes| bytes as u64);
    let is_known = text == "signal" || time.is_some() || size.is_some();
    is_known
        .then_some(SwitchOutput { size, time })
        .ok_or("give signal, a size such as 100M, or a time such as 30s or 5m")
}

fn parse_call_graph(text: &str) -> Result<CallGraph, String> {
    match text.split_once(',').map_or((text.trim(), None), |(method, size)| (method.trim(), Some(size.trim()))) {
        ("fp", None) => Ok(CallGraph::FramePointers),
        ("dwarf", None) => Ok(CallGraph::Dwarf(DEFAULT_STACK_SIZE)),
        ("dwarf", Some(size)) => match size.parse::<u32>() {
            Ok(size @ 1..=MAX_STACK_SIZE) => Ok(CallGraph::Dwarf(size.next_multiple_of(8))),
            _ => Err(format!("the stack size is a number of bytes from 1 to {MAX_STACK_SIZE}")),
        },
        _ => Err("use fp, dwarf or dwarf,BYTES".into()),
    }
}

impl Args {
    pub(super) fn into_options(self, output: PathBuf) -> Result<Options> {
        let mut options = self.flags.into_options(self.command, output)?;
        (options.names_threads, options.switch_output) = (!self.tid.is_empty(), self.switch_output);
        options.target = match [self.pid, self.tid].concat() {
            ids if !ids.is_empty() => Target::Processes(ids),
            _ if self.all_cpus || self.cpu.is_some() || self.cgroup.is_some() => Target::AllCpus,
            _ => Target::Command,
        };
        (options.cpus, options.cgroup) = (self.cpu, self.cgroup);
        Ok(options)
    }
}

impl Flags {
    /// Builds the options for recording `command`.
    pub fn into_options(self, command: Vec<OsString>, output: PathBuf) -> Result<Options> {
        if self.as_user && rustix::process::geteuid().is_root() && SudoUser::from_env().is_none() {
            return Err(UsageError::of(
                "--as-user needs the user who ran sudo, and SUDO_UID names none; run it with sudo",
            ));
        }
        Ok(Options {
            events: self.events.lists,
            rate: self.freq.map(Rate::Frequency).or(self.count.and_then(NonZeroU64::new).map(Rate::Period)),
            call_graph: self.call_graph.or(self.stacks.then_some(CallGraph::FramePointers)),
            branches: self.branch_any,
            switch_events: !self.no_switch_events,
            target: Target::Command,
            command,
            output,
            buffer_pages: self.mmap_pages,
            cmdline: std::env::args_os().map(|argument| argument.to_string_lossy().into()).collect(),
            sysfs: Sysfs::from_env(),
            off_cpu: self.off_cpu,
            syscalls: self.syscalls,
            labels: self.label,
            data_addresses: self.data,
            cgroups: self.all_cgroups,
            filters: self.events.filters,
            delay: Duration::from_millis(self.delay.unwrap_or(0).try_into().unwrap_or(0)),
            starts_disabled: self.delay == Some(-1),
            control: self.control,
            clock: self.clockid.unwrap_or_default(),
            compression_level: self.compression_level.filter(|level| *level > 0),
            arguments: if self.full_command_lines { Arguments::All } else { Arguments::Admitted },
            command_user: SudoUser::from_env().filter(|_| self.as_user),
            ..Options::default()
        })
    }
}

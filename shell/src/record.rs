//! `perfql record`.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use perfql_engine::usage::UsageError;
use perfql_host::Sysfs;
use perfql_host::event::Rate;
use perfql_host::record::{CallGraph, Options, Summary, Target, record, record_off_cpu};

use crate::app::DEFAULT_PROFILE;
use crate::messages;

/// A sample, stack included, must fit in a record.
const MAX_STACK_SIZE: u32 = 65_528;
const DEFAULT_STACK_SIZE: u32 = 8192;

#[derive(Clone, Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("target").args(["all_cpus", "pid", "command"]).required(true).multiple(true))]
#[command(
    after_help = "The profile goes to perf.data, or to -o FILE, where - is stdout. An earlier one is kept as FILE.old."
)]
pub struct Args {
    /// Events to sample: names, raw codes (r1a8), tracepoints or pmu/term=value/ [default: cycles, or cpu-clock without a hardware PMU]
    #[arg(short, long, value_name = "EVENT")]
    event: Vec<String>,
    /// Samples a second [default: 4000]
    #[arg(short = 'F', long, value_name = "HZ", conflicts_with = "count")]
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
    /// Record every task on every CPU
    #[arg(short, long, conflicts_with = "pid")]
    all_cpus: bool,
    /// Record running processes
    #[arg(short, long, value_name = "PID,...", value_delimiter = ',', value_parser = parse_pid)]
    pid: Vec<i32>,
    /// Also record where threads wait and who wakes them, for the critical path. It needs root
    #[arg(long, conflicts_with = "no_switch_events")]
    off_cpu: bool,
    /// Leave out the switch events that latency and parallelism need
    #[arg(long, overrides_with = "switch_events")]
    no_switch_events: bool,
    /// Record switch events, which is the default
    #[arg(long, alias = "latency", hide = true)]
    switch_events: bool,
    /// The size of each CPU's buffer [default: 512 KiB of pages]
    #[arg(short, long, value_name = "PAGES", value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    mmap_pages: Option<u32>,
    /// Print no summary
    #[arg(short, long)]
    quiet: bool,
    /// The command to record; with -a or -p, the recording lasts as long as it runs
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn parse_pid(text: &str) -> Result<i32, &'static str> {
    text.trim().parse().ok().filter(|&pid| pid > 0).ok_or("a pid is a number from 1 up")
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
    fn into_options(self, output: PathBuf) -> Options {
        Options {
            events: self.event,
            rate: self.freq.map(Rate::Frequency).or(self.count.and_then(NonZeroU64::new).map(Rate::Period)),
            call_graph: self.call_graph.or(self.stacks.then_some(CallGraph::FramePointers)),
            branches: self.branch_any,
            switch_events: !self.no_switch_events,
            target: match self.pid {
                _ if self.all_cpus => Target::AllCpus,
                pids if pids.is_empty() => Target::Command,
                pids => Target::Processes(pids),
            },
            command: self.command,
            output,
            buffer_pages: self.mmap_pages.map(|pages| pages as usize),
            cmdline: std::env::args_os().map(|argument| argument.to_string_lossy().into()).collect(),
            sysfs: Sysfs::from_env(),
        }
    }
}

/// Exits as the command did.
pub fn run(args: Args, global: &crate::options::Options) -> Result<ExitCode> {
    let (is_quiet, record) = (args.quiet, if args.off_cpu { record_off_cpu } else { record });
    let options = args.into_options(global.output.path.clone().unwrap_or(DEFAULT_PROFILE.into()));
    if options.output.as_os_str() == "-" && io::stdout().is_terminal() {
        return Err(UsageError::of("a recording is binary; pipe it to a program, or name a file with -o"));
    }
    if options.command.is_empty() && !is_quiet && io::stderr().is_terminal() {
        messages::note("press Ctrl-C to stop recording");
    }
    let summary = record(&options, &mut |note| messages::warning(note))?;
    warnings(&summary).for_each(messages::warning);
    if !is_quiet {
        let Summary { samples, bytes, .. } = summary;
        let (path, megabytes) = (options.output.display(), bytes as f64 / 1e6);
        messages::note(format!("wrote {samples} samples to {path} ({megabytes:.3} MB)"));
    }
    Ok(summary.exit_status.into())
}

fn warnings(summary: &Summary) -> impl Iterator<Item = String> {
    let Summary { lost, throttles, .. } = *summary;
    let lost =
        (lost > 0).then(|| format!("{lost} records were lost; enlarge the buffers with -m, or sample less often"));
    let throttled = (throttles > 0).then(|| {
        format!("the kernel paused sampling {throttles} times because it was too frequent; lower -F, or raise -c")
    });
    lost.into_iter().chain(throttled)
}

//! The arguments of each program that the recorded tasks run.
//!
//! No perf record holds arguments, and `/proc` has them only while the process lives. The recorder's buffers are read
//! too seldom for that, so a thread waits on a separate event that wakes it at each exec.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use perfql_perfdata::body::Comm;
use perfql_perfdata::features::{Arguments, CommandLine};
use perfql_perfdata::{CpuList, Endian, RecordKind, Records, misc};

use super::plan::{exec_event, set_clock_and_sideband};
use super::sampler::Sampler;
use super::{Error, Options, Target, procfs};

const BUFFER_PAGES: usize = 4;
/// The kernel reports an exec before it has set up the new program's arguments.
const RETRY_AFTER: Duration = Duration::from_micros(200);
const PATIENCE: Duration = Duration::from_secs(1);
/// The limit on stored command lines, which bounds the header of a long recording on a busy machine.
const MAX_BYTES: usize = 64 << 20;

pub(super) struct ExecWatcher {
    /// Closing this socket stops the thread.
    stop: UnixStream,
    thread: JoinHandle<()>,
    lines: Arc<Mutex<Lines>>,
}

#[derive(Default)]
struct Lines {
    all: Vec<CommandLine>,
    bytes: usize,
}

impl ExecWatcher {
    /// As for a [`Sampler`], a command must then be started from this thread.
    pub fn start(cpus: CpuList, options: &Options) -> Result<ExecWatcher, Error> {
        let kept = options.arguments;
        let Options { target, command, sysfs, clock, names_threads, cgroup, .. } = options.clone();
        let buffer_pages = Some(BUFFER_PAGES);
        let options =
            Options { target, command, sysfs, clock, names_threads, cgroup, buffer_pages, ..Options::default() };
        let mut event = exec_event(cpus, &options.target);
        set_clock_and_sideband(&mut event.attr, &options);
        let sampler = Sampler::open(vec![event], &options, &mut Vec::new())?;
        sampler.set_enabled(true, |_| options.target != Target::Command)?;
        let spawn = || -> io::Result<_> {
            let (stop, stopped) = UnixStream::pair()?;
            stopped.set_nonblocking(true)?;
            let lines = Arc::<Mutex<Lines>>::default();
            let filled = lines.clone();
            let thread = std::thread::Builder::new()
                .name("perfql-execs".into())
                .spawn(move || watch(sampler, stopped, kept, &filled))?;
            Ok(ExecWatcher { stop, thread, lines })
        };
        spawn().map_err(Error::system("start a thread"))
    }

    /// The command lines collected since the last call.
    pub fn take_lines(&self) -> Vec<CommandLine> {
        take(&self.lines)
    }

    pub fn finish(self) -> Vec<CommandLine> {
        drop(self.stop);
        drop(self.thread.join());
        take(&self.lines)
    }
}

fn take(lines: &Mutex<Lines>) -> Vec<CommandLine> {
    std::mem::take(&mut *lines.lock()).all
}

fn watch(mut sampler: Sampler, mut stopped: UnixStream, kept: Arguments, lines: &Mutex<Lines>) {
    let mut records = Vec::new();
    let mut unread: Vec<(i32, u64, Instant)> = Vec::new();
    while stopped.read(&mut [0]).is_err() {
        if sampler.wait(&[stopped.as_fd()], if unread.is_empty() { PATIENCE } else { RETRY_AFTER }).is_err() {
            break;
        }
        records.clear();
        sampler.drain_into(&mut records);
        let execs = Records::new(&records, 0..records.len(), Endian::NATIVE);
        let execs = execs.filter(|record| record.kind == RecordKind::COMM && record.misc & misc::COMM_EXEC != 0);
        unread.extend(execs.filter_map(|record| {
            // The time is this event's only `sample_id` field, so it is the record's last word.
            let time = Endian::NATIVE.u64(record.body, record.body.len().checked_sub(8)?)?;
            Some((Comm::read(&record)?.pid, time, Instant::now()))
        }));
        unread.retain(|&(pid, time, since)| {
            let text = procfs::command_line(pid, kept);
            if text.is_none() && since.elapsed() < PATIENCE && procfs::is_alive(pid) {
                return true;
            }
            // Store even an empty line, so that readers do not give this exec the arguments of an earlier one.
            let text = text.unwrap_or_default();
            let mut lines = lines.lock();
            lines.bytes += text.len() + 64;
            if lines.bytes < MAX_BYTES {
                lines.all.push(CommandLine { pid: pid as u32, time, text });
            }
            false
        });
    }
}

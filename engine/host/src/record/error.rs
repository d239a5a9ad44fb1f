//! Why a recording could not be made, and what to do about it.

use std::io;
use std::path::PathBuf;

use perfql_perfdata::attr::{field, flag, kind};

use crate::event::{Encoded, EventError, Problem};
use crate::pmu::TreeError;
use crate::sysfs::value_in;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Sysfs(#[from] TreeError),
    #[error(transparent)]
    Event(#[from] EventError),
    #[error(transparent)]
    Tracing(#[from] Problem),
    #[error("{0}")]
    Unusable(String),
    #[error("cannot open the event '{}': {cause}; {advice}", event.escape_debug())]
    Open { event: String, cause: io::Error, advice: String },
    #[error(
        "cannot map a buffer of {pages} pages for each CPU: {cause}; lower -m, or raise kernel.perf_event_mlock_kb"
    )]
    Buffer { pages: usize, cause: io::Error },
    #[error("there is no process {0}; check the pid")]
    NoProcess(i32),
    #[error("cannot run '{}': {cause}; check the command, which follows --", program.escape_debug())]
    Launch { program: String, cause: io::Error },
    #[error("cannot create {}: {cause}; name another file with -o", path.display())]
    Create { path: PathBuf, cause: io::Error },
    #[error("cannot write to {}: {cause}; the recording stopped early, and what was written still opens; make room, or name another file with -o", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
}

impl Error {
    pub(super) fn system<E: Into<io::Error>>(action: &'static str) -> impl Fn(E) -> Error {
        move |cause| Error::System { action, cause: cause.into() }
    }

    /// The error, with advice, for a failed `perf_event_open`. `is_cpu_wide` is set if it was to watch every task.
    pub(super) fn refused(event: &Encoded, is_cpu_wide: bool, cause: io::Error) -> Error {
        let attr = &event.attr;
        let is_hardware = !matches!(attr.kind, kind::SOFTWARE | kind::TRACEPOINT);
        let advice = match cause.raw_os_error().unwrap_or(0) {
            libc::EACCES | libc::EPERM => permission_advice(event, is_cpu_wide),
            libc::EMFILE => {
                "each event needs a descriptor for each CPU and thread, so raise `ulimit -n`, or use -a".into()
            }
            libc::ENOSYS => "this kernel or sandbox has no perf_event_open".into(),
            libc::EBUSY => "another program holds the PMU, so stop it first".into(),
            _ if attr.samples(field::BRANCH_STACK) => {
                "-b needs a hardware event on a CPU that records branches, so try without it".into()
            }
            libc::ENOENT | libc::ENODEV | libc::ENXIO if is_hardware => {
                "this machine cannot count it (virtual machines often have no hardware PMU), so try -e cpu-clock".into()
            }
            _ if attr.precise_ip() > 0 => "the PMU may lack that precision, so try the modifier P instead of p".into(),
            _ => "its PMU may only count, not sample, or may reject a term or modifier, so try another event".into(),
        };
        Error::Open { event: event.name.clone(), cause, advice }
    }
}

pub(super) fn paranoid_setting() -> String {
    let level = value_in("/proc/sys/kernel/perf_event_paranoid").unwrap_or_else(|| String::from("unknown"));
    format!("kernel.perf_event_paranoid is {level}")
}

fn permission_advice(event: &Encoded, is_cpu_wide: bool) -> String {
    let (what, level) = match event {
        _ if event.tracepoint.is_some() => ("tracepoints need", -1),
        _ if is_cpu_wide => ("-a needs", 0),
        _ if !event.attr.has(flag::EXCLUDE_KERNEL) => ("sampling the kernel needs", 1),
        _ => ("sampling your own processes needs", 2),
    };
    format!(
        "{}, and {what} {level} or less: run `sudo sysctl kernel.perf_event_paranoid={level}`, or run as root or with \
         CAP_PERFMON, which other users' processes always need; a container must also allow perf_event_open",
        paranoid_setting()
    )
}

//! The files of a profiled process that still runs here, perhaps in namespaces of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};

use crate::options::join_under;

/// Where `path` is for that process.
pub(crate) fn path_in(pid: u32, path: &Path) -> PathBuf {
    join_under(format!("/proc/{pid}/root"), path)
}

/// The pid by which the process knows itself. `None` if it has ended, or if `pid` went to a new one after `time`.
pub(crate) fn own_pid(pid: u32, time: SystemTime) -> Option<u32> {
    /// Counted from the field after the name.
    const START_TIME_FIELD: usize = 19;
    let read = |name| Some(String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{name}")).ok()?).into_owned());
    let ticks: u64 = read("stat")?.rsplit_once(')')?.1.split_whitespace().nth(START_TIME_FIELD)?.parse().ok()?;
    let since_boot = Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second());
    let age = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?.saturating_sub(since_boot);
    let status = read("status").filter(|_| SystemTime::now() - age <= time)?;
    status.lines().find_map(|line| line.strip_prefix("NSpid:"))?.split_whitespace().next_back()?.parse().ok()
}

//! How long a cgroup's CPU quota has throttled the recorded tasks.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::cgroup_folders;

/// The first and latest reading of throttled nanoseconds, for each cgroup that has held a recorded process.
#[derive(Default)]
pub(super) struct Throttling(BTreeMap<PathBuf, Option<(u64, u64)>>);

impl Throttling {
    /// Updates the readings. Called repeatedly, because a command may move itself to another cgroup.
    pub fn follow(&mut self, pid: Option<i32>) {
        for folder in pid.into_iter().flat_map(|pid| cgroup_folders(pid as u32, "cpu")) {
            self.0.entry(folder).or_default();
        }
        for (folder, times) in &mut self.0 {
            *times = throttled(folder).map(|now| (times.map_or(now, |(first, _)| first), now)).or(*times);
        }
    }

    /// The longest throttled time of any one cgroup since the last call. `None` if the kernel does not report it.
    pub fn take(&mut self) -> Option<u64> {
        self.follow(None);
        self.0.values_mut().flatten().map(|(first, last)| last.saturating_sub(std::mem::replace(first, *last))).max()
    }
}

fn throttled(folder: &Path) -> Option<u64> {
    fs::read_to_string(folder.join("cpu.stat")).ok()?.lines().find_map(|line| match line.split_once(' ')? {
        ("throttled_usec", value) => value.parse::<u64>().ok()?.checked_mul(1000),
        ("throttled_time", value) => value.parse().ok(),
        _ => None,
    })
}

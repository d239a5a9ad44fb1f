//! The default memory limit of a server or worker, from what the machine, its cgroups and its rlimits allow.

use std::fs;
use std::path::PathBuf;

use perfql_host::cgroup_folders;
use rustix::process::{Resource, getrlimit};

/// The process may use 128 MiB on top of `--memory-limit`, and the heap can overshoot briefly.
const RESERVE: u64 = 128 << 20;
const SMALLEST_LIMIT: u64 = 16 << 20;

pub fn default_limit() -> usize {
    let machine = rustix::system::sysinfo();
    let cgroup = cgroup_cap(&cgroup_folders(std::process::id(), "memory"));
    // Halve the rlimits: they also count reserved address space, such as thread stacks and the allocator's arenas.
    let rlimits = [Resource::Data, Resource::As].map(|resource| getrlimit(resource).current.map(|cap| cap / 2));
    let caps = rlimits.into_iter().chain([cgroup]).flatten().map(|cap| cap.saturating_sub(RESERVE));
    (caps.fold(machine.totalram as u64 * u64::from(machine.mem_unit), u64::min) / 2).max(SMALLEST_LIMIT) as usize
}

/// The lowest memory limit of these cgroups, under cgroup v1 or v2.
fn cgroup_cap(folders: &[PathBuf]) -> Option<u64> {
    let files =
        folders.iter().flat_map(|it| ["memory.max", "memory.high", "memory.limit_in_bytes"].map(|file| it.join(file)));
    files.filter_map(|path| fs::read_to_string(path).ok()?.trim().parse().ok()).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_above_the_process_counts() {
        let tree = tempfile::tempdir().unwrap();
        let folders = ["pod/app", "pod", ""].map(|name| tree.path().join(name));
        fs::create_dir_all(&folders[0]).unwrap();
        for (file, limit) in
            [("pod/memory.max", "3000\n"), ("pod/app/memory.max", "max\n"), ("pod/app/memory.high", "4000\n")]
        {
            fs::write(tree.path().join(file), limit).unwrap();
        }
        assert_eq!([&folders[..], &folders[..1], &folders[2..]].map(cgroup_cap), [Some(3000), Some(4000), None]);
    }
}

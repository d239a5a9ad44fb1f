//! The default memory limit of a server or worker, from what the machine, its cgroups and its rlimits allow.

use std::fs;
use std::path::Path;

use rustix::process::{Resource, getrlimit};

/// `--memory-limit` leaves perfql 128 MiB beside it, and the heap passes it briefly.
const RESERVE: u64 = 128 << 20;
const SMALLEST_LIMIT: u64 = 16 << 20;

pub fn default_limit() -> usize {
    let machine = rustix::system::sysinfo();
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let cgroup = cgroup_cap(&read("/proc/self/cgroup"), &read("/proc/self/mountinfo"));
    // An rlimit counts what is only reserved too, such as the stacks of threads and the allocator's arenas.
    let rlimits = [Resource::Data, Resource::As].map(|resource| getrlimit(resource).current.map(|cap| cap / 2));
    let caps = rlimits.into_iter().chain([cgroup]).flatten().map(|cap| cap.saturating_sub(RESERVE));
    (caps.fold(machine.totalram as u64 * u64::from(machine.mem_unit), u64::min) / 2).max(SMALLEST_LIMIT) as usize
}

/// The lowest limit of the process's cgroup and those above it, in version 1 or 2.
fn cgroup_cap(memberships: &str, mounts: &str) -> Option<u64> {
    let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
    let cap_under = |mount: &str| {
        let (place, kind) = mount.split_once(" - ")?;
        let [_, _, _, root, mount_point, ..] = Vec::from_iter(place.split(' '))[..] else { return None };
        let (is_unified, files) = match Vec::from_iter(kind.split(' '))[..] {
            ["cgroup2", ..] => (true, &["memory.max", "memory.high"][..]),
            ["cgroup", _, options] if has_memory(options) => (false, &["memory.limit_in_bytes"][..]),
            _ => return None,
        };
        let mut groups = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let (_, group) = groups.find(|(names, _)| if is_unified { names.is_empty() } else { has_memory(names) })?;
        // A container sees only its own part of the tree.
        let groups = Path::new(group).strip_prefix(root).unwrap_or("".as_ref()).ancestors();
        let paths =
            groups.flat_map(|group| files.iter().map(move |file| Path::new(mount_point).join(group).join(file)));
        paths.filter_map(|path| fs::read_to_string(path).ok()?.trim().parse::<u64>().ok()).min()
    };
    mounts.lines().filter_map(cap_under).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_above_the_process_counts_in_either_version() {
        let tree = tempfile::tempdir().unwrap();
        fs::create_dir_all(tree.path().join("pod/app")).unwrap();
        for (file, limit) in [
            ("pod/memory.max", "3000\n"),
            ("pod/app/memory.max", "max\n"),
            ("pod/app/memory.high", "4000\n"),
            ("memory.limit_in_bytes", "7000\n"),
            ("pod/memory.limit_in_bytes", "5000\n"),
        ] {
            fs::write(tree.path().join(file), limit).unwrap();
        }
        let mount = |root, kind| format!("30 20 0:9 {root} {} rw shared:4 - {kind}\n", tree.path().display());
        let (unified, old) = ("cgroup2 cgroup2 rw", "cgroup cgroup rw,memory");
        assert_eq!(cgroup_cap("0::/pod/app\n", &mount("/", unified)), Some(3000));
        assert_eq!(cgroup_cap("0::/\n", &mount("/", unified)), None);
        assert_eq!(cgroup_cap("5:cpu:/\n4:memory:/pod/app\n", &mount("/", old)), Some(5000));
        assert_eq!(cgroup_cap("4:memory:/docker/1\n", &mount("/docker/1", old)), Some(7000));
    }
}

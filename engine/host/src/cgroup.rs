//! The folders of the cgroups that a process is in.

use std::fs;
use std::path::{Path, PathBuf};

/// The directories of a process's cgroup and its ancestors, in cgroup v2 and in the v1 hierarchy of `controller`.
pub fn cgroup_folders(pid: u32, controller: &str) -> Vec<PathBuf> {
    let read = |path: &str| fs::read_to_string(path).unwrap_or_default();
    folders_in(&read(&format!("/proc/{pid}/cgroup")), &read("/proc/self/mountinfo"), controller)
}

fn folders_in(memberships: &str, mounts: &str, controller: &str) -> Vec<PathBuf> {
    let has_controller = |list: &str| list.split(',').any(|name| name == controller);
    let folders_under = |mount: &str| {
        let (place, kind) = mount.split_once(" - ")?;
        let [_, _, _, root, mount_point, ..] = Vec::from_iter(place.split(' '))[..] else { return None };
        let is_unified = match Vec::from_iter(kind.split(' '))[..] {
            ["cgroup2", ..] => true,
            ["cgroup", _, options] if has_controller(options) => false,
            _ => return None,
        };
        let mut groups = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let (_, group) = groups.find(|(names, _)| if is_unified { names.is_empty() } else { has_controller(names) })?;
        // A container sees only its own part of the tree.
        let groups = Path::new(group).strip_prefix(root).unwrap_or("".as_ref()).ancestors();
        Some(Vec::from_iter(groups.map(|group| Path::new(mount_point).join(group))))
    };
    mounts.lines().filter_map(folders_under).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_in_its_cgroup_and_those_above_it_in_either_version() {
        let folders = |memberships, root, kind| {
            folders_in(memberships, &format!("30 20 0:9 {root} /c rw shared:4 - {kind}\n"), "memory")
        };
        let (unified, old) = ("cgroup2 cgroup2 rw", "cgroup cgroup rw,memory");
        assert_eq!(folders("0::/pod/app\n", "/", unified), ["/c/pod/app", "/c/pod", "/c"].map(PathBuf::from));
        assert_eq!(folders("5:cpu:/\n4:memory:/pod\n", "/", old), ["/c/pod", "/c"].map(PathBuf::from));
        assert_eq!(folders("4:memory:/docker/1\n", "/docker/1", old), [PathBuf::from("/c")]);
        assert!(folders("5:cpu:/pod\n", "/", "cgroup cgroup rw,cpu").is_empty());
    }
}

//! The cgroups that exist, as samples name them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Each one's id and path. On Linux 5.7 and later, which can sample them, the id is the folder's inode.
pub(super) fn all() -> Vec<(u64, PathBuf)> {
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    let mount_of = |is_wanted: fn(&str, &str) -> bool| {
        mounts.lines().find_map(|line| match Vec::from_iter(line.split(' '))[..] {
            [_, folder, kind, options, ..] if is_wanted(kind, options) => Some(Path::new(folder)),
            _ => None,
        })
    };
    let root = mount_of(|kind, options| kind == "cgroup" && options.split(',').any(|it| it == "perf_event"));
    let Some(root) = root.or_else(|| mount_of(|kind, _| kind == "cgroup2")) else { return Vec::new() };
    let (mut found, mut unread) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(path) = unread.pop() {
        let children = fs::read_dir(root.join(&path)).into_iter().flatten().flatten();
        unread.extend(
            children.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| path.join(it.file_name())),
        );
        found.extend(root.join(&path).metadata().map(|folder| (folder.ino(), Path::new("/").join(path))));
    }
    found
}

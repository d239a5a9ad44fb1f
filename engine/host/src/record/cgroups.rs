//! The cgroups of the hierarchy that has the `perf_event` controller.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::Error;

fn root() -> Option<PathBuf> {
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    let mount_of = |is_wanted: fn(&str, &str) -> bool| {
        mounts.lines().find_map(|line| match Vec::from_iter(line.split(' '))[..] {
            [_, folder, kind, options, ..] if is_wanted(kind, options) => Some(folder.into()),
            _ => None,
        })
    };
    let own = mount_of(|kind, options| kind == "cgroup" && options.split(',').any(|it| it == "perf_event"));
    own.or_else(|| mount_of(|kind, _| kind == "cgroup2"))
}

/// `name` is a folder, or a path as `/proc/PID/cgroup` has it.
fn folder_of(name: &Path) -> Option<PathBuf> {
    let root = root()?;
    Some(if name.starts_with(&root) { name.into() } else { root.join(name.strip_prefix("/").unwrap_or(name)) })
}

pub(super) fn open(name: &Path) -> Result<File, Error> {
    let folder =
        folder_of(name).ok_or_else(|| Error::Unusable("-G needs cgroups, and none are mounted; use -p".into()))?;
    File::open(&folder).map_err(|cause| {
        let (name, folder) = (name.display(), folder.display());
        Error::Unusable(format!(
            "cannot open the cgroup {name} at {folder}: {cause}; /proc/PID/cgroup shows a process's cgroup"
        ))
    })
}

/// A folder and all those below it.
fn tree(top: PathBuf) -> Vec<PathBuf> {
    let (mut found, mut unread) = (Vec::new(), vec![top]);
    while let Some(folder) = unread.pop() {
        let children = fs::read_dir(&folder).into_iter().flatten().flatten();
        unread.extend(children.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()));
        found.push(folder);
    }
    found
}

/// The pids of the processes in or below a cgroup.
pub(super) fn processes(name: &Path) -> Vec<i32> {
    let lists =
        folder_of(name).into_iter().flat_map(tree).filter_map(|it| fs::read_to_string(it.join("cgroup.procs")).ok());
    lists.flat_map(|list| Vec::from_iter(list.lines().filter_map(|pid| pid.parse::<i32>().ok()))).collect()
}

/// Every cgroup's id and path. On Linux 5.7 and later, which can sample cgroups, the id is the directory's inode.
pub(super) fn all() -> Vec<(u64, PathBuf)> {
    let Some(root) = root() else { return Vec::new() };
    let describe =
        |folder: PathBuf| Some((folder.metadata().ok()?.ino(), Path::new("/").join(folder.strip_prefix(&root).ok()?)));
    tree(root.clone()).into_iter().filter_map(describe).collect()
}

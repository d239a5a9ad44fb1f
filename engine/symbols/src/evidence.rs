//! What a profile shows about an object beyond its path and build id.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::SystemTime;

/// Facts that tell apart pieces of code that share a path, an inode, a build id or an address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Evidence {
    /// When the file was first mapped, if that is known, or else when the profile was last written. A file that has changed since is not the one that ran.
    pub recorded_by: Option<SystemTime>,
    /// The inode's generation, which differs when a file system gives a new file an old number.
    pub generation: Option<u32>,
    /// The file's major and minor device, if the profile has several files at its path. Then only this very file will do.
    pub device: Option<(u32, u32)>,
    /// The file offsets of the object's first mapping of code.
    pub code: Option<(u64, u64)>,
    /// That mapping's address less its offset, if it lies in the first 4 GiB, as a program with fixed addresses does.
    /// Higher addresses are random, and would keep profiles from sharing the object.
    pub low_base: Option<u64>,
    /// Whether offsets are addresses less that of the file's first segment, as in the Firefox format.
    pub counts_from_base: bool,
    /// Processes that mapped it. A container's files are under `/proc/PID/root` while one of them runs.
    pub pids: Vec<u32>,
    /// For JIT code in memory that came with a fork: the pid and jitdump of each ancestor, the nearest first.
    pub ancestors: Vec<(u32, Option<PathBuf>)>,
    /// Whether samples' times are on another clock than the monotonic one, which jitdumps use.
    pub has_foreign_clock: bool,
    /// The copy of `/proc/kallsyms` that `perf record --kcore` put beside the profile.
    pub kallsyms: Option<PathBuf>,
}

/// What the file system says of a file on this machine.
#[derive(Clone, Copy)]
pub(crate) struct FileStamp {
    device: (u32, u32),
    inode: u64,
    generation: Option<u32>,
    modified: SystemTime,
}

impl FileStamp {
    pub fn of(file: &File) -> Option<FileStamp> {
        let metadata = file.metadata().ok()?;
        // File systems write an int, though the request is declared for a long.
        let mut words = [0u32; 2];
        // SAFETY: the ioctl writes at most a long, for which `words` has room.
        let has_generation = unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETVERSION, words.as_mut_ptr()) } == 0;
        let generation = has_generation.then_some(words[0]);
        let device = (rustix::fs::major(metadata.dev()), rustix::fs::minor(metadata.dev()));
        Some(FileStamp { device, inode: metadata.ino(), generation, modified: metadata.modified().ok()? })
    }

    /// How the file differs from the one that was mapped, if it does.
    pub fn difference(self, inode: Option<u64>, evidence: &Evidence) -> Option<&'static str> {
        // overlayfs puts its layer in the high bits of an inode. A recorder writes 0 for what it does not know.
        let has_other_inode = inode.is_some_and(|then| then != 0 && then as u32 != self.inode as u32);
        let has_other_generation = evidence.generation.zip(self.generation).is_some_and(|(then, now)| then != now);
        if evidence.device.is_some_and(|device| device != self.device || has_other_inode || has_other_generation) {
            Some("is one of several files that the profile has at that path, and not this one")
        } else if has_other_inode || has_other_generation {
            Some("has been replaced since it was profiled")
        } else {
            evidence.recorded_by.is_some_and(|time| time < self.modified).then_some("has changed since it was profiled")
        }
    }
}

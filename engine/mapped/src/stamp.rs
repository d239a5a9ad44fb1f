//! What the file system tells of writes to a file.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

#[derive(Debug)]
pub(super) struct Stamp {
    inode: (u64, u64),
    bytes: u64,
    modified: (i64, i64),
    status_changed: (i64, i64),
    /// The mode, owner, group and links, whose changes move `status_changed` too.
    status: (u32, u32, u32, u64),
}

impl Stamp {
    pub fn of(file: &Metadata) -> Stamp {
        Stamp {
            inode: (file.dev(), file.ino()),
            bytes: file.size(),
            modified: (file.mtime(), file.mtime_nsec()),
            status_changed: (file.ctime(), file.ctime_nsec()),
            status: (file.mode(), file.uid(), file.gid(), file.nlink()),
        }
    }

    /// Whether the same file was written to and did not grow. A copy may put the time of modification back.
    pub fn is_rewritten_in(&self, now: &Stamp) -> bool {
        let is_written =
            now.modified != self.modified || now.status_changed != self.status_changed && now.status == self.status;
        now.inode == self.inode && now.bytes <= self.bytes && is_written
    }
}

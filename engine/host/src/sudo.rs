//! The user who ran `sudo perfql`, and who will want to read what it wrote.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::unistd::{Gid, Uid, User, getgrouplist, setgid, setgroups, setuid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SudoUser {
    uid: u32,
    gid: u32,
}

impl SudoUser {
    /// `None` unless this process runs as root through sudo.
    pub fn from_env() -> Option<SudoUser> {
        let id = |name| std::env::var(name).ok()?.parse().ok();
        Some(SudoUser { uid: id("SUDO_UID")?, gid: id("SUDO_GID")? }).filter(|_| Uid::effective().is_root())
    }

    /// Makes this user the owner of a newly created file. Failure, as on a file system without owners, is ignored.
    pub fn give(self, file: &File) {
        _ = std::os::unix::fs::fchown(file, Some(self.uid), Some(self.gid));
    }

    /// Makes `command` run with this user's ids, groups and home.
    pub fn run_as(self, command: &mut Command) -> io::Result<()> {
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        let mut groups = vec![gid];
        if let Some(user) = User::from_uid(uid)? {
            groups = getgrouplist(&CString::new(user.name.as_str())?, gid)?;
            command.env("HOME", &user.dir).env("USER", &user.name).env("LOGNAME", &user.name);
        }
        let change_ids = move || Ok(setgroups(&groups).and_then(|()| setgid(gid)).and_then(|()| setuid(uid))?);
        // SAFETY: between fork and exec, the closure only makes system calls.
        unsafe { command.pre_exec(change_ids) };
        Ok(())
    }
}

//! Reads running tasks from `/proc`. Any task may exit while it is being read.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Read;

use perfql_perfdata::arguments::redact;
use perfql_perfdata::body::Mmap;
use perfql_perfdata::features::Arguments;
use rustix::fs::{AtFlags, Mode, OFlags, open, statat};

use super::Error;
use crate::header::field;

fn numbered_entries(folder: &str) -> Vec<i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub(super) fn processes() -> Vec<i32> {
    numbered_entries("/proc")
}

pub(super) fn threads(pid: i32) -> Vec<i32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

/// The threads of all `pids`, without duplicates.
pub(super) fn threads_of_all(pids: &[i32]) -> Result<Vec<i32>, Error> {
    let mut all = BTreeSet::new();
    for &pid in pids {
        all.extend(Some(threads(pid)).filter(|tids| !tids.is_empty()).ok_or(Error::NoProcess(pid))?);
    }
    Ok(all.into_iter().collect())
}

/// The descendants of `pids` that this user may watch, without `pids` themselves and the recorder.
pub(super) fn descendants(pids: &[i32]) -> Vec<i32> {
    let mut children = BTreeMap::<i32, Vec<i32>>::new();
    for (pid, parent) in processes().into_iter().filter_map(process_and_parent) {
        children.entry(parent).or_default().push(pid);
    }
    let named = Vec::from_iter(pids.iter().filter_map(|pid| Some(process_and_parent(*pid)?.0)));
    let (mut found, mut unread) = (Vec::new(), named.clone());
    while let Some(parent) = unread.pop() {
        let is_new = |pid: &i32| *pid as u32 != std::process::id() && !named.contains(pid);
        let new = Vec::from_iter(children.remove(&parent).into_iter().flatten().filter(is_new));
        found.extend(new.iter().filter(|pid| is_alive(**pid)));
        unread.extend(new);
    }
    found
}

/// The process that a thread belongs to, and that process's parent.
pub(super) fn process_and_parent(tid: i32) -> Option<(i32, i32)> {
    let status = fs::read(format!("/proc/{tid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    Some((field(&status, "Tgid")?.parse().ok()?, field(&status, "PPid")?.parse().ok()?))
}

pub(super) fn name(pid: i32, tid: i32) -> Option<Vec<u8>> {
    let mut name = fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
    name.pop_if(|last| *last == b'\n');
    Some(name)
}

/// A process's arguments with spaces between them, cut at 16 KiB. `None` while it has none, as during its exec.
///
/// Redaction checks whether an argument names a file from the process's own root and working directory.
pub(super) fn command_line(pid: i32, kept: Arguments) -> Option<String> {
    // The descriptors outlive a process that ends while its arguments are checked.
    let [root, cwd] = ["root", "cwd"]
        .map(|link| open(format!("/proc/{pid}/{link}"), OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok());
    let mut bytes = Vec::new();
    fs::File::open(format!("/proc/{pid}/cmdline")).ok()?.take(16 << 10).read_to_end(&mut bytes).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_end_matches(['\0', ' ']);
    let is_file = |word: &str| {
        let (folder, path) = if word.starts_with('/') { (&root, format!(".{word}")) } else { (&cwd, word.into()) };
        folder.as_ref().is_some_and(|it| statat(it, path, AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT).is_ok())
    };
    match text {
        "" => None,
        _ if kept == Arguments::All => Some(text.replace('\0', " ")),
        _ => Some(redact(text.split('\0'), is_file)),
    }
}

/// Whether a process still has its memory. A zombie has none.
pub(super) fn is_alive(pid: i32) -> bool {
    fs::read_link(format!("/proc/{pid}/exe")).is_ok()
}

/// The text of a process's maps. Tries each thread, since the main thread's are empty once it has exited.
pub(super) fn maps(pid: i32, tids: &[i32]) -> Vec<u8> {
    let mut texts = tids.iter().filter_map(|tid| fs::read(format!("/proc/{pid}/task/{tid}/maps")).ok());
    texts.find(|text| !text.is_empty()).unwrap_or_default()
}

/// Parses a line of `maps`, such as `55d0-55e0 r-xp 00002000 fe:00 1234    /usr/bin/a b`.
pub(super) fn parse_map(pid: i32, line: &[u8]) -> Option<Mmap<'_>> {
    const MAP_PRIVATE: u32 = 2;
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let ((start, end), access, pgoff, _device, inode) = (text()?.split_once('-')?, text()?, text()?, text()?, text()?);
    let path = fields.next().unwrap_or_default().trim_ascii_start();
    Some(Mmap {
        pid,
        tid: pid,
        start: hex(start)?,
        len: hex(end)?.checked_sub(hex(start)?)?,
        pgoff: hex(pgoff)?,
        build_id: None,
        inode: inode.parse().ok(),
        prot: (0..).zip(['r', 'w', 'x']).map(|(bit, letter)| u32::from(access.contains(letter)) << bit).sum(),
        flags: if access.contains('s') { Mmap::MAP_SHARED } else { MAP_PRIVATE },
        path: if path.is_empty() || path.starts_with(b"[anon:") { b"//anon" } else { path },
    })
}

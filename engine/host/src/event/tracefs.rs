//! Tracepoints: their ids, and the formats that a recording needs to decode them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use perfql_perfdata::{Encoder, Endian};

use super::Problem;
use crate::sysfs::Sysfs;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tracepoint {
    pub system: String,
    pub name: String,
}

#[derive(Debug)]
pub(crate) struct Tracefs {
    events: PathBuf,
    /// Keeps a private mount alive.
    _mount: Option<OwnedFd>,
}

impl Tracefs {
    pub fn find(sysfs: &Sysfs) -> Tracefs {
        let places = ["kernel/tracing/events", "kernel/debug/tracing/events"].map(|place| sysfs.root().join(place));
        if let Some(events) = places.iter().find(|events| events.exists()) {
            return Tracefs { events: events.clone(), _mount: None };
        }
        let mount = mount_privately();
        let private = mount.as_ref().map(|mount| format!("/proc/self/fd/{}/events", mount.as_raw_fd()).into());
        Tracefs { events: private.unwrap_or_else(|| places[0].clone()), _mount: mount }
    }

    /// The tracepoints that `SYSTEM:NAME` selects, with their ids. Both parts may be globs.
    pub fn select(&self, system: &str, name: &str) -> Result<Vec<(Tracepoint, u64)>, Problem> {
        let matching = |pattern: &str, names: &[String]| -> Vec<String> {
            let pattern = glob::Pattern::new(pattern).unwrap_or_default();
            names.iter().filter(|name| pattern.matches(name)).cloned().collect()
        };
        let all_systems = folders_in(&self.events)?;
        let systems = matching(system, &all_systems);
        if systems.is_empty() {
            return Err(Problem::unknown("tracepoint system", system, all_systems));
        }
        let (mut selected, mut all_names) = (Vec::new(), Vec::new());
        for system in systems {
            let mut names = folders_in(&self.events.join(&system))?;
            names.retain(|name| self.events.join(&system).join(name).join("id").exists());
            for name in matching(name, &names) {
                let path = self.events.join(&system).join(&name).join("id");
                let id = String::from_utf8_lossy(&read(&path)?).trim().parse().map_err(unreadable(&path))?;
                selected.push((Tracepoint { system: system.clone(), name }, id));
            }
            all_names.extend(names);
        }
        if selected.is_empty() {
            Err(Problem::unknown(format!("{system} tracepoint"), name, all_names))
        } else {
            Ok(selected)
        }
    }

    /// Encodes the TRACING_DATA header feature.
    pub fn tracing_data(&self, tracepoints: &BTreeSet<&Tracepoint>) -> Result<Vec<u8>, Problem> {
        let mut out = Encoder::new(Endian::NATIVE);
        let append_file =
            |out: &mut Encoder, path: PathBuf| read(&path).map(|bytes| _ = out.u64(bytes.len() as u64).bytes(&bytes));
        out.bytes(b"\x17\x08\x44tracing0.6\0").u8(cfg!(target_endian = "big").into());
        out.u8(size_of::<libc::c_long>() as u8).u32(rustix::param::page_size() as u32);
        for header in ["header_page", "header_event"] {
            append_file(out.bytes(header.as_bytes()).u8(0), self.events.join(header))?;
        }
        let mut systems = BTreeMap::<&str, Vec<&str>>::new();
        for tracepoint in tracepoints {
            systems.entry(&tracepoint.system).or_default().push(&tracepoint.name);
        }
        let append_formats = |out: &mut Encoder, system: &str, names: &[&str]| {
            out.u32(names.len() as u32);
            names.iter().try_for_each(|name| append_file(out, self.events.join(system).join(name).join("format")))
        };
        append_formats(&mut out, "ftrace", &systems.remove("ftrace").unwrap_or_default())?;
        out.u32(systems.len() as u32);
        for (system, names) in systems {
            append_formats(out.bytes(system.as_bytes()).u8(0), system, &names)?;
        }
        // printk formats name the constant strings that fields point to. kallsyms and saved cmdlines are left empty.
        let printk_formats = fs::read(self.events.join("../printk_formats")).unwrap_or_default();
        out.u32(0).u32(printk_formats.len() as u32).bytes(&printk_formats).u64(0);
        Ok(out.into_bytes())
    }
}

fn unreadable<E: ToString>(path: &Path) -> impl Fn(E) -> Problem {
    |cause| Problem::Tracefs { path: path.into(), cause: cause.to_string() }
}

fn read(path: &Path) -> Result<Vec<u8>, Problem> {
    fs::read(path).map_err(unreadable(path))
}

fn folders_in(path: &Path) -> Result<Vec<String>, Problem> {
    let entries = fs::read_dir(path).map_err(unreadable(path))?.flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut names: Vec<_> = folders.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    Ok(names)
}

/// Mounts tracefs without attaching it anywhere, so the mount ends with its descriptor. perf would mount it for the
/// whole machine; both need the same privilege.
fn mount_privately() -> Option<OwnedFd> {
    const CLOEXEC: libc::c_long = 1;
    const CREATE: libc::c_long = 6;
    const NONE: libc::c_long = 0;
    // SAFETY: the only pointer is a C string, and each descriptor is new and wrapped once.
    unsafe {
        let owned = |fd: libc::c_long| (fd >= 0).then(|| OwnedFd::from_raw_fd(fd as i32));
        let context = owned(libc::syscall(libc::SYS_fsopen, c"tracefs".as_ptr(), CLOEXEC))?;
        libc::syscall(libc::SYS_fsconfig, context.as_raw_fd(), CREATE, NONE, NONE, NONE);
        owned(libc::syscall(libc::SYS_fsmount, context.as_raw_fd(), CLOEXEC, NONE))
    }
}

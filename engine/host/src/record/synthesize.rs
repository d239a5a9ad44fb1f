//! Synthesizes the records that the kernel does not send, for tasks and maps that predate the recording.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use perfql_perfdata::body::{Comm, Mmap, Task};
use perfql_perfdata::{Attr, Encoder, Endian, Event, RecordKind, SampleId, misc};

use super::{build_id, procfs};

pub(super) const KERNEL_NAME: &str = "[kernel.kallsyms]";
/// The kernel's own limit on a path in a record.
const MAX_PATH: usize = 4096;

type PathAndInode = (Vec<u8>, Option<u64>);

/// Collects records with time 0 and id 0, which readers give to the first event.
pub(super) struct Synthesizer<'a> {
    events: &'a [Event],
    out: Encoder,
    /// A cache, since most processes map the same libraries.
    build_ids: HashMap<PathAndInode, Option<Vec<u8>>>,
}

impl<'a> Synthesizer<'a> {
    pub fn new(events: &'a [Event]) -> Self {
        Synthesizer { events, out: Encoder::new(Endian::NATIVE), build_ids: HashMap::new() }
    }

    pub fn into_records(self) -> Vec<u8> {
        self.out.into_bytes()
    }

    fn record(&mut self, kind: RecordKind, misc: u16, attr: &Attr, id: u64, body: impl FnOnce(&mut Encoder)) {
        self.out.record(kind, misc, |out| {
            body(out);
            SampleId { id: Some(id), ..SampleId::default() }.write(attr, out);
        });
    }

    fn side_band(&mut self, kind: RecordKind, misc: u16, body: impl FnOnce(&mut Encoder)) {
        self.record(kind, misc, &self.events[0].attr, 0, body);
    }

    fn map(&mut self, mode: u16, map: Mmap) {
        let has_id = if map.build_id.is_some() { misc::MMAP_BUILD_ID } else { 0 };
        self.side_band(RecordKind::MMAP2, mode | has_id, |out| map.write(out));
    }

    pub fn name(&mut self, pid: i32, tid: i32, name: &[u8]) {
        self.side_band(RecordKind::COMM, 0, |out| Comm { pid, tid, name }.write(out));
    }

    /// Writes EVENT_UPDATE records for each event's unit, scale and CPUs, which the header cannot hold.
    pub fn event_updates(&mut self) {
        for (event, &id) in self.events.iter().filter_map(|event| Some((event, event.ids.first()?))) {
            let mut update = |what: u64, write: &dyn Fn(&mut Encoder) -> &mut Encoder| {
                let mut body = Encoder::new(Endian::NATIVE);
                let body = write(body.words(&[what, id])).as_bytes();
                if body.len() < usize::from(u16::MAX) - 16 {
                    self.out.record(RecordKind::EVENT_UPDATE, 0, |out| {
                        _ = out.padded(body, body.len().next_multiple_of(8))
                    });
                }
            };
            if let Some(unit) = &event.unit {
                update(0, &|out| out.cstr8(unit.as_bytes()));
            }
            if let Some(scale) = event.scale {
                update(1, &|out| out.u64(scale.to_bits()));
            }
            if let Some(cpus) = &event.cpus {
                update(3, &|out| cpus.iter().fold(out.u16(0).u16(cpus.len() as u16), |out, &cpu| out.u16(cpu as u16)));
            }
        }
    }

    /// Writes the maps of the kernel and its modules. Returns false if their addresses are hidden from this user.
    pub fn kernel(&mut self) -> bool {
        let Some((symbol, start, end)) = kernel_text() else { return false };
        let mut map = |start, len, pgoff, path: String, notes: String| {
            let id = build_id::in_notes(notes);
            let (build_id, path, prot) = (id.as_deref(), path.as_bytes(), Mmap::PROT_READ | Mmap::PROT_EXEC);
            self.map(misc::KERNEL, Mmap { pid: -1, start, len, pgoff, build_id, path, prot, ..Mmap::default() });
        };
        map(start, end - start, start, format!("{KERNEL_NAME}{symbol}"), "/sys/kernel/notes".into());
        let text = fs::read_to_string("/proc/modules").unwrap_or_default();
        let mut modules: Vec<_> = text.lines().filter_map(parse_module).collect();
        modules.sort();
        for (index, &(start, size, name)) in modules.iter().enumerate() {
            // A module's size includes data that lies elsewhere, so it can overlap the next module.
            let len = modules.get(index + 1).map_or(size, |next| size.min(next.0 - start));
            map(start, len, 0, format!("[{name}]"), format!("/sys/module/{name}/notes/.note.gnu.build-id"));
        }
        true
    }

    /// Writes the threads and maps of the process that `task` belongs to.
    pub fn process(&mut self, task: i32, with_data_maps: bool) {
        let Some((pid, parent)) = procfs::process_and_parent(task) else { return };
        let tids = procfs::threads(pid);
        for &tid in &tids {
            let ppid = if tid == pid { parent } else { pid };
            let fork = Task { pid, ppid, tid, ptid: ppid, time: 0 };
            self.side_band(RecordKind::FORK, misc::FORK_SYNTHESIZED, |out| fork.write(out));
            if let Some(name) = procfs::name(pid, tid) {
                self.name(pid, tid, &name);
            }
        }
        let maps = procfs::maps(pid, &tids);
        for map in maps.split(|&byte| byte == b'\n').filter_map(|line| procfs::parse_map(pid, line)) {
            let map = Mmap { path: &map.path[..map.path.len().min(MAX_PATH)], ..map };
            if map.is_executable() {
                let id =
                    self.build_ids.entry((map.path.into(), map.inode)).or_insert_with(|| mapped_build_id(&map)).clone();
                self.map(misc::USER, Mmap { build_id: id.as_deref(), ..map });
            } else if with_data_maps {
                self.map(misc::USER | misc::MMAP_DATA, map);
            }
        }
    }

    pub fn bpf_function(&mut self, address: u64, size: u32, name: &str) {
        const BPF: u16 = 1;
        self.side_band(RecordKind::KSYMBOL, 0, |out| {
            _ = out.u64(address).u32(size).u16(BPF).u16(0).cstr8(name.as_bytes())
        });
    }

    pub fn cgroup(&mut self, id: u64, path: &Path) {
        let path = path.as_os_str().as_bytes();
        self.side_band(RecordKind::CGROUP, 0, |out| _ = out.u64(id).cstr8(&path[..path.len().min(MAX_PATH)]));
    }

    pub fn finish_init(&mut self) {
        self.out.record(RecordKind::FINISHED_INIT, 0, |_| {});
    }

    /// Writes a LOST_SAMPLES record with the number of records that one counter lost.
    pub fn lost_total(&mut self, event: usize, id: u64, count: u64) {
        self.record(RecordKind::LOST_SAMPLES, 0, &self.events[event].attr, id, |out| _ = out.u64(count));
    }
}

/// Reads a build id through `/proc/PID`, because the file may have been deleted or may be in a container.
fn mapped_build_id(map: &Mmap) -> Option<Vec<u8>> {
    let (pid, start, end) = (map.pid, map.start, map.start + map.len);
    build_id::of_file(format!("/proc/{pid}/map_files/{start:x}-{end:x}"))
        .or_else(|| build_id::of_file(OsStr::from_bytes(&[format!("/proc/{pid}/root/").as_bytes(), map.path].concat())))
}

/// The symbol at the start of the kernel's text, its address, and the text's end.
fn kernel_text() -> Option<(&'static str, u64, u64)> {
    let mut first = None;
    for line in BufReader::with_capacity(1 << 16, File::open("/proc/kallsyms").ok()?).lines().map_while(Result::ok) {
        let address = || u64::from_str_radix(line.split(' ').next()?, 16).ok().filter(|&address| address != 0);
        match (line.rsplit(' ').next()?, first) {
            ("_text", _) => first = Some(("_text", address()?)),
            ("_stext", None) => first = Some(("_stext", address()?)),
            ("_etext", Some((symbol, start))) => return Some((symbol, start, address()?.max(start))),
            _ => {}
        }
    }
    None
}

/// The address, size and name in a line such as `xfs 2031616 1 - Live 0xffffffffc0400000`.
fn parse_module(line: &str) -> Option<(u64, u64, &str)> {
    let [name, size, _, _, _, address, ..] = Vec::from_iter(line.split(' '))[..] else { return None };
    let address = u64::from_str_radix(address.strip_prefix("0x")?, 16).ok().filter(|&address| address != 0)?;
    Some((address, size.parse().ok()?, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modules_need_a_visible_address() {
        let line = "kvm 1404928 1 kvm_amd, Live 0xffffffffc0400000 (OE)";
        assert_eq!(parse_module(line), Some((0xffff_ffff_c040_0000, 1_404_928, "kvm")));
        assert_eq!(parse_module("kvm 1404928 1 kvm_amd, Live 0x0000000000000000"), None);
    }
}

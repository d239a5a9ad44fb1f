//! The bodies of side-band records. Each `read` gives `None` for a record that is too short.
//! Names are bytes: the kernel does not promise UTF-8.

use crate::bytes::{Encoder, Words};
use crate::record::{Record, RecordKind, misc};

/// MMAP and MMAP2.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mmap<'a> {
    /// -1 for the kernel and its modules.
    pub pid: i32,
    pub tid: i32,
    pub start: u64,
    pub len: u64,
    pub pgoff: u64,
    pub build_id: Option<&'a [u8]>,
    pub inode: Option<u64>,
    pub prot: u32,
    pub flags: u32,
    pub path: &'a [u8],
}

impl<'a> Mmap<'a> {
    pub const PROT_READ: u32 = 1;
    pub const PROT_EXEC: u32 = 4;
    pub const MAP_SHARED: u32 = 1;
    pub const MAP_HUGETLB: u32 = 0x40000;

    pub fn read(record: &Record<'a>) -> Option<Self> {
        let mut reader = record.reader();
        let mut map = Mmap {
            pid: reader.i32()?,
            tid: reader.i32()?,
            start: reader.u64()?,
            len: reader.u64()?,
            pgoff: reader.u64()?,
            prot: Mmap::PROT_READ | if record.misc & misc::MMAP_DATA == 0 { Mmap::PROT_EXEC } else { 0 },
            ..Mmap::default()
        };
        if record.kind == RecordKind::MMAP2 {
            let identity = reader.bytes(24)?;
            if record.misc & misc::MMAP_BUILD_ID != 0 {
                map.build_id = identity[4..].get(..identity[0].into()).filter(|id| id.iter().any(|&byte| byte != 0));
            } else {
                map.inode = record.endian.u64(identity, 8);
            }
            (map.prot, map.flags) = (reader.u32()?, reader.u32()?);
        }
        map.path = reader.cstr();
        Some(map)
    }

    /// The body of an MMAP2, whose misc needs [`misc::MMAP_BUILD_ID`] if there is a build id.
    pub fn write(&self, out: &mut Encoder) {
        out.i32(self.pid).i32(self.tid).words(&[self.start, self.len, self.pgoff]);
        match self.build_id {
            Some(id) => out.padded(&[id.len().min(20) as u8], 4).padded(id, 20),
            None => out.words(&[0, self.inode.unwrap_or(0), 0]),
        };
        out.u32(self.prot).u32(self.flags).cstr8(self.path);
    }

    pub fn is_executable(&self) -> bool {
        self.prot & Mmap::PROT_EXEC != 0
    }
}

/// What an MMAP2 without a build id says of its file, beside [`Mmap::inode`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MappedFile {
    /// Major and minor.
    pub device: (u32, u32),
    /// 0 if the recorder did not know it.
    pub generation: u64,
}

impl MappedFile {
    pub fn read(record: &Record) -> Option<Self> {
        if record.kind != RecordKind::MMAP2 || record.misc & misc::MMAP_BUILD_ID != 0 {
            return None;
        }
        let mut reader = record.reader();
        let _task_and_range = reader.bytes(32)?;
        let (device, _inode) = ((reader.u32()?, reader.u32()?), reader.u64()?);
        Some(MappedFile { device, generation: reader.u64()? })
    }
}

/// COMM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comm<'a> {
    pub pid: i32,
    pub tid: i32,
    pub name: &'a [u8],
}

impl<'a> Comm<'a> {
    pub fn read(record: &Record<'a>) -> Option<Self> {
        let mut reader = record.reader();
        Some(Comm { pid: reader.i32()?, tid: reader.i32()?, name: reader.cstr() })
    }

    pub fn write(&self, out: &mut Encoder) {
        out.i32(self.pid).i32(self.tid).cstr8(self.name);
    }
}

/// FORK and EXIT.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    pub pid: i32,
    pub ppid: i32,
    pub tid: i32,
    pub ptid: i32,
    pub time: u64,
}

impl Task {
    pub fn read(record: &Record) -> Option<Self> {
        let mut reader = record.reader();
        Some(Task {
            pid: reader.i32()?,
            ppid: reader.i32()?,
            tid: reader.i32()?,
            ptid: reader.i32()?,
            time: reader.u64()?,
        })
    }

    pub fn write(&self, out: &mut Encoder) {
        out.i32(self.pid).i32(self.ppid).i32(self.tid).i32(self.ptid).u64(self.time);
    }
}

/// SWITCH and SWITCH_CPU_WIDE. The trailer names the task that is switched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Switch {
    pub is_out: bool,
    pub preempted: bool,
    /// The pid and tid of the next task when out, or the previous when in. CPU-wide records only.
    pub other: Option<(i32, i32)>,
}

impl Switch {
    #[inline]
    pub fn read(record: &Record) -> Option<Self> {
        let mut reader = record.reader();
        let is_out = record.misc & misc::SWITCH_OUT != 0;
        Some(Switch {
            is_out,
            preempted: is_out && record.misc & misc::SWITCH_PREEMPTED != 0,
            other: match record.kind {
                RecordKind::SWITCH_CPU_WIDE => Some((reader.i32()?, reader.i32()?)),
                _ => None,
            },
        })
    }
}

/// The count of a LOST or LOST_SAMPLES record.
pub fn lost_count(record: &Record) -> Option<u64> {
    record.endian.u64(record.body, if record.kind == RecordKind::LOST { 8 } else { 0 })
}

/// KSYMBOL: kernel code outside any image, such as a BPF program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ksymbol<'a> {
    pub addr: u64,
    pub len: u32,
    pub kind: u16,
    pub unregistered: bool,
    pub name: &'a [u8],
}

impl<'a> Ksymbol<'a> {
    pub fn read(record: &Record<'a>) -> Option<Self> {
        let mut reader = record.reader();
        Some(Ksymbol {
            addr: reader.u64()?,
            len: reader.u32()?,
            kind: reader.u16()?,
            unregistered: reader.u16()? & 1 != 0,
            name: reader.cstr(),
        })
    }
}

/// CGROUP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cgroup<'a> {
    pub id: u64,
    pub path: &'a [u8],
}

impl<'a> Cgroup<'a> {
    pub fn read(record: &Record<'a>) -> Option<Self> {
        let mut reader = record.reader();
        Some(Cgroup { id: reader.u64()?, path: reader.cstr() })
    }
}

/// NAMESPACES.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Namespaces {
    pub pid: i32,
    pub tid: i32,
    /// The device and inode of the cgroup namespace.
    pub cgroup: Option<(u64, u64)>,
}

impl Namespaces {
    pub fn read(record: &Record) -> Option<Self> {
        const CGROUP: usize = 6;
        let mut reader = record.reader();
        let (pid, tid, count) = (reader.i32()?, reader.i32()?, reader.u64()?);
        let links = reader.words(count.checked_mul(2)?)?;
        Some(Namespaces { pid, tid, cgroup: links.get(2 * CGROUP).zip(links.get(2 * CGROUP + 1)) })
    }
}

/// CALLCHAIN_DEFERRED: the user frames of earlier samples that hold the same cookie.
#[derive(Clone, Copy, Debug)]
pub struct DeferredChain<'a> {
    pub cookie: u64,
    pub addresses: Words<'a>,
}

impl<'a> DeferredChain<'a> {
    pub fn read(record: &Record<'a>) -> Option<Self> {
        let mut reader = record.reader();
        let (cookie, count) = (reader.u64()?, reader.u64()?);
        Some(DeferredChain { cookie, addresses: reader.words(count)? })
    }
}

/// The (id, CPU) pairs of an ID_INDEX record, for the ids that are bound to one CPU.
pub fn id_cpus<'a>(record: &Record<'a>) -> Option<impl Iterator<Item = (u64, u32)> + use<'a>> {
    let mut reader = record.reader();
    let count = reader.u64()?;
    let entries = reader.words(count.checked_mul(4)?)?;
    Some((0..entries.len() / 4).filter_map(move |index| {
        let cpu = i32::try_from(entries.get(index * 4 + 2)?).ok()?;
        Some((entries.get(index * 4)?, cpu as u32))
    }))
}

/// The samples of perf's `offcpu-time` event keep their real fields in the raw payload.
#[derive(Clone, Copy, Debug)]
pub struct OffCpu<'a> {
    pub pid: i32,
    pub tid: i32,
    pub period: u64,
    pub callchain: Words<'a>,
    pub cgroup: u64,
}

impl<'a> OffCpu<'a> {
    pub const EVENT_NAME: &'static str = "offcpu-time";

    pub fn read(raw: &'a [u8], endian: crate::Endian) -> Option<Self> {
        let mut reader = crate::Reader::new(raw, endian);
        let (pid, tid, period, count) = (reader.i32()?, reader.i32()?, reader.u64()?, reader.u64()?);
        Some(OffCpu { pid, tid, period, callchain: reader.words(count)?, cgroup: reader.u64()? })
    }
}

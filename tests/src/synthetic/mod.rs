//! Profiles built in code, whose right answers are known by construction.
//!
//! Each method that adds a record takes its time and task, and returns the record for further
//! detail. A task is a pid, or a `(pid, tid)` pair. Records of time 0 are the recorder's start-up ones.

mod event;
mod layout;
mod record;
mod sample;
mod tracepoints;

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use perfql_perfdata::features::CpuCounts;
use perfql_perfdata::{Encoder, Features, RecordKind, body, misc};

pub use event::Event;
pub use layout::{Compression, Container, Layout, Order};
pub use record::{PendingRecord, Task};
pub use sample::{SampleFields, branch};
pub use tracepoints::tracing_data;

use crate::Program;

/// The first address of [`Profile::map_kernel`]'s text.
pub const KERNEL_START: u64 = 0xffff_ffff_8100_0000;

#[derive(Clone, Debug, Default)]
pub struct Mapping {
    pub range: Range<u64>,
    pub pgoff: u64,
    pub path: PathBuf,
    pub build_id: Option<Vec<u8>>,
    pub executable: bool,
}

impl Mapping {
    /// Code from the start of a file that need not exist.
    pub fn code(path: impl Into<PathBuf>, range: Range<u64>) -> Mapping {
        Mapping { range, path: path.into(), executable: true, ..Mapping::default() }
    }
}

#[derive(Clone)]
pub struct Profile {
    pub events: Vec<Event>,
    /// Writing adds those that follow from the events, records and layout.
    pub features: Features,
    pub entries: Vec<PendingRecord>,
}

impl Profile {
    /// An empty recording from `testhost`, which has four CPUs.
    pub fn new(events: impl IntoIterator<Item = Event>) -> Profile {
        let features = Features {
            hostname: Some("testhost".into()),
            os_release: Some("6.1.0-test".into()),
            version: Some("7.3".into()),
            arch: Some(std::env::consts::ARCH.into()),
            ..Features::default()
        };
        Profile { events: events.into_iter().collect(), features, entries: Vec::new() }.cpus(4)
    }

    pub fn cpus(mut self, count: u32) -> Profile {
        self.features.cpu_counts = Some(CpuCounts { available: count, online: count });
        self
    }

    /// The id of the event at `index`.
    pub fn id(index: usize) -> u64 {
        100 + index as u64
    }

    /// A record of any type. A kernel type gets its trailer after what `body` writes.
    pub fn record(
        &mut self,
        time: u64,
        task: impl Into<Task>,
        kind: RecordKind,
        body: impl Fn(&mut Encoder) + Send + Sync + 'static,
    ) -> &mut PendingRecord {
        self.entries.push_mut(PendingRecord::new(time, task.into(), kind, record::Body::side_band(body)))
    }

    /// A user-mode sample of the first event, on CPU 0, with the event's period.
    pub fn sample(&mut self, time: u64, task: impl Into<Task>) -> &mut PendingRecord {
        let body = record::Body::Sample(Box::default());
        self.entries.push_mut(PendingRecord::new(time, task.into(), RecordKind::SAMPLE, body)).misc(misc::USER)
    }

    /// A process that runs `program` from before the first sample.
    pub fn launch(&mut self, pid: i32, program: &Program) {
        self.exec(0, pid, program);
    }

    /// The name and executable mappings of `program`.
    pub fn exec(&mut self, time: u64, pid: i32, program: &Program) {
        self.comm(time, pid, program.name()).misc(misc::COMM_EXEC);
        for mapping in program.mappings().into_iter().filter(|mapping| mapping.executable) {
            self.map(time, pid, mapping);
        }
    }

    pub fn comm(&mut self, time: u64, task: impl Into<Task>, name: impl AsRef<[u8]>) -> &mut PendingRecord {
        let (Task { pid, tid }, name) = (task.into(), name.as_ref().to_vec());
        self.record(time, (pid, tid), RecordKind::COMM, move |out| body::Comm { pid, tid, name: &name }.write(out))
    }

    /// An MMAP2. With pid -1 it belongs to the kernel.
    pub fn map(&mut self, time: u64, pid: i32, mapping: Mapping) -> &mut PendingRecord {
        let Mapping { range, pgoff, path, build_id, executable } = mapping;
        let bits = if pid == -1 { misc::KERNEL } else { misc::USER }
            | if build_id.is_some() { misc::MMAP_BUILD_ID } else { 0 }
            | if executable { 0 } else { misc::MMAP_DATA };
        let write = move |out: &mut Encoder| {
            const MAP_PRIVATE: u32 = 2;
            let map = body::Mmap {
                pid,
                tid: pid.max(0),
                start: range.start,
                len: range.end - range.start,
                pgoff,
                build_id: build_id.as_deref(),
                inode: None,
                prot: body::Mmap::PROT_READ | if executable { body::Mmap::PROT_EXEC } else { 0 },
                flags: MAP_PRIVATE,
                path: path.as_os_str().as_bytes(),
            };
            map.write(out);
        };
        self.record(time, pid, RecordKind::MMAP2, write).misc(bits)
    }

    /// 16 MiB of another machine's kernel, with `_text` at [`KERNEL_START`].
    pub fn map_kernel(&mut self) -> &mut PendingRecord {
        let text = Mapping::code("[kernel.kallsyms]_text", KERNEL_START..KERNEL_START + (16 << 20));
        self.map(0, -1, Mapping { pgoff: KERNEL_START, build_id: Some(vec![0xab; 20]), ..text })
    }

    /// A new thread if the pids are equal, and otherwise a new process.
    pub fn fork(&mut self, time: u64, parent: impl Into<Task>, child: impl Into<Task>) -> &mut PendingRecord {
        let (parent, Task { pid, tid }) = (parent.into(), child.into());
        let task = body::Task { pid, tid, ppid: parent.pid, ptid: parent.tid, time };
        self.record(time, parent, RecordKind::FORK, move |out| task.write(out))
    }

    pub fn exit(&mut self, time: u64, task: impl Into<Task>) -> &mut PendingRecord {
        let Task { pid, tid } = task.into();
        let task = body::Task { pid, tid, ppid: 1, ptid: 1, time };
        self.record(time, (pid, tid), RecordKind::EXIT, move |out| task.write(out))
    }

    pub fn switch_in(&mut self, time: u64, task: impl Into<Task>) -> &mut PendingRecord {
        self.record(time, task, RecordKind::SWITCH, |_| {})
    }

    /// The task blocks, unless [`PendingRecord::preempted`] follows.
    pub fn switch_out(&mut self, time: u64, task: impl Into<Task>) -> &mut PendingRecord {
        self.switch_in(time, task).misc(misc::SWITCH_OUT)
    }

    /// The out and in records of a CPU-wide switch. It returns the out record. The idle task is 0.
    pub fn switch_cpu(
        &mut self,
        time: u64,
        cpu: u32,
        from: impl Into<Task>,
        to: impl Into<Task>,
    ) -> &mut PendingRecord {
        let (from, to) = (from.into(), to.into());
        for (task, other, bits) in [(from, to, misc::SWITCH_OUT), (to, from, 0)] {
            let write = move |out: &mut Encoder| _ = out.i32(other.pid).i32(other.tid);
            self.record(time, task, RecordKind::SWITCH_CPU_WIDE, write).cpu(cpu).misc(bits);
        }
        self.entries.iter_mut().nth_back(1).unwrap()
    }

    /// Records that the first event's ring buffer dropped.
    pub fn lost(&mut self, time: u64, task: impl Into<Task>, count: u64) -> &mut PendingRecord {
        self.record(time, task, RecordKind::LOST, move |out| _ = out.u64(Profile::id(0)).u64(count))
    }

    /// With time 0, the recorder's total; otherwise samples that the hardware dropped.
    pub fn lost_samples(&mut self, time: u64, count: u64) -> &mut PendingRecord {
        self.record(time, 0, RecordKind::LOST_SAMPLES, move |out| _ = out.u64(count))
    }

    pub fn cgroup(&mut self, time: u64, id: u64, path: &'static str) -> &mut PendingRecord {
        self.record(time, 0, RecordKind::CGROUP, move |out| _ = out.u64(id).cstr8(path.as_bytes()))
    }

    /// A BPF program that is loaded, or else unloaded.
    pub fn ksymbol(&mut self, time: u64, name: &'static str, range: Range<u64>, loaded: bool) -> &mut PendingRecord {
        self.record(time, 0, RecordKind::KSYMBOL, move |out| {
            out.u64(range.start).u32((range.end - range.start) as u32).u16(1).u16((!loaded).into());
            out.cstr8(name.as_bytes());
        })
    }

    /// The user frames of the task's earlier samples that hold `cookie`.
    pub fn deferred_chain(
        &mut self,
        time: u64,
        task: impl Into<Task>,
        cookie: u64,
        frames: Vec<u64>,
    ) -> &mut PendingRecord {
        let write = move |out: &mut Encoder| _ = out.u64(cookie).u64(frames.len() as u64).words(&frames);
        self.record(time, task, RecordKind::CALLCHAIN_DEFERRED, write).misc(misc::USER)
    }
}

//! One record of a synthetic profile.

use std::sync::Arc;

use perfql_perfdata::{Branch, Encoder, RecordKind, SampleId, context, misc};

use super::{Event, Profile, SampleFields};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    pub pid: i32,
    pub tid: i32,
}

impl From<i32> for Task {
    fn from(pid: i32) -> Task {
        Task { pid, tid: pid }
    }
}

impl From<(i32, i32)> for Task {
    fn from((pid, tid): (i32, i32)) -> Task {
        Task { pid, tid }
    }
}

#[derive(Clone)]
pub(super) enum Body {
    Sample(Box<SampleFields>),
    SideBand(Arc<dyn Fn(&mut Encoder) + Send + Sync>),
}

impl Body {
    pub(super) fn side_band(write: impl Fn(&mut Encoder) + Send + Sync + 'static) -> Body {
        Body::SideBand(Arc::new(write))
    }
}

#[derive(Clone)]
pub struct PendingRecord {
    pub kind: RecordKind,
    pub time: u64,
    pub task: Task,
    pub cpu: u32,
    pub event: usize,
    pub misc: u16,
    body: Body,
}

impl PendingRecord {
    pub(super) fn new(time: u64, task: Task, kind: RecordKind, body: Body) -> PendingRecord {
        PendingRecord { kind, time, task, cpu: 0, event: 0, misc: 0, body }
    }

    pub fn cpu(&mut self, cpu: u32) -> &mut PendingRecord {
        self.cpu = cpu;
        self
    }

    /// By its index among the profile's events.
    pub fn event(&mut self, index: usize) -> &mut PendingRecord {
        self.event = index;
        self
    }

    /// Adds [`misc`] bits.
    pub fn misc(&mut self, bits: u16) -> &mut PendingRecord {
        self.misc |= bits;
        self
    }

    pub fn preempted(&mut self) -> &mut PendingRecord {
        self.misc(misc::SWITCH_PREEMPTED)
    }

    pub fn mode(&mut self, mode: perfql_perfdata::Mode) -> &mut PendingRecord {
        self.misc = self.misc & !7 | mode as u16;
        self
    }

    /// Sets any fields of a sample. Only those that its event samples are written.
    #[track_caller]
    pub fn fields(&mut self, change: impl FnOnce(&mut SampleFields)) -> &mut PendingRecord {
        let Body::Sample(fields) = &mut self.body else { panic!("{:?} is not a sample", self.kind) };
        change(fields);
        self
    }

    /// An address in the upper half also makes the mode kernel.
    pub fn ip(&mut self, ip: u64) -> &mut PendingRecord {
        if is_kernel(ip) {
            self.mode(perfql_perfdata::Mode::Kernel);
        }
        self.fields(|fields| fields.ip = ip)
    }

    pub fn period(&mut self, period: u64) -> &mut PendingRecord {
        self.fields(|fields| fields.period = Some(period))
    }

    /// The sampled address and then return addresses. It sets the ip, and adds context markers.
    pub fn stack(&mut self, frames: impl IntoIterator<Item = u64>) -> &mut PendingRecord {
        let frames: Vec<u64> = frames.into_iter().collect();
        let mut chain = Vec::new();
        for run in frames.chunk_by(|&a, &b| is_kernel(a) == is_kernel(b)) {
            chain.push(if is_kernel(run[0]) { context::KERNEL } else { context::USER });
            chain.extend(run);
        }
        self.ip(frames[0]).fields(|fields| fields.callchain = chain)
    }

    /// Newest first. See [`super::branch`].
    pub fn branches(&mut self, branches: impl IntoIterator<Item = Branch>) -> &mut PendingRecord {
        self.fields(|fields| fields.branches = branches.into_iter().collect())
    }

    /// The running totals of a READ sample, for its own event and those after it.
    pub fn counters(&mut self, totals: impl IntoIterator<Item = u64>) -> &mut PendingRecord {
        self.fields(|fields| fields.counters = totals.into_iter().collect())
    }

    pub(super) fn write(&self, events: &[Event], out: &mut Encoder) {
        let attr = &events[self.event].attr;
        out.record(self.kind, self.misc, |out| match &self.body {
            Body::Sample(fields) => fields.write(self, attr, out),
            Body::SideBand(write) => {
                write(out);
                if self.kind.is_from_kernel() {
                    let (pid, tid, id) = (Some(self.task.pid), Some(self.task.tid), Some(Profile::id(self.event)));
                    SampleId { pid, tid, id, time: Some(self.time), cpu: Some(self.cpu) }.write(attr, out);
                }
            }
        });
    }
}

fn is_kernel(address: u64) -> bool {
    address >> 63 == 1
}

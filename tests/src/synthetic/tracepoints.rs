//! Tracepoint formats, and the scheduler's two tracepoints.

use perfql_perfdata::attr::{field, kind};
use perfql_perfdata::features::RawSection;
use perfql_perfdata::{Encoder, Endian};

use super::{Event, PendingRecord, Profile, Task};

/// The fields are not where any kernel has them, so a reader has to go by these formats.
const SCHED_FORMATS: [&str; 2] = [
    "name: sched_switch\nID: 1\nformat:
\tfield:int common_pid;\toffset:0;\tsize:4;\tsigned:1;
\tfield:int next_pid;\toffset:4;\tsize:4;\tsigned:1;
\tfield:unsigned int prev_state;\toffset:8;\tsize:4;\tsigned:0;

print fmt: \"next_pid=%d\", REC->next_pid\n",
    "name: sched_waking\nID: 2\nformat:
\tfield:int common_pid;\toffset:0;\tsize:4;\tsigned:1;
\tfield:int pid;\toffset:4;\tsize:4;\tsigned:1;
\tfield:unsigned int common_flags;\toffset:8;\tsize:4;\tsigned:0;

print fmt: \"pid=%d\", REC->pid\n",
];

/// The header feature that holds the formats of one system's tracepoints.
pub fn tracing_data(endian: Endian, system: &str, formats: &[&str]) -> RawSection {
    let mut out = Encoder::new(endian);
    out.bytes(b"\x17\x08\x44tracing0.6\0").u8((endian == Endian::Big).into()).u8(8).u32(4096);
    out.bytes(b"header_page\0").u64(0).bytes(b"header_event\0").u64(0).u32(0);
    out.u32(1).bytes(system.as_bytes()).u8(0).u32(formats.len() as u32);
    for format in formats {
        out.u64(format.len() as u64).bytes(format.as_bytes());
    }
    out.u32(0).u32(0).u64(0);
    RawSection(out.into_bytes())
}

impl Profile {
    /// `first`, then `sched:sched_switch` and `sched:sched_waking`. It must be written little-endian.
    pub fn with_scheduler(first: Event) -> Profile {
        let tracepoint = |name, id| {
            Event::new(name, kind::TRACEPOINT, id).sampling(field::RAW).callchains().with(|attr| attr.period = 1)
        };
        let mut profile =
            Profile::new([first, tracepoint("sched:sched_switch", 1), tracepoint("sched:sched_waking", 2)]);
        profile.features.tracing_data = Some(tracing_data(Endian::Little, "sched", &SCHED_FORMATS));
        profile
    }

    /// The ids are the machine's: of the task that leaves, and of the next. A `state` of 0 is a preemption.
    pub fn sched_switch(&mut self, time: u64, task: impl Into<Task>, ids: [i32; 2], state: i32) -> &mut PendingRecord {
        self.sample(time, task).event(1).fields(|it| it.raw = [ids[0], ids[1], state].map(i32::to_le_bytes).concat())
    }

    /// The ids are the machine's: of the task that is on the CPU, and of the woken one.
    pub fn sched_waking(&mut self, time: u64, task: impl Into<Task>, ids: [i32; 2], flags: i32) -> &mut PendingRecord {
        self.sample(time, task).event(2).fields(|it| it.raw = [ids[0], ids[1], flags].map(i32::to_le_bytes).concat())
    }
}

//! `--off-cpu`: a stack where each wait begins, and the wake-ups on every CPU.
//!
//! The kernel gives more than should be written. Frame pointers miss the caller of libc, so these samples carry a copy
//! of the stack, which is unwound here and then dropped. Wake-ups arrive for the whole machine, and only those of
//! recorded threads are kept.

mod address_spaces;

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;

use address_spaces::AddressSpaces;
use perfql_perfdata::attr::field;
use perfql_perfdata::body::{Comm, Mmap, Task};
use perfql_perfdata::tracepoint::{Field, TracingData, Value};
use perfql_perfdata::{
    Attr, Encoder, Endian, Event, Features, Record, RecordKind, Records, SampleLayout, context, misc,
};

use super::synthesize::Synthesizer;
use super::{Error, procfs};
use crate::event::Encoded;

pub(super) const WAITS: &str = "sched:sched_switch";
pub(super) const WAKEUPS: &str = "sched:sched_waking";
/// The `sched_switch` filter that leaves out preemptions.
pub(super) const WAITS_FILTER: &std::ffi::CStr = c"prev_state & 255";

/// How much of a stack is copied. Beyond that, the chain continues by frame pointers, if the program has them.
pub(super) const WAIT_STACK_BYTES: u32 = 4096;
pub(super) const WAKEUP_STACK_BYTES: u32 = 1024;

/// The kernel's default `perf_event_max_stack`. Readers take a call chain of this length to be truncated.
const MAX_FRAMES: usize = 127;
/// With several events, every record has the same fields: a sample's time is its fourth word, and in any other record
/// the time is the third word from the end.
const TIME_WORD: usize = 3;
/// The size of a sample's leading fields: id, ip, pid and tid, time, CPU and period.
const FIXED_BYTES: usize = 6 * 8;
/// The hard IRQ and NMI bits of `common_flags`.
const IN_HARD_INTERRUPT: i128 = 0x08 | 0x40;

/// An attr as the file describes it: with whole call chains, and without copies of stacks.
pub(super) fn as_written(attr: &Attr) -> Attr {
    let sample_type = attr.sample_type & !(field::REGS_USER | field::STACK_USER);
    Attr { sample_type, sample_regs_user: 0, sample_stack_user: 0, ..attr.clone() }
}

/// Adds the privileges that `--off-cpu` needs to `error`, if their lack caused it.
pub(super) fn explain(error: Error) -> Error {
    let is_refusal = match &error {
        Error::Open { cause, .. } => cause.kind() == std::io::ErrorKind::PermissionDenied,
        Error::Event(error) => [WAITS, WAKEUPS].contains(&error.event.as_str()),
        _ => false,
    };
    if !is_refusal {
        return error;
    }
    Error::Unusable(format!(
        "--off-cpu needs the scheduler's tracepoints on every CPU: run it as root, or with CAP_PERFMON and a readable \
         tracefs. Without --off-cpu, a recording still splits wall-clock time into running, preempted and blocked, but \
         has no stacks of waits and no wakers. The cause: {error}"
    ))
}

/// The sample layout and fields of `sched_switch` or `sched_waking`.
struct Tracepoint {
    layout: SampleLayout,
    is_wakeup: bool,
    /// The global tid (in the initial pid namespace) of the thread that waits or is woken.
    thread: Field,
    name: Field,
    flags: Field,
}

pub(super) struct OffCpuFilter {
    /// Maps a sample id to an index in `described`.
    tracepoints: HashMap<u64, usize>,
    described: Vec<Tracepoint>,
    address_spaces: AddressSpaces,
    keeps_all: bool,
    /// Whether the recorder is in the initial pid namespace, whose tids the tracepoints always report.
    is_in_first_namespace: bool,
    /// The global tids of the recorded threads. `global_ids` maps the recorder's tids to them.
    recorded: HashSet<i32>,
    global_ids: HashMap<i32, i32>,
    /// In a pid namespace, the names of attached threads whose global tid is unknown until they first sleep.
    unidentified: HashMap<i32, Vec<u8>>,
    /// The threads that the file has a name for.
    named: HashSet<i32>,
    chain: Vec<u64>,
}

impl OffCpuFilter {
    /// `opened` and `written` are the same events. With `keeps_all`, every thread is recorded.
    pub fn new(opened: &[Encoded], written: &[Event], features: &Features, keeps_all: bool) -> Result<Self, Error> {
        /// `PROC_PID_INIT_INO`
        const FIRST_PID_NAMESPACE: u64 = 0xefff_fffc;
        let tracing = features.tracing_data.as_ref().and_then(|section| TracingData::parse(&section.0));
        let (mut tracepoints, mut described) = (HashMap::new(), Vec::new());
        for (event, written) in
            opened.iter().zip(written).filter(|(event, _)| [WAITS, WAKEUPS].contains(&event.name.as_str()))
        {
            let is_wakeup = event.name == WAKEUPS;
            let find = |name: &str| {
                let format = tracing.as_ref().and_then(|tracing| tracing.format(event.attr.config));
                let found = format.and_then(|format| format.fields.iter().find(|field| field.name == name));
                found
                    .cloned()
                    .ok_or_else(|| Error::Unusable(format!("this kernel's {} has no field {name}", event.name)))
            };
            let (thread, flags) = (find(if is_wakeup { "pid" } else { "prev_pid" })?, find("common_flags")?);
            let name = find(if is_wakeup { "comm" } else { "prev_comm" })?;
            tracepoints.extend(written.ids.iter().map(|id| (*id, described.len())));
            described.push(Tracepoint {
                layout: SampleLayout::new(&event.attr, false),
                is_wakeup,
                thread,
                name,
                flags,
            });
        }
        let namespace = std::fs::metadata("/proc/self/ns/pid");
        Ok(OffCpuFilter {
            tracepoints,
            described,
            address_spaces: AddressSpaces::new(features),
            keeps_all,
            is_in_first_namespace: namespace.is_ok_and(|namespace| namespace.ino() == FIRST_PID_NAMESPACE),
            recorded: HashSet::new(),
            global_ids: HashMap::new(),
            unidentified: HashMap::new(),
            named: HashSet::new(),
            chain: Vec::new(),
        })
    }

    /// Tracks the threads and maps in records that the recorder synthesized.
    pub fn learn(&mut self, records: &[u8]) {
        for record in Records::new(records, 0..records.len(), Endian::NATIVE) {
            self.follow(&record);
            let comm = Comm::read(&record).filter(|_| record.kind == RecordKind::COMM && !self.is_in_first_namespace);
            self.unidentified.extend(comm.map(|comm| (comm.tid, comm.name.into())));
        }
    }

    /// Whether a sample id belongs to one of the two tracepoints.
    pub fn owns(&self, id: u64) -> bool {
        self.tracepoints.contains_key(&id)
    }

    /// Filters and returns the records before `time`, and leaves the later ones in `pending`.
    ///
    /// The buffers of the CPUs are read one after another, so the fork or mapping that a later record depends on may
    /// not have been read yet.
    pub fn take_before(&mut self, time: u64, pending: &mut Vec<u8>, events: &[Event]) -> Vec<u8> {
        let time_of = |record: &Record| {
            let word = if record.kind == RecordKind::SAMPLE {
                TIME_WORD
            } else {
                (record.body.len() / 8).wrapping_sub(TIME_WORD)
            };
            Endian::NATIVE.u64(record.body, word.wrapping_mul(8)).unwrap_or(0)
        };
        let mut records: Vec<Record> = Records::new(pending, 0..pending.len(), Endian::NATIVE).collect();
        records.sort_by_cached_key(time_of);
        let (mut out, mut names, mut later) = (Encoder::new(Endian::NATIVE), Synthesizer::new(events), Vec::new());
        for record in records {
            let bytes = &pending[record.offset..][..record.size()];
            let id = Endian::NATIVE.u64(record.body, 0).filter(|_| record.kind == RecordKind::SAMPLE);
            if time_of(&record) >= time {
                later.extend_from_slice(bytes);
            } else if let Some(&tracepoint) = id.and_then(|id| self.tracepoints.get(&id)) {
                self.rewrite(tracepoint, &record, &mut out, &mut names);
            } else {
                self.follow(&record);
                out.bytes(bytes);
            }
        }
        pending.clear();
        pending.extend_from_slice(&later);
        out.bytes(&names.into_records());
        out.into_bytes()
    }

    fn add_thread(&mut self, tid: i32) {
        self.named.insert(tid);
        if self.is_in_first_namespace {
            self.add_global_id(tid, tid);
        }
    }

    fn add_global_id(&mut self, tid: i32, global: i32) {
        self.recorded.insert(global);
        self.global_ids.insert(tid, global);
    }

    fn follow(&mut self, record: &Record) -> Option<()> {
        match record.kind {
            RecordKind::FORK => {
                let task = Task::read(record)?;
                self.add_thread(task.tid);
                self.address_spaces.fork(&task);
            }
            RecordKind::EXIT => {
                let task = Task::read(record)?;
                self.address_spaces.exit(&task);
                self.unidentified.remove(&task.tid);
                self.recorded.remove(&self.global_ids.remove(&task.tid)?);
            }
            RecordKind::COMM => {
                let comm = Comm::read(record)?;
                self.add_thread(comm.tid);
                if record.misc & misc::COMM_EXEC != 0 {
                    self.address_spaces.exec(comm.pid);
                }
            }
            RecordKind::MMAP2 => self.address_spaces.map(&Mmap::read(record)?),
            _ => {}
        }
        Some(())
    }

    fn rewrite(
        &mut self,
        tracepoint: usize,
        record: &Record,
        out: &mut Encoder,
        names: &mut Synthesizer,
    ) -> Option<()> {
        let Tracepoint { layout, is_wakeup, thread, name, flags } = &self.described[tracepoint];
        let sample = layout.sample(record)?;
        let (tail, pid, tid) = (sample.tail()?, sample.pid()?, sample.tid()?);
        let integer =
            |field: &Field| if let Value::Integer(value) = field.value(tail.raw?)? { Some(value) } else { None };
        let (subject, is_interrupt) = (integer(thread)? as i32, integer(flags)? & IN_HARD_INTERRUPT != 0);
        let may_be_attached = || {
            let woken = tail.raw.and_then(|raw| name.value(raw));
            matches!(woken, Some(Value::Text(woken)) if self.unidentified.values().any(|name| name == woken.as_bytes()))
        };
        if !is_wakeup {
            self.unidentified.remove(&tid);
            if self.recorded.insert(subject) {
                self.global_ids.insert(tid, subject);
            }
        } else if !self.keeps_all && !self.recorded.contains(&subject) && !may_be_attached() {
            return None;
        } else if !is_interrupt && tid > 0 && self.named.insert(tid) {
            procfs::name(pid, tid).into_iter().for_each(|name| names.name(pid, tid, &name));
        }
        let mut entries = tail.callchain.iter();
        self.chain.clear();
        self.chain.extend(entries.by_ref().take_while(|entry| *entry != context::USER));
        // Drop user frames for a wake-up from an interrupt, where they are unrelated, and for unrecorded programs.
        if !(*is_wakeup && is_interrupt) {
            self.address_spaces.add_user_frames(pid, &tail, entries, &mut self.chain);
        }
        let frames = self.chain.iter().enumerate().filter(|(_, entry)| **entry < context::FIRST);
        let length = frames.map(|(position, _)| position).nth(MAX_FRAMES).unwrap_or(self.chain.len());
        let (fixed, raw) = (record.body.get(..FIXED_BYTES)?, tail.raw?);
        out.record(RecordKind::SAMPLE, record.misc, |out| {
            out.bytes(fixed).u64(length as u64).words(&self.chain[..length]).u32(raw.len() as u32).bytes(raw);
        });
        Some(())
    }
}

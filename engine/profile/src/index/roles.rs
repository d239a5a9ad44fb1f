//! What each event's samples say about scheduling.

use perfql_perfdata::attr::{field, flag, kind};
use perfql_perfdata::body::OffCpu;
use perfql_perfdata::tracepoint::{Field, Format, Value};
use perfql_perfdata::{Event, Header, Sample};

/// `PERF_COUNT_SW_CONTEXT_SWITCHES`.
const CONTEXT_SWITCHES: u64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The sample shows where its thread was running.
    Running,
    /// `sched:sched_switch` or `context-switches`: the stack is where the thread left its CPU.
    Leaving,
    /// `sched:sched_switch` in a recording without switch records, for which it stands in.
    Switch,
    /// `sched:sched_waking` or, without that, `sched:sched_wakeup`.
    Wakeup,
    /// perf's `offcpu-time`.
    OffCpu,
    /// Another report of a wake-up.
    Repeat,
}

/// The fields of a scheduler tracepoint. Its ids are those of the machine, also inside a pid namespace.
pub struct SchedFields {
    /// The thread that was on the CPU.
    pub current: i32,
    /// The thread that comes next, or that is woken.
    pub other: i32,
    /// `prev_state` of a switch, or `common_flags` of a wake-up.
    pub bits: u64,
}

pub struct Roles {
    roles: Vec<Role>,
    /// For each event, the three of [`SchedFields`].
    fields: Vec<Option<[Field; 3]>>,
    /// Whether wake-ups come from `sched_wakeup`, which may run on the woken thread's CPU and not in the waker.
    pub has_late_wakeups: bool,
}

/// The format of a tracepoint of the scheduler, if every hit was sampled with its time and payload.
fn sched_format<'a>(header: &'a Header, event: &Event) -> Option<&'a Format> {
    let has_fields = [field::RAW, field::TIME, field::TID].iter().all(|field| event.attr.samples(*field));
    let format = header.tracing.as_ref()?.format(event.attr.config)?;
    (event.attr.kind == kind::TRACEPOINT && format.system == "sched" && has_fields && samples_all(event))
        .then_some(format)
}

fn samples_all(event: &Event) -> bool {
    event.attr.period == 1 && !event.attr.has(flag::FREQ)
}

impl Roles {
    pub fn of(header: &Header) -> Roles {
        let formats: Vec<_> = header.events.iter().map(|event| sched_format(header, event)).collect();
        let has_waking = formats.iter().flatten().any(|format| format.name == "sched_waking");
        let role_and_fields = |(event, format): (&Event, &Option<&Format>)| {
            let find = |name: &str| format.as_ref()?.fields.iter().find(|field| field.name == name).cloned();
            let fields = |other, bits| Some([find("common_pid")?, find(other)?, find(bits)?]);
            let is_switch_count = event.attr.kind == kind::SOFTWARE && event.attr.config == CONTEXT_SWITCHES;
            match format.map(|format| format.name.as_str()) {
                Some("sched_switch") if let Some(fields) = fields("next_pid", "prev_state") => {
                    (if header.records_switches() { Role::Leaving } else { Role::Switch }, Some(fields))
                }
                Some(name @ ("sched_waking" | "sched_wakeup"))
                    if (name == "sched_waking") == has_waking
                        && let Some(fields) = fields("pid", "common_flags") =>
                {
                    (Role::Wakeup, Some(fields))
                }
                Some("sched_wakeup" | "sched_wakeup_new") => (Role::Repeat, None),
                _ if is_switch_count && samples_all(event) => (Role::Leaving, None),
                _ if event.name == OffCpu::EVENT_NAME => (Role::OffCpu, None),
                _ => (Role::Running, None),
            }
        };
        let (roles, fields): (Vec<_>, _) = header.events.iter().zip(&formats).map(role_and_fields).unzip();
        Roles { has_late_wakeups: !has_waking && roles.contains(&Role::Wakeup), roles, fields }
    }

    #[inline]
    pub fn get(&self, event: usize) -> Role {
        self.roles[event]
    }

    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    /// `None` for other events, and for a payload that is cut short.
    #[inline]
    pub fn fields(&self, event: usize, sample: &Sample) -> Option<SchedFields> {
        let (fields, payload) = (self.fields[event].as_ref()?, sample.raw()?);
        let integer =
            |at: usize| if let Value::Integer(value) = fields[at].value(payload)? { Some(value) } else { None };
        Some(SchedFields { current: integer(0)? as i32, other: integer(1)? as i32, bits: integer(2)? as u64 })
    }
}

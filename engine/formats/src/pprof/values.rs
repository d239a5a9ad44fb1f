//! From pprof's value types to events, and back.

use crate::model::{Profile, Role, unit};

/// Where one event's numbers are among a sample's values.
pub(super) struct Values {
    pub event: u8,
    pub period: usize,
    pub count: Option<usize>,
    /// What the period is multiplied by.
    pub scale: u64,
}

/// perfql's unit for a value type, and how many of it one value is.
fn unit_of<'a>(name: &str, given: &'a str) -> (&'a str, u64) {
    match given {
        "nanoseconds" | "nanosecond" | "ns" => (unit::NANOSECONDS, 1),
        "microseconds" | "microsecond" | "us" => (unit::NANOSECONDS, 1_000),
        "milliseconds" | "millisecond" | "ms" => (unit::NANOSECONDS, 1_000_000),
        "seconds" | "second" | "s" => (unit::NANOSECONDS, 1_000_000_000),
        "bytes" | "byte" => (unit::BYTES, 1),
        "kilobytes" | "kb" => (unit::BYTES, 1 << 10),
        "megabytes" | "mb" => (unit::BYTES, 1 << 20),
        "count" if name.ends_with("objects") => (unit::OBJECTS, 1),
        "count" if is_sample_count(name) => (unit::SAMPLES, 1),
        "count" if name.contains("cycles") => ("cycles", 1),
        "count" => (unit::EVENTS, 1),
        other => (other, 1),
    }
}

/// pprof's name and unit for an event, which [`unit_of`] reads back.
pub fn value_type_of<'a>(name: &'a str, unit: Option<&'a str>) -> (&'a str, &'a str) {
    match unit {
        Some(unit::NANOSECONDS) => (name, "nanoseconds"),
        Some(unit::OBJECTS | unit::SAMPLES | unit::EVENTS | "cycles") => (name, "count"),
        other => (name, other.unwrap_or_default()),
    }
}

fn is_sample_count(name: &str) -> bool {
    name.ends_with("samples") || name == "sample"
}

/// Go's totals of allocations and contention count from the start of the process, unless they were taken over a time.
fn role_of(name: &str, is_only: bool, has_duration: bool) -> Role {
    let is_state = ["inuse_", "heap-live", "goroutine", "threadcreate"].iter().any(|start| name.starts_with(start));
    let is_total = name.starts_with("alloc_") || ["delay", "contentions", "space", "objects"].contains(&name);
    match name {
        _ if is_state || is_total && !has_duration => Role::Snapshot,
        "cpu" | "cpu-time" | "cpu_time" | "cpu-clock" | "task-clock" | "cycles" => Role::Time,
        "samples" | "cpu-samples" if is_only => Role::Time,
        _ => Role::Count,
    }
}

/// Adds an event for each of `types`, which are names and units. A count that comes just before a time, or a count of
/// samples before the only other type, belongs to that one's event.
pub(super) fn add_events(
    types: &[(&str, &str)],
    default: &str,
    has_duration: bool,
    profile: &mut Profile,
) -> Vec<Values> {
    let counts_next = |at: usize| {
        let (Some(&(name, "count")), Some(&(next, next_unit))) = (types.get(at), types.get(at + 1)) else {
            return false;
        };
        unit_of(next, next_unit).0 == unit::NANOSECONDS && !name.ends_with("objects")
            || name == "samples" && types.len() == 2
    };
    let mut all = Vec::new();
    let mut named_default = None;
    for (at, &(name, given)) in types.iter().enumerate().filter(|(at, _)| !counts_next(*at)) {
        let (unit, scale) = unit_of(name, given);
        let before = at.checked_sub(1).filter(|before| counts_next(*before));
        let count = before.or((unit == unit::SAMPLES).then_some(at));
        let role = role_of(name, types.len() == 1, has_duration);
        let is_repeat = profile.events.iter().any(|event| event.name == name);
        let shown = if name.is_empty() || is_repeat { format!("{name}#{}", at + 1) } else { name.into() };
        let event = profile.add_event(&shown, Some(unit).filter(|unit| !unit.is_empty()), role);
        if !default.is_empty() && (name == default || before.is_some_and(|before| types[before].0 == default)) {
            named_default = Some(all.len());
        }
        all.push(Values { event, period: at, count, scale });
    }
    profile.default_event = named_default.unwrap_or(all.len().saturating_sub(1));
    all
}

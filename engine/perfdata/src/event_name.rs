//! The names of the kernel's generic events, and the parts of a recorded name.

use crate::attr::{Attr, flag, kind};

/// Hardware events, by config.
pub const HARDWARE: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];

/// Software events, by config.
pub const SOFTWARE: [&str; 12] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "dummy",
    "bpf-output",
    "cgroup-switches",
];

/// Other spellings of generic events, each with the name that it stands for.
pub const ALIASES: [(&str, &str); 8] = [
    ("cpu-cycles", "cycles"),
    ("cpu_cycles", "cycles"),
    ("branch-instructions", "branches"),
    ("idle-cycles-frontend", "stalled-cycles-frontend"),
    ("idle-cycles-backend", "stalled-cycles-backend"),
    ("faults", "page-faults"),
    ("cs", "context-switches"),
    ("migrations", "cpu-migrations"),
];

/// The name of a hardware cache event, such as `L1-dcache-load-misses`.
pub fn cache_event(config: u32) -> Option<String> {
    let [cache, operation, result, _] = config.to_le_bytes().map(usize::from);
    let cache = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"].get(cache)?;
    let (one, many) = [("load", "loads"), ("store", "stores"), ("prefetch", "prefetches")].get(operation)?;
    match result {
        0 => Some(format!("{cache}-{many}")),
        1 => Some(format!("{cache}-{one}-misses")),
        _ => None,
    }
}

/// A name for an event that the recording does not name.
pub fn from_attr(attr: &Attr) -> String {
    let listed = |names: &[&str]| names.get(attr.config as u32 as usize).map(|name| name.to_string());
    let name = match attr.kind {
        kind::HARDWARE => listed(&HARDWARE),
        kind::SOFTWARE => listed(&SOFTWARE),
        kind::CACHE => cache_event(attr.config as u32),
        kind::TRACEPOINT => return format!("tracepoint-{}", attr.config),
        kind::RAW => Some(format!("r{:x}", attr.config)),
        kind::BREAKPOINT => Some(format!("mem:{:#x}", attr.config1)),
        _ => None,
    };
    let name = name.unwrap_or_else(|| format!("type{}/config={:#x}/", attr.kind, attr.config));
    let levels = [(flag::EXCLUDE_KERNEL, "k"), (flag::EXCLUDE_USER, "u"), (flag::EXCLUDE_HV, "h")];
    let mut modifiers = String::new();
    if attr.has(flag::EXCLUDE_KERNEL | flag::EXCLUDE_USER) {
        modifiers.extend(levels.iter().filter(|(excluded, _)| !attr.has(*excluded)).map(|(_, letter)| *letter));
    }
    modifiers += &"p".repeat(attr.precise_ip() as usize);
    if modifiers.is_empty() { name } else { format!("{name}:{modifiers}") }
}

/// What a recorded name measures, without PMU, modifiers or settings: `cycles` for
/// `cpu_core/cycles:ppp/`, `cpu-cycles:u` and `cycles/period=1000/`.
pub fn meaning<'a>(name: &'a str, attr: &Attr) -> &'a str {
    let (head, terms) = match name.split_once('/') {
        Some((head, rest)) => (head, rest.split('/').next().unwrap_or(rest)),
        None => (name, ""),
    };
    let first_term = terms.split(',').next().unwrap_or(terms);
    let is_generic =
        |name| HARDWARE.contains(&name) || SOFTWARE.contains(&name) || ALIASES.iter().any(|alias| alias.0 == name);
    let is_setting = ["period=", "freq=", "call-graph=", "max-stack=", "stack-size=", "time=", "branch_type="]
        .iter()
        .any(|setting| first_term.starts_with(setting));
    let event = if terms.is_empty() || attr.kind == kind::TRACEPOINT || is_generic(head) || is_setting {
        head
    } else if first_term.contains('=') {
        terms
    } else {
        first_term
    };
    let is_modifiers = |text: &str| text.chars().all(|letter| "ukhIGHpPSDWebRX".contains(letter));
    let event = match event.rsplit_once(':') {
        // A tracepoint's own name holds one colon.
        Some((bare, tail)) if is_modifiers(tail) && (attr.kind != kind::TRACEPOINT || bare.contains(':')) => bare,
        _ => event,
    };
    ALIASES.iter().find(|alias| alias.0 == event).map_or(event, |alias| alias.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn meaning_drops_pmu_modifiers_and_settings() {
        let cases = [
            ("cpu_core/cycles:ppp/", kind::HARDWARE, "cycles"),
            ("cpu_atom/cpu-cycles/P", 7, "cycles"),
            ("cycles:Pu", kind::HARDWARE, "cycles"),
            ("cpu-clock/period=1000/u", kind::SOFTWARE, "cpu-clock"),
            ("cpu/mem-loads,ldlat=30/P", kind::RAW, "mem-loads"),
            ("cpu/event=0x3c,umask=1/", kind::RAW, "event=0x3c,umask=1"),
            ("intel_pt//u", 8, "intel_pt"),
            ("sched:sched_switch", kind::TRACEPOINT, "sched:sched_switch"),
            ("probe:up", kind::TRACEPOINT, "probe:up"),
            ("sched:sched_switch:k", kind::TRACEPOINT, "sched:sched_switch"),
        ];
        for (name, kind, expected) in cases {
            assert_eq!(meaning(name, &Attr { kind, ..Attr::default() }), expected);
        }
    }
}

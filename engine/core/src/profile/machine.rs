//! The recorded machine and its events, by the file's own account and never this machine's.

use perfql_perfdata::attr::{flag, kind};
use perfql_perfdata::{Attr, Features, Header, event_name};
use rustc_hash::FxHashMap;

pub(crate) struct Machine {
    /// In the header's order.
    pub events: Vec<EventInfo>,
    /// By CPU.
    sockets: Vec<Option<u32>>,
}

pub(crate) struct EventInfo {
    /// As recorded, made unique in the profile.
    pub name: String,
    /// What it measures, without PMU and modifiers.
    pub meaning: String,
    pub pmu: Option<String>,
    pub is_leader: bool,
    pub records_switches: bool,
}

impl Machine {
    pub fn new(header: &Header) -> Machine {
        let mut uses: FxHashMap<&str, usize> = FxHashMap::default();
        let events = header.events.iter().enumerate().map(|(index, event)| {
            let count = uses.entry(&event.name).and_modify(|count| *count += 1).or_insert(1);
            EventInfo {
                name: if *count == 1 { event.name.clone() } else { format!("{}#{count}", event.name) },
                meaning: event_name::meaning(&event.name, &event.attr).into(),
                pmu: pmu_of(&event.attr, &header.features),
                is_leader: event.group_leader.is_none_or(|leader| leader == index),
                records_switches: event.attr.has(flag::CONTEXT_SWITCH),
            }
        });
        let ids = header.features.cpu_topology.iter().flat_map(|topology| &topology.ids);
        Machine {
            events: events.collect(),
            sockets: ids.map(|id| Some(id.socket).filter(|&socket| socket != u32::MAX)).collect(),
        }
    }

    pub fn socket_of(&self, cpu: u32) -> Option<u32> {
        *self.sockets.get(cpu as usize)?
    }
}

fn pmu_of(attr: &Attr, features: &Features) -> Option<String> {
    let pmu_type = match attr.kind {
        kind::HARDWARE | kind::CACHE => attr.extended_type().unwrap_or(kind::RAW),
        other => other,
    };
    let mapped = features.pmu_mappings.iter().flatten().find(|mapping| mapping.kind == pmu_type);
    let fixed = match pmu_type {
        kind::SOFTWARE => Some("software"),
        kind::TRACEPOINT => Some("tracepoint"),
        kind::BREAKPOINT => Some("breakpoint"),
        _ => None,
    };
    mapped.map(|mapping| mapping.name.as_str()).or(fixed).map(String::from)
}

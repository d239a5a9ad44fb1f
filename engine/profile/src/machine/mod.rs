//! The recorded machine and its events, by the file's own account and never this machine's.
//!
//! | Question | Answer, from the file alone |
//! |---|---|
//! | Is a PMU core? | HYBRID_TOPOLOGY, an extended CPU_PMU_CAPS or an event's extended type names it, or its name is a core driver's. perf lists a `cpu` even on a machine with no PMU |
//! | Which CPUs has it? | Those in HYBRID_TOPOLOGY; all online CPUs if it is the only core PMU; in a pipe from perf, those of its events |
//! | Which PMU counted an event? | PMU_MAPPINGS of the attr's type, or for a hardware or cache event, of the top half of its config |
//! | What can a PMU do? | CPU_PMU_CAPS, plain or extended, and PMU_CAPS or the older HYBRID_CPU_PMU_CAPS. A PMU in several counts once |

mod pmus;

use perfql_perfdata::body::OffCpu;
use perfql_perfdata::{CpuList, Event, Features, Header, event_name};
use rustc_hash::FxHashMap;

pub use self::pmus::PmuInfo;
use self::pmus::Pmus;

pub struct Machine {
    /// In the header's order.
    pub events: Vec<EventInfo>,
    pub pmus: Vec<PmuInfo>,
    /// By number.
    pub cpus: Vec<CpuInfo>,
}

pub struct CpuInfo {
    pub core: Option<u32>,
    pub die: Option<u32>,
    pub socket: Option<u32>,
    pub node: Option<u32>,
    /// Its core PMU, as an index of [`Machine::pmus`].
    pub pmu: Option<usize>,
}

pub struct EventInfo {
    /// As recorded, made unique in the profile.
    pub name: String,
    /// What it measures, without PMU and modifiers.
    pub meaning: String,
    pub pmu: Option<String>,
    /// What a period counts, if that is known.
    pub unit: Option<String>,
    pub is_leader: bool,
}

impl Machine {
    pub fn new(header: &Header) -> Machine {
        let pmus = Pmus::new(header);
        let mut uses: FxHashMap<&str, usize> = FxHashMap::default();
        let events = header.events.iter().enumerate().map(|(index, event)| {
            let count = uses.entry(&event.name).and_modify(|count| *count += 1).or_insert(1);
            let meaning = event_name::meaning(&event.name, &event.attr);
            let (meaning, unit) = match header.conversion() {
                Some(conversion) => (&*event.name, conversion.events.get(index).map_or("", |event| &event.unit)),
                None => (meaning, unit_of(event, meaning)),
            };
            EventInfo {
                name: if *count == 1 { event.name.clone() } else { format!("{}#{count}", event.name) },
                meaning: meaning.into(),
                unit: (!unit.is_empty()).then(|| unit.into()),
                pmu: pmus.name_of(event).map(String::from),
                is_leader: event.group_leader.is_none_or(|leader| leader == index),
            }
        });
        Machine { events: events.collect(), cpus: cpus(&header.features, &pmus.list), pmus: pmus.list }
    }

    #[inline]
    pub fn socket_of(&self, cpu: u32) -> Option<u32> {
        self.cpus.get(cpu as usize)?.socket
    }
}

fn unit_of<'a>(event: &'a Event, meaning: &str) -> &'a str {
    match &event.unit {
        _ if event.attr.is_clock() || event.name == OffCpu::EVENT_NAME => "ns",
        Some(unit) if event.scale.is_none_or(|scale| scale == 1.0) => unit,
        _ if meaning.contains("cycles") => "cycles",
        _ => "events",
    }
}

/// The CPUs that the header counts or names.
fn cpus(features: &Features, pmus: &[PmuInfo]) -> Vec<CpuInfo> {
    let nodes = features.numa_topology.iter().flatten().filter_map(|node| Some((node.node, node.cpus.parse().ok()?)));
    let nodes: Vec<(u32, CpuList)> = nodes.collect();
    let node_of = owners(nodes.iter().map(|(node, cpus)| (*node, cpus)));
    let pmu_of = owners(pmus.iter().enumerate().filter_map(|(index, pmu)| Some((index, pmu.cpus.as_ref()?))));
    let counted = features.cpu_counts.as_ref().map_or(0, |counts| counts.available.min(CpuList::MAX + 1));
    let named = node_of.keys().chain(pmu_of.keys()).map(|cpu| cpu + 1).max().unwrap_or(0);
    let topology = features.cpu_topology.as_ref();
    let known = |id: u32| Some(id).filter(|&id| id != u32::MAX);
    let describe = |cpu: u32| {
        let ids = topology.and_then(|topology| topology.ids.get(cpu as usize));
        CpuInfo {
            core: ids.and_then(|ids| known(ids.core)),
            die: topology.and_then(|topology| known(*topology.die_ids.get(cpu as usize)?)),
            socket: ids.and_then(|ids| known(ids.socket)),
            node: node_of.get(&cpu).copied(),
            pmu: pmu_of.get(&cpu).copied(),
        }
    };
    (0..counted.max(named)).map(describe).collect()
}

/// The owner of each CPU. Sound lists do not overlap, which bounds the work on unsound ones.
fn owners<'a, T: Copy>(lists: impl Iterator<Item = (T, &'a CpuList)>) -> FxHashMap<u32, T> {
    lists.flat_map(|(owner, cpus)| cpus.iter().map(move |cpu| (cpu, owner))).take(CpuList::MAX as usize + 1).collect()
}

//! The recorded PMUs, pieced together from the four features that speak of them.

use perfql_perfdata::attr::kind;
use perfql_perfdata::features::{Capability, CpuPmuCaps, PmuCaps};
use perfql_perfdata::{CpuList, Event, Features, Header};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct PmuInfo {
    pub name: String,
    pub kind: Option<u32>,
    pub is_core: bool,
    /// Recordings tell this of core PMUs alone.
    pub cpus: Option<CpuList>,
    pub caps: Vec<Capability>,
    /// `performance` or `efficiency`, on a hybrid machine whose names tell.
    pub core_type: Option<&'static str>,
}

#[derive(Default)]
pub(super) struct Pmus {
    /// In the header's order, each name once.
    pub list: Vec<PmuInfo>,
    by_name: FxHashMap<String, usize>,
    by_kind: FxHashMap<u32, usize>,
    cores: Vec<usize>,
}

impl Pmus {
    pub fn new(header: &Header) -> Pmus {
        let (features, mut pmus) = (&header.features, Pmus::default());
        for mapping in features.pmu_mappings.iter().flatten() {
            pmus.entry(&mapping.name).kind = Some(mapping.kind);
            pmus.by_kind.entry(mapping.kind).or_insert(pmus.by_name[&mapping.name]);
        }
        for hybrid in features.hybrid_topology.iter().flatten() {
            let pmu = pmus.entry(&hybrid.pmu);
            (pmu.is_core, pmu.cpus) = (true, hybrid.cpus.parse().ok());
        }
        for event in &header.events {
            if let Some(&index) = event.attr.extended_type().and_then(|kind| pmus.by_kind.get(&kind)) {
                pmus.list[index].is_core = true;
            }
        }
        pmus.add_capabilities(features);
        pmus.cores = (0..pmus.list.len()).filter(|&index| pmus.list[index].is_core).collect();
        if let [only] = pmus.cores[..] {
            pmus.list[only].cpus = pmus.list[only].cpus.take().or_else(|| online_cpus(features));
        } else {
            pmus.describe_hybrid_cores(&header.events);
        }
        pmus
    }

    fn entry(&mut self, name: &str) -> &mut PmuInfo {
        let index = *self.by_name.entry(name.into()).or_insert(self.list.len());
        if index == self.list.len() {
            self.list.push(PmuInfo { name: name.into(), is_core: has_core_name(name), ..PmuInfo::default() });
        }
        &mut self.list[index]
    }

    fn add_capabilities(&mut self, features: &Features) {
        let (core_blocks, unnamed) = match &features.cpu_pmu_caps {
            Some(CpuPmuCaps::Extended(blocks)) => (&blocks[..], &[][..]),
            Some(CpuPmuCaps::FirstBlockOnly(first)) if !first.pmu.is_empty() => (std::slice::from_ref(first), &[][..]),
            Some(CpuPmuCaps::Plain(caps) | CpuPmuCaps::FirstBlockOnly(PmuCaps { caps, .. })) => (&[][..], &caps[..]),
            None => (&[][..], &[][..]),
        };
        for block in core_blocks.iter().chain(features.pmu_caps.iter().flatten()).filter(|block| !block.caps.is_empty())
        {
            self.entry(&block.pmu).caps.clone_from(&block.caps);
        }
        for index in core_blocks.iter().filter_map(|block| self.by_name.get(&block.pmu)) {
            self.list[*index].is_core = true;
        }
        if !unnamed.is_empty() {
            // perf writes these for the first core PMU by name, which PMU_CAPS may have listed already.
            let first_core = self.list.iter().filter(|pmu| pmu.is_core).map(|pmu| pmu.name.as_str()).min();
            let name = first_core.filter(|_| !self.by_name.contains_key("cpu")).unwrap_or("cpu").to_owned();
            let owner = self.entry(&name);
            if owner.caps.is_empty() {
                owner.caps = unnamed.to_vec();
            }
        }
    }

    /// A pipe from perf has no HYBRID_TOPOLOGY, but tells the CPUs of each event.
    fn describe_hybrid_cores(&mut self, events: &[Event]) {
        for event in events {
            if let Some(pmu) = self.index_of(event).map(|index| &mut self.list[index]).filter(|pmu| pmu.is_core) {
                let own =
                    event.cpus.as_ref().filter(|_| event.attr.extended_type().is_some() || event.name.contains('/'));
                let valid = |cpus: &Vec<u32>| cpus.iter().copied().filter(|&cpu| cpu <= CpuList::MAX).collect();
                pmu.cpus = pmu.cpus.take().or_else(|| own.map(valid));
            }
        }
        for &index in &self.cores {
            self.list[index].core_type = core_type(&self.list[index].name);
        }
    }

    /// The attr decides. A name such as `cpu_atom/cycles/` only settles what the attr leaves open.
    fn index_of(&self, event: &Event) -> Option<usize> {
        let attr = &event.attr;
        let named = event.name.split_once('/').and_then(|(pmu, _)| self.by_name.get(pmu).copied());
        let of_kind =
            |kind| named.filter(|&index| self.list[index].kind == Some(kind)).or(self.by_kind.get(&kind).copied());
        let only_core = self.cores.first().copied().filter(|_| self.cores.len() == 1);
        match (attr.kind, attr.extended_type()) {
            (_, Some(kind)) => of_kind(kind),
            (kind::HARDWARE | kind::CACHE, None) => {
                named.filter(|&index| self.list[index].is_core).or(only_core).or(of_kind(kind::RAW))
            }
            (kind::RAW, None) => of_kind(kind::RAW).or(only_core),
            (kind::SOFTWARE, None) => named.filter(|&index| self.list[index].kind == Some(kind::SOFTWARE)),
            (kind, None) => of_kind(kind),
        }
    }

    pub fn name_of(&self, event: &Event) -> Option<&str> {
        let fixed = match event.attr.kind {
            kind::SOFTWARE => Some("software"),
            kind::TRACEPOINT => Some("tracepoint"),
            kind::BREAKPOINT => Some("breakpoint"),
            _ => None,
        };
        self.index_of(event).map(|index| self.list[index].name.as_str()).or(fixed)
    }
}

/// A recording does not say which PMUs had a `cpus` file, so the drivers' names stand in for it.
fn has_core_name(name: &str) -> bool {
    let prefixes = ["armv6_", "armv7_", "armv8_", "armv9_", "ARMv", "apple_"];
    matches!(name, "cpu" | "cpum_cf" | "cpu_core" | "cpu_atom" | "cpu_lowpower")
        || prefixes.iter().any(|prefix| name.starts_with(prefix))
}

fn core_type(name: &str) -> Option<&'static str> {
    match name.trim_end_matches("_pmu").rsplit('_').next()? {
        "atom" | "lowpower" | "icestorm" | "blizzard" | "nano" => Some("efficiency"),
        "a5" | "a7" | "a32" | "a34" | "a35" | "a53" | "a55" | "a320" | "a510" | "a520" => Some("efficiency"),
        "core" | "firestorm" | "avalanche" => Some("performance"),
        _ => (name.contains("_cortex_") || name.contains("_c1_")).then_some("performance"),
    }
}

fn online_cpus(features: &Features) -> Option<CpuList> {
    let by_socket = features.cpu_topology.as_ref().map(|topology| topology.sockets.join(","));
    by_socket.and_then(|lists| lists.parse().ok()).filter(|cpus: &CpuList| !cpus.is_empty()).or_else(|| {
        let counts = features.cpu_counts.as_ref()?;
        (counts.online == counts.available && counts.online <= CpuList::MAX).then(|| (0..counts.online).collect())
    })
}

//! PMU_MAPPINGS, CPU_PMU_CAPS, HYBRID_TOPOLOGY and PMU_CAPS.

use perfql_perfdata::Features;
use perfql_perfdata::features::{Capability, CpuPmuCaps, HybridPmu, PmuCaps, PmuMapping};

use crate::pmu::{Pmu, PmuTree, Scan};

/// The name that perf gives the core PMU, even on a machine that has none.
const DEFAULT_CORE: &str = "cpu";

pub(super) fn describe(tree: &PmuTree, features: &mut Features) {
    let cores = tree.scan(&Scan::Core);
    let mut others = tree.scan(&Scan::Full);
    others.retain(|pmu| cores.iter().all(|core| core.name != pmu.name));

    let mapping = |pmu: &Pmu| PmuMapping { kind: pmu.kind, name: pmu.name.clone() };
    features.pmu_mappings = Some(cores.iter().chain(&others).map(mapping).collect());

    let core_cpus = |pmu: &Pmu| HybridPmu { pmu: pmu.name.clone(), cpus: pmu.cpus().unwrap_or_default().to_string() };
    features.hybrid_topology = (cores.len() > 1).then(|| cores.iter().map(core_cpus).collect());

    // Released perf reads only the first block of CPU_PMU_CAPS, so PMU_CAPS repeats the core PMUs.
    let mut core_caps: Vec<_> = cores.iter().map(capabilities).collect();
    let all_caps = core_caps.iter().cloned().chain(others.iter().map(capabilities));
    features.pmu_caps = Some(all_caps.filter(|block| block.pmu != DEFAULT_CORE && !block.caps.is_empty()).collect());
    if core_caps.is_empty() {
        core_caps.push(PmuCaps { pmu: DEFAULT_CORE.into(), caps: Vec::new() });
    }
    features.cpu_pmu_caps = Some(CpuPmuCaps::Extended(core_caps));
}

fn capabilities(pmu: &Pmu) -> PmuCaps {
    let caps = pmu.cap_names().into_iter().filter_map(|name| Some(Capability { value: pmu.cap(&name)?, name }));
    PmuCaps { caps: caps.collect(), pmu: pmu.name.clone() }
}

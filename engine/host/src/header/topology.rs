//! NRCPUS, CPU_TOPOLOGY, NUMA_TOPOLOGY, CACHE and CLN_SIZE.

use std::collections::HashSet;
use std::str::FromStr;

use perfql_perfdata::features::{Cache, Caches, CoreAndSocket, CpuCounts, CpuTopology, NumaNode};
use perfql_perfdata::{CpuList, Features};

use super::kib;
use crate::sysfs::Sysfs;

pub(super) fn describe(sysfs: &Sysfs, features: &mut Features) {
    let online = sysfs.online_cpus();
    let present: CpuList = sysfs.value("devices/system/cpu/present").unwrap_or_default();
    let available = present.iter().chain(online.iter()).max().map_or(0, |last| last + 1);
    let caches = caches(sysfs, &online);
    features.cpu_counts = Some(CpuCounts { available, online: online.iter().count() as u32 });
    features.cpu_topology = cpu_topology(sysfs, &online, available);
    features.numa_topology = numa_nodes(sysfs);
    features.cache_line_size = caches.first().map(|cache| cache.line_size);
    features.caches = (!caches.is_empty()).then_some(Caches { version: 1, caches });
}

fn of_cpu<T: FromStr>(sysfs: &Sysfs, cpu: u32, file: &str) -> Option<T> {
    sysfs.value(&format!("devices/system/cpu/cpu{cpu}/{file}"))
}

fn cpu_topology(sysfs: &Sysfs, online: &CpuList, available: u32) -> Option<CpuTopology> {
    let distinct = |file: &str| {
        let mut seen = HashSet::new();
        let lists = online.iter().filter_map(|cpu| of_cpu::<String>(sysfs, cpu, &format!("topology/{file}")));
        Vec::from_iter(lists.filter(|list| seen.insert(list.clone())))
    };
    let id = |cpu, file: &str| of_cpu(sysfs, cpu, &format!("topology/{file}")).unwrap_or(u32::MAX);
    let core_and_socket = |cpu| CoreAndSocket { core: id(cpu, "core_id"), socket: id(cpu, "physical_package_id") };
    let dies = distinct("die_cpus_list");
    let topology = CpuTopology {
        sockets: distinct("core_siblings_list"),
        cores: distinct("thread_siblings_list"),
        ids: (0..available).map(core_and_socket).collect(),
        die_ids: if dies.is_empty() { Vec::new() } else { (0..available).map(|cpu| id(cpu, "die_id")).collect() },
        dies,
    };
    (!topology.sockets.is_empty()).then_some(topology)
}

fn numa_nodes(sysfs: &Sysfs) -> Option<Vec<NumaNode>> {
    let describe = |node| {
        let file = |name: &str| sysfs.value::<String>(&format!("devices/system/node/node{node}/{name}"));
        let meminfo = file("meminfo")?;
        let size = |key: &str| kib(&meminfo, &format!("Node {node} {key}"));
        Some(NumaNode { node, total_kib: size("MemTotal")?, free_kib: size("MemFree")?, cpus: file("cpulist")? })
    };
    Some(sysfs.value::<CpuList>("devices/system/node/online")?.iter().filter_map(describe).collect())
}

/// The distinct CPU caches, sorted by level.
fn caches(sysfs: &Sysfs, online: &CpuList) -> Vec<Cache> {
    let mut seen = HashSet::new();
    let mut caches = Vec::new();
    for cpu in online.iter() {
        for index in 0.. {
            let text = |file: &str| of_cpu::<String>(sysfs, cpu, &format!("cache/index{index}/{file}"));
            let number = |file| text(file).and_then(|text| text.parse().ok()).unwrap_or(0);
            let (Some(kind), Some(cpus)) = (text("type"), text("shared_cpu_list")) else { break };
            let level = number("level");
            if let Some(size) = seen.insert((level, kind.clone(), cpus.clone())).then(|| text("size")).flatten() {
                let [line_size, sets, ways] =
                    ["coherency_line_size", "number_of_sets", "ways_of_associativity"].map(number);
                caches.push(Cache { level, line_size, sets, ways, kind, size, cpus });
            }
        }
    }
    caches.sort_by_key(|cache| cache.level);
    caches
}

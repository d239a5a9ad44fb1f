//! `cpus`, `numa_nodes` and `caches`: the recorded machine's topology.

use datafusion::common::Result;
use perfql_perfdata::features::{Cache, NumaNode};

use super::pmus::CORE_TYPE;
use crate::scan::{Columns, Reach, Scan, Sink, Table};
use perfql_profile::machine::{CpuInfo, PmuInfo};

pub(super) struct Cpus;

pub(super) struct CpuRow<'a> {
    number: usize,
    cpu: &'a CpuInfo,
    pmu: Option<&'a PmuInfo>,
}

impl Table for Cpus {
    const NAME: &'static str = "cpus";
    const DESCRIPTION: &'static str = "One row for each CPU of the recorded machine. Old recordings lack the ids.";
    const REACH: Reach = Reach::Header;

    type Row<'a> = CpuRow<'a>;

    fn columns<'a>(columns: &mut Columns<'a, CpuRow<'a>>) {
        columns
            .add("cpu", "Its number, as in samples.", |row| row.number)
            .add("core", "The id of its core, within the socket.", |row| row.cpu.core)
            .add("die", "The id of its die.", |row| row.cpu.die)
            .add("socket", "The id of its socket.", |row| row.cpu.socket)
            .add("node", "Its NUMA node.", |row| row.cpu.node)
            .add("pmu", "Its core PMU.", |row| Some(row.pmu?.name.as_str()))
            .add("core_type", CORE_TYPE, |row| row.pmu?.core_type);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, CpuRow<'a>>) -> Result<()> {
        let machine = &scan.profile.machine;
        let cpus = machine.cpus.iter().enumerate();
        out.extend(cpus.map(|(number, cpu)| CpuRow { number, cpu, pmu: cpu.pmu.map(|index| &machine.pmus[index]) }))
    }
}

pub(super) struct NumaNodes;

impl Table for NumaNodes {
    const NAME: &'static str = "numa_nodes";
    const DESCRIPTION: &'static str = "One row for each NUMA node of the recorded machine.";
    const REACH: Reach = Reach::Header;

    type Row<'a> = &'a NumaNode;

    fn columns<'a>(columns: &mut Columns<'a, &'a NumaNode>) {
        columns
            .add("node", "Its number.", |node| node.node)
            .add("cpus", "Its CPUs, as a list such as 0-3,8.", |node| node.cpus.as_str())
            .add("total_kib", "Its memory, in KiB.", |node| node.total_kib)
            .add("free_kib", "How much of that was free.", |node| node.free_kib);
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, &'a NumaNode>) -> Result<()> {
        out.extend(scan.profile.features().numa_topology.iter().flatten())
    }
}

pub(super) struct Caches;

impl Table for Caches {
    const NAME: &'static str = "caches";
    const DESCRIPTION: &'static str = "One row for each CPU cache of the recorded machine.";
    const REACH: Reach = Reach::Header;

    type Row<'a> = &'a Cache;

    fn columns<'a>(columns: &mut Columns<'a, &'a Cache>) {
        let known = |number: u32| Some(number).filter(|&number| number != 0);
        columns
            .add("level", "1 is closest to the core.", |cache| cache.level)
            .add("type", "Data, Instruction or Unified.", |cache| cache.kind.as_str())
            .add("size_kib", "Its size, in KiB.", |cache| cache.size.strip_suffix('K')?.parse::<u32>().ok())
            .add("cpus", "The CPUs that share it, as a list such as 0-3,8.", |cache| cache.cpus.as_str())
            .add("line_size", "Bytes in a line.", move |cache| known(cache.line_size))
            .add("sets", "How many sets it has.", move |cache| known(cache.sets))
            .add("ways", "Its associativity.", move |cache| known(cache.ways));
    }

    fn rows<'a>(scan: &'a Scan<'a>, out: &mut Sink<'a, '_, &'a Cache>) -> Result<()> {
        out.extend(scan.profile.features().caches.iter().flat_map(|caches| &caches.caches))
    }
}

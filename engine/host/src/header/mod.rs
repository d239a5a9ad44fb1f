//! The header features that describe this machine.

mod pmus;
mod topology;

use std::fs;

use perfql_perfdata::Features;
use perfql_perfdata::features::ElfMachine;

use crate::pmu::PmuTree;

/// The header features for the host, its topology and its PMUs. Any that cannot be read are left out.
pub fn describe_machine(tree: &PmuTree) -> Features {
    let system = rustix::system::uname();
    let cpu_info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let mut features = Features {
        hostname: Some(system.nodename().to_string_lossy().into()),
        os_release: Some(system.release().to_string_lossy().into()),
        arch: Some(system.machine().to_string_lossy().into()),
        version: Some(format!("perfql {}", env!("CARGO_PKG_VERSION"))),
        cpu_desc: ["model name", "cpu"].iter().find_map(|key| field(&cpu_info, key)).map(String::from),
        cpu_id: x86_cpu_id(&cpu_info)
            .or_else(|| tree.sysfs().value("devices/system/cpu/cpu0/regs/identification/midr_el1")),
        total_mem: kib(&fs::read_to_string("/proc/meminfo").unwrap_or_default(), "MemTotal"),
        elf_machine: elf_machine().map(|machine| ElfMachine { machine: machine.into(), flags: 0 }),
        ..Features::default()
    };
    topology::describe(tree.sysfs(), &mut features);
    pmus::describe(tree, &mut features);
    features
}

/// The value of the first line of the form `key: value`.
pub(crate) fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

fn kib(meminfo: &str, key: &str) -> Option<u64> {
    field(meminfo, key)?.strip_suffix(" kB")?.parse().ok()
}

fn x86_cpu_id(cpu_info: &str) -> Option<String> {
    let parts = ["vendor_id", "cpu family", "model", "stepping"].iter().map(|key| field(cpu_info, key));
    Some(parts.collect::<Option<Vec<_>>>()?.join(","))
}

fn elf_machine() -> Option<u16> {
    use object::elf::{EM_386, EM_AARCH64, EM_LOONGARCH, EM_PPC64, EM_RISCV, EM_S390, EM_X86_64};
    match std::env::consts::ARCH {
        "x86_64" => Some(EM_X86_64),
        "x86" => Some(EM_386),
        "aarch64" => Some(EM_AARCH64),
        "riscv64" => Some(EM_RISCV),
        "powerpc64" => Some(EM_PPC64),
        "loongarch64" => Some(EM_LOONGARCH),
        "s390x" => Some(EM_S390),
        _ => None,
    }
}

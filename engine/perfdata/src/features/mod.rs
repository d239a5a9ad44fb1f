//! Header features: what the recorder wrote down about the machine and the run.

mod codec;
mod command_lines;
mod conversion;
mod packing;
mod sections;
mod simpleperf;
mod values;

use std::fmt;

use codec::Field;
pub use command_lines::{Arguments, CommandLine, CommandLines};
pub use conversion::{ConversionWarning, ConvertedEvent, ConvertedFrom, ConvertedObject, Tag, Unpadded};
pub use packing::{KeptNames, PackedFrom};
pub use sections::*;
pub use simpleperf::{FileSymbol, OldSymbolFile, SymbolFile};
pub use values::Value;

use crate::bytes::{Encoder, Endian, Reader};

/// A feature's number. The set is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Feature(pub u32);

impl Feature {
    /// A file's header has a bit for each number below this.
    pub const LIMIT: u32 = 256;
}

macro_rules! features {
    ($($(#[$doc:meta])* $number:literal $name:ident $field:ident: $type:ty,)*) => {
        impl Feature {
            $(pub const $name: Feature = Feature($number);)*

            pub fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($number => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        }

        /// The known features. One that is absent or unreadable is `None`.
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Features { $($(#[$doc])* pub $field: Option<$type>,)* }

        impl Features {
            /// Reads one section and ignores unknown ones. The error says what is wrong with it.
            pub fn read_section(&mut self, feature: Feature, mut reader: Reader) -> Result<(), &'static str> {
                if has_unknown_layout(feature, reader) {
                    return Err("has an unknown version and is left out");
                }
                match feature.0 {
                    $($number => {
                        let value = <$type>::read_section(&mut reader, self).ok_or("is malformed and is left out")?;
                        let fault = value.fault();
                        self.$field = Some(value);
                        fault.map_or(Ok(()), Err)
                    })*
                    _ => Ok(()),
                }
            }

            /// What a feature says, as text. `None` if it is absent.
            pub fn values(&self, feature: Feature) -> Option<Vec<Value>> {
                match feature.0 {
                    $($number => self.$field.as_ref().map(values::flatten),)*
                    _ => None,
                }
            }

            pub fn remove(&mut self, feature: Feature) {
                match feature.0 {
                    $($number => self.$field = None,)*
                    _ => {}
                }
            }

            /// The section of each feature that is present, by rising number.
            pub fn sections(&self, endian: Endian) -> Vec<(Feature, Vec<u8>)> {
                let mut sections = Vec::new();
                $(if let Some(value) = &self.$field {
                    let mut out = Encoder::new(endian);
                    value.write(&mut out);
                    sections.push((Feature($number), out.into_bytes()));
                })*
                sections
            }
        }
    };
}

features! {
    1 TRACING_DATA tracing_data: RawSection,
    2 BUILD_ID build_ids: ToEnd<BuildId>,
    3 HOSTNAME hostname: String,
    4 OSRELEASE os_release: String,
    5 VERSION version: String,
    6 ARCH arch: String,
    7 NRCPUS cpu_counts: CpuCounts,
    8 CPUDESC cpu_desc: String,
    9 CPUID cpu_id: String,
    /// In KiB.
    10 TOTAL_MEM total_mem: u64,
    11 CMDLINE cmdline: Vec<String>,
    12 EVENT_DESC event_desc: EventDescs,
    13 CPU_TOPOLOGY cpu_topology: CpuTopology,
    14 NUMA_TOPOLOGY numa_topology: Vec<NumaNode>,
    15 BRANCH_STACK branch_stack: (),
    16 PMU_MAPPINGS pmu_mappings: Vec<PmuMapping>,
    17 GROUP_DESC group_desc: Vec<Group>,
    18 AUXTRACE auxtrace: LongList<FileRange>,
    19 STAT stat: (),
    20 CACHE caches: Caches,
    21 SAMPLE_TIME sample_time: SampleTime,
    22 MEM_TOPOLOGY mem_topology: MemTopology,
    /// The clock's resolution in nanoseconds, despite the name.
    23 CLOCKID clock_resolution: u64,
    24 DIR_FORMAT dir_format: u64,
    25 BPF_PROG_INFO bpf_programs: Vec<BpfProgram>,
    26 BPF_BTF bpf_btf: Vec<BpfBtf>,
    27 COMPRESSED compression: Compression,
    28 CPU_PMU_CAPS cpu_pmu_caps: CpuPmuCaps,
    29 CLOCK_DATA clock_data: ClockData,
    30 HYBRID_TOPOLOGY hybrid_topology: Vec<HybridPmu>,
    31 PMU_CAPS pmu_caps: Vec<PmuCaps>,
    32 CPU_DOMAIN_INFO cpu_domains: CpuDomains,
    33 E_MACHINE elf_machine: ElfMachine,
    34 CLN_SIZE cache_line_size: u32,
    /// These two are simpleperf's.
    128 FILE old_symbol_files: ToEnd<OldSymbolFile>,
    132 FILE2 symbol_files: ToEnd<SymbolFile>,
    /// From here on they are perfql's own, which perf does not see.
    213 COMMAND_LINES command_lines: CommandLines,
    214 KEPT_NAMES kept_names: KeptNames,
    215 PACKED_FROM packed_from: PackedFrom,
    216 LABELS labels: Labels,
    /// The CRC-32 of a packed file's data section.
    217 RECORDS_CHECKSUM records_checksum: u32,
    /// When sampling was on, if `-D` or `--control` left some of the run out.
    218 SAMPLED_TIMES sampled_times: Vec<SampleTime>,
    /// The nanoseconds that a cgroup's CPU quota held the recorded tasks back, added up over the CPUs.
    219 CPU_THROTTLED cpu_throttled: u64,
    220 CONVERTED_FROM converted_from: ConvertedFrom,
}

/// Some sections start with the version of their layout.
fn has_unknown_layout(feature: Feature, mut reader: Reader) -> bool {
    match feature {
        Feature::CACHE | Feature::CLOCK_DATA | Feature::PACKED_FROM | Feature::LABELS | Feature::CONVERTED_FROM => {
            reader.u32().is_some_and(|version| version != 1)
        }
        Feature::COMMAND_LINES | Feature::KEPT_NAMES => reader.u32().is_some_and(|version| !matches!(version, 1 | 2)),
        Feature::MEM_TOPOLOGY => reader.u64().is_some_and(|version| version != 1),
        _ => false,
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.name() {
            Some(name) => out.write_str(name),
            None => write!(out, "FEATURE_{}", self.0),
        }
    }
}

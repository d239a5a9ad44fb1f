//! Writing a header and reading it gives it back.

use std::io::Cursor;

use perfql_perfdata::features::*;
use perfql_perfdata::{Attr, Endian, Event, FileWriter, FlawKind, Mode, PerfFile, Reader, pipe_preamble};
use proptest::collection::vec;
use proptest::option::of as maybe;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

/// Builds random sections. Lengths cluster around the multiples of 8 and 64 that texts are padded to.
struct Maker(StdRng);

impl Maker {
    fn u32(&mut self) -> u32 {
        self.0.random::<u32>() >> self.0.random_range(0..32)
    }

    fn u64(&mut self) -> u64 {
        self.0.random::<u64>() >> self.0.random_range(0..64)
    }

    fn text(&mut self) -> String {
        let length = [0, 1, 3, 7, 8, 62, 63, 64, 65, 128][self.0.random_range(0..10)];
        (0..length).map(|_| ['a', 'b', 'c', '0', ' ', '\n', '-', 'é'][self.0.random_range(0..8)]).collect()
    }

    fn exactly<T>(&mut self, count: usize, mut item: impl FnMut(&mut Maker) -> T) -> Vec<T> {
        (0..count).map(|_| item(self)).collect()
    }

    fn list<T>(&mut self, least: usize, item: impl FnMut(&mut Maker) -> T) -> Vec<T> {
        let count = self.0.random_range(least..5);
        self.exactly(count, item)
    }

    fn bytes(&mut self, count: std::ops::Range<usize>) -> Vec<u8> {
        let count = self.0.random_range(count);
        self.exactly(count, |m| m.0.random())
    }

    fn caps(&mut self) -> PmuCaps {
        PmuCaps { caps: self.list(0, |m| Capability { name: m.text(), value: m.text() }), pmu: self.text() }
    }

    fn events(&mut self) -> Vec<Event> {
        let mut next_id = 1..;
        self.list(1, |m| {
            let (kind, config, period, flags, config1) = (m.u32(), m.u64(), m.u64(), m.0.random(), m.u64());
            let attr = Attr { kind, size: 136, config, period, flags, config1, config3: m.u64(), ..Attr::default() };
            let ids = m.list(0, |_| next_id.next().unwrap());
            Event { attr, ids, name: format!("e{}", m.text()), ..Event::default() }
        })
    }

    /// Older layouts stop before the ids, or before the dies.
    fn topology(&mut self, cpus: usize) -> CpuTopology {
        let (sockets, cores) = (self.list(0, Maker::text), self.list(0, Maker::text));
        let mut topology = CpuTopology { sockets, cores, ..CpuTopology::default() };
        let age = self.0.random_range(0..3);
        if age < 2 {
            topology.ids = self.exactly(cpus, |m| CoreAndSocket { core: m.u32(), socket: m.u32() });
        }
        if age < 1 {
            (topology.dies, topology.die_ids) = (self.list(1, Maker::text), self.exactly(cpus, Maker::u32));
        }
        topology
    }

    fn domains(&mut self) -> CpuDomains {
        let schedstat_version = self.0.random_range(15..19);
        let domain = |m: &mut Maker| Domain {
            domain: m.u32(),
            name: (schedstat_version >= 17).then(|| m.text()),
            mask: m.text(),
            cpus: m.text(),
        };
        CpuDomains { schedstat_version, max_domains: self.u32(), cpus: self.list(0, |m| (m.u32(), m.list(0, domain))) }
    }

    /// Every field is named, so a new feature cannot be forgotten here.
    fn features(&mut self, events: &[Event], endian: Endian) -> Features {
        let m = self;
        let cpus = m.0.random_range(1..6);
        let build_id =
            |m: &mut Maker| BuildId { mode: Mode::User, pid: m.0.random(), id: m.bytes(0..21), path: m.text().into() };
        let cache = |m: &mut Maker| {
            let [level, line_size, sets, ways] = [(); 4].map(|()| m.u32());
            Cache { level, line_size, sets, ways, kind: m.text(), size: m.text(), cpus: m.text() }
        };
        let memory = |m: &mut Maker| {
            let bits = m.0.random_range(0..200u64);
            let words = m.exactly(bits.div_ceil(64) as usize, Maker::u64);
            MemNode { node: m.u64(), size: m.u64(), blocks: Bitmap { bits, words } }
        };
        Features {
            // A pipe pads it, and only its own content tells where it ends.
            tracing_data: Some(RawSection(m.bytes(64..65))),
            build_ids: Some(ToEnd(m.list(1, build_id))),
            hostname: Some(m.text()),
            os_release: Some(m.text()),
            version: Some(m.text()),
            arch: Some(m.text()),
            cpu_counts: Some(CpuCounts { available: cpus as u32, online: m.u32() }),
            cpu_desc: Some(m.text()),
            cpu_id: Some(m.text()),
            total_mem: Some(m.u64()),
            cmdline: Some(m.list(0, Maker::text)),
            event_desc: Some(EventDescs::of(events)),
            cpu_topology: Some(m.topology(cpus)),
            numa_topology: Some(m.list(0, |m| NumaNode {
                node: m.u32(),
                total_kib: m.u64(),
                free_kib: m.u64(),
                cpus: m.text(),
            })),
            branch_stack: Some(()),
            pmu_mappings: Some(m.list(0, |m| PmuMapping { kind: m.u32(), name: m.text() })),
            group_desc: Some(m.list(0, |m| Group { name: m.text(), leader: m.u32(), members: m.u32() })),
            auxtrace: Some(LongList(m.list(0, |m| FileRange { offset: m.u64(), size: m.u64() }))),
            stat: Some(()),
            caches: Some(Caches { version: 1, caches: m.list(0, cache) }),
            sample_time: Some(SampleTime { first: m.u64(), last: m.u64() }),
            mem_topology: Some(MemTopology { version: 1, block_size: m.u64(), nodes: LongList(m.list(0, memory)) }),
            clock_resolution: Some(m.u64()),
            dir_format: Some(1),
            bpf_programs: Some(m.list(0, |m| BpfProgram {
                endian,
                arrays: m.u64(),
                info: m.bytes(0..240),
                data: m.bytes(0..40),
            })),
            bpf_btf: Some(m.list(0, |m| BpfBtf { id: m.u32(), data: m.bytes(0..40) })),
            compression: Some(Compression {
                version: m.u32(),
                method: m.u32(),
                level: m.u32(),
                ratio: m.u32(),
                buffer_size: m.u32(),
            }),
            cpu_pmu_caps: Some(if m.0.random() {
                CpuPmuCaps::Plain(m.caps().caps)
            } else {
                CpuPmuCaps::Extended(m.list(1, Maker::caps))
            }),
            clock_data: Some(ClockData { version: 1, clockid: m.u32(), wall: m.u64(), clock: m.u64() }),
            hybrid_topology: Some(m.list(0, |m| HybridPmu { pmu: m.text(), cpus: m.text() })),
            pmu_caps: Some(m.list(0, Maker::caps)),
            cpu_domains: Some(m.domains()),
            elf_machine: Some(ElfMachine { machine: m.u32(), flags: m.u32() }),
            cache_line_size: Some(m.u32()),
            old_symbol_files: None,
            symbol_files: None,
            kept_names: Some(KeptNames(vec![1, 2, 3])),
            labels: Some(Labels { version: 1, labels: vec![Label { key: "host".into(), value: "a=b".into() }] }),
            records_checksum: Some(m.u32()),
            sampled_times: Some(m.list(0, |m| SampleTime { first: m.u64(), last: m.u64() })),
            converted_from: Some(ConvertedFrom {
                version: 1,
                format: "pprof".into(),
                tag_texts: vec![Unpadded("key".into())],
                tags: vec![vec![], vec![Tag { key: 0, value: 0 }]],
                ..ConvertedFrom::default()
            }),
            cpu_throttled: Some(m.u64()),
            packed_from: Some(PackedFrom { version: 1, flaws: Vec::new(), event_updates: Vec::new() }),
            command_lines: Some(CommandLines {
                kept: [None, Some(Arguments::Admitted), Some(Arguments::All)][m.u32() as usize % 3],
                lines: m.list(0, |m| CommandLine { pid: m.u32(), time: m.u64(), text: m.text() }),
            }),
        }
    }
}

/// A random header, without the features whose bits are set in `absent`.
fn header(seed: u64, absent: u64, endian: Endian) -> (Vec<Event>, Features) {
    let mut maker = Maker(StdRng::seed_from_u64(seed));
    let events = maker.events();
    let mut features = maker.features(&events, endian);
    // Readers need the host name to know the bitmap's word size, and the CPU count to read the topology.
    let needed = [Feature::HOSTNAME, Feature::NRCPUS, Feature::EVENT_DESC];
    let absent = (0..64).filter(|bit| absent >> bit & 1 == 1).map(Feature);
    absent.filter(|feature| !needed.contains(feature)).for_each(|feature| features.remove(feature));
    (events, features)
}

fn endians() -> impl Strategy<Value = Endian> {
    prop_oneof![Just(Endian::Little), Just(Endian::Big)]
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_header_comes_back_from_a_file_and_a_pipe(seed: u64, absent in maybe(any::<u64>()), endian in endians()) {
        let (events, features) = header(seed, absent.unwrap_or(0), endian);
        let file = FileWriter::new(Cursor::new(Vec::new()), endian, &events).unwrap().finish(&features).unwrap();
        for bytes in [file.into_inner(), pipe_preamble(endian, &events, &features)] {
            let read = PerfFile::from_reader(&bytes[..], "header".as_ref()).unwrap();
            let identity = |event: &Event| (event.attr.clone(), event.ids.clone(), event.name.clone());
            prop_assert_eq!(&read.header().features, &features);
            prop_assert!(read.header().events.iter().map(identity).eq(events.iter().map(identity)));
            // The random tracing data holds no formats.
            let is_expected = |flaw: &perfql_perfdata::Flaw| flaw.kind == FlawKind::BadFeature && flaw.message.contains("TRACING_DATA");
            prop_assert!(read.header().flaws.iter().all(is_expected));
        }
    }

    #[test]
    fn a_damaged_section_changes_no_other_feature(seed: u64, damage in vec(any::<(usize, u8)>(), 1..4), cut in maybe(any::<usize>())) {
        let (_, whole) = header(seed, 0, Endian::Little);
        for (feature, mut section) in whole.sections(Endian::Little).into_iter().filter(|(_, section)| !section.is_empty()) {
            let size = section.len();
            damage.iter().for_each(|&(at, byte)| section[at % size] = byte);
            section.truncate(cut.map_or(size, |cut| cut % size));
            let (mut read, mut others) = (whole.clone(), whole.clone());
            read.remove(feature);
            let outcome = read.read_section(feature, Reader::new(&section, Endian::Little));
            prop_assert!(outcome.is_err() || read.values(feature).is_some());
            read.remove(feature);
            others.remove(feature);
            prop_assert_eq!(read, others);
        }
    }
}

#[test]
fn capability_sections_have_the_sizes_that_perf_gives_them() {
    let caps = Vec::from_iter(["a", "b", "c"].map(|name| Capability { name: name.into(), value: "1".into() }));
    let pmus = |count| vec![PmuCaps { caps: caps.clone(), pmu: "cpu_core".into() }; count];
    let sizes = |cpu_pmu_caps, pmu_caps| {
        let features = Features { cpu_pmu_caps: Some(cpu_pmu_caps), pmu_caps: Some(pmu_caps), ..Features::default() };
        Vec::from_iter(features.sections(Endian::Little).iter().map(|(_, section)| section.len()))
    };
    assert_eq!(sizes(CpuPmuCaps::Plain(caps.clone()), pmus(1)), [412, 484]);
    assert_eq!(sizes(CpuPmuCaps::Extended(pmus(1)), pmus(2)), [484, 964]);
    assert_eq!(sizes(CpuPmuCaps::Extended(pmus(2)), pmus(0)), [968, 4]);
}

#[test]
fn an_extended_section_whose_count_does_not_fall_keeps_its_first_block() {
    let block =
        |pmu: &str| PmuCaps { caps: vec![Capability { name: "branches".into(), value: "32".into() }], pmu: pmu.into() };
    let mut features = Features {
        cpu_pmu_caps: Some(CpuPmuCaps::Extended(vec![block("big"), block("little")])),
        ..Features::default()
    };
    let (feature, mut section) = features.sections(Endian::Little).remove(0);
    let last_count = section.len() - 4;
    section[last_count] = 1;
    assert!(features.read_section(feature, Reader::new(&section, Endian::Little)).is_err());
    assert_eq!(features.cpu_pmu_caps, Some(CpuPmuCaps::FirstBlockOnly(block("big"))));
}

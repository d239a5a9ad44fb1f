//! The layout of each feature's section. Lists of CPUs stay text, as they were written.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::Features;
use super::codec::{Field, read_many, sequences, write_many};
use crate::attr::{Attr, MIN_SIZE};
use crate::bytes::{Encoder, Endian, Reader};
use crate::record::{Mode, Record, RecordKind, misc};

sequences! {
    CpuCounts { available: u32, online: u32 }
    CoreAndSocket { core: u32, socket: u32 }
    NumaNode { node: u32, total_kib: u64, free_kib: u64, cpus: String }
    PmuMapping { kind: u32, name: String }
    /// Members are consecutive events, from the leader on.
    Group { name: String, leader: u32, members: u32 }
    FileRange { offset: u64, size: u64 }
    Caches { version: u32, caches: Vec<Cache> }
    Cache { level: u32, line_size: u32, sets: u32, ways: u32, kind: String, size: String, cpus: String }
    /// Both are 0 if the recorder did not look.
    SampleTime { first: u64, last: u64 }
    MemTopology { version: u64, block_size: u64, nodes: LongList<MemNode> }
    MemNode { node: u64, size: u64, blocks: Bitmap }
    BpfBtf { id: u32, data: Vec<u8> }
    Compression { version: u32, method: u32, level: u32, ratio: u32, buffer_size: u32 }
    Capability { name: String, value: String }
    PmuCaps { caps: Vec<Capability>, pmu: String }
    /// The wall clock and the samples' clock at one instant, in nanoseconds.
    ClockData { version: u32, clockid: u32, wall: u64, clock: u64 }
    HybridPmu { pmu: String, cpus: String }
    ElfMachine { machine: u32, flags: u32 }
    Labels { version: u32, labels: Vec<Label> }
    /// What `perfql record --label` was given.
    Label { key: String, value: String }
}

/// A section kept as bytes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RawSection(pub Vec<u8>);

impl Field for RawSection {
    fn read(reader: &mut Reader) -> Option<Self> {
        Some(RawSection(reader.rest().to_vec()))
    }

    fn write(&self, out: &mut Encoder) {
        out.bytes(&self.0);
    }
}

/// A list with a 64-bit count.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LongList<T>(pub Vec<T>);

impl<T: Field> Field for LongList<T> {
    fn read(reader: &mut Reader) -> Option<Self> {
        let count = reader.u64()?;
        read_many(reader, count).map(LongList)
    }

    fn write(&self, out: &mut Encoder) {
        write_many(&self.0, out.u64(self.0.len() as u64));
    }
}

/// A list that fills its section.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToEnd<T>(pub Vec<T>);

/// Fewer bytes than this at a section's end are padding.
const PADDING: usize = 8;

impl<T: Field> Field for ToEnd<T> {
    fn read(reader: &mut Reader) -> Option<Self> {
        std::iter::from_fn(|| (reader.rest().len() >= PADDING).then(|| T::read(reader)))
            .collect::<Option<_>>()
            .map(ToEnd)
    }

    fn write(&self, out: &mut Encoder) {
        write_many(&self.0, out);
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bitmap {
    pub bits: u64,
    pub words: Vec<u64>,
}

impl Field for Bitmap {
    fn read(reader: &mut Reader) -> Option<Self> {
        let bits = reader.u64()?;
        Some(Bitmap { bits, words: read_many(reader, bits.div_ceil(64))? })
    }

    fn write(&self, out: &mut Encoder) {
        out.u64(self.bits).words(&self.words);
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BuildId {
    pub mode: Mode,
    /// -1 for the host, else the process of a guest machine.
    pub pid: i32,
    /// Old recordings pad a shorter id to 20 bytes with zeros.
    pub id: Vec<u8>,
    pub path: PathBuf,
}

impl BuildId {
    /// From a HEADER_BUILD_ID record, or an entry of the feature.
    pub fn from_record(record: &Record) -> Option<BuildId> {
        let mut reader = record.reader();
        let (pid, id, size) = (reader.i32()?, reader.bytes(20)?, reader.bytes(4)?[0]);
        let id = if record.misc & misc::BUILD_ID_SIZE != 0 { id.get(..size.into())? } else { id };
        Some(BuildId { mode: record.mode(), pid, id: id.to_vec(), path: OsStr::from_bytes(reader.cstr()).into() })
    }
}

impl Field for BuildId {
    fn read(reader: &mut Reader) -> Option<Self> {
        let record = Record::at(reader.rest(), 0, reader.endian())?;
        reader.bytes(record.size())?;
        BuildId::from_record(&record)
    }

    fn write(&self, out: &mut Encoder) {
        let path = self.path.as_os_str().as_bytes();
        out.record(RecordKind::HEADER_BUILD_ID, self.mode as u16 | misc::BUILD_ID_SIZE, |body| {
            body.i32(self.pid).padded(&self.id, 20).padded(&[self.id.len().min(20) as u8], 4);
            // The spare 4 bytes make the record a multiple of 8, as a pipe needs.
            body.cstr8(path).u32(0);
        });
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EventDesc {
    pub attr: Attr,
    pub name: String,
    pub ids: Vec<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EventDescs(pub Vec<EventDesc>);

impl EventDescs {
    pub fn of(events: &[crate::Event]) -> EventDescs {
        let describe = |event: &crate::Event| EventDesc {
            attr: event.attr.clone(),
            name: event.name.clone(),
            ids: event.ids.clone(),
        };
        EventDescs(events.iter().map(describe).collect())
    }
}

impl Field for EventDescs {
    fn read(reader: &mut Reader) -> Option<Self> {
        let (count, attr_size) = (reader.u32()?, reader.u32()?);
        let descs = (0..count).map(|_| {
            let attr = Attr::read(&mut Reader::new(reader.bytes(attr_size as usize)?, reader.endian()))?;
            let (ids, name) = (reader.u32()?, String::read(reader)?);
            Some(EventDesc { attr, name, ids: read_many(reader, ids.into())? })
        });
        descs.collect::<Option<_>>().map(EventDescs)
    }

    fn write(&self, out: &mut Encoder) {
        let attr_size = self.0.iter().map(|desc| desc.attr.encoded_size()).max().unwrap_or(MIN_SIZE);
        out.u32(self.0.len() as u32).u32(attr_size as u32);
        for desc in &self.0 {
            out.padded(&desc.attr.to_bytes(out.endian()), attr_size).u32(desc.ids.len() as u32);
            desc.name.write(out);
            out.words(&desc.ids);
        }
    }
}

/// Older recordings end after `cores` or after `ids`, and leave the rest empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CpuTopology {
    /// The CPUs of each socket.
    pub sockets: Vec<String>,
    /// The CPUs of each core.
    pub cores: Vec<String>,
    /// By CPU. `u32::MAX` stands for an offline one.
    pub ids: Vec<CoreAndSocket>,
    /// The CPUs of each die.
    pub dies: Vec<String>,
    /// By CPU.
    pub die_ids: Vec<u32>,
}

impl Field for CpuTopology {
    fn read(reader: &mut Reader) -> Option<Self> {
        Some(CpuTopology { sockets: Field::read(reader)?, cores: Field::read(reader)?, ..CpuTopology::default() })
    }

    fn read_section(reader: &mut Reader, earlier: &Features) -> Option<Self> {
        let mut topology = CpuTopology::read(reader)?;
        let Some(cpus) = earlier.cpu_counts.as_ref().map(|counts| u64::from(counts.available)) else {
            return Some(topology);
        };
        if reader.rest().len() >= PADDING {
            topology.ids = read_many(reader, cpus)?;
        }
        if reader.rest().len() >= PADDING {
            (topology.dies, topology.die_ids) = (Field::read(reader)?, read_many(reader, cpus)?);
        }
        Some(topology)
    }

    fn write(&self, out: &mut Encoder) {
        self.sockets.write(out);
        self.cores.write(out);
        write_many(&self.ids, out);
        if !self.dies.is_empty() {
            self.dies.write(out);
            write_many(&self.die_ids, out);
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct BpfProgram {
    /// The byte order of `info` and `data`.
    pub endian: Endian,
    /// Which arrays `data` holds.
    pub arrays: u64,
    /// A `bpf_prog_info`.
    pub info: Vec<u8>,
    pub data: Vec<u8>,
}

impl Field for BpfProgram {
    fn read(reader: &mut Reader) -> Option<Self> {
        let (info, data, arrays) = (reader.u32()? as usize, reader.u32()? as usize, reader.u64()?);
        Some(BpfProgram {
            endian: reader.endian(),
            arrays,
            info: reader.bytes(info)?.to_vec(),
            data: reader.bytes(data)?.to_vec(),
        })
    }

    fn write(&self, out: &mut Encoder) {
        out.u32(self.info.len() as u32)
            .u32(self.data.len() as u32)
            .u64(self.arrays)
            .bytes(&self.info)
            .bytes(&self.data);
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum CpuPmuCaps {
    /// What released perf writes: one PMU's capabilities, without its name.
    Plain(Vec<Capability>),
    /// Each core PMU's capabilities and name, and the number of PMUs still to come. Never empty.
    Extended(Vec<PmuCaps>),
    /// The first block of an extended section whose counts do not run down to its end. Its name
    /// is empty if that is unreadable too.
    FirstBlockOnly(PmuCaps),
}

impl CpuPmuCaps {
    fn read_extended(reader: &mut Reader) -> Option<Vec<PmuCaps>> {
        let mut pmus = vec![PmuCaps::read(reader)?];
        for expected in (0..reader.u32()?).rev() {
            pmus.push(PmuCaps::read(reader)?);
            reader.u32().filter(|&to_come| to_come == expected)?;
        }
        (reader.rest().len() < PADDING).then_some(pmus)
    }
}

impl Field for CpuPmuCaps {
    fn read(reader: &mut Reader) -> Option<Self> {
        let mut from_start = *reader;
        let first = Field::read(reader)?;
        if reader.rest().len() < PADDING {
            return Some(CpuPmuCaps::Plain(first));
        }
        let first = PmuCaps { caps: first, pmu: String::read(reader).unwrap_or_default() };
        Some(CpuPmuCaps::read_extended(&mut from_start).map_or(CpuPmuCaps::FirstBlockOnly(first), CpuPmuCaps::Extended))
    }

    fn write(&self, out: &mut Encoder) {
        match self {
            CpuPmuCaps::Plain(caps) => caps.write(out),
            CpuPmuCaps::FirstBlockOnly(first) => CpuPmuCaps::Extended(vec![first.clone()]).write(out),
            CpuPmuCaps::Extended(pmus) => {
                for (index, pmu) in pmus.iter().enumerate() {
                    pmu.write(out);
                    out.u32((pmus.len() - 1 - index) as u32);
                }
            }
        }
    }

    fn fault(&self) -> Option<&'static str> {
        matches!(self, CpuPmuCaps::FirstBlockOnly(_))
            .then_some("is malformed after its first PMU, so only that one is kept")
    }
}

/// The scheduler's domains.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CpuDomains {
    pub schedstat_version: u32,
    pub max_domains: u32,
    /// Each CPU's number and domains.
    pub cpus: Vec<(u32, Vec<Domain>)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Domain {
    pub domain: u32,
    /// From schedstat version 17.
    pub name: Option<String>,
    pub mask: String,
    pub cpus: String,
}

impl Field for CpuDomains {
    fn read(reader: &mut Reader) -> Option<Self> {
        let (schedstat_version, max_domains) = (reader.u32()?, reader.u32()?);
        let mut cpus = Vec::new();
        while reader.rest().len() >= PADDING {
            let cpu = reader.u32()?;
            let domains = (0..reader.u32()?).map(|_| {
                let domain = reader.u32()?;
                let name = if schedstat_version >= 17 { Some(String::read(reader)?) } else { None };
                Some(Domain { domain, name, mask: String::read(reader)?, cpus: String::read(reader)? })
            });
            cpus.push((cpu, domains.collect::<Option<_>>()?));
        }
        Some(CpuDomains { schedstat_version, max_domains, cpus })
    }

    fn write(&self, out: &mut Encoder) {
        out.u32(self.schedstat_version).u32(self.max_domains);
        for (cpu, domains) in &self.cpus {
            out.u32(*cpu).u32(domains.len() as u32);
            for domain in domains {
                out.u32(domain.domain);
                domain.name.iter().chain([&domain.mask, &domain.cpus]).for_each(|text| text.write(out));
            }
        }
    }
}

//! Every feature as a flat list of named texts.

mod attr;

use self::attr::attr_values;
use super::*;
use crate::bytes::text;

/// One thing that a feature says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Value {
    /// Which item of the feature's list it belongs to, from 0.
    pub item: Option<usize>,
    /// `None` where the feature or item is a single value.
    pub key: Option<String>,
    pub text: String,
}

#[derive(Default)]
pub(super) struct Values {
    values: Vec<Value>,
    item: Option<usize>,
}

impl Values {
    pub fn put(&mut self, key: &str, value: impl ToString) -> &mut Self {
        let key = (!key.is_empty()).then(|| key.into());
        self.values.push(Value { item: self.item, key, text: value.to_string() });
        self
    }

    fn each<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        describe: impl Fn(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        for (index, item) in items.into_iter().enumerate() {
            self.item = Some(index);
            describe(self, item).item = None;
        }
        self
    }
}

pub(super) trait Describe {
    fn describe<'a>(&self, out: &'a mut Values) -> &'a mut Values;
}

pub(super) fn flatten(section: &impl Describe) -> Vec<Value> {
    std::mem::take(&mut section.describe(&mut Values::default()).values)
}

impl<T: Describe> Describe for Vec<T> {
    fn describe<'a>(&self, out: &'a mut Values) -> &'a mut Values {
        out.each(self, |out, item| item.describe(out))
    }
}

macro_rules! describe {
    ($($type:ty: |$it:pat_param, $out:ident| $body:expr;)*) => {$(
        impl Describe for $type {
            fn describe<'a>(&self, $out: &'a mut Values) -> &'a mut Values {
                let $it = self;
                $body
            }
        }
    )*};
}

describe! {
    (): |_, out| out;
    u32: |it, out| out.put("", it);
    u64: |it, out| out.put("", it);
    String: |it, out| out.put("", it);
    RawSection: |it, out| out.put("size", it.0.len());
    ToEnd<BuildId>: |it, out| it.0.describe(out);
    BuildId: |it, out| out.put(&it.path.to_string_lossy(), hex::encode(&it.id));
    CommandLines: |it, out| it.lines.describe(out);
    CommandLine: |it, out| out.put("pid", it.pid).put("time", it.time).put("cmdline", &it.text);
    Labels: |it, out| out.each(&it.labels, |out, label| out.put(&label.key, &label.value));
    ConvertedFrom: |it, out| out.put("format", &it.format);
    KeptNames: |it, out| out.put("size", it.0.len());
    PackedFrom: |it, out| out.each(&it.flaws, |out, flaw| out.put("flaw", &flaw.message));
    ToEnd<SymbolFile>: |it, out| it.0.describe(out);
    ToEnd<OldSymbolFile>: |it, out| out.each(&it.0, |out, file| file.0.describe(out));
    SymbolFile: |it, out| out.put("path", &it.path).put("symbols", it.symbols.len());
    CpuCounts: |it, out| out.put("available", it.available).put("online", it.online);
    EventDescs: |it, out| it.0.describe(out);
    EventDesc: |it, out| {
        let ids = Vec::from_iter(it.ids.iter().map(u64::to_string)).join(",");
        attr_values(&it.attr, out.put("name", &it.name).put("ids", ids))
    };
    CpuTopology: |it, out| {
        out.each(&it.sockets, |out, cpus| out.put("socket_cpus", cpus))
            .each(&it.dies, |out, cpus| out.put("die_cpus", cpus))
            .each(&it.cores, |out, cpus| out.put("core_cpus", cpus))
            .each(&it.ids, |out, ids| out.put("core", ids.core as i32).put("socket", ids.socket as i32))
            .each(&it.die_ids, |out, &die| out.put("die", die as i32))
    };
    NumaNode: |it, out| {
        out.put("node", it.node).put("total_kib", it.total_kib).put("free_kib", it.free_kib).put("cpus", &it.cpus)
    };
    PmuMapping: |it, out| out.put(&it.name, it.kind);
    Group: |it, out| out.put("name", &it.name).put("leader", it.leader).put("members", it.members);
    LongList<FileRange>: |it, out| it.0.describe(out);
    FileRange: |it, out| out.put("offset", it.offset).put("size", it.size);
    Caches: |it, out| it.caches.describe(out);
    Cache: |it, out| {
        out.put("level", it.level).put("type", &it.kind).put("size", &it.size).put("cpus", &it.cpus);
        out.put("line_size", it.line_size).put("sets", it.sets).put("ways", it.ways)
    };
    SampleTime: |it, out| out.put("first", it.first).put("last", it.last);
    MemTopology: |it, out| it.nodes.0.describe(out.put("block_size", it.block_size));
    MemNode: |it, out| {
        let is_set = |block: &u32| it.blocks.words[*block as usize / 64] >> (block % 64) & 1 == 1;
        let blocks: crate::CpuList = (0..it.blocks.bits.min(64 * it.blocks.words.len() as u64) as u32).filter(is_set).collect();
        out.put("node", it.node).put("block_count", blocks.iter().count()).put("blocks", blocks)
    };
    BpfBtf: |it, out| out.put("id", it.id).put("size", it.data.len());
    BpfProgram: |it, out| describe_program(it, out);
    Compression: |it, out| {
        out.put("version", it.version).put("method", it.method).put("level", it.level).put("ratio", it.ratio);
        out.put("buffer_size", it.buffer_size)
    };
    CpuPmuCaps: |it, out| match it {
        CpuPmuCaps::Plain(caps) => caps.iter().fold(out, |out, cap| out.put(&cap.name, &cap.value)),
        CpuPmuCaps::Extended(pmus) => pmus.describe(out),
        CpuPmuCaps::FirstBlockOnly(first) => out.each([first], |out, pmu| pmu.describe(out)),
    };
    PmuCaps: |it, out| it.caps.iter().fold(out.put("", &it.pmu), |out, cap| out.put(&cap.name, &cap.value));
    ClockData: |it, out| out.put("clockid", it.clockid).put("wall", it.wall).put("clock", it.clock);
    HybridPmu: |it, out| out.put(&it.pmu, &it.cpus);
    CpuDomains: |it, out| {
        let domains = it.cpus.iter().flat_map(|(cpu, domains)| domains.iter().map(move |domain| (cpu, domain)));
        out.put("schedstat_version", it.schedstat_version).put("max_domains", it.max_domains);
        out.each(domains, |out, (cpu, domain)| {
            out.put("cpu", cpu).put("domain", domain.domain);
            domain.name.iter().fold(out, |out, name| out.put("name", name)).put("mask", &domain.mask).put("cpus", &domain.cpus)
        })
    };
    ElfMachine: |it, out| out.put("machine", it.machine).put("flags", it.flags);
}

/// The start of `bpf_prog_info`. Its pointers to arrays are offsets into the data.
fn describe_program<'a>(program: &BpfProgram, out: &'a mut Values) -> &'a mut Values {
    const HAS_ADDRESSES: u64 = 1 << 3;
    let BpfProgram { endian, info, data, arrays } = program;
    let address =
        endian.u64(info, 112).filter(|_| arrays & HAS_ADDRESSES != 0).and_then(|at| endian.u64(data, at as usize));
    let values = [
        ("id", endian.u32(info, 4).map(|id| id.to_string())),
        ("tag", info.get(8..16).map(hex::encode)),
        ("name", info.get(64..80).map(|name| text(name).into())),
        ("address", address.map(|address| format!("{address:#x}"))),
        ("size", endian.u32(info, 16).map(|size| size.to_string())),
    ];
    values.into_iter().filter_map(|(key, value)| Some((key, value?))).fold(out, |out, (key, value)| out.put(key, value))
}

//! `report --header-only`: the header tables, laid out as perf prints them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use anyhow::Result;
use datafusion::arrow::temporal_conversions::timestamp_ns_to_datetime;
use itertools::Itertools;
use perfql_perfdata::features::Feature;
use perfql_render::{printable, texts};
use perfql_udfs::times::seconds;

use crate::inquiry::Inquiry;
use crate::sql::literal;

/// The features that perf shows only with `-I`.
const LONG: [Feature; 6] = [
    Feature::CPU_TOPOLOGY,
    Feature::NUMA_TOPOLOGY,
    Feature::CACHE,
    Feature::MEM_TOPOLOGY,
    Feature::HYBRID_TOPOLOGY,
    Feature::CPU_DOMAIN_INFO,
];

/// The header of each open profile. `show_info` adds the topology and caches.
pub async fn header_text(inquiry: &Inquiry, show_info: bool) -> Result<String> {
    let mut out = String::new();
    let profiles = inquiry.session().profile_names();
    for profile in &profiles {
        let tables = Tables::read(inquiry, profile, show_info).await?;
        // An unreadable file in a folder has no rows, and has already produced a warning.
        let Some([form]) = tables.profiles.first() else { continue };
        let name = (profiles.len() > 1).then(|| format!("profile : {profile}"));
        writeln!(out, "# ========")?;
        for line in name.into_iter().chain(tables.lines(show_info, form != "pipe")) {
            writeln!(out, "# {}", printable(&line))?;
        }
        writeln!(out, "# ========\n#")?;
    }
    Ok(out)
}

/// One profile's rows of the header tables, in header order. NULL becomes an empty string.
#[derive(Default)]
struct Tables {
    profiles: Vec<[String; 1]>,
    features: BTreeMap<String, FeatureValues>,
    pmu_caps: Vec<[String; 3]>,
    pmus: Vec<[String; 3]>,
    cpus: Vec<[String; 4]>,
    numa_nodes: Vec<[String; 4]>,
    caches: Vec<[String; 4]>,
}

/// The item, key and value of each row of one feature.
#[derive(Default)]
struct FeatureValues(Vec<[String; 3]>);

impl FeatureValues {
    fn all<'a>(&'a self, wanted: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |[_, key, _]| key == wanted).map(|[.., value]| value.as_str())
    }

    fn get<'a>(&'a self, key: &'a str) -> &'a str {
        self.all(key).next().unwrap_or_default()
    }

    fn number(&self, key: &str) -> u64 {
        self.get(key).parse().unwrap_or(0)
    }

    fn items(&self) -> impl Iterator<Item = FeatureValues> {
        let items = self.0.chunk_by(|a, b| a[0] == b[0]).filter(|rows| !rows[0][0].is_empty());
        items.map(|rows| FeatureValues(rows.to_vec()))
    }
}

/// The named columns of a header table, as text.
async fn select<const N: usize>(
    inquiry: &Inquiry,
    profile: &str,
    table: &str,
    columns: [&str; N],
) -> Result<Vec<[String; N]>> {
    let sql = format!("SELECT {} FROM {table} WHERE profile = {}", columns.join(", "), literal(profile));
    let rows = inquiry.rows(&sql).await?;
    let mut cells: Vec<_> = (0..N).map(|column| texts(&rows, column)).try_collect()?;
    Ok((0..rows.num_rows()).map(|row| std::array::from_fn(|at| cells[at][row].take().unwrap_or_default())).collect())
}

impl Tables {
    async fn read(inquiry: &Inquiry, profile: &str, show_info: bool) -> Result<Tables> {
        let mut tables = Tables {
            profiles: select(inquiry, profile, "profiles", ["form"]).await?,
            pmus: select(inquiry, profile, "pmus", ["pmu", "type", "is_core"]).await?,
            pmu_caps: select(inquiry, profile, "pmu_caps", ["pmu", "name", "value"]).await?,
            ..Tables::default()
        };
        for [feature, item, key, value] in
            select(inquiry, profile, "features", ["feature", "item", "key", "value"]).await?
        {
            tables.features.entry(feature).or_default().0.push([item, key, value]);
        }
        if show_info {
            tables.cpus = select(inquiry, profile, "cpus", ["cpu", "core", "die", "socket"]).await?;
            tables.numa_nodes =
                select(inquiry, profile, "numa_nodes", ["node", "total_kib", "free_kib", "cpus"]).await?;
            tables.caches = select(inquiry, profile, "caches", ["level", "type", "size_kib", "cpus"]).await?;
        }
        Ok(tables)
    }

    fn values(&self, feature: Feature) -> Option<&FeatureValues> {
        self.features.get(feature.name()?)
    }

    fn lines(&self, show_info: bool, list_missing: bool) -> Vec<String> {
        let (mut lines, mut missing) = (Vec::new(), String::new());
        for feature in (1..).map(Feature).take_while(|feature| feature.name().is_some()) {
            match self.values(feature) {
                None => missing += &format!("{feature} "),
                Some(_) if LONG.contains(&feature) && !show_info => {
                    lines.push(format!("{feature} info available, use -I to display"));
                }
                Some(values) => lines.extend(self.describe(feature, values)),
            }
        }
        let unknown = self.features.iter().filter(|(name, _)| name.starts_with("FEATURE_"));
        lines.extend(unknown.map(|(name, values)| format!("unknown feature : {name}, {} bytes", values.get("size"))));
        lines.extend(list_missing.then(|| format!("missing features: {missing}")));
        lines
    }

    fn describe(&self, feature: Feature, values: &FeatureValues) -> Vec<String> {
        let labelled = |label: &str, key: &str| format!("{label} : {}", values.get(key));
        let each = |line: &dyn Fn(FeatureValues) -> String| values.items().map(line).collect_vec();
        let or_else = |lines: Vec<String>, text: &str| if lines.is_empty() { vec![text.into()] } else { lines };
        let titled = |title: String, lines: Vec<String>| [vec![title], lines].concat();
        match feature {
            Feature::HOSTNAME => vec![labelled("hostname", "")],
            Feature::OSRELEASE => vec![labelled("os release", "")],
            Feature::VERSION => vec![labelled("perf version", "")],
            Feature::ARCH => vec![labelled("arch", "")],
            Feature::NRCPUS => vec![labelled("nrcpus online", "online"), labelled("nrcpus avail", "available")],
            Feature::CPUDESC => vec![labelled("cpudesc", "")],
            Feature::CPUID => vec![labelled("cpuid", "")],
            Feature::TOTAL_MEM => vec![labelled("total memory", "") + " kB"],
            Feature::CMDLINE => vec![format!("cmdline : {} ", values.all("").join(" "))],
            Feature::EVENT_DESC => each(&event),
            Feature::CPU_TOPOLOGY => self.topology(values),
            Feature::NUMA_TOPOLOGY => self.numa_nodes.iter().flat_map(numa_node).collect(),
            Feature::BRANCH_STACK => vec!["contains samples with branch stack".into()],
            Feature::PMU_MAPPINGS => {
                let mapped = self.pmus.iter().filter(|[_, kind, ..]| !kind.is_empty());
                let list = mapped.map(|[pmu, kind, ..]| format!("{pmu} = {kind}")).join(", ");
                vec![format!("pmu mappings: {}", if list.is_empty() { "not available" } else { &list })]
            }
            Feature::GROUP_DESC => self.groups(values),
            Feature::AUXTRACE => vec!["contains AUX area data (e.g. instruction trace)".into()],
            Feature::STAT => vec!["contains stat data".into()],
            Feature::CACHE => titled("CPU cache info:".into(), self.caches.iter().map(cache).collect()),
            Feature::SAMPLE_TIME => sample_times(values.number("first"), values.number("last")),
            Feature::MEM_TOPOLOGY => {
                let block = values.number("block_size");
                let title = format!("memory nodes (nr {}, block size {block:#x}):", values.items().count());
                titled(title, each(&|node| memory_node(&node, block)))
            }
            Feature::CLOCKID => {
                vec![format!("clockid frequency: {} MHz", 1000u64.checked_div(values.number("")).unwrap_or(0))]
            }
            Feature::DIR_FORMAT => vec![labelled("directory data version", "")],
            Feature::BPF_PROG_INFO => or_else(each(&bpf_program), "bpf_prog_info empty"),
            Feature::BPF_BTF => or_else(each(&|btf| format!("btf info of id {}", btf.get("id"))), "btf info empty"),
            Feature::COMPRESSED => {
                let method = if values.get("method") == "1" { "Zstd" } else { "Unknown" };
                vec![format!("compressed : {method}, level = {}, ratio = {}", values.get("level"), values.get("ratio"))]
            }
            Feature::CPU_PMU_CAPS | Feature::PMU_CAPS => self.capabilities(feature),
            Feature::CLOCK_DATA => clock(values),
            Feature::HYBRID_TOPOLOGY => {
                titled("hybrid cpu system:".into(), each(&|pmu| format!("{} cpu list : {}", pmu.0[0][1], pmu.0[0][2])))
            }
            Feature::CPU_DOMAIN_INFO => {
                let pairs =
                    |domain: FeatureValues| domain.0.iter().map(|[_, key, value]| format!("{key} {value}")).join(", ");
                titled(labelled("schedstat version", "schedstat_version"), each(&pairs))
            }
            Feature::E_MACHINE => vec![labelled("e_machine", "machine"), labelled("  e_flags", "flags")],
            Feature::CLN_SIZE => vec![format!("cacheline size: {}", values.get(""))],
            _ => Vec::new(),
        }
    }

    fn topology(&self, values: &FeatureValues) -> Vec<String> {
        let levels = [("sockets", "socket_cpus"), ("dies", "die_cpus"), ("threads", "core_cpus")];
        let siblings = |(what, key)| values.all(key).map(move |cpus| format!("sibling {what:7} : {cpus}"));
        let mut lines = levels.into_iter().flat_map(siblings).collect_vec();
        if values.all("core").next().is_none() {
            lines.push("Core ID and Socket ID information is not available".into());
            return lines;
        }
        let id = |id: &String| if id.is_empty() { "-1".into() } else { id.clone() };
        let has_dies = values.all("die").next().is_some();
        lines.extend(self.cpus.iter().map(|[cpu, core, die, socket]| {
            let die = if has_dies { format!("Die ID {}, ", id(die)) } else { String::new() };
            format!("CPU {cpu}: Core ID {}, {die}Socket ID {}", id(core), id(socket))
        }));
        lines
    }

    fn groups(&self, groups: &FeatureValues) -> Vec<String> {
        let events = self.values(Feature::EVENT_DESC).into_iter().flat_map(|events| events.all("name")).collect_vec();
        let describe = |group: FeatureValues| {
            let members = events.iter().skip(group.number("leader") as usize).take(group.number("members") as usize);
            format!("group: {}{{{}}}", group.get("name").replace("{anon_group}", ""), members.format(","))
        };
        groups.items().map(describe).collect()
    }

    /// Lists each PMU's capabilities once. If both features exist, `cpu` goes under CPU_PMU_CAPS and the rest under
    /// PMU_CAPS.
    fn capabilities(&self, feature: Feature) -> Vec<String> {
        let place = |pmu: &str| match (self.values(Feature::CPU_PMU_CAPS), self.values(Feature::PMU_CAPS)) {
            (Some(_), Some(_)) if pmu == "cpu" => Feature::CPU_PMU_CAPS,
            (_, Some(_)) => Feature::PMU_CAPS,
            (_, None) => Feature::CPU_PMU_CAPS,
        };
        let cores: BTreeSet<_> =
            self.pmus.iter().filter(|[.., is_core]| is_core == "true").map(|[pmu, ..]| pmu).collect();
        let pmus = self.pmu_caps.chunk_by(|a, b| a[0] == b[0]);
        let absent = (feature == Feature::CPU_PMU_CAPS && !pmus.clone().any(|caps| cores.contains(&caps[0][0])))
            .then(|| "cpu pmu capabilities: not available".into());
        let line = |caps: &[[String; 3]]| {
            let pairs = caps.iter().map(|[_, name, value]| format!("{name}={value}")).join(", ");
            format!("{} pmu capabilities: {pairs}", caps[0][0])
        };
        absent.into_iter().chain(pmus.filter(|caps| place(&caps[0][0]) == feature).map(line)).collect()
    }
}

fn event(event: FeatureValues) -> String {
    let field = |[_, key, value]: &[String; 3]| match key.as_str() {
        "name" => Some(format!("name = {value}, ")),
        "ids" => (!value.is_empty()).then(|| format!("id = {{ {} }}", value.replace(',', ", "))),
        "period" => Some(format!("{{ sample_period, sample_freq }} = {value}")),
        "wakeup" => Some(format!("{{ wakeup_events, wakeup_watermark }} = {value}")),
        "config1" => Some(format!("{{ bp_addr, config1 }} = {value}")),
        "config2" => Some(format!("{{ bp_len, config2 }} = {value}")),
        _ => Some(format!("{key} = {value}")),
    };
    format!("event : {}", event.0.iter().filter_map(field).join(", "))
}

fn numa_node([node, total, free, cpus]: &[String; 4]) -> [String; 2] {
    [format!("node{node} meminfo  : total = {total} kB, free = {free} kB"), format!("node{node} cpu list : {cpus}")]
}

fn cache([level, kind, size, cpus]: &[String; 4]) -> String {
    format!(" L{level} {kind:15} {size:>7}K [{cpus}]")
}

fn memory_node(node: &FeatureValues, block_size: u64) -> String {
    let bytes = node.number("block_count").saturating_mul(block_size);
    let power = (bytes.max(1).ilog2() / 10).min(3);
    let size = format!("{}{}", bytes >> (10 * power), ["B", "K", "M", "G"][power as usize]);
    format!(" {:>3} [{size}]: {}", node.get("node"), node.get("blocks"))
}

fn bpf_program(program: FeatureValues) -> String {
    let [id, tag, name, address, size] = ["id", "tag", "name", "address", "size"].map(|key| program.get(key));
    let separator = if name.is_empty() { "" } else { "_" };
    format!("bpf_prog_info {id}: bpf_prog_{tag}{separator}{name} addr {address} size {size}")
}

fn sample_times(first: u64, last: u64) -> Vec<String> {
    vec![
        format!("time of first sample : {}", seconds(first, 6)),
        format!("time of last sample : {}", seconds(last, 6)),
        format!("sample duration : {:10.3} ms", last.saturating_sub(first) as f64 / 1e6),
    ]
}

fn clock(clock: &FeatureValues) -> Vec<String> {
    let (id, wall) = (clock.number("clockid"), clock.number("wall"));
    let name = match id {
        0 => "realtime",
        1 => "monotonic",
        4 => "monotonic_raw",
        7 => "boottime",
        11 => "tai",
        _ => "unknown",
    };
    let date = timestamp_ns_to_datetime(wall as i64).unwrap_or_default().format("%F %T%.6f");
    let (wall, own) = (seconds(wall, 6), seconds(clock.number("clock"), 9));
    vec![format!("clockid: {name} ({id})"), format!("reference time: {date} = {wall} (TOD) = {own} ({name})")]
}

//! Top functions from other profilers' files, beside each format's own tool, and at ten times the size.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use itertools::Itertools;
use perfql_formats::pprof::proto::{Function, Line, Location, Profile, Sample, ValueType};
use prost::Message;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::measure::{Contender, interleaved};
use crate::{Bench, run};

pub const NAME: &str = "formats";

const FUNCTIONS: u64 = 5000;
const STACKS: usize = 50_000;

/// A format, the command of its own tool, and what writes a file of so many samples times a factor.
type Case = (&'static str, &'static str, fn(&Path, usize, usize) -> Result<()>);

const CASES: [Case; 4] = [
    ("pprof", "go tool pprof -top -symbolize=none", write_pprof),
    ("jfr", "jfr print --events jdk.ExecutionSample", write_jfr),
    ("cpuprofile", "", write_v8),
    ("folded", "", write_folded),
];

pub fn run_all(bench: &Bench) -> Result<String> {
    let samples = if bench.options.small { 1000 } else { 1_000_000 };
    let mut text =
        "| Format | Unpacked | perfql | Its own tool | Faster by | Heap | Times the size | Growth at 10x input |\n"
            .to_owned()
            + "|---|--:|--:|--:|--:|--:|--:|--:|\n";
    for (format, tool, write) in CASES {
        let folder = tempfile::tempdir_in(&bench.options.dir)?;
        let files = [1, 10].map(|factor| (factor, folder.path().join(format!("{factor}.{format}"))));
        files.iter().try_for_each(|(factor, path)| write(path, samples, *factor))?;
        let ours = |(_, path): &(usize, _)| {
            Contender::new(&bench.perfql, vec![OsString::from(path), "-f".into(), "hot_functions".into()])
        };
        let theirs = tool.split_once(' ').filter(|_| !bench.options.no_perf).map(|(program, flags)| {
            Contender::new(
                program.as_ref(),
                flags.split(' ').map(OsString::from).chain([(&files[0].1).into()]).collect(),
            )
        });
        let timings = interleaved(&files.iter().map(ours).chain(theirs).collect_vec(), bench.options.runs)?;
        let (size, seconds, heap) =
            (files[0].1.metadata()?.len() as f64, timings[0].seconds, timings[0].heap_bytes as f64);
        let beside =
            timings.get(2).map_or("| ".into(), |it| format!("{:.1} s | {:.0}x", it.seconds, it.seconds / seconds));
        text += &format!(
            "| {format} | {:.0} MB | {seconds:.2} s | {beside} | {:.0} MB | {:.1}x | {:.1}x |\n",
            size / 1e6,
            heap / 1e6,
            heap / size,
            timings[1].seconds / seconds
        );
    }
    Ok(text)
}

/// A call tree, as each node's parent and function. Node 0 is the root, and a node lies about 10 deep.
fn tree() -> Vec<(usize, u64)> {
    let mut random = StdRng::seed_from_u64(1);
    (0..STACKS).map(|node| (random.random_range(0..node.max(1)), random.random_range(1..=FUNCTIONS))).collect()
}

/// A node's functions, innermost first.
fn stack(tree: &[(usize, u64)], node: usize) -> impl Iterator<Item = u64> {
    std::iter::successors(Some(node), |node| Some(tree[*node].0).filter(|parent| *parent > 0)).map(|node| tree[node].1)
}

fn sampled_nodes(count: usize) -> impl Iterator<Item = usize> {
    let mut random = StdRng::seed_from_u64(2);
    (0..count).map(move |_| random.random_range(1..STACKS))
}

fn write_pprof(path: &Path, samples: usize, factor: usize) -> Result<()> {
    let (tree, names) = (tree(), ["", "samples", "count", "cpu", "nanoseconds", "app.go"].map(String::from));
    let sample =
        |node| Sample { location_ids: stack(&tree, node).collect(), values: vec![1, 10_000_000], labels: Vec::new() };
    let rows = Profile { samples: sampled_nodes(samples).map(sample).collect(), ..Profile::default() };
    let tables = Profile {
        sample_types: vec![ValueType { name: 1, unit: 2 }, ValueType { name: 3, unit: 4 }],
        locations: (1..=FUNCTIONS)
            .map(|id| Location { id, lines: vec![Line { function_id: id, line: 7 }], ..Location::default() })
            .collect(),
        functions: (1..=FUNCTIONS)
            .map(|id| Function { id, name: 5 + id as i64, file_name: 5, ..Function::default() })
            .collect(),
        strings: names
            .into_iter()
            .chain((1..=FUNCTIONS).map(|id| format!("app.step{id}")))
            .map(String::into_bytes)
            .collect(),
        ..Profile::default()
    };
    Ok(fs::write(path, [tables.encode_to_vec(), rows.encode_to_vec().repeat(factor)].concat())?)
}

fn write_jfr(path: &Path, samples: usize, factor: usize) -> Result<()> {
    let source = path.with_file_name("Samples.java");
    fs::write(&source, include_str!("Samples.java"))?;
    run(Command::new("java").arg(source).arg(path).arg(samples.to_string()))?;
    Ok(fs::write(path, fs::read(path)?.repeat(factor))?)
}

fn write_v8(path: &Path, samples: usize, factor: usize) -> Result<()> {
    let tree = tree();
    let children = (1..STACKS).into_group_map_by(|node| tree[*node].0);
    let nodes = tree.iter().enumerate().map(|(id, (_, function))| {
        let name = if id == 0 { "(root)".into() } else { format!("step{function}") };
        let frame = json!({"functionName": name, "scriptId": "1", "url": "file:///app.js", "lineNumber": function, "columnNumber": 0});
        json!({"id": id, "callFrame": frame, "children": children.get(&id).map_or(&[][..], |it| it)})
    });
    let repeated = |items: String| vec![items; factor].join(",");
    let (nodes, end) = (nodes.format(","), 1 + 1060 * samples * factor);
    let (ids, deltas) = (repeated(sampled_nodes(samples).join(",")), repeated(vec!["1060"; samples].join(",")));
    Ok(fs::write(
        path,
        format!(r#"{{"nodes":[{nodes}],"startTime":1,"endTime":{end},"samples":[{ids}],"timeDeltas":[{deltas}]}}"#),
    )?)
}

fn write_folded(path: &Path, samples: usize, factor: usize) -> Result<()> {
    let tree = tree();
    let line = |node| {
        format!("{} 1\n", stack(&tree, node).collect_vec().iter().rev().map(|id| format!("app.step{id}")).format(";"))
    };
    let lines = (0..STACKS).map(line).collect_vec();
    Ok(fs::write(path, sampled_nodes(samples).map(|node| lines[node].as_str()).collect::<String>().repeat(factor))?)
}

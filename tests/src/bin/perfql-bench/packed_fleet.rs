//! How a fleet of packed profiles scales.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;
use itertools::Itertools;
use perfql_tests::workspace;

use crate::measure::{Contender, interleaved};
use crate::serving::Setting;

/// `{}` stands for the fleet's folder.
const COMMANDS: [(&str, &str); 5] = [
    ("A flame graph", "flamegraph {}/** --format svg"),
    ("A diff of two versions", "diff {}/version=1 {}/version=2"),
    ("`summary`", "{}/** -f summary"),
    ("`wall_time`", "{}/** -f wall_time --set pooled=true"),
    ("A pooled report", "report --pooled {}/**"),
];

pub fn run(setting: &Setting) -> Result<String> {
    let (perfql, packed) = (&setting.bench.perfql, setting.scratch.join("packed.data"));
    let mut pack = Command::new(perfql);
    pack.current_dir(workspace()).args(["pack", "demo/demo.data", "--symfs", "demo/symfs", "-o"]).arg(&packed);
    crate::run(pack.stderr(Stdio::null()))?;
    let tables = [setting.size(200, 4), setting.size(1000, 10)].into_iter().map(|few| ten_times(setting, &packed, few));
    tables.process_results(|mut rows| rows.join("\n"))
}

fn ten_times(setting: &Setting, packed: &Path, few: usize) -> Result<String> {
    let perfql = &setting.bench.perfql;
    let fleets = [few, 10 * few].map(|count| (count, setting.scratch.join(count.to_string())));
    for (number, folder) in fleets.iter().flat_map(|(count, folder)| (0..*count).map(move |number| (number, folder))) {
        let version = folder.join(format!("version={}", 1 + number % 2));
        fs::create_dir_all(&version)?;
        fs::hard_link(packed, version.join(format!("{number}.data")))?;
    }
    let row = |(name, command): (&str, &str)| {
        let contenders = fleets.each_ref().map(|(_, folder)| {
            let word = |word: &str| OsString::from(word.replace("{}", &folder.to_string_lossy()));
            Contender::new(perfql, command.split(' ').map(word).collect())
        });
        let timings = interleaved(&contenders, setting.bench.options.runs)?;
        let (small, large, megabytes) = (timings[0].seconds, timings[1].seconds, timings[1].heap_bytes as f64 / 1e6);
        anyhow::Ok(format!(
            "| packed-fleet | {name}: {} profiles in {large:.2} s, and {few} in {small:.2} s | {:.1}x, {megabytes:.0} MB | at most 12x |",
            10 * few,
            large / small
        ))
    };
    COMMANDS.into_iter().map(row).process_results(|mut rows| rows.join("\n"))
}

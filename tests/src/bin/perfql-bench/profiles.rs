//! Makes the profiles that the cases read. One that is there already is kept.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, bail};
use perfql_tests::Program;

use crate::{branches, run, workload};

const CPP_UNIT: &str = "#include <bits/stdc++.h>
int main(int, char **v) { return std::regex_match(v[0], std::regex(\"a+\")); }";
const RUST_UNIT: &str =
    "fn main() { let m: std::collections::BTreeMap<_, _> = std::env::vars().collect(); println!(\"{m:?}\"); }";
const COMPILE_LOOP: &str = "timeout 15 sh -c 'while g++ -O2 -c unit.cc -o unit.o; do :; done' &
timeout 15 sh -c 'while rustc -O unit.rs -o unit; do :; done' &
wait";

pub fn ensure(name: &str, dir: &Path, perf: &Path, perfql: &Path) -> Result<PathBuf> {
    let (path, unfinished) = (dir.join(format!("{name}.data")), dir.join(format!("{name}.part")));
    if !path.exists() {
        eprintln!("making {}", path.display());
        match name {
            "branches-old" => synthesize(1, &unfinished, dir)?,
            "branches-new" => synthesize(2, &unfinished, dir)?,
            "wakeups" => hand_off(Command::new(perfql).args(["record", "-q", "--off-cpu", "-g"]), &unfinished, dir)?,
            "sched" => hand_off(Command::new(perf).args(["sched", "record", "-q", "-m", "64M"]), &unfinished, dir)?,
            _ => record(name, &unfinished, dir, perf)?,
        }
        fs::rename(unfinished, &path)?;
    }
    Ok(path)
}

/// Records a million wake-ups.
fn hand_off(recorder: &mut Command, output: &Path, dir: &Path) -> Result<()> {
    run(recorder.arg("-o").arg(output).arg("--").arg(hand_offs(dir)?).arg("1000000").stdout(Stdio::null()))
}

/// A program that makes so many hand-offs between two threads, and prints the seconds that they took.
pub fn hand_offs(dir: &Path) -> Result<PathBuf> {
    compile(dir, "hand-offs", || include_str!("hand_offs.c").into(), &["-O2", "-fno-omit-frame-pointer", "-pthread"])
}

pub fn workload_in(dir: &Path) -> Result<PathBuf> {
    let flags = ["-O2", "-g", "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls", "-pthread"];
    compile(dir, "workload", workload::source, &flags)
}

fn synthesize(seed: u64, output: &Path, dir: &Path) -> Result<()> {
    // perf finds no lines in a small PIE.
    let program = Program::read(&compile(dir, "steps", branches::source, &["-g", "-no-pie"])?);
    branches::profile(&program, seed).write(output);
    Ok(())
}

fn record(name: &str, output: &Path, dir: &Path, perf: &Path) -> Result<()> {
    let mut record = Command::new(perf);
    record.args("record -q -m 16M -e cpu-clock --switch-events -o".split(' ')).arg(output).stdout(Stdio::null());
    let words = |flags: &'static str| flags.split(' ');
    run(match name {
        "stacks-1m" => record.args(words("-c 50000 -g --")).arg(workload_in(dir)?).arg("33"),
        "stacks-10m" => record.args(words("-c 50000 -g --")).arg(workload_in(dir)?).arg("330"),
        "zstd-1m" => record.args(words("-c 50000 -g -z --")).arg(workload_in(dir)?).arg("33"),
        "dwarf" => record.args(words("-F 2000 --call-graph dwarf --")).arg(workload_in(dir)?).arg("12"),
        "switches" => {
            record.args(words("-F 4000 -- taskset -c 0")).arg(perf).args(words("bench sched pipe -T -l 1000000"))
        }
        "compile" => {
            fs::write(dir.join("unit.cc"), CPP_UNIT)?;
            fs::write(dir.join("unit.rs"), RUST_UNIT)?;
            record.args(words("-c 25000 -- sh -c")).arg(format!("cd \"$0\" || exit\n{COMPILE_LOOP}")).arg(dir)
        }
        _ => bail!("no profile is named {name}"),
    })
}

/// A binary that is there already is kept, because recordings hold its build id.
pub fn compile(dir: &Path, name: &str, source: impl FnOnce() -> String, flags: &[&str]) -> Result<PathBuf> {
    let binary = dir.join(name);
    if !binary.exists() {
        let file = binary.with_extension("c");
        fs::write(&file, source())?;
        run(Command::new("cc").args(flags).arg(file).arg("-o").arg(&binary))?;
    }
    Ok(binary)
}

//! The programs of the case `what-if`, and the changes that are really made to them.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use perfql_tests::workspace;

use crate::run;

#[derive(Clone, Copy)]
pub enum Target {
    Function(&'static str),
    /// By name, or by source file.
    Process(&'static str),
    Thread(&'static str),
}

impl Target {
    pub fn name(self) -> &'static str {
        let (Target::Function(name) | Target::Process(name) | Target::Thread(name)) = self;
        name
    }

    /// The condition on its samples.
    pub fn test(self) -> String {
        match self {
            Target::Function(name) => format!("array_has(stack, '{name}')"),
            Target::Process(name) | Target::Thread(name) => format!("(comm = '{name}' OR file = '{name}')"),
        }
    }
}

/// An environment variable that makes one target faster.
pub struct Change {
    pub target: Target,
    pub variable: String,
    pub value: String,
    /// `None` if it has to be measured.
    pub factor: Option<f64>,
}

pub struct Program {
    pub name: &'static str,
    /// For `sh -c`.
    pub command: &'static str,
    /// Started outside the recording. The port that it prints is the command's `$PORT`.
    pub server: Option<&'static str>,
    /// The recorder's flag for call stacks.
    pub stacks: &'static str,
    pub changes: Vec<Change>,
}

fn program(name: &'static str, command: &'static str, changes: impl IntoIterator<Item = Change>) -> Program {
    Program { name, command, server: None, stacks: "-g", changes: changes.into_iter().collect() }
}

/// For a program without frame pointers.
fn unwound(program: Program) -> Program {
    Program { stacks: "--call-graph dwarf -F 500", ..program }
}

/// The experiments read `FAST_name`.
fn knob(name: &str, target: Target, factor: f64) -> Change {
    Change { target, variable: format!("FAST_{name}"), value: factor.to_string(), factor: Some(factor) }
}

fn fast(function: &'static str, factor: f64) -> Change {
    knob(function, Target::Function(function), factor)
}

fn set(target: Target, variable: &str, value: &str) -> Change {
    Change { target, variable: variable.into(), value: value.into(), factor: None }
}

pub fn all() -> Vec<Program> {
    use Target::{Function, Process, Thread};
    let openmp = || [fast("heavy", 2.0), fast("heavy", 10.0), fast("light", 2.0)];
    let mutex = || [fast("inside_lock", 2.0), fast("inside_lock", 10.0), fast("outside_lock", 2.0)];
    let go = |name, function, factor| knob(name, Function(function), factor);
    let java = "exec java -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:CompileCommand=quiet \
                '-XX:CompileCommand=dontinline,Executor::*' -XX:+UseG1GC -Xmn32m Executor";
    let redis = "redis-server --port 0 --unixsocket redis.sock --save '' & until redis-cli -s redis.sock ping 2>&1 | grep -q PONG; do :; done; \
                 redis-benchmark -q -s redis.sock -c 4 -n 30000 eval \"local n = 0 for i = 1, ${TURNS:-3000} do n = n + i end\" 0; \
                 redis-cli -s redis.sock shutdown; wait";
    vec![
        program(
            "pipeline",
            "exec ./pipeline",
            [fast("transform", 2.0), fast("transform", 10.0), fast("read_item", 2.0), fast("write_item", 2.0)],
        ),
        program("mutex", "exec ./mutex", mutex()),
        program("mutex4", "THREADS=4 exec ./mutex", mutex()),
        program("openmp", "exec ./openmp", openmp()),
        program("openmp-passive", "OMP_WAIT_POLICY=passive exec ./openmp", openmp()),
        program("pool", "exec ./pool", [fast("straggler", 2.0), fast("straggler", 10.0), fast("small_task", 2.0)]),
        program("make", "exec make -j2 -f chain.mk", [fast("chain", 2.0), fast("chain", 10.0), fast("side", 2.0)]),
        program("crowded", "exec ./crowded", [fast("longest", 2.0), fast("background", 2.0), fast("background", 10.0)]),
        program(
            "gil",
            "exec python3 -S gil.py",
            [knob("parse", Thread("parse"), 2.0), knob("render", Thread("render"), 2.0)],
        ),
        unwound(program("deadline", "exec python3 -S deadline.py", [knob("hash", Function("PKCS5_PBKDF2_HMAC"), 2.0)])),
        unwound(program(
            "heartbeat",
            "exec node heartbeat.js",
            [knob("hash", Function("PKCS5_PBKDF2_HMAC"), 2.0), knob("tick", Function("MD5_Update"), 2.0)],
        )),
        program("paced", "exec ./paced", [fast("draw", 2.0)]),
        program(
            "go",
            "GOMAXPROCS=2 exec ./channels",
            [
                go("digest", "main.digest", 2.0),
                go("digest", "main.digest", 10.0),
                go("produce", "main.produce", 2.0),
                go("collect", "main.collect", 2.0),
            ],
        ),
        program(
            "java",
            java,
            [
                go("heavy", "Executor.heavy", 2.0),
                go("heavy", "Executor.heavy", 10.0),
                go("light", "Executor.light", 2.0),
                go("merge", "Executor.merge", 10.0),
            ],
        ),
        program("loopback", "exec ./loopback", [fast("handle", 2.0), fast("prepare", 2.0)]),
        Program {
            server: Some("exec ./loopback server"),
            ..program("client", "exec ./loopback $PORT", [fast("prepare", 2.0)])
        },
        program("poller", "exec python3 -S poller.py", [fast("chain", 2.0), fast("chain", 10.0)]),
        program("disk", "exec ./disk", [fast("compute", 2.0)]),
        program("prefetch", "exec ./prefetch", [fast("parse", 1.25), fast("parse", 4.0), fast("fetch", 2.0)]),
        program("zip", "exec ./zip", [fast("left", 4.0), fast("right", 2.0), fast("report", 2.0)]),
        program("processes", "exec python3 -S processes.py", [knob("chunk", Thread("chunk"), 2.0)]),
        program("gzip", "gzip ${LEVEL:--6} < numbers.txt | sha256sum", [set(Process("gzip"), "LEVEL", "-1")]),
        program(
            "build",
            "exec make -s -j2 -f zstd.mk",
            [
                set(Process("cc1"), "ALL", "-O0"),
                set(Process("zstd_compress.c"), "zstd_compress", "-O0"),
                set(Process("huf_compress.c"), "huf_compress", "-O0"),
            ],
        ),
        program(
            "zstd",
            "gzip -d < numbers.gz | zstd -q -T2 ${LEVEL:--7} | sha256sum",
            [set(Process("zstd"), "LEVEL", "-1")],
        ),
        unwound(program(
            "sort",
            "head -n 400000 numbers.txt | sort --parallel=2 -S 200M ${ORDER:--g} | gzip ${LEVEL:--9}",
            [set(Process("sort"), "ORDER", "-n"), set(Process("gzip"), "LEVEL", "-1")],
        )),
        unwound(program("redis", redis, [set(Function("evalGenericCommand"), "TURNS", "1000")])),
        unwound(program(
            "python",
            "exec python3 -S archive.py",
            [set(Function("deflate"), "LEVEL", "1"), set(Function("PKCS5_PBKDF2_HMAC"), "ROUNDS", "10000")],
        )),
    ]
}

/// Builds the experiments and the other programs' inputs in `folder`, unless they are there.
pub fn prepare(experiments: &Path, folder: &Path) -> Result<()> {
    if !folder.join("numbers.gz").exists() {
        run(Command::new(experiments.join("build.sh")).arg(folder))
            .context("name the experiments' folder with --experiments")?;
    }
    let mut cargo = Command::new("cargo");
    let metadata = cargo.args(["metadata", "--format-version", "1"]).current_dir(workspace()).output()?.stdout;
    let metadata: serde_json::Value = serde_json::from_slice(&metadata)?;
    let zstd = metadata["packages"].as_array().into_iter().flatten().find(|package| package["name"] == "zstd-sys");
    let manifest =
        zstd.and_then(|package| package["manifest_path"].as_str()).context("zstd's sources are not available")?;
    let sources = Path::new(manifest).with_file_name("zstd/lib/compress");
    fs::write(folder.join("zstd.mk"), format!("SOURCES = {}\n{}", sources.display(), include_str!("zstd.mk")))?;
    Ok(fs::write(folder.join("archive.py"), include_str!("archive.py"))?)
}

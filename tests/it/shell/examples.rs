//! The manual's examples run.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use perfql_tests::{Run, Scratch, workspace};
use prost::Message;

use crate::perfql;

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(workspace().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.chain([workspace().join("README.md")])
        .filter(|path| path.extension().is_some_and(|it| it == "md") && path.exists())
        .collect()
}

/// Each block runs by itself on the demo. One that names the profiles `'old'` and `'new'` gets the demo as both.
#[test]
fn every_sql_example_runs() {
    let (scratch, demo) = (Scratch::new(), workspace().join("demo"));
    let (mut count, mut failures) = (0, Vec::new());
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        for example in text.split("```sql\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
            let names: &[&str] = if example.contains("'old'") { &["old", "new"] } else { &["demo"] };
            let run = perfql().args(names.iter().map(|name| format!("{name}={}", demo.join("demo.data").display())));
            let output = run.arg("--symfs").arg(demo.join("symfs")).dir(&scratch).stdin(example).output();
            count += 1;
            if output.code != Some(0) {
                failures.push(format!("{}:\n{example}{}", page.display(), output.stderr));
            }
        }
    }
    assert!(count > 10 && failures.is_empty(), "of {count} examples:\n{}", failures.join("\n"));
}

/// A command line of the manual, and the output that a `console` block shows for it.
struct Example {
    line: String,
    shown: Vec<String>,
}

fn command_lines(page: &str) -> Vec<Example> {
    let mut examples: Vec<Example> = Vec::new();
    for (language, block) in page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
        for line in block.lines() {
            let command = line.trim_start_matches("$ ");
            match command.find("perfql") {
                Some(at) if (at == 0 || command.starts_with("sudo ")) && !command.contains("[PROFILE") => {
                    let line = command[at..].replace("perfql)\"", "perfql");
                    examples.push(Example { line, shown: Vec::new() });
                }
                _ if language == "console" => examples.last_mut().unwrap().shown.push(line.into()),
                _ => {}
            }
        }
    }
    examples
}

/// A folder with the demo under each name that the manual gives a profile.
fn stand_ins() -> Scratch {
    let (scratch, demo) = (Scratch::new(), workspace().join("demo"));
    symlink(&demo, scratch.join("demo")).unwrap();
    perfql().dir(&scratch).words("pack demo/demo.data --symfs demo/symfs -o perf.data").succeeds();
    let packed = fs::read(scratch.join("perf.data")).unwrap();
    for name in ["app", "old", "new", "all", "main", "branch", "before/1", "after/1"] {
        scratch.write(format!("{name}.data"), &packed);
    }
    for version in [1, 2] {
        scratch.write(format!("fleet/host=a/version={version}/1.data"), &packed);
    }
    for name in ["cpu", "old", "new"] {
        scratch.write(format!("{name}.pprof"), crate::formats::pprof::cpu(100).encode_to_vec());
    }
    scratch.write("slow.csv", "tid,start,end\n1,0,1\n");
    scratch.write("token", "a-token-that-is-long-enough");
    scratch.write("queries/thread_hot.sql", "SELECT count(*) FROM samples WHERE comm = $comm");
    scratch
}

#[test]
fn every_command_line_runs_and_prints_what_is_shown() {
    let (scratch, mut failures, mut count) = (stand_ins(), Vec::new(), 0);
    for page in pages() {
        for Example { line, shown } in command_lines(&fs::read_to_string(&page).unwrap()) {
            let line = [" # ", " && go ", " || "].iter().fold(&*line, |line, end| line.split(end).next().unwrap());
            // These need a program, a network or a terminal, so only their flags are checked.
            let needs_more = ["record", "compare", "serve", "worker", "browse", " ui", "s3://", "perfql runs"]
                .iter()
                .any(|it| line.contains(it));
            let flags = line.split(" -- ").next().unwrap().split(" ./app").next().unwrap();
            let script = match needs_more {
                true => format!("{flags} --help").replace("$(pidof redis-server)", "1"),
                false => line
                    .replace(" parse", " compress_block")
                    .replace("lexer.c", "packer.c")
                    .replace("lvm.c", "packer")
                    .replace("8123.40,8123.45", "2683.40,2683.45")
                    .replace("~/.local/share/bash-completion/completions/", ""),
            };
            let script = format!("perfql() {{ \"$0\" \"$@\"; }}; {script}");
            let output =
                Run::new("sh").dir(&scratch).args(["-c", &script, env!("CARGO_BIN_EXE_perfql-under-test")]).output();
            let printed = Vec::from_iter(output.stdout.lines().map(str::trim_end));
            count += 1;
            if output.code != Some(0) || line.contains("demo/") && !shown.is_empty() && printed != shown {
                failures.push(format!("{}: {line}\n{}{}", page.display(), output.stdout, output.stderr));
            }
        }
    }
    assert!(count > 40 && failures.is_empty(), "of {count} examples:\n{}", failures.join("\n"));
}

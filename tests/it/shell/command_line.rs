//! Arguments, stdin and exit statuses.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use perfql_tests::{Run, Scratch, fixtures};

use super::{assert_has, on};
use crate::perfql;

const COUNT: &str = "SELECT count(*) AS n FROM samples";

#[test]
fn options_may_stand_anywhere() {
    let scratch = Scratch::new();
    fixtures::write("calls", &scratch);
    fixtures::write("timeline", &scratch);
    let args = [
        "--format",
        "csv",
        "calls.data",
        "-c",
        COUNT,
        "timeline.data",
        "--partitions",
        "3",
        "--memory-limit",
        "1.5 GiB",
    ];
    assert_eq!(perfql().dir(&scratch).args(args).succeeds().stdout, "n\n14\n");
    for words in ["--format csv reports", "reports --format csv"] {
        assert!(perfql().words(words).succeeds().stdout.starts_with("report,description\n"));
    }
}

#[test]
fn perf_data_is_opened_if_no_profile_is_named() {
    let scratch = Scratch::new();
    assert_eq!(perfql().dir(&scratch).query(COUNT).lines(), ["0"]);
    fs::rename(fixtures::write("calls", &scratch), scratch.join("perf.data")).unwrap();
    assert_eq!(perfql().dir(&scratch).query(COUNT).lines(), ["5"]);
}

#[test]
fn stdin_takes_statements_and_dot_commands() {
    let input = "\u{feff}.mode csv\r\nCREATE VIEW v AS SELECT ';\r\n.mode json' AS a;\r\n.set n 2\r\nSELECT length(a) AS a FROM v; SELECT $n AS b";
    assert_eq!(perfql().stdin(input).succeeds().stdout, "a\n12\n\nb\n2\n");
    assert_has(&perfql().stdin(".mode csv\nSELECT 1;\n.timer off\n\nSELECT nope").exits_with(1).stderr, "stdin:5:8: ");
}

#[test]
fn each_kind_of_failure_has_its_status() {
    let scratch = Scratch::new();
    for (args, status, message) in [
        (&["missing.data", "-c", COUNT][..], 1, "missing.data"),
        (&["-c", "SELECT nope"], 1, "there is no column nope"),
        (&["-f", "hot_function"], 1, "did you mean hot_functions?"),
        (&["--kallsyms", "nowhere", "-c", COUNT], 1, "cannot read --kallsyms nowhere"),
        (&["--fromat", "csv"], 2, "--format"),
        (&["--set", "top"], 2, "NAME=VALUE"),
        (&["--memory-limit", "lots"], 2, "512M"),
        (&["--partitions", "0"], 2, "from 1"),
        (&["-"], 2, "both a profile and SQL"),
        (&["-c", "SELECT assert(1 > 2, 'too slow')"], 3, "assertion failed: too slow"),
    ] {
        let output = perfql().dir(&scratch).args(args).exits_with(status);
        assert_has(&output.stderr, message);
        assert_eq!(output.stdout, "");
    }
}

#[test]
fn warnings_go_to_stderr_once_and_there_is_no_progress() {
    let sql = "SELECT sum(latency) AS wall FROM samples";
    let output = on("calls", &Scratch::new()).args(["--format", "ndjson", "-c", sql, "-c", sql]).succeeds();
    assert_eq!(output.stdout, "{\"wall\":null}\n".repeat(2));
    assert_eq!(output.stderr.lines().count(), 1, "{}", output.stderr);
    assert!(output.stderr.starts_with("warning: ") && output.stderr.contains("--switch-events"));
}

fn spawn(args: &[&str], scratch: &Scratch) -> std::process::Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_perfql-under-test"));
    command.args(args).current_dir(&**scratch).env("HOME", &**scratch);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[test]
fn an_endless_result_streams_and_a_closed_pipe_ends_it_quietly() {
    for format in ["table", "csv", "tsv", "json", "ndjson", "markdown", "parquet", "arrow"] {
        let mut child = spawn(&["--format", format, "-c", "SELECT * FROM range(1000000000000)"], &Scratch::new());
        child.stdout.take().unwrap().read_exact(&mut [0; 100]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()), "{format}");
    }
}

#[test]
fn a_profile_that_shrinks_under_a_query_ends_it_with_a_message() {
    let scratch = Scratch::new();
    let path = fixtures::write("busy", &scratch);
    // The first rows fill the pipe, which holds the scan back until the file has shrunk.
    let sql = "SELECT repeat('x', 100000), period FROM samples";
    let mut child = spawn(&["busy.data", "--format=csv", "--partitions=1", "--batch-size=4", "-c", sql], &scratch);
    let mut rows = BufReader::new(child.stdout.take().unwrap());
    rows.read_line(&mut String::new()).unwrap();
    File::create(&path).unwrap();
    std::io::copy(&mut rows, &mut std::io::sink()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_has(&String::from_utf8_lossy(&output.stderr), "busy.data shrank");
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn completions_name_the_flags_and_subcommands() {
    for shell in ["bash", "zsh", "fish"] {
        let script = perfql().args(["completions", shell]).succeeds().stdout;
        assert!(script.contains("flamegraph") && script.contains("memory-limit"), "{shell}");
    }
}

#[test]
#[ignore = "needs bash"]
fn bash_completes_a_flag() {
    let script = perfql().words("completions bash").succeeds().stdout;
    let ask = "COMP_WORDS=(perfql --memo); COMP_CWORD=1; _perfql perfql --memo perfql; echo ${COMPREPLY[@]}";
    assert_eq!(Run::tool("bash").stdin(format!("{script}\n{ask}")).succeeds().stdout, "--memory-limit\n");
}

#[test]
fn symfs_may_name_its_layout() {
    for layout in ["", ",flat", ",hierarchy"] {
        assert_eq!(perfql().arg(format!("--symfs=.{layout}")).query("SELECT 1").lines(), ["1"]);
    }
}

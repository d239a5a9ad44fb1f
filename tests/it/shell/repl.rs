//! The prompt, driven through a pseudo-terminal.

use std::fs;
use std::process::Command;

use perfql_tests::{Scratch, Terminal, fixtures};

use super::{assert_has, on_terminal};

const ENDLESS: &str = "SELECT sum(value % 7) FROM range(1000000000000000);";

/// A shell at its first prompt, which writes CSV.
fn shell(scratch: &Scratch) -> Terminal {
    fixtures::write("calls", scratch);
    let mut terminal = on_terminal(&["calls.data", "--format", "csv"], 100, scratch);
    terminal.prompt();
    terminal
}

#[test]
fn it_opens_with_the_profile_and_things_to_try_that_work() {
    let scratch = Scratch::new();
    fixtures::write("timeline", &scratch);
    let mut terminal = on_terminal(&["timeline.data"], 100, &scratch);
    let welcome = terminal.prompt();
    assert_has(&welcome, "testhost");
    assert_has(&welcome, "cpu-clock; with context switches");
    let tries: Vec<&str> =
        welcome.lines().skip_while(|line| *line != "Try").filter_map(|line| line.strip_prefix("  ")).collect();
    assert_eq!(tries.len(), 4, "{welcome}");
    for line in tries {
        let printed = terminal.enter(line.split("  ").next().unwrap());
        assert!(printed.contains("──") || printed.contains("conclusion"), "{printed}");
    }
    terminal.press("\x04");
    assert_eq!(terminal.end().0, Some(0));
}

#[test]
fn a_statement_spans_lines_until_its_semicolon() {
    let scratch = Scratch::new();
    let mut terminal = shell(&scratch);
    assert_eq!(
        terminal.enter("SELECT 'a;\rb' AS text, -- not yet;\r  count(*) AS n\rFROM samples;"),
        "text,n\n\"a;\nb\",5\n"
    );
}

#[test]
fn it_carries_on_after_errors() {
    let scratch = Scratch::new();
    let mut terminal = shell(&scratch);
    assert_has(&terminal.enter("SELECT perod FROM samples;"), "did you mean period?");
    assert_has(&terminal.enter("SELECT assert(false, 'no');"), "assertion failed");
    assert_has(&terminal.enter(".tabels"), "did you mean tables?");
    assert_has(&terminal.enter(".open missing.data"), "missing.data");
    assert_eq!(terminal.enter("SELECT sum(period) AS total FROM samples;"), "total\n1000\n");
    terminal.submit("exit");
    assert_eq!(terminal.end().0, Some(0));
}

#[test]
fn tab_completes_each_kind_of_name() {
    let scratch = Scratch::new();
    let mut terminal = shell(&scratch);
    assert_eq!(terminal.enter("SELE\t max(peri\t) AS n FROM sampl\t;"), "n\n400\n");
    assert_eq!(terminal.enter("SELECT cachel\t(0x47) AS n;"), "n\n64\n");
    assert_eq!(terminal.enter("SELECT 1 AS n FROM profiles WHERE cpus_av\t = 4;"), "n\n1\n");
    assert_eq!(terminal.enter("SELECT 'pars\t' AS n;"), "n\nparse\n");
    assert_has(&terminal.enter(".ru\t hot_f\t t\t1"), "85.0,3,hash");
    terminal.enter("CREATE VIEW zebras AS SELECT 3 AS stripes;");
    assert_eq!(terminal.enter("SELECT 1 AS n FROM zeb\t z WHERE z.str\t = 3;"), "n\n1\n");
}

#[test]
fn ctrl_c_cancels_a_query_or_a_line_but_not_the_shell() {
    let scratch = Scratch::new();
    let kept = scratch.write("kept.csv", "precious");
    let mut terminal = shell(&scratch);
    terminal.enter(".output kept.csv");
    terminal.submit(ENDLESS);
    terminal.until("Ctrl-C cancels");
    terminal.press("\x03");
    assert_has(&terminal.prompt(), "cancelled");
    assert_eq!(fs::read_to_string(kept).unwrap(), "precious");
    terminal.enter(".output");
    terminal.press("SELECT never\x03");
    terminal.prompt();
    assert_eq!(terminal.enter("SELECT 1 AS n;"), "n\n1\n");
}

#[test]
fn dot_commands_do_what_help_says() {
    let scratch = Scratch::new();
    fixtures::write("timeline", &scratch);
    scratch.write("my query.sql", "SELECT $word AS word");
    let mut terminal = shell(&scratch);
    for (input, part) in [
        (".help", ".timer on|off"),
        (".help samples", "latency DOUBLE"),
        (".help ratio", "ratio(a, b)"),
        (".help latency", "samples.latency"),
        (".tables", "parallelism,view,"),
        (".schema switches", "is_out,BOOLEAN,"),
        (".schema", "samples,ip,BIGINT UNSIGNED"),
        (".source hot_functions", "QUALIFY"),
        (".run", "regression_gate,"),
        (".open second=timeline.data", "second: "),
        ("SELECT count(*) FROM samples;", "\n14\n"),
        (".set word 'two words'", ""),
        (".read 'my query.sql'", "word\ntwo words\n"),
        (".set", "word,two words"),
        (".mode json", ""),
        (".timer on", ""),
        ("SELECT 1 AS n;", "{\"n\":1}\n]\nnote: took "),
        (".mode table", ""),
        (".maxrows 2", ""),
        ("SELECT * FROM range(5);", "2 of 5 rows"),
        (".output out.csv", ""),
        ("SELECT 1 AS a;", ""),
        ("SELECT 2 AS b;", ""),
    ] {
        let printed = terminal.enter(input);
        assert_has(&printed, part);
        assert!(!printed.contains("error:"), "{input}: {printed}");
    }
    assert_eq!(fs::read_to_string(scratch.join("out.csv")).unwrap(), "a\n1\n\nb\n2\n");
}

#[test]
fn history_outlives_the_shell_and_keywords_are_colored() {
    let scratch = Scratch::new();
    let start = || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_perfql-under-test"));
        command.args(["--format", "csv"]).env("HOME", &*scratch).current_dir(&*scratch);
        let mut terminal = Terminal::start(command, 100);
        terminal.prompt();
        terminal
    };
    start().enter("SELECT 6 * 7\rAS answer;");
    let mut terminal = start();
    terminal.press("\x1b[A");
    terminal.until("\x1b[34mSELECT");
    assert_eq!(terminal.enter(""), "answer\n42\n");
}

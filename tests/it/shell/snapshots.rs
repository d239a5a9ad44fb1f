//! What people read: help, messages and screens. `UPDATE_EXPECT=1` rewrites `tests/snapshots/`.

use expect_test::expect_file;
use itertools::Itertools;
use perfql_tests::{Scratch, Terminal, fixtures, workspace};

use super::on_terminal;
use crate::perfql;

#[track_caller]
fn assert_snapshot(name: &str, text: &str) {
    expect_file![workspace().join(format!("tests/snapshots/{name}.txt"))].assert_eq(text);
}

#[test]
fn help() {
    let help = |command: &str| perfql().words(command).arg("-h").succeeds().stdout;
    let main = help("");
    let listed = main.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    let pages = commands.map(|command| format!("$ perfql {command} -h\n{}", help(command))).collect_vec();
    assert_snapshot("help", &format!("$ perfql -h\n{main}\n{}", pages.join("\n")));
}

#[test]
fn messages() {
    let scratch = Scratch::new();
    std::fs::rename(fixtures::write("calls", &scratch), scratch.join("perf.data")).unwrap();
    scratch.write("notes.txt", "not a profile\n");
    let mistakes: &[&[&str]] = &[
        &["absent.data", "-c", "SELECT 1"],
        &["notes.txt", "-c", "SELECT 1"],
        &["-c", "SELECT symbl FROM samples"],
        &["-c", "SELECT * FROM sample"],
        &["-c", "SELECT FROM WHERE"],
        &["-c", "SELECT arg_max(symbol, period) FROM samples"],
        &["-c", "SELECT 1 / count(*) FROM lost"],
        &["-c", "SELECT * FROM call_tree(weight => 'heavy')"],
        &["-c", "SELECT * FROM call_tree(direction => 'up')"],
        &["-c", "SELECT * FROM call_tree(roots => 'main')"],
        &["-c", "SELECT * FROM 'absent.csv'"],
        &["-f", "sumary"],
        &["-c", "SELECT * FROM call_tree(event => 'cycles')"],
        &["report", "-s", "symbl"],
        &["report", "--latency"],
        &["flamegraph", "--weight", "wall"],
        &["flamegraph", "--event", "cycles"],
        &["annotate", "prase"],
        &["timeline"],
        &["browse"],
    ];
    let transcript = |args: &&[&str]| {
        let output = perfql().args(*args).dir(&scratch).output();
        let words = args.iter().map(|word| if word.contains(' ') { format!("\"{word}\"") } else { word.to_string() });
        // Why the kernel lacks symbols depends on this machine.
        let message = output.stderr.split_inclusive('\n').filter(|line| !line.contains("[kernel.kallsyms]")).join("");
        format!("$ perfql {}\n{message}status {}\n", words.format(" "), output.code.unwrap())
    };
    assert_snapshot("messages", &mistakes.iter().map(transcript).join("\n"));
}

#[test]
fn screens_of_the_browser() {
    let scratch = Scratch::new();
    std::fs::rename(fixtures::write("calls", &scratch), scratch.join("perf.data")).unwrap();
    let mut screens = String::new();
    let mut show = |terminal: &mut Terminal, keys: &str, awaited: &str| {
        terminal.press_for(keys, awaited);
        let rows = terminal.rows().into_iter().dedup_by(|a, b| a.is_empty() && b.is_empty());
        screens += &format!("=== after {keys:?}\n{}\n", rows.format("\n"));
    };
    let mut terminal = on_terminal(&["browse"], 80, &scratch);
    terminal.showing("+ main");
    show(&mut terminal, "e", "app hash");
    show(&mut terminal, "?", "Any key goes back");
    show(&mut terminal, "xf", "|all");
    let mut terminal = on_terminal(&["browse", "--no-children"], 80, &scratch);
    terminal.showing("+ hash");
    show(&mut terminal, "+", "+ render");
    assert_snapshot("browser", &screens);
}

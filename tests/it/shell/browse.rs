//! The browser, on a terminal.

use std::process::Command;

use perfql_tests::{Scratch, Terminal, fixtures};
use rustix::process::Signal;

use super::{assert_has, on, on_terminal, write_hostile};

const ESC: &str = "\x1b";
const DOWN: &str = "\x1b[B";
const END: &str = "\x1b[F";
const CLEARS_SCREEN: &str = "\x1b[2J";
const LEAVES_SCREEN: &str = "\x1b[?1049l\x1b[?25h";

fn browse(fixture: &str, scratch: &Scratch) -> Terminal {
    on_terminal(&["browse", fixtures::write(fixture, scratch).to_str().unwrap()], 100, scratch)
}

#[test]
fn functions_open_into_callees_and_callers() {
    let scratch = Scratch::new();
    let mut terminal = browse("calls", &scratch);
    let first =
        terminal.showing("100.00% 0.00% app app + main\n100.00% 0.00% app app + serve\n85.00% 85.00% app app + hash\n");
    // It is three times on one stack.
    assert_has(&first, "20.00% 0.00% app app + walk\n");
    assert!(!terminal.has_colors());
    terminal.press_for("+", "- main\n100.00% app + serve\n100.00% 0.00%");
    terminal.press_for("e", "- serve\n50.00% app - parse\n40.00% app hash\n25.00% app - render\n");
    terminal.press_for("c", "+ main\n100.00% 0.00%");
    terminal.press_for("E", "10.00% app app - parse\n40.00% app hash\n");
    terminal.press_for("C", "+ parse\n25.00% 0.00%");
    terminal.press_for("or", "- hash\n40.00% app + parse\n25.00% app + render\n20.00% app + walk\n");
    terminal.press_for("?", "Any key goes back");
    terminal.press("xq");
    assert_eq!(terminal.end().0, Some(0));
}

#[test]
fn zooms_narrow_the_list_and_esc_leaves_them() {
    let scratch = Scratch::new();
    let mut terminal = browse("calls", &scratch);
    terminal.showing("+ main");
    assert!(!terminal.press_for("k", "kernel only").contains("main"));
    terminal.press_for(ESC, "+ main");
    assert!(!terminal.press_for("td", "command app | object app").contains("kernel"));
    terminal.press_for("/ars\r", "callees\n50.00% 10.00% app app + parse\n\n");
    let screen = terminal.press_for("a", "Instructions");
    assert_has(&screen, "parse in app: 10.00% of cpu-clock");
    terminal.press_for("Hq", "+ parse");
}

#[test]
fn the_flags_of_report_give_its_rows_and_shares() {
    let scratch = Scratch::new();
    let path = fixtures::write("calls", &scratch);
    let screen = |flags: &[&str], rows| {
        on_terminal(&[&["report", "--tui", "-i", path.to_str().unwrap()], flags].concat(), 100, &scratch).showing(rows)
    };
    assert!(!screen(&["--no-children"], "85.00% app app + hash\n10.00% app app + parse\n").contains("main"));
    assert!(!screen(&["--no-children", "--symbols", "parse"], "\n10.00% app app + parse\n").contains("hash"));
}

#[test]
fn an_annotation_has_the_share_of_its_row_under_a_filter() {
    let scratch = Scratch::new();
    let path = fixtures::write("calls", &scratch);
    let mut terminal =
        on_terminal(&["browse", path.to_str().unwrap(), "--no-children", "--symbols", "parse"], 100, &scratch);
    terminal.showing("10.00% app app + parse");
    assert_has(&terminal.press_for("a", "Instructions"), "parse in app: 10.00% of cpu-clock");
}

#[test]
fn a_caller_without_samples_is_annotated_and_searched() {
    let scratch = Scratch::new();
    let mut terminal = browse("calls", &scratch);
    terminal.showing("+ main");
    assert_has(&terminal.press_for("a", "Instructions"), "main in app");
    terminal.press_for("/no such text\r", "No line has no such text");
}

#[test]
fn keys_change_the_event_the_weight_and_the_time() {
    let scratch = Scratch::new();
    let mut terminal = browse("two_events", &scratch);
    terminal.showing("75.00% 75.00% app app + parse");
    terminal.press_for("\t", "100.00% 100.00% app app + render");

    let mut terminal = browse("timeline", &scratch);
    terminal.showing("44.44% 44.44%");
    terminal.press_for("w", "57.14% 57.14% app app + parse");
    terminal.press_for("w", "Wall-clock time");
    terminal.press_for("w", "Overhead of");
    // Only parse ran in the first fifth.
    terminal.press_for("T\r\x1b[6~\x1b[6~\r", "100.00% 100.00% app app + parse");
    terminal.press_for(ESC, "44.44% 44.44%");
}

#[test]
fn the_flame_graph_is_as_wide_as_the_weights() {
    let scratch = Scratch::new();
    let mut terminal = browse("calls", &scratch);
    terminal.showing("+ main");
    terminal.press_for("f", "|all\n|main\n|serve\n|parse |render |walk |[ker\n|hash |hash |walk\n");
    terminal.press_for(&format!("{DOWN}{DOWN}{DOWN}\x1b[C"), "25.00% render");
    terminal.press_for("\r", "\n|render\n|hash\n\n");
    terminal.press_for(ESC, "|all");
}

#[test]
fn the_sql_behind_a_screen_gives_its_numbers() {
    let scratch = Scratch::new();
    let mut terminal =
        on_terminal(&[fixtures::write("calls", &scratch).to_str().unwrap(), "--format", "csv"], 200, &scratch);
    terminal.prompt();
    for (keys, screen, row) in [("/ars\r", "names with ars", "\n500.0,app,app,parse\n"), ("f", "|all", "\"]\",400.0\n")]
    {
        terminal.submit(".browse");
        terminal.showing("+ main");
        terminal.press_for(keys, screen);
        terminal.press("s");
        terminal.prompt();
        assert_has(&terminal.enter(""), row);
    }
}

#[test]
fn it_survives_any_size_and_hostile_names() {
    let scratch = Scratch::new();
    write_hostile(&scratch);
    let mut command = Command::new(env!("CARGO_BIN_EXE_perfql-under-test"));
    command.args(["report", "--tui", "-i", "hostile.data"]).current_dir(&*scratch);
    let mut terminal = Terminal::start(command, 120);
    assert_has(&terminal.showing("=1+1"), "]0;x");
    assert!(terminal.has_colors());
    for keys in ["E", "f", "fT"] {
        terminal.resize(3, 2);
        terminal.until(CLEARS_SCREEN);
        terminal.press_for(&format!("{keys}{END}"), "");
        terminal.resize(80, 24);
        assert_eq!(terminal.showing("Overhead of cpu-clock").lines().count(), 24);
    }
}

#[test]
fn any_exit_gives_the_terminal_back() {
    let scratch = Scratch::new();
    for signal in [None, Some(Signal::TERM), Some(Signal::INT), Some(Signal::HUP)] {
        let mut terminal = browse("calls", &scratch);
        terminal.showing("+ main");
        assert!(!terminal.echoes());
        match signal {
            Some(signal) => terminal.signal(signal),
            None => terminal.press("\x03"),
        }
        terminal.until(LEAVES_SCREEN);
        perfql_tests::eventually("the echo", || terminal.echoes().then_some(()));
        terminal.end();
    }
    assert_has(&on("calls", &scratch).args(["-c", ".browse"]).exits_with(2).stderr, "needs a terminal");
}

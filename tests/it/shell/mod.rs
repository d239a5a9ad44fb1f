//! The command as users meet it: arguments, output, saved queries, pictures and the prompt.

mod annotate;
mod browse;
mod command_line;
mod docs;
mod examples;
mod export;
mod formats;
mod perf_habits;
mod pictures;
mod python;
mod repl;
mod report_tables;
mod reports;
mod saved;
mod script;
mod snapshots;
mod sql;
mod writing;

use std::process::Command;

use perfql_tests::{Event, Profile, Run, Scratch, Terminal, fixtures};

use crate::perfql;

/// perfql on a fixture, which has its own name as a profile.
fn on(fixture: &str, scratch: &Scratch) -> Run {
    perfql().arg(format!("{fixture}={}", fixtures::write(fixture, scratch).display())).dir(scratch)
}

fn on_terminal(args: &[&str], columns: u16, scratch: &Scratch) -> Terminal {
    let mut command = Command::new(env!("CARGO_BIN_EXE_perfql-under-test"));
    command.args(args).current_dir(&**scratch).env("NO_COLOR", "1");
    Terminal::start(command, columns)
}

/// Thread names that mean something to a terminal, to XML, to a spreadsheet and to folded text.
const HOSTILE_NAMES: [&str; 4] = ["\x1b]0;x\x07\u{9b}2J", "<script>&\"'", "=1+1", "a;b 12"];

/// Writes `hostile.data`, with a serial sample of period 100 under each of [`HOSTILE_NAMES`].
fn write_hostile(scratch: &Scratch) {
    let mut profile = Profile::new([Event::cpu_clock().switches()]);
    for (time, name) in (1000..).step_by(1000).zip(HOSTILE_NAMES) {
        profile.comm(time, 7, name);
        let start = time * 0x1000;
        profile.map(time, 7, perfql_tests::synthetic::Mapping::code(format!("/{name}"), start..start + 0x1000));
        profile.sample(time + 1, 7).ip(start).period(100);
    }
    profile.switch_out(5000, 7);
    profile.write(scratch.join("hostile.data"));
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

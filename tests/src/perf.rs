//! The reference perf: `$PERF`, or else the one that the shared folder installs.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::Run;
use crate::files::shared;

pub fn path() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| match env::var_os("PERF") {
        Some(path) => path.into(),
        None => Run::tool(shared("tools/install-peer")).arg("perf").succeeds().stdout.trim().into(),
    });
    &PATH
}

pub fn command() -> Run {
    Run::new(path())
}

/// `perf record FLAGS -o OUTPUT -- WORKLOAD`.
#[track_caller]
pub fn record(output: PathBuf, flags: &str, workload: impl IntoIterator<Item: AsRef<OsStr>>) -> PathBuf {
    command().words("record --no-bpf-event").words(flags).arg("-o").arg(&output).arg("--").args(workload).succeeds();
    output
}

/// One event's part of a report.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Section {
    /// As perf names it, where it does.
    pub event: String,
    pub rows: Vec<Vec<String>>,
}

/// `perf report FLAGS`, without call graphs, cut into trimmed cells.
#[track_caller]
pub fn report(profile: &Path, flags: &str) -> Vec<Section> {
    // Cells are cut to a column's width unless one is given.
    let widths = ["400"; 12].join(",");
    let run = command().words("report -f --stdio -g none").args(["-t", "\x01", "-w", &widths]).words(flags);
    let mut sections = Vec::new();
    for line in run.arg("-i").arg(profile).succeeds().stdout.lines() {
        if line.starts_with("# Samples: ") {
            sections.push(Section { event: line.split('\'').nth(1).unwrap_or_default().into(), rows: Vec::new() });
        } else if let Some(section) = sections.last_mut().filter(|_| !line.starts_with('#') && !line.trim().is_empty())
        {
            section.rows.push(line.split('\x01').map(|cell| cell.trim().into()).collect());
        }
    }
    sections
}

/// The rows of every event of [`report`], with a space between their cells, sorted.
#[track_caller]
pub fn report_lines(profile: &Path, flags: &str) -> Vec<String> {
    let rows = report(profile, flags).into_iter().flat_map(|section| section.rows);
    let mut lines: Vec<_> = rows.map(|row| row.join(" ")).collect();
    lines.sort();
    lines
}

/// `perf script FLAGS`.
#[track_caller]
pub fn script(profile: &Path, flags: &str) -> String {
    command().words("script -f").words(flags).arg("-i").arg(profile).succeeds().stdout
}

/// The lines of one call chain of `perf script -F ip,dso`, up to the first user return address in no mapping.
pub fn sound_frames<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut is_past_user_code = false;
    Vec::from_iter(lines.take_while(|line| {
        let is_unmapped = line.ends_with("([unknown])");
        let is_in_kernel =
            line.split_whitespace().next().is_some_and(|ip| ip.len() == 16 && ip.starts_with("ffffffff"));
        let is_stray = is_unmapped && is_past_user_code;
        is_past_user_code |= !is_in_kernel;
        !is_stray
    }))
}

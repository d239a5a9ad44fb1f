//! The waits of a user of the page, timed in Chromium, and the size of the exported file.

use std::ffi::OsStr;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::Result;
use itertools::Itertools;
use perfql_tests::Daemon;
use perfql_tests::browser::drive;
use serde_json::{Value, json};

use crate::measure::median;
use crate::{Bench, profiles};

pub const NAME: &str = "page";

const PROFILES: [&str; 2] = ["stacks-1m", "stacks-10m"];
const FLAME: &str = "Flame graph";

/// What is timed, the step whose panel it waits for, and that panel.
const WAITS: [(&str, usize, &str); 7] = [
    ("The first flame graph", 0, FLAME),
    ("The summary beside it", 0, "Summary"),
    ("A zoom's finer frames", 1, FLAME),
    ("A range", 3, FLAME),
    ("Wall-clock time in it", 4, FLAME),
    ("Its table of functions", 5, "Functions"),
    ("Its lanes", 6, "Lanes"),
];

fn steps(url: &str) -> Value {
    json!([
        ["open", url],
        ["clickAt", FLAME, 0.01, 90],
        ["press", "Escape"],
        ["drag", "Over time", 0.3, 0.6],
        ["press", "w"],
        ["press", "2"],
        ["press", "3"],
    ])
}

pub fn run(bench: &Bench) -> Result<String> {
    let options = &bench.options;
    let mut text = "| Profile | Until it shows | Time | Fetched |\n|---|---|--:|--:|\n".to_owned();
    for profile in PROFILES.into_iter().filter(|it| options.program.as_ref().is_none_or(|only| only == it)) {
        let file = profiles::ensure(profile, &options.dir, &options.perf, &bench.perfql)?;
        let once = |_| {
            drive(steps(&Daemon::start(&bench.perfql, [OsStr::new("ui"), "--no-open".as_ref(), file.as_ref()]).url))
        };
        let runs = (0..options.runs).map(once).collect_vec();
        for (name, step, panel) in WAITS {
            let of = |value: &dyn Fn(&Value) -> Option<f64>| {
                median(runs.iter().map(|run| value(&run[step]).unwrap_or(f64::NAN)).collect())
            };
            let (seconds, megabytes) =
                (of(&|it| it["ready"][panel].as_f64()) / 1e3, of(&|it| it["bytes"].as_f64()) / 1e6);
            text += &format!("| `{profile}` | {name} | {seconds:.2} s | {megabytes:.2} MB |\n");
        }
        let (folder, start) = (tempfile::tempdir()?, Instant::now());
        let page = folder.path().join("page.html");
        crate::run(Command::new(&bench.perfql).arg("export").arg(&file).arg("-o").arg(&page).stderr(Stdio::null()))?;
        let (seconds, megabytes) = (start.elapsed().as_secs_f64(), page.metadata()?.len() as f64 / 1e6);
        let opened = drive(json!([["open", format!("file://{}", page.display())]]))[0]["ready"][FLAME].as_f64();
        text += &format!("| `{profile}` | Writing the file | {seconds:.1} s | {megabytes:.2} MB |\n");
        text +=
            &format!("| `{profile}` | The file's first flame graph | {:.2} s | |\n", opened.unwrap_or(f64::NAN) / 1e3);
    }
    Ok(text)
}

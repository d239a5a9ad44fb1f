//! The shell's welcome text. It reads only headers, so the prompt appears at once however large the profile is.

use std::io::{self, Write};

use anyhow::Result;
use indicatif::HumanBytes;
use perfql_render::{cut, numbers, printable, texts};

use crate::app::App;
use crate::messages;
use crate::output::terminal_width;

/// With more profiles than this, only their names are listed.
const MOST_DESCRIBED: usize = 4;

const PROFILES: &str = "SELECT profile, path, concat_ws(', ', hostname, arch, cpus_online || ' CPUs'), safe_cmdline, has_switches FROM profiles";
const EVENTS: &str = "SELECT profile, event FROM events";

pub async fn print(app: &App) -> Result<()> {
    let (profiles, has_switches) = describe_profiles(app).await.unwrap_or_else(|error| {
        messages::error(&error);
        (String::new(), false)
    });
    let mut tries = vec![(".run summary", "what bounds the run"), (".run hot_functions", "where the CPU time went")];
    if has_switches {
        tries.push((".run latency", "where the wall-clock time went"));
    }
    tries.push(("SELECT comm, count(*) FROM samples GROUP BY 1;", ""));
    if app.session.profile_names().is_empty() {
        tries = vec![(".open FILE", "open a profile; `perfql record` makes one"), ("SELECT * FROM host.pmus;", "")];
    }
    let mut text = format!("perfql {}\n{profiles}\nTry\n", env!("CARGO_PKG_VERSION"));
    for (what, why) in tries {
        text += format!("  {what:20}{why}").trim_end();
        text += "\n";
    }
    text += ".run lists the reports, .tables the tables and .help the rest. Tab completes.\n";
    Ok(io::stderr().write_all(text.as_bytes())?)
}

/// A few lines about the open profiles, and whether any of them has switch events.
pub async fn describe_profiles(app: &App) -> Result<(String, bool)> {
    let names = app.session.profile_names();
    let mut lines = Vec::new();
    let mut has_switches = false;
    if names.is_empty() {
        lines.push("No profile is open.".into());
    } else if names.len() > MOST_DESCRIBED {
        lines.push(format!("{} profiles: {}", names.len(), names.join(", ")));
    } else {
        let inquiry = app.inquiry();
        let profiles = app.wait(&inquiry, inquiry.rows(PROFILES)).await?;
        let events = app.wait(&inquiry, inquiry.rows(EVENTS)).await?;
        let (owners, event_names, switches) = (texts(&events, 0)?, texts(&events, 1)?, numbers(&profiles, 4)?);
        has_switches = switches.contains(&Some(1.0));
        for (row, switches) in switches.into_iter().enumerate() {
            let cell = |column| anyhow::Ok(texts(&profiles, column)?.swap_remove(row).unwrap_or_default());
            let name = cell(0)?;
            let file = std::fs::metadata(cell(1)?).ok().filter(|file| file.is_file());
            let size = file.map(|file| format!("{}, ", HumanBytes(file.len()))).unwrap_or_default();
            lines.push(format!("{name}: {size}{}", cell(2)?));
            let own = (0..events.num_rows()).filter(|event| owners[*event].as_ref() == Some(&name));
            let listed: Vec<&str> = own.filter_map(|event| event_names[event].as_deref()).collect();
            let with = if switches == Some(1.0) { "with" } else { "without" };
            lines.push(format!("  events   {}; {with} context switches", listed.join(", ")));
            lines.extend(
                Some(cell(3)?).filter(|command| !command.is_empty()).map(|command| format!("  command  {command}")),
            );
        }
    }
    let width = terminal_width(io::stderr()).unwrap_or(usize::MAX);
    Ok((lines.iter().map(|line| cut(&printable(line), width) + "\n").collect(), has_switches))
}

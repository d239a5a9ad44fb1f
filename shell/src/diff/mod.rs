//! `perfql diff`: turns flags into a call of `profile_diff` or `stream_diff`, and draws the rows as perf does.

mod query;
mod rows;
mod stream_text;
mod table_text;

use anyhow::{Result, bail};
use itertools::Itertools;
use perfql_engine::sql::Parameters;

use crate::app::{App, DEFAULT_PROFILE};
use crate::args::{Options, parse_percent};
use crate::messages;
use crate::output::Destination;
use crate::report::{Filters, literal};
use rows::Row;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The baseline: a profile, or a folder or glob of several runs
    #[arg(default_value = "perf.data.old", value_hint = clap::ValueHint::AnyPath)]
    old: String,

    /// What to compare with it
    #[arg(default_value = DEFAULT_PROFILE, value_hint = clap::ValueHint::AnyPath)]
    new: String,

    /// Compare by these columns of samples
    #[arg(short, long, value_name = "KEYS", default_value = "dso,symbol", conflicts_with = "stream")]
    #[arg(value_delimiter = ',')]
    sort: Vec<String>,

    /// Compare wall-clock time; both sides need switch records
    #[arg(long, conflicts_with = "stream")]
    latency: bool,

    /// Give no verdict on a change of fewer percentage points
    #[arg(long, value_name = "POINTS", default_value_t = 0.5, value_parser = parse_percent, conflicts_with = "stream")]
    threshold: f64,

    /// Show this many rows of each event or section; 0 shows all [default: all, or 5 streams]
    #[arg(long, value_name = "N")]
    top: Option<u32>,

    /// Compare the paths that led to the samples
    #[arg(long, help_heading = "Streams")]
    stream: bool,

    /// Keep this many branches or frames of a path; 0 keeps all [default: 8]
    #[arg(long, value_name = "N", requires = "stream", help_heading = "Streams")]
    depth: Option<u32>,

    /// Match places by source line, by line relative to the function's start, or by function [default: line]
    #[arg(long, value_parser = ["line", "relative", "function"], requires = "stream", help_heading = "Streams")]
    key: Option<String>,

    /// Where paths come from [default: branches if both sides have them, or else stacks]
    #[arg(long, value_parser = ["auto", "branches", "stacks"], requires = "stream", help_heading = "Streams")]
    kind: Option<String>,

    /// Print the query instead of running it
    #[arg(long)]
    show_sql: bool,

    #[command(flatten)]
    perf_habits: PerfHabits,

    #[command(flatten)]
    filters: Filters,
}

/// Flags of perf's that change nothing here.
#[derive(Debug, clap::Args)]
struct PerfHabits {
    #[arg(long, hide = true)]
    stdio: bool,
    #[arg(long, hide = true)]
    no_inline: bool,
    #[arg(short, long, hide = true)]
    force: bool,
    #[arg(short = 'g', long, hide = true, value_parser = ["none"])]
    call_graph: Option<String>,
}

pub async fn run(args: Args, options: &Options) -> Result<()> {
    let app = App::open(options, &[]).await?;
    let keys = query::keys(&args.sort, &app.session)?;
    let old = app.session.open(&args.old)?;
    let new = if args.new == args.old { old.clone() } else { app.session.open(&args.new)? };
    if args.new != args.old && old == new && args.new.contains('=') {
        bail!("both sides are named {}; give each a name of its own", new[0]);
    }
    let sides = format!("{}, {}", query::side(&old), query::side(&new));
    let has_switches = check_events(&app, &sides, &args).await?;

    let is_text = options.output.chosen_format().is_none();
    let top = args.top.filter(|&top| top > 0);
    let select = match args.stream {
        true => query::streams(&sides, &args),
        false => {
            query::table(&sides, &args, &keys, has_switches && !is_text, top.filter(|_| !is_text || args.show_sql))
        }
    };
    let sql = query::compared_samples(&app, &args, &keys).await? + &select;
    if !is_text && !args.show_sql {
        return app.print(&sql, &Parameters::default()).await;
    }
    let destination = Destination::open(options.output.path.as_deref())?;
    let text = if args.show_sql {
        format!("{sql};\n")
    } else {
        let rows = fetch(&app, &sql).await?;
        if rows.is_empty() {
            messages::warning("neither side has samples that pass the filters");
        }
        if args.stream { stream_text::render(&rows) } else { table_text::render(&rows, &keys, args.latency, top) }
    };
    destination.put(&text)
}

async fn fetch(app: &App, sql: &str) -> Result<Vec<Row>> {
    rows::of(&app.query(sql, &Parameters::default()).await?)
}

/// Warns of each event that cannot be compared; if none can, the query itself refuses. It tells whether every
/// profile has switch records.
async fn check_events(app: &App, sides: &str, args: &Args) -> Result<bool> {
    let sql = format!(
        "SELECT profile, event_name, has_partner, stream_kind IS NOT NULL AS has_streams, has_switches
         FROM _compared_events({sides}, {}) JOIN (SELECT profile, has_switches FROM profiles) USING (profile)
         ORDER BY is_new, profile, position",
        literal(args.kind.as_deref().unwrap_or("auto"))
    );
    let events = fetch(app, &sql).await?;
    let is_compared = |event: &Row| event.is("has_partner") && (!args.stream || event.is("has_streams"));
    let left_out = events.iter().filter(|event| !is_compared(event) && events.iter().any(is_compared));
    for event in left_out.unique_by(|event| event.text("event_name")) {
        let (name, profile) = (event.text("event_name"), event.text("profile"));
        messages::warning(match event.is("has_partner") {
            true => format!("{name} is left out; for its streams, record it with -g, or with -b, on both sides"),
            false => format!("{name} of {profile} has no partner; to compare it, record both sides with -e {name}"),
        });
    }
    match events.iter().find(|event| !event.is("has_switches")).map(|event| event.text("profile")) {
        Some(profile) if args.latency => {
            bail!("--latency needs context switches, and {profile} has none; record it with --switch-events")
        }
        without => Ok(without.is_none()),
    }
}

//! `perfql diff`.

use anyhow::{Result, bail};
use perfql_engine::sql::Parameters;
use perfql_engine::usage::UsageError;
use perfql_report::{Diff, DiffOptions};

use crate::app::{App, DEFAULT_PROFILE};
use crate::options::Options;
use crate::output::Destination;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The baseline: a profile, or a folder or glob of several runs
    #[arg(default_value = "perf.data.old", value_hint = clap::ValueHint::AnyPath)]
    old: String,

    /// What to compare with it
    #[arg(default_value = DEFAULT_PROFILE, value_hint = clap::ValueHint::AnyPath)]
    new: String,

    /// The two sides, as -i OLD -i NEW. Alone, it is NEW
    #[arg(short, long, value_name = "PROFILE", conflicts_with = "old", value_hint = clap::ValueHint::AnyPath)]
    input: Vec<String>,

    /// Print the query instead of running it
    #[arg(long)]
    show_sql: bool,

    #[command(flatten)]
    perf_habits: PerfHabits,

    #[command(flatten)]
    diff: DiffOptions,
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

pub async fn run(mut args: Args, options: &Options) -> Result<()> {
    args.diff.filters.reads_files = true;
    match &args.input[..] {
        [] => {}
        [new] => args.new = new.clone(),
        [old, new] => (args.old, args.new) = (old.clone(), new.clone()),
        _ => {
            return Err(UsageError::of(
                "a diff has two sides; for several runs a side, give a folder or a quoted glob",
            ));
        }
    }
    let app = App::open(options, &[]).await?;
    let old = app.session.open(&args.old)?;
    let new = if args.new == args.old { old.clone() } else { app.session.open(&args.new)? };
    if args.new != args.old && old == new && args.new.contains('=') {
        bail!("both sides are named {}; give each a name of its own", new[0]);
    }
    let inquiry = app.inquiry();
    for method in args.diff.filters.comms.iter().filter(|name| is_method_of_perf(name)) {
        let sql = format!("SELECT 1 FROM samples WHERE comm = {} LIMIT 1", perfql_report::browse::literal(method));
        if app.wait(&inquiry, inquiry.rows(&sql)).await?.num_rows() == 0 {
            return Err(UsageError::of(format!(
                "no command is named {method}. Here -c chooses commands, and not a method as in perf diff: leave it out, or compute with profile_diff() in SQL"
            )));
        }
    }
    let diff = app.wait(&inquiry, Diff::new(&inquiry, &old, &new, &args.diff)).await?;
    let is_text = options.output.chosen_format().is_none();
    if !is_text && !args.show_sql {
        return app.print(&diff.sql(true), &Parameters::default()).await;
    }
    let destination = Destination::open(&options.output)?;
    destination.put(&if args.show_sql { diff.sql(!is_text) + ";\n" } else { app.wait(&inquiry, diff.text()).await? })
}

fn is_method_of_perf(name: &str) -> bool {
    ["delta", "delta-abs", "ratio", "cycles"].contains(&name) || name.starts_with("wdiff")
}

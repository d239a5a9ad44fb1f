//! `perfql diff`.

use std::path::Path;

use anyhow::{Result, bail};
use perfql_engine::sql::Parameters;
use perfql_engine::usage::UsageError;
use perfql_report::{Diff, DiffOptions};

use crate::app::{App, DEFAULT_PROFILE};
use crate::options::Options;
use crate::output::Destination;

const PREVIOUS_PROFILE: &str = "perf.data.old";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// OLD and NEW, each a profile or a folder or glob of runs; with --old and --new, the profiles to choose from
    /// [default: perf.data.old perf.data]
    #[arg(value_name = "PROFILE", value_hint = clap::ValueHint::AnyPath)]
    sources: Vec<String>,

    /// The baseline is the profiles with these labels
    #[arg(long, value_name = "KEY=VALUE,...", value_parser = parse_labels, requires_all = ["new", "sources"])]
    old: Option<String>,

    /// Compare the profiles with these labels against the baseline
    #[arg(long, value_name = "KEY=VALUE,...", value_parser = parse_labels, requires = "old")]
    new: Option<String>,

    /// The two sides, as -i OLD -i NEW. A single -i names NEW
    #[arg(short, long, value_name = "PROFILE", conflicts_with = "sources", value_hint = clap::ValueHint::AnyPath)]
    input: Vec<String>,

    /// Print the query instead of running it
    #[arg(long)]
    show_sql: bool,

    #[command(flatten)]
    perf_habits: PerfHabits,

    #[command(flatten)]
    diff: DiffOptions,
}

/// Flags of `perf diff` that are accepted and ignored.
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
    let app = App::open(options, &[]).await?;
    let (old, new) = match (args.old.zip(args.new), &args.sources[..], &args.input[..]) {
        (Some((old, new)), sources, _) => {
            app.session.open_all(&Vec::from_iter(sources.iter().map(|source| with_subfolders(source))))?;
            (vec![old], vec![new])
        }
        (None, [], []) => open_sides(&app, PREVIOUS_PROFILE, DEFAULT_PROFILE)?,
        // A folder written by `perfql compare`.
        (None, [folder], []) if Path::new(folder).join("new-1.data").exists() => {
            app.session.open(folder)?;
            (vec!["side=old".into()], vec!["side=new".into()])
        }
        (None, [old], []) => open_sides(&app, old, DEFAULT_PROFILE)?,
        (None, [], [new]) => open_sides(&app, PREVIOUS_PROFILE, new)?,
        (None, [old, new], []) | (None, [], [old, new]) => open_sides(&app, old, new)?,
        _ => {
            return Err(UsageError::of(
                "a diff has two sides; for several runs a side, give a folder, or put the glob in quotes",
            ));
        }
    };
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

fn open_sides(app: &App, old: &str, new: &str) -> Result<(Vec<String>, Vec<String>)> {
    let old_names = app.session.open(old)?;
    let new_names = if new == old { old_names.clone() } else { app.session.open(new)? };
    if new != old && old_names == new_names && new.contains('=') {
        bail!("both sides are named {}; give each a name of its own", new_names[0]);
    }
    Ok((old_names, new_names))
}

/// Expands a folder with `KEY=VALUE` subfolders into a recursive glob, since those subfolders' names are labels.
pub fn with_subfolders(source: &str) -> String {
    let entries = std::fs::read_dir(source).into_iter().flatten().flatten();
    match entries.into_iter().any(|entry| entry.path().is_dir() && entry.file_name().to_string_lossy().contains('=')) {
        true => format!("{}/**", glob::Pattern::escape(source.trim_end_matches('/'))),
        false => source.into(),
    }
}

pub fn parse_labels(text: &str) -> Result<String, &'static str> {
    text.split(',')
        .all(|label| label.contains('='))
        .then(|| text.into())
        .ok_or("write it as KEY=VALUE, such as version=1.2")
}

fn is_method_of_perf(name: &str) -> bool {
    ["delta", "delta-abs", "ratio", "cycles"].contains(&name) || name.starts_with("wdiff")
}

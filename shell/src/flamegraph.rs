//! `perfql flamegraph`.

use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Result, ensure};
use clap::ValueHint;
use perfql_engine::usage::UsageError;
use perfql_render::Format;
use perfql_report::{Flamegraph, FlamegraphOptions};

use crate::app::{App, DEFAULT_PROFILE};
use crate::interpreter::Interpreter;
use crate::messages;
use crate::options::{Options, Script, parse_setting, profile_parser};
use crate::output::{Destination, OutputOptions};

const DEFAULT_FILE: &str = "flamegraph.svg";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Profiles to add up, or OLD and NEW for a differential graph; see --diff [default: perf.data]
    #[arg(value_name = "PROFILE", value_parser = profile_parser(), value_hint = ValueHint::AnyPath)]
    profiles: Vec<String>,

    /// The same as PROFILE, for compatibility with perf
    #[arg(short, long, value_name = "PROFILE", value_parser = profile_parser(), value_hint = ValueHint::AnyPath)]
    input: Option<String>,

    /// Add the profiles up, even if there are exactly two
    #[arg(long)]
    pooled: bool,

    /// Draw a differential graph of OLD and NEW. That is the default for two profiles, unless they are paths in
    /// alphabetical order, as a shell's glob gives them
    #[arg(long, conflicts_with = "pooled")]
    diff: bool,

    /// Draw a query of your own, which gives a stack and a weight: SQL, or a saved query
    #[arg(long, value_name = "SQL|FILE", conflicts_with_all = ["weight", "latency", "event", "normalize", "no_inline", "own_frames", "sort", "show_sql"])]
    query: Option<String>,

    /// Give $NAME a value in --query
    #[arg(long = "set", value_name = "NAME=VALUE", requires = "query", value_parser = parse_setting)]
    settings: Vec<(String, String)>,

    /// Print the query instead of running it
    #[arg(long)]
    show_sql: bool,

    #[command(flatten)]
    graph: FlamegraphOptions,
}

pub async fn run(mut args: Args, options: &Options) -> Result<()> {
    args.graph.filters.reads_files = true;
    let mut options = options.clone();
    let names_file = !args.show_sql && choose_output(&mut options.output);
    args.graph.marks_frames = options.output.format == Some(Format::Svg) && !args.show_sql;
    let mut sources: Vec<String> = args.input.iter().chain(&args.profiles).cloned().collect();
    if sources.is_empty() {
        sources.push(DEFAULT_PROFILE.into());
    }
    let is_differential = match &sources[..] {
        [_, _] if args.diff || args.graph.normalize && !args.pooled => true,
        [_, _] if args.pooled || args.input.is_some() => false,
        [first, second] if may_be_glob(first, second) => {
            if args.query.is_none() {
                messages::note("the two profiles are added up; to compare them, give --diff");
            }
            false
        }
        [_, _] => true,
        _ if args.diff => return Err(UsageError::of("--diff needs two profiles, OLD and NEW")),
        _ => false,
    };
    let app = App::open(&options, &[]).await?;
    let mut sides = match is_differential {
        true => sources.iter().map(|source| app.session.open(source)).collect::<Result<Vec<_>, _>>()?,
        false => vec![app.session.open_all(&sources)?],
    };
    if sides.len() < sources.len() {
        sources = vec![format!("{} and {} more", sources[0], sources.len() - 1)];
    }
    let inquiry = app.inquiry();
    let profiles = app.wait(&inquiry, inquiry.readable_profiles()).await?;
    for (side, source) in sides.iter_mut().zip(&sources) {
        side.retain(|name| profiles.contains(name));
        ensure!(!side.is_empty(), "no profile of {source} can be read");
    }

    let script = match &args.query {
        Some(_) if !args.graph.filters.is_empty() => {
            return Err(UsageError::of("filters do not apply to --query: put them in its WHERE"));
        }
        Some(sql) if sql.contains(char::is_whitespace) && !Path::new(sql).exists() => {
            Script { commands: vec![sql.clone()], ..Script::default() }
        }
        Some(saved) => Script { files: vec![saved.clone()], ..Script::default() },
        None => {
            let graph = app.wait(&inquiry, Flamegraph::new(&inquiry, &sides, &args.graph)).await?;
            if options.output.format == Some(Format::Pprof) && graph.has_source() && !args.show_sql {
                let mut out = Destination::open(&options.output)?;
                if out.is_terminal() {
                    return Err(UsageError::of("pprof is not for a terminal: name a file with -o"));
                }
                app.wait(&inquiry, graph.write_pprof(&inquiry, &mut out)).await?;
                return out.commit();
            }
            let Flamegraph { sql, subject, .. } = graph;
            if args.show_sql {
                return Destination::open(&options.output)?.put(&format!("{sql};\n"));
            }
            options.output.title.get_or_insert_with(|| format!("{}: {subject}", sources.join(" to ")));
            Script { commands: vec![sql], ..Script::default() }
        }
    };
    let settings = args.settings;
    Interpreter::new(app, options.output, settings.clone()).run_script(&Script { settings, ..script }).await?;
    if names_file {
        messages::note(format!("wrote {DEFAULT_FILE}; open it in a browser"));
    }
    Ok(())
}

/// Whether a shell glob could have expanded to these two paths. Shells sort by bytes or, in most locales, by letters
/// and digits alone.
fn may_be_glob(first: &str, second: &str) -> bool {
    let letters = |path: &str| path.to_lowercase().replace(|sign: char| !sign.is_alphanumeric(), "");
    let is_path = |text: &str| Path::new(text).exists() || text.contains(r"\x");
    is_path(first) && is_path(second) && (first < second || letters(first) < letters(second))
}

/// Defaults to SVG, and redirects SVG from a terminal to `DEFAULT_FILE`. Returns whether it redirected.
fn choose_output(output: &mut OutputOptions) -> bool {
    let format = *output.format.insert(output.chosen_format().unwrap_or(Format::Svg));
    let names_file = format == Format::Svg && output.path.is_none() && io::stdout().is_terminal();
    if names_file {
        output.path = Some(DEFAULT_FILE.into());
    }
    names_file
}

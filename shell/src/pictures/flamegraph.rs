//! `perfql flamegraph`: flags become a query of stacks and weights, which the output draws.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, bail, ensure};
use clap::{ValueEnum, ValueHint};
use datafusion::sql::sqlparser::ast::Ident;
use perfql_engine::sql::Parameters;

use crate::app::{App, DEFAULT_PROFILE};
use crate::args::{Options, Script};
use crate::interpreter::Interpreter;
use crate::messages::{self, UsageError, did_you_mean};
use crate::output::{Destination, Format, OutputOptions, numbers, texts};
use crate::report::{Filters, literal};

const DEFAULT_FILE: &str = "flamegraph.svg";

const EVENTS: &str = "\
SELECT event_name, max(unit), count(*) FILTER (WHERE NOT p.has_switches), count(*) FILTER (WHERE NOT e.has_stacks)
FROM events e JOIN profiles p USING (profile) GROUP BY 1 ORDER BY min(position), 1";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// One PROFILE, or OLD and NEW for a differential graph [default: perf.data]
    #[arg(value_name = "PROFILE", num_args = 0..=2, value_hint = ValueHint::AnyPath)]
    profiles: Vec<String>,

    /// The profile, as for perf
    #[arg(short, long, value_name = "PROFILE", conflicts_with = "profiles", value_hint = ValueHint::AnyPath)]
    input: Option<String>,

    /// What a frame's width stands for
    #[arg(long, default_value = "cpu")]
    weight: Weight,

    /// Short for --weight latency
    #[arg(long, conflicts_with = "weight")]
    latency: bool,

    /// The event to draw [default: the one with the most samples]
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,

    /// Scale OLD to the total of NEW, to compare shares instead of amounts
    #[arg(long)]
    normalize: bool,

    /// Leave out inlined functions, which is faster
    #[arg(long)]
    no_inline: bool,

    /// Draw a query of your own, which gives a stack and a weight: SQL, or a saved query
    #[arg(long, value_name = "SQL|FILE", conflicts_with_all = ["weight", "latency", "event", "normalize", "no_inline", "show_sql"])]
    query: Option<String>,

    /// Give $NAME a value in --query
    #[arg(long = "set", value_name = "NAME=VALUE", requires = "query", value_parser = crate::args::parse_setting)]
    settings: Vec<(String, String)>,

    /// Print the query instead of running it
    #[arg(long)]
    show_sql: bool,

    #[command(flatten)]
    filters: Filters,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Weight {
    /// The event's period: CPU time, for a clock
    #[value(alias = "period")]
    Cpu,
    /// Wall-clock time
    Latency,
    /// The number of samples
    Samples,
}

pub async fn run(args: Args, options: &Options) -> Result<()> {
    let mut options = options.clone();
    let names_file = !args.show_sql && choose_output(&mut options.output);
    let mut sources: Vec<String> = args.profiles.iter().chain(&args.input).cloned().collect();
    if sources.is_empty() {
        sources.push(DEFAULT_PROFILE.into());
    }
    if args.normalize && sources.len() < 2 {
        return Err(UsageError::of("--normalize needs two profiles, OLD and NEW"));
    }
    let app = App::open(&options, &[]).await?;
    let mut sides = sources.iter().map(|source| app.session.open(source)).collect::<Result<Vec<_>, _>>()?;
    let profiles = app.readable_profiles().await?;
    for (side, source) in sides.iter_mut().zip(&sources) {
        side.retain(|name| profiles.contains(name));
        ensure!(!side.is_empty(), "no profile of {source} can be read");
    }

    let conditions = args.filters.conditions(&app, &profiles).await?;
    let filters: String = conditions.all().map(|test| format!("\n    AND {test}")).collect();
    let script = match &args.query {
        Some(_) if !filters.is_empty() => {
            return Err(UsageError::of("filters do not apply to --query: put them in its WHERE"));
        }
        Some(sql) if sql.contains(char::is_whitespace) && !std::path::Path::new(sql).exists() => {
            Script { commands: vec![sql.clone()], ..Script::default() }
        }
        Some(saved) => Script { files: vec![saved.clone()], ..Script::default() },
        None => {
            let weight = if args.latency { Weight::Latency } else { args.weight };
            let event = Event::choose(&app, args.event.as_deref(), weight).await?;
            let sql = args.sql(&event, weight, &sides, &filters);
            if args.show_sql {
                return Destination::open(None)?.put(&format!("{sql};\n"));
            }
            options.output.title.get_or_insert_with(|| format!("{}: {}", sources.join(" to "), event.title(weight)));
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

/// Makes SVG the default, and keeps it off a terminal. It says whether it had to name the file itself.
fn choose_output(output: &mut OutputOptions) -> bool {
    let format = *output.format.insert(output.chosen_format().unwrap_or(Format::Svg));
    let names_file = format == Format::Svg && output.path.is_none() && io::stdout().is_terminal();
    if names_file {
        output.path = Some(DEFAULT_FILE.into());
    }
    names_file
}

struct Event {
    name: String,
    is_clock: bool,
}

impl Event {
    async fn choose(app: &App, wanted: Option<&str>, weight: Weight) -> Result<Self> {
        let events = app.query(EVENTS, &Parameters::default()).await?;
        let names: Vec<String> = texts(&events, 0)?.into_iter().flatten().collect();
        let name = match (wanted, names.as_slice()) {
            (Some(wanted), _) => wanted.into(),
            (None, [only]) => only.clone(),
            (None, _) => {
                let sql = "SELECT event_name FROM samples GROUP BY 1 ORDER BY count(*) DESC, 1";
                let sampled: Vec<String> =
                    texts(&app.query(sql, &Parameters::default()).await?, 0)?.into_iter().flatten().collect();
                let (most, others) = sampled.split_first().context("there is nothing to draw: there are no samples")?;
                if !others.is_empty() {
                    messages::note(format!("this shows {most}; --event chooses among {}", sampled.join(", ")));
                }
                most.clone()
            }
        };
        let Some(row) = names.iter().position(|known| *known == name) else {
            bail!(
                "there is no event {name}, only {}{}",
                names.join(", "),
                did_you_mean(&name, names.iter().map(String::as_str))
            );
        };
        let has_switches = numbers(&events, 2)?[row] == Some(0.0);
        ensure!(
            weight != Weight::Latency || has_switches,
            "latency needs a profile that was recorded with --switch-events"
        );
        if numbers(&events, 3)?[row] != Some(0.0) {
            messages::note("call stacks were not recorded, so the graph is flat; record with -g");
        }
        Ok(Self { name, is_clock: texts(&events, 1)?[row].as_deref() == Some("ns") })
    }

    fn title(&self, weight: Weight) -> String {
        match (weight, self.is_clock) {
            (Weight::Cpu, true) => "CPU time".into(),
            (Weight::Cpu, false) => self.name.clone(),
            (Weight::Latency, true) => "wall-clock time".into(),
            (Weight::Latency, false) => format!("latency of {}", self.name),
            (Weight::Samples, _) => format!("samples of {}", self.name),
        }
    }
}

impl Args {
    /// Adds up by stack id first, so that only distinct stacks are spelled out.
    fn sql(&self, event: &Event, weight: Weight, sides: &[Vec<String>], filters: &str) -> String {
        let (sum, unit) = match (weight, event.is_clock) {
            (Weight::Cpu, true) => ("sum(period)", "cpu_ns"),
            (Weight::Cpu, false) => ("sum(period)", event.name.as_str()),
            (Weight::Latency, true) => ("sum(latency)", "wall_ns"),
            (Weight::Latency, false) => ("sum(latency)", "latency"),
            (Weight::Samples, _) => ("count(*)", "samples"),
        };
        let column = |prefix: &str| Ident::with_quote('"', format!("{prefix}{unit}"));
        let weights = match sides {
            [old, new] => {
                // A side of several runs counts as their mean.
                let side = |names: &[String]| {
                    let list: Vec<String> = names.iter().map(|name| literal(name)).collect();
                    format!("CASE WHEN profile IN ({}) THEN ratio(weight, {}) ELSE 0 END", list.join(", "), names.len())
                };
                let (old, new) = (side(old), side(new));
                let scale = if self.normalize {
                    format!("\n         * ratio(sum({new}) OVER (), sum({old}) OVER ())")
                } else {
                    String::new()
                };
                format!("{old}{scale} AS {},\n       {new} AS {}", column("old_"), column("new_"))
            }
            _ => format!("weight AS {}", column("")),
        };
        let stack = if self.no_inline { "call_stack" } else { "stack" };
        let event = literal(&event.name);
        format!(
            "WITH weights AS (
  SELECT profile, comm, stack_id, {sum} AS weight
  FROM samples
  WHERE event_name = {event}{filters}
  GROUP BY 1, 2, 3
)
SELECT array_append({stack}, comm) AS stack,
       {weights}
FROM weights LEFT JOIN stacks USING (profile, stack_id)"
        )
    }
}

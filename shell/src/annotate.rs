//! `perfql annotate`.

use std::path::Path;

use anyhow::Result;
use clap::ValueHint;
use perfql_engine::sql::Parameters;
use perfql_engine::usage::UsageError;
use perfql_report::Filters;
use perfql_report::annotate::{Annotation, CompiledFunction, Look};

use crate::app::DEFAULT_PROFILE;
use crate::options::Options;
use crate::output::Destination;
use crate::subject;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A function's name, or a part of it. NAME@FILE, NAME@DSO or NAME@0xOFFSET picks one of several [default: the hottest]
    #[arg(value_name = "SYMBOL", conflicts_with = "symbol")]
    name: Option<String>,

    /// The same as SYMBOL, for compatibility with perf
    #[arg(short, long)]
    symbol: Option<String>,

    /// The profile [default: perf.data]
    #[arg(short, long, value_name = "PROFILE", value_hint = ValueHint::AnyPath)]
    input: Option<String>,

    /// The event [default: the one that measures time, or else the one with the most samples]
    #[arg(short, long)]
    event: Option<String>,

    /// The syntax of x86 instructions
    #[arg(short = 'M', long, value_parser = ["att", "intel"], default_value = "att")]
    disassembler_style: String,

    /// Also show long stretches without samples
    #[arg(long)]
    all: bool,

    /// Show instructions alone
    #[arg(long)]
    no_source: bool,

    /// Print the query, which gives the rows of --format, and do not run it
    #[arg(long)]
    show_sql: bool,

    /// Ignored; accepted for compatibility with perf
    #[arg(long, short = 'f', visible_aliases = ["stdio2", "source", "force"], action = clap::ArgAction::Count)]
    stdio: u8,

    #[command(flatten)]
    filters: Filters,
}

pub async fn run(args: Args, options: &Options) -> Result<()> {
    if let Some(name) = args.name.as_ref().filter(|name| name.ends_with(".data") && Path::new(name).exists()) {
        return Err(UsageError::of(format!("annotate takes a function's name; give the profile as -i {name}")));
    }
    let (app, inquiry, subject) =
        subject::open(options, args.input.as_deref().unwrap_or(DEFAULT_PROFILE), &args.filters).await?;
    let find = async {
        let event = subject.event(&inquiry, args.event.as_deref()).await?;
        CompiledFunction::find(&inquiry, &subject, &event, args.name.as_deref().or(args.symbol.as_deref()), None).await
    };
    let function = app.wait(&inquiry, find).await?;
    if args.show_sql {
        return Destination::open(&options.output)?.put(&format!("{};\n", function.sql(&subject)));
    } else if options.output.chosen_format().is_some() {
        return app.print(&function.sql(&subject), &Parameters::default()).await;
    }
    let look = Look { is_intel: args.disassembler_style == "intel", is_whole: args.all, lacks_source: args.no_source };
    Destination::open(&options.output)?
        .put(&app.wait(&inquiry, Annotation::new(&inquiry, &subject, function, look)).await?.text())
}

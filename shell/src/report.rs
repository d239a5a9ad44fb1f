//! `perfql report`.

use std::io::BufWriter;

use anyhow::Result;
use clap::ValueHint;
use perfql_engine::sql::Parameters;
use perfql_engine::usage::UsageError;
use perfql_report::{Report, ReportOptions, header_text, names_help};

use crate::app::{App, DEFAULT_PROFILE};
use crate::options::Options;
use crate::output::Destination;

#[derive(Debug, clap::Args)]
#[command(after_long_help = names_help(), args_override_self = true)]
pub struct Args {
    /// The profile [default: perf.data]
    #[arg(value_name = "PROFILE", value_hint = ValueHint::AnyPath, conflicts_with = "input")]
    profile: Option<String>,

    /// The profile, as perf names it
    #[arg(short, long, value_name = "PROFILE", value_hint = ValueHint::AnyPath)]
    input: Option<String>,

    /// Print the query, which gives the rows of --format, and do not run it
    #[arg(long)]
    show_sql: bool,

    /// Print only what the header says about the machine and the run
    #[arg(long)]
    header_only: bool,

    /// Include the topology and caches in the header
    #[arg(short = 'I', long)]
    show_info: bool,

    /// Accepted for perf's sake, and change nothing
    #[arg(long, short = 'f', visible_aliases = ["disable-order", "force", "no-group", "demangle"], action = clap::ArgAction::Count)]
    stdio: u8,

    #[command(flatten)]
    report: ReportOptions,
}

pub async fn run(mut args: Args, options: &Options) -> Result<()> {
    args.report.filters.reads_files = true;
    let source = args.input.as_deref().or(args.profile.as_deref()).unwrap_or(DEFAULT_PROFILE);
    let app = App::open(options, &[source.into()]).await?;
    let (is_text, path) = (options.output.chosen_format().is_none(), options.output.path.as_deref());
    let inquiry = app.inquiry();
    if args.header_only && is_text {
        return Destination::open(path)?.put(&app.wait(&inquiry, header_text(&inquiry, args.show_info)).await?);
    } else if args.header_only {
        return app.print("SELECT * FROM features", &Parameters::default()).await;
    }
    if let count @ (0 | 2..) = app.session.profile_names().len() {
        return Err(UsageError::of(format!(
            "a report is of one profile, and {source} has {count}; for several, query the view by_symbol"
        )));
    }
    let report = app.wait(&inquiry, Report::new(&inquiry, None, &args.report)).await?;
    if args.show_sql {
        Destination::open(path)?.put(&app.wait(&inquiry, report.sql()).await?)
    } else if is_text {
        let mut out = BufWriter::with_capacity(1 << 16, Destination::open(path)?);
        app.wait(&inquiry, report.text()).await?.write(&mut out)?;
        out.into_inner().map_err(|error| error.into_error())?.commit()
    } else {
        app.print(&app.wait(&inquiry, report.sql_with_notes()).await?, &Parameters::default()).await
    }
}

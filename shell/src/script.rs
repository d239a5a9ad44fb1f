//! `perfql script`.

use std::io::Write;

use anyhow::Result;
use perfql_engine::sql::Parameters;
use perfql_report::{Filters, Script, ScriptOptions, header_text};

use crate::options::Options;
use crate::output::Destination;
use crate::subject::{self, ProfileArg};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    profile: ProfileArg,

    /// First print what the header says about the machine and the run
    #[arg(long)]
    header: bool,

    /// Print the query, which gives the rows of --format, and do not run it
    #[arg(long)]
    show_sql: bool,

    /// Ignored; accepted for compatibility with perf
    #[arg(short, long)]
    force: bool,

    #[command(flatten)]
    script: ScriptOptions,

    #[command(flatten)]
    filters: Filters,
}

pub async fn run(args: Args, options: &Options) -> Result<()> {
    let (app, inquiry, subject) = subject::open(options, args.profile.source(), &args.filters).await?;
    let script = Script { inquiry: &inquiry, subject: &subject, options: &args.script };
    if options.output.chosen_format().is_some() && !args.show_sql {
        return app.print(&script.sql(), &Parameters::default()).await;
    }
    let mut destination = Destination::open(&options.output)?;
    if args.show_sql {
        return destination.put(&format!("{};\n", script.sql()));
    }
    if args.header {
        destination.write_all(app.wait(&inquiry, header_text(&inquiry, false)).await?.as_bytes())?;
    }
    // Avoid `app.wait`: its spinner would be mixed into the streamed lines or a pager.
    let outcome = script.write(&mut destination).await.and_then(|()| destination.commit());
    app.tell(inquiry.take_messages());
    outcome
}

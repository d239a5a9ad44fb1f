//! `perfql export`.

use std::io::BufWriter;
use std::path::Path;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use perfql_engine::usage::UsageError;
use perfql_report::{Filters, write_firefox_profile};

use crate::messages;
use crate::options::Options;
use crate::output::{Destination, OutputOptions};
use crate::subject::{self, ProfileArg};

const DEFAULT_FILE: &str = "profile.json.gz";

#[derive(Debug, clap::Args)]
#[command(after_help = "It writes -o FILE, or else profile.json.gz. A name that ends in .gz is compressed.")]
pub struct Args {
    #[command(flatten)]
    profile: ProfileArg,

    /// The event [default: the one that measures time, or else the one with the most samples]
    #[arg(short, long)]
    event: Option<String>,

    #[command(flatten)]
    filters: Filters,
}

pub async fn run(args: Args, options: &Options) -> Result<()> {
    let path = options.output.path.as_deref().unwrap_or(Path::new(DEFAULT_FILE));
    let is_json = |ending: &str| ending == "json" || ending == "gz";
    let promises_other = path.extension().is_some_and(|ending| !ending.to_str().is_some_and(is_json));
    if options.output.chosen_format().map_or(promises_other, |format| format != perfql_render::Format::Json) {
        return Err(UsageError::of(
            "export writes the Firefox Profiler's JSON, as .json or .json.gz; for pprof or SVG use flamegraph, and for tables -c SQL",
        ));
    }
    let mut destination = Destination::open(&OutputOptions { path: Some(path.into()), ..options.output.clone() })?;
    let (app, inquiry, subject) = subject::open(options, args.profile.source(), &args.filters).await?;
    let write = async {
        let event = subject.event_or_name(&inquiry, args.event.as_deref()).await?;
        if path.extension().is_none_or(|extension| extension != "gz") {
            return write_firefox_profile(&inquiry, &subject, &event, &mut destination).await;
        }
        let mut compressed = BufWriter::new(GzEncoder::new(&mut destination, Compression::fast()));
        write_firefox_profile(&inquiry, &subject, &event, &mut compressed).await?;
        compressed.into_inner().map_err(|error| error.into_error())?.finish()?;
        Ok(())
    };
    app.wait(&inquiry, write).await?;
    destination.commit()?;
    if options.output.path.is_none() {
        messages::note(format!("wrote {DEFAULT_FILE}; load it at https://profiler.firefox.com"));
    }
    Ok(())
}

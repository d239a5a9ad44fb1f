//! `perfql export`.

use std::io::BufWriter;
use std::path::Path;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use perfql_engine::usage::UsageError;
use perfql_report::{Filters, Message, write_firefox_profile};

use crate::app::App;
use crate::messages;
use crate::options::Options;
use crate::output::{Destination, OutputOptions};
use crate::page_profiles::PageProfiles;
use crate::subject;

const DEFAULT_FILE: &str = "profile.json.gz";

#[derive(Debug, clap::Args)]
#[command(
    after_help = "-o FILE.html is the page, which opens from disk. Any other -o FILE, or else profile.json.gz, is one profile for the Firefox Profiler; a name that ends in .gz is compressed."
)]
pub struct Args {
    #[command(flatten)]
    profiles: PageProfiles,

    /// Put the source text around sampled lines in the page
    #[arg(long)]
    with_source: bool,

    /// The event for the Firefox Profiler [default: the one that measures time, or else the one with the most samples]
    #[arg(short, long)]
    event: Option<String>,

    #[command(flatten)]
    filters: Filters,
}

pub async fn run(args: Args, options: &Options) -> Result<()> {
    let path = options.output.path.as_deref().unwrap_or(Path::new(DEFAULT_FILE));
    let is_page = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("html") || it.eq_ignore_ascii_case("htm"));
    if is_page { write_page(args, options).await } else { write_for_firefox(args, path, options).await }
}

async fn write_page(args: Args, options: &Options) -> Result<()> {
    if args.event.is_some() || !args.filters.is_empty() || options.output.format.is_some() {
        return Err(UsageError::of(
            "the page has every event and its own filters, so it takes no --event, filter or --format",
        ));
    }
    let destination = Destination::open(&options.output)?;
    let options = Options { source_dir: options.source_dir.clone().filter(|_| args.with_source), ..options.clone() };
    let app = App::for_serving(&options, args.with_source).await?;
    let subject = args.profiles.open(&app.session, options.output.title.clone()).await?;
    let exported = app.wait(&app.inquiry(), perfql_web::export(&app.session, &subject)).await?;
    destination.put(&exported.html)?;
    let (warnings, notes) = (exported.warnings.into_iter(), exported.notes.into_iter());
    app.tell(warnings.map(Message::Warning).chain(notes.map(Message::Note)).collect());
    Ok(())
}

async fn write_for_firefox(args: Args, path: &Path, options: &Options) -> Result<()> {
    let (&[source], false) = (&args.profiles.sources()[..], args.with_source || args.profiles.has_labels()) else {
        return Err(UsageError::of(
            "several profiles, --old, --new and --with-source are for the page: give -o FILE.html",
        ));
    };
    let is_json = |ending: &str| ending == "json" || ending == "gz";
    let promises_other = path.extension().is_some_and(|ending| !ending.to_str().is_some_and(is_json));
    if options.output.chosen_format().map_or(promises_other, |format| format != perfql_render::Format::Json) {
        return Err(UsageError::of(
            "export writes the page as .html, or the Firefox Profiler's JSON as .json or .json.gz; for pprof or SVG use flamegraph, and for tables -c SQL",
        ));
    }
    let mut destination = Destination::open(&OutputOptions { path: Some(path.into()), ..options.output.clone() })?;
    let (app, inquiry, subject) = subject::open(options, source, &args.filters).await?;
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

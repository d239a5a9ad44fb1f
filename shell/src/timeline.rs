//! `perfql timeline`.

use std::io::Write;

use anyhow::{Result, ensure};
use perfql_engine::sql::Parameters;
use perfql_engine::usage::UsageError;
use perfql_render::Format;
use perfql_render::timeline::{Timeline, svg, text};
use perfql_report::{Inquiry, TimelineOptions, TimelineQuery};

use crate::app::App;
use crate::options::Options;
use crate::output::Destination;
use crate::subject::ProfileArg;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    profile: ProfileArg,

    /// How many slices to cut the run into [default: what fits]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    slices: Option<u16>,

    #[command(flatten)]
    timeline: TimelineOptions,
}

pub async fn run(args: Args, options: &Options) -> Result<()> {
    let format = options.output.chosen_format().unwrap_or(Format::Table);
    if matches!(format, Format::Folded | Format::Pprof) {
        return Err(UsageError::of("a timeline has no stacks: try perfql flamegraph"));
    }
    let app = App::open(options, &[args.profile.source().into()]).await?;
    let name = only_profile(app.session.profile_names())?;
    let mut destination = Destination::open(&options.output)?;
    let fitting = match format {
        Format::Svg => svg::SLICES,
        _ => destination.width().unwrap_or(80).saturating_sub(text::MARGIN).max(10),
    };
    let slices = args.slices.map_or(fitting, usize::from);
    let inquiry = app.inquiry();
    let query = app.wait(&inquiry, TimelineQuery::new(&inquiry, slices, &args.timeline)).await?;
    if !matches!(format, Format::Table | Format::Svg) {
        return app.print(&query.sql(), &Parameters::default()).await;
    }

    let timeline = fetch(&app, &inquiry, query, &name, options.output.title.clone()).await?;
    let picture = match format {
        Format::Svg => svg::draw(&timeline)?,
        _ => text::draw(&timeline, destination.wants_color())?,
    };
    destination.write_all(picture.as_bytes())?;
    destination.commit()
}

pub fn only_profile(names: Vec<String>) -> Result<String> {
    let [name] = names.try_into().map_err(|_| UsageError::of("a timeline shows one profile"))?;
    Ok(name)
}

pub async fn fetch(
    app: &App,
    inquiry: &Inquiry,
    query: TimelineQuery<'_>,
    profile: &str,
    title: Option<String>,
) -> Result<Timeline> {
    let title = title.unwrap_or_else(|| format!("Threads running in {profile}"));
    let timeline = app.wait(inquiry, query.run(&title)).await?;
    ensure!(!timeline.slices.is_empty(), "there is nothing to draw: no thread of {profile} is known to have run");
    Ok(timeline)
}

//! `perfql timeline`: how many threads ran when, and what ran alone.

use std::io::Write;

use anyhow::{Result, ensure};
use clap::ValueHint;
use perfql_engine::sql::Parameters;

use super::{timeline_svg, timeline_text};
use crate::app::{App, DEFAULT_PROFILE};
use crate::args::Options;
use crate::messages::{UsageError, printable};
use crate::output::{Destination, Format, numbers, texts};

/// More than this many colors cannot be told apart.
pub const NAMED_FUNCTIONS: usize = 6;

const SLICES: &str = "SELECT * FROM timeline($slices) ORDER BY profile, slice";

/// Of each profile's event with the most samples, since events cannot be added up.
const SERIAL_FUNCTIONS: &str = "\
WITH functions AS (
  SELECT event_name, coalesce(symbol, dso) AS name, sum(period) AS period,
         sum(count(*)) OVER (PARTITION BY event_name) AS event_samples
  FROM samples WHERE parallelism = 1 AND latency > 0 GROUP BY 1, 2
)
SELECT name, ratio(period, sum(period) OVER (PARTITION BY event_name)) AS share FROM functions
QUALIFY rank() OVER (ORDER BY event_samples DESC, event_name) = 1 ORDER BY share DESC, name";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A profile that was recorded with switch events
    #[arg(default_value = DEFAULT_PROFILE, value_hint = ValueHint::AnyPath)]
    profile: String,

    /// How many slices to cut the run into [default: what fits]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    slices: Option<u16>,
}

pub struct Timeline {
    pub title: String,
    pub slices: Vec<Slice>,
    /// What ran alone, and for how many nanoseconds, the longest first.
    pub functions: Vec<(String, f64)>,
}

pub struct Slice {
    pub elapsed: f64,
    pub duration: f64,
    pub running: f64,
    pub serial: f64,
    pub symbol: Option<String>,
}

pub async fn run(args: Args, options: &Options) -> Result<()> {
    let format = options.output.chosen_format().unwrap_or(Format::Table);
    if matches!(format, Format::Folded | Format::Pprof) {
        return Err(UsageError::of("a timeline has no stacks: try perfql flamegraph"));
    }
    let app = App::open(options, &[args.profile]).await?;
    let [name] = &app.session.profile_names()[..] else { return Err(UsageError::of("a timeline shows one profile")) };
    let mut destination = Destination::open(options.output.path.as_deref())?;
    let fitting = match format {
        Format::Svg => timeline_svg::SLICES,
        _ => destination.width().unwrap_or(80).saturating_sub(timeline_text::MARGIN).max(10),
    };
    let mut parameters = Parameters::default();
    parameters.set_value("slices", args.slices.map_or(fitting as i64, i64::from).into());
    if !matches!(format, Format::Table | Format::Svg) {
        return app.print(SLICES, &parameters).await;
    }

    let title = options.output.title.clone().unwrap_or_else(|| format!("Threads running in {name}"));
    let timeline = Timeline::query(&app, &parameters, printable(&title).into()).await?;
    ensure!(!timeline.slices.is_empty(), "{name} has no context switches to draw: record with --switch-events");
    let picture = match format {
        Format::Svg => timeline_svg::draw(&timeline)?,
        _ => timeline_text::draw(&timeline, destination.wants_color())?,
    };
    destination.write_all(picture.as_bytes())?;
    destination.commit()
}

impl Timeline {
    async fn query(app: &App, parameters: &Parameters, title: String) -> Result<Self> {
        let safe = |name: Option<String>| name.map(|name| printable(&name).into_owned());
        let rows = app.query(SLICES, parameters).await?;
        let (elapsed, duration, running, serial) =
            (numbers(&rows, 2)?, numbers(&rows, 3)?, numbers(&rows, 4)?, numbers(&rows, 5)?);
        let slice = |(row, symbol): (usize, _)| {
            let [elapsed, duration, running, serial] =
                [&elapsed, &duration, &running, &serial].map(|column| column[row].unwrap_or(0.0));
            Slice { elapsed, duration, running, serial, symbol: safe(symbol) }
        };
        let mut timeline = Self {
            title,
            slices: texts(&rows, 6)?.into_iter().enumerate().map(slice).collect(),
            functions: Vec::new(),
        };

        let rows = app.query(SERIAL_FUNCTIONS, parameters).await?;
        let serial = timeline.serial();
        let shares = texts(&rows, 0)?.into_iter().zip(numbers(&rows, 1)?);
        timeline.functions =
            shares.filter_map(|(name, share)| Some((safe(name)?, share? * serial))).take(NAMED_FUNCTIONS).collect();
        Ok(timeline)
    }

    pub fn duration(&self) -> f64 {
        self.slices.iter().map(|slice| slice.duration).sum()
    }

    fn serial(&self) -> f64 {
        self.slices.iter().map(|slice| slice.serial).sum()
    }

    /// The top of the scale: at least 2, so that serial work never looks like a full machine.
    pub fn top(&self) -> f64 {
        self.slices.iter().map(|slice| slice.running).fold(2.0, f64::max).ceil()
    }

    pub fn summary(&self) -> String {
        let mean = self.slices.iter().map(|slice| slice.running * slice.duration).sum::<f64>() / self.duration();
        let serial = 100.0 * self.serial() / self.duration();
        format!("{}, {mean:.2} threads on average, {serial:.0}% serial", spell_time(self.duration()))
    }

    /// How long a function ran alone, and what share of the run that is.
    pub fn cost(&self, nanoseconds: f64) -> String {
        format!("{}, {:.1}% of the run", spell_time(nanoseconds), 100.0 * nanoseconds / self.duration())
    }

    /// For a slice that is mostly serial, the place of its function in `functions`, or else `NAMED_FUNCTIONS`.
    pub fn serial_function(&self, slice: &Slice) -> Option<usize> {
        let named = self.functions.iter().position(|(name, _)| Some(name) == slice.symbol.as_ref());
        (2.0 * slice.serial > slice.duration).then_some(named.unwrap_or(NAMED_FUNCTIONS))
    }

    /// Round times from 0, at most `most` of them.
    pub fn ticks(&self, most: usize) -> impl Iterator<Item = f64> {
        let duration = self.duration();
        let least = duration / most.max(1) as f64;
        let power = 10f64.powf(least.log10().floor());
        let step = [1.0, 2.0, 5.0]
            .map(|factor| factor * power)
            .into_iter()
            .find(|step| *step >= least)
            .unwrap_or(10.0 * power);
        (0..).map(move |count| f64::from(count) * step).take_while(move |time| *time < duration)
    }
}

/// Three digits and a unit.
pub fn spell_time(nanoseconds: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs"), (1.0, "ns")];
    let Some((size, unit)) = units.into_iter().find(|(size, _)| nanoseconds >= *size) else { return "0".into() };
    let value = nanoseconds / size;
    let scale = 10f64.powi((2 - value.log10() as i32).max(0));
    format!("{} {unit}", (value * scale).round() / scale)
}

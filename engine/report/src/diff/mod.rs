//! A comparison: turns options into a call of `profile_diff` or `stream_diff`, and draws the rows as perf does.

mod group_text;
mod query;
mod rows;
mod run_text;
mod stream_text;
mod table_text;

use anyhow::{Result, bail};
use itertools::Itertools;

use crate::column_keys;
use crate::facts::{Facts, remedy};
use crate::filters::{Filters, parse_percent};
use crate::inquiry::Inquiry;
use crate::selection::Selection;
use crate::sql::literal;
pub(crate) use query::side;
use rows::TextRow;
use table_text::{LATENCY, OVERHEAD};

const DEFAULT_SORT: &str = "dso,symbol";
const DEFAULT_THRESHOLD: f64 = 0.5;
const GROUP_ROWS: u32 = 5;

#[derive(Clone, Debug, clap::Args)]
pub struct DiffOptions {
    /// Compare by these columns of samples or of sort_keys
    #[arg(short, long, value_name = "KEYS", default_value = DEFAULT_SORT, conflicts_with = "stream")]
    #[arg(value_delimiter = ',')]
    pub sort: Vec<String>,

    /// Compare wall-clock time; both sides need switch records
    #[arg(long, conflicts_with = "stream")]
    pub latency: bool,

    /// Give no verdict on a change smaller than this many percentage points
    #[arg(long, value_name = "POINTS", default_value_t = DEFAULT_THRESHOLD, value_parser = parse_percent, conflicts_with = "stream")]
    pub threshold: f64,

    /// Show this many rows of each event or section; 0 shows all [default: all, or 5 streams, or 5 with --by]
    #[arg(long, value_name = "N")]
    pub top: Option<u32>,

    /// Compare separately for each value of this label, such as host, and list changed groups first
    #[arg(long, value_name = "LABEL", conflicts_with = "stream")]
    pub by: Option<String>,

    /// Count each sample for the program's own innermost function, and not for a runtime such as the JVM or libc
    #[arg(long, conflicts_with = "stream")]
    pub own_frames: bool,

    /// Compare the paths that led to the samples
    #[arg(long, help_heading = "Streams")]
    pub stream: bool,

    /// Keep this many branches or frames of a path; 0 keeps all [default: 8]
    #[arg(long, value_name = "N", requires = "stream", help_heading = "Streams")]
    pub depth: Option<u32>,

    /// Match frames by source line, by line relative to the function's start, or by function [default: line]
    #[arg(long, value_parser = ["line", "relative", "function"], requires = "stream", help_heading = "Streams")]
    pub key: Option<String>,

    /// Where paths come from [default: branches if both sides have them, or else stacks]
    #[arg(long, value_parser = ["auto", "branches", "stacks"], requires = "stream", help_heading = "Streams")]
    pub kind: Option<String>,

    #[command(flatten)]
    pub filters: Filters,
}

impl Default for DiffOptions {
    fn default() -> Self {
        Self {
            sort: DEFAULT_SORT.split(',').map(String::from).collect(),
            latency: false,
            threshold: DEFAULT_THRESHOLD,
            top: None,
            by: None,
            own_frames: false,
            stream: false,
            depth: None,
            key: None,
            kind: None,
            filters: Filters::default(),
        }
    }
}

pub struct Diff<'a> {
    inquiry: &'a Inquiry,
    options: &'a DiffOptions,
    keys: Vec<String>,
    /// SQL for the old and new sides: the first two arguments of `profile_diff` and `stream_diff`.
    sides: String,
    has_switches: bool,
    facts: Facts,
    with_clause: String,
}

impl<'a> Diff<'a> {
    /// Each side is a list of open profiles' names, or one label selector such as `version=1`.
    pub async fn new(inquiry: &'a Inquiry, old: &[String], new: &[String], options: &'a DiffOptions) -> Result<Self> {
        let mut keys = column_keys::find(inquiry, &options.sort).await?;
        // Rows are always grouped by event, so this key is redundant.
        keys.retain(|key| key.name != "event_name");
        let sides = format!("{}, {}", query::side(old), query::side(new));
        let has_switches = check_events(inquiry, &sides, options).await?;
        let facts = Facts::pooled(inquiry).await?;
        keys.retain(|key| key.name != "dso" || facts.has_objects || options.sort.join(",") != DEFAULT_SORT);
        let needs_names =
            !options.stream && keys.iter().any(|key| ["symbol", "srcline", "srcfile"].contains(&key.name.as_str()));
        if needs_names
            && let Some(objects) = inquiry.texts(&format!("SELECT * FROM _lost_names({sides})"), "objects").await?.pop()
        {
            inquiry.warn(format!(
                    "functions get no verdict, because one side lacks the names of {objects}; give it its binaries with --symfs, or compare with -s dso"
                ));
        }
        let selection = Selection::of_profiles(inquiry, &options.filters, &inquiry.readable_profiles().await?)
            .await?
            .folding(options.own_frames);
        let with_clause = query::compared_samples(&selection, &keys);
        Ok(Self {
            inquiry,
            options,
            keys: keys.into_iter().map(|key| key.name).collect(),
            sides,
            has_switches,
            facts,
            with_clause,
        })
    }

    /// The query for the rows. `with_latency` adds the latency columns if both sides have context switches.
    pub fn sql(&self, with_latency: bool) -> String {
        self.query(with_latency && self.has_switches, self.top())
    }

    /// Runs the comparison, and lays it out as `perf diff` does.
    pub async fn text(&self) -> Result<String> {
        let rows = rows::of(&self.inquiry.rows(&self.query(false, None)).await?)?;
        if rows.is_empty() {
            self.inquiry.warn("neither side has samples that pass the filters");
        }
        if self.options.stream {
            return Ok(stream_text::render(&rows, self.inquiry));
        }
        let measure = if self.options.latency { LATENCY } else { OVERHEAD };
        for event in rows.iter().filter(|row| measure.is_unjudged(row)).map(|row| row.text("event_name")).dedup() {
            self.inquiry
                .warn(format!("{event} gets no verdicts, because the files do not say how many samples it stands for"));
        }
        // Filters do not apply to `run_diff`. It falls back on samples without switches, so a separate `Inquiry`
        // discards that warning.
        let query = format!("SELECT * FROM run_diff({}{})", self.sides, query::grouping(self.options));
        let runs = rows::of(&Inquiry::new(self.inquiry.session()).rows(&query).await?)?;
        let table = |rows: &[TextRow], top| table_text::render(rows, &self.keys, &measure, top, &self.facts);
        let text = match &self.options.by {
            Some(label) => group_text::render(label, runs, rows, |rows| {
                table(rows, self.options.top.map_or(Some(GROUP_ROWS), |_| self.top()))
            }),
            None => run_text::render(&runs) + &table(&rows, self.top()),
        };
        let has_caveat = !self.options.filters.is_empty() && text.contains(" time:");
        Ok(if has_caveat { format!("# The times are of whole runs, without the filters.\n{text}") } else { text })
    }

    fn top(&self) -> Option<u32> {
        self.options.top.filter(|&top| top > 0)
    }

    fn query(&self, with_latency: bool, top: Option<u32>) -> String {
        let select = match self.options.stream {
            true => query::streams(&self.sides, self.options),
            false => query::table(&self.sides, self.options, &self.keys, with_latency, top),
        };
        format!("{}{select}", self.with_clause)
    }
}

/// Warns of each event that cannot be compared; if none can, the main query fails instead. Returns whether every
/// profile has switch records.
async fn check_events(inquiry: &Inquiry, sides: &str, options: &DiffOptions) -> Result<bool> {
    let sql = format!("SELECT * FROM _event_partners({sides}, {})", literal(options.kind.as_deref().unwrap_or("auto")));
    let events = rows::of(&inquiry.rows(&sql).await?)?;
    let is_compared = |event: &TextRow| event.is("has_partner") && (!options.stream || event.is("has_streams"));
    let compares_any = events.iter().any(is_compared);
    let left_out = events.iter().filter(|event| compares_any && !is_compared(event));
    for event in left_out.unique_by(|event| event.text("event_name")) {
        let (name, profile) = (event.text("event_name"), event.text("profile"));
        inquiry.warn(match event.is("has_partner") {
            true => format!("{name} is left out; for its streams, record it with -g, or with -b, on both sides"),
            false => format!("{name} of {profile} has no partner; to compare it, record that event on both sides"),
        });
    }
    match events.iter().find(|event| !event.is("has_switches")) {
        Some(event) if options.latency => {
            let remedy = remedy(Some(event.text("other_format")).filter(|it| !it.is_empty()), "--switch-events");
            bail!("--latency needs context switches, and {} has none; {remedy}", event.text("profile"))
        }
        without => Ok(without.is_none()),
    }
}

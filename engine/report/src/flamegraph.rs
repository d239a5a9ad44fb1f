//! A flame graph's query: stacks and weights, which `perfql_render` draws.

use std::io::Write;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use itertools::Itertools;
use perfql_engine::usage::{UsageError, did_you_mean};

use crate::column_keys;
use crate::diff::side;
use crate::facts::{EventFacts, Facts, remedy};
use crate::filters::Filters;
use crate::inquiry::Inquiry;
use crate::mode::Mode;
use crate::pprof::{self, Weights};
use crate::selection::Selection;
use crate::sql::{Argument, Expression, call, identifier, literal, one_of, query};
use crate::values::rows_of;

/// A picture's stacks are cut at a tenth of its narrowest box, since it may merge unnamed frames into one box.
const FINEST_PERCENT: &str = "0.005";

#[derive(Clone, Debug, Default, clap::Args)]
pub struct FlamegraphOptions {
    /// What a frame's width stands for
    #[arg(long, default_value = "cpu")]
    pub weight: Weight,

    /// Short for --weight latency
    #[arg(long, conflicts_with = "weight")]
    pub latency: bool,

    /// The event to draw [default: the format's own, or the one that measures time, or else the one with the most samples]
    #[arg(short, long, value_name = "NAME")]
    pub event: Option<String>,

    /// Scale OLD to the total of NEW, to compare shares instead of amounts
    #[arg(long)]
    pub normalize: bool,

    /// Leave out inlined functions, which is faster
    #[arg(long)]
    pub no_inline: bool,

    /// Fold away the frames of runtimes, such as the JVM and libc
    #[arg(long)]
    pub own_frames: bool,

    /// Split the graph at its root by these tags, or columns of samples or of sort_keys [default: comm]
    #[arg(short, long, value_name = "KEY,...", value_delimiter = ',')]
    pub sort: Vec<String>,

    /// Whether to suffix the names of kernel and inlined frames, so that the SVG can color them.
    #[arg(skip)]
    pub marks_frames: bool,

    #[command(flatten)]
    pub filters: Filters,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Weight {
    /// The event's period: CPU time, for a clock
    #[default]
    #[value(alias = "period")]
    Cpu,
    /// Wall-clock time while something ran
    Latency,
    /// The number of samples
    Samples,
    /// All of the run's wall-clock time, waits included, as in wall_time
    Wall,
    /// Each thread's time blocked or waiting for a CPU
    OffCpu,
}

pub struct Flamegraph {
    /// The query, whose rows hold a stack and a weight or, for two sides, an old and a new weight.
    pub sql: String,
    /// What the widths stand for, such as `CPU time`.
    pub subject: String,
    /// `None` for two sides.
    weights: Option<Weights>,
}

impl Flamegraph {
    /// `sides` holds names of open profiles: one list to add up, or two lists, old and new, to compare.
    pub async fn new(inquiry: &Inquiry, sides: &[Vec<String>], options: &FlamegraphOptions) -> Result<Self> {
        if options.normalize && sides.len() < 2 {
            return Err(UsageError::of("--normalize needs two profiles, OLD and NEW"));
        }
        if matches!(options.weight, Weight::Wall | Weight::OffCpu) {
            return Self::of_time(inquiry, sides, options).await;
        }
        let facts = Facts::pooled(inquiry).await?;
        let by_command = Vec::from_iter(facts.has_threads.then(|| "comm".into()));
        let roots =
            column_keys::find(inquiry, if options.sort.is_empty() { &by_command } else { &options.sort }).await?;
        let profiles = sides.iter().flatten().cloned().collect();
        let selection = Selection::of_profiles(inquiry, &options.filters, &profiles).await?.folding(options.own_frames);
        let weight = if options.latency { Weight::Latency } else { options.weight };
        let (is_perfs, has_tags) = (facts.other_format.is_none(), !facts.tag_keys.is_empty());
        let event = chosen_event(inquiry, facts, options.event.as_deref(), weight).await?;
        let mut samples = selection.samples(Mode::Normal).narrowed([format!("event_name = {}", literal(&event.name))]);
        if !inquiry.readable_profiles().await?.is_subset(&profiles) {
            samples.drop.push(one_of("profile", profiles.iter().map(|name| literal(name))));
        }
        let (name, unit) = (event.name.as_str(), event.unit.as_deref());
        let (sum, name, unit, mut subject) = match (weight, event.is_clock) {
            (Weight::Cpu, true) if is_perfs || name == "cpu" => ("sum(period)", "cpu", unit, "CPU time".into()),
            (Weight::Cpu, _) => ("sum(period)", name, unit, event.name.clone()),
            (Weight::Latency, true) => ("sum(latency)", "wall", unit, "wall-clock time".into()),
            (Weight::Latency, false) => ("sum(latency)", "latency", Some("events"), format!("latency of {name}")),
            _ => ("sum(sample_count)", "samples", Some("samples"), format!("samples of {name}")),
        };
        if weight == Weight::Samples && !is_perfs && samples.total(inquiry, "samples").await?.is_none() {
            bail!("the profile does not say how many samples {} stands for; leave out --weight samples", event.name);
        }
        let mut sum = sum.to_owned();
        if sides.len() == 1 && event.snapshots > 1 {
            (sum, subject) = (
                format!("{sum} / {}.0", event.snapshots),
                format!("{subject}, the mean of {} snapshots", event.snapshots),
            );
        }
        let mut bases = (1..).zip(&roots).map(|(number, root)| format!("{} AS base_{number}, ", root.text)).join("");
        if options.own_frames {
            bases += "CASE WHEN symbol = '[runtime]' THEN symbol END AS leaf, ";
        }
        let weights = |keys| format!("SELECT {keys}{bases}stack_id, {sum} AS weight FROM samples GROUP BY ALL");
        let tables = match sides {
            [old, new] if options.marks_frames => {
                let (old, new, is_latency) = (Expression(side(old)), Expression(side(new)), weight == Weight::Latency);
                let judged = query(
                    "_with_changes",
                    &[
                        ("weights", &"by_function"),
                        ("old", &old),
                        ("new", &new),
                        ("event", &event.name),
                        ("latency", &is_latency),
                        ("normalize", &options.normalize),
                    ],
                );
                format!(
                    "by_function AS ({}), weights AS ({judged})",
                    weights("profile, coalesce(symbol, dso) AS function, ")
                )
            }
            [_, _] => format!("weights AS (\n  {}\n)", weights("profile, ")),
            _ => format!("weights AS (\n  {}\n)", weights("")),
        };
        let sql = samples
            .around(&format!("WITH {tables}\n{}", options.select(&column_of(name, unit), sides, options.marks_frames)));
        let tags = if has_tags { "map_keys(tags) AS tag_keys, map_values(tags) AS tag_values, " } else { "" };
        let counted = samples.around(&format!(
            "SELECT {tags}{bases}stack_id, CAST({sum} AS DOUBLE) AS weight, sum(sample_count) AS samples FROM samples GROUP BY ALL"
        ));
        let keys = roots.into_iter().map(|root| root.name).collect();
        Ok(Self { sql, subject, weights: (sides.len() == 1).then(|| options.weights(counted, keys, name, unit)) })
    }

    /// Whether [`Flamegraph::write_pprof`] applies. Two sides have only names in common.
    pub fn has_source(&self) -> bool {
        self.weights.is_some()
    }

    /// Writes the stacks as pprof, with the files and lines that the rows of `sql` lack.
    pub async fn write_pprof(&self, inquiry: &Inquiry, out: impl Write) -> Result<()> {
        pprof::write(inquiry, self.weights.as_ref().context("a differential graph has no source lines")?, out).await
    }

    /// Builds the wall and off-cpu graphs. They sum intervals, not samples, so only thread and time filters apply.
    async fn of_time(inquiry: &Inquiry, sides: &[Vec<String>], options: &FlamegraphOptions) -> Result<Self> {
        let filters = &options.filters;
        let others = Filters { comms: Vec::new(), pid: Vec::new(), tid: Vec::new(), time: None, ..filters.clone() };
        if !others.is_empty() || options.event.is_some() || !options.sort.is_empty() {
            return Err(UsageError::of(
                "--weight wall and off-cpu take no --event or --sort, and of the filters only --time, --comms, --pid and --tid",
            ));
        }
        let profiles = side(&sides.concat());
        let lacking =
            inquiry.rows(&query("_profiles_without_switches", &[("side", &Expression(profiles.clone()))])).await?;
        if let Some(row) =
            rows_of(&lacking).next().filter(|row| options.weight == Weight::Wall || !row.is("side_has_totals"))
        {
            let profile = row.text("profile").unwrap_or_default();
            bail!(
                "this weight needs context switches, and {profile} has none; {}",
                remedy(row.text("other_format"), "--switch-events")
            );
        }
        let (weight, subject) = match options.weight {
            Weight::Wall => ("wall", "wall-clock time, with waits"),
            _ => ("off_cpu", "time off a CPU"),
        };
        let ([comms, ..], time) = (filters.lists()?, filters.time.as_ref().map(ToString::to_string));
        let times = call(
            "_time_by_stack",
            &[("weight", &weight), ("time", &time), ("comms", &comms), ("pid", &filters.pid), ("tid", &filters.tid)],
        );
        let key = if sides.len() == 2 { "profile, " } else { "" };
        let weights = format!(
            "SELECT {key}comm AS base_1, stack_id, leaf, weight FROM {times}\n  WHERE in_profiles(profile, {profiles})"
        );
        let summed = format!(
            "SELECT base_1, stack_id, arrow_cast(leaf, 'Utf8View') AS leaf, CAST(sum(weight) AS DOUBLE) AS weight FROM ({weights}) GROUP BY ALL"
        );
        Ok(Self {
            sql: format!(
                "WITH weights AS (\n  {weights}\n)\n{}",
                options.select(&column_of(weight, Some("ns")), sides, false)
            ),
            subject: subject.into(),
            weights: (sides.len() == 1).then(|| options.weights(summed, vec!["comm".into()], weight, Some("ns"))),
        })
    }
}

/// The name of a weight's column, whose ending tells a picture its unit.
fn column_of(name: &str, unit: Option<&str>) -> String {
    match unit {
        Some(unit @ ("ns" | "bytes" | "millionths")) => format!("{name}_{unit}"),
        _ => name.into(),
    }
}

async fn chosen_event(inquiry: &Inquiry, facts: Facts, wanted: Option<&str>, weight: Weight) -> Result<EventFacts> {
    if weight == Weight::Latency {
        facts.require_switches("latency")?;
    }
    let mut events = facts.events;
    let name = match (wanted, events.as_slice()) {
        (Some(wanted), _) => wanted.into(),
        (None, [only]) => only.name.clone(),
        (None, _) => {
            let sampled = inquiry.texts(&query("_sampled_events", &[("by_name", &true)]), "event").await?;
            let (most, others) = sampled.split_first().context("there is nothing to draw: there are no samples")?;
            if !others.is_empty() {
                inquiry.note(format!("this shows {most}; --event chooses among {}", sampled.join(", ")));
            }
            most.clone()
        }
    };
    let Some(position) = events.iter().position(|known| known.name == name) else {
        let mut names = events.iter().map(|event| event.name.as_str());
        let near = did_you_mean(&name, names.clone());
        bail!("there is no event {name}, only {}{near}", names.join(", "));
    };
    if !events[position].has_stacks {
        inquiry.note("call stacks were not recorded, so the graph is flat; record with -g");
    }
    Ok(events.swap_remove(position))
}

impl FlamegraphOptions {
    fn weights(&self, sql: String, keys: Vec<String>, name: &str, unit: Option<&str>) -> Weights {
        let (inlined, own_frames, hide_unresolved) = (!self.no_inline, self.own_frames, self.filters.hide_unresolved);
        Weights { sql, keys, name: name.into(), unit: unit.map(String::from), inlined, own_frames, hide_unresolved }
    }

    /// The query's last SELECT, which reads the table `weights`.
    fn select(&self, unit: &str, sides: &[Vec<String>], has_changes: bool) -> String {
        let (inlined, marked) = (!self.no_inline, self.marks_frames);
        let folding: [(&str, &dyn Argument); 5] = [
            ("own_frames", &self.own_frames.then_some(true)),
            ("weights", &"weights"),
            ("inlined", &inlined),
            ("marked", &marked),
            ("hide_unresolved", &self.filters.hide_unresolved),
        ];
        let [old, new] = sides else {
            let cut: [(&str, &dyn Argument); 1] = [("min_percent", &Expression(FINEST_PERCENT.into()))];
            let folded = call("_folded", &[&folding[..], &cut[..usize::from(self.marks_frames)]].concat());
            return format!("SELECT stack, weight AS {} FROM {folded}", identifier(unit));
        };
        let comparing: [(&str, &dyn Argument); 5] = [
            ("old", &Expression(side(old))),
            ("new", &Expression(side(new))),
            ("old_runs", &old.len()),
            ("new_runs", &new.len()),
            ("normalize", &self.normalize),
        ];
        let [old, new] = ["old", "new"].map(|side| identifier(&format!("{side}_{unit}")));
        let is_changed = if has_changes { ", changes > 0 AS is_changed" } else { "" };
        let sides = call("_folded_sides", &[&folding[..], &comparing].concat());
        format!("SELECT stack, old AS {old}, new AS {new}{is_changed}\nFROM {sides}")
    }
}

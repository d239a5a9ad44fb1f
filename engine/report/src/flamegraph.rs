//! A flame graph's query: stacks and weights, which `perfql_render` draws.

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use itertools::Itertools;
use perfql_engine::usage::{UsageError, did_you_mean};
use perfql_render::{numbers, texts};

use crate::column_keys::{self, ColumnKey};
use crate::diff::side;
use crate::filters::Filters;
use crate::inquiry::Inquiry;
use crate::mode::Mode;
use crate::selection::{Selection, Source};
use crate::sql::{BEST_EVENT_FIRST, identifier, literal, one_of, where_all};

const EVENTS: &str = "\
SELECT event_name, max(unit), count(*) FILTER (WHERE NOT p.has_switches), count(*) FILTER (WHERE NOT e.has_stacks)
FROM events e JOIN profiles p USING (profile) WHERE role <> 'bookkeeping' GROUP BY 1 ORDER BY min(position), 1";

const COMPARED_COLUMNS: &str = "profile, event_name, period, latency, parallelism, comm, process, pid, tid, cpu, mode, cgroup, \
dso, symbol, signature, srcfile, srcline";

#[derive(Clone, Debug, Default, clap::Args)]
pub struct FlamegraphOptions {
    /// What a frame's width stands for
    #[arg(long, default_value = "cpu")]
    pub weight: Weight,

    /// Short for --weight latency
    #[arg(long, conflicts_with = "weight")]
    pub latency: bool,

    /// The event to draw [default: the one that measures time, or else the one with the most samples]
    #[arg(short, long, value_name = "NAME")]
    pub event: Option<String>,

    /// Scale OLD to the total of NEW, to compare shares instead of amounts
    #[arg(long)]
    pub normalize: bool,

    /// Leave out inlined functions, which is faster
    #[arg(long)]
    pub no_inline: bool,

    /// Split the graph at its root by these columns of samples or of sort_keys [default: comm]
    #[arg(short, long, value_name = "KEY,...", value_delimiter = ',')]
    pub sort: Vec<String>,

    /// Whether the names of kernel and inlined frames get the endings that a picture colors them by.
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
    /// Gives a stack and a weight or, for two sides, an old and a new weight.
    pub sql: String,
    /// What the widths stand for, such as `CPU time`.
    pub subject: String,
}

impl Flamegraph {
    /// `sides` are the names of open profiles: all of them as one side, or the old and the new.
    pub async fn new(inquiry: &Inquiry, sides: &[Vec<String>], options: &FlamegraphOptions) -> Result<Self> {
        if options.normalize && sides.len() < 2 {
            return Err(UsageError::of("--normalize needs two profiles, OLD and NEW"));
        }
        if matches!(options.weight, Weight::Wall | Weight::OffCpu) {
            return Self::of_time(inquiry, sides, options).await;
        }
        let by_command = ["comm".into()];
        let roots =
            column_keys::find(inquiry.session(), if options.sort.is_empty() { &by_command } else { &options.sort })
                .await?;
        let profiles = sides.iter().flatten().cloned().collect();
        let mut source = Selection::of_profiles(inquiry, &options.filters, &profiles).await?.samples(Mode::Normal);
        let weight = if options.latency { Weight::Latency } else { options.weight };
        let event = Event::choose(inquiry, options.event.as_deref(), weight).await?;
        source.drop.push(format!("event_name = {}", literal(&event.name)));
        if !inquiry.readable_profiles().await?.is_subset(&profiles) {
            source.drop.push(format!("profile IN ({})", profiles.iter().map(|name| literal(name)).format(", ")));
        }
        Ok(Self { sql: options.sql(&event, weight, sides, &roots, &source), subject: event.title(weight) })
    }

    /// Its rows are stretches of time and not samples, so only filters on threads and time apply.
    async fn of_time(inquiry: &Inquiry, sides: &[Vec<String>], options: &FlamegraphOptions) -> Result<Self> {
        let filters = &options.filters;
        let others = Filters { comms: Vec::new(), pid: Vec::new(), tid: Vec::new(), time: None, ..filters.clone() };
        if !others.is_empty() || options.event.is_some() || !options.sort.is_empty() {
            return Err(UsageError::of(
                "--weight wall and off-cpu take no --event or --sort, and of the filters only --time, --comms, --pid and --tid",
            ));
        }
        let names = sides.iter().flatten().map(|name| literal(name));
        let mut tests = vec![one_of("profile", names)];
        let lacking = format!("SELECT min(profile) FROM profiles WHERE NOT has_switches AND {}", tests[0]);
        let has_totals = format!("SELECT count(*) FROM events WHERE role = 'off_cpu' AND {}", tests[0]);
        if let Some([Some(profile)]) = inquiry.text_rows(&lacking).await?.pop()
            && (options.weight == Weight::Wall || inquiry.text_rows(&has_totals).await? == [[Some("0".into())]])
        {
            bail!("this weight needs context switches, and {profile} has none; record it with --switch-events");
        }
        let [comms, ..] = filters.lists()?;
        let ids = |ids: &[i32]| ids.iter().map(i32::to_string).collect_vec();
        let lists = [
            ("comm", comms.iter().map(|name| literal(name)).collect()),
            ("pid", ids(&filters.pid)),
            ("tid", ids(&filters.tid)),
        ];
        tests.extend(
            lists.into_iter().filter(|(_, values)| !values.is_empty()).map(|(column, values)| one_of(column, values)),
        );
        let (times, unit, subject) = match options.weight {
            Weight::Wall => ("wall_time_during", "wall_ns", "wall-clock time, with waits"),
            _ => ("_off_cpu_time", "off_cpu_ns", "time off a CPU"),
        };
        let range = filters.time.as_ref().map_or("NULL".into(), |ranges| literal(&ranges.to_string()));
        let frames = options.frames();
        let stack =
            format!("array_append(CASE WHEN top IS NULL THEN {frames} ELSE array_prepend(top, {frames}) END, comm)");
        let stack = matched(&stack, sides);
        let sql = format!(
            "WITH weights AS (
  SELECT profile, comm, stack_id, sum(wall) AS weight,
         CASE WHEN state = 'running' THEN CASE WHEN NOT is_exact THEN '[not sampled]' END
              ELSE '[' || state || ']' END AS top
  FROM {times}({range}){}
  GROUP BY ALL
)
SELECT {stack} AS stack,
       {}
FROM weights LEFT JOIN {} USING (profile, stack_id)",
            where_all(&tests),
            options.weights(unit, sides),
            options.stacks(),
        );
        Ok(Self { sql, subject: subject.into() })
    }
}

struct Event {
    name: String,
    is_clock: bool,
}

impl Event {
    async fn choose(inquiry: &Inquiry, wanted: Option<&str>, weight: Weight) -> Result<Self> {
        let events = inquiry.rows(EVENTS).await?;
        let names: Vec<String> = texts(&events, 0)?.into_iter().flatten().collect();
        let name = match (wanted, names.as_slice()) {
            (Some(wanted), _) => wanted.into(),
            (None, [only]) => only.clone(),
            (None, _) => {
                let sql = format!("SELECT event_name FROM samples GROUP BY 1 ORDER BY {BEST_EVENT_FIRST}, 1");
                let sampled: Vec<String> = texts(&inquiry.rows(&sql).await?, 0)?.into_iter().flatten().collect();
                let (most, others) = sampled.split_first().context("there is nothing to draw: there are no samples")?;
                if !others.is_empty() {
                    inquiry.note(format!("this shows {most}; --event chooses among {}", sampled.join(", ")));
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
            inquiry.note("call stacks were not recorded, so the graph is flat; record with -g");
        }
        Ok(Self { name, is_clock: texts(&events, 1)?[row].as_deref() == Some("ns") })
    }

    fn title(&self, weight: Weight) -> String {
        match (weight, self.is_clock) {
            (Weight::Cpu, true) => "CPU time".into(),
            (Weight::Cpu, false) => self.name.clone(),
            (Weight::Latency, true) => "wall-clock time".into(),
            (Weight::Latency, false) => format!("latency of {}", self.name),
            _ => format!("samples of {}", self.name),
        }
    }
}

impl FlamegraphOptions {
    /// Adds up by stack id first, so that only distinct stacks are spelled out.
    fn sql(
        &self,
        event: &Event,
        weight: Weight,
        sides: &[Vec<String>],
        roots: &[ColumnKey],
        source: &Source,
    ) -> String {
        let (sum, unit) = match (weight, event.is_clock) {
            (Weight::Cpu, true) => ("sum(period)", "cpu_ns"),
            (Weight::Cpu, false) => ("sum(period)", event.name.as_str()),
            (Weight::Latency, true) => ("sum(latency)", "wall_ns"),
            (Weight::Latency, false) => ("sum(latency)", "latency"),
            _ => ("count(*)", "samples"),
        };
        let weights = self.weights(unit, sides);
        let append = |stack, root| format!("array_append({stack}, root_{root})");
        let stack = matched(&(1..=roots.len()).rev().fold(self.frames().to_owned(), append), sides);
        let roots = (1..).zip(roots).map(|(number, root)| format!("{} AS root_{number}", root.text)).join(", ");
        let samples = source.shown();
        let [with, function, is_changed, join] = self.verdicts(event, weight, sides, &samples).unwrap_or_default();
        format!(
            "WITH {with}weights AS (
  SELECT profile, {roots}, stack_id, {function}{sum} AS weight
  {samples}
  GROUP BY ALL
)
SELECT {stack} AS stack,
       {weights}{is_changed}
FROM weights LEFT JOIN {} USING (profile, stack_id){join}",
            self.stacks()
        )
    }

    /// For a differential picture, the parts of the query that give it the verdicts of `profile_diff` as `is_changed`.
    fn verdicts(&self, event: &Event, weight: Weight, sides: &[Vec<String>], samples: &str) -> Option<[String; 4]> {
        let [old, new] = sides else { return None };
        let prefix = if weight == Weight::Latency { "latency_" } else { "" };
        let test = if self.normalize {
            format!("abs({prefix}delta) > {prefix}noise")
        } else {
            format!("{prefix}verdict IS NOT NULL")
        };
        let changed = format!(
            "changed AS (
  WITH compared_samples AS (
    SELECT {}, CAST(NULL AS TEXT) AS label, true AS is_shown {samples}
  )
  SELECT DISTINCT coalesce(symbol, dso) AS changed FROM profile_diff({}, {}, latency => {}) WHERE event_name = {} AND {test}
), ",
            COMPARED_COLUMNS,
            side(old),
            side(new),
            weight == Weight::Latency,
            literal(&event.name)
        );
        let join = "\nLEFT JOIN changed ON changed = stable_name(coalesce(symbol, dso))";
        self.marks_frames
            .then(|| [changed, "dso, symbol, ".into(), ", changed IS NOT NULL AS is_changed".into(), join.into()])
    }

    fn frames(&self) -> &'static str {
        if self.no_inline { "call_stack" } else { "stack" }
    }

    fn stacks(&self) -> &'static str {
        if self.marks_frames { "_marked_stacks" } else { "stacks" }
    }

    /// The columns of one weight or, for two sides, of the old and the new.
    fn weights(&self, unit: &str, sides: &[Vec<String>]) -> String {
        let column = |prefix: &str| identifier(&format!("{prefix}{unit}"));
        match sides {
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
        }
    }
}

/// Two sides are matched by the names that hold across runs and builds.
fn matched(stack: &str, sides: &[Vec<String>]) -> String {
    let [old, new] = sides else { return stack.into() };
    let renamed =
        format!("SELECT flatten(array_agg([old_name, new_name])) FROM _renamed_objects({}, {})", side(old), side(new));
    format!("_stable_frames({stack}, ({renamed}))")
}

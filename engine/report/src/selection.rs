//! Turns filters into calls of the SQL function `filtered_samples`, the only place that defines their meaning.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use itertools::Itertools;
use perfql_udfs::times::{TimeRanges, seconds};

use crate::facts::Facts;
use crate::filters::{Filters, Percentage};
use crate::inquiry::Inquiry;
use crate::mode::Mode;
use crate::sql::{literal, query, where_all};
use crate::values::rows_of;

/// Each item of a list literal costs planning time, so a longer list is passed as one string and split.
const LONGEST_LITERAL_LIST: usize = 100;

/// The relation that a query reads samples from, with its filter conditions.
#[derive(Clone, Debug)]
pub struct Source {
    /// SQL that names the relation in `FROM`.
    pub from: String,
    /// SQL conditions. A sample that fails one is left out of both rows and totals.
    pub drop: Vec<String>,
    /// SQL conditions. A sample that fails only these gets no row, but still counts in the totals.
    pub hide: Vec<String>,
}

impl Source {
    /// `FROM` and `WHERE` for the samples that are shown.
    pub fn shown(&self) -> String {
        format!("FROM {}{}", self.from, where_all(self.drop.iter().chain(&self.hide)))
    }

    /// Prefixes `query` with a CTE that shadows `samples` and holds only the shown samples.
    pub fn around(&self, query: &str) -> String {
        if self.from == "samples" && self.drop.is_empty() && self.hide.is_empty() {
            return query.into();
        }
        let samples = format!("samples AS (\n  SELECT * {}\n)", self.shown());
        match query.strip_prefix("WITH ") {
            Some(rest) => format!("WITH {samples}, {rest}"),
            None => format!("WITH {samples}\n{query}"),
        }
    }

    /// The same samples, without those that fail `tests`.
    pub fn narrowed(&self, tests: impl IntoIterator<Item = String>) -> Source {
        let mut source = self.clone();
        source.drop.extend(tests);
        source
    }

    /// The samples that count in totals, whether or not they are hidden.
    pub fn with_hidden(&self) -> Source {
        Source { hide: Vec::new(), ..self.clone() }
    }

    /// The sum of a weight, such as `period`, over the samples that are shown.
    pub async fn total(&self, inquiry: &Inquiry, weight: &str) -> Result<Option<f64>> {
        let rows = inquiry.rows(&self.around(&query("_samples_weight", &[("weight", &weight)]))).await?;
        Ok(rows_of(&rows).find_map(|row| row.float("weight")))
    }

    /// `FROM` and `WHERE` for the samples that count in totals.
    pub fn counted(&self) -> String {
        format!("FROM {}{}", self.from, where_all(&self.drop))
    }
}

/// Filters validated against the profiles. `drops` and `hides` hold named arguments of `filtered_samples`.
pub struct Selection<'a> {
    filters: &'a Filters,
    /// The items of `--comms`, `--dsos` and `--symbols`.
    lists: [Vec<String>; 3],
    drops: Vec<String>,
    /// Excludes `--symbol-filter`, which is handled separately because it also applies to callers' rows.
    hides: Vec<String>,
    /// Whether the user has redefined `filtered_samples`, which may then filter even with no arguments.
    is_replaced: bool,
    /// Whether the samples are those of `own_samples`.
    own_frames: bool,
}

impl<'a> Selection<'a> {
    /// Builds the selection for several profiles.
    pub async fn of_profiles(inquiry: &Inquiry, filters: &'a Filters, profiles: &BTreeSet<String>) -> Result<Self> {
        // Only these filters need each profile's header, and a folder may hold thousands of profiles.
        let asks_each = filters.cpu.is_some() || filters.time.is_some() || filters.parallelism.is_some();
        let mut facts = Vec::new();
        for profile in profiles.iter().take(if asks_each { usize::MAX } else { 0 }) {
            facts.push(Facts::of(inquiry, profile).await?);
        }
        Self::new(inquiry, filters, &facts).await
    }

    pub async fn new(inquiry: &Inquiry, filters: &'a Filters, profiles: &[Facts]) -> Result<Self> {
        for facts in profiles {
            check(filters, facts)?;
        }
        if !filters.tags.is_empty() {
            check_tags(&filters.tags, &Facts::pooled(inquiry).await?)?;
        }
        let time = match &filters.time {
            Some(ranges) => Some(time_argument(inquiry, ranges, profiles).await?),
            None => None,
        };
        let lists = filters.lists()?;
        filters.list_files().for_each(|file| inquiry.session().note_data_file(file.as_ref()));
        let ids = |ids: &[i32]| (!ids.is_empty()).then(|| format!("[{}]", ids.iter().format(", ")));
        let drops = [
            ("cpu", filters.cpu.as_ref().map(|cpus| literal(&cpus.to_string()))),
            ("time", time),
            ("hide_unresolved", filters.hide_unresolved.then(|| "true".into())),
        ];
        let hides = [
            ("comms", name_list(&lists[0])),
            ("pid", ids(&filters.pid)),
            ("tid", ids(&filters.tid)),
            ("dsos", name_list(&lists[1])),
            ("symbols", name_list(&lists[2])),
            ("tags", name_list(&filters.tags)),
            ("parallelism", filters.parallelism.as_ref().map(|levels| literal(&levels.to_string()))),
            ("socket_filter", filters.socket_filter.map(|socket| socket.to_string())),
            ("exclude_other", filters.exclude_other.then(|| "true".into())),
            ("parent", filters.parent.as_deref().filter(|_| filters.exclude_other).map(literal)),
        ];
        let function = inquiry.session().table_functions().get("filtered_samples")?;
        let is_replaced = function.is_some_and(|own| own.statement().file() != Some("functions/filtered_samples.sql"));
        Ok(Self { filters, lists, drops: arguments(drops), hides: arguments(hides), is_replaced, own_frames: false })
    }

    /// With `own_frames`, each sample counts for the program's innermost function, and the filters test that.
    pub fn folding(self, own_frames: bool) -> Self {
        Selection { own_frames, ..self }
    }

    /// Whether no filter applies, so that `samples` can be read directly.
    pub fn is_everything(&self) -> bool {
        !self.is_filtered() && !self.own_frames
    }

    /// Whether the samples come from `filtered_samples`.
    pub fn is_filtered(&self) -> bool {
        !self.drops.is_empty() || !self.hides.is_empty() || self.filters.symbol_filter.is_some() || self.is_replaced
    }

    /// The samples or branches with every filter applied.
    pub fn samples(&self, mode: Mode) -> Source {
        if mode == Mode::Branch {
            // Only `--symbol-filter` tests a branch's target. The other filters test its sample.
            let mut source = self.source(mode, &self.hides);
            let tests = if self.is_relative() { &mut source.drop } else { &mut source.hide };
            tests.extend(self.symbol_test("to_signature"));
            return source;
        }
        let symbol_filter = arguments([("symbol_filter", self.filters.symbol_filter.as_deref().map(literal))]);
        self.source(mode, &[self.hides.as_slice(), &symbol_filter].concat())
    }

    /// The samples whose callers get rows. `--symbol-filter` tests those callers instead, by [`Self::symbol_test`].
    pub fn stacks(&self) -> Source {
        self.source(Mode::Normal, &self.hides)
    }

    /// The samples with only `--cpu`, `--time` and `--hide-unresolved` applied, which ignore `--percentage`.
    pub fn undropped(&self, mode: Mode) -> Source {
        Source { hide: Vec::new(), ..self.source(mode, &[]) }
    }

    pub fn symbol_test(&self, column: &str) -> Option<String> {
        self.filters.symbol_filter.as_ref().map(|part| format!("strpos({column}, {}) > 0", literal(part)))
    }

    /// The sort keys that a filter pins to a single value, each with that value.
    pub fn single_values(&self) -> Vec<(&'static str, String)> {
        let lists = ["comm", "dso", "symbol"].into_iter().zip(&self.lists);
        lists.filter_map(|(key, names)| Some((key, names.iter().exactly_one().ok()?.clone()))).collect()
    }

    fn is_relative(&self) -> bool {
        self.filters.percentage == Percentage::Relative
    }

    fn source(&self, mode: Mode, hides: &[String]) -> Source {
        let can_hide = !hides.is_empty() || self.is_replaced;
        if self.drops.is_empty() && !can_hide {
            return Source {
                from: if self.own_frames { "own_samples" } else { mode.table() }.into(),
                drop: Vec::new(),
                hide: Vec::new(),
            };
        }
        let relative = (self.is_relative() && can_hide).then(|| "percentage => 'relative'".to_owned());
        let hide = (can_hide && relative.is_none()).then(|| "is_shown".into()).into_iter().collect();
        let call = format!("filtered_samples({})", self.drops.iter().chain(hides).chain(&relative).format(", "));
        if self.own_frames {
            let from = format!("(WITH samples AS (SELECT * FROM own_samples) SELECT * FROM {call})");
            return Source { from, drop: Vec::new(), hide };
        }
        if mode != Mode::Branch {
            return Source { from: call, drop: Vec::new(), hide };
        }
        let branches = "SELECT *, CAST(NULL AS TEXT[]) AS call_stack FROM branches";
        let resolved = self.filters.hide_unresolved.then(|| "from_symbol IS NOT NULL AND to_symbol IS NOT NULL".into());
        let from = format!("(WITH samples AS ({branches})\n      SELECT * FROM {call})");
        Source { from, drop: resolved.into_iter().collect(), hide }
    }
}

fn arguments<const N: usize>(values: [(&str, Option<String>); N]) -> Vec<String> {
    values.into_iter().filter_map(|(name, value)| Some(format!("{name} => {}", value?))).collect()
}

fn name_list(names: &[String]) -> Option<String> {
    match names {
        [] => None,
        _ if names.len() <= LONGEST_LITERAL_LIST || names.iter().any(|name| name.contains('\n')) => {
            Some(format!("[{}]", names.iter().map(|name| literal(name)).format(", ")))
        }
        _ => Some(format!("string_to_array({}, chr(10))", literal(&names.join("\n")))),
    }
}

fn check(filters: &Filters, facts: &Facts) -> Result<()> {
    if let Some(cpus) = &filters.cpu {
        if !facts.has_cpus {
            bail!("--cpu needs each sample's CPU, and {} has none; {}", facts.profile, facts.remedy("--sample-cpu"));
        }
        if let Some((cpu, count)) = cpus.iter().last().zip(facts.cpus).filter(|(cpu, count)| cpu >= count) {
            bail!("--cpu names CPU {cpu}, but the machine of {} had {count}, numbered from 0", facts.profile);
        }
    }
    if filters.parallelism.is_some() {
        facts.require_switches("--parallelism")?;
    }
    Ok(())
}

fn check_tags(tags: &[String], facts: &Facts) -> Result<()> {
    let mut keys = tags.iter().filter_map(|tag| tag.split_once('=')).map(|(key, _)| key);
    match keys.find(|key| facts.tag_keys.iter().all(|known| known != key)) {
        Some(key) if facts.tag_keys.is_empty() => {
            bail!("--tag names {key}, but no sample has tags; they come from pprof's labels")
        }
        Some(key) => bail!("--tag names {key}, but the samples have only {}", facts.tag_keys.join(", ")),
        None => Ok(()),
    }
}

/// The SQL literal for `--time`. With one profile, percentages become seconds, so that its scan can skip blocks.
async fn time_argument(inquiry: &Inquiry, ranges: &TimeRanges, profiles: &[Facts]) -> Result<String> {
    let (mut resolved, mut misses) = (Vec::new(), Vec::new());
    for facts in profiles {
        let (first, last) = facts.sample_times(inquiry).await?;
        resolved = ranges.resolve((first, last));
        if resolved.iter().all(|(start, end)| *start > Some(last) || end.is_some_and(|end| end < first)) {
            let (profile, first, last) = (&facts.profile, seconds(first, 9), seconds(last, 9));
            misses.push(format!("--time misses {profile}, whose samples run from {first} to {last} seconds"));
        }
    }
    // Add a note only if every profile is missed: a range meant for one file of a folder misses the others.
    if let Some(first) = misses.first().filter(|_| misses.len() == profiles.len()) {
        inquiry.note(first);
    }
    Ok(literal(&if profiles.len() == 1 { TimeRanges::Absolute(resolved).to_string() } else { ranges.to_string() }))
}

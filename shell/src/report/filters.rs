//! perf report's filters, as SQL conditions on `samples`.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use itertools::Itertools;
use perfql_perfdata::CpuList;

use super::facts::Facts;
use super::sql::{any, literal, one_of};
use super::times::{TimeRanges, seconds};
use crate::app::App;
use crate::messages;

const MAX_LEVEL: u32 = 4096;
const DEFAULT_PARENT: &str = "^sys_|^do_page_fault";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Percentage {
    /// Shares are of all samples, hidden ones too
    #[default]
    Absolute,
    /// Shares are of the samples that are shown
    Relative,
}

#[derive(Clone, Debug, Default, Args)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    /// Show only these commands
    #[arg(short = 'c', long, value_name = "COMM,...")]
    pub comms: Vec<String>,

    /// Show only these processes
    #[arg(long, value_name = "PID,...", value_delimiter = ',', allow_negative_numbers = true, value_parser = parse_id)]
    pub pid: Vec<i32>,

    /// Show only these threads
    #[arg(long, value_name = "TID,...", value_delimiter = ',', allow_negative_numbers = true, value_parser = parse_id)]
    pub tid: Vec<i32>,

    /// Show only samples in these objects, by short name or path
    #[arg(short = 'd', long, value_name = "DSO,...")]
    pub dsos: Vec<String>,

    /// Show only samples in these functions, or at these hex addresses
    #[arg(short = 'S', long, value_name = "SYMBOL,...")]
    pub symbols: Vec<String>,

    /// Show only functions whose name contains this
    #[arg(long, value_name = "TEXT")]
    pub symbol_filter: Option<String>,

    /// Show only these levels of parallelism, such as 1-4,8
    #[arg(long, value_name = "LIST", allow_hyphen_values = true, value_parser = |text: &str| CpuList::parse_within(text, 1..=MAX_LEVEL))]
    pub parallelism: Option<CpuList>,

    /// Show only samples on this socket
    #[arg(long, value_name = "N")]
    pub socket_filter: Option<u32>,

    /// The callers that the parent key looks for
    #[arg(short = 'p', long, value_name = "REGEX")]
    pub parent: Option<String>,

    /// Show only samples under a caller that matches --parent
    #[arg(short = 'x', long)]
    pub exclude_other: bool,

    /// Drop the samples of other CPUs, such as 0-3,8
    #[arg(short = 'C', long, value_name = "LIST", allow_hyphen_values = true, value_parser = |text: &str| CpuList::parse_within(text, 0..=CpuList::MAX))]
    pub cpu: Option<CpuList>,

    /// Drop samples outside these times: seconds (12.5,13) or percentages (10%/2, 0%-10%)
    #[arg(long, value_name = "RANGES")]
    pub time: Option<TimeRanges>,

    /// Drop samples and frames that have no symbol
    #[arg(short = 'U', long)]
    pub hide_unresolved: bool,

    /// Whether samples that are not shown still count in the shares
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub percentage: Percentage,

    /// Kept, because a list may come from a pipe.
    #[arg(skip)]
    lists: OnceLock<[Vec<String>; 3]>,
}

fn parse_id(text: &str) -> Result<i32, std::num::ParseIntError> {
    text.trim().parse()
}

/// Conditions on the columns of `samples`, all of which a sample must pass to be shown.
#[derive(Clone, Debug, Default)]
pub struct Conditions {
    /// A sample that fails one of these is in no row and in no total.
    pub drop: Vec<String>,
    /// A sample that fails only these is in no row, but stays in the totals that shares are of.
    pub hide: Vec<String>,
}

impl Conditions {
    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.drop.iter().chain(&self.hide)
    }
}

impl Filters {
    /// For the samples of all of `profiles`. With `--percentage relative`, every condition drops.
    pub async fn conditions(&self, app: &App, profiles: &BTreeSet<String>) -> Result<Conditions> {
        // The other filters ask nothing of a profile, and a folder may hold thousands.
        let asks_each = self.cpu.is_some() || self.time.is_some() || self.parallelism.is_some();
        let (mut drops, mut hides, mut misses) = (Vec::new(), Vec::new(), Vec::new());
        for profile in profiles.iter().take(if asks_each { profiles.len() } else { 1 }) {
            let facts = Facts::of(app, profile).await?;
            let (own_drops, missed) = self.drops(app, &facts).await?;
            misses.extend(missed);
            let own = self.combine(own_drops, self.hides(&facts)?, self.symbol_test("signature"));
            drops.push(own.drop);
            hides.push(own.hide);
        }
        // A time that is meant for one file of a folder misses the others.
        misses.first().filter(|_| misses.len() == profiles.len()).into_iter().for_each(messages::note);
        Ok(Conditions { drop: by_profile(profiles, drops), hide: by_profile(profiles, hides) })
    }

    pub(super) fn combine(
        &self,
        mut drop: Vec<String>,
        mut hide: Vec<String>,
        symbol_test: Option<String>,
    ) -> Conditions {
        hide.extend(symbol_test);
        if self.percentage == Percentage::Relative {
            drop.append(&mut hide);
        }
        Conditions { drop, hide }
    }

    /// With what to tell the user if `--time` misses the profile.
    pub(super) async fn drops(&self, app: &App, facts: &Facts) -> Result<(Vec<String>, Option<String>)> {
        let (mut drops, mut missed) = (Vec::new(), None);
        if let Some(cpus) = &self.cpu {
            if !facts.has_cpus {
                bail!("--cpu needs each sample's CPU, and {} has none; record it with --sample-cpu", facts.profile);
            }
            if let Some((cpu, count)) = cpus.iter().last().zip(facts.cpus).filter(|(cpu, count)| cpu >= count) {
                bail!("--cpu names CPU {cpu}, but the machine of {} had {count}, numbered from 0", facts.profile);
            }
            drops.push(format!("in_cpu_list(cpu, '{cpus}')"));
        }
        if let Some(ranges) = &self.time {
            let test = |(start, end): (Option<u64>, Option<u64>)| match (start.unwrap_or(0), end) {
                (start, Some(end)) => format!("time BETWEEN {start} AND {end}"),
                (start, None) => format!("time >= {start}"),
            };
            let (first, last) = facts.sample_times(app).await?;
            let ranges = ranges.resolve((first, last));
            if ranges.iter().all(|(start, end)| *start > Some(last) || end.is_some_and(|end| end < first)) {
                let (profile, first, last) = (&facts.profile, seconds(first, 9), seconds(last, 9));
                missed = Some(format!("--time misses {profile}, whose samples run from {first} to {last} seconds"));
            }
            drops.push(any(&ranges.into_iter().map(test).collect::<Vec<_>>()));
        }
        drops.extend(self.hide_unresolved.then(|| "symbol IS NOT NULL".into()));
        Ok((drops, missed))
    }

    /// All but `--symbol-filter`, which also tests the rows of callers.
    pub(super) fn hides(&self, facts: &Facts) -> Result<Vec<String>> {
        let (mut hides, [comms, dsos, symbols]) = (Vec::new(), self.lists()?);
        let named = |column: &str, names: &[String]| one_of(column, names.iter().map(|name| literal(name)));
        if !comms.is_empty() {
            hides.push(named("command", comms));
        }
        for (column, ids) in [("pid", &self.pid), ("tid", &self.tid)].into_iter().filter(|(_, ids)| !ids.is_empty()) {
            let column = if ids.contains(&-1) { format!("coalesce({column}, -1)") } else { column.into() };
            hides.push(one_of(&column, ids.iter().map(i32::to_string)));
        }
        if !dsos.is_empty() {
            hides.push(any(&[named("dso", dsos), named("dso_path", dsos)]));
        }
        if !symbols.is_empty() {
            let addresses =
                symbols.iter().filter_map(|name| u64::from_str_radix(name.trim_start_matches("0x"), 16).ok());
            let addresses: Vec<_> = addresses.map(|address| format!("{address:#x}")).collect();
            let mut tests = vec![named("symbol", symbols), named("signature", symbols)];
            tests.extend((!addresses.is_empty()).then(|| one_of("ip", addresses)));
            hides.push(any(&tests));
        }
        if let Some(levels) = &self.parallelism {
            facts.require_switches("--parallelism")?;
            hides.push(format!("in_cpu_list(parallelism, '{levels}')"));
        }
        hides.extend(self.socket_filter.map(|socket| format!("socket = {socket}")));
        hides.extend(
            self.exclude_other.then(|| format!("innermost_match(call_stack, {}) IS NOT NULL", self.parent_literal())),
        );
        Ok(hides)
    }

    pub(super) fn symbol_test(&self, column: &str) -> Option<String> {
        self.symbol_filter.as_ref().map(|part| format!("strpos({column}, {}) > 0", literal(part)))
    }

    pub(super) fn parent_literal(&self) -> String {
        literal(self.parent.as_deref().unwrap_or(DEFAULT_PARENT))
    }

    /// The keys that a filter leaves one value for, with that value.
    pub(super) fn single_values(&self) -> Result<Vec<(&'static str, String)>> {
        let lists = ["comm", "dso", "symbol"].into_iter().zip(self.lists()?);
        Ok(lists.filter_map(|(key, names)| Some((key, names.iter().exactly_one().ok()?.clone()))).collect())
    }

    /// The items of `--comms`, `--dsos` and `--symbols`.
    fn lists(&self) -> Result<&[Vec<String>; 3]> {
        if let Some(lists) = self.lists.get() {
            return Ok(lists);
        }
        let lists = [names("--comms", &self.comms)?, names("--dsos", &self.dsos)?, names("--symbols", &self.symbols)?];
        Ok(self.lists.get_or_init(|| lists))
    }
}

/// One list of conditions from each profile's own. They differ where `--time` names a percentage.
fn by_profile(profiles: &BTreeSet<String>, mut each: Vec<Vec<String>>) -> Vec<String> {
    if each.iter().all_equal() {
        return each.pop().unwrap_or_default();
    }
    let cases = profiles
        .iter()
        .zip(each)
        .map(|(profile, tests)| format!("\n    WHEN {} THEN {}", literal(profile), tests.join(" AND ")));
    vec![format!("CASE profile{} END", cases.format(""))]
}

/// The items of comma-separated lists. `file://PATH` stands for the lines of a file, as in perf.
fn names(flag: &str, lists: &[String]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for item in lists.iter().flat_map(|list| split_outside_brackets(list)).map(str::trim) {
        if let Some(path) = item.strip_prefix("file://") {
            let text =
                std::fs::read_to_string(path).with_context(|| format!("cannot read {path}, which {flag} names"))?;
            let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.is_empty());
            let count = names.len();
            names.extend(lines.map(String::from));
            if names.len() == count {
                bail!("{path}, which {flag} names, is empty; write one name on each line");
            }
        } else if item.is_empty() {
            bail!("{flag} has an empty item; write a list like one,two");
        } else {
            names.push(item.into());
        }
    }
    Ok(names)
}

/// A C++ signature holds commas of its own.
fn split_outside_brackets(list: &str) -> Vec<&str> {
    let nesting = |letter: char| i32::from("(<".contains(letter)) - i32::from(")>".contains(letter));
    let is_balanced = list.chars().map(nesting).sum::<i32>() == 0;
    let mut depth = 0;
    let is_separator = |letter: char| {
        depth += nesting(letter);
        letter == ',' && (depth <= 0 || !is_balanced)
    };
    list.split(is_separator).collect()
}

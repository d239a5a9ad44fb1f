//! Turns `-s` and `-F` into a report's columns and sort order.

use anyhow::Result;
use itertools::Itertools;
use perfql_engine::usage::{UsageError, did_you_mean};

use crate::fields::{self, Field, Style};
use crate::keys::{Key, Keys};
use crate::mode::Mode;
use crate::options::ReportOptions;

#[derive(Clone, Debug, PartialEq)]
pub enum Column {
    Field(Field),
    Key(Key),
}

impl Column {
    pub fn name(&self) -> &str {
        match self {
            Column::Field(field) => &field.name,
            Column::Key(key) => &key.name,
        }
    }

    pub fn as_field(&self) -> Option<&Field> {
        if let Column::Field(field) = self { Some(field) } else { None }
    }

    pub fn as_key(&self) -> Option<&Key> {
        if let Column::Key(key) = self { Some(key) } else { None }
    }
}

#[derive(Clone, Debug)]
pub struct Columns {
    /// The columns from left to right. Rows are grouped by every key among them.
    pub shown: Vec<Column>,
    /// The sort order. Fields sort descending, and keys ascending.
    pub order: Vec<Column>,
    /// True if Latency is shown only by default, and so is dropped for an almost serial profile.
    pub is_latency_optional: bool,
}

impl Columns {
    pub fn new(options: &ReportOptions, keys: &Keys, children: bool) -> Result<Columns> {
        let (sort, listed) = (options.sort.join(","), options.fields.join(","));
        let has_own_fields = !listed.is_empty() && !listed.starts_with('+');
        let mut sorted = Vec::new();
        if sort.starts_with('+') || sort.is_empty() && !has_own_fields {
            sorted = parse(default_keys(keys), false, keys)?;
        }
        sorted.extend(parse(sort.trim_start_matches('+'), false, keys)?);
        if options.filters.parent.is_some() {
            sorted.push(Column::Key(keys.named("parent")?));
        }
        let has_share = sorted.iter().filter_map(Column::as_field).any(|field| field.style == Style::Percent);
        let has_default_shares = !has_own_fields && !has_share;
        let shares = match (options.latency, keys.facts.has_switch_records) {
            (true, _) => "latency,overhead",
            (false, true) => "overhead,latency",
            (false, false) => "overhead",
        };
        let mut defaults = Vec::new();
        if has_default_shares {
            defaults.extend(shares.split(',').filter(|_| children).map(|share| format!("{share}_children")));
            defaults.push(shares.into());
        }
        let extras = [
            (options.show_cpu_utilization, "overhead_sys,overhead_us"),
            (options.show_nr_samples, "sample"),
            (options.show_total_period, "period"),
        ];
        defaults.extend(extras.iter().filter(|(is_asked, _)| *is_asked).map(|(_, names)| names.to_string()));
        let (defaults, listed) =
            (parse(&defaults.join(","), true, keys)?, parse(listed.trim_start_matches('+'), true, keys)?);

        let is_latency = |column: &Column| column.as_field().is_some_and(Field::needs_latency);
        let is_latency_optional =
            !options.latency && defaults.iter().any(is_latency) && !listed.iter().chain(&sorted).any(is_latency);
        let shown =
            if has_own_fields { [listed, defaults, sorted.clone()] } else { [defaults, listed, sorted.clone()] };
        let shown: Vec<Column> = shown
            .concat()
            .into_iter()
            .unique_by(|column| (column.name().to_owned(), column.as_key().is_some()))
            .collect();
        let first_number =
            |style| shown.iter().find(|column| column.as_field().is_some_and(|field| field.style == style));
        let lead = first_number(Style::Percent).or(first_number(Style::Count)).filter(|_| !has_share);
        let order = lead.into_iter().chain(&sorted).chain(shown.iter().filter(|column| column.as_key().is_some()));
        let order = order.unique_by(|column| (column.name(), column.as_key().is_some())).cloned().collect();
        Ok(Columns { shown, order, is_latency_optional })
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> + Clone {
        self.shown.iter().filter_map(Column::as_key)
    }

    pub fn fields(&self) -> impl Iterator<Item = &Field> + Clone {
        self.shown.iter().filter_map(Column::as_field)
    }

    pub fn retain(&mut self, keeps: impl Fn(&Column) -> bool) {
        self.shown.retain(&keeps);
        self.order.retain(&keeps);
    }
}

fn default_keys(keys: &Keys) -> &'static str {
    let events = &keys.facts.events;
    match keys.mode {
        Mode::Branch => "comm,dso_from,symbol_from,symbol_to,cycles",
        Mode::Memory => {
            "local_weight,mem,sym,dso,symbol_daddr,dso_daddr,snoop,tlb,locked,blocked,local_ins_lat,local_p_stage_cyc"
        }
        Mode::Normal if !events.is_empty() && events.iter().all(|event| !event.fields.is_empty()) => "trace",
        Mode::Normal => match (keys.facts.has_threads, keys.facts.has_objects) {
            (true, true) => "comm,dso,symbol",
            (true, false) => "comm,symbol",
            (false, true) => "dso,symbol",
            (false, false) => "symbol",
        },
    }
}

/// Parses a list of names. A name that is both a field and a key is the field in `-F`, and the key in `-s`.
fn parse(list: &str, prefers_fields: bool, keys: &Keys) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    // A tag's key may hold a space.
    let words = list
        .split(',')
        .flat_map(|item| item.splitn(if keys.facts.tag_named(item).is_some() { 1 } else { usize::MAX }, ' '));
    for typed in words.filter(|typed| !typed.is_empty()) {
        columns.extend(find(typed, prefers_fields, keys)?);
    }
    Ok(columns)
}

fn find(typed: &str, prefers_fields: bool, keys: &Keys) -> Result<Vec<Column>> {
    let keys_of = |mode| keys.perf_names(mode).into_iter().map(|name| (name, false));
    let fields = || fields::NAMES.into_iter().map(|name| (name, true));
    let [own, other] =
        if keys.mode == Mode::Memory { [Mode::Memory, Mode::Branch] } else { [Mode::Branch, Mode::Memory] };
    let memory_keys = keys.perf_names(Mode::Memory);
    let is_memory_key = |name: &str| !prefers_fields && memory_keys.contains(&name);
    let known: Vec<(&str, bool)> = (fields().filter(|_| prefers_fields))
        .chain(keys_of(Mode::Normal))
        .chain(fields().filter(|(name, _)| !is_memory_key(name) && *name != "memory"))
        .chain(keys_of(own))
        .chain(keys_of(other))
        .chain(fields())
        .chain(keys.other_names().into_iter().map(|name| (name, false)))
        .collect();
    let lower = typed.to_lowercase();
    // An exact match beats a prefix, so that `mem` and `weight` are not read as `memory` and `weight1`.
    let whole = known.iter().find(|(name, _)| name.to_lowercase() == lower);
    if let Some(key) = keys.of_field_or_tag(typed).filter(|_| whole.is_none()) {
        return Ok(vec![Column::Key(key)]);
    }
    match whole.or_else(|| known.iter().find(|(name, _)| name.starts_with(&lower))) {
        Some((name, true)) => Ok(fields::named(name, keys.mode, keys.facts)?.into_iter().map(Column::Field).collect()),
        Some((name, false)) => Ok(vec![Column::Key(keys.named(name)?)]),
        None => {
            let tracepoint_fields = keys
                .facts
                .events
                .iter()
                .flat_map(|event| &event.fields)
                .chain(&keys.facts.tag_keys)
                .map(String::as_str);
            let near = did_you_mean(&lower, known.iter().map(|(name, _)| *name).chain(tracepoint_fields).unique());
            let advice = if near.is_empty() { "; `perfql report --help` lists them".into() } else { near };
            Err(UsageError::of(format!("no sort key or field is named '{typed}'{advice}")))
        }
    }
}

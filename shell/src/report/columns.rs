//! From `-s` and `-F` to a report's columns and their order.

use anyhow::Result;
use itertools::Itertools;

use super::fields::{self, Field, Style};
use super::keys::{self, Context, Key};
use super::{Args, Mode};
use crate::messages::{UsageError, did_you_mean};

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
    /// Left to right. Every key among them groups the rows.
    pub shown: Vec<Column>,
    /// Fields sort from high to low, and keys from low to high.
    pub order: Vec<Column>,
    /// Whether latency is shown only by default, and goes if the profile is all but serial.
    pub is_latency_optional: bool,
}

impl Columns {
    pub fn new(args: &Args, context: &Context, children: bool) -> Result<Columns> {
        let (sort, listed) = (args.sort.join(","), args.fields.join(","));
        let has_own_fields = !listed.is_empty() && !listed.starts_with('+');
        let mut sorted = Vec::new();
        if sort.starts_with('+') || sort.is_empty() && !has_own_fields {
            sorted = parse(default_keys(context), false, context)?;
        }
        sorted.extend(parse(sort.trim_start_matches('+'), false, context)?);
        if args.filters.parent.is_some() {
            sorted.push(Column::Key(Key::named("parent", context)?));
        }
        let has_share = sorted.iter().filter_map(Column::as_field).any(|field| field.style == Style::Percent);
        let has_default_shares = !has_own_fields && !has_share;
        let shares = match (args.latency, context.facts.has_switches) {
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
            (args.show_cpu_utilization, "overhead_sys,overhead_us"),
            (args.show_nr_samples, "sample"),
            (args.show_total_period, "period"),
        ];
        defaults.extend(extras.iter().filter(|(is_asked, _)| *is_asked).map(|(_, names)| names.to_string()));
        let (defaults, listed) =
            (parse(&defaults.join(","), true, context)?, parse(listed.trim_start_matches('+'), true, context)?);

        let is_latency = |column: &Column| column.as_field().is_some_and(Field::needs_latency);
        let is_latency_optional =
            !args.latency && defaults.iter().any(is_latency) && !listed.iter().chain(&sorted).any(is_latency);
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

fn default_keys(context: &Context) -> &'static str {
    let events = &context.facts.events;
    match context.mode {
        Mode::Branch => "comm,dso_from,symbol_from,symbol_to,cycles",
        Mode::Memory => {
            "local_weight,mem,sym,dso,symbol_daddr,dso_daddr,snoop,tlb,locked,blocked,local_ins_lat,local_p_stage_cyc"
        }
        Mode::Normal if !events.is_empty() && events.iter().all(|event| !event.fields.is_empty()) => "trace",
        Mode::Normal => "comm,dso,symbol",
    }
}

/// In `-F` a field's name wins over a key's, and in `-s` the key's.
fn parse(list: &str, prefers_fields: bool, context: &Context) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    for typed in list.split([',', ' ']).filter(|typed| !typed.is_empty()) {
        columns.extend(find(typed, prefers_fields, context)?);
    }
    Ok(columns)
}

fn find(typed: &str, prefers_fields: bool, context: &Context) -> Result<Vec<Column>> {
    let keys = |names: &'static [&'static str]| names.iter().map(|name| (*name, false));
    let fields = || fields::NAMES.iter().map(|name| (*name, true));
    let (own, other) = if context.mode == Mode::Memory {
        (&keys::MEMORY[..], &keys::BRANCH[..])
    } else {
        (&keys::BRANCH[..], &keys::MEMORY[..])
    };
    let is_memory_key = |name: &str| !prefers_fields && keys::MEMORY.contains(&name);
    let known: Vec<(&str, bool)> = (fields().filter(|_| prefers_fields))
        .chain(keys(&keys::COMMON))
        .chain(fields().filter(|(name, _)| !is_memory_key(name) && *name != "memory"))
        .chain(keys(own))
        .chain(keys(other))
        .chain(fields())
        .collect();
    let lower = typed.to_lowercase();
    // A whole name comes first, so that `mem` and `weight` are not read as `memory` and `weight1`.
    let whole = known.iter().find(|(name, _)| *name == lower);
    if let Some(key) = Key::of_tracepoint_field(typed, context).filter(|_| whole.is_none()) {
        return Ok(vec![Column::Key(key)]);
    }
    match whole.or_else(|| known.iter().find(|(name, _)| name.starts_with(&lower))) {
        Some((name, true)) => {
            Ok(fields::named(name, context.mode, context.facts)?.into_iter().map(Column::Field).collect())
        }
        Some((name, false)) => Ok(vec![Column::Key(Key::named(name, context)?)]),
        None => {
            let tracepoint_fields = context.facts.events.iter().flat_map(|event| &event.fields).map(String::as_str);
            let near = did_you_mean(&lower, known.iter().map(|(name, _)| *name).chain(tracepoint_fields).unique());
            let advice = if near.is_empty() { "; `perfql report --help` lists them".into() } else { near };
            Err(UsageError::of(format!("no sort key or field is named '{typed}'{advice}")))
        }
    }
}

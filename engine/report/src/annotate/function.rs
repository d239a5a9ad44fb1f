//! Resolves the name that a user typed to one compiled function.

use std::collections::HashSet;

use anyhow::{Result, bail};
use itertools::Itertools;
use perfql_engine::usage::did_you_mean;

use crate::inquiry::Inquiry;
use crate::sql::{literal, one_of, query};
use crate::subject::Subject;
use crate::values::{Row, rows_of};

const OTHERS_NAMED: usize = 5;

/// One compiled function, and its samples of one event.
#[derive(Clone, Debug)]
pub struct CompiledFunction {
    pub symbol: String,
    pub signature: String,
    pub dso: String,
    pub event: String,
    dso_path: String,
    start: u64,
    /// The source file, looked up only to distinguish functions of the same name.
    file: Option<String>,
    /// True if the function has no samples of its own and appears only as a caller.
    pub(super) only_calls: bool,
    pub(super) samples: i64,
    pub(super) percent: f64,
}

/// Ranks a match: 0 for the exact name, 1 for its last `::` segment, 2 for a substring.
fn fit(function: &CompiledFunction, typed: &str) -> Option<usize> {
    let (symbol, lower) = (function.symbol.to_lowercase(), typed.to_lowercase());
    let bare = symbol.split(['<', '.', '@']).next().unwrap_or_default();
    let is_last_part = |name: &str| name == lower || name.ends_with(&format!("::{lower}"));
    let fits = [
        function.symbol == typed || function.signature == typed,
        is_last_part(&symbol) || is_last_part(bare),
        function.signature.to_lowercase().contains(&lower),
    ];
    fits.iter().position(|fits| *fits)
}

fn best_fits(all: &[CompiledFunction], typed: &str) -> Vec<CompiledFunction> {
    let fitting = all.iter().filter_map(|function| Some((fit(function, typed)?, function)));
    fitting.min_set_by_key(|(fit, _)| *fit).into_iter().map(|(_, function)| function.clone()).collect()
}

impl CompiledFunction {
    /// Finds the hottest of the best matches for `typed`, or the hottest function if nothing was typed. `NAME@PLACE`
    /// restricts the search to one source file, object or offset, and `dso` restricts it to one object.
    pub async fn find(
        inquiry: &Inquiry,
        subject: &Subject,
        event: &str,
        typed: Option<&str>,
        dso: Option<&str>,
    ) -> Result<CompiledFunction> {
        if let Some(format) = &subject.facts.other_format {
            bail!(
                "{} is in the {format} format, which has no machine code to annotate\nhint: -f hot_lines gives the source lines that it has",
                subject.profile()
            );
        }
        let is_in_dso = |function: &CompiledFunction| dso.is_none_or(|dso| function.dso == dso);
        let mut all = CompiledFunction::all(inquiry, subject, event, false).await?;
        all.retain(is_in_dso);
        let Some(typed) = typed else {
            let Some(hottest) = all.into_iter().next() else {
                bail!("no sample of {} is in a function with a name; -f data_quality says why", subject.profile())
            };
            return Ok(hottest);
        };
        // Listing callers is slower, so they are searched only if no sampled function matches exactly.
        let names = [Some(typed), typed.rsplit_once('@').map(|(name, _)| name)];
        let is_named = |function| names.iter().flatten().any(|name| fit(function, name) == Some(0));
        if subject.facts.has_stacks && !all.iter().any(is_named) {
            let sampled: HashSet<_> = all.iter().map(|it| (it.dso_path.clone(), it.start)).collect();
            let callers = CompiledFunction::all(inquiry, subject, event, true).await?.into_iter();
            all.extend(callers.filter(|it| is_in_dso(it) && !sampled.contains(&(it.dso_path.clone(), it.start))));
        }
        // Try the whole text first, because names such as memcpy@plt contain an `@`.
        let (name, place) = match typed.rsplit_once('@').filter(|_| best_fits(&all, typed).is_empty()) {
            Some((name, place)) => (name, Some(place)),
            None => (typed, None),
        };
        let mut candidates = best_fits(&all, name);
        if candidates.is_empty() {
            let near = did_you_mean(name, all.iter().map(|function| function.symbol.as_str()));
            bail!(
                "no compiled function named {name} is in a sample of {event}{near}\nhint: inlined code is annotated within its caller, and a wait has no samples"
            );
        }
        if place.is_some() || !candidates.iter().map(|function| &function.signature).all_unique() {
            add_files(inquiry, subject, &mut candidates).await?;
        }
        let list = |functions: &[&CompiledFunction]| {
            functions.iter().take(OTHERS_NAMED).map(|function| function.selector(&candidates)).join(", ")
        };
        let chosen = candidates.iter().filter(|it| place.is_none_or(|place| it.is_at(place))).collect_vec();
        let Some((&first, others)) = chosen.split_first() else {
            let known = list(&candidates.iter().collect_vec());
            bail!(
                "no function named {name} has samples in {}; those that have some: {known}",
                place.unwrap_or_default()
            )
        };
        if !others.is_empty() {
            inquiry.note(format!(
                "this is the hottest of {} that match; for another, give {}",
                chosen.len(),
                list(others)
            ));
        }
        Ok(first.clone())
    }

    /// Lists the sampled functions or, with `only_calls`, the calling ones, hottest first.
    async fn all(inquiry: &Inquiry, subject: &Subject, event: &str, only_calls: bool) -> Result<Vec<CompiledFunction>> {
        let sql = query(if only_calls { "_calling_functions" } else { "_sampled_functions" }, &[]);
        let samples = subject.samples_of(event);
        let rows = inquiry.rows(&samples.around(&sql)).await?;
        // As in a report, the samples that a filter hides still count in the total.
        let shown_share = match samples.hide.is_empty() {
            true => None,
            false => samples.total(inquiry, "period").await?.zip(samples.with_hidden().total(inquiry, "period").await?),
        };
        let shown_share = shown_share.map_or(1.0, |(shown, all)| shown / all);
        let function = |row: Row| {
            let [symbol, signature, dso, dso_path] =
                ["symbol", "signature", "dso", "dso_path"].map(|it| row.text(it).map(String::from));
            Some(CompiledFunction {
                symbol: symbol?,
                signature: signature?,
                dso: dso?,
                dso_path: dso_path?,
                event: event.into(),
                start: row.address("symbol_start")?,
                file: None,
                only_calls,
                samples: row.integer("samples")?,
                percent: row.float("percent").unwrap_or(0.0) * shown_share,
            })
        };
        Ok(rows_of(&rows).filter_map(function).collect())
    }

    fn is_at(&self, place: &str) -> bool {
        let is_start = place.strip_prefix("0x").is_some_and(|hex| u64::from_str_radix(hex, 16) == Ok(self.start));
        let mut paths = [Some(&self.dso), Some(&self.dso_path), self.file.as_ref()].into_iter().flatten();
        is_start || paths.any(|path| path == place || path.ends_with(&format!("/{place}")))
    }

    /// The simplest `NAME` or `NAME@PLACE` that selects this function from `all`.
    fn selector(&self, all: &[CompiledFunction]) -> String {
        let namesakes = all.iter().filter(|other| fit(other, &self.signature) == Some(0)).collect_vec();
        if namesakes.len() == 1 {
            return self.signature.clone();
        }
        let base_name = self.file.as_ref().and_then(|file| file.rsplit('/').next()).map(String::from);
        let places = [base_name, Some(self.dso.clone()), self.file.clone(), Some(format!("{:#x}", self.start))];
        let is_unique =
            |place: &String| !place.contains('@') && namesakes.iter().filter(|it| it.is_at(place)).count() == 1;
        format!("{}@{}", self.signature, places.into_iter().flatten().find(is_unique).unwrap_or(self.dso_path.clone()))
    }

    /// The query for this function's instructions, in address order.
    pub fn sql(&self, subject: &Subject) -> String {
        let mut samples = subject.samples.clone();
        if !subject.facts.has_switches {
            // Without context switches, reading `latency` would raise a warning, so replace it with NULL.
            samples.from = format!("(SELECT * REPLACE (CAST(NULL AS DOUBLE) AS latency) FROM {})", samples.from);
        }
        let instructions =
            query(if self.only_calls { "_call_annotation" } else { "annotation" }, &[("name", &self.symbol)]);
        let [event, path, signature] = [&self.event, &self.dso_path, &self.signature].map(|it| literal(it));
        samples.around(&format!(
            "{instructions}\nWHERE event = {event} AND dso_path = {path} AND signature = {signature} AND symbol_start = {:#x}\nORDER BY dso_offset",
            self.start
        ))
    }
}

async fn add_files(inquiry: &Inquiry, subject: &Subject, functions: &mut [CompiledFunction]) -> Result<()> {
    let is_named = one_of("symbol", functions.iter().map(|function| literal(&function.symbol)).unique());
    let table =
        if functions.iter().any(|function| function.only_calls) { "_caller_instructions" } else { "instructions" };
    let sql = format!("{} WHERE {is_named}", subject.query("_function_files", &[("instructions", &table)]));
    for row in rows_of(&inquiry.rows(&sql).await?) {
        let place = (row.text("dso_path"), row.address("symbol_start"));
        let found = functions.iter_mut().filter(|it| place == (Some(it.dso_path.as_str()), Some(it.start)));
        found.for_each(|function| function.file = row.text("own_srcpath").map(String::from));
    }
    Ok(())
}

//! Finds the function that a user means.

use anyhow::{Result, bail};
use itertools::Itertools;
use perfql_engine::usage::did_you_mean;

use crate::inquiry::Inquiry;
use crate::sql::{literal, one_of};
use crate::subject::Subject;
use crate::values::{Values, rows_of};

const OTHERS_NAMED: usize = 5;

/// One compiled function, and its samples of one event.
#[derive(Clone, Debug)]
pub struct Function {
    pub symbol: String,
    pub signature: String,
    pub dso: String,
    pub event: String,
    dso_path: String,
    start: u64,
    /// The function's source file, which is looked up only to tell namesakes apart.
    file: Option<String>,
    pub(super) samples: i64,
    pub(super) percent: f64,
}

/// How well a function fits what was typed. Less is better.
fn fit(function: &Function, typed: &str) -> Option<usize> {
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

fn best_fits(all: &[Function], typed: &str) -> Vec<Function> {
    let fitting = all.iter().filter_map(|function| Some((fit(function, typed)?, function)));
    fitting.min_set_by_key(|(fit, _)| *fit).into_iter().map(|(_, function)| function.clone()).collect()
}

impl Function {
    /// The hottest of those that fit `typed` best, or of all. `NAME@PLACE` keeps to those in one source file or object, or
    /// at one offset. `dso` keeps to one object.
    pub async fn find(
        inquiry: &Inquiry,
        subject: &Subject,
        event: &str,
        typed: Option<&str>,
        dso: Option<&str>,
    ) -> Result<Function> {
        let mut all = Function::all(inquiry, subject, event).await?;
        all.retain(|function| dso.is_none_or(|dso| function.dso == dso));
        let Some(typed) = typed else {
            let Some(hottest) = all.into_iter().next() else {
                bail!("no sample of {} is in a function with a name; -f data_quality says why", subject.profile())
            };
            return Ok(hottest);
        };
        // Names such as memcpy@plt hold the sign themselves.
        let (name, place) = match typed.rsplit_once('@').filter(|_| best_fits(&all, typed).is_empty()) {
            Some((name, place)) => (name, Some(place)),
            None => (typed, None),
        };
        let mut candidates = best_fits(&all, name);
        if candidates.is_empty() {
            let near = did_you_mean(name, all.iter().map(|function| function.symbol.as_str()));
            bail!("no function named {name} has samples of its own{near}");
        }
        if place.is_some() || !candidates.iter().map(|function| &function.signature).all_unique() {
            add_files(inquiry, subject, &mut candidates).await?;
        }
        let list = |functions: &[&Function]| {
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

    /// Hottest first.
    async fn all(inquiry: &Inquiry, subject: &Subject, event: &str) -> Result<Vec<Function>> {
        let samples = subject.samples([format!("event = {}", literal(event))]);
        let sql = format!(
            "SELECT symbol, signature, dso, dso_path, symbol_start, count(*), 100 * ratio(sum(period), sum(sum(period)) OVER ())
             {samples} GROUP BY 1, 2, 3, 4, 5 ORDER BY 7 DESC, 2, 4, 5"
        );
        let rows = inquiry.rows(&sql).await?;
        let function = |row: Values| {
            let [symbol, signature, dso, dso_path] = [0, 1, 2, 3].map(|column| row.text(column).map(String::from));
            Some(Function {
                symbol: symbol?,
                signature: signature?,
                dso: dso?,
                dso_path: dso_path?,
                event: event.into(),
                start: row.address(4)?,
                file: None,
                samples: row.integer(5)?,
                percent: row.float(6).unwrap_or(0.0),
            })
        };
        Ok(rows_of(&rows).filter_map(function).collect())
    }

    fn is_at(&self, place: &str) -> bool {
        let is_start = place.strip_prefix("0x").is_some_and(|hex| u64::from_str_radix(hex, 16) == Ok(self.start));
        let mut paths = [Some(&self.dso), Some(&self.dso_path), self.file.as_ref()].into_iter().flatten();
        is_start || paths.any(|path| path == place || path.ends_with(&format!("/{place}")))
    }

    /// The plainest argument that picks this function from among `all`.
    fn selector(&self, all: &[Function]) -> String {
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

    /// The query for its instructions, in order.
    pub fn sql(&self, subject: &Subject) -> String {
        self.select("*", subject)
    }

    pub(super) fn select(&self, columns: &str, subject: &Subject) -> String {
        // Reading a latency that is not known would bring a warning.
        let all = if subject.facts.has_switches { "*" } else { "* REPLACE (CAST(NULL AS DOUBLE) AS latency)" };
        let samples = format!("SELECT {all} {}", subject.samples([]));
        let with =
            if samples == "SELECT * FROM samples" { String::new() } else { format!("WITH samples AS ({samples})\n") };
        let [symbol, event, path, signature] =
            [&self.symbol, &self.event, &self.dso_path, &self.signature].map(|it| literal(it));
        format!(
            "{with}SELECT {columns} FROM annotation({symbol})\nWHERE event = {event} AND dso_path = {path} AND signature = {signature} AND symbol_start = {:#x}\nORDER BY dso_offset",
            self.start
        )
    }
}

/// Takes each function's file from its first instruction, which inlined code does not displace as it does samples.
async fn add_files(inquiry: &Inquiry, subject: &Subject, functions: &mut [Function]) -> Result<()> {
    let is_named = one_of("symbol", functions.iter().map(|function| literal(&function.symbol)).unique());
    let table = subject.table("instructions");
    let sql = format!("SELECT dso_path, symbol_start, own_srcpath FROM {table} WHERE {is_named} AND symbol_offset = 0");
    for row in rows_of(&inquiry.rows(&sql).await?) {
        let is_it = |it: &&mut Function| (row.text(0), row.address(1)) == (Some(it.dso_path.as_str()), Some(it.start));
        functions.iter_mut().filter(is_it).for_each(|function| function.file = row.text(2).map(String::from));
    }
    Ok(())
}

//! One function's instructions and source, with the share of its samples that each has.

mod arrows;
mod listing;

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail};
use itertools::Itertools;
pub use listing::{Line, LineKind};
use listing::{Listing, Place, Step};
use perfql_engine::usage::did_you_mean;
use perfql_render::printable;

use crate::inquiry::Inquiry;
use crate::sql::{literal, one_of};
use crate::subject::Subject;
use crate::values::{Values, rows_of};

#[derive(Clone, Copy, Debug, Default)]
pub struct Look {
    pub is_intel: bool,
    /// Whether long stretches without samples are shown too.
    pub is_whole: bool,
    pub lacks_source: bool,
}

/// One compiled function, and its samples of one event.
#[derive(Clone, Debug)]
pub struct Function {
    pub symbol: String,
    pub signature: String,
    pub dso: String,
    pub event: String,
    dso_path: String,
    start: u64,
    samples: i64,
    percent: f64,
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

impl Function {
    /// The hottest of those that fit `typed` best, or of all. `dso` keeps to one object.
    pub async fn find(
        inquiry: &Inquiry,
        subject: &Subject,
        event: &str,
        typed: Option<&str>,
        dso: Option<&str>,
    ) -> Result<Function> {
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
                samples: row.integer(5)?,
                percent: row.float(6).unwrap_or(0.0),
            })
        };
        let all = rows_of(&rows).filter_map(function).filter(|it| dso.is_none_or(|dso| it.dso == dso)).collect_vec();
        let fitting = all.iter().filter_map(|it| Some((typed.map_or(Some(0), |typed| fit(it, typed))?, it)));
        let best = fitting.min_set_by_key(|(fit, _)| *fit);
        let Some(((_, first), others)) = best.split_first() else {
            let Some(typed) = typed else {
                bail!("no sample of {} is in a function with a name; -f data_quality says why", subject.profile())
            };
            bail!(
                "no function named {typed} has samples of its own{}",
                did_you_mean(typed, all.iter().map(|it| it.symbol.as_str()))
            );
        };
        if typed.is_some() && !others.is_empty() {
            let names = others.iter().take(5).map(|(_, it)| format!("{} in {}", it.signature, it.dso)).join(", ");
            inquiry.note(format!("this is the hottest of {} that match; the next: {names}", best.len()));
        }
        Ok((*first).clone())
    }

    /// The query for its instructions, in order.
    pub fn sql(&self, subject: &Subject) -> String {
        self.select("*", subject)
    }

    fn select(&self, columns: &str, subject: &Subject) -> String {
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

pub struct Annotation {
    pub function: Function,
    /// The hot lines of source, and then the instructions.
    pub lines: Vec<Line>,
}

impl Annotation {
    pub async fn new(inquiry: &Inquiry, subject: &Subject, function: Function, look: Look) -> Result<Annotation> {
        let columns = format!(
            "dso_offset, {}, jump_target, flow, target_symbol, samples, percent, latency_percent, srcpath, line, own_srcpath, own_line, inlined",
            if look.is_intel { "intel_text" } else { "text" }
        );
        let rows = inquiry.rows(&function.select(&columns, subject)).await?;
        if rows.num_rows() == 0 {
            bail!("{} has no instructions to show, since the code of {} is not at hand", function.symbol, function.dso);
        }
        let place = |row, column| {
            Some(Place { path: Values::text(row, column)?, line: row.integer(column + 1)? })
                .filter(|_| !look.lacks_source)
        };
        let steps = Vec::from_iter(rows_of(&rows).map(|row| Step {
            offset: row.address(0).unwrap_or(0),
            text: row.text(1).unwrap_or_default(),
            target: row.address(2),
            is_jump: row.text(3) == Some("jump"),
            callee: row.text(4),
            samples: row.integer(5).unwrap_or(0),
            shares: [row.float(6), row.float(7)],
            innermost: place(row, 8),
            own: place(row, 10),
            inlined: row.text(12),
        }));
        let astray = function.samples - steps.iter().map(|step| step.samples).sum::<i64>();
        if astray > 0 {
            inquiry.warn(format!(
                "{astray} samples lie inside an instruction, and are in no row; the code may have changed while it ran"
            ));
        }
        let sampled = steps.iter().filter(|step| step.samples > 0);
        let paths: BTreeSet<&str> =
            sampled.flat_map(|step| [step.innermost, step.own]).flatten().map(|place| place.path).collect();
        let sources = if paths.is_empty() {
            if !look.lacks_source {
                inquiry.note(format!(
                    "{} has no source lines; build it with -g, or install its debug package",
                    function.dso
                ));
            }
            None
        } else {
            let test = one_of("srcpath", paths.iter().map(|path| literal(path)));
            Some(
                inquiry
                    .rows(&format!("SELECT srcpath, line, text FROM {} WHERE {test}", subject.table("source_lines")))
                    .await?,
            )
        };
        let texts = sources.iter().flat_map(rows_of).filter_map(|row| Some((place(row, 0)?, row.text(2)?)));
        let lines = Listing { steps: &steps, source: HashMap::from_iter(texts), is_whole: look.is_whole }.lines();
        Ok(Annotation { function, lines })
    }

    pub fn title(&self) -> String {
        let Function { signature, dso, event, samples, percent, .. } = &self.function;
        printable(&format!("{signature} in {dso}: {percent:.2}% of {event}, {samples} samples")).into()
    }

    pub fn text(&self) -> String {
        format!("{}\n\n{}\n", self.title(), self.lines.iter().map(|line| &line.text).format("\n"))
    }
}

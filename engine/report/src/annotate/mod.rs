//! One function's instructions and source, with the share of its samples that each has.

mod arrows;
mod function;
mod listing;

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail};
pub use function::Function;
use itertools::Itertools;
pub use listing::{Line, LineKind};
use listing::{Listing, Place, Step};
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

pub struct Annotation {
    pub function: Function,
    /// The hot lines of source, and then the instructions.
    pub lines: Vec<Line>,
}

impl Annotation {
    pub async fn new(inquiry: &Inquiry, subject: &Subject, function: Function, look: Look) -> Result<Annotation> {
        let columns = format!(
            "dso_offset, {}, jump_target, flow, target_symbol, samples, percent, latency_percent, srcpath, line, own_srcpath, own_line, inlined, operand_symbol",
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
            operand: row.text(13),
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
                inquiry.note(format!("{} has no source lines; {}", function.dso, advice_on_lines(&function.dso)));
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

fn advice_on_lines(dso: &str) -> &'static str {
    match dso {
        _ if dso.starts_with("[JIT]") => "its runtime wrote none for this function",
        _ if dso.starts_with('[') => "install the kernel's debug package",
        _ => "build it with -g, or install its debug package",
    }
}

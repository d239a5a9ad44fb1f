//! `annotate`: one function's instructions and source lines, each with its share of the samples.

mod arrows;
mod function;
mod listing;

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail};
pub use function::CompiledFunction;
use itertools::Itertools;
use listing::{Instruction, Listing, SourceLine};
pub use listing::{Line, LineKind};
use perfql_render::printable;

use crate::inquiry::Inquiry;
use crate::sql::{literal, one_of};
use crate::subject::Subject;
use crate::values::{Row, rows_of};

#[derive(Clone, Copy, Debug, Default)]
pub struct Look {
    pub is_intel: bool,
    /// Whether long stretches without samples are shown too.
    pub is_whole: bool,
    pub lacks_source: bool,
}

pub struct Annotation {
    pub function: CompiledFunction,
    /// The hot lines of source, and then the instructions.
    pub lines: Vec<Line>,
}

impl Annotation {
    pub async fn new(
        inquiry: &Inquiry,
        subject: &Subject,
        function: CompiledFunction,
        look: Look,
    ) -> Result<Annotation> {
        let rows = inquiry.rows(&function.sql(subject)).await?;
        if rows.num_rows() == 0 {
            bail!(
                "{} has no instructions to show, since the code of {} is not available",
                function.symbol,
                function.dso
            );
        }
        let place = |row, path, line| {
            Some(SourceLine { path: Row::text(row, path)?, line: row.integer(line)? }).filter(|_| !look.lacks_source)
        };
        let instructions = Vec::from_iter(rows_of(&rows).map(|row| Instruction {
            offset: row.address("dso_offset").unwrap_or(0),
            text: row.text(if look.is_intel { "intel_text" } else { "text" }).unwrap_or_default(),
            target: row.address("jump_target"),
            is_jump: row.text("flow") == Some("jump"),
            callee: row.text("target_symbol"),
            operand: row.text("operand_symbol"),
            samples: row.integer("samples").unwrap_or(0),
            shares: [row.float("percent"), row.float("latency_percent")],
            innermost: place(row, "srcpath", "line"),
            own: place(row, "own_srcpath", "own_line"),
            inlined: row.text("inlined"),
        }));
        let astray = function.samples - instructions.iter().map(|instruction| instruction.samples).sum::<i64>();
        if astray > 0 {
            inquiry.warn(format!(
                "{astray} samples lie inside an instruction, and are in no row; the code may have changed while it ran"
            ));
        }
        let sampled = instructions.iter().filter(|instruction| instruction.samples > 0);
        let paths: BTreeSet<&str> = sampled
            .flat_map(|instruction| [instruction.innermost, instruction.own])
            .flatten()
            .map(|place| place.path)
            .collect();
        let sources = if paths.is_empty() {
            if !look.lacks_source {
                inquiry.note(format!("{} has no source lines; {}", function.dso, advice_on_lines(&function.dso)));
            }
            None
        } else {
            let test = one_of("srcpath", paths.iter().map(|path| literal(path)));
            let of_profile = literal(subject.profile());
            Some(inquiry.rows(&format!("SELECT * FROM source_lines WHERE profile = {of_profile} AND {test}")).await?)
        };
        let texts = sources
            .iter()
            .flat_map(rows_of)
            .filter_map(|row| Some((place(row, "srcpath", "line")?, row.text("text")?)));
        let lines =
            Listing { instructions: &instructions, source: HashMap::from_iter(texts), is_whole: look.is_whole }.lines();
        Ok(Annotation { function, lines })
    }

    pub fn title(&self) -> String {
        let CompiledFunction { signature, dso, event, samples, percent, only_calls, .. } = &self.function;
        let whose = if *only_calls { ", all in its callees" } else { "" };
        printable(&format!("{signature} in {dso}: {percent:.2}% of {event}, {samples} samples{whose}")).into()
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

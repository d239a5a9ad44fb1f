//! Lays out an annotation as lines of text: hot source lines, then instructions.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use itertools::Itertools;
use perfql_render::printable;

use super::arrows::gutters;

const HOT_LINES: usize = 8;
const INLINED_BENEATH: usize = 3;
/// How many instructions are kept on each side of one with samples.
const CONTEXT: usize = 4;
/// Runs of fewer instructions than this are shown instead of folded.
const SHORTEST_FOLD: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct SourceLine<'a> {
    pub path: &'a str,
    pub line: i64,
}

impl fmt::Display for SourceLine<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.path.rsplit('/').next().unwrap_or_default(), self.line)
    }
}

/// Percent of the function's period, and of its latency.
type Shares = [Option<f64>; 2];

pub(super) struct Instruction<'a> {
    pub offset: u64,
    pub text: &'a str,
    pub target: Option<u64>,
    pub is_jump: bool,
    pub callee: Option<&'a str>,
    pub operand: Option<&'a str>,
    pub samples: i64,
    pub shares: Shares,
    pub innermost: Option<SourceLine<'a>>,
    pub own: Option<SourceLine<'a>>,
    pub inlined: Option<&'a str>,
}

impl Instruction<'_> {
    /// The callee as `CompiledFunction::find` takes it. A direct call adds its offset, since names may repeat.
    fn callee_selector(&self) -> Option<String> {
        let callee = self.callee?;
        Some(match (callee.strip_suffix("@plt"), self.target) {
            (Some(imported), _) => imported.into(),
            (None, Some(start)) if !self.is_jump => format!("{callee}@{start:#x}"),
            (None, _) => callee.into(),
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum LineKind {
    Heading,
    Source,
    /// An entry under "Hot lines". `target_line` is the listing's line for its hottest instruction.
    HotSource {
        target_line: usize,
    },
    /// `callee` is the called function, as an argument for `CompiledFunction::find`. `target_line` is a jump's target.
    Instruction {
        callee: Option<String>,
        target_line: Option<usize>,
    },
    Fold,
}

#[derive(Clone, Debug)]
pub struct Line {
    pub kind: LineKind,
    /// The line, with control characters made safe for a terminal.
    pub text: String,
    /// The line's share of the function's period.
    pub percent: f64,
}

pub(super) struct Listing<'a> {
    pub instructions: &'a [Instruction<'a>],
    pub source: HashMap<SourceLine<'a>, &'a str>,
    pub is_whole: bool,
}

/// A line whose shares and gutter are not laid out yet.
struct Draft {
    kind: LineKind,
    shares: Shares,
    text: String,
}

fn plain(kind: LineKind, text: String) -> Draft {
    Draft { kind, shares: [None; 2], text }
}

fn total<'s>(instructions: impl Iterator<Item = &'s Instruction<'s>> + Clone) -> Shares {
    [0, 1].map(|which| instructions.clone().map(|instruction| instruction.shares[which]).sum())
}

/// Groups instructions by key, and sorts the groups by their share of the period, largest first.
fn heaviest<'s, K: Ord>(
    instructions: impl Iterator<Item = (K, &'s Instruction<'s>)>,
) -> impl Iterator<Item = (K, Shares, Vec<&'s Instruction<'s>>)> {
    let mut groups: BTreeMap<K, Vec<&Instruction>> = BTreeMap::new();
    instructions.for_each(|(key, instruction)| groups.entry(key).or_default().push(instruction));
    let totals = groups.into_iter().map(|(key, instructions)| (key, total(instructions.iter().copied()), instructions));
    totals.sorted_by(|a, b| b.1[0].unwrap_or(0.0).total_cmp(&a.1[0].unwrap_or(0.0)))
}

impl Listing<'_> {
    pub fn lines(&self) -> Vec<Line> {
        let columns = 1 + usize::from(self.instructions.iter().any(|instruction| instruction.shares[1].is_some()));
        let heading = |title: &str| Line {
            kind: LineKind::Heading,
            text: format!("{}  {title}", ["   CPU%", "  Wall%"][..columns].concat()),
            percent: 0.0,
        };
        let finish = |Draft { kind, shares, text }, gutter: &str| {
            let cell = |share: &Option<f64>| {
                share.filter(|it| *it > 0.0).map_or(" ".repeat(7), |share| format!("{share:7.2}"))
            };
            let text =
                format!("{}  {gutter}{}", shares[..columns].iter().map(cell).format(""), printable(text.trim_end()));
            Line { kind, text, percent: shares[0].unwrap_or(0.0) }
        };
        let (hot, (drafts, line_of)) = (self.hot_lines(), self.instruction_lines());
        // `first` is the index of the first line after the "Instructions" heading.
        let (mut lines, first) = (Vec::new(), if hot.is_empty() { 1 } else { hot.len() + 3 });
        if !hot.is_empty() {
            lines.push(heading("Hot lines"));
            lines.extend(hot.into_iter().map(|(draft, offset)| {
                let target_line = first + self.position(offset).and_then(|at| line_of[at]).unwrap_or(0);
                finish(Draft { kind: LineKind::HotSource { target_line }, ..draft }, "")
            }));
            lines.push(Line { kind: LineKind::Source, text: String::new(), percent: 0.0 });
        }
        lines.push(heading("Instructions"));
        let jumps = self.instructions.iter().zip(&line_of).filter(|(instruction, _)| instruction.is_jump);
        let jumps = Vec::from_iter(jumps.filter_map(|(it, line)| line.zip(line_of[self.position(it.target?)?])));
        let arrows = gutters(drafts.len(), jumps.clone());
        lines.extend(drafts.into_iter().zip(arrows).map(|(draft, gutter)| finish(draft, &gutter)));
        for (from, to) in jumps {
            lines[first + from].kind = LineKind::Instruction { callee: None, target_line: Some(first + to) };
        }
        lines
    }

    fn source_text(&self, place: SourceLine, inlined: Option<&str>) -> String {
        let text = self.source.get(&place).map_or("", |text| text.trim()).replace('\t', " ");
        match inlined {
            Some(function) => format!("  {place} in {function}  {text}"),
            None => format!("{place}  {text}"),
        }
    }

    /// The function's hottest source lines, each followed by its hottest inlined lines. Each comes with the offset
    /// of its hottest instruction.
    fn hot_lines(&self) -> Vec<(Draft, u64)> {
        let sampled = self.instructions.iter().filter(|instruction| instruction.samples > 0);
        let hot_line = |shares, text, own: &[&Instruction]| {
            let hottest = own.iter().rev().max_by_key(|instruction| instruction.samples);
            (Draft { kind: LineKind::Source, shares, text }, hottest.map_or(0, |instruction| instruction.offset))
        };
        let mut lines = Vec::new();
        for (own, shares, instructions) in heaviest(sampled.filter_map(|it| Some((it.own?, it)))).take(HOT_LINES) {
            lines.push(hot_line(shares, self.source_text(own, None), &instructions));
            let beneath = instructions
                .into_iter()
                .filter_map(|it| Some(((it.innermost.filter(|line| *line != own)?, it.inlined), it)));
            for ((place, inlined), shares, instructions) in heaviest(beneath).take(INLINED_BENEATH) {
                lines.push(hot_line(shares, self.source_text(place, inlined), &instructions));
            }
        }
        lines
    }

    fn position(&self, offset: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&offset, |instruction| instruction.offset).ok()
    }

    /// Marks the instructions to show: those near a sample, their jump targets, and gaps too short to fold.
    fn shown(&self) -> Vec<bool> {
        let mut shown = vec![self.is_whole; self.instructions.len()];
        for at in self.instructions.iter().positions(|instruction| instruction.samples > 0) {
            shown[at.saturating_sub(CONTEXT)..self.instructions.len().min(at + CONTEXT + 1)].fill(true);
        }
        let targets = self
            .instructions
            .iter()
            .zip(&shown)
            .filter(|(_, shown)| **shown)
            .filter_map(|(instruction, _)| self.position(instruction.target?));
        targets.collect_vec().into_iter().for_each(|at| shown[at] = true);
        shown.chunk_by_mut(bool::eq).filter(|run| run.len() < SHORTEST_FOLD).for_each(|run| run.fill(true));
        shown
    }

    /// Returns the lines, and for each instruction the index of its line, or `None` if it is folded away.
    fn instruction_lines(&self) -> (Vec<Draft>, Vec<Option<usize>>) {
        let (mut drafts, mut line_of, shown) = (Vec::new(), vec![None; self.instructions.len()], self.shown());
        let width = self.instructions.last().map_or(0, |last| format!("{:x}", last.offset).len());
        let (mut own, mut innermost, mut is_under_source) = (None, None, false);
        for (at, instruction) in self.instructions.iter().enumerate() {
            if !shown[at] {
                if at == 0 || shown[at - 1] {
                    let count = shown[at..].iter().take_while(|shown| !**shown).count();
                    drafts.push(plain(LineKind::Fold, format!(" ... {count} instructions without samples")));
                }
                (own, innermost) = (None, None);
                continue;
            }
            if let Some(place) =
                instruction.own.filter(|_| instruction.own != own || instruction.innermost == own && innermost != own)
            {
                drafts.push(plain(LineKind::Source, format!(" {}", self.source_text(place, None))));
            }
            if let Some(place) = instruction.innermost.filter(|_| {
                instruction.innermost != instruction.own && (instruction.own, instruction.innermost) != (own, innermost)
            }) {
                drafts.push(plain(LineKind::Source, format!(" {}", self.source_text(place, instruction.inlined))));
            }
            if instruction.own.is_none() && is_under_source {
                drafts.push(plain(LineKind::Source, " (no source line)".into()));
            }
            is_under_source = instruction.own.is_some();
            (own, innermost, line_of[at]) = (instruction.own, instruction.innermost, Some(drafts.len()));
            let name = instruction.callee.or(instruction.operand).map(|name| format!(" <{name}>")).unwrap_or_default();
            let kind = LineKind::Instruction { callee: instruction.callee_selector(), target_line: None };
            drafts.push(Draft {
                kind,
                shares: instruction.shares,
                text: format!("   {:width$x}:  {}{name}", instruction.offset, instruction.text),
            });
        }
        (drafts, line_of)
    }
}

//! An annotation's lines.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use itertools::Itertools;
use perfql_render::printable;

use super::arrows::gutters;

const HOT_LINES: usize = 8;
const INLINED_BENEATH: usize = 3;
/// How many instructions are kept on each side of one with samples.
const CONTEXT: usize = 4;
/// A shorter stretch is not worth folding.
const SHORTEST_FOLD: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Place<'a> {
    pub path: &'a str,
    pub line: i64,
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.path.rsplit('/').next().unwrap_or_default(), self.line)
    }
}

/// Percent of the function's period, and of its latency.
type Shares = [Option<f64>; 2];

/// An instruction.
pub(super) struct Step<'a> {
    pub offset: u64,
    pub text: &'a str,
    pub target: Option<u64>,
    pub is_jump: bool,
    pub callee: Option<&'a str>,
    pub operand: Option<&'a str>,
    pub samples: i64,
    pub shares: Shares,
    pub innermost: Option<Place<'a>>,
    pub own: Option<Place<'a>>,
    pub inlined: Option<&'a str>,
}

impl Step<'_> {
    /// A direct call gives its target's offset, since another function may have the same name.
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
    /// With the function that it calls, as [`Function::find`](super::Function::find) takes it, or else the number of the line that it jumps to.
    Instruction {
        callee: Option<String>,
        target_line: Option<usize>,
    },
    Fold,
}

#[derive(Clone, Debug)]
pub struct Line {
    pub kind: LineKind,
    /// Safe for a terminal.
    pub text: String,
    /// Of the function's period.
    pub percent: f64,
}

pub(super) struct Listing<'a> {
    pub steps: &'a [Step<'a>],
    pub source: HashMap<Place<'a>, &'a str>,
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

fn total<'s>(steps: impl Iterator<Item = &'s Step<'s>> + Clone) -> Shares {
    [0, 1].map(|which| steps.clone().map(|step| step.shares[which]).sum())
}

/// The steps with each key, heaviest first.
fn heaviest<'s, K: Ord>(
    steps: impl Iterator<Item = (K, &'s Step<'s>)>,
) -> impl Iterator<Item = (K, Shares, Vec<&'s Step<'s>>)> {
    let mut groups: BTreeMap<K, Vec<&Step>> = BTreeMap::new();
    steps.for_each(|(key, step)| groups.entry(key).or_default().push(step));
    let totals = groups.into_iter().map(|(key, steps)| (key, total(steps.iter().copied()), steps));
    totals.sorted_by(|a, b| b.1[0].unwrap_or(0.0).total_cmp(&a.1[0].unwrap_or(0.0)))
}

impl Listing<'_> {
    pub fn lines(&self) -> Vec<Line> {
        let columns = 1 + usize::from(self.steps.iter().any(|step| step.shares[1].is_some()));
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
        let mut lines = Vec::from_iter(self.hot_lines().into_iter().map(|draft| finish(draft, "")));
        if !lines.is_empty() {
            lines.insert(0, heading("Hot lines"));
            lines.push(Line { kind: LineKind::Source, text: String::new(), percent: 0.0 });
        }
        lines.push(heading("Instructions"));
        let (first, (drafts, jumps)) = (lines.len(), self.instructions());
        let arrows = gutters(drafts.len(), jumps.clone());
        lines.extend(drafts.into_iter().zip(arrows).map(|(draft, gutter)| finish(draft, &gutter)));
        for (from, to) in jumps {
            lines[first + from].kind = LineKind::Instruction { callee: None, target_line: Some(first + to) };
        }
        lines
    }

    fn source_text(&self, place: Place, inlined: Option<&str>) -> String {
        let text = self.source.get(&place).map_or("", |text| text.trim()).replace('\t', " ");
        match inlined {
            Some(function) => format!("  {place} in {function}  {text}"),
            None => format!("{place}  {text}"),
        }
    }

    /// The user's own lines, each with the inlined ones that ran most beneath it.
    fn hot_lines(&self) -> Vec<Draft> {
        let sampled = self.steps.iter().filter(|step| step.samples > 0);
        let mut drafts = Vec::new();
        for (own, shares, steps) in heaviest(sampled.filter_map(|step| Some((step.own?, step)))).take(HOT_LINES) {
            drafts.push(Draft { kind: LineKind::Source, shares, text: self.source_text(own, None) });
            let beneath = steps
                .into_iter()
                .filter_map(|step| Some(((step.innermost.filter(|it| *it != own)?, step.inlined), step)));
            drafts.extend(heaviest(beneath).take(INLINED_BENEATH).map(|((place, inlined), shares, _)| Draft {
                kind: LineKind::Source,
                shares,
                text: self.source_text(place, inlined),
            }));
        }
        drafts
    }

    fn position(&self, offset: u64) -> Option<usize> {
        self.steps.binary_search_by_key(&offset, |step| step.offset).ok()
    }

    /// For each instruction: whether it is near a sample, or is where a jump near one leads.
    fn shown(&self) -> Vec<bool> {
        let mut shown = vec![self.is_whole; self.steps.len()];
        for at in self.steps.iter().positions(|step| step.samples > 0) {
            shown[at.saturating_sub(CONTEXT)..self.steps.len().min(at + CONTEXT + 1)].fill(true);
        }
        let targets = self
            .steps
            .iter()
            .zip(&shown)
            .filter(|(_, shown)| **shown)
            .filter_map(|(step, _)| self.position(step.target?));
        targets.collect_vec().into_iter().for_each(|at| shown[at] = true);
        shown.chunk_by_mut(bool::eq).filter(|run| run.len() < SHORTEST_FOLD).for_each(|run| run.fill(true));
        shown
    }

    /// The lines, and the jumps from one of them to another.
    fn instructions(&self) -> (Vec<Draft>, Vec<(usize, usize)>) {
        let (mut drafts, mut line_of, shown) = (Vec::new(), vec![None; self.steps.len()], self.shown());
        let width = self.steps.last().map_or(0, |last| format!("{:x}", last.offset).len());
        let (mut own, mut innermost, mut is_under_source) = (None, None, false);
        for (at, step) in self.steps.iter().enumerate() {
            if !shown[at] {
                if at == 0 || shown[at - 1] {
                    let count = shown[at..].iter().take_while(|shown| !**shown).count();
                    drafts.push(plain(LineKind::Fold, format!(" ... {count} instructions without samples")));
                }
                (own, innermost) = (None, None);
                continue;
            }
            if let Some(place) = step.own.filter(|_| step.own != own || step.innermost == own && innermost != own) {
                drafts.push(plain(LineKind::Source, format!(" {}", self.source_text(place, None))));
            }
            if let Some(place) =
                step.innermost.filter(|_| step.innermost != step.own && (step.own, step.innermost) != (own, innermost))
            {
                drafts.push(plain(LineKind::Source, format!(" {}", self.source_text(place, step.inlined))));
            }
            if step.own.is_none() && is_under_source {
                drafts.push(plain(LineKind::Source, " (no source line)".into()));
            }
            is_under_source = step.own.is_some();
            (own, innermost, line_of[at]) = (step.own, step.innermost, Some(drafts.len()));
            let name = step.callee.or(step.operand).map(|name| format!(" <{name}>")).unwrap_or_default();
            let kind = LineKind::Instruction { callee: step.callee_selector(), target_line: None };
            drafts.push(Draft {
                kind,
                shares: step.shares,
                text: format!("   {:width$x}:  {}{name}", step.offset, step.text),
            });
        }
        let jumps = self.steps.iter().zip(&line_of).filter(|(step, _)| step.is_jump);
        (drafts, jumps.filter_map(|(step, line)| line.zip(line_of[self.position(step.target?)?])).collect())
    }
}

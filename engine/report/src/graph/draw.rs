//! One row's chains, drawn as perf draws them.

use std::io::{Result, Write};

use itertools::Itertools;
use perfql_profile::call_tree::{ROOT, Weight, WeightedTree};

use crate::call_graph::{Amount, GraphOptions, Shape};
use crate::values::Numbering;

const MARGIN: &str = "            ";
const BAR: &str = "|          ";
const GAP: &str = "           ";

pub(super) struct Drawing<'a> {
    pub options: &'a GraphOptions,
    pub labels: &'a Numbering<String>,
    /// The chains, with each node's children sorted heaviest first.
    pub tree: &'a WeightedTree,
    /// The total period of the row's event.
    pub total: f64,
}

impl Drawing<'_> {
    pub fn write(&self, out: &mut impl Write, row_names_root: bool) -> Result<()> {
        if matches!(self.options.shape, Shape::Folded | Shape::Flat) {
            return self.write_each_chain(out);
        }
        let whole = self.period(ROOT);
        match self.branches(ROOT)[..] {
            [] => {}
            [only] if self.period(only) >= whole - self.least(whole) => {
                let trunk = self.trunk(only);
                let shown = &trunk[usize::from(row_names_root)..];
                for (position, &node) in shown.iter().enumerate() {
                    let lead = if position == 0 { format!("|\n{MARGIN}---") } else { "   ".into() };
                    writeln!(out, "{MARGIN}{lead}{}", self.label(node))?;
                }
                let margin = format!("{MARGIN}{}", if shown.is_empty() { "" } else { "   " });
                self.write_branches(out, trunk[trunk.len() - 1], &margin)?;
            }
            _ => self.write_branches(out, ROOT, MARGIN)?,
        }
        if whole >= self.least(whole) { writeln!(out) } else { Ok(()) }
    }

    fn write_branches(&self, out: &mut impl Write, fork: u32, margin: &str) -> Result<()> {
        let branches = self.branches(fork);
        for (position, &branch) in branches.iter().enumerate() {
            let side = if position + 1 == branches.len() { GAP } else { BAR };
            writeln!(out, "{margin}{BAR}")?;
            let mut lead = format!("{}--{}--", &side[..1], self.amount(self.tree.total(branch), self.period(fork)));
            let trunk = self.trunk(branch);
            for &node in &trunk {
                writeln!(out, "{margin}{}{}", std::mem::replace(&mut lead, side.into()), self.label(node))?;
            }
            self.write_branches(out, trunk[trunk.len() - 1], &format!("{margin}{side}"))?;
        }
        Ok(())
    }

    fn write_each_chain(&self, out: &mut impl Write) -> Result<()> {
        let is_shown = |weight: Weight| weight != Weight::ZERO && weight.first() >= self.least(self.total);
        let ends = (1..self.tree.tree.node_count() as u32).filter(|&node| is_shown(self.tree.own(node)));
        let chain = |node| {
            let mut labels = self.tree.tree.path(node).map(|label| &self.labels[label as usize]).collect_vec();
            labels.reverse();
            (self.tree.own(node), labels)
        };
        let chains = ends.map(chain).sorted_by(|a, b| b.0.first().total_cmp(&a.0.first()).then_with(|| a.1.cmp(&b.1)));
        for (weight, labels) in chains.take(self.limit()) {
            let (amount, labels) = (self.amount(weight, self.total), labels.iter());
            match self.options.shape {
                Shape::Folded => writeln!(out, "{amount} {}", labels.format(";"))?,
                _ => writeln!(
                    out,
                    "{MARGIN}{amount}\n{}",
                    labels.map(|label| format!("{MARGIN}    {label}\n")).format("")
                )?,
            }
        }
        Ok(())
    }

    fn label(&self, node: u32) -> &str {
        &self.labels[self.tree.frame(node) as usize]
    }

    fn period(&self, node: u32) -> f64 {
        self.tree.total(node).first()
    }

    /// The denominator of percentages: the parent's period for `fractal`, and otherwise the event's total.
    fn base(&self, parent: f64) -> f64 {
        if self.options.shape == Shape::Fractal { parent } else { self.total }
    }

    fn least(&self, parent: f64) -> f64 {
        self.options.least(self.base(parent))
    }

    fn limit(&self) -> usize {
        self.options.limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX)
    }

    fn children(&self, node: u32) -> impl Iterator<Item = u32> {
        self.tree.children.get(node).iter().copied().filter(|&child| self.tree.total(child) != Weight::ZERO)
    }

    /// The children that reach the threshold.
    fn branches(&self, node: u32) -> Vec<u32> {
        let least = self.least(self.period(node));
        self.children(node).take_while(|&child| self.period(child) >= least).take(self.limit()).collect()
    }

    /// The unbranched path from `start`, which ends where chains fork or one of them ends.
    fn trunk(&self, start: u32) -> Vec<u32> {
        let only_child =
            |&node: &u32| self.children(node).exactly_one().ok().filter(|_| self.tree.own(node) == Weight::ZERO);
        std::iter::successors(Some(start), only_child).collect()
    }

    fn amount(&self, Weight([period, samples, _]): Weight, parent: f64) -> String {
        match self.options.amount {
            Amount::Percent => format!("{:.2}%", 100.0 * period / self.base(parent)),
            Amount::Period => period.to_string(),
            Amount::Count => samples.to_string(),
        }
    }
}

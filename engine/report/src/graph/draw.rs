//! One row's chains, drawn as perf draws them.

use std::io::{Result, Write};
use std::ops::Range;

use itertools::Itertools;
use rayon::prelude::*;

use crate::call_graph::{Amount, GraphOptions, Shape};

const DEFAULT_THRESHOLD: f64 = 0.5;
/// Fewer chains than this are not worth handing to another thread.
pub(super) const LEAST_SHARE: usize = 1 << 13;
const MARGIN: &str = "            ";
const BAR: &str = "|          ";
const GAP: &str = "           ";

pub(super) struct Chain {
    /// The frames that are still to be drawn.
    frames: Range<u32>,
    /// The name of the first of them. Chains are sorted by it at every fork, and each lookup would miss the CPU's cache.
    next: Option<u32>,
    count: i64,
    period: i64,
}

impl Chain {
    pub fn new(frames: Range<u32>, count: i64, period: i64, names: &[u32]) -> Chain {
        Chain { next: frames.clone().next().map(|frame| names[frame as usize]), frames, count, period }
    }
}

pub(super) struct Drawing<'a> {
    pub options: &'a GraphOptions,
    pub names: &'a [String],
    pub frames: &'a [u32],
    pub total: f64,
}

fn period(chains: &[Chain]) -> f64 {
    chains.iter().map(|chain| i128::from(chain.period)).sum::<i128>() as f64
}

impl Drawing<'_> {
    pub fn write(&self, out: &mut impl Write, mut chains: Vec<Chain>, row_names_root: bool) -> Result<()> {
        if matches!(self.options.shape, Shape::Folded | Shape::Flat) {
            return self.write_each_chain(out, chains);
        }
        let whole = period(&chains);
        match self.branches(&mut chains, whole, |chain| chain.next).as_mut_slice() {
            [] => {}
            [only] if period(only) >= whole - self.least(whole) => {
                let shared = &self.take_shared(only)[usize::from(row_names_root)..];
                for (position, &name) in shared.iter().enumerate() {
                    let lead = if position == 0 { format!("|\n{MARGIN}---") } else { "   ".into() };
                    writeln!(out, "{MARGIN}{lead}{}", self.names[name as usize])?;
                }
                self.write_branches(out, only, &format!("{MARGIN}{}", if shared.is_empty() { "" } else { "   " }))?;
            }
            _ => self.write_branches(out, &mut chains, MARGIN)?,
        }
        if whole >= self.least(whole) { writeln!(out) } else { Ok(()) }
    }

    fn write_branches(&self, out: &mut impl Write, chains: &mut [Chain], margin: &str) -> Result<()> {
        let parent = period(chains);
        let branches = self.branches(chains, parent, |chain| chain.next);
        let count = branches.len();
        for (position, branch) in branches.into_iter().enumerate() {
            let side = if position + 1 == count { GAP } else { BAR };
            writeln!(out, "{margin}{BAR}")?;
            let mut lead = format!("{}--{}--", &side[..1], self.amount(branch, parent));
            for &name in self.take_shared(branch) {
                writeln!(out, "{margin}{}{}", std::mem::replace(&mut lead, side.into()), self.names[name as usize])?;
            }
            self.write_branches(out, branch, &format!("{margin}{side}"))?;
        }
        Ok(())
    }

    fn write_each_chain(&self, out: &mut impl Write, mut chains: Vec<Chain>) -> Result<()> {
        for alike in self.branches(&mut chains, self.total, |chain| Some(self.rest(chain))) {
            let (amount, names) =
                (self.amount(alike, self.total), self.rest(&alike[0]).iter().map(|&name| &self.names[name as usize]));
            match self.options.shape {
                Shape::Folded => writeln!(out, "{amount} {}", names.format(";"))?,
                _ => {
                    writeln!(out, "{MARGIN}{amount}\n{}", names.map(|name| format!("{MARGIN}    {name}\n")).format(""))?
                }
            }
        }
        Ok(())
    }

    fn rest(&self, chain: &Chain) -> &[u32] {
        &self.frames[chain.frames.start as usize..chain.frames.end as usize]
    }

    /// What percentages are of.
    fn base(&self, parent: f64) -> f64 {
        if self.options.shape == Shape::Fractal { parent } else { self.total }
    }

    fn least(&self, parent: f64) -> f64 {
        (self.base(parent) * self.options.threshold.unwrap_or(DEFAULT_THRESHOLD) / 100.0).floor()
    }

    /// The groups of chains with one key that reach the threshold, heaviest first.
    fn branches<'c, K: Ord>(
        &self,
        chains: &'c mut [Chain],
        parent: f64,
        key: impl Fn(&Chain) -> Option<K> + Sync,
    ) -> Vec<&'c mut [Chain]> {
        if period(chains) < self.least(parent) {
            return Vec::new();
        }
        chains.par_sort_unstable_by_key(&key);
        let groups = chains
            .chunk_by_mut(|a, b| key(a) == key(b))
            .filter(|group| key(&group[0]).is_some() && period(group) >= self.least(parent));
        let names = |group: &[Chain]| {
            group
                .iter()
                .map(|chain| self.rest(chain).iter().map(|&name| &self.names[name as usize]).collect_vec())
                .min()
        };
        let heaviest = groups.sorted_by(|a, b| period(b).total_cmp(&period(a)).then_with(|| names(a).cmp(&names(b))));
        heaviest.take(self.options.limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX)).collect()
    }

    /// Takes off the frames that all the chains begin with.
    fn take_shared(&self, chains: &mut [Chain]) -> &[u32] {
        let first = self.rest(&chains[0]);
        let common =
            |most: usize, chain| first[..most].iter().zip(self.rest(chain)).take_while(|(a, b)| a == b).count();
        // They share their next frame, so once that is all, the other chains need no look.
        let shared = chains.iter().fold(first.len(), |most, chain| if most > 1 { common(most, chain) } else { most });
        chains.par_iter_mut().with_min_len(LEAST_SHARE).for_each(|chain| {
            *chain = Chain::new(
                chain.frames.start + shared as u32..chain.frames.end,
                chain.count,
                chain.period,
                self.frames,
            );
        });
        &first[..shared]
    }

    fn amount(&self, chains: &[Chain], parent: f64) -> String {
        match self.options.amount {
            Amount::Percent => format!("{:.2}%", 100.0 * period(chains) / self.base(parent)),
            Amount::Period => chains.iter().map(|chain| i128::from(chain.period)).sum::<i128>().to_string(),
            Amount::Count => chains.iter().map(|chain| chain.count).sum::<i64>().to_string(),
        }
    }
}

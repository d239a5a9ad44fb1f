//! Stacks with their total weights.

use std::ops::Range;

use perfql_profile::call_tree::{CallTree, ChildLists, ROOT};

pub(super) struct Folded {
    pub weight_names: Vec<String>,
    /// The names of the frames.
    pub frames: Vec<String>,
    pub tree: CallTree,
    /// In the order of their names.
    children: ChildLists,
    /// For each of `weight_names`, each node's own weight.
    pub weights: Vec<Vec<f64>>,
    /// The frames whose own weight changed beyond noise, if the query says.
    pub changed: Option<Vec<u32>>,
}

impl Folded {
    pub fn new(weight_names: Vec<String>, frames: Vec<String>, tree: CallTree, mut weights: Vec<Vec<f64>>) -> Folded {
        let (mut children, name) = (ChildLists::of(&tree), |node: &u32| &frames[tree.node(*node).frame as usize]);
        children.sort_by(|a, b| name(a).cmp(name(b)));
        weights.iter_mut().for_each(|own| own.resize(tree.node_count(), 0.0));
        Folded { weight_names, frames, tree, children, weights, changed: None }
    }

    pub fn total(&self, weight: usize) -> f64 {
        self.weights[weight].iter().sum()
    }

    /// What to multiply these weights by before rounding them: 1, unless they are small and have fractions.
    pub fn scale(&self, which: Range<usize>) -> f64 {
        let has_fractions = self.weights[which.clone()].iter().flatten().any(|it| it.fract() != 0.0);
        if has_fractions && self.total(which.end - 1) < 1e6 { 1e6 } else { 1.0 }
    }

    /// The nodes that have any weight of their own, in the order of their names, so callers come before callees.
    pub fn stacks(&self) -> Vec<u32> {
        let mut stacks = Vec::new();
        self.children.walk(ROOT, (), |node, ()| {
            if self.weights.iter().any(|own| own[node as usize] > 0.0) {
                stacks.push(node);
            }
            Some(())
        });
        stacks
    }

    /// The stacks with one weight. Each ends at its first frame that has less than `least` of it.
    pub fn cut_below(&self, weight: usize, least: f64) -> Vec<(u32, f64)> {
        let (own, mut stacks) = (&self.weights[weight], Vec::new());
        let totals = self.tree.totals(own);
        self.children.walk(ROOT, (), |node, ()| {
            let is_cut = totals[node as usize] < least;
            stacks.push((node, if is_cut { totals[node as usize] } else { own[node as usize] }));
            (!is_cut).then_some(())
        });
        stacks.retain(|(_, weight)| *weight > 0.0);
        stacks
    }

    /// `outer;inner`, with the frames spelled as in `names`.
    pub fn line(&self, stack: u32, names: &[String]) -> String {
        let mut frames = Vec::from_iter(self.tree.path(stack).map(|frame| names[frame as usize].as_str()));
        frames.reverse();
        frames.join(";")
    }
}

/// Readers of folded stacks take the 7 of a last frame `Worker 7` for another weight, unless its space is unbreakable.
pub(super) fn unlike_weight(name: String) -> String {
    match name.trim_end().rsplit_once(' ') {
        Some((start, end)) if end.chars().all(|c| c.is_ascii_digit() || c == '.') => {
            format!("{}\u{a0}{end}", start.trim_end())
        }
        _ => name,
    }
}

/// A name, and the ending that tells its kind of frame, as flamegraph.pl has them. Inferno does not show those.
pub(super) fn split_mark(name: &str) -> (&str, &str) {
    name.split_at(name.strip_suffix("_[k]").or(name.strip_suffix("_[i]")).unwrap_or(name).len())
}

/// A weight's name without the ending that gives its unit, as in `cpu_ns`, and that unit.
pub(super) fn split_unit(name: &str) -> (&str, Option<&str>) {
    match name.rsplit_once('_') {
        Some((bare, unit @ ("ns" | "bytes" | "millionths"))) => (bare, Some(unit)),
        _ => (name, None),
    }
}

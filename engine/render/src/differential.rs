//! What a differential flame graph shows of each function: the change of its own weight, over all of its stacks.
//!
//! Two builds seldom share whole stacks, so a stack-by-stack difference would show a function that moved as one that grew.

use inferno::flamegraph::color::Color;
use itertools::Itertools;

use super::folded::{Folded, split_mark};
use crate::palette::{GREW, SHRANK, UNCHANGED, color};

const NAMED_AS_GONE: usize = 3;

/// By frame, in percent of the old total. It is 0 where the query says that noise explains the change.
pub(super) struct Changes {
    percents: Vec<f64>,
    is_gone: Vec<bool>,
    largest: f64,
}

impl Changes {
    pub fn of(folded: &Folded) -> Changes {
        let mut own = vec![[0.0; 2]; folded.frames.len()];
        let mut is_gone = vec![true; folded.frames.len()];
        for stack in folded.stacks() {
            let (frames, weights) = (folded.tree.path(stack), [0, 1].map(|side| folded.weights[side][stack as usize]));
            // What the compiler inlines differs between builds, so such frames count as their host.
            if let Some(function) = { frames }.find(|frame| !folded.frames[*frame as usize].ends_with("_[i]")) {
                own[function as usize] = [0, 1].map(|side| own[function as usize][side] + weights[side]);
            }
            if weights[1] > 0.0 {
                frames.for_each(|frame| is_gone[frame as usize] = false);
            }
        }
        let total = if folded.total(0) > 0.0 { folded.total(0) } else { folded.total(1) };
        let mut percents = vec![0.0; own.len()];
        for frame in folded.changed.clone().unwrap_or_else(|| (0..own.len() as u32).collect()) {
            percents[frame as usize] = 100.0 * (own[frame as usize][1] - own[frame as usize][0]) / total;
        }
        Changes { largest: percents.iter().fold(0.0, |most, it| it.abs().max(most)), percents, is_gone }
    }

    /// What follows the frame's name.
    pub fn label(&self, frame: usize) -> String {
        if self.percents[frame].abs() < 0.05 { String::new() } else { format!(" ({:+.1}%)", self.percents[frame]) }
    }

    pub fn color(&self, frame: usize) -> Color {
        let shades = match self.percents[frame] {
            0.05.. => GREW,
            ..=-0.05 => SHRANK,
            _ => UNCHANGED,
        };
        color(shades[(self.percents[frame].abs() / self.largest * (shades.len() - 1) as f64).round() as usize])
    }

    /// `names` have their labels.
    pub fn legend(&self, names: &[String]) -> String {
        let gone = (0..names.len()).filter(|frame| self.is_gone[*frame] && self.percents[*frame] <= -0.05);
        let gone = gone
            .sorted_by(|a, b| self.percents[*a].total_cmp(&self.percents[*b]).then(names[*a].cmp(&names[*b])))
            .take(NAMED_AS_GONE);
        let gone = gone.map(|frame| split_mark(&names[frame]).0).join(", ");
        let gone = if gone.is_empty() { gone } else { format!(" Gone: {gone}.") };
        format!("Widths are new. Orange functions grew and blue ones shrank, by a share of the old total.{gone}")
    }
}

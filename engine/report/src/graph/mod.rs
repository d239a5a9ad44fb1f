//! The call chains under each row of a report.
//!
//! A row's keys are of two kinds. *Sample keys*, such as the event and `comm`, hold for a whole stack, and each value of
//! them has a subtree. *Code keys*, such as `symbol`, differ from frame to frame, and pick nodes in that subtree.

mod draw;
mod frames;

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use datafusion::arrow::array::RecordBatch;
use draw::Drawing;
use frames::GraphFrames;
use perfql_profile::call_tree::{CallTree, Copies, Node, ROOT, Weight, WeightedBuilder, WeightedTree};
use rustc_hash::FxHashMap;

use crate::call_graph::{GraphOptions, Shape};
use crate::inquiry::Inquiry;
use crate::query::{Children, MaxStack};
use crate::rows::{RowKeys, Rows};
use crate::sql::select;
use crate::values::{Integers, Numbering, number_of};

/// Maps (sample key id, node of the merged stacks) to the period and the number of samples.
type StackWeights = FxHashMap<(u32, u32), Weight>;

#[derive(Default)]
struct RowStacks {
    /// The root of the subtree for the row's sample keys.
    top: u32,
    code_key: u32,
    /// The weight of the row's own (Self) samples at each node. Their chains are whole stacks.
    own: FxHashMap<u32, Weight>,
    /// The nodes of the outermost calls of the row's code, from which its Children chains are built.
    calls: Vec<u32>,
    event_period: f64,
}

pub struct Graphs {
    options: GraphOptions,
    frames: GraphFrames,
    tree: WeightedTree,
    rows: Vec<RowStacks>,
    /// Whether the first sort key is the symbol, so that a chain need not repeat it.
    row_names_root: bool,
}

impl Graphs {
    /// Fetches the chains of `rows`. `shown` selects their samples and frames, even when Children is off.
    pub async fn fetch(inquiry: &Inquiry, rows: &Rows, shown: &Children, options: GraphOptions) -> Result<Graphs> {
        let query = &rows.query;
        let (mut frames, stacks) = GraphFrames::fetch(inquiry, query, shown, options.by_line).await?;
        let (sample_parts, mut sample_keys, mut builder) =
            (query.sample_parts(), Numbering::default(), WeightedBuilder::default());
        let (of_samples, of_code) = (rows.keys(true, &sample_parts)?, rows.keys(false, &query.frame_parts())?);
        let mut all = Vec::from_iter((0..rows.len()).map(|row| RowStacks {
            top: builder.nodes.child(ROOT, number_of(&mut sample_keys, of_samples.get(row))),
            code_key: number_of(&mut frames.keys, of_code.get(row)),
            event_period: rows.total_period(row).parse().unwrap_or(0.0),
            ..RowStacks::default()
        }));

        let keys = [query.event].into_iter().chain(sample_parts.iter().map(|part| part.sql.as_str()));
        let keys = keys.zip(0..).map(|(key, at)| format!("{key} AS key_{at}"));
        let columns = select(["stack_id, count(*) AS samples, sum(period) AS period".into()].into_iter().chain(keys));
        let stacks = Arc::new(stacks);
        let add = {
            let stacks = stacks.clone();
            move |weights: &mut StackWeights, batch: RecordBatch| {
                let keys = RowKeys::with_prefix(&batch, "key_")?;
                let [ids, samples, periods] = ["stack_id", "samples", "period"].map(|name| Integers::of(&batch, name));
                for row in 0..batch.num_rows() {
                    if let Some(key) = sample_keys.get_index_of(keys.get(row)) {
                        let [period, samples] = [&periods, &samples].map(|it| it.get(row).unwrap_or(0) as f64);
                        *weights.entry((key as u32, stacks.node(ids.get(row)))).or_default() +=
                            Weight([period, samples, 0.0]);
                    }
                }
                Ok(())
            }
        };
        let sql = format!("{columns}\n{}\nGROUP BY ALL", query.source.shown());
        let (_, weights) = inquiry.fold(&sql, StackWeights::default(), add).await?;

        let row_numbers: FxHashMap<_, _> = all.iter().map(|row| (row.top, row.code_key)).zip(0..).collect();
        let (source, mut copies) = (stacks.tree(), Copies::default());
        for ((sample_key, stack), weight) in weights {
            let top = builder.nodes.child(ROOT, sample_key);
            let node = match shown.max_stack {
                Some(most) => builder.nodes.descend(top, kept_frames(source, stack, most, &frames)),
                None => {
                    let if_shown = |node| Some(source.node(node).frame).filter(|&frame| frames.get(frame).is_shown);
                    builder.nodes.copy(source, stack, top, &mut copies, if_shown)
                }
            };
            let sampled = source.path(stack).map(|frame| frames.get(frame)).find(|frame| !frame.is_inlined);
            if let Some(sampled) = sampled.filter(|_| node != top) {
                builder.add(node, weight);
                if let Some(&row) = row_numbers.get(&(top, sampled.key_as_sampled)) {
                    *all[row as usize].own.entry(node).or_default() += weight;
                }
            }
        }
        let tree = builder.finish();
        for &top in tree.children.get(ROOT).iter().filter(|_| query.children.is_some()) {
            for (code_key, calls) in tree.outermost_calls(top, |frame| frames.get(frame).key_as_caller) {
                if let Some(&row) = row_numbers.get(&(top, code_key)) {
                    all[row as usize].calls = calls;
                }
            }
        }
        let row_names_root = query.columns.keys().next().is_some_and(|key| key.name == "symbol");
        Ok(Graphs { options, frames, tree, rows: all, row_names_root })
    }

    pub fn write(&self, out: &mut impl Write, row: usize) -> Result<()> {
        let (row, labels) = (&self.rows[row], &self.frames.labels);
        let least = self.options.least(row.event_period);
        let calls = row.calls.iter().map(|&call| self.tree.total(call));
        // Skip building a tree for the many rows whose upper bound, Children plus Self, is below the threshold.
        if self.options.shape != Shape::Fractal
            && calls.chain(row.own.values().copied()).map(Weight::first).sum::<f64>() < least
        {
            return Ok(());
        }
        let mut tree = self.chains_of(row, if self.options.shape == Shape::Graph { least } else { 0.0 });
        tree.sort_children(|label| labels.get_index(label as usize));
        Ok(Drawing { options: &self.options, labels, tree: &tree, total: row.event_period }
            .write(out, self.row_names_root)?)
    }

    /// A row's chains as a tree of labels, in the direction that they are drawn.
    fn chains_of(&self, row: &RowStacks, least: f64) -> WeightedTree {
        let (source, mut chains) = (&self.tree, WeightedBuilder::default());
        let label = |frame| self.frames.get(frame).label;
        let label_of = |node| (node != row.top).then(|| label(source.frame(node)));
        let of_others = |node| source.own(node) - row.own.get(&node).copied().unwrap_or_default();
        if self.options.starts_at_caller == Some(true) {
            for &call in &row.calls {
                chains.add_callees(source, call, ROOT, of_others, |node| Node { frame: label(node.frame), ..node });
            }
            let mut copies = Copies::default();
            for (&stack, &weight) in &row.own {
                let node = chains.nodes.copy(&source.tree, stack, ROOT, &mut copies, label_of);
                chains.add(node, weight);
            }
        } else {
            let is_call = |frame| self.frames.get(frame).key_as_caller == row.code_key;
            let mut starts = source.innermost_calls(&row.calls, is_call, of_others);
            starts.extend(row.own.iter().map(|(&stack, &weight)| (stack, weight)));
            chains.add_callers(&source.tree, starts, ROOT, least, label_of);
        }
        chains.finish()
    }
}

/// The frames of a stack that pass `--max-stack` and the filters, outermost first.
fn kept_frames(tree: &CallTree, stack: u32, most: MaxStack, frames: &GraphFrames) -> impl Iterator<Item = u32> {
    let calls = tree.path(stack).filter(|&frame| !frames.get(frame).is_inlined).count() as u32;
    let (mut kept, mut call_depth) = (Vec::new(), 0);
    for frame in tree.path(stack) {
        if frames.get(frame).is_shown && most.keeps(call_depth, calls) {
            kept.push(frame);
        }
        call_depth += u32::from(!frames.get(frame).is_inlined);
    }
    kept.into_iter().rev()
}

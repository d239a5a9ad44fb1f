//! The call chains under each row of a report.
//!
//! A row's keys are of two kinds. *Sample keys*, such as the event and `comm`, hold for a whole stack, and each value of
//! them is a group of stacks. *Code keys*, such as `symbol`, differ from frame to frame, and pick nodes of those stacks.

mod draw;
mod frames;

use std::io::Write;

use anyhow::Result;
use datafusion::arrow::array::RecordBatch;
use draw::Drawing;
use frames::GraphFrame;
pub use frames::GraphFrames;
use perfql_profile::call_tree::{
    Call, CallTree, Cut, ROOT, StackSums, StackWeight, StacksById, TreeBuilder, Weight, WeightedBuilder,
    WeightedStacks, WeightedTree,
};
use rustc_hash::FxHashMap;

use crate::call_graph::{GraphOptions, Shape};
use crate::inquiry::Inquiry;
use crate::query::{Children, MaxStack};
use crate::rows::{RowKeys, Rows};
use crate::sql::select;
use crate::values::{Integers, Numbering, number, number_of};

#[derive(Default)]
struct RowStacks {
    group: u32,
    code_key: u32,
    /// The indexes of the stacks of the row's own (Self) samples. Their chains are whole stacks.
    own: Vec<u32>,
    /// The outermost calls of the row's code, from which its Children chains are built.
    calls: Vec<Call>,
    event_period: f64,
}

pub struct Graphs {
    options: GraphOptions,
    frames: GraphFrames,
    /// Weighed by period and by number of samples.
    stacks: WeightedStacks,
    rows: Vec<RowStacks>,
    /// Whether the first sort key is the symbol, so that a chain need not repeat it.
    row_names_root: bool,
}

impl Graphs {
    /// Fetches the chains of `rows`. `shown` selects their samples and frames, even when Children is off.
    pub async fn fetch(
        inquiry: &Inquiry,
        rows: &Rows,
        (mut frames, by_id): (GraphFrames, StacksById),
        shown: &Children,
        options: GraphOptions,
    ) -> Result<Graphs> {
        let query = &rows.query;
        let (sample_parts, mut sample_keys) = (query.sample_parts(), Numbering::default());
        let (of_samples, of_code) = (rows.keys(true, &sample_parts)?, rows.keys(false, &query.frame_parts())?);
        let mut all = Vec::from_iter((0..rows.len()).map(|row| RowStacks {
            group: number_of(&mut sample_keys, of_samples.get(row)),
            code_key: number_of(&mut frames.keys, of_code.get(row)),
            event_period: rows.total_period(row).parse().unwrap_or(0.0),
            ..RowStacks::default()
        }));

        let keys = [query.event].into_iter().chain(sample_parts.iter().map(|part| part.sql.as_str()));
        let keys = keys.zip(0..).map(|(key, at)| format!("{key} AS key_{at}"));
        let columns =
            select(["stack_id, sum(sample_count) AS samples, sum(period) AS period".into()].into_iter().chain(keys));
        let add = move |(by_id, sums): &mut (StacksById, StackSums), batch: RecordBatch| {
            let keys = RowKeys::with_prefix(&batch, "key_")?;
            let [ids, samples, periods] = ["stack_id", "samples", "period"].map(|name| Integers::of(&batch, name));
            sums.add(&by_id.nodes(batch.num_rows(), |row| ids.get(row)), |row| {
                let [period, samples] = [&periods, &samples].map(|it| it.get(row).unwrap_or(0) as f64);
                Some((sample_keys.get_index_of(keys.get(row))? as u32, Weight([period, samples, 0.0])))
            });
            Ok(())
        };
        // The alias lets the planner leave the GROUP BY to `add`.
        let sql = format!("SELECT * FROM ({columns}\n{}\nGROUP BY ALL) _partial", query.source.shown());
        let (_, (by_id, sums)) = inquiry.fold(&sql, (by_id, StackSums::default()), add).await?;
        let (mut tree, mut weights) = ({ by_id }.tree, { sums }.all);
        if let Some(most) = shown.max_stack {
            tree = shortened(&tree, &mut weights, most, &mut frames);
        }
        let mut stacks = WeightedStacks::new(tree, weights);
        let frames_of = |stack: &StackWeight| stacks.tree.path(stack.stack).map(|frame| frames.get(frame));
        let sampled = |stack: &StackWeight| frames_of(stack).find(|frame| !frame.is_inlined);
        stacks.all.retain(|stack| sampled(stack).is_some() && frames_of(stack).any(|frame| frame.is_shown));

        let row_numbers: FxHashMap<_, _> = all.iter().map(|row| (row.group, row.code_key)).zip(0usize..).collect();
        for (stack, index) in stacks.all.iter().zip(0..) {
            if let Some(&row) = sampled(stack).and_then(|it| row_numbers.get(&(stack.group, it.key_as_sampled))) {
                all[row].own.push(index);
            }
        }
        let key_as_caller = |frame| Some(frames.get(frame)).filter(|it| it.is_shown).map(|it| it.key_as_caller);
        for (group, range) in stacks.groups().filter(|_| query.children.is_some()) {
            for (code_key, calls) in stacks.outermost_calls(range, key_as_caller) {
                if let Some(&row) = row_numbers.get(&(group, code_key)) {
                    all[row].calls = calls;
                }
            }
        }
        let row_names_root = query.columns.keys().next().is_some_and(|key| key.name == "symbol");
        Ok(Graphs { options, frames, stacks, rows: all, row_names_root })
    }

    pub fn write(&self, out: &mut impl Write, row: usize) -> Result<()> {
        let (row, labels) = (&self.rows[row], &self.frames.labels);
        let least = self.options.least(row.event_period);
        let own = Vec::from_iter(row.own.iter().map(|&index| self.stacks.all[index as usize]));
        // Skip building a tree for the many rows whose upper bound, Children plus Self, is below the threshold.
        let most = self.stacks.total(&row.calls).first() + own.iter().sum::<Weight>().first();
        if self.options.shape != Shape::Fractal && most < least {
            return Ok(());
        }
        let mut tree = self.chains_of(row, &own, if self.options.shape == Shape::Graph { least } else { 0.0 });
        tree.sort_children(|label| labels.get_index(label as usize));
        Ok(Drawing { options: &self.options, labels, tree: &tree, total: row.event_period }
            .write(out, self.row_names_root)?)
    }

    /// A row's chains as a tree of labels, in the direction that they are drawn.
    fn chains_of(&self, row: &RowStacks, own: &[StackWeight], least: f64) -> WeightedTree {
        let (source, mut chains, mut cut) = (&self.stacks, WeightedBuilder::default(), Cut::below(least));
        let shown = |frame| Some(self.frames.get(frame)).filter(|frame| frame.is_shown);
        let label = |frame| shown(frame).map(|frame| frame.label);
        // The stacks through each call, in pieces that lie between the row's own.
        let (mut pieces, mut own_indexes) = (Vec::new(), row.own.iter().map(|&index| index as usize).peekable());
        for &call in &row.calls {
            let mut rest = source.through(call);
            while let Some(index) = own_indexes.next_if(|&index| index < rest.end) {
                if index >= rest.start {
                    pieces.push((call.node, &source.all[rest.start..index]));
                    rest.start = index + 1;
                }
            }
            pieces.push((call.node, &source.all[rest]));
        }
        if self.options.starts_at_caller == Some(true) {
            chains.add_callees(ROOT, source, pieces.into_iter().chain([(ROOT, own)]), &mut cut, label);
        } else {
            let is_call = |frame| shown(frame).is_some_and(|frame| frame.key_as_caller == row.code_key);
            let calls =
                pieces.iter().flat_map(|(_, stacks)| *stacks).filter_map(|it| source.up_to_innermost(it, is_call));
            chains.add_callers(ROOT, &source.tree, calls.chain(own.iter().copied()), &mut cut, label);
        }
        chains.finish()
    }
}

/// Moves the stacks to a new tree, which has only the frames that `--max-stack` keeps. Each stack also gets a hidden
/// copy of its sampled frame, which tells whose Self it is.
fn shortened(tree: &CallTree, stacks: &mut [StackWeight], most: MaxStack, frames: &mut GraphFrames) -> CallTree {
    let mut short = TreeBuilder::default();
    for StackWeight { stack, .. } in stacks {
        let calls = Vec::from_iter(tree.path(*stack).map(|frame| frames.get(frame)).filter(|frame| !frame.is_inlined));
        let hidden = calls.first().map(|&sampled| number(&mut frames.all, GraphFrame { is_shown: false, ..sampled }));
        let (mut kept, mut call_depth) = (Vec::from_iter(hidden), 0);
        for frame in tree.path(*stack) {
            kept.extend(most.keeps(call_depth, calls.len() as u32).then_some(frame));
            call_depth += u32::from(!frames.get(frame).is_inlined);
        }
        *stack = short.descend(ROOT, kept.into_iter().rev());
    }
    short.tree
}

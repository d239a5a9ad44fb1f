//! Turns the weighted tree into the operator's output rows.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use datafusion::common::Result;
use indexmap::IndexSet;
use itertools::Itertools;
use perfql_profile::StableHash;
use perfql_profile::call_tree::{Cut, ROOT, Weight, WeightedBuilder, WeightedTree};

use super::gather::Forest;
use super::settings::Settings;
use super::shape::Shape;
use crate::cell::{gather, list_array, text_array};

/// Batches of stacks are smaller than usual, because each row holds a list.
const STACKS_OF_A_BATCH: usize = 1024;

#[derive(Clone, Copy)]
struct Row {
    node: u32,
    /// Index into `Forest::keys`.
    key: u32,
    depth: u32,
    id: StableHash,
    parent_id: StableHash,
}

pub(super) struct Output {
    shape: Shape,
    /// The root has a child for each key, whose frame is an index into `keys`.
    tree: WeightedTree,
    keys: IndexSet<Vec<Option<String>>>,
    names: ArrayRef,
    /// For each key, the weight of all its stacks, whether or not they contain the root function.
    wholes: Vec<Weight>,
    /// In pre-order, with the heaviest child first.
    rows: Vec<Row>,
}

impl Output {
    pub fn new(forest: Forest, settings: &[RecordBatch]) -> Result<Output> {
        let mut settings = Settings::of_trees(&forest, settings)?;
        let Forest { shape, stacks, bases, names, keys } = forest;
        let (mut wholes, mut builder) = (vec![Weight::ZERO; keys.len()], WeightedBuilder::default());
        for (group, range) in stacks.groups() {
            wholes[bases[group as usize][0] as usize] += stacks.all[range].iter().sum();
        }
        for (group, range) in stacks.groups() {
            let (base, key) = (&bases[group as usize], bases[group as usize][0] as usize);
            let Some(settings) = &mut settings[key] else { continue };
            settings.cut.least = settings.cut.least.max(wholes[key].first() * settings.min_percent / 100.0);
            let base = builder.nodes.descend(ROOT, base.iter().copied());
            settings.add(&mut builder, base, &stacks, range);
        }
        drop(stacks);
        let mut tree = builder.finish();
        tree.sort_children(|frame| names.0.get_index(frame as usize));
        let hashes = names.0.iter().map(|name| StableHash::EMPTY.text(name)).collect_vec();
        let names = text_array(names.0.iter().map(|name| Some(&**name)));
        let output = Output { shape, tree, keys, names, wholes, rows: Vec::new() };
        Ok(Output { rows: output.rows_in_order(&hashes, &settings), ..output })
    }

    /// A node's id is a hash of its tree's keys and of the names on the path to it.
    fn rows_in_order(&self, name_hashes: &[StableHash], settings: &[Option<Settings>]) -> Vec<Row> {
        let (Output { shape, tree, keys, .. }, mut rows) = (self, Vec::new());
        for &top in tree.children.get(ROOT).iter().sorted_by_key(|&&top| &keys[tree.frame(top) as usize]) {
            let key = tree.frame(top);
            let seed =
                keys[key as usize].iter().fold(StableHash::EMPTY, |hash, it| hash.text(it.as_deref().unwrap_or("")));
            // A stack that is cut is still a row, so that stacks add up to the whole.
            let cut =
                settings[key as usize].as_ref().map(|it| &it.cut).filter(|cut| shape.gives_nodes || cut.top.is_some());
            for &outermost in tree.children.get(top) {
                tree.children.walk(outermost, (0, seed), |node, (depth, parent_id)| {
                    let id = parent_id.and(name_hashes[tree.frame(node) as usize]);
                    let weight = if shape.gives_nodes { tree.total(node) } else { tree.own(node) };
                    let is_kept =
                        |cut: &Cut| weight.first() >= cut.least && !cut.leaves_path(depth as usize, tree.frame(node));
                    if weight != Weight::ZERO && cut.is_none_or(is_kept) {
                        rows.push(Row { node, key, depth, id, parent_id });
                    } else if shape.gives_nodes {
                        return None;
                    }
                    Some((depth + 1, id))
                });
            }
        }
        rows
    }

    pub fn batches(self, batch_size: usize) -> impl Iterator<Item = Result<RecordBatch>> {
        let size = if self.shape.gives_nodes { batch_size } else { batch_size.min(STACKS_OF_A_BATCH) };
        (0..self.rows.len())
            .step_by(size)
            .map(move |start| self.batch(&self.rows[start..self.rows.len().min(start + size)]))
    }

    fn batch(&self, rows: &[Row]) -> Result<RecordBatch> {
        let Output { shape, tree, keys, .. } = self;
        let key_column = |at: usize| text_array(rows.iter().map(|row| keys[row.key as usize][at].as_deref()));
        let mut columns = (0..shape.keys.len()).map(key_column).collect_vec();
        let integers =
            |get: &dyn Fn(&Row) -> Option<i64>| Arc::new(Int64Array::from_iter(rows.iter().map(get))) as ArrayRef;
        if shape.gives_nodes {
            columns.push(integers(&|row| Some(row.id.id())));
            columns.push(integers(&|row| (row.depth > 0).then(|| row.parent_id.id())));
            columns.push(integers(&|row| Some(row.depth.into())));
            columns.push(gather(&self.names, rows.iter().map(|row| tree.frame(row.node))));
        } else {
            let push = |row: &Row, frames: &mut Vec<u32>| {
                frames.extend(tree.tree.path(row.node).take(row.depth as usize + 1));
                true
            };
            columns.push(list_array(rows, push, |frames| gather(&self.names, frames)));
        }
        let measures: [&dyn Fn(&Row) -> Weight; 3] =
            [&|row| tree.own(row.node), &|row| tree.total(row.node), &|row| self.wholes[row.key as usize]];
        for (at, (_, is_integer)) in shape.weights.iter().enumerate() {
            for measure in measures.iter().step_by(if shape.gives_nodes { 1 } else { 2 }) {
                columns.push(match is_integer {
                    true => integers(&|row| Some(measure(row).0[at] as i64)),
                    false => Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| measure(row).0[at]))),
                });
            }
        }
        Ok(RecordBatch::try_new(shape.schema(), columns)?)
    }
}

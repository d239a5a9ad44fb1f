//! Turns the weighted tree into the operator's output rows.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, exec_err};
use itertools::Itertools;
use perfql_profile::call_tree::{Direction, Node, ROOT, Weight, WeightedBuilder, WeightedTree};
use perfql_profile::resolve::StableHash;
use rustc_hash::FxHashMap;

use super::gather::{Forest, column};
use crate::cell::{gather, list_array, text_array};

/// Batches of stacks are smaller than usual, because each row holds a list.
const STACKS_OF_A_BATCH: usize = 1024;

struct Settings {
    direction: Direction,
    root: Option<String>,
    min_percent: f64,
}

/// The settings of each tree, indexed like `Forest::keys`.
fn settings_of(forest: &Forest, batches: &[RecordBatch]) -> Result<Vec<Option<Arc<Settings>>>> {
    let Some(first) = batches.first() else { return Ok(vec![None; forest.keys.len()]) };
    let matched = forest.shape.keys.iter().positions(|key| first.column_by_name(key).is_some()).collect_vec();
    let mut by_key = FxHashMap::default();
    for batch in batches {
        let names = ["direction", "root"].into_iter().chain(matched.iter().map(|&at| forest.shape.keys[at].as_str()));
        let texts: Vec<_> = names.map(|name| column(batch, name, &DataType::Utf8View)).try_collect()?;
        let percents = column(batch, "min_percent", &DataType::Float64)?;
        for (row, min_percent) in percents.as_primitive::<Float64Type>().iter().enumerate() {
            let mut values = texts.iter().map(|it| it.is_valid(row).then(|| it.as_string_view().value(row).to_owned()));
            let direction = match values.next().flatten().as_deref() {
                None | Some("callees") => Direction::Callees,
                Some("callers") => Direction::Callers,
                Some(other) => return exec_err!("direction is 'callees' or 'callers', not '{other}'"),
            };
            let settings =
                Settings { direction, root: values.next().flatten(), min_percent: min_percent.unwrap_or(0.0) };
            by_key.insert(values.collect_vec(), Arc::new(settings));
        }
    }
    let of_tree =
        |key: &Vec<Option<String>>| by_key.get(&matched.iter().map(|&at| key[at].clone()).collect_vec()).cloned();
    Ok(forest.keys.iter().map(of_tree).collect())
}

/// Adds the tree under `top` to `turned`, inverted and re-rooted as `settings` ask. A stack counts from its innermost
/// call of the root function, so recursion counts once and the root's self weight is the function's.
fn add_turned(turned: &mut WeightedBuilder, forest: &Forest, top: u32, settings: &Settings, least: f64) {
    let (source, base) = (&forest.tree, turned.nodes.child(ROOT, forest.tree.frame(top)));
    let own = |node| source.own(node);
    let frame_of = |node| (node != top).then(|| source.frame(node));
    let root = settings.root.as_deref().map(|name| forest.names.0.get_index_of(name).map_or(u32::MAX, |at| at as u32));
    let calls =
        |root: u32| source.outermost_calls(top, |frame| u32::from(frame == root)).remove(&1).unwrap_or_default();
    match (settings.direction, root) {
        (Direction::Callees, None) => turned.add_callees(source, top, ROOT, own, |node| node),
        (Direction::Callees, Some(root)) => {
            let restart = |node: Node| if node.frame == root { Node { parent: base, ..node } } else { node };
            calls(root).into_iter().for_each(|call| turned.add_callees(source, call, base, own, restart));
        }
        (Direction::Callers, None) => {
            let sampled = source.innermost_calls(&[top], |_| true, own);
            turned.add_callers(&source.tree, sampled, base, least, frame_of);
        }
        (Direction::Callers, Some(root)) => {
            let mut starts = source.innermost_calls(&calls(root), |frame| frame == root, own);
            for (call, _) in &mut starts {
                // The first caller is the one above any direct recursion.
                while frame_of(source.tree.node(*call).parent) == Some(root) {
                    *call = source.tree.node(*call).parent;
                }
            }
            turned.add_callers(&source.tree, starts, base, least, frame_of);
        }
    }
}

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
    forest: Forest,
    names: ArrayRef,
    /// For each key, the weight of all its stacks, whether or not they contain the root function.
    wholes: Vec<Weight>,
    /// In pre-order, with the heaviest child first.
    rows: Vec<Row>,
}

impl Output {
    pub fn new(mut forest: Forest, settings: &[RecordBatch]) -> Result<Output> {
        let (mut wholes, mut least) = (vec![Weight::ZERO; forest.keys.len()], vec![0.0; forest.keys.len()]);
        let tops = forest.tree.children.get(ROOT);
        tops.iter().for_each(|&top| wholes[forest.tree.frame(top) as usize] = forest.tree.total(top));
        if forest.shape.gives_nodes {
            let (settings, mut turned) = (settings_of(&forest, settings)?, WeightedBuilder::default());
            for (top, key) in tops.iter().map(|&top| (top, forest.tree.frame(top) as usize)) {
                if let Some(settings) = &settings[key] {
                    least[key] = wholes[key].first() * settings.min_percent / 100.0;
                    add_turned(&mut turned, &forest, top, settings, least[key]);
                }
            }
            forest.tree = turned.finish();
        }
        let names = text_array(forest.names.0.iter().map(|name| Some(&**name)));
        let rows = rows_in_order(&mut forest, &least);
        Ok(Output { forest, names, wholes, rows })
    }

    pub fn batches(self, batch_size: usize) -> impl Iterator<Item = Result<RecordBatch>> {
        let size = if self.forest.shape.gives_nodes { batch_size } else { batch_size.min(STACKS_OF_A_BATCH) };
        (0..self.rows.len())
            .step_by(size)
            .map(move |start| self.batch(&self.rows[start..self.rows.len().min(start + size)]))
    }

    fn batch(&self, rows: &[Row]) -> Result<RecordBatch> {
        let Forest { shape, tree, keys, .. } = &self.forest;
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
            for measure in &measures[..if shape.gives_nodes { 3 } else { 1 }] {
                columns.push(match is_integer {
                    true => integers(&|row| Some(measure(row).0[at] as i64)),
                    false => Arc::new(Float64Array::from_iter_values(rows.iter().map(|row| measure(row).0[at]))),
                });
            }
        }
        Ok(RecordBatch::try_new(shape.schema(), columns)?)
    }
}

/// Lists the output rows. A node's id is a hash of its tree's keys and of the names on the path to it.
fn rows_in_order(forest: &mut Forest, least: &[f64]) -> Vec<Row> {
    let Forest { shape, tree, names, keys } = forest;
    tree.sort_children(|frame| names.0.get_index(frame as usize));
    let tree: &WeightedTree = tree;
    let name_hashes = names.0.iter().map(|name| StableHash::EMPTY.text(name)).collect_vec();
    let mut rows = Vec::new();
    for &top in tree.children.get(ROOT).iter().sorted_by_key(|&&top| &keys[tree.frame(top) as usize]) {
        let key = tree.frame(top);
        let seed = keys[key as usize].iter().fold(StableHash::EMPTY, |hash, it| hash.text(it.as_deref().unwrap_or("")));
        for &outermost in tree.children.get(top) {
            tree.children.walk(outermost, (0, seed), |node, (depth, parent_id)| {
                if tree.total(node).first() < least[key as usize] || tree.total(node) == Weight::ZERO {
                    return None;
                }
                let id = parent_id.and(name_hashes[tree.frame(node) as usize]);
                if shape.gives_nodes || tree.own(node) != Weight::ZERO {
                    rows.push(Row { node, key, depth, id, parent_id });
                }
                Some((depth + 1, id))
            });
        }
    }
    rows
}

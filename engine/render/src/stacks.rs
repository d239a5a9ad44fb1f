//! Rows of a stack and weights, added up: what flame graphs, folded stacks and pprof are made from.

use std::io::Write;

use anyhow::{Result, bail, ensure};
use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Schema};
use indexmap::IndexSet;
use itertools::Itertools;
use perfql_profile::call_tree::{ROOT, TreeBuilder};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::folded::{Folded, split_mark, unlike_weight};
use super::{Encoder, Format, flamegraph, numbers, pprof};
use crate::printable::printable;

const SHAPE: &str = "as in SELECT stack, sum(period) FROM samples GROUP BY 1";

pub(super) struct StackEncoder {
    format: Format,
    title: Option<String>,
    stack_column: usize,
    weight_columns: Vec<usize>,
    /// The position of the column `is_changed`, and the functions that it has been true for.
    changed: Option<(usize, FxHashSet<u32>)>,
    weight_names: Vec<String>,
    /// A frame is the index of its name here.
    names: IndexSet<String, FxBuildHasher>,
    /// The frame of each name as the query spells it.
    frames: FxHashMap<String, u32>,
    inlined: FxHashSet<u32>,
    /// The frames that stand for all the unnamed code of an object. A picture has one box for a run of each.
    objects: FxHashSet<u32>,
    tree: TreeBuilder,
    /// For each weight column, each node's own weight.
    weights: Vec<Vec<f64>>,
}

impl StackEncoder {
    pub fn new(schema: &Schema, format: Format, title: Option<String>) -> Result<Self> {
        let columns_that = |fit: fn(&DataType) -> bool| -> Vec<usize> {
            (0..schema.fields().len()).filter(|column| fit(schema.field(*column).data_type())).collect()
        };
        let lists = columns_that(|data_type| {
            matches!(data_type, DataType::List(_) | DataType::LargeList(_) | DataType::ListView(_))
        });
        let texts =
            columns_that(|data_type| matches!(data_type, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View));
        let weight_columns = columns_that(DataType::is_numeric);
        let weight_names: Vec<String> =
            weight_columns.iter().map(|column| schema.field(*column).name().clone()).collect();
        let name = format.name();
        let (Some(&stack_column), false) = (lists.first().or(texts.first()), weight_columns.is_empty()) else {
            bail!("{name} needs a query with a stack and a weight, {SHAPE}");
        };
        let is_pair = matches!(weight_names.as_slice(), [old, new] if old.starts_with("old") && new.starts_with("new"));
        ensure!(
            format == Format::Pprof || weight_names.len() == 1 || is_pair,
            "{name} needs one weight, or two named old and new, but the query has {}",
            weight_names.join(", ")
        );
        Ok(Self {
            format,
            title,
            stack_column,
            weights: vec![Vec::new(); weight_columns.len()],
            weight_columns,
            changed: schema.index_of("is_changed").ok().map(|column| (column, FxHashSet::default())),
            weight_names,
            names: Default::default(),
            frames: Default::default(),
            inlined: Default::default(),
            objects: Default::default(),
            tree: Default::default(),
        })
    }

    fn frame(&mut self, given: &str) -> u32 {
        if let Some(frame) = self.frames.get(given) {
            return *frame;
        }
        let name = if given.trim().is_empty() { "[unknown]" } else { given };
        let (label, mark) = split_mark(name);
        let object = unnamed_object(label).filter(|_| self.format == Format::Svg);
        let frame = self.names.insert_full(object.map_or(name.into(), |object| format!("[{object}]{mark}"))).0 as u32;
        if mark == "_[i]" {
            self.inlined.insert(frame);
        }
        if object.is_some() {
            self.objects.insert(frame);
        }
        self.frames.insert(given.into(), frame);
        frame
    }

    /// The node of a stack whose names are outermost first.
    fn node<'n>(&mut self, names: impl Iterator<Item = &'n str>) -> u32 {
        let mut node = ROOT;
        for name in names {
            let frame = self.frame(name);
            if node == ROOT || self.tree.tree.node(node).frame != frame || !self.objects.contains(&frame) {
                node = self.tree.child(node, frame);
            }
        }
        if node == ROOT { self.node([""].into_iter()) } else { node }
    }

    /// Each row's node. A list has its frames innermost first, and a text is folded already.
    fn nodes_of(&mut self, column: &dyn Array) -> Result<Vec<u32>> {
        if !column.data_type().is_nested() {
            let texts = cast(column, &DataType::Utf8View)?;
            return Ok(texts
                .as_string_view()
                .iter()
                .map(|text| self.node(text.unwrap_or_default().split(';')))
                .collect());
        }
        let lists = cast(column, &DataType::new_list(DataType::Utf8View, true))?;
        let (lists, names) = (lists.as_list::<i32>(), lists.as_list::<i32>().values().as_string_view());
        let name = |at: i32| if names.is_valid(at as usize) { names.value(at as usize) } else { "" };
        let places = lists
            .offsets()
            .windows(2)
            .enumerate()
            .map(|(row, ends)| if lists.is_valid(row) { ends[0]..ends[1] } else { 0..0 });
        Ok(places.map(|places| self.node(places.rev().map(name))).collect())
    }

    fn fold(&mut self) -> Folded {
        let (tree, weights) = (std::mem::take(&mut self.tree).tree, std::mem::take(&mut self.weights));
        let mut folded = Folded::new(self.weight_names.clone(), self.names.drain(..).collect(), tree, weights);
        folded.changed = self.changed.take().map(|(_, frames)| frames.into_iter().collect());
        folded
    }
}

/// The object in a label such as `libz.so.1+0x3f10`, without any brackets of its own.
fn unnamed_object(label: &str) -> Option<&str> {
    let object = perfql_profile::call_tree::object_in_label(label)?;
    Some(object.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(object))
}

impl Encoder for StackEncoder {
    fn rows(&mut self, batch: &RecordBatch, _: &mut Vec<u8>) -> Result<()> {
        let weights = self.weight_columns.iter().map(|column| numbers(batch, *column)).collect::<Result<Vec<_>>>()?;
        let flags =
            self.changed.as_ref().map(|(column, _)| cast(batch.column(*column), &DataType::Boolean)).transpose()?;
        let nodes = self.nodes_of(batch.column(self.stack_column))?;
        if let Some(((_, changed), flags)) = self.changed.as_mut().zip(flags) {
            let flagged = nodes.iter().zip(flags.as_boolean()).filter(|(_, flag)| *flag == Some(true));
            changed.extend(
                flagged.filter_map(|(node, _)| self.tree.tree.path(*node).find(|it| !self.inlined.contains(it))),
            );
        }
        for (own, column) in self.weights.iter_mut().zip(weights) {
            own.resize(self.tree.tree.node_count(), 0.0);
            for (node, weight) in nodes.iter().zip(column.into_iter().map(Option::unwrap_or_default)) {
                ensure!(weight >= 0.0 && weight.is_finite(), "a stack cannot weigh {weight}");
                own[*node as usize] += weight;
            }
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let folded = self.fold();
        match self.format {
            Format::Svg => flamegraph::write(&folded, self.title.as_deref(), out),
            Format::Pprof => pprof::write(&folded, out),
            _ => {
                let names: Vec<String> =
                    folded.frames.iter().map(|name| unlike_weight(printable(name).replace(';', ":"))).collect();
                let scale = folded.scale(0..folded.weight_names.len());
                for stack in folded.stacks() {
                    let weights = folded.weights.iter().map(|own| (own[stack as usize] * scale).round() / scale);
                    writeln!(out, "{} {}", folded.line(stack, &names), weights.format(" "))?;
                }
                Ok(())
            }
        }
    }
}

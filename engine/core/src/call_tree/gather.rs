//! Merges the operator's input rows into one weighted tree.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Float64Type, Int64Type, Schema};
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use indexmap::IndexSet;
use itertools::Itertools;
use perfql_profile::call_tree::{Node, ROOT, StackSums, StacksById, Weight, WeightedStacks, without_offset};
use rustc_hash::FxBuildHasher;

use super::shape::Shape;
use crate::cell::list_of;

const UNKNOWN: &str = "[unknown]";

pub(super) fn column(batch: &RecordBatch, name: &str, data_type: &DataType) -> Result<ArrayRef> {
    let found =
        batch.column_by_name(name).ok_or_else(|| exec_datafusion_err!("a call tree needs the column {name}"))?;
    Ok(cast(found, data_type)?)
}

/// Interned function names. A frame's id is the index of its name.
#[derive(Default)]
pub(super) struct Names(pub IndexSet<Box<str>, FxBuildHasher>);

impl Names {
    #[inline]
    fn frame(&mut self, name: Option<&str>) -> u32 {
        let name = name.unwrap_or(UNKNOWN);
        self.0.get_index_of(name).unwrap_or_else(|| self.0.insert_full(name.into()).0) as u32
    }
}

pub(super) struct Forest {
    pub shape: Shape,
    pub stacks: WeightedStacks,
    /// By group of `stacks`: an index into `keys`, and then the frames that go outside the stack.
    pub bases: IndexSet<Vec<u32>>,
    pub names: Names,
    /// The values of [`Shape::keys`]. Each has a tree of its own.
    pub keys: IndexSet<Vec<Option<String>>>,
}

pub(super) struct Gatherer {
    shape: Shape,
    names: Names,
    keeps_offsets: bool,
    stacks: StacksById,
    /// Numbers the distinct values of [`Shape::texts`]. `None` if there are no such columns.
    texts: Option<Box<dyn GroupValues>>,
    /// Grouped by that number.
    sums: StackSums,
}

impl Gatherer {
    pub fn new(shape: Shape, settings: &[RecordBatch]) -> Result<Gatherer> {
        let offsets = settings.iter().find_map(|it| it.column_by_name("offsets")?.as_boolean_opt()?.iter().next()?);
        let fields = shape.texts().map(|name| Field::new(name, DataType::Utf8View, true)).collect_vec();
        let texts = (!fields.is_empty()).then(|| new_group_values(Arc::new(Schema::new(fields)), &GroupOrdering::None));
        let (names, stacks, sums) = Default::default();
        Ok(Gatherer { shape, names, keeps_offsets: offsets != Some(false), stacks, texts: texts.transpose()?, sums })
    }

    /// An estimate of the memory in use.
    pub fn bytes(&self) -> usize {
        32 * (self.stacks.tree.node_count() + self.sums.all.len())
    }

    pub fn add_nodes(&mut self, batch: &RecordBatch) -> Result<()> {
        let (ids, parents) =
            (column(batch, "node_id", &DataType::Int64)?, column(batch, "parent_id", &DataType::Int64)?);
        let lists = column(batch, "names", &list_of(DataType::Utf8View))?;
        let (lists, ends) = (lists.as_list::<i32>(), lists.as_list::<i32>().offsets());
        let names = Vec::from_iter(lists.values().as_string_view().iter().map(|name| self.names.frame(name)));
        let frames_of = |row: usize| names[ends[row] as usize..ends[row + 1] as usize].iter().rev().copied();
        self.stacks.add(ids.as_primitive::<Int64Type>().values(), integers(&parents), frames_of);
        Ok(())
    }

    pub fn add_weights(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut groups = vec![0; batch.num_rows()];
        if let Some(texts) = &mut self.texts {
            let columns: Vec<_> =
                self.shape.texts().map(|name| column(batch, name, &DataType::Utf8View)).try_collect()?;
            texts.intern(&columns, &mut groups)?;
        }
        let mut weights = vec![Weight::ZERO; batch.num_rows()];
        for (at, (name, _)) in self.shape.weights.iter().enumerate() {
            let values = column(batch, name, &DataType::Float64)?;
            let values = values.as_primitive::<Float64Type>();
            weights.iter_mut().zip(values).for_each(|(weight, value)| weight.0[at] = value.unwrap_or(0.0));
        }
        let nodes = self.stacks.nodes(batch.num_rows(), integers(&column(batch, "stack_id", &DataType::Int64)?));
        self.sums.add(&nodes, |row| Some((groups[row] as u32, weights[row])));
        Ok(())
    }

    pub fn finish(self) -> Result<Forest> {
        let Gatherer { shape, mut names, keeps_offsets, stacks, texts, sums } = self;
        // The braces free the indexes now.
        let (mut tree, mut all, count) = ({ stacks }.tree, { sums }.all, texts.as_ref().map_or(1, |texts| texts.len()));
        if !keeps_offsets {
            let whole = std::mem::take(&mut names).0;
            let frames = Vec::from_iter(whole.iter().map(|name| names.frame(Some(&without_offset(name)))));
            tree.replace_frames(&frames);
        }
        let columns = texts.map(|mut texts| texts.emit(EmitTo::All)).transpose()?.unwrap_or_default();
        let (mut bases, mut keys) = (IndexSet::new(), IndexSet::new());
        let frames_around = |group: usize| {
            let mut values =
                columns.iter().map(|it| it.slice(group, 1).as_string_view().iter().next().flatten().map(String::from));
            let key = keys.insert_full(values.by_ref().take(shape.keys.len()).collect()).0 as u32;
            let outside = values.by_ref().take(shape.bases.len()).map(|name| names.frame(name.as_deref()));
            let base = bases.insert_full(Vec::from_iter([key].into_iter().chain(outside))).0 as u32;
            (base, values.next().flatten().map(|leaf| names.frame(Some(&leaf))))
        };
        let around = (0..count).map(frames_around).collect_vec();
        for stack in &mut all {
            let (base, leaf) = around[stack.group as usize];
            let leaf = leaf.or_else(|| (stack.stack == ROOT && shape.bases.is_empty()).then(|| names.frame(None)));
            stack.group = base;
            stack.stack = leaf.map_or(stack.stack, |frame| tree.push(Node { parent: stack.stack, frame }));
        }
        Ok(Forest { shape, stacks: WeightedStacks::new(tree, all), bases, names, keys })
    }
}

fn integers(column: &ArrayRef) -> impl Fn(usize) -> Option<i64> {
    let column = column.as_primitive::<Int64Type>();
    move |row| column.is_valid(row).then(|| column.value(row))
}

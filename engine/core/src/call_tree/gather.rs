//! Merges the operator's input rows into one weighted tree.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Float64Type, Int64Type, Schema};
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use indexmap::IndexSet;
use itertools::Itertools;
use perfql_profile::call_tree::{Copies, MergedStacks, ROOT, Weight, WeightedBuilder, WeightedTree};
use rustc_hash::{FxBuildHasher, FxHashMap};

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

/// One tree per distinct key. The trees are the children of `tree`'s root, whose frame ids are indexes into `keys`.
pub(super) struct Forest {
    pub shape: Shape,
    pub tree: WeightedTree,
    pub names: Names,
    pub keys: IndexSet<Vec<Option<String>>>,
}

pub(super) struct Gatherer {
    shape: Shape,
    names: Names,
    stacks: MergedStacks,
    node_rows: usize,
    /// Assigns a group id to each distinct row of [`Shape::texts`]. `None` if there are no such columns.
    texts: Option<Box<dyn GroupValues>>,
    /// Keyed by group id and node of `stacks`.
    weights: FxHashMap<(u32, u32), Weight>,
}

impl Gatherer {
    pub fn new(shape: Shape) -> Result<Gatherer> {
        let fields = shape.texts().map(|name| Field::new(name, DataType::Utf8View, true)).collect_vec();
        let texts = (!fields.is_empty()).then(|| new_group_values(Arc::new(Schema::new(fields)), &GroupOrdering::None));
        let (names, stacks, node_rows, weights) = Default::default();
        Ok(Gatherer { shape, names, stacks, node_rows, texts: texts.transpose()?, weights })
    }

    /// Estimated memory use.
    pub fn bytes(&self) -> usize {
        24 * (self.node_rows + self.stacks.tree().node_count()) + 40 * self.weights.capacity()
    }

    pub fn add_nodes(&mut self, batch: &RecordBatch) -> Result<()> {
        let (ids, parents) =
            (column(batch, "node_id", &DataType::Int64)?, column(batch, "parent_id", &DataType::Int64)?);
        let lists = column(batch, "names", &list_of(DataType::Utf8View))?;
        let (lists, ids) = (lists.as_list::<i32>(), ids.as_primitive::<Int64Type>().values());
        let names = Vec::from_iter(lists.values().as_string_view().iter().map(|name| self.names.frame(name)));
        for ((&id, parent_id), ends) in
            ids.iter().zip(parents.as_primitive::<Int64Type>()).zip(lists.offsets().windows(2))
        {
            self.stacks.add(id, parent_id, names[ends[0] as usize..ends[1] as usize].iter().rev().copied());
        }
        self.node_rows += batch.num_rows();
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
        // Do the lookups in a loop of their own, so that their cache misses overlap.
        let ids = column(batch, "stack_id", &DataType::Int64)?;
        let nodes = ids.as_primitive::<Int64Type>().iter().map(|id| self.stacks.node(id)).collect_vec();
        for ((group, node), weight) in groups.into_iter().zip(nodes).zip(weights) {
            *self.weights.entry((group as u32, node)).or_default() += weight;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Forest> {
        let Gatherer { shape, mut names, stacks, texts, weights, .. } = self;
        let (source, count) = (stacks.into_tree(), texts.as_ref().map_or(1, |texts| texts.len()));
        let columns = texts.map(|mut texts| texts.emit(EmitTo::All)).transpose()?.unwrap_or_default();
        let (mut builder, mut keys) = (WeightedBuilder::default(), IndexSet::new());
        let frames_around = |group: usize| {
            let mut values =
                columns.iter().map(|it| it.slice(group, 1).as_string_view().iter().next().flatten().map(String::from));
            let key = keys.insert_full(values.by_ref().take(shape.keys.len()).collect()).0 as u32;
            let bases = values.by_ref().take(shape.bases.len()).map(|name| names.frame(name.as_deref()));
            let base = builder.nodes.descend(ROOT, [key].into_iter().chain(bases));
            (base, values.next().flatten().map(|leaf| names.frame(Some(&leaf))))
        };
        let (around, mut copies) = ((0..count).map(frames_around).collect_vec(), Copies::default());
        for ((group, stack), weight) in weights.into_iter().filter(|(_, weight)| *weight != Weight::ZERO) {
            let (base, mut leaf) = around[group as usize];
            if stack == ROOT && leaf.is_none() && shape.bases.is_empty() {
                leaf = Some(names.frame(None));
            }
            let copy = builder.nodes.copy(&source, stack, base, &mut copies, |node| Some(source.node(node).frame));
            let node = builder.nodes.descend(copy, leaf);
            builder.add(node, weight);
        }
        Ok(Forest { shape, tree: builder.finish(), names, keys })
    }
}

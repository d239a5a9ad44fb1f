//! Which part of the stacks goes into each tree.

use std::ops::Range;

use datafusion::arrow::array::{Array, AsArray, RecordBatch, new_null_array};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::{Result, exec_err};
use itertools::Itertools;
use perfql_profile::call_tree::{Cut, Direction, ROOT, StackWeight, WeightedBuilder, WeightedStacks};
use rustc_hash::FxHashMap;

use super::gather::{Forest, column};
use crate::cell::list_of;

#[derive(Clone)]
pub(super) struct Settings {
    /// `None` for each function once, with no tree.
    direction: Option<Direction>,
    /// A frame, which is `u32::MAX` for a name that no stack has.
    root: Option<u32>,
    pub min_percent: f64,
    pub cut: Cut,
}

impl Settings {
    /// Indexed like `Forest::keys`.
    pub fn of_trees(forest: &Forest, batches: &[RecordBatch]) -> Result<Vec<Option<Settings>>> {
        let Some(first) = batches.first() else { return Ok(vec![None; forest.keys.len()]) };
        let matched = forest.shape.keys.iter().positions(|key| first.column_by_name(key).is_some()).collect_vec();
        let (mut by_key, path_type) = (FxHashMap::default(), list_of(DataType::Utf8View));
        for batch in batches {
            let optional = |name: &str, data_type| match batch.column_by_name(name) {
                Some(_) => column(batch, name, data_type),
                None => Ok(new_null_array(data_type, batch.num_rows())),
            };
            let names = ["direction", "root"].into_iter().chain(matched.iter().map(|&at| &*forest.shape.keys[at]));
            let texts: Vec<_> = names.map(|name| optional(name, &DataType::Utf8View)).try_collect()?;
            let names = ["min_percent", "levels", "heaviest"];
            let numbers: Vec<_> = names.iter().map(|name| optional(name, &DataType::Float64)).try_collect()?;
            let paths = optional("under", &path_type)?;
            for row in 0..batch.num_rows() {
                let mut texts =
                    texts.iter().map(|it| it.is_valid(row).then(|| it.as_string_view().value(row).to_owned()));
                let number =
                    |at: usize| numbers[at].is_valid(row).then(|| numbers[at].as_primitive::<Float64Type>().value(row));
                let direction = match texts.next().flatten().as_deref() {
                    None | Some("callees") => Some(Direction::Callees),
                    Some("callers") => Some(Direction::Callers),
                    Some("flat") => None,
                    Some(other) => return exec_err!("direction is 'callees', 'callers' or 'flat', not '{other}'"),
                };
                let frame_of = |name: String| forest.names.0.get_index_of(&*name).map_or(u32::MAX, |at| at as u32);
                let (root, mut cut) = (texts.next().flatten().map(frame_of), Cut::default());
                (cut.levels, cut.top) = (number(1).map(|it| it.max(1.0) as usize), number(2).map(|it| it as usize));
                if paths.is_valid(row) {
                    let path = paths.as_list::<i32>().value(row);
                    cut.path = path.as_string_view().iter().map(|it| frame_of(it.unwrap_or_default().into())).collect();
                }
                if direction.is_none() && (root.is_some() || !cut.path.is_empty()) {
                    return exec_err!("the direction 'flat' makes no tree, so it takes neither root nor under");
                }
                let mut min_percent = number(0).unwrap_or(0.0);
                if !cut.path.is_empty() {
                    cut.share_of_path = std::mem::take(&mut min_percent) / 100.0;
                }
                by_key.insert(texts.collect_vec(), Settings { direction, root, min_percent, cut });
            }
        }
        let of_tree =
            |key: &Vec<Option<String>>| by_key.get(&matched.iter().map(|&at| key[at].clone()).collect_vec()).cloned();
        Ok(forest.keys.iter().map(of_tree).collect())
    }

    /// Adds a group of stacks beneath `base`. A stack counts from its innermost call of the root function, so recursion counts
    /// once and the root's self weight is the function's.
    pub fn add(&mut self, builder: &mut WeightedBuilder, base: u32, source: &WeightedStacks, group: Range<usize>) {
        let Some(direction) = self.direction else { return builder.add_functions(base, source, group) };
        let (tree, cut, stacks) = (&source.tree, &mut self.cut, &source.all[group]);
        match (direction, self.root) {
            (Direction::Callees, None) => builder.add_callees(base, source, [(ROOT, stacks)], cut, Some),
            (Direction::Callers, None) => builder.add_callers(base, tree, stacks.iter().copied(), cut, Some),
            (Direction::Callees, Some(root)) => {
                let call_of = |stack| Some(source.up_to_innermost(stack, |frame| frame == root)?.stack);
                let mut by_call =
                    Vec::from_iter(stacks.iter().filter_map(|it| Some(StackWeight { group: call_of(it)?, ..*it })));
                by_call.sort_by_key(|stack| stack.group);
                let starts = by_call.chunk_by(|a, b| a.group == b.group).map(|stacks| (stacks[0].group, stacks));
                builder.add_callees(base, source, starts, cut, Some);
            }
            (Direction::Callers, Some(root)) => {
                let above_direct_recursion = |mut call: StackWeight| {
                    while tree.path(call.stack).nth(1) == Some(root) {
                        call.stack = tree.node(call.stack).parent;
                    }
                    call
                };
                let calls = stacks.iter().filter_map(|stack| source.up_to_innermost(stack, |frame| frame == root));
                builder.add_callers(base, tree, calls.map(above_direct_recursion), cut, Some);
            }
        }
    }
}
